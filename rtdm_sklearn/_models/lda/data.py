"""What a topic model's fit knows of its documents."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import numpy as np

from ..._core.arrays import Array, normalize
from ..._core.rows import Rows
from ..._core.solver import Data
from .carried import Carried
from .collapsed import Counted, Evidence
from .moments import SMOOTHING, Subspace
from .screening import Removed, Screened, Screening


@dataclass(frozen=True, kw_only=True)
class Corpus(Data):
    screening: Screening
    screened: Rows  # of `Screened`
    removed: Removed  # from the rows of this call
    documents: Rows  # of `Documents`, and a stream's summary: what the moments read
    tokens: Array  # (3,) behind each order of moment
    first: Array  # (D,) each word's tokens
    spread: Array  # (D,) each word's part in smoothing
    damping: Array  # (D,) what each word is multiplied by when the basis is found
    smoothing: float = SMOOTHING  # the counts that the decomposition adds to each word
    subspace: Subspace | None = None
    # What EM reads of a stream, whose ``rows`` are a sample.
    at_hand: Rows | None = None
    carried: Carried | None = None

    @cached_property
    def blocks(self) -> Rows:
        """What the likelihood reads."""
        return self.screened.map(methodcaller("block"))

    @cached_property
    def _counted(self) -> Rows:
        return self.blocks.map(Counted)

    @cached_property
    def testable(self) -> Array:
        return self.screening.census.testable

    def evidence(self, blocks: Rows | None = None) -> Evidence:
        counted = self.at_hand or (blocks.map(Counted) if blocks else self._counted)
        return Evidence(counted, self.spread, self.testable, self.em_damping, self.carried)

    @property
    def em_damping(self) -> Array:
        """Strongly damped words are damped a little in EM too, or they would head some topic."""
        return self.damping ** ((1 - self.damping) / 2)

    @cached_property
    def mean(self) -> Array:
        return normalize(self.first + SMOOTHING * self.spread)

    @property
    def n_words(self) -> int:
        return len(self.first)

    @property
    def tokens_per_row(self) -> float:
        return float(self.tokens[0] / self.n_samples)


def _totals(block: Screened) -> tuple[tuple[Array, Array], Removed]:
    return block.documents().totals(), block.removed()


def corpus(rows: Rows, screening: Screening, n_topics: int) -> Corpus:
    screened = screening.apply(rows)
    (tokens, first), removed = screened.sum(_totals)
    return Corpus(
        rows=rows,
        n_samples=screening.census.n_rows,
        notes=screening.notes,
        screening=screening,
        screened=screened,
        removed=removed,
        documents=screened.map(methodcaller("documents")),
        tokens=tokens,
        first=first,
        spread=screening.census.spread(n_topics),
        damping=np.ones(len(first)),
    )
