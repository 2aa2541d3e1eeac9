"""Row hashes, for drawing samples and folds that do not depend on row order or on duplicates."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._linalg.arrays import Array
from .rows import Block, Rows, stack

# Fixed: a row is heavy if a uniform sample of all the rows would hold this many copies of it.
_HEAVY_ROWS = 10
# Fixed: heavy rows are found by summing weights in this many hash buckets for each sampled row.
_BUCKETS_PER_ROW = 4

RowHashes = Callable[[Array], Array]


def _splitmix64(bits: Array) -> Array:
    """The finalizer of SplitMix64 (Steele, Lea and Flood 2014). It maps 0 to 0."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def row_hashes(values: Array) -> Array:
    """A 64-bit hash of each row. It is an exact integer sum, so dense and sparse rows agree."""
    columns = _splitmix64(np.arange(1, values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if not sp.issparse(values):
        bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        return _splitmix64(_splitmix64(_splitmix64(bits) * columns).sum(axis=1, dtype=np.uint64))
    terms = _splitmix64(
        _splitmix64(np.ascontiguousarray(values.data).view(np.uint64)) * columns[values.indices]
    )
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return _splitmix64(np.diff(running[values.indptr]))


def _merge_duplicates(block: Block) -> Block:
    """One copy of each distinct row, with the summed weights of its copies."""
    _, firsts, copies = np.unique(row_hashes(block.values), True, True)
    return block.take(firsts).with_weights(np.bincount(copies, block.weights, len(firsts)))


def _survey(hashes_of: RowHashes, size: int, block: Block) -> tuple[list[Array], Array]:
    """The ``size`` lowest distinct hashes, and the rows' total weight in each hash bucket.

    The hashes are in a list, so that a sum over blocks collects them.
    """
    hashes, n_buckets = hashes_of(block.values), _BUCKETS_PER_ROW * size
    weights = np.bincount((hashes % n_buckets).astype(np.intp), block.weights, n_buckets)
    return [np.unique(hashes[block.weights > 0])[:size]], weights


def _candidates(hashes_of: RowHashes, limit: int, is_heavy: Array, block: Block) -> list[Block]:
    """The rows whose hash is at most ``limit``, or falls in a bucket that ``is_heavy`` marks."""
    hashes = hashes_of(block.values)
    rows = np.flatnonzero((hashes <= limit) | is_heavy[hashes % len(is_heavy)])
    return [_merge_duplicates(block.take(rows))]


def count_distinct(rows: Rows, most: int) -> int:
    """The number of distinct rows of positive weight, or ``most`` if there are more."""
    lowest = rows.sum(partial(_survey, row_hashes, most))[0]
    return min(len(np.unique(np.concatenate(lowest))), most)


def distinct_sample(rows: Rows, size: int, hashes_of: RowHashes = row_hashes) -> Block:
    """About ``size`` distinct rows, or all if there are fewer. Duplicates' weights add.

    This is bottom-k sampling: the rows with the lowest hashes are a uniform sample of the distinct
    rows. A heavy row would either be missing from such a sample or swamp it. So heavy rows are
    always taken, with weights that keep their share of the total.

    At least one row must have a positive weight. The result is in the order of `row_hashes`.
    """
    lowest, buckets = rows.sum(partial(_survey, hashes_of, size))
    hashes, total = np.unique(np.concatenate(lowest)), buckets.sum()
    limit, heavy_weight = hashes[:size][-1], _HEAVY_ROWS / size * total
    parts = rows.sum(partial(_candidates, hashes_of, limit, buckets > heavy_weight))
    found = _merge_duplicates(stack(*parts))
    if len(hashes) < size or buckets.max() <= heavy_weight:
        return found
    heavy = found.weights * (found.weights > heavy_weight)
    light = (found.weights - heavy) * (hashes_of(found.values) <= limit)
    heavy *= light.sum() / (total - heavy.sum())
    is_whole = np.array_equal(found.weights, np.rint(found.weights))  # they count copies of rows
    return stack(found.with_weights(light + (np.rint(heavy) if is_whole else heavy)))
