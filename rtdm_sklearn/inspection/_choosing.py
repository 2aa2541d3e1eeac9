"""Evidence for the number of components."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._data.blocks import check_weights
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


def _fit(model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    step, name = model, "sample_weight"
    while hasattr(step, "steps") and not get_config()["enable_metadata_routing"]:
        name, step = name.replace("sample_weight", f"{step.steps[-1][0]}__sample_weight"), step[-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IdentifiabilityWarning)  # the table says as much
        return model.fit(X, y, **({} if sample_weight is None else {name: sample_weight}))


def _held_out(model: Any, X: Any, y: Any, weights: Any, train: Array, test: Array) -> float:
    def part(rows: Array) -> list[Any]:
        return [None if each is None else _safe_indexing(each, rows) for each in (X, y, weights)]

    fitted, (X_test, _, weights_test) = Fitted(_fit(clone(model), *part(train))), part(test)
    return float(fitted.estimator.score(fitted.prepare(X_test), None, weights_test))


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
    sample_weight: ArrayLike | None = None,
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
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights.

    Returns
    -------
    dict of ndarray
        "n_components"; the held-out "log_likelihood" of a row; for topics, the "coherence" of
        `coherence_scorer`; the mean "stability" of `bootstrap` and the "least_stability"; and
        "n_dead", the components with under about an eighth of an even share.
    """
    parameter, seed = _size_parameter(model), check_random_state(random_state).randint(2**31)
    X = list(X) if hasattr(X, "__next__") else X
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    weights = check_weights(sample_weight, n_rows)
    folds, rows = list(KFold(n_folds, shuffle=True, random_state=seed).split(weights)), []
    for size in n_components:
        candidate = clone(model).set_params(**{parameter: size})
        jobs = (delayed(_held_out)(candidate, X, y, sample_weight, *fold) for fold in folds)
        scores = Parallel(n_jobs)(jobs)
        estimator = Fitted(_fit(candidate, X, y, sample_weight)).estimator
        options = {"n_jobs": n_jobs, "random_state": seed, "sample_weight": sample_weight}
        stability = bootstrap(candidate, X, n_resamples=n_resamples, **options).stability
        row = {"n_components": size, "log_likelihood": np.mean(scores)}
        if isinstance(estimator, RegularizedTensorLDA):
            row["coherence"] = coherence_scorer(candidate, X, sample_weight=sample_weight)
        row |= {"stability": stability.mean(), "least_stability": stability.min()}
        rows.append(row | {"n_dead": np.sum(aliveness(estimator.weights_) < 0.5)})
    if not rows:
        raise ValueError("n_components is empty. Give the numbers to compare, as in [5, 10, 20].")
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}
