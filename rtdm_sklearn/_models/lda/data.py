"""What a topic model's fit knows of its documents."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..._core.arrays import Array, normalize
from ..._core.rows import Rows
from ..._core.solver import Data
from .moments import SMOOTHING, Subspace
from .screening import Screening, limited_block

# Tuned on 20newsgroups.
_DAMPED = 0.5


@dataclass(frozen=True, kw_only=True)
class Corpus(Data):
    screening: Screening
    documents: Rows  # of `Documents`, and a stream's summary: what the moments read
    tokens: Array  # (3,) behind each order of moment
    first: Array  # (D,) each word's tokens
    damping: Array  # (D,) what each word's scale is multiplied by when the basis is found
    smoothing: float = SMOOTHING  # the counts that the decomposition adds to each word
    coverage: float = 1.0  # the share of a stream's rows that its sample holds
    subspace: Subspace | None = None

    @cached_property
    def blocks(self) -> Rows:
        """What the likelihood reads."""
        return self.rows.map(partial(limited_block, self.screening.limits))

    @cached_property
    def mean(self) -> Array:
        return normalize(self.first + SMOOTHING)

    @property
    def em_damping(self) -> Array:
        """Strongly damped words are damped in EM too, or they would head some topic."""
        return np.where(self.damping < _DAMPED, self.damping, 1.0)

    @property
    def n_words(self) -> int:
        return len(self.first)

    @property
    def tokens_per_row(self) -> float:
        return float(self.tokens[0] / self.n_samples)
