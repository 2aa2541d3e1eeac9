"""The sketch of real and pseudo-documents together, near a refresh, without the real rows.

With the basis held still, descent learns to push pseudo-documents far outside it, where they seem
to cost little; the next refresh then finds that they own the eigenspace. So the basis follows
them: a few rounds of subspace iteration on the second moment, of which the real rows' part is
known within the old basis and taken as zero outside it.

Every vector over the words is a combination of the pseudo-documents and of a few fixed rows. So a
step takes the inner products of those once, and then works with their coefficients alone.
"""

from __future__ import annotations

import numpy as np

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.traced import Linearized
from .moments import Subspace
from .recovery import Reduced, Spanned

# Tuned on the benchmark corpora: rounds of subspace iteration in each step.
_ROUNDS = 6


class MovingBasis:
    """``subspace`` holds the real rows and, if given, the pseudo-documents ``words``."""

    def __init__(self, subspace: Subspace, tokens: Array, words: Array | None = None) -> None:
        basis, (self._totals, first, second, third) = subspace.basis.T, subspace.sketch
        self._tokens, self._metric, second = tokens, subspace.scale**2, second.T
        # The real rows' pull out of the basis, which at a refresh cancels the pseudo-documents'.
        pull = dual = basis[:0]
        if words is None:
            self._totals = self._totals + tokens.sum()
        else:
            projected = words @ subspace.basis
            own = (projected.T * tokens) @ words
            first, second = first - tokens @ words, second - own
            third = third - tensor.cube_sum(projected, tokens)
            pull, dual = own @ subspace.basis @ basis - self._metric * own, basis / self._metric
        # The next basis lies in the span of the first of these, and its moments in the second's.
        self._span, self._rows = np.vstack([basis, pull]), np.vstack([second, first, dual])
        self._third, self._sums = third, self._rows.sum(axis=1)
        self._fixed, self._pull_squared = self._span @ self._rows.T, pull / self._metric @ pull.T

    def _iterate(self, on_span: Array, gram: Array) -> Linearized:
        """The next basis, in terms of the span and the documents; and the real rows' part."""
        size, tokens, squared = len(self._third), self._tokens[:, None], self._pull_squared
        (inside, pulled), real = np.hsplit(on_span, [size]), self._fixed[:size, :size]
        outside, pulls = gram - inside @ inside.T, slice(len(squared))
        coordinates, coupling, steps = inside, np.zeros((size, size)), []
        for _ in range(_ROUNDS):
            weighted = tokens * coordinates
            inverse = np.linalg.inv(real + coupling + inside.T @ weighted)
            mix = weighted @ inverse
            coordinates = inside + outside @ mix + pulled @ inverse[pulls]
            coupling[pulls] = pulled.T @ mix + squared @ inverse[pulls]
            steps.append((weighted, inverse, mix))
        coefficients = np.vstack([np.eye(size) - inside.T @ mix, inverse[pulls], mix])

        def pull_back(by_coefficients: Array, by_coupling: Array) -> tuple[Array, Array]:
            by_kept, by_last, by_mix = np.split(by_coefficients, [size, size + len(squared)])
            by_inside, by_mix = -mix @ by_kept.T, by_mix - inside @ by_kept
            by_outside, by_pulled = np.zeros_like(outside), np.zeros_like(pulled)
            by_coordinates = np.zeros_like(inside)
            for weighted, inverse, each in reversed(steps):
                by_inside += by_coordinates
                by_outside += by_coordinates @ each.T
                by_pulled += by_coordinates @ inverse[pulls].T + each @ by_coupling.T
                by_mix = by_mix + outside.T @ by_coordinates + pulled @ by_coupling
                by_inverse = weighted.T @ by_mix
                by_inverse[pulls] += by_last + pulled.T @ by_coordinates + squared.T @ by_coupling
                by_matrix = -inverse.T @ by_inverse @ inverse.T
                by_inside += weighted @ by_matrix.T
                by_coordinates = tokens * (by_mix @ inverse.T + inside @ by_matrix)
                by_coupling, by_mix, by_last = by_matrix[pulls], 0 * by_mix, 0 * by_last
            by_inside += by_coordinates - (by_outside + by_outside.T) @ inside
            return np.hstack([by_inside, by_pulled]), by_outside

        return (coefficients, coupling[pulls]), pull_back

    def moments_with(self, words: Array) -> Linearized:
        """The joint moments, `Reduced` and `Spanned`. They are exact at the refresh.

        The pull-back goes from the former, and the latter's ``second``, to ``words``.
        """
        size, n_span, n_rows, tokens = (
            len(self._third),
            len(self._span),
            len(self._rows),
            self._tokens,
        )
        scaled = words * self._metric
        on_span, gram = words @ self._span.T, scaled @ words.T
        (basis, coupling), to_products = self._iterate(on_span, gram)
        products = np.block([[self._fixed, on_span.T], [scaled @ self._rows.T, gram]])
        in_basis = products.T @ basis
        projected = in_basis[n_rows:]
        second = np.vstack([np.eye(size + 1, size), coupling, tokens[:, None] * projected])
        first, second = (
            np.r_[np.eye(n_rows)[size], tokens] / self._totals[0],
            second / self._totals[1],
        )
        third = (self._third + tensor.cube_sum(projected, tokens)) / self._totals[2]
        spanned = Spanned(
            [self._rows, words], np.r_[self._sums, np.ones(len(words))], first, second
        )

        def pull_back(g: Reduced, by_second: Array) -> Array:
            by_second = (by_second + in_basis @ g.second) / self._totals[1]
            by_in_basis = np.outer(first, g.mean) + second @ g.second.T
            by_cube = tensor.cube_slopes(g.third, projected) / self._totals[2]
            by_in_basis[n_rows:] += tokens[:, None] * (by_second[n_rows:] + by_cube)
            by_span, by_gram = to_products(products @ by_in_basis, by_second[size + 1 : n_rows])
            by_products = basis @ by_in_basis.T
            by_gram += by_products[n_span:, n_rows:]
            by_words = by_products[n_span:, :n_rows] @ self._rows
            by_words += (by_gram + by_gram.T) @ words
            by_words *= self._metric
            by_words += (by_span + by_products[:n_span, n_rows:].T) @ self._span
            return by_words

        return (Reduced(first @ in_basis, in_basis.T @ second, third), spanned), pull_back
