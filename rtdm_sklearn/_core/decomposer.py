"""The decomposition that a model's ``recover`` is handed."""

from __future__ import annotations

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from . import tensor
from .arrays import Array
from .parameters import NotIdentified


class Decomposer:
    """Splits a second and a third moment into weighted components, differentiably.

    ``weights, vectors = decompose(second, third)`` finds K weights ``w`` and K vectors ``a``, of
    shapes (K,) and (K, D), such that the moments are about ``M2 = sum(w * outer(a, a))`` and
    ``M3 = sum(w * outer(a, a, a))``. Its arguments are ``M2 @ basis``, of shape (D, r), and
    ``M3(basis, basis, basis)``, of shape (r, r, r). It raises `NotIdentified` if ``M2`` has fewer
    than K positive eigenvalues. The estimator makes this object.
    """

    def __init__(self, basis: Array, n_components: int, start: Array | None = None) -> None:
        self._basis, self._size = basis, n_components
        # (r, K) An earlier call's directions: the components then keep their order.
        self._start = start
        self._directions: Array = None

    def __call__(self, second: Array, third: Array) -> tuple[Array, Array]:
        inside = anp.dot(self._basis.T, second)
        inside = (inside + inside.T) / 2
        if not (np.isfinite(getval(inside)).all() and np.isfinite(getval(third)).all()):
            raise NotIdentified("the moments are NaN or infinite (the rows may be too short)")
        values, vectors = np.linalg.eigh(getval(inside))
        rank = int(np.sum(values > tensor.RANK_TOLERANCE * np.abs(values).max(initial=0)))
        if rank < self._size:
            raise NotIdentified(
                f"the second moment has rank {rank}, below n_components={self._size} (lower "
                "n_components, or add rows)"
            )
        # Whitening the earlier directions makes the identity a warm start.
        span = vectors[:, -self._size :] if self._start is None else self._start
        if len(values) > self._size:
            span = anp.dot(tensor.leading_projector(inside, self._size), span)
        whitener = anp.dot(span, tensor.inverse_sqrt(anp.dot(span.T, anp.dot(inside, span))))
        whitened = tensor.transform(third, whitener)
        start = tensor.search(getval(whitened)) if self._start is None else np.eye(self._size)
        rotation = tensor.decompose(whitened, start)
        heights = tensor.transform(whitened, rotation)[np.diag_indices(self._size, 3)]
        if not np.abs(getval(heights)).min() > 0:
            raise NotIdentified("the third moment is zero (the rows may be too short)")
        directions = anp.dot(whitener, rotation)
        self._directions = getval(directions)
        return heights**-2, (anp.dot(second, directions) * heights).T
