"""Validates a block of rows, locally or on a dask worker, and converts it to float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._linalg.arrays import Array, Sparse, chunks, row_view, sparse_chunks
from .rows import Block, LocalRows, Rows

# Derived: third moments of larger values would overflow.
_LARGEST_VALUE = 1e75
# Fixed: the number of stored values in a dense and in a sparse block, chosen to fit the CPU cache.
_DENSE_BLOCK = 1 << 18
_SPARSE_BLOCK = 1 << 20
# Fixed: the cost of a row when blocks are sized, counted in stored values. Even an empty row needs
# memory for its results, which have one number for each component.
_ROW_OVERHEAD = 16


class InputRequirements(NamedTuple):
    """The input that an estimator accepts."""

    owner: str  # the estimator's name, for error messages
    nonnegative: bool  # whether negative values are refused; if so, the rows are stored as CSR
    takes_gaps: bool = False  # whether NaN marks a missing cell of a dense row


class Source(NamedTuple):
    """Validated input."""

    rows: Rows
    # apply(function of a block, trailing shape, dtype) gives one output row for each input row.
    apply: Callable[[Callable[[Block], Array], tuple[int, ...], type], Any]


def as_csr(values: Any) -> Sparse:
    """Float64 CSR with sorted, distinct, non-zero entries. The input is never changed."""
    if not sp.issparse(values):
        return sp.csr_array(values).astype(np.float64, copy=False)
    if values.format != "csr":
        # Cast to float64 before duplicate entries are summed, or small integer types overflow.
        entries = values.tocoo()
        coordinates = entries.row, entries.col
        values = sp.csr_array((entries.data.astype(np.float64), coordinates), shape=values.shape)
    data = np.asarray(values.data, dtype=np.float64)
    matrix = sp.csr_array((data, values.indices, values.indptr), shape=values.shape)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def block_slices(values: Any) -> list[slice]:
    """Cuts a dense or CSR matrix into blocks small enough to stay in cache."""
    if sp.issparse(values):
        work = values.indptr + _ROW_OVERHEAD * np.arange(len(values.indptr))
        return list(sparse_chunks(work, _SPARSE_BLOCK))
    return list(chunks(len(values), max(values.shape[1], _ROW_OVERHEAD), _DENSE_BLOCK))


def in_blocks(sample: Block) -> Rows:
    """A sample, cut into blocks as input is, so that a pass needs only small temporary arrays."""
    return LocalRows([sample.take(part) for part in block_slices(sample.values)])


def rows_of(values: Any, part: slice) -> Any:
    return row_view(values, part) if sp.issparse(values) else values[part]


def without_gaps(values: Any) -> tuple[Any, Array | None]:
    """The values with NaN replaced by 0, and the mask of NaN. With no NaN: ``values``, None."""
    flat = values.data if sp.issparse(values) else values.ravel()
    if not np.isnan(flat @ flat):
        return values, None
    # Sparse values can hold NaN if `partial_fit` has stacked sparse rows with incomplete ones.
    values = values.toarray() if sp.issparse(values) else values
    missing = np.isnan(values)
    return np.where(missing, 0.0, values), missing


def _where(values: Any, bad: Array) -> str:
    """The text "in column j", for the first stored value that ``bad`` marks."""
    index = int(np.argmax(bad))
    column = values.indices[index] if sp.issparse(values) else index % values.shape[1]
    return f"in column {column}"


def check_values(values: Any, requirements: InputRequirements) -> None:
    flat = values.data if sp.issparse(values) else values.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        all_in_range = flat @ flat < _LARGEST_VALUE**2
    if not all_in_range:
        if (sp.issparse(values) or not requirements.takes_gaps) and np.isnan(flat).any():
            remedy = "Drop those rows, or fill the missing values in first."
            if requirements.takes_gaps:
                remedy = "Only dense input may have missing values: pass X.toarray()."
            raise ValueError(f"Input X contains NaN ({_where(values, np.isnan(flat))}). {remedy}")
        huge = np.abs(flat) > _LARGEST_VALUE
        if huge.any():
            raise ValueError(
                f"Input X contains infinity or a value above {_LARGEST_VALUE:g} "
                f"({_where(values, huge)}). Drop those rows, or rescale the data."
            )
    if requirements.nonnegative and flat.min(initial=0) < 0:
        raise ValueError(
            f"Negative values in data passed to {requirements.owner} ({_where(values, flat < 0)})."
            " It needs counts: do not centre or standardise them, and give a HashingVectorizer "
            "alternate_sign=False and norm=None."
        )


def _observed_weight_by_column(block: Block) -> Array:
    """The rows' total weight, followed by each column's weight of rows that have a value there."""
    missing = without_gaps(block.values)[1]
    seen = block.weights.sum() if missing is None else block.weights @ ~missing
    return np.r_[block.weights.sum(), np.broadcast_to(seen, block.values.shape[1])]


def refuse_empty_columns(rows: Rows, names: Array | None) -> None:
    weights = rows.sum(_observed_weight_by_column)
    if weights is None or not weights[0] or weights.all():
        return
    empty = np.flatnonzero(weights[1:] == 0)
    named = (empty if names is None else np.asarray(names)[empty]).tolist()
    raise ValueError(
        f"The columns {named[:8]}{' and more' * (len(named) > 8)} are empty: they are missing in "
        "every row of positive weight. Drop them; or in partial_fit, begin with rows that cover "
        "every column."
    )


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each row: expected shape ({n_rows},), got "
            f"{weights.shape}."
        )
    if not ((weights >= 0) & (weights < _LARGEST_VALUE)).all():
        raise ValueError(
            "sample_weight must be finite and not negative (it has NaN, infinity or a negative "
            "value). Give a row weight 0 to leave it out."
        )
    return weights


def make_block(values: Any, sample_weight: Any, requirements: InputRequirements) -> Block:
    if np.ma.is_masked(values) and not requirements.takes_gaps:
        raise ValueError("X has masked entries. Drop those rows, or fill them in with X.filled().")
    if values.dtype.kind not in "fiub":
        raise ValueError(f"X must hold real numbers, not {values.dtype}. Convert it with astype.")
    if sp.issparse(values):
        values = as_csr(values)
    else:
        if np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        values = np.ascontiguousarray(values, dtype=np.float64)
        values = as_csr(values) if requirements.nonnegative else values
    check_values(values, requirements)
    return Block(values, check_weights(sample_weight, values.shape[0]))
