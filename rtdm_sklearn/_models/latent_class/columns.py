"""The answers in each column of a table, whatever container holds it."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import LabelEncoder

from ..._data.reading import is_missing
from ..._linalg.arrays import Array

Category = bool | int | float | str


class Column(NamedTuple):
    """The cells of one column that are not missing."""

    rows: Array
    codes: Array  # each cell's place in ``values``
    values: list[Category]  # two may be equal, as " a" and "a" become


def as_category(value: Any) -> Category | None:
    """None, if it is missing. Whole numbers turn into floats beside NaN, so they turn back here."""
    value = value.item() if isinstance(value, np.generic) and value.dtype.kind != "M" else value
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    if is_missing(value):
        return None
    if isinstance(value, Real) and not isinstance(value, int):
        return int(number) if (number := float(value)).is_integer() else number
    return value if isinstance(value, int) else str(value).strip() or None


def as_table(X: Any) -> Any:
    """A data frame, a CSC array or a two-dimensional array."""
    if not (sp.issparse(X) or hasattr(X, "columns") or isinstance(X, np.ndarray)):
        # As objects, or the numbers and NaN beside a string would become strings too.
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if len(X.shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {X.shape}. Reshape your data."
        )
    if X.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. Pass a table "
            "with a column for each question."
        )
    if sp.issparse(X):
        X = sp.csc_array(X, copy=True)
        X.sum_duplicates()
    return np.asarray(X) if isinstance(X, np.matrix) else X


def _cells(table: Any) -> Iterator[tuple[Array, Array]]:
    """Each column's rows and values, without most of what is missing."""
    if sp.issparse(table):
        for start, stop in zip(table.indptr[:-1], table.indptr[1:], strict=True):
            yield table.indices[start:stop], table.data[start:stop]
    elif hasattr(table, "iloc"):
        for _, series in table.items():
            values = series.array
            if hasattr(values, "sp_values") and is_missing(values.fill_value):
                yield values.sp_index.indices, values.sp_values
            else:
                present = ~values.isna()
                yield np.flatnonzero(present), np.asarray(values[present])
    elif hasattr(table, "columns"):
        for series in table.iter_columns():
            yield np.flatnonzero(series.is_not_null()), series.drop_nulls().to_numpy()
    else:
        for values in table.T:
            rows = np.flatnonzero(~np.ma.getmaskarray(values))
            yield rows, np.asarray(values)[rows]


def _column(rows: Array, values: Array) -> Column:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give categories as strings or whole numbers.")
    if values.dtype.kind == "f":
        rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    encoder = LabelEncoder()
    try:
        codes = encoder.fit_transform(values)
    except TypeError:  # the encoder sorts, so it takes one kind of value at a time
        categories: list[Any] = [as_category(value) for value in values]
        present = np.flatnonzero([category is not None for category in categories])
        by_name = {str(categories[place]): categories[place] for place in present}
        codes = encoder.fit_transform([str(categories[place]) for place in present])
        return Column(rows[present], codes.astype(np.intp), [by_name[n] for n in encoder.classes_])
    distinct = [as_category(value) for value in encoder.classes_]
    known = np.array([value is not None for value in distinct], dtype=bool)
    present = known[codes.astype(np.intp)]
    codes = (np.cumsum(known) - 1)[codes[present].astype(np.intp)]
    return Column(rows[present], codes, [value for value in distinct if value is not None])


def read_columns(table: Any) -> list[Column]:
    return [_column(*cells) for cells in _cells(table)]
