"""From the sketched moments of a spherical mixture to its means.

The data are centred and given a constant coordinate, so the means need only be affinely
independent, and the answer shifts, scales and rotates with the data.
"""

from __future__ import annotations

from operator import methodcaller
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.basis import leading_spectrum
from ..._core.parameters import NotIdentified
from ..._core.progress import Track, untracked
from ..._core.rows import Rows
from .points import Sketch

# Fixed: keeps a dead component finite.
_SMALLEST_ROOT_WEIGHT = 1e-4
# Tuned on planted data: a mean square of standard errors past which a slope is taken at face value.
_CONVINCING = 8.0


def sketch_points(points: Array, weights: Array, basis: Array) -> Sketch:
    """The sketch of a few centred points. Differentiable."""
    projected, norms = anp.dot(points, basis), anp.sum(points * points, axis=1)
    return Sketch(
        weights.sum(),
        anp.dot(weights, points),
        anp.dot(weights, norms),
        anp.dot(points.T, weights[:, None] * projected),
        tensor.cube_sum(projected, weights),
        anp.dot(weights * norms, projected),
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
    shift, offset = anp.dot(mean, basis), anp.dot(mean, mean)
    variance = sketch.square / sketch.count - offset
    cross = sketch.second / sketch.count - anp.outer(mean, shift)
    covariance = anp.dot(basis.T, cross)
    third = (
        sketch.third / sketch.count - tensor.arrangements(covariance, shift) - tensor.cube(shift)
    )
    radial = sketch.radial / sketch.count - 2 * anp.dot(mean, cross) - shift * (offset + variance)
    return Central(mean, variance, cross, covariance, third, radial)


def residuals(central: Central) -> tuple[Array, Array]:
    """The variance per direction outside the basis, and how it changes along the basis."""
    size, rank = central.cross.shape
    identity, n_rest = np.eye(rank), max(size - rank, 1)
    noise = (central.variance - anp.sum(central.covariance * identity)) / n_rest
    return noise, (central.radial - anp.sum(central.third * identity, axis=(1, 2))) / n_rest


def _credible(slope: Array, central: Central, noise: Array, n_rows: float) -> Array:
    """``slope``, or zero if sampling explains it: at equal variances it would only add noise."""
    size, rank = central.cross.shape
    sampling = (2 * noise**2 + 1e-20 * central.variance**2) / ((size - rank) * n_rows)
    evidence = anp.dot(slope, anp.linalg.solve(central.covariance, slope)) / (rank * sampling)
    ramp = anp.clip((evidence - 1) / (_CONVINCING - 1), 0, 1)
    return slope * (ramp * ramp * (3 - 2 * ramp))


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


def decompose_sketch(
    sketch: Sketch, basis: Array, start: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """Centred means, weights, the mean variance, and the tensor's eigenvectors.

    Differentiable, given a ``start``.
    """
    rank = basis.shape[1]
    if rank == 0:
        mean = sketch.first / sketch.count
        variance = (sketch.square / sketch.count - anp.dot(mean, mean)) / len(basis)
        return mean[None, :], np.ones(1), variance, np.eye(1)
    central, identity = centralize(sketch, basis), np.eye(rank)
    noise, slope = residuals(central)
    whitener = tensor.inverse_sqrt(central.covariance - noise * identity)
    # Unequal variances skew the data; the slope removes that (Hsu and Kakade 2013).
    third = central.third - tensor.arrangements(
        identity, _credible(slope, central, noise, sketch.count)
    )
    embed = np.eye(rank, rank + 1, k=1)
    constant = np.eye(rank + 1)[0]
    whitened = tensor.transform(third, anp.dot(whitener, embed))
    whitened = whitened + (tensor.cube(constant) + tensor.arrangements(embed.T @ embed, constant))
    rotation = tensor.decompose(whitened, tensor.search(whitened) if start is None else start)
    roots = np.where(rotation[0] < 0, -1, 1) * anp.maximum(
        anp.abs(rotation[0]), _SMALLEST_ROOT_WEIGHT
    )
    offsets = anp.dot(central.cross - noise * basis, anp.dot(whitener, rotation[1:] / roots))
    return central.mean + offsets.T, roots**2 / anp.sum(roots**2), noise, rotation
