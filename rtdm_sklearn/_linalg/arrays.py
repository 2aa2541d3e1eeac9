"""Small array helpers shared by the whole backend."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

# An ndarray, or the ArrayBox in which autograd wraps one while it traces a function.
Array: TypeAlias = Any
Sparse: TypeAlias = sp.csr_array

# Fixed: this many float64 values take 256 kB, which fits in one core's CPU cache.
_CACHE_ELEMENTS = 1 << 15
# Tuned on planted data and bbc_news. Estimated counts x are made positive by the smooth function
# (x + sqrt(x^2 + s^2)) / 2, where s is this many standard errors of x.
SOFT_CLIP_WIDTH = 0.25


def chunks(length: int, width: int, elements: int = _CACHE_ELEMENTS) -> Iterator[slice]:
    """Slices that cut ``length`` rows of ``width`` numbers into parts that fit the CPU cache."""
    step = max(elements // max(width, 1), 64)
    return (slice(start, start + step) for start in range(0, length, step))


def sparse_chunks(indptr: Array, entries: int) -> Iterator[slice]:
    """Slices that cut a CSR matrix's rows into parts of about ``entries`` stored values."""
    work = indptr - indptr[0] + np.arange(len(indptr))  # stored values, plus one for each row
    n_parts = max(1, int(np.ceil(work[-1] / entries)))
    bounds = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_parts + 1)))
    return (slice(int(a), int(b)) for a, b in pairwise(bounds))


def row_view(matrix: Sparse, part: slice) -> Sparse:
    """Consecutive rows of a CSR matrix, sharing its memory."""
    first, last = matrix.indptr[part.start], matrix.indptr[part.stop]
    # The constructor would copy a slice much smaller than its parent.
    view = sp.csr_array((part.stop - part.start, matrix.shape[1]))
    view.data, view.indices = matrix.data[first:last], matrix.indices[first:last]
    view.indptr = matrix.indptr[part.start : part.stop + 1] - first
    return view


def with_values(matrix: Sparse, values: Array) -> Sparse:
    """A CSR matrix with the sparsity pattern of ``matrix``, and ``values`` as its data."""
    result = row_view(matrix, slice(0, matrix.shape[0]))
    result.data = values
    return result


def per_entry(matrix: Sparse, row_values: Array) -> Array:
    """Repeat each row's value for each of its stored entries."""
    return np.repeat(row_values, np.diff(matrix.indptr), axis=0)


def row_sums(matrix: Sparse) -> Array:
    if not sp.issparse(matrix):
        return matrix.sum(axis=1)
    sums, nonempty = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    sums[nonempty] = np.add.reduceat(matrix.data, matrix.indptr[:-1][nonempty], dtype=np.float64)
    return sums


def row_dots(left: Array, right: Array) -> Array:
    """The dot products of matching rows, as a column."""
    return np.einsum("ij,ij->i", left, right)[:, None]


def row_projections(rows: Array) -> Array:
    """A fixed projection of each row to one number, for finding duplicate rows cheaply."""
    return np.asarray(rows @ np.sin(np.arange(rows.shape[1]) + 1.0))


def ramp(values: Array, zero: float, one: float) -> Array:
    """A soft threshold, which goes linearly from 0 at ``zero`` to 1 at ``one``, and is clipped."""
    return np.clip((values - zero) / (one - zero), 0, 1)


def normalize(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, and zero where the denominator is not positive."""
    positive = denominator > 0
    return numerator * positive / np.where(positive, denominator, 1)


def convert_covariances(covariances: Array, n_axes: int, n_features: int) -> Array:
    """Convert spherical (K,), diagonal (K, D) or full (K, D, D) covariances to ``n_axes`` axes."""
    if covariances.ndim == n_axes:
        return covariances
    if covariances.ndim == 3:
        covariances = np.diagonal(covariances, axis1=1, axis2=2)
    size = len(covariances)
    variances = np.broadcast_to(
        covariances[:, None] if covariances.ndim == 1 else covariances, (size, n_features)
    )
    if n_axes == 3:
        return variances[:, :, None] * np.eye(n_features)
    return variances.copy() if n_axes == 2 else variances.mean(axis=1)


def unit_tf_idf(counts: Sparse, idf: Array, count_scale: float = 1.0) -> Sparse:
    """Tf-idf rows, ``log(1 + count / count_scale) * idf``, scaled to Euclidean norm 1."""
    values = np.log1p(counts.data / count_scale) * idf[counts.indices]
    lengths = np.sqrt(row_sums(with_values(counts, values**2)))
    return with_values(counts, ratio(values, per_entry(counts, lengths)))


def smoothed_idf(n_documents: float, n_containing: Array) -> Array:
    """Each word's inverse document frequency, as scikit-learn's ``TfidfTransformer`` has it."""
    return 1 + np.log((1 + n_documents) / (1 + n_containing))
