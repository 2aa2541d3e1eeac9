"""From a frame of covariates to the columns of a regression."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._linalg.arrays import Array
from .._optional import require
from ..exceptions import DataWarning

# Fixed, as documented: the fewest rows of a level, and the most levels.
_FEWEST_ROWS = 5
_MOST_LEVELS = 200
_SECONDS_A_YEAR = 365.25 * 86_400


class Design(NamedTuple):
    rows: Array  # the positions of the rows that take part
    matrix: Array  # (len(rows), T)
    terms: list[str]
    units: list[str]  # how to read each term


def as_frame(table: Any, X: Any, n_rows: int, name: str) -> Any:
    pandas = require("pandas", "pandas", f"Reading {name}")
    if type(table).__module__.startswith("polars"):
        table = (table.to_frame() if hasattr(table, "to_frame") else table).to_dict(as_series=False)
    frame = pandas.DataFrame(table)
    if len(frame) != n_rows or not frame.shape[1]:
        raise ValueError(
            f"{name} has shape {frame.shape}, but needs a column or more, and a row for each of "
            f"the {n_rows} rows of X."
        )
    if not frame.columns.is_unique:
        raise ValueError(f"{name} has two columns of one name. Rename or drop one.")
    both = all(isinstance(each, pandas.Series | pandas.DataFrame) for each in (X, table))
    if both and not X.index.equals(frame.index) and set(X.index) == set(frame.index):
        raise ValueError(f"{name} has the index of X in another order. Pass {name}.loc[X.index].")
    return frame.reset_index(drop=True)


def _typed(column: Any) -> tuple[Any, str]:
    """The column as floats and their unit, or as categories."""
    import pandas

    categorical = isinstance(column.dtype, pandas.CategoricalDtype)
    kind = "categorical" if categorical else pandas.api.types.infer_dtype(column)
    if kind == "period":
        column, kind = column.dt.to_timestamp(), "date"
    if kind.startswith("date"):
        seconds = (
            pandas.to_datetime(column, utc=True) - pandas.Timestamp(0, tz="UTC")
        ).dt.total_seconds()
        return seconds / _SECONDS_A_YEAR, "per year"
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        values = pandas.Series(column.to_numpy(float, na_value=np.nan))
        return values.where(np.isfinite(values)), "if true" if kind == "boolean" else "per unit"
    return column if categorical else column.map(str, na_action="ignore").astype("category"), ""


def _listed(names: Any) -> str:
    names = list(map(str, names))
    return ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)


def _usable_rows(columns: dict[str, Any], filled: Array) -> Array:
    messages, used = [], filled.copy()
    for name, column in columns.items():
        if (missing := filled & column.isna().to_numpy()).any():
            messages.append(f"{missing.sum()} rows were left out, as {name!r} is missing there.")
            used &= ~missing
    for name, column in columns.items():
        if not hasattr(column, "cat"):
            continue
        sizes = column[used].value_counts()
        rare = sizes.index[(sizes > 0) & (sizes < _FEWEST_ROWS)]
        if used.any() and not 0 < np.sum(sizes >= _FEWEST_ROWS) <= _MOST_LEVELS:
            raise ValueError(
                f"{name!r} has {np.sum(sizes > 0)} levels, but a group needs {_FEWEST_ROWS} rows "
                f"or more, and there may be {_MOST_LEVELS}. Is it an identifier, or dates as text? "
                "Drop or convert it."
            )
        if len(rare):
            messages.append(
                f"Rare levels of {name!r} were left out, with under {_FEWEST_ROWS} rows each: "
                f"{_listed(rare)}. Merge them into a larger level to keep their rows."
            )
            used &= ~column.isin(rare).to_numpy()
    if used.sum() < _FEWEST_ROWS:
        raise ValueError(
            f"Only {used.sum()} rows have tokens and all covariates. {' '.join(messages)}"
        )
    if messages:
        warnings.warn(" ".join(messages), DataWarning, stacklevel=4)
    return np.flatnonzero(used)


def _check_rank(matrix: Array, terms: list[str]) -> None:
    if (constant := np.ptp(matrix, axis=0) == 0).any():
        raise ValueError(
            f"{_listed(np.array(terms)[constant])} is constant over the rows, so it is collinear "
            "with the mean and has no effect to measure. Drop it."
        )
    values, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(matrix.T)))
    if values[0] < 1e-9 or len(matrix) < len(terms) + _FEWEST_ROWS:
        raise ValueError(
            f"The covariates {_listed(np.array(terms)[np.abs(vectors[:, 0]) > 1e-6])} are "
            "collinear (or the rows are too few), so their effects cannot be told apart. Drop one."
        )


def design(frame: Any, filled: Array, contrast: bool = True) -> Design:
    """``filled`` marks the rows that hold something. A ``contrast`` omits each first level."""
    typed = {str(name): _typed(frame[name]) for name in frame}
    rows = _usable_rows({name: column for name, (column, _) in typed.items()}, filled)
    found: list[tuple[str, str, Array]] = []
    for name, (column, unit) in typed.items():
        if unit:
            found.append((name, unit, column.to_numpy()[rows]))
            continue
        column = column.iloc[rows].cat.remove_unused_categories()
        levels, codes = column.cat.categories, column.cat.codes.to_numpy()
        for code in range(contrast and len(levels) > 1, len(levels)):
            term = f"{name}[{levels[code]}]" if contrast else str(levels[code])
            found.append((term, f"against {levels[0]}", 1.0 * (codes == code)))
    terms, units, columns = map(list, zip(*found, strict=True))
    if contrast:
        _check_rank(np.column_stack(columns), terms)
    return Design(rows, np.column_stack(columns), terms, units)
