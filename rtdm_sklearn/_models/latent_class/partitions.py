"""A dask table, read a partition at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..._data.blocks import check_weights
from ..._data.dask import needs_lengths, weight_blocks
from ..._data.tables import columns_of
from ..._linalg.arrays import Array, Sparse
from .encoding import Tally, as_table, one_hot


def _tally(part: Any, weights: Any) -> tuple[int, list[Tally]]:
    weights = check_weights(weights, part.shape[0])
    return len(weights), [Tally.of(column, weights) for column in columns_of(as_table(part))]


def _one_hot(part: Any, weights: Any, names: Sequence[str], categories: Sequence[Array]) -> Sparse:
    weights = check_weights(weights, part.shape[0])
    return one_hot(list(columns_of(as_table(part))), names, categories, weights)


class Partitions:
    def __init__(self, X: Any, sample_weight: Any) -> None:
        if hasattr(X, "columns"):
            self.header, self._parts = X.head(0, npartitions=1), X.to_delayed()
            self._lengths: Any = (np.nan,) * len(self._parts)
        else:
            self.header = as_table(np.empty((0, *X.shape[1:])))
            self._parts, self._lengths = X.rechunk({1: -1}).to_delayed()[:, 0], X.chunks[0]
        if np.isnan(self._lengths).any() and needs_lengths(sample_weight):
            self._lengths = dask.compute(*(part.shape[0] for part in self._parts))
        self._weights = weight_blocks(tuple(self._lengths), sample_weight)

    def tally(self) -> list[Tally]:
        """One pass, which also counts the rows."""
        parts = dask.compute(*map(dask.delayed(_tally), self._parts, self._weights))
        self._lengths, tallies = zip(*parts, strict=True)
        return [reduce(add, column) for column in zip(*tallies, strict=True)]

    def one_hot(self, names: Sequence[str], categories: Sequence[Array]) -> Any:
        width = sum(map(len, categories))
        shared = [dask.delayed(each, traverse=False) for each in (names, categories)]
        blocks = [
            da.from_delayed(dask.delayed(_one_hot)(part, weights, *shared), (length, width), float)
            for part, weights, length in zip(self._parts, self._weights, self._lengths, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)
