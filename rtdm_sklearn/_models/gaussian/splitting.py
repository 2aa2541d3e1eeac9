"""A start for EM that needs only sums, and no random rows: split into many cells, then merge."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._core.arrays import Array, ratio
from ..._core.rows import Rows
from .cells import Cells, Merging, added_squares
from .points import Points

# Tuned on planted data and pendigits.
CELLS_PER_COMPONENT = 3


def _membership(centres: Array, points: Points) -> tuple[Array, Array]:
    distances = points.squared_distances(centres)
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


def _settle(points: Rows, centres: Array) -> Cells:
    for _ in range(3):
        counts, sums, squares = points.sum(partial(_cell_sums, centres))
        filled = counts > 0
        counts, old = counts[filled], centres[filled]
        centres = sums[filled] / counts[:, None]
    squares = squares[filled] - counts * np.sum((centres - old) ** 2, axis=1)
    return Cells(centres, counts, np.maximum(squares, 0))


def _split(points: Rows, centres: Array, counts: Array, squares: Array, chosen: Array) -> Array:
    spread = np.sqrt(squares / counts)[:, None]
    skew = ratio(points.sum(partial(_stretch, centres, None)), counts[:, None] * spread**3)
    directions = skew + 1e-3 * np.random.RandomState(0).standard_normal(centres.shape[1])
    for _ in range(2):
        directions = points.sum(partial(_stretch, centres, ratio(directions, _lengths(directions))))
    steps = 0.1 * spread * ratio(directions, _lengths(directions)) * chosen[:, None]
    return np.vstack([centres + steps, (centres - steps)[chosen]])


def split(points: Rows, n_features: int, n_components: int) -> Cells:
    """A few cells for each component, as far as the rows are distinct."""
    cells = _settle(points, np.zeros((1, n_features)))
    negligible = 1e-9 * cells.squares.sum()
    while (n_before := len(cells.counts)) < CELLS_PER_COMPONENT * n_components:
        chosen = (cells.squares >= 0.9 * cells.squares.mean()) & (cells.squares > negligible)
        if chosen.any():
            cells = _settle(points, _split(points, *cells, chosen))
        if len(cells.counts) <= n_before:
            break
    return cells


def merge(cells: Cells, n_components: int) -> Cells:
    """Exactly so many cells. With too few distinct rows, the spare ones are empty copies."""
    cells, places = Merging(cells, added_squares).down_to(n_components), np.arange(n_components)
    means, counts, squares = cells.take(places % len(cells.counts))
    real = places < len(cells.counts)
    return Cells(means, real * counts, real * squares)
