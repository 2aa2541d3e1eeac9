"""Each column's own scale, so that a fit does not depend on the columns' units."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._data.rows import Block, Rows
from ..._fit.selection import sample_of
from ..._linalg.arrays import Array, chunks, ratio

# Derived: the square of a smaller standard deviation is close to floating-point underflow.
SMALLEST_SCALE = 1e-140
# Derived: a smaller relative difference between two numbers is only floating-point error.
_ROUNDING_ERROR = 1e-13
# Tuned on unscaled benchmark tables: the floor on a cluster's variance in a column is at most this
# share of the whole column's variance.
_FLOOR_SHARE = 0.5


class Spacing(NamedTuple):
    """How each column's distinct values are spaced. Each array is (D,)."""

    # The median difference between neighbouring values. In rounded data, it is the rounding step.
    steps: Array
    # The step times the number of such differences: a range that outliers do not stretch.
    ranges: Array
    tied_shares: Array  # the share of the rows that have the commonest value


def _column_batches(block: Block) -> Iterator[tuple[Array, Array, Array]]:
    """Yields batches of columns: their indices, and a row of entries and of weights for each.

    A sparse column's zeros become one entry with their total weight. Sparse columns are batched by
    their number of stored entries, so that each batch is rectangular.
    """
    values, weights = block.values, block.weights
    if not sp.issparse(values):
        for part in chunks(values.shape[1], len(weights)):
            entries = np.ascontiguousarray(values[:, part].T)
            yield part, entries, np.where(np.isnan(entries), 0, weights)
        return
    values = sp.csc_array(values)
    lengths = np.diff(values.indptr)
    for length in np.unique(lengths):
        indices = np.flatnonzero(lengths == length)
        stored = values.indptr[indices, None] + np.arange(length)
        entries, entry_weights = values.data[stored], weights[values.indices[stored]]
        if length < len(weights):
            entries = np.c_[entries, np.zeros(len(indices))]
            entry_weights = np.c_[entry_weights, weights.sum() - entry_weights.sum(axis=1)]
        yield indices, entries, entry_weights


def _spacing(entries: Array, weights: Array) -> Array:
    """The fields of `Spacing`, for each row of ``entries`` (a column of the data)."""
    order, rows = np.argsort(entries, axis=1), np.arange(len(entries))
    entries, weights = (np.take_along_axis(each, order, 1) for each in (entries, weights))
    gaps = np.diff(entries, axis=1, prepend=np.nan)
    is_new = gaps > _ROUNDING_ERROR * np.abs(entries)
    n_gaps = is_new.sum(axis=1)
    middles = np.sort(np.where(is_new, gaps, np.inf), axis=1)[rows, np.maximum(n_gaps - 1, 0) // 2]
    steps, totals = np.where(n_gaps, middles, 0), np.cumsum(weights, axis=1)
    before_run = np.maximum.accumulate(is_new * (totals - weights), axis=1)
    return np.array(
        [steps, steps * n_gaps, ratio(np.max(totals - before_run, axis=1), totals[:, -1])]
    )


def spacing_of(rows: Rows) -> Spacing:
    """The `Spacing` of a sample of the rows. Raises if a column's variance would underflow."""
    sample = sample_of(rows)
    assert sample is not None
    found = np.empty((len(Spacing._fields), sample.values.shape[1]))
    for indices, entries, weights in _column_batches(sample):
        found[:, indices] = _spacing(entries, weights)
    spacing = Spacing(*found)
    _refuse_tiny(spacing.ranges)
    return spacing


def _refuse_tiny(ranges: Array) -> None:
    """Raises if a column varies, but over a range below `SMALLEST_SCALE`."""
    if len(tiny := np.flatnonzero((ranges > 0) & (ranges < SMALLEST_SCALE))):
        raise ValueError(
            f"Column {tiny[0]} of X varies by only about {ranges[tiny[0]]:.0e}, so its variance is "
            "too small for floating point. Rescale it to larger units."
        )


class ColumnScales(NamedTuple):
    """Each column's scale and variance limits. Each is (D,), and rescales with its column."""

    units: Array  # a standard deviation: dividing by it makes the columns comparable
    floors: Array  # the least variance that a cluster may have
    ridge: Array  # added to each variance, to keep the matrices invertible
    is_constant: Array
    precisions: Array  # the inverse of the variance, or 0 for a constant column

    @classmethod
    def of(cls, variances: Array, spacing: Spacing, centre: Array, n_rows: float) -> ColumnScales:
        is_constant = variances <= _ROUNDING_ERROR**2 * 1e3 * centre**2
        # A constant column has no scale, but new rows may vary in it. It takes the geometric mean
        # of the other columns' variances.
        logs = np.log(variances[~is_constant])
        typical = np.exp(logs.mean()) if len(logs) else 1e-12 * (np.mean(centre**2) or 1.0)
        # Without floors, a cluster gains unbounded likelihood by collapsing onto tied values. Below
        # ``rounding_floor``, density times step (a value's probability) would exceed 1.
        # ``tie_floor`` is the variance of the commonest value's rows, such as zeros, if they were
        # spread uniformly over their share of the column's range.
        steps, ranges, tied_shares = spacing
        rounding_floor = steps**2 / (2 * np.pi)
        tie_floor = np.maximum(ranges * tied_shares - steps, 0) ** 2 / 12
        floors = np.minimum(np.maximum(rounding_floor, tie_floor), _FLOOR_SHARE * variances)
        # Adding the squared step stops standardisation from magnifying a nearly constant column.
        units = np.sqrt(np.where(is_constant, typical, variances + steps**2))
        ridge = np.where(is_constant, typical / n_rows, 1e-13 * variances)
        precisions = ratio(~is_constant * 1.0, variances)
        return cls(units, floors * ~is_constant, ridge, is_constant, precisions)
