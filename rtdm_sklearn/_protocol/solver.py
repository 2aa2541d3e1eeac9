"""`Solver`, the model-specific steps that `_fit.fit` calls, and the records that they exchange."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from .._data.rows import Block, DownweightedRows, Rows
from .._linalg.arrays import Array
from .._utils.progress import Track, untracked
from .model import Decomposer, MomentModel, recover
from .parameters import Parameters, match_components
from .prior import MStepPrior, PseudoObservations
from .spaces import Scale

Warnings = tuple[Warning, ...]


@dataclass(frozen=True, kw_only=True)
class Data:
    """The real rows, and the statistics computed from them. Each solver adds its own fields."""

    rows: Rows  # the training rows or, in `partial_fit`, a weighted sample of all rows seen
    n_samples: float
    warnings: Warnings = ()
    previous: Parameters | None = None  # the result of the last call of `partial_fit`
    # The second moment's leading eigenvalues, once `Solver.initial_fit` has found them.
    spectrum: Array = field(default_factory=lambda: np.empty(0))


D = TypeVar("D", bound=Data)


class InitialFit(NamedTuple):
    data: Any  # the `Data`, with any statistics that the decomposition computed
    # In order of decreasing weight. If None, the fit runs EM from `Solver.starts`.
    parameters: Parameters | None
    # Why the moment method failed; empty if it succeeded or does not apply.
    failure: str = ""


class Round(NamedTuple):
    """The state after one round of EM. If no round has made it, it has only ``parameters``."""

    parameters: Parameters
    # The log-likelihood per observation, less any prior's cost, at the start of the round.
    score: float = -np.inf
    state: Any = None  # whatever the solver needs for its next round
    # Estimates that are kept when EM restarts from other parameters, such as the smoothing.
    memory: Any = None
    learned: PseudoObservations | None = None  # `MStepPrior.learned`, with its estimated masses
    converged: bool | None = None  # set only if the solver has its own convergence test
    # Set by a solver whose rounds fit a surrogate, such as Student's t for a Gaussian. The run then
    # ends with one round that has ``is_final_round`` set, and fits the model itself.
    needs_final_round: bool = False
    is_final_round: bool = False
    is_penalized: bool = False  # whether a penalty has moved the M-step's result

    def restarted(self, parameters: Parameters) -> Round:
        """A start for EM at ``parameters``, which keeps only this round's ``memory``."""
        return Round(parameters, memory=self.memory)


class Start(NamedTuple):
    parameters: Parameters
    # See `MStepPrior`. A run with a mask is kept only if it ends nearer to the targets.
    row_component_mask: Callable[[Array], Array] | None = None


class WarmStart(NamedTuple):
    """A fitted model from which a refit begins, so that its components keep their identity."""

    parameters: Parameters
    spectrum: Array
    screening: dict[str, Any]  # the fitted ``screening_``


class RoughFit(NamedTuple):
    """The result of a few rounds of EM, from which model selection decides on a full fit."""

    parameters: Parameters
    log_likelihood: float  # the total, at the start of the last round
    gain: float  # a recent rise in that total, from which the gain still to come is bounded


class Description(NamedTuple):
    """What `Solver.describe` returns: the results of a fit, in their public form."""

    parameters: Parameters  # as the user is to see them
    attributes: dict[str, Any]  # other fitted attributes, without their trailing underscore
    warnings: Warnings = ()


