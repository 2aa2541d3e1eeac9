"""Student's tails for the rounds of EM, so that no component is spent on far rows.

Their weight is the likeliest one, given the rows' Mahalanobis distances. On Gaussian rows it is
zero, and EM is the usual one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from ..._linalg.arrays import Array, ramp

# Fixed: the logs of the squared distances, for each feature, that the histogram tells apart.
_LOGS = np.linspace(-12, 12, 2401)
# Fixed: the degrees of freedom that are tried, and the rounds that fit a scale for each.
_FREEDOMS = np.geomspace(3, 3000, 19)[:, None]
_SCALE_ROUNDS = 5
# Fixed, well past what Gaussian rows gain by chance: the nats between which tails fade in.
_EVIDENCE = (5.0, 15.0)
# Tuned on six everyday tables: a far row keeps this weight. With less, a column that most rows of a
# cluster leave at zero loses all its variance.
_LIGHTEST = 0.5


class Tails(NamedTuple):
    weight: float = 0.0  # one over the degrees of freedom
    scale: float = 1.0  # multiplies the covariances

    def costs(self, distances: Array, n_features: int) -> Array:
        """What takes the place of squared distances in a Gaussian's log-density."""
        if not self.weight:
            return distances
        return _student_costs(distances, n_features, 1 / self.weight, self.scale)

    def row_weights(self, distances: Array, n_features: int) -> Array:
        weights = (1 + self.weight * n_features) / (1 + self.weight / self.scale * distances)
        return np.maximum(weights, _LIGHTEST, out=weights)


def _student_costs(distances: Array, size: int, freedom: Array, scale: Array) -> Array:
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2)
    constant = size * np.log(scale * freedom / 2) - 2 * constant
    return (freedom + size) * np.log1p(distances / (scale * freedom)) + constant


def histogram(distances: Array, weights: Array, n_features: int) -> Array:
    """Each row is shared between two bins, so that the counts are continuous."""
    logs = np.clip(np.log(distances / n_features + 1e-300), _LOGS[0], _LOGS[-2])
    places = (logs - _LOGS[0]) / (_LOGS[1] - _LOGS[0])
    bins = places.astype(np.intp)
    upper = weights * (places - bins)
    size = len(_LOGS)
    return np.bincount(bins, weights - upper, size) + np.bincount(bins + 1, upper, size)


def likeliest_tails(counts: Array, n_features: int) -> Tails:
    """From the sum of `histogram` over all rows."""
    # A row at its mean is a repeated row, or alone in its cluster, and says nothing of tails.
    filled = np.flatnonzero(counts[2:]) + 2
    counts, distances = counts[filled], n_features * np.exp(_LOGS[filled])
    if not counts.sum() > 1:
        return Tails()
    usual = counts @ distances / counts.sum() / n_features
    scales = np.full(_FREEDOMS.shape, usual)
    for _ in range(_SCALE_ROUNDS):
        weights = counts / (_FREEDOMS + distances / scales)
        scales = (weights @ distances / weights.sum(axis=1) / n_features)[:, None]
    gaussian = counts.sum() * n_features * (1 + np.log(usual))
    gains = (gaussian - _student_costs(distances, n_features, _FREEDOMS, scales) @ counts) / 2
    posterior, belief = softmax(gains), float(ramp(gains.max(), *_EVIDENCE))
    weight, scale = np.exp(posterior @ np.log(np.c_[1 / _FREEDOMS, scales]))
    return Tails(belief * weight, scale**belief)
