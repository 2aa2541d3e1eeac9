"""What sets each component apart from the others."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from .._data.arguments import check_count
from .._linalg.arrays import Array
from ._bootstrap import Resamples, check_level, contrasts, given_or_made
from ._fitted import Fitted, largest, picked, ranked


def distinctive_table(
    fitted: Fitted, resamples: Resamples, n_features: int, level: float
) -> dict[str, Array]:
    estimator = fitted.estimator
    simplex = estimator.make_model().space.nonnegative
    found, errors = contrasts(estimator._parameters(), simplex), resamples._contrast_errors
    reach = stats.t.ppf((1 + level) / 2, resamples.n_resamples) * errors
    scores = (
        estimator.components_ * (found - reach) if simplex else np.abs(found) / (errors + 1e-300)
    )
    places = largest(scores, n_features)
    values = [picked(each, places) for each in (found, found - reach, found + reach)]
    keys = ("fold_change" if simplex else "difference", "low", "high")
    table = {
        "feature": fitted.words[places.ravel()],
        "value": picked(estimator.components_, places),
    }
    return (
        ranked(fitted, places)
        | table
        | dict(zip(keys, np.exp2(values) if simplex else values, strict=True))
    )


def distinctive_features(
    model: Any,
    X: Any,
    n_features: int = 10,
    *,
    resamples: Resamples | int | None = None,
    level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
) -> dict[str, Array]:
    """The features that set each component apart from the mean of the others.

    A topic's words are ranked by their probability times the log of the interval's lower end. So
    words that all topics use, and rare words whose change is unsure, both fall back. A cluster's
    features are ranked by their difference over its error.

    Parameters
    ----------
    model, X, resamples, level, random_state
        As in `prevalence_effects`.
    n_features : int, default=10
        Features for each component.

    Returns
    -------
    dict of ndarray
        "topic", "name", "rank" (from 1), "feature", its "value" in the component, its "fold_change"
        (for a mixture, its "difference"), and the "low" and "high" ends of the interval of that.
    """
    fitted, level = Fitted(model), check_level(level)
    n_features = check_count(n_features, "n_features", 1)
    resamples = given_or_made(fitted, fitted.prepare(X), resamples, random_state)
    return distinctive_table(fitted, resamples, n_features, level)
