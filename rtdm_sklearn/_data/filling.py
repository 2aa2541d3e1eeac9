"""Writes imputed values into a copy of a table, keeping its container and its dtypes.

A "gap" is a missing cell.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._linalg.arrays import Array
from .blocks import Source
from .column_types import ColumnType, kind_of_cells, localized
from .rows import Block
from .tables import as_array, as_category, as_frame, columns_of, is_dask, matched_columns

# Maps a column's index and the rows of its gaps to the imputed values, or to None to leave them.
ImputeColumn = Callable[[int, Array], Array | None]


def _impute_gaps(X: Any, impute: ImputeColumn) -> list[tuple[int, Array, Array]]:
    """For each column with gaps to fill: its index, the rows of the gaps, and their values."""
    found = []
    for j, column in enumerate(columns_of(X)):
        rows = np.setdiff1d(np.arange(X.shape[0]), column.rows, assume_unique=True)
        if len(rows) and (values := impute(j, rows)) is not None:
            found.append((j, rows, values))
    return found


def _as_cells(values: Array, kind: ColumnType, present: Iterable[Any]) -> list[Any]:
    """Convert ``values`` to the column's type. Categories in ``present`` keep their spelling."""
    known = {}
    if values.dtype == object and kind.kind not in ("date", "datetime"):
        known = {
            str(as_category(cell)): cell for cell in {c for c in present if isinstance(c, Hashable)}
        }
    return [known.get(str(value), kind.cell(value)) for value in values.tolist()]


def _fits_dtype(cells: list[Any], dtype: Any) -> bool:
    """Whether ``dtype`` can hold ``cells``. An all-missing column may have an unsuitable dtype."""
    if dtype.is_numeric():
        return not any(isinstance(cell, str | bool) for cell in cells)
    return dtype != nw.Unknown


def _fill_pandas_series(series: nw.Series[Any], rows: Array, values: Array) -> Any:
    """A copy with ``values`` at the positions ``rows``, in the same dtype where possible."""
    native, kind = series.to_native(), ColumnType.of(series)
    own, whole = native.dtype, native.astype(object)
    cells = _as_cells(values, kind, getattr(own, "categories", whole))
    if hasattr(own, "categories"):
        own = native.cat.add_categories(sorted(set(cells) - set(own.categories), key=str)).dtype
    elif kind.time_zone:
        cells = localized(type(native)(cells), kind.time_zone).tolist()
    elif series.dtype == nw.String and own != np.dtype(object):
        cells = [*map(str, cells)]
    whole.iloc[rows] = np.fromiter(cells, object, len(cells))
    if series.dtype == nw.Categorical and hasattr(own, "pyarrow_dtype"):
        return type(native)(whole.tolist(), native.index, own)
    return (
        whole.astype(own)
        if _fits_dtype(cells, series.dtype) or hasattr(own, "fill_value")
        else whole
    )


def _fill_frame(frame: nw.DataFrame[Any], impute: ImputeColumn) -> Any:
    native, gaps = frame.to_native(), _impute_gaps(frame.to_native(), impute)
    is_pandas = frame.implementation.is_pandas()
    native = native.copy() if is_pandas else frame.clone().to_native()
    for j, rows, values in gaps:
        series = frame.get_column(frame.columns[j])
        if is_pandas:
            native.isetitem(j, _fill_pandas_series(series, rows, values))
            continue
        kind, whole = ColumnType.of(series), np.fromiter(series.to_list(), object, len(series))
        cells = _as_cells(values, kind, whole)
        if series.dtype in (nw.String, nw.Categorical, nw.Enum):
            cells = [*map(str, cells)]
        elif kind.time_zone:
            local_times = nw.new_series("", cells, backend=frame.implementation)
            cells = local_times.dt.replace_time_zone(kind.time_zone).to_list()
        whole[rows], fits = cells, _fits_dtype(cells, series.dtype)
        whole = whole.astype(float) if kind.kind == "float" and fits else whole
        new = nw.new_series(series.name, whole.tolist(), backend=frame.implementation).to_native()
        if frame.implementation.is_pyarrow():
            own = native.schema.types[j]
            if fits and str(value_type := getattr(own, "value_type", own)) == "string_view":
                # In older pyarrow, a cast to this type gives an array that crashes when exported.
                new = frame.implementation.to_native_namespace().array(whole.tolist(), value_type)
            if fits and hasattr(own, "value_type"):  # pyarrow cannot cast to a dictionary of views
                new = new.dictionary_encode()
            native = native.set_column(j, series.name, new.cast(own, safe=False) if fits else new)
        else:
            native = native.with_columns(new.cast(native.dtypes[j]) if fits else new)
    return native


