"""What `partial_fit` remembers, in memory that does not grow with the rows seen.

Moments live in a low-rank summary. Small chunks wait in a buffer before they join it, since one
row at a time would never outweigh the directions already held. Whatever needs real rows
(variances, refinement, the likelihood fit) reads a bounded sample. Pseudo-rows enter none of
these, or the prior would compound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .protocols import Model
from .reservoir import Reservoir, stack
from .rows import Block, JoinedRows, LocalRows, Rows

_BUFFER_ROWS = 256


def summary_rank(n_components: int, n_features: int) -> int:
    return min(n_features, n_components + min(n_components + 10, 60))


def sample_size(n_components: int) -> int:
    return max(1024, 32 * n_components)


class Stream(NamedTuple):
    # The model family's own record of the rows that have left the buffer.
    summary: Any = None
    buffer: Block | None = None
    reservoir: Reservoir = Reservoir()

    def sample(self) -> Block:
        """Weighted rows that stand for everything seen."""
        held = self.reservoir.sample()
        if self.buffer is None:
            assert held is not None
            return held
        return stack(held, self.buffer)


class Family(Protocol):
    """Makes a `Model` from rows or from a stream."""

    @property
    def n_components(self) -> int: ...

    def on_rows(self, rows: Rows) -> Model: ...

    def summarize(self, model: Any) -> Any:
        """The summary that a finished fit leaves, or None if it has no moments."""

    def fold(self, stream: Stream, rows: Rows) -> tuple[Any, Rows, list[Warning]]:
        """The summary with ``rows`` added, the rows as they were counted, and warnings."""

    def on_stream(self, stream: Stream) -> Model: ...


def _each(rows: Rows, start: Any, update: Callable[[Any, Block], Any]) -> Any:
    held = [start]

    def visit(block: Block) -> None:
        held[0] = update(held[0], block)

    rows.sum(visit)
    return held[0]


def absorb(family: Family, stream: Stream, rows: Rows, n_rows: int) -> tuple[Stream, list[Warning]]:
    """The stream after one more chunk. The old stream is left as it was."""
    if n_rows + (0 if stream.buffer is None else len(stream.buffer.weights)) < _BUFFER_ROWS:
        return stream._replace(buffer=_each(rows, stream.buffer, stack)), []
    if stream.buffer is not None:
        rows = JoinedRows(rows, stream.buffer)
    summary, counted, notes = family.fold(stream, rows)
    size = sample_size(family.n_components)
    reservoir = _each(counted, stream.reservoir, lambda held, block: held.offer(block, size))
    return Stream(summary, None, reservoir), notes


def resume(family: Family, stream: Stream, stand_in: Block) -> Stream:
    """Go on from a `fit`, which keeps no rows: ``stand_in``, drawn from its model, serves."""
    summary = stream.summary or family.fold(stream, LocalRows([stand_in]))[0]
    return Stream(summary, None, Reservoir().offer(stand_in, sample_size(family.n_components)))
