"""What the two estimators share: parameters, fitting, streaming and fitted state."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._backend.arrays import Array, row_sums
from ._backend.fit import Result, Settings, fit
from ._backend.protocols import Estimate, Model, Track, untracked
from ._backend.rows import Block
from ._backend.stream import Family, Stream, absorb, resume, sample_size
from ._blocks import Source, make_block
from ._validation import is_dask, read
from .exceptions import DataWarning
from .regularizers._base import check_ahead

Self = TypeVar("Self", bound="BaseRegularizedTensor")
_EXTRA_EIGENVALUES = 5


class Memory(NamedTuple):
    """What `partial_fit` needs of the past."""

    stream: Stream = Stream()
    n_samples: float = 0.0
    n_tokens: float = 0.0  # topics only
    warm_start: Array | None = None


def _progress_bar(steps: range, label: str) -> Iterable[int]:
    from tqdm.auto import tqdm

    return tqdm(steps, desc=label)


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def _totals(counts: bool, block: Block) -> tuple[float, float, int]:
    n_tokens = float(block.weights @ row_sums(block.values)) if counts else 0.0
    return _total_weight(block), n_tokens, int(np.count_nonzero(block.weights))


def _weight_notes(weight: float, n_rows: int) -> list[Warning]:
    message = (
        f"sample_weight sums to {weight:.3g} over {n_rows} rows. A weight counts copies of a row, "
        "so this is fitted as a tiny sample, and smoothed. Rescale the weights to average 1."
    )
    return [DataWarning(message)] if weight < min(n_rows / 10, 2) else []


def _weighted_mean_terms(function: Callable[[Block], Array], block: Block) -> tuple[float, float]:
    return float(block.weights @ function(block)), _total_weight(block)


def _check_total_weight(total: float | None) -> None:
    if not total:
        raise ValueError(
            "X has no rows, or every sample_weight is zero. At least one row needs a positive "
            "weight."
        )


def _warn(notes: list[Warning]) -> None:
    """One warning for each class."""
    for category in dict.fromkeys(map(type, notes)):
        messages = dict.fromkeys(str(note) for note in notes if type(note) is category)
        warnings.warn(" ".join(messages), category, stacklevel=4)


class BaseRegularizedTensor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    _takes_counts: ClassVar[bool]

    n_components: int
    regularizer: Any
    n_pseudo: int | float | str
    lam: float | str
    strength: float
    feature_names: Any
    max_iter: int
    tol: float
    refine_iter: int
    random_state: Any
    verbose: int

    @abstractmethod
    def _family(self, track: Track) -> Family: ...

    @abstractmethod
    def _estimate(self) -> Estimate: ...

    @abstractmethod
    def _set_dispersions(self, dispersions: Array) -> None: ...

    @abstractmethod
    def _log_likelihoods(self) -> Callable[[Block], Array]: ...

    @abstractmethod
    def _draw(self, n_samples: int, random: np.random.RandomState) -> tuple[Any, Array]: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._takes_counts
        return tags

    def fit(self: Self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A call that fails leaves the earlier fit as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 acts like two copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        draft = copy.copy(self)
        settings, family, source = draft._prepare(X, sample_weight, reset=True)
        weight, n_tokens, n_rows = self._totals(source)
        _check_total_weight(weight)
        model = family.on_rows(source.rows)
        model.notes += _weight_notes(weight, n_rows)
        result = fit(model, settings)
        stream = Stream(family.summarize(model))
        memory = Memory(stream, weight, n_tokens)
        return self._adopt(draft, result, memory, model)

    def partial_fit(
        self: Self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a chunk of rows and refit, in memory that does not grow with the rows seen.

        Chunks may be tiny, sorted by class, or empty of rows or tokens (which changes nothing).
        Components keep their order. The model keeps a bounded sample of the rows, so a saved one
        holds data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The next rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 acts like two copies of the row.

        Returns
        -------
        self : object
            The updated estimator.
        """
        if is_dask(X):
            raise TypeError("partial_fit takes chunks in memory. Pass a dask array to fit instead.")
        draft, first = copy.copy(self), not hasattr(self, "components_")
        settings, family, source = draft._prepare(X, sample_weight, reset=first, min_rows=0)
        weight, n_tokens, n_rows = self._totals(source)
        if not weight or (self._takes_counts and not n_tokens):
            return self
        memory = Memory() if first else self._recall(family)
        stream, notes = absorb(family, memory.stream, source.rows, n_rows)
        model = family.on_stream(stream)
        previous = None if first else self.unregularized_components_
        result = fit(model, settings, previous, memory.warm_start)
        weight, n_tokens = memory.n_samples + weight, memory.n_tokens + n_tokens
        memory = Memory(stream, weight, n_tokens, result.variables)
        model.notes[:0] = notes
        return self._adopt(draft, result, memory, model)

    def _totals(self, source: Source) -> tuple[float, float, int]:
        """The weight, the tokens and the number of the rows that have weight."""
        return source.rows.sum(partial(_totals, self._takes_counts)) or (0, 0, 0)

    def _recall(self, family: Family) -> Memory:
        if self.n_components != len(self.components_):
            raise ValueError(
                f"n_components changed from {len(self.components_)} to {self.n_components} between "
                "calls to partial_fit. Set it back, or start again with fit or a clone."
            )
        memory = self._memory
        if memory.stream.buffer is None and memory.stream.reservoir.block is None:
            size = sample_size(self.n_components)
            drawn = self._draw(size, np.random.RandomState(0))[0]
            stand_in = make_block(drawn, memory.n_samples / size, self._takes_counts)
            memory = memory._replace(stream=resume(family, memory.stream, stand_in))
        return memory

    def _prepare(
        self, X: Any, sample_weight: Any, reset: bool, min_rows: int = 1
    ) -> tuple[Settings, Family, Source]:
        n_components = check.check_count(self.n_components, "n_components", 1)
        if self.regularizer is not None:
            check.check_regularizer(self.regularizer)
        if not isinstance(self.verbose, bool):
            check.check_count(self.verbose, "verbose", 0)
        track = _progress_bar if self.verbose else untracked
        settings = partial(
            Settings,
            regularizer=self.regularizer,
            n_pseudo=check.check_n_pseudo(self.n_pseudo),
            lam=check.check_auto_or_real(self.lam, "lam"),
            strength=check.check_real(self.strength, "strength"),
            max_iter=check.check_count(self.max_iter, "max_iter", 1),
            tol=check.check_real(self.tol, "tol"),
            refine_iter=check.check_count(self.refine_iter, "refine_iter", 0),
            random=check_random_state(self.random_state),
            track=track,
        )
        family = self._family(track)
        if len(getattr(X, "shape", ())) == 2 and X.shape[1] > 0:
            check.check_size(n_components, X.shape[1])  # before the data are copied
        counts = self._takes_counts
        source = read(self, X, sample_weight, counts=counts, reset=reset, min_rows=min_rows)
        check.check_size(n_components, self.n_features_in_)
        self._feature_names = self._resolve_names()
        kind = "topics" if counts else "mixture"
        check_ahead(
            self.regularizer, (n_components, self.n_features_in_), self._feature_names, kind
        )
        return settings(feature_names=self._feature_names), family, source

    def _resolve_names(self) -> Array | None:
        columns = getattr(self, "feature_names_in_", None)
        if self.feature_names is None:
            return columns
        names = check.check_names(self.feature_names, self.n_features_in_)
        if columns is not None and not np.array_equal(names, columns):
            raise ValueError(
                "feature_names differs from the columns of X. Leave feature_names unset, or "
                "rename the columns."
            )
        return names

    def _adopt(self: Self, draft: Self, result: Result, memory: Memory, model: Model) -> Self:
        """Fill the draft in, warn, and only then, in one step, take over its state."""
        estimate, pseudo = result.estimate, result.pseudo
        draft._set_estimate(estimate)
        draft.spectrum_ = model.spectrum[: len(estimate.weights) + _EXTRA_EIGENVALUES].copy()
        draft.unregularized_components_ = np.array(result.plain.components, order="C")
        draft.pseudo_data_ = pseudo.values if pseudo else np.empty((0, draft.n_features_in_))
        draft.pseudo_weights_ = pseudo.weights if pseudo else np.empty(0)
        draft.fit_method_ = result.method
        draft.lam_, draft.n_pseudo_ = result.lam, result.n_pseudo
        draft.history_ = result.history
        draft.n_iter_ = max(len(result.history["loss"]), 1)
        draft.converged_ = bool(result.converged)
        draft._plain, draft._penalties = result.plain, result.penalties
        draft._component_names = [str(name) for name in result.component_names or ()]
        draft._memory = memory
        if not all(np.isfinite(values).all() for values in estimate):
            raise FloatingPointError(
                "The fit overflowed. Rescale X and sample_weight, or lower lam or strength."
            )
        if not result.converged:
            message = f"The pseudo-data were still improving after max_iter={self.max_iter} steps."
            model.notes.append(ConvergenceWarning(f"{message} Raise max_iter or tol."))
        _warn(model.notes)
        self.__dict__ = draft.__dict__
        return self

    def _set_estimate(self, estimate: Estimate) -> None:
        self.components_ = np.array(estimate.components, order="C")
        self.weights_ = estimate.weights.copy()
        self._set_dispersions(estimate.dispersions.copy())

    def _read(self, X: Any, sample_weight: Any = None) -> Source:
        check_is_fitted(self)
        return read(self, X, sample_weight, counts=self._takes_counts, reset=False)

    def score_samples(self, X: Any) -> Any:
        """Log-likelihood of each row.

        For topics, this is the log-probability of the row's tokens, each predicted from earlier
        ones alone. It depends on no other row and on no random number.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        ndarray or dask array of shape (n_samples,)
            In nats.
        """
        return self._read(X).apply(self._log_likelihoods(), (), float)

    def _weighted_total(self, source: Source) -> tuple[float, float]:
        terms = source.rows.sum(partial(_weighted_mean_terms, self._log_likelihoods()))
        _check_total_weight(terms and terms[1])
        return terms

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Mean of `score_samples`. Higher is better.

        Scores compare any two models that see the same features. They do not compare
        vocabularies or scalers: dropping words or shrinking the scale always raises them.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the mean.

        Returns
        -------
        float
            Nats per row.
        """
        total, weight = self._weighted_total(self._read(X, sample_weight))
        return total / weight

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The components' names: those that the regularizer gives, then numbered ones.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str of shape (n_components,)
            One name for each column of `transform`.
        """
        names = super().get_feature_names_out(input_features)
        names[: len(self._component_names)] = self._component_names
        return names