def filled(X: Any, impute: ImputeColumn) -> Any:
    """A copy of a table of any column types, with each column's gaps filled by ``impute``."""
    if (frame := as_frame(X)) is not None:
        return _fill_frame(frame, impute)
    table = X if sp.issparse(X) else as_array(X)
    gaps, whole = (_impute_gaps(table, impute), table.toarray() if sp.issparse(X) else table.copy())
    is_text = whole.dtype.kind in "US"
    has_text = any(isinstance(value, str) for *_, values in gaps for value in values)
    whole = whole.astype(object) if is_text or has_text else whole
    for j, rows, values in gaps:
        if whole.dtype == object:
            present = np.delete(whole[:, j], rows)
            values = _as_cells(values, ColumnType(*kind_of_cells(present)), present)
        whole[rows, j] = np.rint(values.astype(float)) if whole.dtype.kind in "iu" else values
    if sp.issparse(X):  # store imputed zeros explicitly, since an omitted cell means missing
        stored = sp.coo_array(X)
        rows = np.concatenate([stored.row, *(own for _, own, _ in gaps)])
        columns = np.concatenate([stored.col, *(np.full(len(own), j) for j, own, _ in gaps)])
        cells = np.unravel_index(np.unique(np.ravel_multi_index((rows, columns), X.shape)), X.shape)
        return type(X)(sp.coo_array((whole[cells], cells), X.shape))
    whole = whole.astype(table.dtype.kind) if is_text else whole
    return whole.tolist() if isinstance(X, list | tuple) else whole


def _complete_block(function: Callable[[Block], Array], block: Block) -> Array:
    """The block's values with their gaps filled by ``function``. Sparse blocks have no gaps."""
    return block.values.toarray() if sp.issparse(block.values) else function(block)


def _with_float_columns(X: Any, values: Array) -> Any:
    """A numeric frame with gaps filled from ``values``. Integer columns with gaps become floats."""
    frame = nw.from_native(X, eager_only=True)
    is_pandas, columns = frame.implementation.is_pandas(), []
    for index, column in enumerate(frame.iter_columns()):
        is_float = column.dtype.is_float()
        if column.null_count() or (is_float and column.is_nan().any()):
            found, native = np.ascontiguousarray(values[:, index]), column.to_native()
            if is_pandas:  # narwhals would lose the index, and a nullable type
                own = type(native)(found, X.index, native.dtype if is_float else None, column.name)
                columns.append(nw.from_native(own, series_only=True))
            else:
                own = nw.new_series(column.name, found, backend=frame.implementation)
                columns.append(own.cast(column.dtype if is_float else nw.Float64))
    return (
        frame.clone().with_columns(*columns).to_native() if columns else frame.clone().to_native()
    )


def _filled_partition(estimator: Any, part: Any) -> Any:
    """One partition of a dask frame, with its gaps imputed."""
    return estimator.impute(part) if len(part) else part


def fill_numeric(estimator: Any, X: Any, source: Source, complete: Callable[[Block], Array]) -> Any:
    """A copy of numeric ``X``, read as ``source``, with its gaps filled by ``complete(block)``."""
    if sp.issparse(X) or sp.issparse(getattr(X, "_meta", None)):  # sparse rows have no gaps
        return X.copy()
    if is_dask(X) and hasattr(X, "map_partitions"):  # any of its partitions may have gaps
        X = X.astype({name: float for name, dtype in X.dtypes.items() if dtype.kind != "f"})
        return X.map_partitions(partial(_filled_partition, copy.copy(estimator)), meta=X._meta)
    values = source.apply(partial(_complete_block, complete), (estimator.n_features_in_,), float)
    if hasattr(X, "iloc"):
        matched = matched_columns(estimator, X, False)
        filled = _with_float_columns(matched, values)
        return filled if matched is X else filled[X.columns]
    if not is_dask(X) and as_frame(X) is not None:
        return _with_float_columns(X, values)
    dtype = getattr(X, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        values = values.astype(dtype, copy=False)
    return X.copy(data=values) if hasattr(X, "coords") else values
