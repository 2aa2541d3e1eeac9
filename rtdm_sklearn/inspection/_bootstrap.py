"""Error bars from whole refits under random weights (Rubin's Bayesian bootstrap)."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._data.arguments import check_count, check_real
from .._data.blocks import check_weights
from .._linalg.arrays import Array, fingerprints, ratio
from .._protocol.parameters import Parameters
from ..exceptions import RTDMWarning
from ._fitted import Fitted

# Fixed, as documented: refits are kept if they hold at most so many numbers in all.
_KEPT_NUMBERS = 25_000_000


def check_level(level: float) -> float:
    if not 0 < check_real(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.95; got {level!r}.")
    return level


def row_weights(seed: int, weights: Array) -> Array:
    """A row of weight 2 gets the sum of two draws, as two copies of it would."""
    return np.random.default_rng(seed).gamma(weights)


def contrasts(parameters: Parameters, on_simplex: bool) -> Array:
    """(K, D) each component against the mean of the others: a log2 ratio, or a difference."""
    components, weights = parameters.components, parameters.weights
    others = weights * (1 - np.eye(len(weights))) if len(weights) > 1 else np.ones((1, 1))
    rest = ratio(others, others.sum(axis=1, keepdims=True)) @ components
    return np.log2((components + 1e-300) / (rest + 1e-300)) if on_simplex else components - rest


def _refit(estimator: Any, X: Any, y: Any, weights: Array, seed: int) -> Parameters:
    model = clone(estimator).set_params(verbose=0, random_state=seed)
    with warnings.catch_warnings():
        for category in (RTDMWarning, ConvergenceWarning):  # the fit itself has raised those
            warnings.simplefilter("ignore", category)
        found = model.fit(X, y, row_weights(seed, weights))._parameters()
    pair = estimator.components_, found.components
    if estimator.make_model().space.nonnegative:
        pair = np.sqrt(pair[0]), np.sqrt(pair[1])
    return found.take(linear_sum_assignment(cdist(*pair, "sqeuclidean"))[1])


def _labels_of(estimator: Any, X: Any) -> Array | None:
    """The ``y`` of the fit, found again from the labelled rows that the model keeps."""
    labelled = estimator._stream.labelled
    if labelled is None:
        return None
    prints = np.asarray(
        estimator._read(X).apply(lambda block: fingerprints(block.values), (), float)
    )
    order, wanted = np.argsort(prints), fingerprints(labelled.X)
    room = 1e-11 * np.abs(prints).max()
    # Equal rows, which are common in a table, each take the next of their copies.
    ranks = np.argsort(wanted, kind="stable")
    firsts = np.searchsorted(prints[order], wanted[ranks] - room)
    places = firsts + np.arange(len(ranks)) - np.searchsorted(firsts, firsts)
    lasts = np.searchsorted(prints[order], wanted[ranks] + room, "right") - 1
    rows = order[np.minimum(places, lasts)][np.argsort(ranks)]
    if np.abs(prints[rows] - wanted).max() > room:
        raise ValueError("X lacks some of the model's labelled rows. Pass the rows of its fit.")
    y = np.full(len(prints), None)
    y[rows] = labelled.classes[labelled.codes]
    return y


class Resamples:
    """What `bootstrap` returns. Components are in the model's order.

    Attributes
    ----------
    n_resamples : int
        The number of refits.
    level : float
        The intervals' confidence level.
    components, components_low, components_high : ndarray of shape (n_components, n_features)
        The model's components, and the interval of each entry.
    weights, weights_low, weights_high : ndarray of shape (n_components,)
        The same for its weights.
    stability : ndarray of shape (n_components,)
        From 0 to 1: how much of each component the refits find again, on average. For a topic, it
        is the probability that the two share. For a cluster or a class, it is the share of their
        rows that they have in common. Below about 0.7, treat it as an accident of the sample.
    """

    def __init__(
        self,
        fitted: Fitted,
        X: Any,
        weights: Array,
        seeds: Array,
        level: float,
        n_jobs: Any,
        verbose: Any,
    ) -> None:
        estimator = fitted.estimator
        self._weights, self._seeds, self._n_jobs, self._verbose = weights, seeds, n_jobs, verbose
        self.n_resamples, self.level = len(seeds), level
        self.components, self.weights = estimator.components_.copy(), estimator.weights_.copy()
        self._names = fitted.names
        self._kept: list[Parameters] | None = None
        own, simplex = estimator._parameters(), estimator.make_model().space.nonnegative

        def scales(found: Parameters) -> list[Array]:
            # On these scales, an error hardly depends on the value.
            components = np.sqrt(found.components) if simplex else found.components
            return [components, np.arcsin(np.sqrt(found.weights)), contrasts(found, simplex)]

        centres, squares, overlaps, kept = scales(own), [0.0] * 3, 0.0, []
        keep = len(seeds) * sum(array.size for array in own.values()) <= _KEPT_NUMBERS
        of_words = estimator.make_model().space.of_words
        shares = None if of_words else np.asarray(estimator._transform(X))
        for found in self._refits(estimator, X):
            squares = [
                s + (a - b) ** 2 for s, a, b in zip(squares, scales(found), centres, strict=True)
            ]
            overlaps += _overlap(estimator, found, X, shares, weights)
            kept += [found] * keep
        self._kept = kept or None
        self.stability: Array = overlaps / len(seeds)
        # Measured from the model itself, so that a drift of the refits widens the bars.
        errors = [np.sqrt(square / len(seeds)) for square in squares]
        self._contrast_errors = errors[2]
        reach = np.array([-1, 1]) * stats.t.ppf((1 + level) / 2, len(seeds))
        bounds = centres[0] + reach[:, None, None] * errors[0]
        self.components_low, self.components_high = (
            np.clip(bounds, 0, 1) ** 2 if simplex else bounds
        )
        bounds = np.clip(centres[1] + reach[:, None] * errors[1], 0, np.pi / 2)
        self.weights_low, self.weights_high = np.sin(bounds) ** 2

    def _refits(self, estimator: Any, X: Any) -> Iterator[Parameters]:
        if self._kept is not None:
            return iter(self._kept)
        from tqdm.auto import tqdm

        y = _labels_of(estimator, X)
        jobs = (delayed(_refit)(estimator, X, y, self._weights, int(seed)) for seed in self._seeds)
        refits = Parallel(self._n_jobs, return_as="generator")(jobs)
        hidden = None if self._verbose is None else not self._verbose
        return iter(tqdm(refits, "bootstrap", len(self._seeds), disable=hidden))

    def _check(self, estimator: Any, n_rows: int) -> None:
        if not np.array_equal(self.components, estimator.components_):
            raise ValueError("resamples come from another model. Call bootstrap on this one.")
        if n_rows != len(self._weights):
            raise ValueError(
                f"resamples come from {len(self._weights)} rows, but X has {n_rows}. Give both the "
                "same rows; to leave some out of the effects, make their covariates missing."
            )

    def summary(self) -> dict[str, Array]:
        """A table of "topic", "name", "weight", its "low" and "high", and "stability"."""
        table = {"topic": np.arange(len(self.weights)), "name": self._names, "weight": self.weights}
        return table | {
            "low": self.weights_low,
            "high": self.weights_high,
            "stability": self.stability,
        }


def _overlap(estimator: Any, found: Parameters, X: Any, shares: Array, weights: Array) -> Array:
    if shares is None:
        return np.minimum(estimator.components_, found.components).sum(axis=1)
    other = np.asarray(with_parameters(estimator, found)._transform(X))
    return ratio(weights @ np.minimum(shares, other), weights @ np.maximum(shares, other))


def with_parameters(estimator: Any, parameters: Parameters) -> Any:
    other = copy.copy(estimator)
    other._set_parameters(parameters)
    return other


def bootstrap(
    model: Any,
    X: Any,
    *,
    n_resamples: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    verbose: bool | None = None,
) -> Resamples:
    """Intervals and stability, from refits in which each row has a random weight.

    Each refit repeats the whole method, the choice of a prior's strength included, and is then
    matched to the model's components. Any steps before the model, such as a vectorizer, stay as
    they are. The intervals show how much the fit would vary with another sample. They do not
    include the bias of a wrong prior, or of a model that does not suit the data.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this package.
    X : array-like, sparse matrix, dask array or iterable of str
        The rows that it was fitted on.
    n_resamples : int, default=100
        The number of refits. They are kept for `prevalence_effects` if they fit in 200 MB, and are
        otherwise made again there.
    n_jobs : int, optional
        The number of processes, as in joblib. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        The weights that it was fitted with.
    verbose : bool, optional
        Whether to show a progress bar. By default, one shows in a terminal or notebook.

    Returns
    -------
    Resamples
        The intervals and each component's stability.

    Examples
    --------
    >>> import numpy as np
    >>> from rtdm_sklearn import RegularizedTensorGMM
    >>> from rtdm_sklearn.inspection import bootstrap
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
    >>> resamples = bootstrap(RegularizedTensorGMM(2).fit(X), X, n_resamples=20, random_state=0)
    >>> resamples.stability.round(2).tolist()
    [1.0, 1.0]
    """
    fitted = Fitted(model)
    return resampled(
        fitted, fitted.prepare(X), n_resamples, n_jobs, random_state, level, sample_weight, verbose
    )


def resampled(
    fitted: Fitted,
    X: Any,
    n_resamples: int = 100,
    n_jobs: int | None = None,
    random_state: Any = None,
    level: float = 0.95,
    sample_weight: Any = None,
    verbose: bool | None = None,
) -> Resamples:
    """`bootstrap`, of rows that are already prepared."""
    check_count(n_resamples, "n_resamples", 2)
    n_rows = fitted.estimator._read(X).rows.sum(lambda block: len(block.weights))
    seeds = check_random_state(random_state).randint(2**31, size=n_resamples)
    weights = check_weights(sample_weight, n_rows)
    return Resamples(fitted, X, weights, seeds, check_level(level), n_jobs, verbose)


def given_or_made(fitted: Fitted, X: Any, resamples: Any, random_state: Any) -> Resamples:
    """``resamples`` may also be the number of refits to make."""
    if not isinstance(resamples, Resamples):
        return resampled(fitted, X, 100 if resamples is None else resamples, None, random_state)
    resamples._check(fitted.estimator, np.shape(X)[0])
    return resamples
