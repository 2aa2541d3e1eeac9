"""Spherical mixtures from which EM may begin."""

from __future__ import annotations

from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ..._core.arrays import Array, normalize, ratio
from ..._core.parameters import Parameters
from .cells import Cells
from .data import Sample
from .density import mixture_parameters, squared_distances
from .points import Points
from .splitting import merge, split


def _from_cells(data: Sample, cells: Cells, pooled: bool = True) -> Parameters:
    means, counts, squares = cells
    usual = squares.sum() / data.count if pooled else np.median(ratio(squares, counts))
    variances = np.full(len(means), usual) if pooled else (squares + usual) / (counts + 1)
    variances = np.maximum(variances / means.shape[1], data.floor)
    return mixture_parameters(means + data.centre, normalize(counts + 1e-9 * data.count), variances)


def _at(data: Sample, means: Array, weights: Array, variance: float) -> Parameters:
    return mixture_parameters(means, weights, np.full(len(means), max(variance, data.floor)))


def by_splitting(data: Sample, size: int, basis: Array | None = None) -> Parameters:
    """From the rows, or from their coordinates in ``basis``."""
    points, carried = data.screening.points, data.carried
    if basis is None:
        return _from_cells(data, merge(split(points, len(data.centre), size).joined(carried), size))
    cells = split(points.map(methodcaller("within", basis)), basis.shape[1], size)
    means, counts, _ = merge(cells._replace(means=cells.means @ basis.T).joined(carried), size)
    within = data.variance - counts @ np.mean(means**2, axis=1) / data.count
    return _at(data, means + data.centre, normalize(counts + 1e-9 * data.count), within)


def with_far_clusters(data: Sample, size: int) -> Parameters | None:
    far = data.screening.clusters
    return far and _from_cells(data, merge(far, size), pooled=False)


def check_given(means: Any, weights: Any, size: int, n_features: int) -> None:
    for name, given, shape in (
        ("means_init", means, (size, n_features)),
        ("weights_init", weights, (size,)),
    ):
        if given is None:
            continue
        array = np.asarray(given)
        if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise ValueError(
                f"{name} must hold finite numbers in the shape {shape}; it has shape {array.shape}."
            )
    if weights is not None and (np.min(weights) < 0 or abs(np.sum(weights) - 1) > 1e-6):
        raise ValueError(f"weights_init must not be negative, and must sum to 1; got {weights!r}.")


def given(data: Sample, size: int, means: Any, weights: Any) -> Parameters:
    """The user's start, of which one part may be None."""
    weights = np.ones(size) if weights is None else np.asarray(weights, dtype=float)
    weights = normalize(weights + 1e-9)
    if means is None:
        ranks = np.argsort(np.argsort(-weights, kind="stable"))
        return by_splitting(data, size).sorted().take(ranks).replace(weights=weights)
    means = np.array(means, dtype=float)
    squares = data.points.sum(partial(_nearest_squares, means - data.centre))
    return _at(data, means, weights, squares / data.count / means.shape[1])


def _nearest_squares(centred_means: Array, points: Points) -> float:
    return float(points.weights @ squared_distances(centred_means, points).min(axis=0))
