"""Which categories each column has, and the one-hot rows that follow from them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._linalg.arrays import Array, Sparse
from ...exceptions import DataWarning
from .columns import Category, Column, as_category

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
