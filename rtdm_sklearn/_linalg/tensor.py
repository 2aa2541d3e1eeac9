"""Whitening and the orthogonal decomposition of a small tensor, each with its derivative.

autograd's own rule for ``eigh`` is wrong at tied eigenvalues, and differentiating through the
decomposition's iterations is slow, so both have hand-written derivatives here.

Notation: ``(x)`` is the outer product. ``T(a, b, c)`` contracts the three axes of ``T`` with the
vectors or matrices ``a``, ``b`` and ``c``, and ``I`` leaves an axis as it is.
"""

from __future__ import annotations

from collections.abc import Callable

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from scipy.linalg import lapack, polar

from .arrays import Array, chunks
from .autodiff import Linearized, product, with_pull_back

# Derived from double precision: eigenvalues below this fraction of the largest do not count towards
# a matrix's rank.
RANK_TOLERANCE = 1e-9
# Derived likewise: before inversion, eigenvalues are raised to this fraction of the largest.
_EIGENVALUE_FLOOR = 1e-12
# Derived likewise: the decomposition has converged when its next rotation is below this angle, in
# radians.
_ROTATION_TOLERANCE = 1e-11
# Derived likewise: the relative error allowed in the linear solve for the derivative of
# `decompose`.
_ADJOINT_TOLERANCE = 1e-7
# Fixed: a limit on iterations, which bounds the time spent on a degenerate tensor.
_MAX_NEWTON_STEPS = 100
# Fixed: the minimum and maximum numbers of starting points that `search` tries.
_STARTS = (3, 12)
# Tuned on kos: above this rank, `search` tries only one start. There are then so many local maxima
# that more starts cost time and do no better.
_MAX_MULTISTART_RANK = 50
# Fixed: a limit on the conjugate-gradient iterations in one linear solve.
_MAX_CG_STEPS = 200


