"""From the sketched moments of a spherical mixture to its means.

The data are centred and given a constant coordinate, so the means need only be affinely
independent, and the answer shifts, scales and rotates with the data.
"""

from __future__ import annotations

from operator import methodcaller
from typing import NamedTuple

import numpy as np

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.basis import leading_spectrum
from ..._core.parameters import NotIdentified
from ..._core.progress import Track, untracked
from ..._core.rows import Rows
from ..._core.traced import Linearized
from .points import Sketch

# Fixed: keeps a dead component finite.
_SMALLEST_ROOT_WEIGHT = 1e-4
# Tuned on planted data: a mean square of standard errors past which a slope is taken at face value.
_CONVINCING = 8.0


def sketch_points(points: Array, weights: Array, basis: Array) -> Sketch:
    """The sketch of a few centred points."""
    projected, norms = np.dot(points, basis), np.sum(points * points, axis=1)
    return Sketch(
        weights.sum(),
        np.dot(weights, points),
        np.dot(weights, norms),
        np.dot(points.T, weights[:, None] * projected),
        tensor.cube_sum(projected, weights),
        np.dot(weights * norms, projected),
    )


class Subspace(NamedTuple):
    """The leading eigenspace of the covariance."""

    basis: Array  # (D, r)
    eigenvalues: Array
    sketch: Sketch


def find_subspace(points: Rows, rank: int, track: Track = untracked) -> Subspace:
    count, first, _ = points.sum(methodcaller("totals"))
    mean = first / count

    def multiply(block: Array) -> Array:
        return points.sum(methodcaller("second", block)) / count - np.outer(mean, mean @ block)

    def covariance() -> Array:
        return points.sum(methodcaller("scatter")) / count - np.outer(mean, mean)

    eigenvalues, basis = leading_spectrum(multiply, len(mean), rank, track=track, whole=covariance)
    basis = np.ascontiguousarray(basis)
    return Subspace(basis, eigenvalues, points.sum(methodcaller("sketch", basis)))


class Central(NamedTuple):
    """Moments about the mean."""

    mean: Array
    variance: Array  # summed over the features
    cross: Array  # (D, r) the covariance times the basis
    covariance: Array  # (r, r)
    third: Array
    radial: Array


def centralize(sketch: Sketch, basis: Array) -> Central:
    mean = sketch.first / sketch.count
    shift, offset = np.dot(mean, basis), np.dot(mean, mean)
    variance = sketch.square / sketch.count - offset
    cross = sketch.second / sketch.count - np.outer(mean, shift)
    covariance = np.dot(basis.T, cross)
    third = (
        sketch.third / sketch.count - tensor.arrangements(covariance, shift) - tensor.cube(shift)
    )
    radial = sketch.radial / sketch.count - 2 * np.dot(mean, cross) - shift * (offset + variance)
    return Central(mean, variance, cross, covariance, third, radial)


def residuals(central: Central) -> tuple[Array, Array]:
    """The variance per direction outside the basis, and how it changes along the basis."""
    size, rank = central.cross.shape
    identity, n_rest = np.eye(rank), max(size - rank, 1)
    noise = (central.variance - np.sum(central.covariance * identity)) / n_rest
    return noise, (central.radial - np.sum(central.third * identity, axis=(1, 2))) / n_rest


def _credible(slope: Array, central: Central, noise: Array, n_rows: float) -> Linearized:
    """``slope``, or zero if sampling explains it: at equal variances it would only add noise.

    The pull-back goes to the slope, the covariance and the noise.
    """
    size, rank = central.cross.shape
    square = noise**2 + 5e-21 * central.variance**2
    solved, scale = (
        np.linalg.solve(central.covariance, slope),
        (size - rank) * n_rows / (2 * rank * square),
    )
    evidence = scale * slope @ solved
    share = min(max((evidence - 1) / (_CONVINCING - 1), 0), 1)
    kept = share * share * (3 - 2 * share)

    def pull_back(g: Array) -> tuple[Array, Array, float]:
        by_evidence = g @ slope * 6 * share * (1 - share) / (_CONVINCING - 1)
        pull = by_evidence * scale * solved
        return (
            kept * g + 2 * pull,
            -np.outer(pull, solved),
            -2 * by_evidence * evidence * noise / square,
        )

    return kept * slope, pull_back


