"""A numeric column as narrow bins, which the model reads as it reads categories."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._linalg.arrays import Array, ratio

# Tuned on penguins and heart_cleveland: the bins of a column. A stream may grow to twice as many.
N_BINS = 24
# Derived: numbers that differ by less than this share differ by rounding alone.
_ROUNDING = 1e-13


def _edges(values: Array) -> Array:
    """Edges between sorted values, and just outside them.

    They depend on which values occur, and not on how often. So a pile of ties uses up no bins, and
    a refit under other weights has the same ones.
    """
    values = values[np.r_[True, np.diff(values) > _ROUNDING * np.abs(values[1:])]]
    if len(values) == 1:
        return values + np.array([-0.5, 0.5]) * (abs(values[0]) or 1)
    gaps = np.diff(values)

    def off_grid(distances: Array) -> Array:  # so that no recorded number lies on an edge
        return (np.floor(distances / gaps.min() + 0.25) + 0.5) * gaps.min()

    # Quantiles that crowd towards the ends, where values are far apart.
    levels = (1 - np.cos(np.linspace(0, np.pi, N_BINS + 1))) / 2
    cut = np.unique(np.rint(levels * (len(gaps) - 1) + 1e-6).astype(int))
    # A wide gap is left empty, or one bin would hold the rows on both of its sides.
    wide = np.flatnonzero((gaps > 2.001 * gaps.sum() / N_BINS) & (gaps > 7.5 * gaps.min()))
    usual = np.median(np.diff(values[np.r_[cut, -1]]))
    margins, cut = off_grid(np.minimum(gaps[wide] / 4, usual)), np.union1d(cut, wide)
    ends = values[[0, -1]] + [-1, 1] * off_grid(np.minimum(gaps[[0, -1]] / 2, usual))
    middles = values[cut] + off_grid(gaps[cut] / 2)
    return np.unique(np.r_[ends, middles, values[wide] + margins, values[wide + 1] - margins])


class Bins(NamedTuple):
    """A bin holds its lower edge. The first and the last are open, and hold no training row."""

    edges: Array  # (B - 1,)
    # Each of shape (B,): the weight of the training rows, and the mean and variance among them.
    counts: Array
    means: Array
    variances: Array

    @classmethod
    def _filled(cls, edges: Array, values: Array, weights: Array, variances: Array) -> Bins:
        places = np.searchsorted(edges, values, "right")
        counts = np.bincount(places, weights, len(edges) + 1)
        shares = ratio(weights, counts[places])
        least, greatest = values[weights > 0].min(), values[weights > 0].max()
        means = np.r_[least, (edges[1:] + edges[:-1]) / 2, greatest]
        means = np.where(counts > 0, np.bincount(places, shares * values, len(counts)), means)
        squares = shares * ((values - means[places]) ** 2 + variances)
        return cls(edges, counts, means, np.bincount(places, squares, len(counts)))

    @classmethod
    def of(cls, values: Array, weights: Array) -> Bins:
        return cls._filled(_edges(np.unique(values)), values, weights, 0.0)

    def extended(self, values: Array, weights: Array) -> Bins:
        """With more rows. Only empty bins are split, so that no old row is misplaced."""
        edges, is_empty = self.edges, self.counts == 0
        if len(beyond := values[is_empty[self.places(values)]]):
            cuts = _edges(np.unique(np.r_[self.means[~is_empty], beyond]))
            is_used = np.isin(self.places(cuts), self.places(beyond)) & is_empty[self.places(cuts)]
            apart = np.abs(cuts[:, None] - edges).min(axis=1) > 1e3 * _ROUNDING * np.abs(cuts)
            edges = np.union1d(edges, cuts[is_used & apart])
        rows = (
            np.r_[self.means, values],
            np.r_[self.counts, weights],
            np.r_[self.variances, np.zeros(len(values))],
        )
        counts = self._filled(edges, *rows).counts
        sizes = counts[1:-1] / counts.sum() + np.diff(edges) / np.ptp(edges)
        while len(sizes) > 2 * N_BINS:
            place = np.argmin(sizes[:-1] + sizes[1:])
            sizes[place + 1] += sizes[place]
            sizes, edges = np.delete(sizes, place), np.delete(edges, place + 1)
        return self._filled(edges, *rows)

    def places(self, values: Array) -> Array:
        return np.searchsorted(self.edges, values, "right")

    def log_densities(self, values: Array) -> Array:
        """Of each value, given its bin: even in a closed one, and a long tail in an open one."""
        edges, places = self.edges, self.places(values)
        usual = np.ptp(edges) / (len(edges) - 1)
        beyond = np.maximum(np.maximum(edges[0] - values, values - edges[-1]), 0)
        return -np.log(np.r_[usual, np.diff(edges), usual][places]) - 2 * np.log1p(beyond / usual)

    def summary(self, shares: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each row of ``shares``."""
        means = shares @ self.means
        squares = (self.means - means[..., None]) ** 2 + self.variances
        return means, np.sqrt(np.sum(shares * squares, axis=-1))

    def drawn(self, places: Array, random: np.random.RandomState) -> Array:
        """A value in each of these bins, with the mean and nearly the spread of its rows."""
        lower, upper = np.r_[-np.inf, self.edges], np.r_[self.edges, np.inf]
        room = np.maximum(np.minimum(self.means - lower, upper - self.means), 0)
        reach = np.minimum(np.sqrt(3 * self.variances), room)
        return self.means[places] + reach[places] * random.uniform(-1, 1, len(places))
