"""How the components' prevalence varies with covariates."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from .._linalg.arrays import Array, ratio, row_sums
from .._optional import require
from .._protocol.parameters import Parameters
from ..exceptions import DataWarning
from ._bootstrap import Resamples, check_level, given_or_made, row_weights, with_parameters
from ._fitted import Fitted


def _unshrunk(estimator: Any, X: Any, rows: Array, found: Parameters, weights: Array) -> Array:
    """(N, K) noisy estimates of the rows' shares, whose mean in any group is the true one."""
    if "doc_topic_prior" in found:
        # A document's word frequencies are, on average, its shares times the topics.
        scaled = found.components / (found.weights @ found.components)
        inverse = np.linalg.pinv(scaled @ found.components.T, hermitian=True) @ scaled
        return ratio(rows @ inverse.T, row_sums(rows)[:, None])
    # Responsibilities confuse the components at known rates, which are undone.
    shares = np.asarray(with_parameters(estimator, found)._transform(X))
    confusion = ratio(shares.T * weights @ shares, (weights @ shares)[:, None])
    return shares @ np.linalg.pinv(confusion)


def _influences(matrix: Array, weights: Array, contrast: bool) -> Array:
    """(T, N) the weighted least-squares coefficients, as combinations of the rows."""
    matrix = matrix - contrast * (weights @ matrix / weights.sum())
    units = np.linalg.norm(matrix, axis=0)
    weighted = (matrix / units).T * weights
    return np.linalg.solve(weighted @ (matrix / units), weighted) / units[:, None]


def effects_table(
    fitted: Fitted, X: Any, plan: Design, resamples: Resamples, level: float, contrast: bool = True
) -> dict[str, Array]:
    """``X`` is already prepared."""
    estimator, rows, given = fitted.estimator, fitted.prepared_rows(X), resamples._weights

    def coefficients(found: Parameters, weights: Array) -> Array:
        shares = _unshrunk(estimator, X, rows, found, weights)[plan.rows]
        return (_influences(plan.matrix, weights[plan.rows], contrast) @ shares).T

    estimate, squares = coefficients(estimator._parameters(), given), 0.0
    for seed, found in zip(resamples._seeds, resamples._refits(estimator, X), strict=True):
        squares += (coefficients(found, row_weights(seed, given)) - estimate) ** 2
    # Random weights understate the error of a term that rests on few rows.
    parts = ratio(_influences(plan.matrix, given[plan.rows], contrast) ** 2, given[plan.rows])
    n_rows = np.maximum(parts.sum(axis=1) ** 2 / ratio(parts**2, given[plan.rows]).sum(axis=1), 2)
    freedom = 1 / (1 / (n_rows - 1) + 1 / resamples.n_resamples)
    reach = stats.t.ppf((1 + level) / 2, freedom) * np.sqrt((n_rows + 1) / (n_rows - 1))
    reach = reach * np.sqrt(squares / resamples.n_resamples)
    return fitted.keys(len(plan.terms)) | {
        "term": np.tile(np.array(plan.terms, dtype=object), len(estimate)),
        "estimate": estimate.ravel(),
        "low": (estimate - reach).ravel(),
        "high": (estimate + reach).ravel(),
        "unit": np.tile(np.array(plan.units, dtype=object), len(estimate)),
    }


def filled_rows(fitted: Fitted, X: Any, resamples: Any) -> Array:
    filled = fitted.estimator.make_model().space.row_sizes(fitted.prepared_rows(X)) > 0
    if isinstance(resamples, Resamples):
        resamples._check(fitted.estimator, len(filled))
        filled &= resamples._weights > 0
    return filled


def _table(
    model: Any,
    X: Any,
    plan: Callable,
    resamples: Any,
    level: float,
    random_state: Any,
    contrast: bool,
) -> dict[str, Array]:
    fitted, level = Fitted(model), check_level(level)
    X = fitted.prepare(X)
    chosen = plan(filled_rows(fitted, X, resamples))  # before the refits, as it may refuse
    resamples = given_or_made(fitted, X, resamples, random_state)
    return effects_table(fitted, X, chosen, resamples, level, contrast)


def prevalence_effects(
    model: Any,
    X: Any,
    covariates: Any,
    *,
    resamples: Resamples | int | None = None,
    level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
) -> dict[str, Array]:
    """How each topic's share of a document varies with groups, numbers and dates.

    This is one linear regression on all the covariates, so each effect holds the others fixed. It
    does not use the shares of ``transform``, which are shrunk towards the mean and would understate
    every effect. Its intervals come from whole refits, so they include doubt about the topics. They
    are not corrected for the number of topics and terms. It needs the ``pandas`` extra.

    Parameters
    ----------
    model : estimator
        A fitted topic model or mixture.
    X : array-like, sparse matrix or iterable of str
        The rows that it was fitted on. Empty documents are left out.
    covariates : data frame, series or mapping from name to column
        One row for each of ``X``. Strings and categoricals are groups, each compared with the
        first level. Rows with a missing value, and levels with under five rows, are left out with
        a warning. Collinear columns are an error.
    resamples : Resamples or int, optional
        The result of `bootstrap` on the same rows, or the number of refits; by default 100.
    level : float, default=0.95
        The confidence level.
    random_state : int, RandomState instance or None, default=None
        Seeds any new refits.

    Returns
    -------
    dict of ndarray
        "topic", "name", "term", "estimate", "low", "high" and "unit". The estimate is a change of
        share, so 0.1 is ten percentage points. A number's or date's term is its column's name, and
        a group's is ``column[level]``. The unit is "per unit", "per year", "if true", or "against"
        and the first level.
    """

    def plan(filled: Array) -> Design:
        return design(as_frame(covariates, X, len(filled), "covariates"), filled)

    return _table(model, X, plan, resamples, level, random_state, True)


def group_shares(
    model: Any,
    X: Any,
    groups: Any,
    *,
    resamples: Resamples | int | None = None,
    level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
) -> dict[str, Array]:
    """Each topic's mean share in each group, estimated as in `prevalence_effects`.

    Parameters
    ----------
    model, X, resamples, level, random_state
        As in `prevalence_effects`.
    groups : array-like of shape (n_samples,)
        Each row's group.

    Returns
    -------
    dict of ndarray
        "topic", "name", "group", "estimate", "low" and "high", each held between 0 and 1.
    """

    def plan(filled: Array) -> Design:
        frame = as_frame(groups, X, len(filled), "groups")
        if frame.shape[1] != 1:
            raise ValueError(f"groups must be one column; it has {frame.shape[1]}.")
        return design(frame.astype("category"), filled, contrast=False)

    table = _table(model, X, plan, resamples, level, random_state, False)
    table |= {key: np.clip(table[key], 0, 1) for key in ("estimate", "low", "high")}
    return {"group" if key == "term" else key: table[key] for key in table if key != "unit"}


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
