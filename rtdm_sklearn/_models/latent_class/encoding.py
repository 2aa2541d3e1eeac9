"""From a table of answers, in any container, to its categories and one-hot rows."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._data.tables import Category, Column, as_array, as_category, as_frame, in_natural_order
from ..._linalg.arrays import Array, Sparse
from ...exceptions import DataWarning

# Fixed, as documented: up to the first number, any distinct values are categories. Beyond it, they
# must be whole, and repeat on average. Beyond the second, the user must list them.
_FEW, _MOST = 20, 1000
# Fixed: the categories that a warning names.
_N_NAMED = 8
# Fixed: a long table has so many columns. Two of them repeat a pair of values less than a tenth as
# often as chance would, where chance would do so this many times.
_LONG_WIDTHS = range(3, 7)
_SURE_REPEATS = 20


def as_table(X: Any) -> Any:
    """A data frame, a sparse array or a two-dimensional array."""
    if not sp.issparse(X) and as_frame(X) is None:
        X = as_array(X)
    if len(X.shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {X.shape}. Reshape your data."
        )
    if X.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. Pass a table "
            "with a column for each question."
        )
    return X


def refuse_long_table(columns: Sequence[Column], names: Sequence[str], n_rows: int) -> None:
    """In a table of tasks, workers and labels, a task and a worker hardly ever meet twice."""
    whole = [j for j, column in enumerate(columns) if len(column.rows) == n_rows]
    for pair in combinations(whole if len(columns) in _LONG_WIDTHS else (), 2):
        i, j = sorted(pair, key=lambda place: -len(columns[place].values))
        tasks, workers = columns[i].codes, columns[j].codes
        if len(columns[i].values) <= _FEW:
            continue
        chances = [_n_pairs(codes) / _n_pairs(0 * codes) for codes in (tasks, workers)]
        expected = np.prod(chances) * _n_pairs(0 * tasks)
        if expected > max(_SURE_REPEATS, 10 * _n_pairs(tasks * len(columns[j].values) + workers)):
            label = next(name for place, name in enumerate(names) if place not in pair)
            raise ValueError(
                f"X has one row for each pair of {names[i]!r} and {names[j]!r}, so it looks like a "
                "long table. Give a row for each item and a column for each rater, as with "
                f"X.pivot(index={names[i]!r}, columns={names[j]!r}, values={label!r})."
            )


def _n_pairs(codes: Array) -> float:
    counts = np.unique(codes, return_counts=True)[1]
    return float(counts @ (counts - 1.0) / 2)


@dataclass(frozen=True)
class Tally:
    """How many rows with weight give each answer of one column. Those of partitions add up."""

    counts: Counter[Category]
    has_own_order: bool

    @classmethod
    def of(cls, column: Column, weights: Array) -> Tally:
        values = column.categories
        counts = np.bincount(column.codes, weights[column.rows] > 0, len(values))
        has_own_order = column.is_categorical and values != in_natural_order(values)
        return cls(Counter(dict(zip(values, counts, strict=True))), has_own_order)

    def __add__(self, other: Tally) -> Tally:
        counts = self.counts.copy()
        counts.update(other.counts)  # unlike a sum, this keeps the unused values in their places
        return Tally(counts, self.has_own_order or other.has_own_order)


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


def learned(name: str, tally: Tally, known: Array) -> Array:
    """A column's categories: those ``known``, and those now seen."""
    places = _places(known, 0)
    new = Counter({v: n for v, n in tally.counts.items() if n and _place(places, v) < 0})
    _check_categorical(name, new)
    values = in_natural_order([*known, *new]) if new else [*known]
    if new and tally.has_own_order:
        ranks = {str(value): rank for rank, value in enumerate(tally.counts)}
        values.sort(key=lambda value: ranks.get(str(value), len(ranks)))
    return np.array(values, dtype=object)


def read_given(categories: Any, names: Sequence[str]) -> list[Array | None]:
    """The argument ``categories``, with None for each column that it leaves to the data."""
    if isinstance(categories, str) and categories == "auto":
        return [None] * len(names)
    if hasattr(categories, "keys"):
        categories = {str(name): listed for name, listed in categories.items()}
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
        if listed is not None and (None in values or len({*map(str, values)}) < len(values)):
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
    pairs = enumerate(values, first)
    return {key: place for place, value in pairs for key in (str(as_category(value)), value)}


def _place(places: dict[Category, int], value: Category) -> int:
    return places.get(value, places.get(str(value), -1))


def one_hot(
    columns: Sequence[Column],
    names: Sequence[str],
    categories: Sequence[Array],
    weights: Array,
) -> Sparse:
    """Unknown answers count as missing, with a warning if their rows have ``weights``."""
    rows, features, unseen, first = [], [], [], 0
    for name, column, known in zip(names, columns, categories, strict=True):
        places, values = _places(known, first), column.categories
        found = np.array([_place(places, value) for value in values], np.intp)
        own, first = found[column.codes], first + len(known)
        if (found < 0).any():
            lost = (own < 0) & (weights[column.rows] > 0)
            unseen += [f"{name}={values[code]}" for code in np.unique(column.codes[lost])]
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
    return sp.csr_array((np.ones(len(cells[0])), cells), (len(weights), first))
