"""One call of `partial_fit`, for any model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .fit import fit
from .parameters import Parameters
from .reservoir import stack
from .result import Result, Settings
from .rows import Block, JoinedRows, LocalRows, Rows
from .solver import Notes, Solver
from .stream import BUFFER_ROWS, Folded, Stream, Update, sample_size

# Fixed, to bound memory: the numbers in the dense rows that stand in for those of a `fit`.
_STAND_IN_ENTRIES = 2_000_000


def _each(rows: Rows, start: Any, update: Callable[[Any, Block], Any]) -> Any:
    held = [start]

    def visit(block: Block) -> None:
        held[0] = update(held[0], block)

    rows.sum(visit)
    return held[0]


def _file_away(folded: Folded, size: int, stream: Stream, block: Block) -> Stream:
    aside, waiting = folded.set_aside(block), stream.buffer
    if aside.any():
        rows = np.flatnonzero(aside)[-BUFFER_ROWS // 2 :]
        values, weights = stack(Block(block.values[rows], block.weights[rows]), waiting)
        waiting = Block(values[: BUFFER_ROWS // 2], weights[: BUFFER_ROWS // 2])
    reservoir = stream.reservoir.offer(Block(block.values, block.weights * ~aside), size)
    return stream._replace(buffer=waiting, reservoir=reservoir)


def _absorb(solver: Solver, update: Update, n_rows: int) -> tuple[Stream, Notes]:
    stream, rows = update.before, update.chunk
    if n_rows + (0 if stream.buffer is None else len(stream.buffer.weights)) < BUFFER_ROWS:
        return stream._replace(buffer=_each(rows, stream.buffer, stack)), ()
    if stream.buffer is not None:
        rows = JoinedRows(rows, stream.buffer)
    folded = solver.fold(update, rows)
    file_away = partial(_file_away, folded, sample_size(solver.model.n_components))
    return _each(
        rows, stream._replace(summary=folded.summary, buffer=None), file_away
    ), folded.notes


def advance(
    solver: Solver, update: Update, totals: tuple[float, float, int], settings: Settings
) -> tuple[Result, Stream]:
    """The fit and the stream after a chunk of this weight, size and number of rows."""
    weight, size, n_rows = totals
    stream, notes = _absorb(solver, update, n_rows)
    stream = stream._replace(n_samples=stream.n_samples + weight, size=stream.size + size)
    data = replace(solver.prepare_stream(update, stream), previous=update.previous)
    result = fit(solver, data, replace(settings, is_partial=True), stream.warm_start)
    carried = solver.carry(result, stream.held())
    return result.noting(*notes), stream._replace(warm_start=result.variables, carried=carried)


def resume(
    solver: Solver, stream: Stream, previous: Parameters, as_block: Callable[[Any, float], Block]
) -> Stream:
    """The stream to go on with. After a `fit`, it gains rows that stand in for those seen."""
    if stream.stand_in is not None or stream.held() is not None:
        return stream
    n_components, n_features = previous.components.shape
    size = sample_size(n_components)
    if not solver.model.space.nonnegative:
        size = int(np.clip(_STAND_IN_ENTRIES // n_features, n_components, size))
    drawn = solver.model.sample(previous, size, np.random.RandomState(0))[0]
    stand_in = as_block(drawn, stream.n_samples / size)
    rows = LocalRows([stand_in])
    summary = stream.summary or solver.fold(Update(Stream(), rows, None), rows).summary
    return stream._replace(summary=summary, stand_in=stand_in)
