"""Centres the rows, and sets gross outliers aside."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.rows import Block, Rows
from ..._core.solver import Notes
from ...exceptions import DataWarning
from .points import Points, squared_norms

# Fixed: squared distances are binned on a log scale that covers every float.
_BINS_PER_OCTAVE = 4
_LOWEST_OCTAVE = -1000
_N_BINS = 2000 * _BINS_PER_OCTAVE
# Tuned on planted data. Outliers lie this many octaves of squared distance beyond this share of the
# rows, past this many empty bins. They number at most the larger of a count and a multiple of the
# root of N, and at most a share of N.
_FAR_OCTAVES = 2
_BULK = 0.9
_GAP_BINS = 3
_FEW = 5
_FEW_PER_ROOT = 0.2
_FEW_SHARE = 0.05


def _histogram(points: Points) -> Array:
    octaves = np.log2(np.maximum(points.norms, 2.0**_LOWEST_OCTAVE)) - _LOWEST_OCTAVE
    return np.bincount((octaves * _BINS_PER_OCTAVE).astype(int), points.weights, _N_BINS)


def _bin_edge(index: int) -> float:
    return float(2.0 ** (index / _BINS_PER_OCTAVE + _LOWEST_OCTAVE))


def _raw_totals(block: Block) -> tuple[Array, Array, Array]:
    values, weights = block
    step = max(1, len(weights) // 256)  # the variance only decides how to centre
    sampled = weights[::step] @ squared_norms(values[::step]), weights[::step].sum()
    return weights.sum(), weights @ values, np.array(sampled)


def _within(centre: Array, variance: float, limit: float, block: Block) -> Block:
    return Block(block.values, block.weights * (Points(centre, variance, block).norms < limit))


def _outlier_bins(histogram: Array, bulk: int) -> Iterator[int]:
    """Bins past twice the bulk's radius and past a gap, with too few rows for a cluster."""
    count = histogram.sum()
    beyond = np.cumsum(histogram[::-1])[::-1]
    allowance = min(max(_FEW, _FEW_PER_ROOT * np.sqrt(count)), _FEW_SHARE * count)
    for index in np.flatnonzero((histogram > 0) & (beyond <= allowance)):
        far = index > bulk + _FAR_OCTAVES * _BINS_PER_OCTAVE
        if far and not histogram[index - _GAP_BINS : index].any():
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
    def notes(self) -> Notes:
        message = (
            f"{self.n_outliers:g} rows are outliers, more than twice as far from the centre as "
            "90% of the rows and too few for a cluster. They were left out of the fit; correct "
            "or remove them."
        )
        return (DataWarning(message),) if self.n_outliers else ()


def screen(rows: Rows) -> Screening:
    """Centre the rows and drop gross outliers: two passes, repeated if there are any."""
    n_rows = None
    cuts: list[Callable[[Block], Block]] = []
    for attempts_left in (2, 1, 0):
        count, first, (square, sampled) = rows.sum(_raw_totals)
        n_rows, centre = n_rows or float(count), first / count
        variance = square / sampled - centre @ centre if sampled else 0.0
        points = rows.map(partial(Points, centre, variance))
        histogram = points.sum(_histogram)
        bulk = int(np.searchsorted(np.cumsum(histogram), _BULK * count))
        cut = next(_outlier_bins(histogram, bulk), None)
        if cut is None or not attempts_left:
            break
        cuts.append(partial(_within, centre, variance, _bin_edge(cut - 1)))
        rows = rows.map(cuts[-1])
    radius = np.sqrt(max(2.5 * _bin_edge(bulk), _bin_edge(np.flatnonzero(histogram)[-1] + 1)))
    assert n_rows is not None
    return Screening(cuts, rows, points, centre, variance, n_rows, n_rows - float(count), radius)
