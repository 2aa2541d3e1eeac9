"""The decomposition that a model's ``recover`` is handed."""

from __future__ import annotations

import numpy as np
from autograd.tracer import getval

from .._linalg import tensor
from .._linalg.arrays import Array
from .._linalg.autodiff import product
from .parameters import NotIdentified


class Decomposer:
    """Splits a second and a third moment into weighted components, differentiably.

    ``weights, vectors = decompose(second, third)`` finds K weights ``w`` and K vectors ``a``, of
    shapes (K,) and (K, D), such that the moments are about ``M2 = sum(w * outer(a, a))`` and
    ``M3 = sum(w * outer(a, a, a))``. Its arguments are ``M2 @ basis``, of shape (D, r), and
    ``M3(basis, basis, basis)``, of shape (r, r, r). It raises `NotIdentified` if ``M2`` has fewer
    than K positive eigenvalues. A fit makes this object; :doc:`/autograd` uses one directly.

    Parameters
    ----------
    basis : ndarray of shape (D, r)
        Columns that span the leading eigenvectors of ``M2``. The identity will do.
    n_components : int
        K.
    start : ndarray of shape (r, K), optional
        Directions near the answer, in the basis. A fit passes those of its last step, so that the
        components keep their order.
    """

    def __init__(self, basis: Array, n_components: int, start: Array | None = None) -> None:
        self._basis, self._size, self._start = basis, n_components, start
        self._directions: Array = None

    def _find_directions(self, second: Array, third: Array, basis: Array) -> Array:
        """(r, K) the whitener, times the eigenvectors of the whitened third moment."""
        inside = product(basis.T, second)
        matrix = (getval(inside) + getval(inside).T) / 2
        if not (np.isfinite(matrix).all() and np.isfinite(getval(third)).all()):
            raise NotIdentified("the moments are NaN or infinite (the rows may be too short)")
        values, vectors = np.linalg.eigh(matrix)
        rank = int(np.sum(values > tensor.RANK_TOLERANCE * np.abs(values).max(initial=0)))
        if rank < self._size:
            raise NotIdentified(
                f"the second moment has rank {rank}, so the rows support fewer than "
                f"n_components={self._size} (lower n_components, or add rows)"
            )
        # Whitening the earlier directions makes the identity a warm start.
        span = vectors[:, -self._size :] if self._start is None else self._start
        if len(values) > self._size:
            span = product(tensor.leading_projector((inside + inside.T) / 2, self._size), span)
        whitener = product(span, tensor.inverse_sqrt(product(span.T, product(inside, span))))
        whitened = tensor.transform(third, whitener)
        start = tensor.search(getval(whitened)) if self._start is None else np.eye(self._size)
        directions = product(whitener, tensor.decompose(whitened, start))
        self._directions = getval(directions)
        return directions

    def __call__(self, second: Array, third: Array) -> tuple[Array, Array]:
        directions = self._find_directions(second, third, self._basis)
        heights = tensor.transform(third, directions)[np.diag_indices(self._size, 3)]
        if not np.abs(getval(heights)).min() > 0:
            raise NotIdentified("the third moment is zero (the rows may be too short)")
        return heights**-2, (product(second, directions) * heights).T

    def unscaled(self, second: Array, third: Array, basis: Array | None = None) -> Array:
        """The rows ``sqrt(w) * a``, up to their signs, for a model that knows the size of ``a``.

        That is less noisy than taking the weights from the third moment. Pass ``basis`` if the
        moments are in another one than this object's.
        """
        directions = self._find_directions(second, third, self._basis if basis is None else basis)
        return product(directions.T, second.T)
