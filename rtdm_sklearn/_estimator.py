"""What all estimators share: arguments, fitting, streaming and fitted state."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ._answer import Answer, Recipe
from ._data import arguments as check
from ._data.blocks import Form, Source, make_block
from ._data.labels import (
    Labelled,
    checked,
    class_name,
    component_classes,
    joined,
    known_labels,
    read_labelled,
    stand_ins,
)
from ._data.reading import read
from ._data.rows import Block
from ._data.tables import check_aligned, is_dask
from ._data.training import Digest
from ._fit.fit import fit
from ._fit.result import Report, Settings, Step
from ._fit.size import by_criterion, sample_of
from ._fit.stream import RowTotals, advance, resume, widened
from ._generic.solver import GenericSolver, GenericStreamer
from ._linalg.arrays import Array
from ._mixture import MixtureMixin
from ._progress import progress_bar, untracked
from ._protocol.model import MomentModel, map_rows
from ._protocol.parameters import Parameters
from ._protocol.penalty import check_before_fit, claims, joined_claims, requires_y
from ._protocol.solver import Solver, Warnings
from ._protocol.stream import Stream, Streamer, Update
from ._vectors.rows import whole_block
from .exceptions import DataWarning, IdentifiabilityWarning

Self = TypeVar("Self", bound="MomentEstimator")
# Fixed: how many more eigenvalues than components `spectrum_` shows.
_EXTRA_EIGENVALUES = 5
# Derived: with this many rows for each component, smoothing moves a variance by a few percent.
_AMPLE_ROWS = 30


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def _weight_warnings(weight: float, n_rows: int, n_components: int) -> Warnings:
    message = (
        f"sample_weight sums to {weight:.3g} over {n_rows} rows. A weight counts copies of a row, "
        "so this is fitted as a tiny sample, and smoothed. Rescale the weights to average 1."
    )
    return (DataWarning(message),) if weight < min(n_rows / 2, _AMPLE_ROWS * n_components) else ()


def _weighted_mean_terms(function: Callable[[Block], Array], block: Block) -> tuple[float, float]:
    return float(block.weights @ function(block)), _total_weight(block)


def _check_total_weight(total: float | None) -> None:
    if not total:
        raise ValueError(
            "X has no rows, or every sample_weight is zero. At least one row needs a positive "
            "weight."
        )


def _warn(found: Warnings) -> None:
    """One warning for each class."""
    for category in dict.fromkeys(map(type, found)):
        messages = dict.fromkeys(str(each) for each in found if type(each) is category)
        warnings.warn(" ".join(messages), category, stacklevel=4)


class Encoded(NamedTuple):
    """What `MomentEstimator.encode` returns.

    Attributes
    ----------
    rows : ndarray, sparse array or dask array of shape (n_samples, n_features)
        The numbers that the model reads.
    feature_names : ndarray of str of shape (n_features,)
        Their columns' names, all different.
    """

    rows: Any
    feature_names: Array


class MomentEstimator(
    MixtureMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC
):
    """A scikit-learn estimator for any `MomentModel`. A subclass writes `make_model`.

    The arguments and the fitted attributes are those that `~rtdm_sklearn.RegularizedTensorLDA`
    and `~rtdm_sklearn.RegularizedTensorGMM` share. Each of the model's parameters also becomes
    an attribute, with a trailing underscore. Unless the model says that it is no mixture, the
    estimator also has ``predict``, ``predict_proba``, ``fit_predict``, ``bic`` and ``aic``. To add
    an argument, write an ``__init__`` that lists it beside these, and passes these on.
    """

    components_: Array
    weights_: Array
    unregularized_components_: Array
    _plain: dict[str, Array]
    _penalties: tuple[float, float] | None
    _component_names: list[str | None]
    _component_classes: Array
    _stream: Stream
    _recipe = Recipe()
    _unedited: Parameters | None  # the answer before the recipe, from which a stream goes on
    _has_baseline: bool  # older files kept an unrefined fit in its place
    # The stages of a fit, and of a stream. The package's own models may have faster ones.
    _solver_type: ClassVar[type[Solver[Any]]] = GenericSolver
    _streamer_type: ClassVar[type[Streamer]] = GenericStreamer
    _chooses: ClassVar[bool] = False  # whether ``make_model`` reads `_size`, and so allows "auto"
    n_components: Any

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        regularizer: Any = None,
        n_pseudo: int | float | str = "auto",
        lam: float | str = "auto",
        strength: float = 1.0,
        feature_names: Any = None,
        max_iter: int = 300,
        tol: float = 1e-2,
        refine_iter: int | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.regularizer = regularizer
        self.n_pseudo = n_pseudo
        self.lam = lam
        self.strength = strength
        self.feature_names = feature_names
        self.max_iter = max_iter
        self.tol = tol
        self.refine_iter = refine_iter
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def make_model(self) -> MomentModel:
        """The model that this estimator's arguments describe. It checks and computes nothing."""

    def encode(
        self, X: Any, *, reset: bool, learn: bool, sample_weight: Any = None
    ) -> Encoded | None:
        """Turn input that is not yet a matrix of numbers into one. By default, None: it is already.

        Every method that takes ``X`` calls this first. It must call scikit-learn's
        ``validate_data``, and may keep what it learns in fitted attributes for `make_model`.

        Parameters
        ----------
        X : object
            The user's rows.
        reset : bool
            Whether a new fit begins.
        learn : bool
            Whether these are training rows. A stream may then gain columns, but lose none.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of training rows.
        """
        return None

    def for_encoded(self: Self, components: Array) -> Self:
        """An unfitted copy that takes the model's own rows, as wide as ``components``.

        ``pseudo_data_`` are such rows. An estimator that has `encode` overrides this.
        """
        return clone(self)

    def __sklearn_clone__(self: Self) -> Self:
        other = super().__sklearn_clone__()
        if self._recipe.edits:
            other._recipe = self._recipe
        return other

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = requires_y(self.regularizer)
        tags.input_tags.positive_only = self._form.nonnegative
        return tags

    @property
    def _form(self) -> Form:
        return Form(type(self).__name__, self.make_model().space.nonnegative)

    def fit(self: Self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A call that fails leaves the earlier fit as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), optional
            The rows' classes, for `~rtdm_sklearn.regularizers.Labels`. Otherwise it is ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 acts like two copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        draft = copy.copy(self)
        for name in ("edits_", "_stream"):
            draft.__dict__.pop(name, None)
        settings, solver, source, X = draft._prepare(X, y, sample_weight, reset=True)
        totals = source.rows.sum(partial(RowTotals.of, solver.model.space))
        _check_total_weight(totals and totals.weight)
        labelled = draft._labelled(X, y, sample_weight, source, None)
        data = solver.prepare(source.rows)
        found = _weight_warnings(totals.weight, totals.n_rows, solver.model.n_components)
        data = replace(data, warnings=data.warnings + found)
        report = fit(solver, data, replace(settings, labelled=labelled))
        streamer = self._streamer_type(solver)
        # The moments' own answer says all that there is to carry.
        has_moved = report.result.n_rounds or report.result.lam
        stream = Stream(
            streamer.summarize(report.data),
            n_samples=totals.weight,
            size=totals.size,
            carried=streamer.carry(report.data, report.result.last, None) if has_moved else None,
            labelled=labelled,
            digest=totals.digest,
            is_batch=not is_dask(X),
        )
        return self._adopt(draft, report, stream, settings, partial(whole_block, X, source))

    def partial_fit(
        self: Self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a chunk of rows and refit, in memory that does not grow with the rows seen.

        Chunks may be tiny, sorted by class, or empty of rows or tokens (which changes nothing).
        Components keep their order. The model keeps a bounded sample of the rows, which
        `~rtdm_sklearn.save` leaves out. Calls on one model must not overlap: this method is not
        thread-safe.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The next rows.
        y : array-like of shape (n_samples,), optional
            The rows' classes, for `~rtdm_sklearn.regularizers.Labels`. Otherwise it is ignored.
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
        settings, solver, source, X = draft._prepare(X, y, sample_weight, reset=first, min_rows=0)
        totals = source.rows.sum(partial(RowTotals.of, solver.model.space))
        if not totals or not totals.size:
            return self
        update = Update(Stream(digest=Digest()), source.rows, None)
        if not first:
            update = self._resumed(solver, source, draft)
        labelled = draft._labelled(X, y, sample_weight, source, update.before)
        report, stream = advance(
            self._streamer_type(solver), update, totals, replace(settings, labelled=labelled)
        )
        stream = stream._replace(labelled=labelled)
        return self._adopt(draft, report, stream, settings, stream.sample)

    def _labelled(
        self, X: Any, y: Any, sample_weight: Any, source: Source, stream: Stream | None
    ) -> Labelled | None:
        if not requires_y(self.regularizer):
            return None
        again = partial(read, BaseEstimator(), form=self._form, reset=True)
        first = stream.digest.n_rows if stream and stream.digest else 0
        labelled = read_labelled(X, y, sample_weight, source, again, first)
        labelled = joined(stream and stream.labelled, labelled)
        if stream and not labelled:  # a later chunk may bring the first label
            return None
        return checked(labelled, y, self._unedited_model().n_components)

    def _unedited_model(self) -> MomentModel:
        """The model that is fitted, before any edit changes the number of components."""
        if not (n_added := self._recipe.n_added):
            return self.make_model()
        if self._size <= n_added:
            raise ValueError(
                f"n_components={self._size} counts the {n_added} components that this model's "
                "edits add, and leaves none to fit. Raise it, or start from a new model."
            )
        return self._model_of(self._size - n_added)

    def _stream_parts(self) -> tuple[Streamer, Stream, Parameters]:
        streamer = self._streamer_type(self._solver_type(self._unedited_model()))
        return streamer, self._stream, self._unedited or self._parameters()

    def _resumed(self, solver: Solver, source: Source, draft: MomentEstimator) -> Update:
        if self._size != len(self.components_):
            raise ValueError(
                f"n_components changed from {len(self.components_)} to {self.n_components} between "
                "calls to partial_fit. Set it back, or start again with fit or a clone."
            )
        streamer, stream, previous = self._stream_parts()
        stream = resume(streamer, stream, previous, partial(make_block, form=self._form))
        if stream.n_labelled is not None:
            drawn, classes = stream.sample(), self._outcomes()[1]
            owners = np.eye(len(classes) + 1)[self._component_classes]  # spare ones come last
            chances = self._by_rows("posterior")(drawn) @ owners
            labelled = stand_ins(drawn, chances, classes, stream.n_labelled)
            stream = stream._replace(labelled=labelled, n_labelled=None)
        names, width = draft._feature_names, previous.components.shape[1]
        if names is not None and len(names) > width:
            place_of = {name: place for place, name in enumerate(names)}
            places = np.array([place_of[name] for name in self._feature_names])
            stream, previous = widened(solver.model, stream, previous, places, len(names))
        return Update(stream, source.rows, previous)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, min_rows: int = 1
    ) -> tuple[Settings, Solver, Source, Any]:
        """The last of these is ``X`` as numbers."""
        if not self._is_auto:
            check.check_count(self.n_components, "n_components", 1)
        elif reset and not min_rows:
            raise ValueError(
                'n_components="auto" needs all the rows at once. Give partial_fit a number, or '
                "begin with fit on a first batch, whose choice then stays."
            )
        elif reset:
            self._chosen = max(self._recipe.n_added, 0) + 1  # until the rows have been read
        if self.regularizer is not None:
            check.check_regularizer(self.regularizer)
        if not isinstance(self.verbose, bool):
            check.check_count(self.verbose, "verbose", 0)
        track = progress_bar if self.verbose else untracked
        settings = partial(
            Settings,
            regularizer=self.regularizer,
            n_pseudo=check.check_n_pseudo(self.n_pseudo),
            lam=check.check_auto_or_real(self.lam, "lam"),
            strength=check.check_real(self.strength, "strength"),
            max_iter=check.check_count(self.max_iter, "max_iter", 1),
            tol=check.check_real(self.tol, "tol"),
            random=check_random_state(self.random_state),
        )
        rounds = check.check_auto_or_count(self.refine_iter, "refine_iter")
        self.make_model().check_settings()
        check_aligned(X, y=y if requires_y(self.regularizer) else None, sample_weight=sample_weight)
        encoded = self.encode(X, reset=reset, learn=True, sample_weight=sample_weight)
        model, X = self._unedited_model(), encoded.rows if encoded else X
        if len(getattr(X, "shape", ())) == 2 and X.shape[1] > 0:
            check.check_size(self._size, X.shape[1])  # before the data are copied
            model._check_width(X.shape[1])
        reader: Any = BaseEstimator() if encoded else self  # it takes note of the columns
        source = read(
            reader,
            X,
            sample_weight,
            form=self._form,
            reset=reset or bool(encoded),
            min_rows=min_rows,
        )
        if self._is_auto and reset:
            claimed = self._recipe.edits[0].before if self._recipe.edits else self._claims(y)
            chosen = self._choose_size(source, max(len(claimed), 1))
            self._chosen = chosen + self._recipe.n_added
            model = self._unedited_model()
        shape = model.n_components, reader.n_features_in_
        check.check_size(*shape)
        model._check_width(shape[1])
        self._feature_names: Any = encoded.feature_names if encoded else self._resolve_names()
        check_before_fit(self.regularizer, shape, self._feature_names, model.space)
        solver = self._solver_type(model, track)
        automatic = None if solver.has_em else 0  # a model with no EM step has nothing to refine
        count = automatic if isinstance(rounds, str) else rounds
        return settings(rounds=count, feature_names=self._feature_names), solver, source, X

    @property
    def _is_auto(self) -> bool:
        return self._chooses and isinstance(self.n_components, str) and self.n_components == "auto"

    @property
    def _size(self) -> int:
        """``n_components``, as a number."""
        if not self._is_auto:
            return self.n_components
        return vars(self).get("_chosen") or len(getattr(self, "components_", [0]))

    @property
    def n_components_(self) -> int:
        check_is_fitted(self)
        return len(self.components_)

    def _model_of(self, size: int) -> MomentModel:
        other = copy.copy(self)
        other.n_components = size
        return other.make_model()

    def _claims(self, y: Any) -> list[str | None]:
        """The components that the regularizer and the labels speak of."""
        labels = (
            known_labels(y, None, len(y))[1]
            if requires_y(self.regularizer) and y is not None
            else ()
        )
        return joined_claims([claims(self.regularizer), [*map(class_name, set(labels))]])

    def _choose_size(self, source: Source, least: int) -> int:
        if (sample := sample_of(source.rows)) is None:
            return least
        return by_criterion(lambda size: self._solver_type(self._model_of(size)), sample, least)

    def _resolve_names(self) -> Array | None:
        columns = getattr(self, "feature_names_in_", None)
        if self.feature_names is None:
            return getattr(self, "column_labels_", columns)
        names = check.check_names(self.feature_names, self.n_features_in_)
        if columns is not None and not np.array_equal(names, columns):
            raise ValueError(
                "feature_names differs from the columns of X. Leave feature_names unset, or "
                "rename the columns."
            )
        return names

    def _adopt(
        self: Self,
        draft: Self,
        report: Report,
        stream: Stream,
        settings: Settings,
        rows: Callable[[], Block],
    ) -> Self:
        """Fill the draft in, warn, and only then, in one step, take over its state."""
        result, (size, width) = report.result, report.baseline.components.shape
        if not all(np.isfinite(values).all() for values in result.parameters.values()):
            raise FloatingPointError(
                "The fit overflowed. Rescale X and sample_weight, or lower lam or strength."
            )
        draft._stream, draft._penalties, draft._has_baseline = stream, report.penalties, True
        draft._set_parameters(result.parameters)
        draft.spectrum_ = report.data.spectrum[: size + _EXTRA_EIGENVALUES].copy()
        draft.pseudo_data_, draft.pseudo_weights_ = result.pseudo or (
            np.empty((0, width)),
            np.empty(0),
        )
        draft.fit_method_ = "moments" if result.by_moments else "likelihood"
        draft.lam_, draft.n_pseudo_ = result.lam, result.n_pseudo
        draft.history_ = {
            name: np.array(
                [step[place] for step in result.history], bool if name == "refreshed" else float
            )
            for place, name in enumerate(Step._fields)
        }
        draft.n_iter_, draft.n_refine_iter_ = max(len(result.history), 1), result.n_rounds
        draft.converged_ = bool(result.loop_converged and result.em_converged)
        for name, value in report.attributes.items():
            setattr(draft, f"{name}_", value)
        draft._set_answer(report, rows)

        found = result.warnings
        if not result.loop_converged:
            message = f"The pseudo-data were still improving after max_iter={self.max_iter} steps."
            found += (ConvergenceWarning(f"{message} Raise max_iter or tol."),)
        # Where the data do not determine the model, EM may drift for ever, and that has been said.
        is_explained = any(isinstance(each, IdentifiabilityWarning) for each in found)
        if not (settings.rounds or result.em_converged or is_explained):
            message = f"Refinement had not converged after {result.n_rounds} rounds."
            remedy = "Lower n_components, or for more rounds, set refine_iter to a larger number."
            found += (ConvergenceWarning(f"{message} {remedy}"),)
        if draft.__dict__.pop("_chosen", None):  # the user has no number to lower
            found = tuple(each for each in found if not isinstance(each, IdentifiabilityWarning))
        _warn(found)
        self.__dict__ = draft.__dict__
        return self

    def _set_answer(self, report: Report, rows: Callable[[], Block]) -> None:
        """The fit's components, with their names and classes, and then the recipe's edits."""
        found, labelled, rows = report.result.parameters, self._stream.labelled, cache(rows)
        names = [None if name is None else str(name) for name in report.component_names]
        names += [None] * (len(found.weights) - len(names))
        self._show(Answer(found, report.baseline, names, np.full(len(names), -1)))
        self.__dict__.pop("classes_", None)
        if labelled is not None:
            self.classes_, shares = labelled.classes, self._by_rows("posterior")
            self._component_classes = component_classes(labelled, names, shares)
        self._unedited = found if self._recipe.edits else None
        for edit in self._recipe.edits:
            self._show(edit.replayed(self, rows))
            self.edits_ = self._recipe.as_code()

    def _show(self, answer: Answer) -> None:
        self._set_parameters(answer.parameters)
        self._plain = dict(answer.baseline)
        self.unregularized_components_ = np.array(answer.baseline.components, order="C")
        self._component_names, self._component_classes = answer.names, answer.classes

    def _answer(self) -> Answer:
        parameters = self._parameters()
        baseline = parameters.replace(**self._plain)
        return Answer(parameters, baseline, self._component_names, self._component_classes)

    def _set_parameters(self, parameters: Mapping[str, Array]) -> None:
        for name, values in parameters.items():
            setattr(self, f"{name}_", np.array(values, order="C")[()])

    def _parameters(self) -> Parameters:
        arrays = {name: getattr(self, f"{name}_") for name in self._plain}
        return Parameters(arrays, self.make_model().component_axes)

    def _read(self, X: Any, sample_weight: Any = None) -> Source:
        check_is_fitted(self)
        if encoded := self.encode(X, reset=False, learn=False):
            return read(BaseEstimator(), encoded.rows, sample_weight, form=self._form, reset=True)
        return read(self, X, sample_weight, form=self._form, reset=False)

    def _by_rows(self, method: str) -> Callable[[Block], Array]:
        """One of the model's methods, at the fitted parameters, as a function of a block."""
        model = self.make_model()
        return partial(map_rows, model, partial(getattr(model, method), self._parameters()))

    def transform(self, X: Any) -> Any:
        """Each component's share of each row.

        For topics, these are a document's expected topic shares; an empty one gets the prior's
        mean. For a mixture, they are the clusters' responsibilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray or dask array of shape (n_samples, n_components)
            Rows that sum to 1.
        """
        self._check_output(X)
        return self._transform(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """`fit`, then `transform` on the same rows."""
        self._check_output(X)
        return self.fit(X, y, sample_weight)._transform(X)

    def _check_output(self, X: Any) -> None:
        own = getattr(self, "_sklearn_output_config", {})
        output = own.get("transform", get_config()["transform_output"])
        if output != "default" and is_dask(X):
            raise ValueError(
                f"A dask input gives a lazy array, but set_output asks for a {output} frame in "
                'memory. Call set_output(transform="default") on this model, or compute X first.'
            )

    def _transform(self, X: Any) -> Any:
        """`transform`, unaffected by ``set_output``."""
        return self._read(X).apply(self._by_rows("posterior"), self.weights_.shape, float)

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows.
        latent : ndarray
            The latent variable behind each: for a mixture, its cluster.
        """
        return self._sample(self.make_model(), n_samples)

    def _sample(self, model: MomentModel, n_samples: int) -> tuple[Any, Array]:
        check_is_fitted(self)
        check.check_count(n_samples, "n_samples", 1)
        return model.sample(self._parameters(), n_samples, check_random_state(self.random_state))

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
        return self._read(X).apply(self._by_rows("log_likelihood"), (), float)

    def _weighted_total(self, source: Source) -> tuple[float, float]:
        terms = source.rows.sum(partial(_weighted_mean_terms, self._by_rows("log_likelihood")))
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
        for place, name in enumerate(self._component_names):
            names[place] = names[place] if name is None else name
        return names
