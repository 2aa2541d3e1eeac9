"""Blocks of points around a fixed centre, with gross outliers set aside."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...exceptions import DataWarning
from .. import tensor
from ..arrays import Array, row_sums, with_values
from ..rows import Block, Rows

# Squared distances are binned on a log scale that covers every float.
_BINS_PER_OCTAVE = 4
_LOWEST_OCTAVE = -1000
_N_BINS = 2000 * _BINS_PER_OCTAVE
# Beyond this ratio of squared offset to variance, centring after a product loses digits.
_FAR_FROM_ZERO = 1e2


class Sketch(NamedTuple):
    """Weighted sums of centred points ``x`` and their coordinates ``y = x B``. They add."""

    count: Array
    first: Array  # (D,) x
    square: Array  # |x|^2
    second: Array  # (D, r) x y'
    third: Array  # (r, r, r) y y y
    radial: Array  # (r,) y |x|^2


def _squared_norms(values: Array) -> Array:
    if sp.issparse(values):
        return row_sums(with_values(values, values.data**2))
    return np.einsum("ij,ij->i", values, values)


class Points:
    """The rows of a block minus ``centre``, which is only subtracted if precision demands it."""

    def __init__(self, centre: Array, variance: float, block: Block) -> None:
        values, self.weights = block
        if centre @ centre > _FAR_FROM_ZERO * variance:
            values = (values.toarray() if sp.issparse(values) else values) - centre
            centre = np.zeros_like(centre)
        self._values, self._offset = values, centre
        self.norms = np.maximum(_squared_norms(values) - 2 * (values @ centre) + centre @ centre, 0)

    def project(self, matrix: Array) -> Array:
        """``(x M)'``: transposed, since sums across a few long rows are the fast ones."""
        product = np.ascontiguousarray(matrix.T @ self._values.T)
        product -= (self._offset @ matrix)[:, None]
        return product

    def within(self, basis: Array) -> Points:
        """The points' coordinates in ``basis``."""
        return Points(np.zeros(basis.shape[1]), 0.0, Block(self.project(basis).T, self.weights))

    def pull(self, coefficients: Array) -> Array:
        """The combinations of the points that the rows of ``coefficients`` give."""
        return coefficients @ self._values - np.outer(coefficients.sum(axis=1), self._offset)

    def totals(self) -> tuple[Array, Array, Array]:
        return self.weights.sum(), self.pull(self.weights[None])[0], self.weights @ self.norms

    def second(self, basis: Array) -> Array:
        return self.pull(self.project(basis) * self.weights).T

    def scatter(self) -> Array:
        """``second`` of the identity, by a symmetric product at half the cost."""
        values, weights, offset = self._values, self.weights, self._offset
        first = weights @ values
        values = values.toarray() if sp.issparse(values) else values
        if (weights != 1).any():
            values = values * np.sqrt(weights)[:, None]
        cross = np.outer(first - weights.sum() / 2 * offset, offset)
        return values.T @ values - cross - cross.T

    def sketch(self, basis: Array) -> Sketch:
        projected = self.project(basis)
        weighted = projected * self.weights
        third = tensor.cube_sum(projected.T, self.weights)
        return Sketch(*self.totals(), self.pull(weighted).T, third, weighted @ self.norms)

    def radial(self) -> Array:
        return self.pull((self.weights * self.norms)[None])[0]

    def histogram(self) -> Array:
        octaves = np.log2(np.maximum(self.norms, 2.0**_LOWEST_OCTAVE)) - _LOWEST_OCTAVE
        return np.bincount((octaves * _BINS_PER_OCTAVE).astype(int), self.weights, _N_BINS)


def _bin_edge(index: int) -> float:
    return float(2.0 ** (index / _BINS_PER_OCTAVE + _LOWEST_OCTAVE))


def _raw_totals(block: Block) -> tuple[Array, Array, Array]:
    values, weights = block
    step = max(1, len(weights) // 256)  # the variance only decides how to centre
    sampled = weights[::step] @ _squared_norms(values[::step]), weights[::step].sum()
    return weights.sum(), weights @ values, np.array(sampled)


def _within(centre: Array, variance: float, limit: float, block: Block) -> Block:
    return Block(block.values, block.weights * (Points(centre, variance, block).norms < limit))


def _outlier_bins(histogram: Array, bulk: int) -> Iterator[int]:
    """Bins past twice the bulk's radius and past a gap, with too few rows for a cluster."""
    count = histogram.sum()
    beyond = np.cumsum(histogram[::-1])[::-1]
    allowance = min(max(5, np.sqrt(count) / 5), count / 20)
    for index in np.flatnonzero((histogram > 0) & (beyond <= allowance)):
        if index > bulk + 2 * _BINS_PER_OCTAVE and not histogram[index - 3 : index].any():
            yield int(index)


class Screening(NamedTuple):
    # Applied in turn, these set the weights of a block's outliers to zero.
    cuts: list[Callable[[Block], Block]]
    rows: Rows
    points: Rows
    centre: Array
    variance: float  # a rough total, for `Points`
    n_rows: float  # outliers included
    n_outliers: float
    # Pseudo-points nearer the centre than this are never taken for outliers.
    radius: float

    def clean(self, block: Block) -> Block:
        for cut in self.cuts:
            block = cut(block)
        return block

    @property
    def notes(self) -> list[Warning]:
        message = (
            f"{self.n_outliers:g} rows are outliers, more than twice as far from the centre as "
            "90% of the rows and too few for a cluster. They were left out of the fit; correct "
            "or remove them."
        )
        return [DataWarning(message)] if self.n_outliers else []


def screen(rows: Rows) -> Screening:
    """Centre the rows and drop gross outliers: two passes, repeated if there are any."""
    n_rows = None
    cuts: list[Callable[[Block], Block]] = []
    for attempts_left in (2, 1, 0):
        count, first, (square, sampled) = rows.sum(_raw_totals)
        n_rows, centre = n_rows or float(count), first / count
        variance = square / sampled - centre @ centre if sampled else 0.0
        points = rows.map(partial(Points, centre, variance))
        histogram = points.sum(methodcaller("histogram"))
        bulk = int(np.searchsorted(np.cumsum(histogram), 0.9 * count))
        cut = next(_outlier_bins(histogram, bulk), None)
        if cut is None or not attempts_left:
            break
        cuts.append(partial(_within, centre, variance, _bin_edge(cut - 1)))
        rows = rows.map(cuts[-1])
    radius = np.sqrt(max(2.5 * _bin_edge(bulk), _bin_edge(np.flatnonzero(histogram)[-1] + 1)))
    assert n_rows is not None
    return Screening(cuts, rows, points, centre, variance, n_rows, n_rows - float(count), radius)
