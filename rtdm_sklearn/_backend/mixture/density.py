"""Given a mixture: responsibilities, likelihood, and the two halves of an EM round."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Array, normalize, ratio
from ..protocols import Estimate
from ..rows import Block
from .points import Points


def squared_distances(centred_means: Array, points: Points) -> Array:
    """(K, N): components first, like `Points.project`."""
    distances = points.project(-2 * centred_means.T)
    distances += points.norms
    distances += np.sum(centred_means**2, axis=1)[:, None]
    return distances


def _posterior(centred: Estimate, distances: Array) -> tuple[Array, Array]:
    means, weights, variances = centred
    joint = distances * (-0.5 / variances)[:, None]
    joint += (np.log(weights) - means.shape[1] / 2 * np.log(2 * np.pi * variances))[:, None]
    top = joint.max(axis=0)
    joint -= top
    # Subnormal numbers slow both exp and the products that follow.
    np.exp(np.maximum(joint, -200, out=joint), out=joint)
    total = joint.sum(axis=0)
    joint /= total
    return joint, top + np.log(total)


def posterior(estimate: Estimate, block: Block) -> tuple[Array, Array]:
    """Responsibilities, (N, K), and each row's log-density."""
    centre = estimate.weights @ estimate.components
    centred = estimate._replace(components=estimate.components - centre)
    points = Points(centre, len(centre) * estimate.dispersions.min(), block)
    distances = np.maximum(squared_distances(centred.components, points), 0)
    responsibilities, densities = _posterior(centred, distances)
    return np.ascontiguousarray(responsibilities.T), densities


class Statistics(NamedTuple):
    log_likelihood: float
    counts: Array
    squares: Array  # squared distances from the current means
    sums: Array | None


def expect(centred: Estimate, with_sums: bool, points: Points) -> Statistics:
    distances = squared_distances(centred.components, points)
    responsibilities, densities = _posterior(centred, distances)
    responsibilities *= points.weights
    return Statistics(
        float(points.weights @ densities),
        responsibilities.sum(axis=1),
        np.einsum("kn,kn->k", responsibilities, distances),
        points.pull(responsibilities) if with_sums else None,
    )


def maximize(centred: Estimate, statistics: Statistics, floor: float) -> Estimate:
    """New weights and variances, and new means if the statistics hold sums."""
    _, counts, squares, sums = statistics
    means, freedom = centred.components, counts
    if sums is not None:
        shift = ratio(sums - counts[:, None] * means, counts[:, None] * (counts[:, None] > 1e-8))
        means, squares = means + shift, squares - counts * np.sum(shift**2, axis=1)
        freedom = np.maximum(counts - 1, counts / 3)  # each new mean has used up a row
    squares = np.maximum(squares, 0) / means.shape[1]
    # A component with hardly any rows borrows the pooled variance, so it cannot collapse.
    borrowed = 2 / np.maximum(counts, 1)
    variances = (squares + borrowed * squares.sum() / freedom.sum()) / (freedom + borrowed)
    return Estimate(means, normalize(counts + 1e-9 * counts.sum()), np.maximum(variances, floor))
