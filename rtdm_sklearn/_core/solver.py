"""The stages of a fit, which `fit` and `stream` run in order for any model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from .arrays import Array
from .descent import PseudoRows
from .evidence import Anchor, Pull
from .model import MomentModel
from .parameters import Parameters
from .progress import Track
from .rows import Block, Rows
from .screened import Lightened
from .spaces import Scale

if TYPE_CHECKING:
    from .result import Result
    from .stream import Folded, Stream, Summary, Update

Notes = tuple[Warning, ...]


@dataclass(frozen=True, kw_only=True)
class Data:
    """What a fit has learned of the real rows. Each solver adds its own fields."""

    rows: Rows  # as they were given, or a stream's sample of them
    n_samples: float
    notes: Notes = ()
    previous: Parameters | None = None  # a stream's last answer
    ascent: Any = None  # if the plain fit had to be refined already, that finished `Ascent`
    # The regularizer's word on parameters other than the components; see `Penalty`.
    other_targets: Mapping[str, Array] = field(default_factory=dict)
    other_values: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)
    # The second moment's leading eigenvalues, once `Solver.fit_moments` has found them.
    spectrum: Array = field(default_factory=lambda: np.empty(0))


D = TypeVar("D", bound=Data)


class MomentFit(NamedTuple):
    data: Any  # the `Data`, with whatever the attempt found out
    parameters: Parameters | None  # heaviest component first
    cause: str = ""  # why there are no parameters


class Round(NamedTuple):
    """What one round of EM leaves."""

    parameters: Parameters
    # In nats an observation, of the parameters that the round began with. Higher is better.
    score: float
    state: Any = None  # the solver's own, for its next round
    learned: Anchor | None = None  # what the data made of `Pull.learned`
    converged: bool | None = None  # if the solver has a rule of its own


@dataclass(frozen=True)
class Solver(ABC, Generic[D]):
    """Stateless: what one stage learns reaches the next through the `Data` that it returns."""

    model: MomentModel
    track: Track

    # Whether `fit_likelihood`, once refined, is as good as a start from the moments.
    likelihood_needs_no_moments: ClassVar[bool] = False
    # The parameters, beside the components, on which its M-step can take a penalty.
    other_parameters: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def prepare(self, rows: Rows) -> D: ...

    @abstractmethod
    def fit_moments(self, data: D) -> MomentFit:
        """The plain decomposition."""

    @abstractmethod
    def fit_likelihood(self, data: D) -> Parameters:
        """A fit that needs no moments."""

    @abstractmethod
    def pseudo_rows(
        self, data: D, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoRows: ...

    @abstractmethod
    def scale(self, data: D, parameters: Parameters) -> Scale: ...

    @abstractmethod
    def log_likelihood(self, data: D, parameters: Parameters) -> float:
        """The total over the real rows."""

    @abstractmethod
    def likelihood_loss(self, data: D, plain: Parameters, parameters: Parameters) -> float:
        """The real rows' likelihood lost against ``plain``, as a share of what may be spent."""

    @abstractmethod
    def em_step(self, data: D, last: Round, pull: Pull) -> Round:
        """One round of EM. The state of ``last`` is None at first."""

    @abstractmethod
    def summarize(self, data: D) -> Summary | None:
        """The summary that a finished fit leaves, or None if it has no moments."""

    @abstractmethod
    def fold(self, update: Update, rows: Rows) -> Folded:
        """The stream's summary, with ``rows`` added: the chunk and the buffer."""

    @abstractmethod
    def prepare_stream(self, update: Update, after: Stream) -> D: ...

    def closing(self, last: Round) -> Round | None:
        return None

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        """EM's statistics of all the rows but those ``held``, for a stream's next call."""
        return None

    def screened(self, data: D, names: Array | None) -> tuple[dict[str, Array], Notes]:
        """What the fit capped, damped or left out, and notes if that matters."""
        return Lightened().as_attribute(), ()

    def reported(self, data: D, parameters: Parameters) -> Parameters:
        """The answer as the user is to see it."""
        return parameters

    def calibrate(self, data: D, parameters: Parameters) -> Parameters:
        """Fit on the real rows whatever pseudo-rows would distort. Keeps the components."""
        return parameters

    def reweigh(self, data: D, parameters: Parameters, plain: Parameters | None) -> Parameters:
        """Weights for components that a target has moved far, unless `calibrate` fits them.

        With ``plain``, its weights change only by what the move changes in the rows' shares.
        """
        return parameters

    def narrowed(self, data: D, target: Array, masses: Array, members: Callable) -> Array:
        """A target that is the mean of its ``members``, as a component for them alone."""
        return target

    def restart(self, last: Round, order: Array) -> Round:
        """A start for EM from the end of another ascent, with its components in this order."""
        return Round(last.parameters.take(order), -np.inf)

    def start_at(self, data: D, plain: Parameters, components: Array, held: Array) -> Parameters:
        """A start for EM at ``components``, to which the plain fit's weights need not apply.

        ``held`` (K,) says how firmly each will be held there, from 0 to 1.
        """
        weights = np.full(len(components), 1 / len(components))
        return plain.replace(components=components, weights=weights)

    def attributes(self, data: D, state: Any) -> dict[str, Any]:
        """Fitted attributes beside the parameters. ``state`` is the last round's, if any."""
        return {}

    def kept_to_targets(self, data: D, target: Array, free: Round) -> Callable | None:
        """A gate that keeps rows to their nearest target, if a ``free`` ascent has left them."""
        return None

    def second_start(self, data: D) -> Parameters | None:
        """Another start for refinement, where the moments' own is apt to be a poor one."""
        return None

    def line_search(self, data: D, start: Parameters, last: Round, credit: float) -> Parameters:
        """The part of a refinement that the rows support, given ``credit`` nats of penalty.

        An exact E-step needs none.
        """
        return last.parameters

    def review(self, data: D, parameters: Parameters, by_moments: bool) -> Notes:
        """Notes on components that the data do not support."""
        return ()
