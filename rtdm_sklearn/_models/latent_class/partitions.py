"""A dask table, read a partition at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..._linalg.arrays import Array, Sparse
from .encoding import as_table, one_hot, read_columns, tally


def _tally(part: Any) -> tuple[int, list[Counter]]:
    table = as_table(part)
    return table.shape[0], tally(read_columns(table))


def _one_hot(part: Any, names: Sequence[str], categories: Sequence[Array]) -> Sparse:
    table = as_table(part)
    return one_hot(read_columns(table), table.shape[0], names, categories)


class Partitions:
    def __init__(self, X: Any) -> None:
        if hasattr(X, "columns"):
            self.header, self._parts = X.head(0, npartitions=1), X.to_delayed()
            self._lengths: Any = [np.nan] * len(self._parts)
        else:
            self.header = as_table(np.empty((0, *X.shape[1:])))
            self._parts, self._lengths = X.rechunk({1: -1}).to_delayed()[:, 0], X.chunks[0]

    def tally(self) -> list[Counter]:
        """One pass, which also counts the rows."""
        self._lengths, tallies = zip(
            *dask.compute(*map(dask.delayed(_tally), self._parts)), strict=True
        )
        return [sum(column, Counter()) for column in zip(*tallies, strict=True)]

    def one_hot(self, names: Sequence[str], categories: Sequence[Array]) -> Any:
        width = sum(map(len, categories))
        shared = [dask.delayed(each, traverse=False) for each in (names, categories)]
        blocks = [
            da.from_delayed(dask.delayed(_one_hot)(part, *shared), (length, width), float)
            for part, length in zip(self._parts, self._lengths, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)