def signal_to_noise(subspace: Subspace) -> Array:
    """Each leading eigenvalue's excess, in units of the largest that noise alone would give."""
    size, rank = subspace.basis.shape
    central = centralize(subspace.sketch, subspace.basis)
    noise = max(float(residuals(central)[0]), 0.0)
    excess = subspace.eigenvalues[:rank] - noise
    found = int(np.sum(excess > max(1e-10 * central.variance, 1e-150)))
    if found < rank:
        raise NotIdentified(
            f"the rows span too few directions (rank {found}) for n_components={rank + 1} "
            "(lower n_components, or add distinct rows)"
        )
    edge = (1 + np.sqrt(size / subspace.sketch.count)) ** 2 - 1  # Marchenko and Pastur
    return excess / max(noise * edge, 1e-12 * central.variance, 1e-300)


def recover(central: Central, basis: Array, n_rows: float, start: Array | None) -> Linearized:
    """Centred means, weights, the mean variance, and the tensor's eigenvectors.

    The pull-back goes from the means to the `Central` moments.
    """
    size, rank = basis.shape
    if rank == 0:
        found = central.mean[None, :], np.ones(1), central.variance / size, np.eye(1)
        return found, lambda g: Central(g[0], *(0 * moment for moment in central[1:]))
    identity, (noise, slope) = np.eye(rank), residuals(central)
    # Unequal variances skew the data; the slope removes that (Hsu and Kakade 2013).
    skew, to_slope = _credible(slope, central, noise, n_rows)
    whitener, whitened = np.eye(rank + 1), np.zeros(3 * (rank + 1,))
    whitener[1:, 1:] = tensor.inverse_sqrt(central.covariance - noise * identity)
    third = central.third - tensor.arrangements(identity, skew)
    whitened[1:, 1:, 1:] = tensor.transform(third, whitener[1:, 1:])
    whitened[0] = whitened[:, 0] = whitened[:, :, 0] = np.eye(rank + 1)
    (directions, rotation), to_moments = tensor.diagonalize(whitener, whitened, start)
    roots = np.where(rotation[0] < 0, -1, 1) * np.maximum(
        np.abs(rotation[0]), _SMALLEST_ROOT_WEIGHT
    )
    spread, coordinates = central.cross - noise * basis, directions[1:] / roots

    def pull_back(g: Array) -> Central:
        by_cross, by_coordinates = (coordinates @ g).T, (g @ spread).T
        by_roots = -(by_coordinates * coordinates).sum(axis=0) * (roots == rotation[0])
        by_second, by_all = to_moments(np.vstack([by_roots, by_coordinates]) / roots)
        by_second, by_third = by_second[1:, 1:] + 3 * by_all[0, 1:, 1:], by_all[1:, 1:, 1:]
        by_slope, by_covariance, by_noise = to_slope(-3 * by_third.trace())
        by_noise = (by_noise - by_second.trace() - np.vdot(by_cross, basis)) / (size - rank)
        by_covariance += by_second - by_noise * identity
        by_radial = by_slope / (size - rank)
        by_third = by_third - tensor.arrangements(identity, by_radial / 3)
        return Central(g.sum(axis=0), by_noise, by_cross, by_covariance, by_third, by_radial)

    means = central.mean + (spread @ coordinates).T
    return (means, roots**2 / (roots @ roots), noise, rotation), pull_back


def influence(points: Array, central: Central, basis: Array, g: Central) -> Array:
    """The gradient by each of some ``points``, for its share of the weight, given ``g``."""
    centred = points - central.mean
    projected, squares = centred @ basis, (centred * centred).sum(axis=1)
    by_cross, rank = g.cross + basis @ g.covariance, basis.shape[1]
    inside = centred @ by_cross + np.outer(squares - central.variance, g.radial)
    inside += tensor.cube_slopes(g.third, projected)
    inside -= 3 * g.third.reshape(rank, rank * rank) @ central.covariance.ravel()
    slopes = 2 * (g.variance + projected @ g.radial)[:, None] * centred + projected @ by_cross.T
    return slopes + inside @ basis.T + (g.mean - 2 * central.cross @ g.radial)


def decompose_sketch(sketch: Sketch, basis: Array) -> tuple[Array, Array, Array, Array]:
    """`recover`, from sums."""
    return recover(centralize(sketch, basis), basis, sketch.count, None)[0]
