"""Penalized splines (Eilers and Marx, 1996), averaged over how smooth they may be."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh
from scipy.special import softmax

from .._linalg.arrays import Array, Sparse

# Fixed: a curve's cubic pieces. The penalty sets its smoothness, so these only need to be enough.
_PIECES = 40
# Derived: from a flat curve, and then from a nearly flat one, to one that uses every piece.
_PENALTIES = np.r_[1e12, np.logspace(0.5, -6.5, 29)]
# Fixed: before the data, a curve is as likely to be flat as not.
_PRIOR = np.r_[1, np.full(len(_PENALTIES) - 1, 1 / (len(_PENALTIES) - 1))] / 2
# Fixed: the rounds in which the noise and the smoothness are each estimated from the other.
_ROUNDS = 3


def basis_at(positions: Array) -> Sparse:
    """The cubic B-splines, at ``positions`` from 0 to 1."""
    return BSpline.design_matrix(positions, np.arange(-3, _PIECES + 4) / _PIECES, 3)


def piece_at(positions: Array) -> Array:
    return np.minimum(positions * _PIECES, _PIECES - 1).astype(np.intp)


def _roughness() -> Array:
    """Bends cost, and slopes a little, so that only a flat curve is free. The next costs 1."""
    slopes, bends = (np.diff(np.eye(_PIECES + 3), order, axis=0) for order in (1, 2))
    penalty = bends.T @ bends + (np.pi / _PIECES) ** 2 * slopes.T @ slopes
    return penalty / np.linalg.eigvalsh(penalty)[1] / len(penalty)


class Smoothness(NamedTuple):
    """For K curves, in the coordinates of their `Smoother`."""

    chances: Array  # (K, L) of each penalty; the first is that of a flat curve
    gains: Array  # (K, M) from the data's projections to the coefficients
    doubts: Array  # (K, M, M) the coefficients' covariance that smoothing hides from any refit


class Smoother:
    """Curves through the values of some rows, in coordinates where each is shrunk on its own."""

    def __init__(self, positions: Array, weights: Array) -> None:
        self.basis, self.weights = basis_at(positions), weights / weights.sum()
        gram = self._gram(self.weights)
        seen, self.axes = eigh(gram, gram + _roughness())
        self.seen = np.r_[np.maximum(seen[:-1], 0), 1]  # the last coordinate is the mean

    def _gram(self, weights: Array) -> Array:
        return (self.basis.T @ self.basis.multiply(weights[:, None])).toarray()

    def _projections(self, values: Array, weights: Array) -> Array:
        return (self.basis.T @ (weights[:, None] * values)).T @ self.axes

    def smoothness(
        self, values: Array, variance_of_sum: Callable[[Array], Array], n_units: float
    ) -> Smoothness:
        """Weigh each penalty by its evidence, given the noise in a weighted mean of residuals."""
        projections = self._projections(values, self.weights)
        costs = np.outer(_PENALTIES, 1 - self.seen)
        each = 1 / (self.seen + costs)
        complexities = np.log1p(self.seen[:-1] / costs[:, :-1]).sum(axis=1)
        explained = projections[:, :-1] ** 2 @ each[:, :-1].T
        gains = np.tile(each[0], (len(projections), 1))
        for _ in range(_ROUNDS):
            residuals = values - self.basis @ (self.axes @ (gains * projections).T)
            unspent = np.maximum(1 - gains @ self.seen / n_units, 1 / n_units)
            noise = variance_of_sum(residuals) / unspent + 1e-20
            chances = softmax(np.log(_PRIOR) + (explained / noise[:, None] - complexities) / 2, 1)
            gains = chances @ each
        # The posterior's variance, less the part that refits show (Nychka, 1988).
        hidden = noise[:, None] * gains * np.maximum(1 - gains * self.seen, 0)
        offsets = (each - gains[:, None]) * projections[:, None]
        between = (chances[:, :, None] * offsets).swapaxes(1, 2) @ offsets
        return Smoothness(chances, gains, between + hidden[:, None] * np.eye(len(self.seen)))

    def coefficients(self, values: Array, weights: Array, gains: Array) -> Array:
        """(K, M) of the curves under other weights, at the same smoothness."""
        weights = weights / weights.sum()
        gram = self.axes.T @ self._gram(weights) @ self.axes
        systems = gram + (1 / gains - self.seen)[:, None] * np.eye(len(gram))
        return np.linalg.solve(systems, self._projections(values, weights)[:, :, None])[:, :, 0]

    def influence(self, point: Array, gains: Array) -> Array:
        """Each row's part in one curve's value at a point, given in these coordinates."""
        return self.weights * (self.basis @ (self.axes @ (gains * point)))
