"""The sketch of real and pseudo-documents together, near a refresh, without the real rows.

With the basis held still, descent learns to push pseudo-documents far outside it, where they seem
to cost little; the next refresh then finds that they own the eigenspace. So the basis follows
them: a few rounds of subspace iteration on the second moment, of which the real rows' part is
known within the old basis and taken as zero outside it.
"""

from __future__ import annotations

import autograd.numpy as anp
import numpy as np

from ..._core.arrays import Array
from ..._core.rows import add
from ..._core.traced import product
from .moments import Sketch, Subspace, sketch_distributions

# Tuned on the benchmark corpora: rounds of subspace iteration in each step.
_ROUNDS = 6


class MovingBasis:
    """``subspace`` holds the real rows and, if given, the pseudo-documents ``words``."""

    def __init__(self, subspace: Subspace, tokens: Array, words: Array | None = None) -> None:
        self._tokens, self._basis, self._real = tokens, subspace.basis, subspace.sketch
        self._metric = subspace.scale**2
        self._dual = subspace.basis / self._metric[:, None]
        # The real rows' pull out of the basis, which at a refresh cancels the pseudo-documents'.
        self._pull = np.zeros_like(subspace.basis)
        if words is not None:
            own = sketch_distributions(words, tokens, subspace.basis)
            self._real = Sketch(*(a - b for a, b in zip(subspace.sketch, own, strict=True)))
            self._pull = subspace.basis @ (subspace.basis.T @ own.second)
            self._pull -= self._metric[:, None] * own.second
        self._inside = subspace.basis.T @ self._real.second
        self._pull_squared = self._pull.T @ (self._pull / self._metric[:, None])

    def sketch_with(self, words: Array) -> tuple[Sketch, Array]:
        """The joint sketch and its basis. Differentiable, and exact at the refresh."""
        tokens, scaled = self._tokens[:, None], words * self._metric
        inside, pulled = product(words, self._basis), product(words, self._pull)
        outside = product(scaled, words.T) - product(inside, inside.T)
        # The iteration needs only the rows' coordinates, so it never touches D numbers.
        coordinates, coupling = inside, 0.0
        for _ in range(_ROUNDS):
            weighted = tokens * coordinates
            inverse = anp.linalg.inv(self._inside + coupling + product(inside.T, weighted))
            mix = product(weighted, inverse)
            coordinates = inside + product(outside, mix) + product(pulled, inverse)
            coupling = product(pulled.T, mix) + product(self._pull_squared, inverse)
        kept = np.eye(self._basis.shape[1]) - product(inside.T, mix)
        basis = product(self._basis, kept) + product(scaled.T, mix) + product(self._pull, inverse)
        real = self._real._replace(second=self._real.second + product(self._dual, coupling))
        return add(real, sketch_distributions(words, self._tokens, basis)), basis
