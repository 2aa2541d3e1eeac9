"""Evidence for the number of components."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils import check_random_state

from .._estimator import MomentEstimator
from .._linalg.arrays import Array
from .._models.lda.estimator import RegularizedTensorLDA
from ..exceptions import IdentifiabilityWarning
from ._bootstrap import bootstrap
from ._fitted import Fitted
from ._tables import aliveness, coherence_scorer


def _size_parameter(model: Any) -> str:
    owners = {"": model} | {f"{key}__": part for key, part in model.get_params().items()}
    prefixes = [prefix for prefix, part in owners.items() if isinstance(part, MomentEstimator)]
    if not prefixes:
        raise TypeError(f"This needs a model of rtdm_sklearn; got {type(model).__name__}.")
    return f"{min(prefixes, key=len)}n_components"


def compare_n_components(
    model: Any,
    X: Any,
    n_components: Iterable[int],
    *,
    y: Any = None,
    n_folds: int = 3,
    n_resamples: int = 10,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> dict[str, Array]:
    """Held-out likelihood, coherence and stability, for each number of components.

    On real text, likelihood keeps rising with more topics, while stability falls. Choose the most
    topics that are still stable and coherent.

    Parameters
    ----------
    model : estimator
        A model, `~rtdm_sklearn.TextTopicModel` or pipeline. It is cloned, and need not be fitted.
    X : array-like, sparse matrix or iterable of str
        The rows.
    n_components : iterable of int
        The numbers to compare.
    y : array-like, optional
        For `~rtdm_sklearn.regularizers.Labels`.
    n_folds : int, default=3
        The shuffled folds behind the likelihood; the same for every number.
    n_resamples : int, default=10
        The refits behind the stability.
    n_jobs : int, optional
        The number of processes.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the refits.

    Returns
    -------
    dict of ndarray
        "n_components"; the held-out "log_likelihood" of a row; for topics, the "coherence" of
        `coherence_scorer`; the mean "stability" of `bootstrap` and the "least_stability"; and
        "n_dead", the components with under about an eighth of an even share.
    """
    parameter, seed = _size_parameter(model), check_random_state(random_state).randint(2**31)
    X = list(X) if hasattr(X, "__next__") else X
    folds, rows = KFold(n_folds, shuffle=True, random_state=seed), []
    for size in n_components:
        candidate = clone(model).set_params(**{parameter: size})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", IdentifiabilityWarning)  # the table says as much
            estimator = Fitted(candidate.fit(X, y)).estimator
            scores = cross_val_score(candidate, X, y, cv=folds, n_jobs=n_jobs, error_score="raise")
        stability = bootstrap(
            candidate, X, n_resamples=n_resamples, n_jobs=n_jobs, random_state=seed
        ).stability
        row = {"n_components": size, "log_likelihood": scores.mean()}
        if isinstance(estimator, RegularizedTensorLDA):
            row["coherence"] = coherence_scorer(candidate, X)
        row |= {"stability": stability.mean(), "least_stability": stability.min()}
        rows.append(row | {"n_dead": np.sum(aliveness(estimator.weights_) < 0.5)})
    if not rows:
        raise ValueError("n_components is empty. Give the numbers to compare, as in [5, 10, 20].")
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}
