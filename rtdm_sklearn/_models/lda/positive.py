"""The map from a decomposition's signed rows to topics, with one fused derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.arrays import Array, row_dots
from ..._core.traced import fused


@fused
def make_positive(
    raw: Array, widths: Array, weights: Array, mean: Array
) -> tuple[Array, Callable[[Array], Any]]:
    """Distributions near the rows of ``raw``, which average, under ``weights``, to about ``mean``.

    The positive part is smooth, with squared ``widths``: clipping would kill gradients. It adds
    mass to the noisiest words, which matching the mean takes back.
    """
    root = raw * raw
    root += widths
    np.sqrt(root, out=root)
    positive = raw + root
    sums = positive.sum(axis=1)
    average = (weights / sums) @ positive + 1e-30
    factor = mean / average
    totals = (positive @ factor)[:, None]
    topics = positive * factor
    topics /= totals

    def pull_back(g: Array) -> tuple[Array, ...]:
        slope = g - row_dots(g, topics)
        slope /= totals
        by_factor = np.einsum("ij,ij->j", slope, positive)
        by_average = -by_factor * factor / average
        by_share = positive @ by_average
        slope *= factor
        slope += np.outer(weights / sums, by_average)
        slope -= (by_share * weights / sums**2)[:, None]
        slope /= root
        return slope * positive, slope.sum(axis=0) / 2, by_share / sums, by_factor / average

    return topics, pull_back
