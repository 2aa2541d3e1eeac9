"""The documents of a topic model's fit, with the statistics that the fit has computed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import numpy as np

from ..._data.rows import Rows
from ..._linalg.arrays import Array, normalize
from ..._protocol.solver import Data
from ..._protocol.spaces import SMOOTHING
from .em import CarriedCounts, EMBlock, EMInput
from .moments import TopicSubspace
from .screening import CorpusScreening, Removed, Screened


@dataclass(frozen=True, kw_only=True)
class Corpus(Data):
    screening: CorpusScreening
    screened: Rows  # blocks of type `Screened`
    removed: Removed  # what screening took from the rows of this call of fit or partial_fit
    documents: Rows  # what the moments read: `Documents` blocks, and any summary of a stream
    tokens: Array  # (3,) the tokens in the first, second and third moment
    first: Array  # (D,) each word's total count: the first moment before it is normalised
    smoothing_weights: Array  # (D,) multiplies the smoothing count of each word
    damping: Array  # (D,) each word's factor when the basis is found: under 1 for boilerplate
    smoothing: float = SMOOTHING  # the counts that the decomposition adds to each word
    subspace: TopicSubspace | None = None
    has_moments: bool = False  # whether the moments identified the topics
    # In a stream, ``rows`` is only a sample. EM reads these instead: the rows still in memory, as
    # `EMBlock` blocks, and the expected counts of the rows that are not.
    rows_in_memory: Rows | None = None
    carried: CarriedCounts | None = None

    @cached_property
    def blocks(self) -> Rows:
        """The screened rows as the likelihood reads them: giant documents have less weight."""
        return self.screened.map(methodcaller("block"))

    @cached_property
    def _em_blocks(self) -> Rows:
        return self.blocks.map(EMBlock)

    @cached_property
    def validation_word_weights(self) -> Array:
        return self.screening.stats.validation_word_weights

    def em_input(self, blocks: Rows | None = None) -> EMInput:
        em_blocks = self.rows_in_memory or (blocks.map(EMBlock) if blocks else self._em_blocks)
        return EMInput(
            em_blocks,
            self.smoothing_weights,
            self.validation_word_weights,
            self.em_damping,
            self.carried,
        )

    @property
    def em_damping(self) -> Array:
        """A milder ``damping``, for EM. Without it, boilerplate words would lead some topic."""
        return self.damping ** ((1 - self.damping) / 2)

    @cached_property
    def mean(self) -> Array:
        return normalize(self.first + SMOOTHING * self.smoothing_weights)

    @property
    def n_words(self) -> int:
        return len(self.first)

    @property
    def tokens_per_row(self) -> float:
        return float(self.tokens[0] / self.n_samples)


def _totals(block: Screened) -> tuple[tuple[Array, Array], Removed]:
    """The block's `Documents.totals`, and what screening removed from it."""
    return block.documents().totals(), block.removed()


def corpus(rows: Rows, screening: CorpusScreening, n_topics: int) -> Corpus:
    screened = screening.apply(rows)
    (tokens, first), removed = screened.sum(_totals)
    return Corpus(
        rows=rows,
        n_samples=screening.stats.n_rows,
        warnings=screening.warnings,
        screening=screening,
        screened=screened,
        removed=removed,
        documents=screened.map(methodcaller("documents")),
        tokens=tokens,
        first=first,
        smoothing_weights=screening.stats.smoothing_weights(n_topics),
        damping=np.ones(len(first)),
    )
