"""The map from a decomposition's signed rows to topics, with one fused derivative."""

from __future__ import annotations

import numpy as np

from ..._core.arrays import Array, row_dots
from ..._core.traced import Linearized


def make_positive(raw: Array, widths: Array, weights: Array, mean: Array) -> Linearized:
    """Distributions near the rows of ``raw``, which average, under ``weights``, to about ``mean``.

    The positive part is smooth, with squared ``widths``: clipping would kill gradients. It adds
    mass to the noisiest words, which matching the mean takes back.
    """
    root = raw * raw
    root += widths
    np.sqrt(root, out=root)
    positive = raw + root
    sums = positive @ np.ones(len(mean))
    average = (weights / sums) @ positive + 1e-30
    factor = mean / average
    totals = (positive @ factor)[:, None]
    topics = positive * factor
    topics *= 1 / totals

    def pull_back(g: Array) -> tuple[Array, ...]:
        slope = g - row_dots(g, topics)
        slope *= 1 / totals
        by_factor = np.einsum("ij,ij->j", slope, positive)
        by_average = -by_factor * factor / average
        by_share = positive @ by_average
        slope *= factor
        by_row = np.column_stack([weights / sums, -by_share * weights / sums**2])
        slope += by_row @ np.array([by_average, np.ones(len(mean))])
        slope /= root
        by_width = np.full(len(slope), 0.5) @ slope
        slope *= positive
        return slope, by_width, by_share / sums, by_factor / average

    return topics, pull_back
