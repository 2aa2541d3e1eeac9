"""How the components' prevalence varies with covariates."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.tables import read_one_column, read_table
from .._linalg.arrays import Array, ratio, row_sums
from .._protocol.parameters import Parameters
from ..exceptions import DataWarning
from ._bootstrap import Resamples, Study, check_level
from ._design import Covariate, Design, design
from ._fitted import Fitted, Sample, with_parameters


def unshrunk(sample: Sample, found: Parameters, weights: Array) -> Array:
    """(N, K) noisy estimates of the rows' shares, whose mean in any group is the true one."""
    if "doc_topic_prior" in found:
        # A document's word frequencies are, on average, its shares times the topics.
        scaled = found.components / (found.weights @ found.components)
        inverse = np.linalg.pinv(scaled @ found.components.T, hermitian=True) @ scaled
        return sample.by_row(lambda X: ratio(X @ inverse.T, row_sums(X)[:, None]), len(inverse))
    # Responsibilities confuse the components at known rates, which are undone.
    shares = np.asarray(with_parameters(sample.estimator, found)._transform(sample.X))
    confusion = ratio(shares.T * weights @ shares, (weights @ shares)[:, None])
    return shares @ np.linalg.pinv(confusion)


def _influences(matrix: Array, weights: Array, contrast: bool) -> Array:
    """(T, N) the weighted least-squares coefficients, as combinations of the rows."""
    matrix = matrix - contrast * (weights @ matrix / weights.sum())
    units = np.linalg.norm(matrix, axis=0)
    weighted = (matrix / units).T * weights
    return np.linalg.solve(weighted @ (matrix / units), weighted) / units[:, None]


def interval(
    study: Study, estimate: Array, refits: Array, influences: Array, rows: Array, level: float
) -> tuple[Array, Array]:
    """The ends, (K, T), for an estimate that combines ``rows`` by ``influences``, (T, len(rows)).

    Noise blurs topics, and so shrinks effects. Refits have more of it than the fit, as the fit has
    more than the truth. So where they drift one way, the interval is stretched the other way.
    """
    n_units = study.resamples._draws.n_units(influences, rows)
    reach = study.resamples._reach(level, n_units) * refits.std(axis=0, ddof=1)
    drift = refits.mean(axis=0) - estimate
    return estimate - reach - np.maximum(drift, 0), estimate + reach - np.minimum(drift, 0)


def effects_table(
    study: Study, plan: Design, level: float, contrast: bool = True
) -> dict[str, Array]:
    estimator, given = study.fitted.estimator, study.sample.weights

    def coefficients(found: Parameters, weights: Array) -> Array:
        shares = unshrunk(study.sample, found, weights)[plan.rows]
        return (_influences(plan.matrix, weights[plan.rows], contrast) @ shares).T

    estimate = coefficients(estimator._parameters(), given)
    refits = np.array([coefficients(*refit) for refit in study.refits()])
    low, high = interval(
        study,
        estimate,
        refits,
        _influences(plan.matrix, given[plan.rows], contrast),
        plan.rows,
        level,
    )
    # A share lies between 0 and 1, and so a difference between two lies between -1 and 1.
    most = np.array([np.inf if unit.startswith("per ") else 1.0 for unit in plan.units])
    ends = {"estimate": estimate, "low": low, "high": high}
    return (
        study.fitted.keys(len(plan.terms))
        | {"term": np.tile(np.array(plan.terms, dtype=object), len(estimate))}
        | {key: np.clip(end, -most if contrast else 0, most).ravel() for key, end in ends.items()}
        | {"unit": np.tile(np.array(plan.units, dtype=object), len(estimate))}
    )


def warned(plan: Design) -> Design:
    if plan.notes:
        warnings.warn(" ".join(plan.notes), DataWarning, stacklevel=3)
    return plan


def prevalence_effects(
    model: Any,
    X: Any,
    covariates: Any,
    *,
    resamples: Resamples | int | None = None,
    level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
    sample_weight: ArrayLike | None = None,
) -> dict[str, Array]:
    """How each topic's share of a document varies with groups, numbers and dates.

    This is one linear regression on all the covariates, so each effect holds the others fixed. It
    does not use the shares of ``transform``, which are shrunk towards the mean and would understate
    every effect. Its intervals come from whole refits, so they include doubt about the topics. They
    are not corrected for the number of topics and terms.

    Parameters
    ----------
    model : estimator
        A fitted topic model or mixture.
    X : array-like, sparse matrix or iterable of str
        The rows that it was fitted on. Empty documents are left out.
    covariates : table, series or mapping from name to column
        One row for each of ``X``. Strings and categoricals are groups, each compared with the
        first level; strings such as "2020-03-15" are dates. Rows with a missing value, and levels
        with under five rows, are left out with a warning. Collinear columns are an error.
    resamples : Resamples or int, optional
        The result of `bootstrap` on the same rows, or the number of refits; by default 100.
    level : float, default=0.95
        The confidence level.
    random_state : int, RandomState instance or None, default=None
        Seeds any new refits.
    sample_weight : array-like of shape (n_samples,), optional
        The weights that it was fitted with. The result of `bootstrap` brings its own.

    Returns
    -------
    dict of ndarray
        "topic", "name", "term", "estimate", "low", "high" and "unit". The estimate is a change of
        share, so 0.1 is ten percentage points. A number's or date's term is its column's name, and
        a group's is ``column[level]``. The unit is "per unit", "per year", "if true", or "against"
        and the first level.
    """
    level, study = (
        check_level(level),
        Study(Fitted(model), X, sample_weight, resamples, random_state),
    )
    table = read_table(covariates, "covariates", X, len(study.filled))
    plan = design([Covariate.of(column, table.n_rows) for column in table.columns], study.filled)
    return effects_table(study, warned(plan), level)


def group_shares(
    model: Any,
    X: Any,
    groups: Any,
    *,
    resamples: Resamples | int | None = None,
    level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
    sample_weight: ArrayLike | None = None,
) -> dict[str, Array]:
    """Each topic's mean share in each group, estimated as in `prevalence_effects`.

    Parameters
    ----------
    model, X, resamples, level, random_state, sample_weight
        As in `prevalence_effects`.
    groups : array-like of shape (n_samples,)
        Each row's group.

    Returns
    -------
    dict of ndarray
        "topic", "name", "group", "estimate", "low" and "high", each held between 0 and 1.
    """
    level, study = (
        check_level(level),
        Study(Fitted(model), X, sample_weight, resamples, random_state),
    )
    n_rows = len(study.filled)
    covariate = Covariate.groups(read_one_column(groups, "groups", X, n_rows), n_rows)
    plan = warned(design([covariate], study.filled, contrast=False))
    table = effects_table(study, plan, level, contrast=False)
    return {"group" if key == "term" else key: table[key] for key in table if key != "unit"}
