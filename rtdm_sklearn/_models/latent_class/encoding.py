"""From a table of answers, in any container, to its categories and one-hot rows."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import LabelEncoder

from ..._data.reading import is_missing
from ..._linalg.arrays import Array, Sparse
from ...exceptions import DataWarning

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


# Fixed, as documented: up to the first number, any distinct values are categories. Beyond it, they
# must be whole, and repeat on average. Beyond the second, the user must list them.
_FEW, _MOST = 20, 1000
# Fixed: the categories that a warning names.
_N_NAMED = 8


def _sorted(values: Iterable[Category]) -> Array:
    """Without repeats, among which count a number and its own digits."""
    ordered = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    by_name: dict[str, Category] = {}
    for value in ordered:
        by_name.setdefault(str(value), value)
    return np.array(list(by_name.values()), dtype=object)


def tally(columns: Sequence[Column], weights: Array | None = None) -> list[Counter]:
    """How many rows with weight give each answer."""
    tallies = [Counter[Category]() for _ in columns]
    for found, (rows, codes, values) in zip(tallies, columns, strict=True):
        counts = np.bincount(codes, None if weights is None else weights[rows] > 0, len(values))
        for place in np.flatnonzero(counts):
            found[values[place]] += counts[place]
    return tallies


def _check_categorical(name: str, found: Counter) -> None:
    numbers = [value for value in found if isinstance(value, float)]
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} contains infinity. Make those cells missing (NaN).")
    if len(found) > _MOST or (len(found) > _FEW and (numbers or len(found) > found.total() / 2)):
        kind = "continuous" if numbers else "an identifier, a measurement or free text"
        raise ValueError(
            f"Column {name!r} has {len(found)} distinct values in {found.total():.0f} answers, so "
            f"it looks {'' if numbers else 'like '}{kind}. Drop it, or cut it into a few bins. If "
            "they really are categories, list them in categories."
        )


def learned(
    names: Sequence[str], tallies: Sequence[Counter], known: Sequence[Array], given: Sequence[Any]
) -> list[Array]:
    """Each column's categories: those ``given``, or else those ``known`` and those now seen."""
    result = []
    for name, found, before, listed in zip(names, tallies, known, given, strict=True):
        if listed is not None:
            result.append(before if len(before) else listed)
        else:
            _check_categorical(name, found)
            places = _places(before, 0)
            new = [value for value in found if value not in places and str(value) not in places]
            result.append(_sorted([*before, *new]))
    return result


def read_given(categories: Any, names: Sequence[str]) -> list[Array | None]:
    """The argument ``categories``, with None for each column that it leaves to the data."""
    if isinstance(categories, str) and categories == "auto":
        return [None] * len(names)
    if hasattr(categories, "keys"):
        if unknown := set(categories) - set(names):
            raise ValueError(
                f"categories names {sorted(map(str, unknown))}, which are not columns of X."
            )
        categories = [categories.get(name) for name in names]
    if (
        isinstance(categories, str)
        or not hasattr(categories, "__len__")
        or len(categories) != len(names)
    ):
        raise ValueError(
            f'categories must be "auto", a list for each of the {len(names)} columns, or a mapping '
            f"from some columns' names to their lists; got {categories!r}."
        )
    lists: list[Array | None] = []
    for name, listed in zip(names, categories, strict=True):
        values = [as_category(value) for value in np.ravel(np.array(listed, dtype=object))]
        if listed is not None and (None in values or len(_sorted(values)) < len(values)):  # type: ignore[arg-type]
            raise ValueError(
                f"The categories of column {name!r} must differ, and none may be missing."
            )
        lists.append(None if listed is None else np.array(values, dtype=object))
    return lists


def feature_names(names: Sequence[str], categories: Sequence[Array]) -> Array:
    pairs = zip(names, categories, strict=True)
    joined = [f"{name}={value}" for name, values in pairs for value in values]
    if repeated := [name for name, count in Counter(joined).items() if count > 1]:
        raise ValueError(f"Several columns give the name {repeated[0]!r}. Rename one of them.")
    return np.array(joined, dtype=object)


def _places(values: Array, first: int) -> dict[Category, int]:
    """A value is found as itself, or by its name: a file's 1 may be read as "1" another day."""
    return {key: first + place for place, value in enumerate(values) for key in (str(value), value)}


def one_hot(
    columns: Sequence[Column],
    n_rows: int,
    names: Sequence[str],
    categories: Sequence[Array],
    weights: Array | None = None,
) -> Sparse:
    """Unknown answers count as missing, with a warning if their rows have ``weights``."""
    rows, features, unseen, first = [], [], [], 0
    for name, column, known in zip(names, columns, categories, strict=True):
        places = _places(known, first)
        found = np.array([places.get(v, places.get(str(v), -1)) for v in column.values], np.intp)
        own, first = found[column.codes], first + len(known)
        if (found < 0).any():
            lost = (own < 0) & (True if weights is None else weights[column.rows] > 0)
            unseen += [f"{name}={column.values[code]}" for code in np.unique(column.codes[lost])]
        rows.append(column.rows[own >= 0])
        features.append(own[own >= 0])
    if unseen:
        more = f" and {len(unseen) - _N_NAMED} more" * (len(unseen) > _N_NAMED)
        message = (
            "These categories were not seen in training, and count as missing: "
            f"{', '.join(unseen[:_N_NAMED])}{more}. Check their spelling, or list them in the "
            "argument categories."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    cells = np.concatenate(rows), np.concatenate(features)
    return sp.csr_array((np.ones(len(cells[0])), cells), (n_rows, first))
