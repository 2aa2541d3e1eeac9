"""What all estimators share: arguments, fitting, streaming and fitted state."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import arguments as check
from .._data.blocks import InputRequirements, Source, make_block
from .._data.labels import (
    Labelled,
    checked,
    class_name,
    component_classes,
    joined,
    known_labels,
    sum_and_read_labelled,
    synthetic_labelled_rows,
)
from .._data.reading import in_memory, read
from .._data.rows import Block, Rows
from .._data.tables import check_aligned, is_dask
from .._data.training import Fingerprint
from .._fit.fit import fit
from .._fit.plain import PlainFit
from .._fit.result import FitOutcome, Searched, Settings, Step
from .._fit.selection import (
    MAX_CHOSEN,
    Candidate,
    Choice,
    Sizes,
    choose,
    select_size,
)
from .._fit.stream import RowTotals, advance, resume, with_new_columns
from .._generic.solver import GenericSolver, GenericStreamer
from .._linalg.arrays import Array
from .._protocol.model import MomentModel, map_rows
from .._protocol.parameters import Parameters
from .._protocol.penalty import check_before_fit, claims, joined_claims, requires_y
from .._protocol.solver import Solver, WarmStart, Warnings
from .._protocol.stream import Stream, Streamer, Update
from .._utils.progress import progress_bar, untracked
from ..exceptions import DataWarning, IdentifiabilityWarning
from .inputs import Encoded, Inputs, check_total_weight, small_weight_warnings
from .predictions import MixtureMixin, with_classifier_tags
from .state import FitState, NamedComponents, Recipe, Themes

Self = TypeVar("Self", bound="MomentEstimator")
# Fixed: how many more eigenvalues than components `spectrum_` shows.
_EXTRA_EIGENVALUES = 5


def _total_weight(block: Block) -> float:
    return float(block.weights.sum())


def _weighted_mean_terms(function: Callable[[Block], Array], block: Block) -> tuple[float, float]:
    """The numerator and denominator of the weighted mean of ``function`` over a block."""
    return float(block.weights @ function(block)), _total_weight(block)


def _check_size(model: MomentModel, n_features: int) -> None:
    """Raise if the model is too large for memory, or its settings do not suit these columns."""
    check.check_size(model.n_components, n_features)
    model._check_width(n_features)


def _warn(found: Warnings) -> None:
    """Raise one warning for each category, with its distinct messages joined."""
    for category in dict.fromkeys(map(type, found)):
        messages = dict.fromkeys(str(each) for each in found if type(each) is category)
        warnings.warn(" ".join(messages), category, stacklevel=4)


class MomentEstimator(
    MixtureMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC
):
    """A scikit-learn estimator for any `MomentModel`. A subclass writes `make_model`.

    The arguments and the fitted attributes are those that `~rtdm_sklearn.RegularizedTensorLDA`
    and `~rtdm_sklearn.RegularizedTensorGMM` share. Each of the model's parameters also becomes
    an attribute, with a trailing underscore. If the model's ``is_mixture`` is true, the estimator
    also has ``predict``, ``predict_proba``, ``fit_predict``, ``bic`` and ``aic``. To add an
    argument, write an ``__init__`` that lists it together with the shared arguments, and passes
    those to this class.
    """

    components_: Array
    weights_: Array
    unregularized_components_: Array
    _state: FitState
    _recipe = Recipe()
    # A bootstrap sets these on each refit: the original fit's cross-validated choices, so that the
    # search is not repeated, and its parameters, as a start for EM.
    _known = Searched()
    _start: WarmStart | None = None
    # The model-specific steps of `fit` and `partial_fit`. Built-in models may supply faster ones.
    _solver_type: ClassVar[type[Solver[Any]]] = GenericSolver
    _streamer_type: ClassVar[type[Streamer]] = GenericStreamer
    # Attributes to delete before a new fit, which might not overwrite them, or might mistake them
    # for settings that it has already chosen.
    _cleared_by_fit: ClassVar[tuple[str, ...]] = ("_state", "components_", "edits_")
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
        """Convert the input to a numeric matrix. The default returns None, to use it as it is.

        Every method that takes ``X`` calls this first. It must call scikit-learn's
        ``validate_data``, and may keep what it learns in fitted attributes for `make_model`.

        Parameters
        ----------
        X : object
            The user's rows.
        reset : bool
            Whether a new fit begins.
        learn : bool
            Whether these are training rows. In ``partial_fit``, the encoding may then add columns,
            but must not drop any.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of training rows.
        """
        return None

    def for_encoded(self: Self, components: Array) -> Self:
        """An unfitted copy that takes already encoded rows, with the columns of ``components``.

        ``pseudo_data_`` holds such rows. An estimator that overrides `encode` overrides this too.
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
        tags.input_tags.positive_only = self._input_requirements.nonnegative
        return with_classifier_tags(tags) if hasattr(self, "classes_") else tags

    @property
    def _input_requirements(self) -> InputRequirements:
        return InputRequirements(type(self).__name__, self._model().space.nonnegative)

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
        draft = self._unfitted_copy()
        settings = draft._check_arguments()
        inputs = draft._read_inputs(X, y, sample_weight, reset=True, is_chunk=False)
        totals, labelled = draft._totals_and_labelled(inputs, y, sample_weight)
        check_total_weight(totals and totals.weight)
        model, plain, found = draft._resolve_model(inputs, y)
        solver = draft._make_solver(model, inputs)
        labelled = draft._all_labelled(labelled, y, None, model)
        settings = replace(settings, feature_names=inputs.feature_names, labelled=labelled)
        if plain is None or settings.rounds is not None or self.verbose or self._start:
            data = solver.prepare(inputs.source.rows)
            plain = PlainFit(solver, data, settings.rounds, start=self._start)
        outcome = fit(plain, settings)
        found += small_weight_warnings(totals.weight, totals.n_rows, model.n_components)
        outcome = outcome._replace(result=outcome.result.with_warnings(*found))
        streamer = self._streamer_type(solver)
        # If neither EM nor a penalty ran, there are no EM statistics to save.
        ran_em_or_penalty = outcome.result.n_rounds or outcome.result.lam
        stream = Stream(
            streamer.summarize(outcome.data),
            n_samples=totals.weight,
            size=totals.size,
            past_statistics=streamer.statistics_to_save(outcome.data, outcome.result.last, None)
            if ran_em_or_penalty
            else None,
            labelled=labelled,
            digest=totals.digest,
            is_batch=not is_dask(inputs.X),
        )
        rows = partial(in_memory, inputs.X, inputs.source)
        return self._commit_fit(draft, outcome, stream, settings, rows)

    def _unfitted_copy(self: Self) -> Self:
        """A shallow copy to fit, so that a failure leaves this estimator as it was."""
        draft = copy.copy(self)
        for name in self._cleared_by_fit:
            draft.__dict__.pop(name, None)
        return draft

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
        draft, is_first = copy.copy(self), not hasattr(self, "components_")
        if is_first and self._is_auto:
            raise ValueError(
                'n_components="auto" needs all the rows at once. Give partial_fit a number, or '
                "begin with fit on a first batch, whose choice then stays."
            )
        settings = draft._check_arguments()
        inputs = draft._read_inputs(X, y, sample_weight, reset=is_first, is_chunk=True)
        model = draft._unedited_model()
        totals, labelled = draft._totals_and_labelled(inputs, y, sample_weight)
        if not totals or not totals.size:
            return self
        update = Update(Stream(digest=Fingerprint()), inputs.source.rows, None)
        if not is_first:
            update = self._resume_stream(model, inputs, draft)
        model, update = draft._resolve_stream(model, update)
        draft._check_model(model, inputs)
        labelled = draft._all_labelled(labelled, y, update.before, model)
        settings = replace(
            settings, feature_names=inputs.feature_names, labelled=labelled, is_partial=True
        )
        known = Searched() if is_first else self._state.searched
        if update.before.n_samples + totals.weight < 2 * known.n_samples:
            settings = replace(settings, known=known)  # the search is repeated when the rows double
        streamer = self._streamer_type(draft._make_solver(model, inputs))
        outcome, stream = advance(streamer, update, totals, settings)
        stream = stream._replace(labelled=labelled)
        return self._commit_fit(draft, outcome, stream, settings, stream.sample)

    def _check_arguments(self) -> Settings:
        if not self._is_auto:
            check.check_count(self.n_components, "n_components", 1)
        if self.regularizer is not None:
            check.check_regularizer(self.regularizer)
        if not isinstance(self.verbose, bool):
            check.check_count(self.verbose, "verbose", 0)
        model, rounds = self._model(), check.check_auto_or_count(self.refine_iter, "refine_iter")
        model.check_settings()
        automatic = None if self._solver_type(model).has_em else 0
        return Settings(
            regularizer=self.regularizer,
            n_pseudo=check.check_n_pseudo(self.n_pseudo),
            lam=check.check_auto_or_real(self.lam, "lam"),
            strength=check.check_real(self.strength, "strength"),
            max_iter=check.check_count(self.max_iter, "max_iter", 1),
            tol=check.check_real(self.tol, "tol"),
            rounds=automatic if isinstance(rounds, str) else rounds,
            random=check_random_state(self.random_state),
            known=self._known,
        )

    def _read_inputs(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool, is_chunk: bool
    ) -> Inputs:
        """Validate and encode the training rows, and find their columns' names."""
        check_aligned(X, y=y if requires_y(self.regularizer) else None, sample_weight=sample_weight)
        encoded = self.encode(X, reset=reset, learn=True, sample_weight=sample_weight)
        X = encoded.rows if encoded else X
        if len(getattr(X, "shape", ())) == 2 and X.shape[1] > 0:
            _check_size(self._model(), X.shape[1])  # before the data are copied
        # `read` records the columns on ``reader``. Encoded columns must not replace the user's own.
        reader: Any = BaseEstimator() if encoded else self
        source = read(
            reader,
            X,
            sample_weight,
            requirements=self._input_requirements,
            reset=reset or bool(encoded),
            min_rows=0 if is_chunk else 1,
        )
        _check_size(self._model(), reader.n_features_in_)
        names = encoded.feature_names if encoded else self._resolve_names()
        return Inputs(X, source, names, reader.n_features_in_)

    def _resolve_model(self, inputs: Inputs, y: Any) -> Choice:
        """The model to fit, with any "auto" number of components or covariance type chosen."""
        if self._is_auto:
            required = (
                self._recipe.edits[0].before if self._recipe.edits else self._required_components(y)
            )
            least, most = max(len(required), 1), max(len(required), MAX_CHOSEN)
        else:
            self._check_model(model := self._unedited_model(), inputs)  # before any search
            least = most = model.n_components
        choice = self._choose(inputs, least, most)
        if self._is_auto:
            self._check_model(choice.model, inputs)
        if least < choice.model.n_components == most:
            message = (
                f'n_components="auto" ended at its limit of {most}, so the rows may hold more '
                "components, or may not suit this model. Compare larger numbers with "
                "inspection.compare_n_components, and set n_components."
            )
            return choice._replace(warnings=(*choice.warnings, DataWarning(message)))
        return choice

    def _choose(self, inputs: Inputs, least: int, most: int) -> Choice:
        """Select the model by BIC, with a number of components from ``least`` to ``most``."""
        if not self._has_choice:
            return Choice(self._model(n_components=least))
        return choose(
            self._select,
            inputs.source.rows,
            Sizes(least, most),
            inputs.n_features,
            is_dask(inputs.X),
        )

    def _select(self, rows: Rows, sizes: Sizes, like: MomentModel | None) -> Candidate:
        """The candidate of least BIC. If ``like`` is given, only ``n_components`` is varied."""
        model = self._model()
        if not (model.is_mixture and self._solver_type(model).has_em):
            raise ValueError(
                'n_components="auto" needs a mixture that has sufficient_statistics and maximize. '
                "Give n_components a number."
            )
        return select_size(
            lambda size: self._solver_type(self._model(n_components=size)), rows, sizes
        )

    def _resolve_stream(self, model: MomentModel, update: Update) -> tuple[MomentModel, Update]:
        """A hook for subclasses: choose the model for a chunk, and convert the stream to it."""
        return model, update

    def _check_model(self, model: MomentModel, inputs: Inputs) -> None:
        """Raise if the model or the regularizer does not suit the inputs' columns."""
        _check_size(model, inputs.n_features)
        shape = model.n_components, inputs.n_features
        check_before_fit(self.regularizer, shape, inputs.feature_names, model.space)

    def _make_solver(self, model: MomentModel, inputs: Inputs) -> Solver:
        return self._solver_type(model, progress_bar if self.verbose else untracked)

    def _totals_and_labelled(
        self, inputs: Inputs, y: Any, sample_weight: Any
    ) -> tuple[RowTotals, Labelled | None]:
        """The first pass over the rows. ``y`` is read only if the regularizer uses labels."""
        totals = partial(RowTotals.of, self._model().space)
        y = y if requires_y(self.regularizer) else None
        return sum_and_read_labelled(totals, inputs.source.rows, inputs.X, y, sample_weight)

    def _all_labelled(
        self, labelled: Labelled | None, y: Any, stream: Stream | None, model: MomentModel
    ) -> Labelled | None:
        """The labelled rows of this call and of earlier chunks, if the regularizer uses labels."""
        if not requires_y(self.regularizer):
            return None
        if labelled and labelled.positions is not None and stream and stream.digest:
            labelled = labelled._replace(positions=stream.digest.n_rows + labelled.positions)
        labelled = joined(stream and stream.labelled, labelled)
        if stream and not labelled:  # a later chunk may bring the first label
            return None
        return checked(labelled, y, model.n_components)

    def _unedited_model(self) -> MomentModel:
        """The model that is fitted, before any edit changes the number of components."""
        if self._size <= (n_added := self._recipe.n_added):
            raise ValueError(
                f"n_components={self._size} includes the {n_added} components that this model's "
                "edits add, and leaves none to fit. Raise it, or start from a new model."
            )
        return self._model(n_components=self._size - n_added)

    def _stream_parts(self) -> tuple[Streamer, Stream, Parameters]:
        """What `partial_fit` continues from: the streamer, the stream and the parameters."""
        streamer = self._streamer_type(self._solver_type(self._unedited_model()))
        return streamer, self._state.stream, self._state.unedited or self._parameters()

    def _resume_stream(self, model: MomentModel, inputs: Inputs, draft: MomentEstimator) -> Update:
        """The `Update` for a chunk that follows an earlier `fit` or `partial_fit`."""
        if self._size != len(self.components_):
            raise ValueError(
                f"n_components changed from {len(self.components_)} to {self.n_components} between "
                "calls to partial_fit. Set it back, or start again with fit or a clone."
            )
        streamer, stream, previous = self._stream_parts()
        stream = resume(
            streamer, stream, previous, partial(make_block, requirements=self._input_requirements)
        )
        if stream.n_labelled is not None:
            # The labelled rows were discarded on saving, so replace them by synthetic ones.
            drawn, classes = stream.sample(), self._outcomes()[1]
            # Components without a class have code -1, so they map to the extra last column.
            one_hot = np.eye(len(classes) + 1)[self._state.component_classes]
            chances = self._by_rows("posterior")(drawn) @ one_hot
            labelled = synthetic_labelled_rows(drawn, chances, classes, stream.n_labelled)
            stream = stream._replace(labelled=labelled, n_labelled=None)
        places = self._column_indices_in_chunk(inputs, draft)
        if places is not None:
            stream, previous = with_new_columns(model, stream, previous, places, inputs.n_features)
        return Update(stream, inputs.source.rows, previous)

    def _column_indices_in_chunk(self, inputs: Inputs, draft: Any) -> Array | None:
        """The index of each fitted column in the chunk; None if the chunk adds no column."""
        known = self._state.feature_names
        if (
            known is None
            or inputs.feature_names is None
            or inputs.n_features <= self.components_.shape[1]
        ):
            return None
        place_of = {name: place for place, name in enumerate(inputs.feature_names)}
        return np.array([place_of[name] for name in known])

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.n_components, str) and self.n_components == "auto"

    @property
    def _has_choice(self) -> bool:
        """Whether the number of components or the covariance type is to be chosen from the data."""
        return self._is_auto

    @property
    def _size(self) -> int:
        """``n_components`` as a number. Until a fit has chosen, "auto" is 1."""
        return len(getattr(self, "components_", [0])) if self._is_auto else self.n_components

    @property
    def n_components_(self) -> int:
        check_is_fitted(self)
        return len(self.components_)

    def _model(self, **arguments: Any) -> MomentModel:
        """`make_model`, with a number for ``n_components`` and with these other arguments."""
        other = copy.copy(self)
        other.__dict__.update({"n_components": self._size} | arguments)
        return other.make_model()

    def _chosen_arguments(self) -> dict[str, Any]:
        """The values chosen for "auto" settings, as arguments that make a refit use the same."""
        return {"n_components": len(self.components_)}

    def _required_components(self, y: Any) -> list[str | None]:
        """The name, or None, of each component that the regularizer or the labels refer to."""
        labels = (
            known_labels(y, None, len(y))[1]
            if requires_y(self.regularizer) and y is not None
            else ()
        )
        return joined_claims([claims(self.regularizer), [*map(class_name, set(labels))]])

    def _resolve_names(self) -> Array | None:
        """The columns' names: ``feature_names`` if set, else the data frame's, else None."""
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

    def _commit_fit(
        self: Self,
        draft: Self,
        outcome: FitOutcome,
        stream: Stream,
        settings: Settings,
        rows: Callable[[], Block],
    ) -> Self:
        """Store the outcome on ``draft`` and warn. Only if nothing raises, copy it to ``self``."""
        result, (size, width) = outcome.result, outcome.baseline.components.shape
        if not all(np.isfinite(values).all() for values in result.parameters.values()):
            raise FloatingPointError(
                "The fit overflowed. Rescale X and sample_weight, or lower lam or strength."
            )
        names = [None if name is None else str(name) for name in outcome.component_names]
        draft._state = FitState(
            stream=stream,
            feature_names=settings.feature_names,
            baseline=dict(outcome.baseline),
            penalties=outcome.penalties,
            searched=outcome.searched,
            component_names=names + [None] * (size - len(names)),
            component_classes=np.full(size, -1),
            unedited=result.parameters if self._recipe.edits else None,
        )
        draft._set_parameters(result.parameters)
        draft.spectrum_ = outcome.data.spectrum[: size + _EXTRA_EIGENVALUES].copy()
        pseudo = result.pseudo or Block(np.empty((0, width)), np.empty(0))
        draft.pseudo_data_, draft.pseudo_weights_ = pseudo.values, pseudo.weights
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
        for name, value in outcome.attributes.items():
            setattr(draft, f"{name}_", value)
        draft._set_named_components(outcome, rows)

        found = result.warnings
        if not result.loop_converged:
            message = f"The pseudo-data were still improving after max_iter={self.max_iter} steps."
            found += (ConvergenceWarning(f"{message} Raise max_iter or tol."),)
        # EM need not converge on an unidentifiable model, which has its own warning already.
        is_explained = any(isinstance(each, IdentifiabilityWarning) for each in found)
        if not (settings.rounds or result.em_converged or is_explained):
            message = f"Refinement had not converged after {result.n_rounds} rounds."
            remedy = "Lower n_components, or for more rounds, set refine_iter to a larger number."
            found += (ConvergenceWarning(f"{message} {remedy}"),)
        # These warnings advise a lower n_components, which makes no sense when it is "auto".
        if self._is_auto and not settings.is_partial:
            found = tuple(each for each in found if not isinstance(each, IdentifiabilityWarning))
        _warn(found)
        self.__dict__ = draft.__dict__
        return self

    def _set_named_components(self, outcome: FitOutcome, rows: Callable[[], Block]) -> None:
        """Set the fitted components with their names and classes, then replay any user edits."""
        state, rows = self._state, cache(rows)
        names, labelled = state.component_names, state.stream.labelled
        self._set_public_components(
            NamedComponents(
                outcome.result.parameters,
                outcome.baseline,
                names,
                state.component_classes,
                self._themes(outcome),
            )
        )
        self.__dict__.pop("classes_", None)
        if labelled is not None:
            self.classes_, shares = labelled.classes, self._by_rows("posterior")
            classes = component_classes(labelled, names, shares)
            self._state = replace(self._state, component_classes=classes)
        for edit in self._recipe.edits:
            self._set_public_components(edit.replayed(self, rows))
            self.edits_ = self._recipe.as_code()

    def _themes(self, outcome: FitOutcome) -> Themes | None:
        """A hook for topic models: the grouping of the fitted components, if it is to be kept."""
        return None

    def _set_public_components(self, answer: NamedComponents) -> None:
        """Set the public parameters, and the components' names, classes and baseline."""
        self._set_parameters(answer.parameters)
        self.unregularized_components_ = np.array(answer.baseline.components, order="C")
        self._state = replace(
            self._state,
            baseline=dict(answer.baseline),
            component_names=answer.names,
            component_classes=answer.classes,
            themes=answer.themes,
        )

    def _comparable(self, components: Array, columns: Any = np.s_[:]) -> Array:
        """``components``, rescaled so that distances between them weigh all columns fairly.

        Each column then has about the same noise. ``columns`` are the fitted columns that
        ``components`` holds, for a subclass that scales each column differently.
        """
        return np.sqrt(components) if self._model().space.nonnegative else components

    def _named_components(self) -> NamedComponents:
        """The fitted parameters, with the components' baseline, names, classes and themes."""
        parameters, state = self._parameters(), self._state
        baseline = parameters.replace(**state.baseline)
        return NamedComponents(
            parameters, baseline, state.component_names, state.component_classes, state.themes
        )

    def _set_parameters(self, parameters: Mapping[str, Array]) -> None:
        """Store each parameter as a fitted attribute, such as ``weights_``."""
        for name, values in parameters.items():
            setattr(self, f"{name}_", np.array(values, order="C")[()])

    def _parameters(self) -> Parameters:
        """The model's parameters, read back from the fitted attributes."""
        arrays = {name: getattr(self, f"{name}_") for name in self._state.baseline}
        return Parameters(arrays, self._model().component_axes)

    def _read(self, X: Any, sample_weight: Any = None) -> Source:
        """Validate and encode rows for a fitted model to transform or score."""
        check_is_fitted(self)
        if encoded := self.encode(X, reset=False, learn=False):
            return read(
                BaseEstimator(),
                encoded.rows,
                sample_weight,
                requirements=self._input_requirements,
                reset=True,
            )
        return read(self, X, sample_weight, requirements=self._input_requirements, reset=False)

    def _by_rows(self, method: str) -> Callable[[Block], Array]:
        """One of the model's methods, at the fitted parameters, as a function of a block."""
        model = self._model()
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
        """Raise if ``set_output`` asks for a data frame but ``X`` is a dask array."""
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
        return self._sample(self._model(), n_samples)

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
        """The rows' weighted log-likelihood, and their total weight."""
        terms = source.rows.sum(partial(_weighted_mean_terms, self._by_rows("log_likelihood")))
        check_total_weight(terms and terms[1])
        return terms

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Mean of `score_samples`. Higher is better.

        Scores are comparable between any two models of the same features, but not between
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
        for place, name in enumerate(self._state.component_names):
            names[place] = names[place] if name is None else name
        return names
