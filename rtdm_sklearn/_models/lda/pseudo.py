"""Pseudo-documents for the moments.

They are word distributions, tilted away from a reference that the real data gave. Their cost is
the likelihood's leading term, ``tokens * KL(distribution || reference)``. The exact multinomial
likelihood would drive them to the most likely document, which is no typical one, and so move the
fit even with no penalty.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._core.arrays import Array
from ..._core.descent import PseudoRows
from ..._core.parameters import Parameters
from ..._core.rows import Block
from ..._core.spaces import PSEUDO_LENGTH
from ..._core.tilting import offsets_for, tilt
from ..._core.traced import Linearized
from .moments import Documents, Subspace, topic_parameters
from .moving_basis import MovingBasis
from .recovery import check_rank, decompose_sketch, find_directions, recover, reduced, whiten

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
        self._topics, self._alpha0 = (
            np.ascontiguousarray(plain.components),
            float(plain["doc_topic_prior"].sum()),
        )
        n_topics, n_words = self._topics.shape
        paired = 1 < n_topics <= _MAX_PAIRED_TOPICS and n_pseudo >= n_topics * (n_topics + 3) / 2
        self._shares, masses = typical_shares(plain.weights, self._alpha0, paired)
        self._rows, self._tokens = n_pseudo * masses, n_pseudo * masses * tokens_per_row
        self.start = np.broadcast_to(0.0, (len(masses), n_topics + n_words))
        self._n_tokens = subspace.sketch.tokens[0] + self._tokens.sum()
        self._moving_basis = MovingBasis(subspace, self._tokens)
        # The plain topics, seen in the whitened basis, are the first eigenvectors.
        whitener = whiten(reduced(subspace.sketch, subspace.basis), self._alpha0)[0]
        left, _, right = np.linalg.svd(
            whitener @ (self._topics @ subspace.basis).T * plain.weights**0.5
        )
        self._rotation = self._latest = left @ right

    def _words(self, variables: Array) -> Linearized:
        n_topics = len(self._topics)
        (shares, share_costs), to_shares = tilt(self._shares, variables[:, :n_topics])
        reference = shares @ self._topics
        (words, word_costs), to_offsets = tilt(reference, variables[:, n_topics:])

        def pull_back(by_words: Array, by_cost: float) -> Array:
            by_offsets = to_offsets((by_words, by_cost * self._tokens))[1]
            by_reference = words * (-by_cost * self._tokens[:, None])
            by_reference += by_offsets
            by_reference /= reference
            by_shares = to_shares((by_reference @ self._topics.T, by_cost * self._rows))[1]
            return np.hstack([by_shares, by_offsets])

        # The shares' own cost, one token's worth, is what keeps them still at a negligible lam.
        return (words, self._tokens @ word_costs + self._rows @ share_costs), pull_back

    def linearize(self, variables: Array) -> Linearized:
        (words, cost), to_variables = self._words(variables)
        (moments, spanned), to_words = self._moving_basis.moments_with(words)
        (directions, self._latest), to_moments = find_directions(
            moments, self._alpha0, self._rotation
        )
        share = self._alpha0 / (self._alpha0 + 1)
        (topics, _), to_parts = recover(
            spanned, directions, share * moments.mean, self._n_tokens, self._smoothing
        )

        def pull_back(g: tuple[float, Array]) -> tuple[Array]:
            by_words, by_second, by_directions, by_pull = to_parts(g[1])
            by_moments = to_moments(by_directions)
            by_words += to_words(
                by_moments._replace(mean=by_moments.mean + share * by_pull), by_second
            )
            return (to_variables(by_words, g[0]),)

        return (cost, topics), pull_back

    def commit(self) -> None:
        self._rotation = self._latest

    def block(self, variables: Array) -> Block:
        return Block(PSEUDO_LENGTH * self._words(variables)[0][0], self._tokens / PSEUDO_LENGTH)

    def moved_by(self, moves: Array) -> Array:
        offsets = offsets_for(self._shares @ self._topics, self._shares @ moves)
        return np.hstack([np.zeros_like(self._shares), offsets])

    def refresh(self, variables: Array) -> Parameters:
        words = self._words(variables)[0][0]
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
