"""What `partial_fit` remembers, in memory that does not grow with the rows seen.

Moments live in a low-rank summary. Small chunks wait in a buffer before they join it, since one
row at a time would never outweigh the directions already held. Whatever needs real rows
(variances, refinement, the likelihood fit) reads a bounded sample. Pseudo-rows enter none of
these, or the prior would compound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from .arrays import Array
from .reservoir import Reservoir, stack
from .rows import Block, JoinedRows, LocalRows, Rows
from .solver import Notes, Solver

# Tuned on bbc_news sorted by label: the rows that wait, and the summary's rank beyond K, which is
# K plus the first number, up to the second.
_BUFFER_ROWS = 256
_EXTRA_RANK = 10
_MAX_EXTRA_RANK = 60
# Fixed, to bound memory: the rows in the sample, in all or for each component if that is more.
_SAMPLE_ROWS = 1024
_SAMPLE_ROWS_EACH = 32

# A solver's own named arrays and numbers, with their "version". They are saved as they stand.
Summary: TypeAlias = dict[str, Any]


def summary_rank(n_components: int, n_features: int) -> int:
    return min(n_features, n_components + min(n_components + _EXTRA_RANK, _MAX_EXTRA_RANK))


def sample_size(n_components: int) -> int:
    return max(_SAMPLE_ROWS, _SAMPLE_ROWS_EACH * n_components)


def check_version(state: dict[str, Any], newest: int) -> None:
    if state["version"] > newest:
        raise ValueError(
            f"The state of this model's stream has version {state['version']}, newer than the "
            f"{newest} that this release reads. Upgrade rtdm_sklearn, or start again with fit."
        )


class Stream(NamedTuple):
    summary: Summary | None = None  # of the rows that have left the buffer
    buffer: Block | None = None
    reservoir: Reservoir = Reservoir()
    n_samples: float = 0.0
    size: float = 0.0  # the weighted sum of `Space.row_sizes`
    warm_start: Array | None = None  # the pseudo-data's variables after the last call

    def sample(self) -> Block:
        """Weighted rows that stand for everything seen."""
        held = self.reservoir.sample()
        if self.buffer is None:
            assert held is not None
            return held
        return stack(held, self.buffer)


def _each(rows: Rows, start: Any, update: Callable[[Any, Block], Any]) -> Any:
    held = [start]

    def visit(block: Block) -> None:
        held[0] = update(held[0], block)

    rows.sum(visit)
    return held[0]


def absorb(solver: Solver, stream: Stream, rows: Rows, n_rows: int) -> tuple[Stream, Notes]:
    """The stream after one more chunk. The old stream is left as it was."""
    if n_rows + (0 if stream.buffer is None else len(stream.buffer.weights)) < _BUFFER_ROWS:
        return stream._replace(buffer=_each(rows, stream.buffer, stack)), ()
    if stream.buffer is not None:
        rows = JoinedRows(rows, stream.buffer)
    summary, counted, notes = solver.fold(stream, rows)
    size = sample_size(solver.model.n_components)
    reservoir = _each(counted, stream.reservoir, lambda held, block: held.offer(block, size))
    return stream._replace(summary=summary, buffer=None, reservoir=reservoir), notes


def resume(solver: Solver, stream: Stream, stand_in: Block) -> Stream:
    """Go on from a `fit`, which keeps no rows: ``stand_in``, drawn from its model, serves."""
    summary = stream.summary or solver.fold(stream, LocalRows([stand_in]))[0]
    reservoir = Reservoir().offer(stand_in, sample_size(solver.model.n_components))
    return stream._replace(summary=summary, reservoir=reservoir)
