"""Counts laid out for the cache: a few rows at a time, and word by word within those.

The tables of the words are then read once and in order, and only the rows' own, which are small,
are visited at random.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...._linalg.arrays import Array, Sparse, row_view, sparse_chunks
from . import kernels

# Tuned on the benchmark corpora: the rows in a tile. Their state then fits a megabyte at K=20.
_TILE_ROWS = 1024


class Tile(NamedTuple):
    """Compressed columns, without the empty ones."""

    words: Array
    starts: Array  # each word's first entry, and then the number of entries
    rows: Array  # counted from the tile's first
    counts: Array


def _tile(counts: Sparse) -> Tile:
    columns = counts.tocsc()
    words = np.flatnonzero(np.diff(columns.indptr))
    starts = np.append(columns.indptr[words], columns.nnz).astype(np.int64)
    return Tile(words, starts, columns.indices.astype(np.uint32), columns.data)


def cut(counts: Sparse) -> list[tuple[slice, Tile]]:
    n_rows, n_words = counts.shape
    # Transposing a tile takes a step for every word, which its entries have to repay.
    entries = max(_TILE_ROWS * (counts.nnz + n_rows) // max(n_rows, 1), n_words)
    return [(part, _tile(row_view(counts, part))) for part in sparse_chunks(counts.indptr, entries)]


@dataclass(frozen=True)
class Tiled:
    """A matrix whose products run in numba. They add in scipy's order, and so round alike."""

    tiles: list[tuple[slice, Tile]]
    shape: tuple[int, int]
    transposed: bool = False

    @property
    def T(self) -> Tiled:
        return replace(self, transposed=not self.transposed)

    def __matmul__(self, dense: Array) -> Array:
        dense = np.require(dense, np.float64, ("C", "W"))
        result = np.zeros((self.shape[self.transposed], dense.shape[1]))
        for part, tile in self.tiles:
            if self.transposed:
                kernels().add_by_word(*tile, dense[part], result)
            else:
                kernels().sum_by_row(*tile, dense, result[part])
        return result
