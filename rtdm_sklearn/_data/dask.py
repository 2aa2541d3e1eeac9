"""Rows on a dask cluster. Workers run the same block functions as a local fit, and return sums."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from .._linalg.arrays import Array
from .blocks import InputRequirements, Source, as_csr, block_slices, make_block, rows_of
from .rows import Block, LocalRows, Rows, add
from .tables import is_dask

T = TypeVar("T")
# Fixed: the number of terms that each task adds in the tree reduction.
_FAN_IN = 4


def _join_columns(pieces: Sequence[Any]) -> Any:
    """One matrix from the dask chunks that hold the same rows and different columns."""
    # Convert chunks from the pydata `sparse` package to scipy matrices.
    pieces = [getattr(piece, "to_scipy_sparse", lambda p=piece: p)() for piece in pieces]
    if len(pieces) == 1:
        return pieces[0]
    if any(sp.issparse(piece) for piece in pieces):
        return sp.hstack([as_csr(piece) for piece in pieces], format="csr")
    return np.hstack(pieces)


class _Pass:
    """One pass over a dask chunk: validate it, and cut it into blocks.

    Each block goes through the functions in ``steps``, and the results of ``last`` are summed. The
    object is sent to each worker once.
    """

    def __init__(
        self, requirements: InputRequirements, steps: Sequence[Callable[[Any], Any]], last: Any
    ) -> None:
        self._input_requirements, self._steps, self._last = requirements, steps, last

    def _rows(self, pieces: Sequence[Any], weights: Any) -> Rows:
        block = make_block(_join_columns(pieces), weights, self._input_requirements)
        values, weights = block.values, block.weights

        def load(part: slice) -> Block:
            return Block(rows_of(values, part), weights[part])

        rows: Rows = LocalRows(block_slices(values), load)
        for step in self._steps:
            rows = rows.map(step)
        return rows

    def run(self, pieces: Sequence[Any], weights: Any, state: Any) -> tuple[Any, Any]:
        return self._rows(pieces, weights).sweep(self._last, state)

    def sum_and_take(self, pieces: Sequence[Any], weights: Any, rows: Array) -> tuple[Any, Any]:
        return self._rows(pieces, weights).sum_and_take(self._last, rows)


def _term(work: _Pass, pieces: Sequence[Any], weights: Any) -> Any:
    """One chunk's term of the sum, for a pass that keeps no state."""
    return work.run(pieces, weights, None)[0]


def _add_all(*terms: Any) -> Any:
    return reduce(add, terms)


def _reduce(terms: list[Any]) -> Any:
    """Sum in a fixed tree, so that rounding does not depend on which worker finishes first."""
    while len(terms) > 1:
        groups = [terms[start : start + _FAN_IN] for start in range(0, len(terms), _FAN_IN)]
        terms = [dask.delayed(_add_all)(*group) for group in groups]
    return terms[0]


@contextmanager
def _ignore_large_graph_warning() -> Iterator[None]:
    """Silence dask's warning about large arrays, such as the projection basis, in the task graph.

    They are there on purpose: data sent with ``scatter`` would be lost if their worker died.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _length(piece: Any) -> int:
    return piece.shape[0]


class DaskRows(Rows):
    """``blocks`` holds each chunk's pieces and weights. ``lengths`` are NaN if they are unknown."""

    def __init__(
        self,
        blocks: Sequence[tuple[Any, Any]],
        lengths: Sequence[float],
        requirements: InputRequirements,
        steps: Sequence[Any] = (),
    ) -> None:
        self._blocks, self._lengths = blocks, lengths
        self._input_requirements, self._steps = requirements, steps

    def map(self, function: Callable[[Any], Any]) -> Rows:
        steps = [*self._steps, function]
        return DaskRows(self._blocks, self._lengths, self._input_requirements, steps)

    @cached_property
    def _bounds(self) -> Array:
        """Each chunk's first row, and then the number of rows. Unknown lengths take a pass."""
        lengths = self._lengths
        if np.isnan(lengths).any():
            lengths = dask.compute(*(dask.delayed(_length)(own[0]) for own, _ in self._blocks))
        return np.cumsum([0, *lengths])

    def count(self) -> int:
        return int(self._bounds[-1])

    def sum_and_take(self, function: Callable[[Block], T], rows: Array) -> tuple[T, list[Block]]:
        work, bounds = self._delayed_pass(function), self._bounds
        by_chunk = np.split(rows, np.searchsorted(rows, bounds[1:-1]))
        terms = [
            dask.delayed(_Pass.sum_and_take)(work, *block, own - start)
            for block, own, start in zip(self._blocks, by_chunk, bounds[:-1], strict=True)
        ]
        with _ignore_large_graph_warning():
            return _reduce(terms).compute()

    def _delayed_pass(self, function: Any) -> Any:
        """A `_Pass` that sums ``function``, wrapped for use in a dask graph."""
        return dask.delayed(_Pass(self._input_requirements, self._steps, function), traverse=False)

    def sum(self, function: Callable[[Any], T]) -> T:
        work = self._delayed_pass(lambda block, _: (function(block), None))
        with _ignore_large_graph_warning():
            return _reduce([dask.delayed(_term)(work, *block) for block in self._blocks]).compute()

    def sweep(self, function: Callable[[Any, Any], tuple[T, Any]], states: Any) -> tuple[T, Any]:
        work = self._delayed_pass(function)
        pairs = [
            dask.delayed(_Pass.run, nout=2)(work, *block, state)
            for block, state in zip(self._blocks, states or [None] * len(self._blocks), strict=True)
        ]
        # The states stay on the workers. dask keeps their graph, and recomputes any that are lost.
        with _ignore_large_graph_warning():
            total, *states = dask.persist(_reduce([p[0] for p in pairs]), *(p[1] for p in pairs))
        return total.compute(), states


