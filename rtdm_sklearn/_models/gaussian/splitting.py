"""A start for EM that needs only sums, and no random rows: split into many cells, then merge."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Array, ratio
from ..._core.rows import Rows
from .density import squared_distances
from .points import Points

# Tuned on planted data and pendigits.
_CELLS_PER_COMPONENT = 3


def _membership(centres: Array, points: Points) -> tuple[Array, Array]:
    distances = squared_distances(centres, points)
    # Cells tie exactly on gridded data; rounding must not choose between them.
    nearest = distances <= distances.min(axis=0) + 1e-10 * np.sum(centres**2, axis=1).max()
    return nearest * (points.weights / nearest.sum(axis=0)), np.maximum(distances, 0)


def _cell_sums(centres: Array, points: Points) -> tuple[Array, Array, Array]:
    members, distances = _membership(centres, points)
    return members.sum(axis=1), points.pull(members), np.sum(members * distances, axis=1)


def _stretch(centres: Array, directions: Array | None, points: Points) -> Array:
    """Each cell's scatter matrix times its direction; without one, the cell's skew."""
    members, distances = _membership(centres, points)
    if directions is None:
        members *= distances
    else:
        members *= points.project(directions.T) - np.sum(centres * directions, axis=1)[:, None]
    return points.pull(members) - members.sum(axis=1)[:, None] * centres


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1, keepdims=True)


def _settle(points: Rows, centres: Array) -> tuple[Array, Array, Array]:
    for _ in range(3):
        counts, sums, squares = points.sum(partial(_cell_sums, centres))
        filled = counts > 0
        counts, old = counts[filled], centres[filled]
        centres = sums[filled] / counts[:, None]
    return centres, counts, squares[filled] - counts * np.sum((centres - old) ** 2, axis=1)


def _split(points: Rows, centres: Array, counts: Array, squares: Array, chosen: Array) -> Array:
    spread = np.sqrt(np.maximum(squares, 0) / counts)[:, None]
    skew = ratio(points.sum(partial(_stretch, centres, None)), counts[:, None] * spread**3)
    directions = skew + 1e-3 * np.random.RandomState(0).standard_normal(centres.shape[1])
    for _ in range(2):
        directions = points.sum(partial(_stretch, centres, ratio(directions, _lengths(directions))))
    steps = 0.1 * spread * ratio(directions, _lengths(directions)) * chosen[:, None]
    return np.vstack([centres + steps, (centres - steps)[chosen]])


def _merge(centres: Array, counts: Array, n_kept: int) -> tuple[Array, Array, float]:
    """Ward's merging. Also returns the sum of squares that it adds."""
    added = 0.0
    distances = cdist(centres, centres, "sqeuclidean")
    while len(centres) > n_kept:
        costs = distances * np.outer(counts, counts) / np.add.outer(counts, counts)
        costs[np.tril_indices(len(costs))] = np.inf
        i, j = np.unravel_index(np.argmax(costs <= costs.min() * (1 + 1e-9)), costs.shape)
        added += costs[i, j]
        centres[i] = np.average(centres[[i, j]], axis=0, weights=counts[[i, j]])
        counts[i] += counts[j]
        distances[i] = distances[:, i] = np.sum((centres - centres[i]) ** 2, axis=1)
        kept = np.arange(len(centres)) != j
        centres, counts, distances = centres[kept], counts[kept], distances[kept][:, kept]
    return centres, counts, added


def split_and_merge(points: Rows, n_features: int, n_components: int) -> tuple[Array, Array, float]:
    """Centred means, their counts, and the sum of squared distances to them."""
    centres, counts, squares = _settle(points, np.zeros((1, n_features)))
    negligible = 1e-9 * squares.sum()
    while len(centres) < _CELLS_PER_COMPONENT * n_components:
        chosen = (squares >= 0.9 * squares.mean()) & (squares > negligible)
        n_before = len(centres)
        if chosen.any():
            centres, counts, squares = _settle(
                points, _split(points, centres, counts, squares, chosen)
            )
        if len(centres) <= n_before:
            break
    centres, counts, added = _merge(centres, counts, n_components)
    # With fewer distinct rows than components, the spare ones start as empty copies.
    places = np.arange(n_components)
    counts = np.where(places < len(counts), counts[places % len(counts)], 0)
    return centres[places % len(centres)], counts, float(squares.sum() + added)
