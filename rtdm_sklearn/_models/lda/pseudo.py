"""Pseudo-documents for the moments.

They are word distributions, tilted away from a reference that the real data gave. Their cost is
the likelihood's leading term, ``tokens * KL(distribution || reference)``. The exact multinomial
likelihood would drive them to the most likely document, which is no typical one, and so move the
fit even with no penalty.
"""

from __future__ import annotations

from collections.abc import Callable

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from ..._core.arrays import Array
from ..._core.descent import PseudoRows
from ..._core.parameters import Parameters
from ..._core.rows import Block
from ..._core.spaces import PSEUDO_LENGTH
from ..._core.tilting import offsets_for, tilt_rows
from ..._core.traced import product, section
from .moments import Documents, Subspace, check_rank, decompose_sketch, topic_parameters, whiten
from .moving_basis import MovingBasis

# Fixed, to bound a step's cost: pairs of topics add K (K + 1) / 2 rows.
_MAX_PAIRED_TOPICS = 8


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


class PseudoDocuments(PseudoRows):
    """Word distributions near mixtures of the plain topics. Both mixture and tilt are free."""

    def __init__(
        self,
        subspace: Subspace,
        subspace_with: Callable[[Documents], Subspace],
        plain: Parameters,
        n_pseudo: float,
        tokens_per_row: float,
        smoothing: Array,
    ) -> None:
        self._subspace_with, self._smoothing = subspace_with, smoothing
        self._topics, self._alpha0 = plain.components, float(plain["doc_topic_prior"].sum())
        n_topics, n_words = self._topics.shape
        paired = 1 < n_topics <= _MAX_PAIRED_TOPICS and n_pseudo >= n_topics * (n_topics + 3) / 2
        self._shares, masses = typical_shares(plain.weights, self._alpha0, paired)
        self._rows, self._tokens = n_pseudo * masses, n_pseudo * masses * tokens_per_row
        self.start = np.zeros((len(masses), n_topics + n_words))
        self._moving_basis = MovingBasis(subspace, self._tokens)
        # The plain topics, seen in the whitened basis, are the first eigenvectors.
        whitener = whiten(subspace.sketch, subspace.basis, self._alpha0)[0]
        left, _, right = np.linalg.svd(
            whitener @ (self._topics @ subspace.basis).T * plain.weights**0.5
        )
        self._rotation = self._latest = left @ right

    def _words(self, variables: Array) -> tuple[Array, Array]:
        n_topics = len(self._topics)
        shares, share_costs = tilt_rows(self._shares, section(variables, np.s_[:, :n_topics]))
        words, word_costs = tilt_rows(
            product(shares, self._topics), section(variables, np.s_[:, n_topics:])
        )
        # The shares' own cost, one token's worth, is what keeps them still at a negligible lam.
        return words, anp.dot(self._tokens, word_costs) + anp.dot(self._rows, share_costs)

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        words, cost = self._words(variables)
        sketch, basis = self._moving_basis.sketch_with(words)
        topics, _, rotation = decompose_sketch(
            sketch, basis, self._alpha0, self._rotation, self._smoothing
        )
        self._latest = getval(rotation)
        return cost, topics

    def commit(self) -> None:
        self._rotation = self._latest

    def block(self, variables: Array) -> Block:
        return Block(PSEUDO_LENGTH * self._words(variables)[0], self._tokens / PSEUDO_LENGTH)

    def moved_by(self, moves: Array) -> Array:
        offsets = offsets_for(self._shares @ self._topics, self._shares @ moves)
        return np.hstack([np.zeros_like(self._shares), offsets])

    def refresh(self, variables: Array) -> Parameters:
        words = self._words(variables)[0]
        pseudo = Documents(PSEUDO_LENGTH * words, self._tokens)
        subspace = self._subspace_with(pseudo)
        check_rank(subspace, self._alpha0)
        self._moving_basis = MovingBasis(subspace, self._tokens, words)
        topics, weights, self._rotation = decompose_sketch(
            subspace.sketch, subspace.basis, self._alpha0, smoothing=self._smoothing
        )
        return topic_parameters(topics, weights, self._alpha0)

    def reorder(self, order: Array) -> None:
        self._rotation = self._rotation[:, order]