@with_pull_back
def inverse_sqrt(matrix: Array) -> Linearized:
    """The inverse square root of the symmetric part of a positive definite matrix."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    floor = _EIGENVALUE_FLOOR * np.abs(values).max() + np.finfo(float).tiny
    roots = np.sqrt(np.maximum(values, floor))

    def pull_back(g: Array) -> tuple[Array]:
        # The Daleckii-Krein formula needs the divided differences of x ** -0.5. They are written
        # with no division by a difference of eigenvalues, so tied eigenvalues are safe.
        quotients = -1 / (np.outer(roots, roots) * np.add.outer(roots, roots))
        return (vectors @ (quotients * (vectors.T @ (g + g.T) @ vectors / 2)) @ vectors.T,)

    return (vectors / roots) @ vectors.T, pull_back


@primitive
def leading_projector(matrix: Array, rank: int) -> Array:
    """The projector onto the ``rank`` leading eigenvectors of a symmetric matrix."""
    vectors = np.linalg.eigh(matrix)[1][:, -rank:]
    return vectors @ vectors.T


def _leading_projector_vjp(_: Array, matrix: Array, rank: int) -> Callable[[Array], Array]:
    # The derivative divides only by differences between a kept and a dropped eigenvalue, so ties
    # within either set are safe.
    values, vectors = np.linalg.eigh(matrix)
    kept, dropped = vectors[:, -rank:], vectors[:, :-rank]
    gaps = np.maximum(values[-rank:, None] - values[:-rank], _EIGENVALUE_FLOOR * values[-1])

    def vjp(g: Array) -> Array:
        half = kept @ (kept.T @ (g + g.T) @ dropped / gaps) @ dropped.T
        return (half + half.T) / 2

    return vjp


defvjp(leading_projector, _leading_projector_vjp)


@primitive
def _outer_sum(a: Array, b: Array, c: Array) -> Array:
    """`outer_sum`, as an autograd primitive."""
    return np.array([(b.T * column) @ c for column in a.T])


def _contract(tensor: Array, b: Array, c: Array) -> Array:
    """Row n is ``T(I, b[n], c[n])``."""
    return np.column_stack([np.einsum("nk,nk->n", b @ matrix, c) for matrix in tensor])


defvjp(
    _outer_sum,
    lambda _, a, b, c: lambda g: _contract(g, b, c),
    lambda _, a, b, c: lambda g: _contract(g.transpose(1, 0, 2), a, c),
    lambda _, a, b, c: lambda g: _contract(g.transpose(2, 0, 1), a, b),
)


def outer_sum(a: Array, b: Array, c: Array) -> Array:
    """``einsum("ni,nj,nk->ijk", a, b, c)``, by matrix products and differentiably.

    Parameters
    ----------
    a, b, c : ndarray of shape (n, r)
        The factors of each of the n terms.

    Returns
    -------
    ndarray of shape (r, r, r)
        The sum of their outer products.
    """
    return _outer_sum(a, b, c)


@primitive
def sum_axis_placements(tensor: Array) -> Array:
    """``T[i, j, k] + T[i, k, j] + T[j, k, i]``: symmetric, if ``T`` is so in its first two axes."""
    return tensor + tensor.transpose(0, 2, 1) + tensor.transpose(2, 0, 1)


defvjp(sum_axis_placements, lambda *_: lambda g: g + g.transpose(0, 2, 1) + g.transpose(1, 2, 0))


def paired_sum(twice: Array, once: Array) -> Array:
    """`sum_axis_placements` of ``a (x) a (x) b``, summed over rows a and b of the arguments."""
    rank = twice.shape[1]
    total = np.zeros((rank, rank, rank))
    for part in chunks(len(twice), rank):
        columns = np.ascontiguousarray(twice[part].T)
        for i in range(rank):
            total[i, i:] += (columns[i:] * columns[i]) @ once[part]
    upper, lower = np.triu_indices(rank, 1)
    total[lower, upper] = total[upper, lower]
    return sum_axis_placements(total)


@primitive
def cube_sum(rows: Array, weights: Array) -> Array:
    """``sum_n weights[n] * rows[n] (x) rows[n] (x) rows[n]``, with no N x K x K array."""
    rank = rows.shape[1]
    if len(rows) <= 4 * rank:
        pairs = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), rank * rank)
        return ((rows.T * weights) @ pairs).reshape(rank, rank, rank)
    total = np.zeros((rank, rank, rank))
    for part in chunks(len(rows), rank):
        columns = np.ascontiguousarray(rows[part].T)
        weighted = columns * weights[part]
        for i in range(rank):
            total[i, i:, i:] += (columns[i:] * weighted[i]) @ columns[i:].T
    for i in range(rank):
        total[i:, i, i:] = total[i:, i:, i] = total[i, i:, i:]
    return total


def _symmetrized(tensor: Array) -> Array:
    cyclic = tensor + tensor.transpose(1, 2, 0) + tensor.transpose(2, 0, 1)
    return (cyclic + cyclic.transpose(0, 2, 1)) / 6


def _slices(tensor: Array, vectors: Array) -> Array:
    """``T(v_k, I, I)`` for each column ``v_k``."""
    rank = len(tensor)
    return (vectors.T @ tensor.reshape(rank, rank * rank)).reshape(vectors.shape[1], rank, rank)


def _matvecs(slices: Array, vectors: Array) -> Array:
    """Column k is ``slices[k] @ vectors[:, k]``."""
    return (slices @ vectors.T[:, :, None])[:, :, 0].T


def _cubic_form_gradients(g: Array, rows: Array) -> Array:
    """``g(I, x, x)`` for each row x, with ``g`` symmetrised: the gradient of ``g(x, x, x) / 3``."""
    return _matvecs(_slices(_symmetrized(g), rows.T), rows.T).T


defvjp(
    cube_sum,
    lambda _, rows, weights: lambda g: 3 * weights[:, None] * _cubic_form_gradients(g, rows),
    lambda _, rows, weights: lambda g: np.sum(rows * _cubic_form_gradients(g, rows), axis=1),
)


def transform(tensor: Array, matrix: Array) -> Array:
    """``T(M, M, M)``: the tensor with each of its three axes multiplied by ``matrix``."""
    inner, outer = matrix.shape
    for rest in (inner * inner, inner * outer, outer * outer):
        tensor = product(anp.reshape(tensor, (inner, rest)).T, matrix)
    return anp.reshape(tensor, (outer, outer, outer))


def symmetric_outer(matrix: Array, vector: Array) -> Array:
    """The symmetric tensor ``M[i, j] v[k] + M[i, k] v[j] + M[j, k] v[i]``, for a symmetric M."""
    return sum_axis_placements(matrix[:, :, None] * vector)


def cube(vector: Array) -> Array:
    return anp.outer(vector, vector)[:, :, None] * vector


class _LocalQuadratic:
    """The second-order expansion of ``sum_k T(v_k, v_k, v_k) / 3`` around an orthogonal ``V``.

    Nearby orthogonal matrices are ``V exp(S)`` with ``S`` skew-symmetric, so the gradient and the
    steps are skew-symmetric matrices.
    """

    def __init__(self, tensor: Array, vectors: Array) -> None:
        self.vectors = vectors
        self.slices = _slices(tensor, vectors)
        self.images = vectors.T @ _matvecs(self.slices, vectors)
        self.value = float(self.images.trace()) / 3
        self.gradient = (self.images - self.images.T) / 2
        self.symmetric = (self.images + self.images.T) / 2
        # A diagonal approximation of minus the Hessian, kept away from zero.
        halves = np.abs(self.images.diagonal()) / 2
        self.preconditioner = halves[:, None] + (
            halves + (2e-3 * halves.sum() / len(halves) + 1e-300)
        )

    def curvature(self, skew: Array) -> Array:
        """Minus the Hessian, applied to ``skew``."""
        moved = self.vectors.T @ _matvecs(self.slices, self.vectors @ skew)
        image = skew @ self.symmetric - 2 * moved
        return (image - image.T) / 2

    def solve(self, target: Array, tolerance: float, radius: float = np.inf) -> Array:
        """Solve ``curvature(S) = target`` by truncated conjugate gradients (Steihaug-Toint).

        A step that leaves the trust ``radius``, or meets negative curvature, stops at that radius.
        """
        solution, residual = np.zeros_like(target), target
        direction = residual / self.preconditioner
        size = np.vdot(residual, direction)
        threshold = tolerance**2 * size
        for _ in range(_MAX_CG_STEPS):
            if size <= threshold:
                break
            image = self.curvature(direction)
            curvature = np.vdot(direction, image)
            if curvature <= 0 and radius == np.inf:
                break
            trial = solution + size / curvature * direction if curvature > 0 else None
            if trial is None or np.vdot(trial, trial) > radius**2:
                a, b = np.vdot(direction, direction), np.vdot(solution, direction)
                slack = radius**2 - np.vdot(solution, solution)
                return solution + (np.sqrt(b * b + a * slack) - b) / a * direction
            solution, residual = trial, residual - size / curvature * image
            scaled = residual / self.preconditioner
            size, previous = np.vdot(residual, scaled), size
            direction = scaled + size / previous * direction
        return solution


def _trust_region_ascent(tensor: Array, start: Array, tolerance: float) -> _LocalQuadratic:
    """Maximise ``sum_k T(v_k, v_k, v_k)`` over orthogonal ``V``, by a trust-region Newton method.

    The usual alternative, the shifted tensor power method, needs hundreds of steps on text data.
    """
    expansion, radius, identity = _LocalQuadratic(tensor, start), 1.0, np.eye(len(start))
    for _ in range(_MAX_NEWTON_STEPS):
        gradient_norm = float(np.abs(expansion.gradient / expansion.preconditioner).max())
        if gradient_norm <= tolerance or radius < 1e-9:
            break
        step = expansion.solve(
            expansion.gradient, min(0.3, max(gradient_norm, tolerance / gradient_norm / 10)), radius
        )
        # The Cayley transform approximates exp(step), and is exactly orthogonal.
        cayley = lapack.dgesv(identity - step / 2, identity + step / 2)[2]
        trial = _LocalQuadratic(tensor, expansion.vectors @ cayley)
        if trial.value >= expansion.value - 1e-14 * abs(expansion.value):
            expansion, radius = trial, min(1.5 * radius, 2.0)
        else:
            radius = float(np.linalg.norm(step)) / 3
    return expansion


def _tensor_gradient(vectors: Array, adjoint: Array) -> Array:
    """The gradient of `decompose` with respect to the tensor, from the adjoint solution."""
    pairs = (vectors[:, None, :] * vectors).reshape(-1, len(vectors))
    return sum_axis_placements((pairs @ (vectors @ adjoint).T).reshape(3 * vectors.shape[:1])) / 3


@with_pull_back
def decompose(tensor: Array, start: Array) -> Linearized:
    """The orthogonal ``V`` near ``start`` that maximises ``sum_k T(v_k, v_k, v_k)``."""
    end = _trust_region_ascent(_symmetrized(tensor), start, _ROTATION_TOLERANCE)

    def pull_back(g: Array) -> tuple[Array]:
        # Implicit differentiation of the optimality condition: at a maximum, the matrix whose
        # column k is V' T(I, v_k, v_k) is symmetric.
        local = end.vectors.T @ g
        return (
            _tensor_gradient(end.vectors, end.solve((local - local.T) / 2, _ADJOINT_TOLERANCE)),
        )

    return end.vectors, pull_back


def search(tensor: Array) -> Array:
    """A starting point for `decompose`: the best local maximum from several fixed starts.

    If the first few starts reach different values, there are several local maxima, and all the
    starts are tried. Otherwise a tiny change to the data could change which maximum is found.
    """
    rank = len(tensor)
    flat = tensor.reshape(rank, -1)
    # Each start is the eigenvectors of T(u, I, I), for a random u. Drawing u in the basis of the
    # unfolded tensor's singular vectors makes the starts independent of the coordinate system.
    axes = np.linalg.eigh(flat @ flat.T)[1]
    axes = axes * np.where(np.einsum("ijj->i", tensor) @ axes < 0, -1, 1)
    directions = np.random.RandomState(0).standard_normal((_STARTS[1], rank))
    values, best = [], None
    for direction in directions[: None if rank <= _MAX_MULTISTART_RANK else 1]:
        vectors = np.linalg.eigh(_slices(tensor, axes @ direction[:, None])[0])[1]
        vectors = vectors * np.where(np.diag(_LocalQuadratic(tensor, vectors).images) < 0, -1, 1)
        # A few shifted power iterations, each made orthogonal by the polar decomposition.
        for _ in range(4):
            vectors = polar(_matvecs(_slices(tensor, vectors), vectors) + 1e-3 * vectors)[0]
        expansion = _trust_region_ascent(tensor, vectors, 1e-4)
        values.append(expansion.value)
        if best is None or expansion.value > best.value + 1e-9 * abs(best.value):
            best = expansion
        if len(values) == _STARTS[0] and np.ptp(values) <= 1e-6 * abs(best.value):
            break
    assert best is not None
    return best.vectors
