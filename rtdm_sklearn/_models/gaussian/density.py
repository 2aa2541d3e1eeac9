"""Given a mixture: responsibilities, likelihood, and the two halves of an EM round."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, converted, normalize, ratio
from ..._core.parameters import Parameters
from ..._core.rows import Block, Rows
from .points import Points
from .shapes import Density, per_component


def mixture_parameters(means: Array, weights: Array, variances: Array) -> Parameters:
    return Parameters({"components": means, "weights": weights, "covariances": variances})


def squared_distances(centred_means: Array, points: Points) -> Array:
    """(K, N): components first, like `Points.project`."""
    distances = points.project(-2 * centred_means.T)
    distances += points.norms
    distances += np.sum(centred_means**2, axis=1)[:, None]
    return distances


def normalized(joint: Array, gates: Array | None = None) -> tuple[Array, Array]:
    """Responsibilities and log-densities, from the (K, N) log-joint, which is overwritten."""
    if gates is not None:
        joint += gates
    top = joint.max(axis=0)
    joint -= top
    # Subnormal numbers slow both exp and the products that follow.
    np.exp(np.maximum(joint, -200, out=joint), out=joint)
    total = joint.sum(axis=0)
    joint /= total
    return joint, top + np.log(total)


def log_gates(gate: Callable[[Array], Array] | None, points: Points) -> Array | None:
    """(K, N) what a regularizer adds to the rows' log-joint."""
    if gate is None or points.spreads is not None:
        return None
    return np.log(np.maximum(gate(points.given).T, 1e-300))


def _posterior(centred: Parameters, distances: Array, gates: Any = None) -> tuple[Array, Array]:
    means, weights, variances = centred.components, centred.weights, centred["covariances"]
    joint = distances * (-0.5 / variances)[:, None]
    joint += (np.log(weights) - means.shape[1] / 2 * np.log(2 * np.pi * variances))[:, None]
    return normalized(joint, gates)


def posterior(shape: str, parameters: Mapping[str, Array], X: Array) -> tuple[Array, Array]:
    """Responsibilities, (N, K), and each row's log-density."""
    centre = parameters["weights"] @ parameters["components"]
    centred = Parameters(parameters).replace(components=parameters["components"] - centre)
    covariances = per_component(shape, parameters)
    variances = converted(covariances, min(covariances.ndim, 2), len(centre))
    points = Points(centre, len(centre) * variances.min(), Block(X, np.ones(X.shape[0])))
    if shape == "spherical":
        distances = np.maximum(squared_distances(centred.components, points), 0)
        responsibilities, densities = _posterior(centred, distances)
    else:
        responsibilities, densities = normalized(Density(shape, centred).log_joint(points))
    return np.ascontiguousarray(responsibilities.T), densities


class Statistics(NamedTuple):
    log_likelihood: float
    counts: Array  # (K,)
    squares: Array  # (K,) squared distances from the current means
    sums: Array | None  # (K, D)


def expect(centred: Parameters, with_sums: bool, points: Points, gates: Any = None) -> Statistics:
    distances = squared_distances(centred.components, points)
    responsibilities, densities = _posterior(centred, distances, gates)
    if points.spreads is not None:
        # A cell goes whole to the sphere most like it. Shared out, it would pull two together.
        fits = _posterior(centred.replace(weights=np.ones(len(distances))), distances)[0]
        responsibilities = np.eye(len(fits))[:, fits.argmax(axis=0)]
    responsibilities *= points.weights
    return Statistics(
        float(points.weights @ densities),
        responsibilities.sum(axis=1),
        np.einsum("kn,kn->k", responsibilities, distances),
        points.pull(responsibilities) if with_sums else None,
    )


def expect_gated(centred: Parameters, gate: Any, points: Points, gates: Any) -> tuple[Any, Any]:
    """`expect` for a sweep, which keeps each block's gates."""
    gates = log_gates(gate, points) if gates is None else gates
    return expect(centred, True, points, gates), gates


def cluster_means(centred_means: Array, statistics: Statistics) -> Array:
    """The mean of each cluster's rows. A cluster without any stays where it is."""
    counts = statistics.counts[:, None]
    return centred_means + ratio(statistics.sums - counts * centred_means, counts * (counts > 1e-8))


def maximize(
    centred: Parameters, statistics: Statistics, floor: float, pulled: Array | None = None
) -> Parameters:
    """New weights and variances, and new means if the statistics hold sums.

    Those are the `cluster_means`, unless a target has ``pulled`` them elsewhere.
    """
    _, counts, squares, sums = statistics
    means, freedom = centred.components, counts
    if sums is not None:
        own = cluster_means(means, statistics)
        squares, means = squares - counts * np.sum((own - means) ** 2, axis=1), own
        freedom = np.maximum(counts - 1, counts / 3)  # each new mean has used up a row
        if pulled is not None:
            squares, means = squares + freedom * np.sum((pulled - own) ** 2, axis=1), pulled
    squares = np.maximum(squares, 0) / means.shape[1]
    # A component with hardly any rows borrows the pooled variance, so it cannot collapse.
    borrowed = 2 / np.maximum(counts, 1)
    variances = (squares + borrowed * squares.sum() / freedom.sum()) / (freedom + borrowed)
    return mixture_parameters(
        means, normalize(counts + 1e-9 * counts.sum()), np.maximum(variances, floor)
    )


def reachable_gain(parameters: Parameters, rows: Rows) -> float:
    """The nats that three rounds of EM would gain on ``rows``."""
    centre, least = parameters.weights @ parameters.components, parameters["covariances"].min()
    points = rows.map(partial(Points, centre, len(centre) * least))
    centred, scores = parameters.replace(components=parameters.components - centre), []
    for _ in range(4):
        statistics = points.sum(partial(expect, centred, True))
        centred = maximize(centred, statistics, 1e-6 * least)
        scores.append(statistics.log_likelihood)
    return scores[-1] - scores[0]