def _apply_block(
    function: Callable[[Block], Array],
    requirements: InputRequirements,
    empty: Array,
    pieces: Sequence[Any],
) -> Array:
    """``function`` of one validated chunk, or ``empty`` if the chunk has no rows."""
    block = make_block(_join_columns(pieces), None, requirements)
    return function(block) if len(block.weights) else empty


def _apply(
    X: Any,
    requirements: InputRequirements,
    function: Callable[[Block], Array],
    shape: tuple[int, ...],
    dtype: type,
) -> Any:
    """A lazy dask array of ``function`` on each chunk. Each output row has this ``shape``."""
    empty: Array = np.empty((0, *shape), dtype)
    return da.blockwise(
        partial(_apply_block, function, requirements, empty),
        "ik"[: 1 + len(shape)],
        X,
        "ij",
        new_axes=dict(zip("k", shape, strict=False)),
        concatenate=False,
        meta=empty,
    )


def needs_lengths(sample_weight: Any) -> bool:
    """Whether the weights are an in-memory array, which needs known chunk sizes to be split."""
    return not is_dask(sample_weight) and np.ndim(sample_weight) > 0


def weight_blocks(lengths: tuple[float, ...], sample_weight: Any) -> list[Any]:
    """Split the weights into chunks of these ``lengths``, which are NaN if they are unknown."""
    if not is_dask(sample_weight) and np.ndim(sample_weight) == 0:
        return [sample_weight] * len(lengths)
    if hasattr(sample_weight, "to_dask_array"):
        sample_weight = sample_weight.to_dask_array()
    weights = da.asarray(sample_weight if is_dask(sample_weight) else np.asarray(sample_weight))
    if np.isnan(weights.shape[0]) or np.isnan(sum(lengths)):
        if weights.numblocks != (len(lengths),) or not np.isnan(weights.shape[0]):
            raise ValueError(
                "With unknown row counts, sample_weight must be a dask array filtered and chunked "
                "like X. Otherwise, call compute_chunk_sizes() on both first."
            )
    elif weights.shape != (sum(lengths),):
        raise ValueError(
            f"sample_weight must hold one number for each row: expected shape ({sum(lengths)},), "
            f"got {weights.shape}."
        )
    else:
        weights = weights.rechunk((lengths,))
    return list(weights.to_delayed())


def read_dask(
    estimator: Any, X: Any, sample_weight: Any, *, requirements: InputRequirements, reset: bool
) -> Source:
    """Check the shape and column names of ``X``. Values are checked as each block is computed."""
    header, X = None, X.data if hasattr(X, "coords") else X
    if hasattr(X, "to_dask_array"):
        header, X = X.head(0, npartitions=1), X.astype(np.float64).to_dask_array()
    if needs_lengths(sample_weight) and np.isnan(X.shape[0]):
        X = X.copy().compute_chunk_sizes()
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            f"X must be two-dimensional with a known, positive number of columns; its shape is "
            f"{X.shape}. Reshape it, or call compute_chunk_sizes()."
        )
    header = np.empty((0, X.shape[1])) if header is None else header
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    pieces = [list(row) for row in X.to_delayed()]
    blocks = list(zip(pieces, weight_blocks(X.chunks[0], sample_weight), strict=True))
    return Source(DaskRows(blocks, X.chunks[0], requirements), partial(_apply, X, requirements))
