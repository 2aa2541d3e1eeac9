"""The state that `partial_fit` keeps between calls (the *stream*), in bounded memory.

The moments are kept as a low-rank *summary*. Small chunks collect in a *buffer* before they are
added to it, because truncation to low rank would discard the new directions of a single row. EM
reads the rows still in memory, plus saved sufficient statistics for all other rows. Any other step
that needs real rows reads a *reservoir* sample. Pseudo-rows enter none of these, or the prior would
be counted again in every call.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._data.labels import Labelled
from .._data.rows import Block, JoinedRows, Rows, stack
from .._data.training import Fingerprint
from .._linalg.arrays import Array
from .parameters import Parameters
from .solver import Data, Round, Warnings

# Tuned on bbc_news sorted by label: the buffer joins the summary once it has this many rows.
BUFFER_ROWS = 256
# Tuned on the same: for K components, the summary's rank is K + min(K + _EXTRA_RANK,
# _MAX_EXTRA_RANK).
_EXTRA_RANK = 10
_MAX_EXTRA_RANK = 60
# Fixed, to bound memory: the reservoir holds _SAMPLE_ROWS rows, or _SAMPLE_ROWS_PER_COMPONENT for
# each component if that is more.
_SAMPLE_ROWS = 1024
_SAMPLE_ROWS_PER_COMPONENT = 32

# A solver's named arrays and numbers, including a "version". They are saved to file unchanged.
Summary: TypeAlias = dict[str, Any]


def summary_rank(n_components: int, n_features: int) -> int:
    return min(n_features, n_components + min(n_components + _EXTRA_RANK, _MAX_EXTRA_RANK))


def sample_size(n_components: int) -> int:
    return max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COMPONENT * n_components)


def check_version(state: dict[str, Any], newest: int) -> None:
    if state["version"] > newest:
        raise ValueError(
            f"The state of this model's stream has version {state['version']}, newer than the "
            f"{newest} that this release reads. Upgrade rtdm_sklearn, or start again with fit."
        )


# Fixed: an arbitrary seed, so that the sampling is independent of any seed that generated the data.
_SEED = 0x5A3C_91E7_D204_6BF8


class Reservoir(NamedTuple):
    """A weighted sample of fixed size, by priority sampling (Duffield, Lund and Thorup).

    A row's priority is its weight divided by a uniform random number, and the highest are kept.
    """

    block: Block | None = None
    priorities: Array = np.empty(0)
    threshold: float = 0.0  # the highest priority of any row that was dropped
    total_weight: float = 0.0
    n_offered: int = 0

    def offer(self, block: Block, size: int) -> Reservoir:
        """The reservoir after it has seen the rows of ``block``. It keeps at most ``size`` rows."""
        draws = 1 - np.random.default_rng([_SEED, self.n_offered]).random(len(block.weights))
        offered = block.weights / draws
        entering = np.flatnonzero(offered > self.threshold)
        joined = stack(self.block, block.take(entering))
        priorities = np.concatenate([self.priorities, offered[entering]])
        order = np.argsort(-priorities)
        kept = np.sort(order[:size])
        return Reservoir(
            Block(joined.values[kept], joined.weights[kept]),
            priorities[kept],
            float(priorities[order[size]]) if len(order) > size else self.threshold,
            self.total_weight + float(block.weights.sum()),
            self.n_offered + len(draws),
        )

    def sample(self) -> Block | None:
        """The sampled rows, reweighted to represent all the rows that were offered."""
        if self.block is None or len(self.priorities) == 0:
            return None
        weights = np.maximum(self.block.weights, self.threshold)
        return Block(self.block.values, weights * (self.total_weight / weights.sum()))


class Stream(NamedTuple):
    """Everything that `partial_fit` remembers between calls."""

    summary: Summary | None = None  # the moments of all rows seen, except those in the buffer
    buffer: Block | None = None
    reservoir: Reservoir = Reservoir()
    n_samples: float = 0.0
    size: float = 0.0  # the weighted sum of `Space.row_sizes`
    warm_start: Array | None = None  # the pseudo-data's variables after the last call
    # EM's sufficient statistics of the rows that are no longer stored. If None, the solver relies
    # on the last fitted parameters instead.
    past_statistics: Summary | None = None
    synthetic_rows: Block | None = None  # drawn from the model after `fit`, which stores no rows
    labelled: Labelled | None = None
    n_labelled: Array | None = None  # the labelled rows of each class, if those were discarded
    digest: Fingerprint | None = None  # a fingerprint of all rows seen; older files have none
    is_batch: bool = False  # whether all rows came from one `fit` on data in memory

    def held(self) -> Block | None:
        """The real rows that are stored, in the reservoir and buffer, at their original weights."""
        blocks = self.reservoir.block, self.buffer
        return stack(*blocks) if any(blocks) else None

    def sample(self) -> Block:
        """A weighted sample that represents all the rows seen."""
        return stack(self.synthetic_rows, self.reservoir.sample(), self.buffer)


class Update(NamedTuple):
    """The inputs of one call of `partial_fit`."""

    before: Stream
    chunk: Rows
    previous: Parameters | None  # the parameters that the last call fitted

    def rows_in_memory(self) -> Rows:
        """The new chunk, followed by the rows that the stream had stored."""
        held = self.before.held()
        return self.chunk if held is None else JoinedRows(self.chunk, held)


class UpdatedSummary(NamedTuple):
    """The result of `Streamer.update_summary`, which adds rows to the moment summary."""

    summary: Summary
    warnings: Warnings = ()
    # Marks a block's outliers, which the summary left out. They are buffered and screened again.
    is_outlier: Callable[[Block], Array] = lambda block: np.zeros(len(block.weights), bool)


class Streamer(ABC):
    """The model-specific steps of `partial_fit`. What they store is part of the saved file."""

    def __init__(self, solver: Any) -> None:
        self.solver, self.model = solver, solver.model

    @abstractmethod
    def update_summary(self, update: Update, rows: Rows) -> UpdatedSummary:
        """Add ``rows``, which are the chunk and the buffer, to the stream's moment summary."""

    @abstractmethod
    def prepare(self, update: Update, after: Stream) -> Data:
        """What `Solver.prepare` would give for all the rows seen."""

    @abstractmethod
    def summarize(self, data: Any) -> Summary | None:
        """The moment summary of the rows of a `fit`, or None if it formed no moments."""

    @abstractmethod
    def statistics_to_save(self, data: Any, answer: Round, held: Block | None) -> Summary | None:
        """EM's sufficient statistics of all rows except ``held``, to be saved for the next call."""

    def statistics_with_stored_rows(self, stream: Stream, answer: Parameters) -> Summary | None:
        """Like `statistics_to_save`, but including the stored rows, which are to be discarded.

        None if the model keeps no such statistics.
        """
        return None
