"""The E-step for diagonal, tied and full covariances."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, chunks, ratio
from ..._core.rows import Block
from .density import log_gates, normalized
from .points import Points
from .shapes import Density

# Fixed: a row adds nothing to a component in which it has less than this share.
_NEGLIGIBLE = 1e-12


class Clusters(NamedTuple):
    """Groups of rows. For "diag", the scatter matrices are their diagonals."""

    counts: Array  # (K,)
    means: Array  # (K, D)
    scatters: Array  # (K, D) or (K, D, D), about the means

    @property
    def freedom(self) -> Array:
        return np.maximum(self.counts - 1, self.counts / 3)  # each mean has used up a row

    def outer(self, vectors: Array) -> Array:
        return vectors**2 if self.scatters.ndim == 2 else vectors[:, :, None] * vectors[:, None, :]

    def times(self, factors: Array, arrays: Array) -> Array:
        return factors.reshape(-1, *[1] * (self.scatters.ndim - 1)) * arrays


class Sums(NamedTuple):
    """Sums of powers of the rows' differences from each component's mean. They add."""

    log_likelihood: Array
    counts: Array
    first: Array
    second: Array
    fourth: Array  # (K, D)

    def clusters(self, means: Array) -> Clusters:
        moves = ratio(self.first, (self.counts * (self.counts > 1e-8))[:, None])
        found = Clusters(self.counts, means + moves, self.second)
        return found._replace(scatters=self.second - found.times(self.counts, found.outer(moves)))


class Influence(NamedTuple):
    """How a row has moved the component that it is in. Each is (K, 1)."""

    counts: Array  # the rows behind the mean
    freedom: Array  # the rows behind the covariance
    share: Array  # of the row's outer product, in the covariance


def left_out(distances: Array, own: Array, influence: Influence) -> tuple[Array, Array, Array]:
    """Sherman and Morrison's correction for rows that are taken out, at weight ``own``.

    Returns their distances, and the covariance's factor along them and in all directions.
    """
    counts, freedom, share = influence
    further = counts / np.maximum(counts - own, counts / 3)
    along = np.maximum(1 - share * own * further * distances, 1e-6)
    overall = freedom / np.maximum(freedom - own, freedom / 3)
    return further**2 * distances / (along * overall), along, overall


def _sums(density: Density, points: Points, members: Array) -> list[Array]:
    means = density.means
    if density.shape == "diag":
        return points.power_sums(means, members)
    first, fourth = np.zeros((2, *means.shape))
    second = np.zeros((*means.shape, means.shape[1]))
    for part in chunks(len(points.weights), means.shape[1], 1 << 20):
        values, least = points.dense(part), _NEGLIGIBLE * points.weights[part]
        for k, weights in enumerate(members[:, part]):
            rows = np.flatnonzero(weights > least)
            differences, weights = values[rows] - means[k], weights[rows]
            first[k] += weights @ differences
            fourth[k] += weights @ np.square(np.square(differences))
            differences *= np.sqrt(weights)[:, None]
            second[k] += differences.T @ differences
    return [first, second, fourth]


def expect(
    density: Density, influence: Influence | None, gate: Any, points: Points, held: Any
) -> tuple[Sums, Any]:
    """A sweep's step. Each block keeps its gates and its last responsibilities.

    Given their ``influence``, the rows are scored as if they had not been fitted. To assign them so
    too made EM swing, and agree less with known classes.
    """
    gates, last = held or (log_gates(gate, points), None)
    costs = density.distances(points)
    shares, densities = normalized(density.log_weights - (costs + density.heights) / 2, gates)
    if influence is not None and last is not None:
        costs, along, overall = left_out(costs, last * np.minimum(points.weights, 1), influence)
        costs += np.log(along) + points.n_features * np.log(overall)
        densities = normalized(density.log_weights - (costs + density.heights) / 2, gates)[1]
    members = shares * points.weights
    sums = _sums(density, points, members)
    return Sums(points.weights @ densities, members.sum(axis=1), *sums), (gates, shares)


def expect_carried(density: Density, carried: Clusters) -> Sums:
    """Each of a stream's cells goes whole to the component most like it."""
    counts, means, scatters = carried
    factors, size = density.factors, len(density.means)
    precisions = factors**2 if density.shape == "diag" else factors @ factors.swapaxes(-1, -2)
    spread = precisions.reshape(-1, scatters[0].size) @ scatters.reshape(len(counts), -1).T
    centres = Points(np.zeros(means.shape[1]), 0.0, Block(means, counts))
    costs = density.distances(centres) + spread / counts + density.heights
    owners = costs.argmin(axis=0)
    members, moves = np.eye(size)[:, owners], means - density.means[owners]
    second = scatters + carried.times(counts, carried.outer(moves))
    squares = second if second.ndim == 2 else np.diagonal(second, axis1=1, axis2=2)
    return Sums(
        counts @ normalized(density.log_weights - costs / 2)[1],
        members @ counts,
        members @ (counts[:, None] * moves),
        np.tensordot(members, second, 1),
        members @ (3 * squares**2 / counts[:, None]),  # as for a Gaussian
    )
