"""Pseudo-documents for the moments, and pseudo-counts for the M-step.

Both are word distributions, tilted away from a reference that the real data gave. Their cost is
the likelihood's leading term, ``tokens * KL(distribution || reference)``. The exact multinomial
likelihood would drive them to the most likely document, which is no typical one, and so move the
fit even with no penalty.
"""

from __future__ import annotations

from collections.abc import Callable

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from ..arrays import Array, normalize
from ..protocols import Estimate
from ..rows import Block
from ..traced import product, section
from .anchor import Anchor
from .moments import (
    Documents,
    Frame,
    check_rank,
    decompose_sketch,
    whiten,
)
from .screening import ENDLESS
from .simplex import tilt

_MAX_PAIRED_TOPICS = 8


def _tilt(reference: Array, offsets: Array) -> tuple[Array, Array]:
    """Rows proportional to ``reference * exp(offsets)``, and their KL from ``reference``."""
    both = tilt(reference, offsets)
    return section(both, np.s_[:, :-1]), section(both, np.s_[:, -1])


def typical_shares(weights: Array, alpha0: float, paired: bool) -> tuple[Array, Array]:
    """A few weighted share vectors with the Dirichlet prior's first two moments.

    Each leans from the mean towards one topic, or, if ``paired``, towards two; mixing the two
    kinds brings the third moment to the prior's as well, exactly for ``alpha0`` up to about 4.
    """
    size = len(weights)
    corners, variance = np.eye(size), 1 / (alpha0 + 1)
    skew = 2 * variance / (alpha0 + 2)
    # Leaning by s towards one drawn topic gives the moments s^2 and s^3, in units of a drawn
    # topic's own; leaning towards the mean of two gives s^2 / 2 and s^3 / 4.
    pair_lean = min(np.sqrt(2 * variance), 0.99)
    fractions = np.linspace(0, 0.95, 2000) if paired else np.zeros(1)
    leans = np.sqrt(np.maximum(variance - fractions * pair_lean**2 / 2, 0) / (1 - fractions))
    errors = np.abs((1 - fractions) * leans**3 + fractions * pair_lean**3 / 4 - skew)
    best = np.argmin(np.where(leans < 1, errors, np.inf))
    fraction = fractions[best]
    shares = weights + min(leans[best], 0.999) * (corners - weights)
    if fraction == 0:
        return shares, weights
    first, second = np.triu_indices(size)
    pairs = weights + pair_lean * ((corners[first] + corners[second]) / 2 - weights)
    pair_weights = weights[first] * weights[second] * np.where(first == second, 1, 2)
    return np.vstack([shares, pairs]), np.r_[(1 - fraction) * weights, fraction * pair_weights]


class PseudoDocuments:
    """Word distributions near mixtures of the plain topics. Both mixture and tilt are free."""

    def __init__(
        self,
        frame: Frame,
        frame_with: Callable[[Documents], Frame],
        plain: Estimate,
        n_pseudo: float,
        tokens_per_row: float,
    ) -> None:
        self._frame_with = frame_with
        self._topics, self._alpha0 = plain.components, float(plain.dispersions.sum())
        n_topics, n_words = self._topics.shape
        paired = 1 < n_topics <= _MAX_PAIRED_TOPICS and n_pseudo >= n_topics * (n_topics + 3) / 2
        self._shares, masses = typical_shares(plain.weights, self._alpha0, paired)
        self._rows, self._tokens = n_pseudo * masses, n_pseudo * masses * tokens_per_row
        self.start = np.zeros((len(masses), n_topics + n_words))
        self._anchor = Anchor(frame, self._tokens)
        # The plain topics, seen in the whitened basis, are the first eigenvectors.
        whitener = whiten(frame.sketch, frame.basis, self._alpha0)[0]
        left, _, right = np.linalg.svd(
            whitener @ (self._topics @ frame.basis).T * plain.weights**0.5
        )
        self._rotation = self._latest = left @ right

    def _words(self, variables: Array) -> tuple[Array, Array]:
        n_topics = len(self._topics)
        shares, share_costs = _tilt(self._shares, section(variables, np.s_[:, :n_topics]))
        words, word_costs = _tilt(
            product(shares, self._topics), section(variables, np.s_[:, n_topics:])
        )
        # The shares' own cost, one token's worth, is what keeps them still at a negligible lam.
        return words, anp.dot(self._tokens, word_costs) + anp.dot(self._rows, share_costs)

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        words, cost = self._words(variables)
        sketch, basis = self._anchor.sketch_with(words)
        topics, _, rotation = decompose_sketch(sketch, basis, self._alpha0, self._rotation)
        self._latest = getval(rotation)
        return cost, topics

    def commit(self) -> None:
        self._rotation = self._latest

    def block(self, variables: Array) -> Block:
        return Block(ENDLESS * self._words(variables)[0], self._tokens / ENDLESS)

    def refresh(self, variables: Array) -> Estimate:
        words = self._words(variables)[0]
        pseudo = Documents(ENDLESS * words, self._tokens)
        frame = self._frame_with(pseudo)
        check_rank(frame, self._alpha0)
        self._anchor = Anchor(frame, self._tokens, words)
        topics, weights, self._rotation = decompose_sketch(frame.sketch, frame.basis, self._alpha0)
        return Estimate(topics, weights, self._alpha0 * weights)

    def reorder(self, order: Array) -> None:
        self._rotation = self._rotation[:, order]


class PseudoCounts:
    """One word distribution for each topic, added to that topic's expected counts."""

    def __init__(self, estimate: Estimate, n_tokens: float, n_pseudo_tokens: float) -> None:
        self._topics = normalize(estimate.components)
        self._tokens = n_pseudo_tokens / len(self._topics)
        self._share = (self._tokens / (self._tokens + n_tokens * estimate.weights))[:, None]
        self._kept = (1 - self._share) * self._topics
        self.start = np.zeros_like(self._topics)
        self.origin = np.log(self._topics)

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        words, costs = _tilt(self._topics, variables)
        return self._tokens * anp.sum(costs), self._kept + self._share * words

    def commit(self) -> None:
        """Nothing here is warm-started."""