class PseudoRows(ABC):
    """Pseudo-data that are added to the real rows' moments, as a function of free variables."""

    start: Array

    @abstractmethod
    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        """The pseudo-rows' cost, and the (K, D) components. Differentiable; reads no real row."""

    @abstractmethod
    def refresh(self, variables: Array) -> Parameters:
        """Decompose real and pseudo-rows together in a new basis, which `evaluate` then uses."""

    @abstractmethod
    def block(self, variables: Array) -> Block:
        """The pseudo-rows and their weights."""

    @abstractmethod
    def moved_by(self, moves: Array) -> Array:
        """The variables that centre the pseudo-rows on the initial components plus ``moves``."""

    def _recover(self, model: MomentModel, sums: Any, basis: Array, warm: bool) -> Parameters:
        """Decompose ``sums``. If ``warm``, start from the last `commit`, which keeps its order."""
        decompose = Decomposer(basis, model.n_components, self._kept if warm else None)
        parameters = recover(model, sums, basis, decompose)
        self._latest = decompose._directions
        return parameters

    def _begin(self, model: MomentModel, sums: Any, basis: Array, components: Array) -> None:
        """Set the first warm start: the real rows' decomposition, ordered like ``components``."""
        found = self._recover(model, sums, basis, warm=False)
        self.commit(match_components(components, found.components))

    def commit(self, order: Array = np.s_[:]) -> None:
        """Keep the last decomposition, with its components in this order, as the warm start."""
        self._kept: Array = self._latest[:, order]


@dataclass(frozen=True)
class Solver(ABC, Generic[D]):
    """A model's side of a fit. It is stateless: stages pass results on in a `Data` record."""

    model: MomentModel
    track: Track = untracked

    # Whether EM does as well without a moment estimate, so that its failure needs no warning.
    needs_no_moments: ClassVar[bool] = False
    # The parameters other than the components that its M-step can penalise.
    other_parameters: ClassVar[tuple[str, ...]] = ()
    # Whether its EM steps are exact, so that SQUAREM extrapolation can speed them up.
    extrapolates: ClassVar[bool] = False
    # The most rounds of EM from a `WarmStart`; None runs to convergence.
    warm_rounds: ClassVar[int | None] = None

    @property
    def has_em(self) -> bool:
        return True

    @abstractmethod
    def prepare(self, rows: Rows) -> D:
        """Screen the rows for outliers, and compute the totals that later stages need."""

    @abstractmethod
    def initial_fit(self, data: D) -> InitialFit:
        """The unregularized estimate by the method of moments."""

    def resume(self, data: D, start: WarmStart) -> D:
        """``data`` with the statistics that `initial_fit` would add, for EM from ``start``."""
        return self.initial_fit(data).data

    def starts(self, data: D, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        """Starts for EM other than ``plain``, the unregularized fit.

        If ``prior`` has targets, the first start has its components at those targets.
        """
        if plain is None or prior.is_empty:
            return []
        components = prior.replaced_by_targets(self.model.space, plain.components)
        weights = np.full(len(components), 1 / len(components))
        return [Start(plain.replace(components=components, weights=weights))]

    def rough_fit(self, data: D) -> RoughFit | None:
        """A cheap estimate of the fit, for model selection; None if a full fit is needed."""
        return None

    def has_collapsed(self, data: D, parameters: Parameters) -> bool:
        """Whether a component has collapsed onto identical rows, which inflates the likelihood."""
        return False

    def split_merge_start(
        self, data: D, parameters: Parameters, n_failed: int
    ) -> Parameters | None:
        """A start that may escape a local maximum, after ``n_failed`` failures; None to stop."""
        return None

    @abstractmethod
    def em_step(self, data: D, last: Round, prior: MStepPrior) -> Round:
        """One round of EM."""

    @abstractmethod
    def pseudo_rows(
        self, data: D, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoRows:
        """Pseudo-data that weigh as much as ``n_pseudo`` rows, and are typical of ``plain``."""

    def has_moments_at(self, data: D, parameters: Parameters) -> bool:
        """Whether the pseudo-data loop can start from these parameters, which EM fitted."""
        return False

    def postprocess(
        self, data: D, before: Parameters | None, after: Round, prior: MStepPrior
    ) -> Parameters:
        """Post-process the result of the loop or of EM. ``before`` is the moment estimate."""
        return after.parameters

    @abstractmethod
    def scale(self, data: D, parameters: Parameters) -> Scale:
        """The amount of data, and its mean and noise level."""

    def describe(self, data: D, answer: Round, names: Array | None) -> Description:
        """The fitted parameters, attributes and warnings. ``names`` are the columns' names."""
        return Description(answer.parameters, {"screening": DownweightedRows().as_attribute()})
