"""A copy of a table with its gaps filled, in the same container and with the same types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._linalg.arrays import Array
from .tables import as_array, as_frame, columns_of

# From a column's place and the rows of its gaps to their values; None leaves the gaps.
Guess = Callable[[int, Array], Array | None]


def _gaps(X: Any, guess: Guess) -> list[tuple[int, Array, Array]]:
    found = []
    for j, column in enumerate(columns_of(X)):
        rows = np.setdiff1d(np.arange(X.shape[0]), column.rows, assume_unique=True)
        if len(rows) and (values := guess(j, rows)) is not None:
            found.append((j, rows, values))
    return found


def _as_cells(values: Array, dtype: Any) -> tuple[list[Any], bool]:
    """``values`` as a column of this type holds them, and whether it can."""
    cells = values.tolist()
    if dtype == nw.String:
        return [*map(str, cells)], True
    if dtype == nw.Date or dtype == nw.Datetime:
        texts = [cell.replace(" ", "T") for cell in cells]
        return np.array(texts, "datetime64[D]" if dtype == nw.Date else "M8[us]").tolist(), True
    is_numeric = not any(isinstance(cell, str | bool) for cell in cells)
    if dtype.is_integer() and is_numeric:
        return [*map(round, cells)], True
    # A column of nothing but gaps has whatever type its reader chose.
    return cells, is_numeric if dtype.is_numeric() else dtype != nw.Unknown


def _of_pandas(series: Any, dtype: Any, rows: Array, values: Array) -> Any:
    cells, fits = _as_cells(values, nw.Object() if series.dtype == object else dtype)
    own, whole = series.dtype, series.astype(object)
    if hasattr(own, "categories"):
        known = {str(value).strip().removesuffix(".0"): value for value in own.categories}
        cells = [known.get(str(cell), cell) for cell in cells]
        own = series.cat.add_categories(sorted(set(cells) - set(own.categories), key=str)).dtype
    elif dtype == nw.Datetime and dtype.time_zone:
        cells = type(series)(cells).dt.tz_localize("UTC").tolist()
    whole.iloc[rows] = np.array(cells, object)
    return whole.astype(own) if fits or hasattr(own, "fill_value") else whole


def _of_frame(frame: nw.DataFrame[Any], guess: Guess) -> Any:
    native, gaps = frame.to_native(), _gaps(frame.to_native(), guess)
    is_pandas = frame.implementation.is_pandas()
    native = native.copy() if is_pandas else frame.clone().to_native()
    for j, rows, values in gaps:
        series = frame.get_column(frame.columns[j])
        if is_pandas:
            native.isetitem(j, _of_pandas(series.to_native(), series.dtype, rows, values))
            continue
        is_coded = series.dtype in (nw.Categorical, nw.Enum)
        cells, fits = _as_cells(values, nw.String() if is_coded else series.dtype)
        whole = np.array(series.to_list(), object)
        whole[rows] = cells
        if series.dtype.is_numeric() and fits:
            whole = whole.astype(object if series.dtype.is_integer() else float)
        new = nw.new_series(series.name, whole.tolist(), backend=frame.implementation).to_native()
        if frame.implementation.is_pyarrow():
            own = native.schema.types[j]
            native = native.set_column(j, series.name, new.cast(own) if fits else new)
        else:
            native = native.with_columns(new.cast(native.dtypes[j]) if fits else new)
    return native


def filled(X: Any, guess: Guess) -> Any:
    if (frame := as_frame(X)) is not None:
        return _of_frame(frame, guess)
    table = X if sp.issparse(X) else as_array(X)
    gaps, whole = _gaps(table, guess), table.toarray() if sp.issparse(X) else table.copy()
    is_text = whole.dtype.kind in "US"
    has_text = any(isinstance(value, str) for *_, values in gaps for value in values)
    whole = whole.astype(object) if is_text or has_text else whole
    for j, rows, values in gaps:
        whole[rows, j] = np.rint(values.astype(float)) if whole.dtype.kind in "iu" else values
    if sp.issparse(X):  # zeros are stored too, or they would be gaps again
        stored = sp.coo_array(X)
        rows = np.concatenate([stored.row, *(own for _, own, _ in gaps)])
        columns = np.concatenate([stored.col, *(np.full(len(own), j) for j, own, _ in gaps)])
        cells = np.unravel_index(np.unique(np.ravel_multi_index((rows, columns), X.shape)), X.shape)
        return type(X)(sp.coo_array((whole[cells], cells), X.shape))
    whole = whole.astype(table.dtype.kind) if is_text else whole
    return whole.tolist() if isinstance(X, list | tuple) else whole
