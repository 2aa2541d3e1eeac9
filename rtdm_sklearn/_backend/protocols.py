"""What the shared fitting code asks of a model, and what it hands back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from .arrays import Array
from .rows import Block, Rows

# Wraps a loop in a progress bar with the given label.
Track: TypeAlias = Callable[[range, str], Iterable[int]]


def untracked(steps: range, _: str) -> Iterable[int]:
    return steps


class NotIdentified(Exception):
    """The moments do not determine the model. The message is the cause."""


class Estimate(NamedTuple):
    """A model's parameters, one row or entry for each component."""

    components: Array
    weights: Array
    # The document prior of topics, or the variances of a mixture.
    dispersions: Array

    def take(self, order: Array) -> Estimate:
        return Estimate(*(values[order] for values in self))

    def toward(self, other: Estimate, share: float) -> Estimate:
        return Estimate(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))

    def heaviest_first(self) -> Array:
        # Rounded, so that weights equal but for rounding keep their order.
        return np.argsort(-np.round(self.weights, 10), kind="stable")


class PseudoData(Protocol):
    """Pseudo-rows as a function of free variables, and their effect on the components."""

    start: Array

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        """The rows' cost and the components, differentiably, without reading a real row."""

    def commit(self) -> None:
        """Make the last evaluation the warm start of the next ones."""


class PseudoRows(PseudoData, Protocol):
    """Pseudo-data that join the real rows in the moments."""

    def block(self, variables: Array) -> Block: ...

    def refresh(self, variables: Array) -> Estimate:
        """Run the plain fit on real and pseudo-rows, and evaluate in its basis from now on."""

    def reorder(self, order: Array) -> None:
        """Permute the components that `evaluate` returns."""


class PseudoCounts(PseudoData, Protocol):
    """Pseudo-data that join an M-step."""

    # What the variables are offsets from, in their own units.
    origin: Array


class Model(Protocol):
    """A likelihood, bound to the real rows of one fit."""

    kind: str
    n_samples: float
    # The real rows as they were given, or a stream's sample of them.
    rows: Rows
    # Things to tell the user when the fit ends.
    notes: list[Warning]
    # The second moment's leading eigenvalues, once `fit_moments` has found them.
    spectrum: Array

    def fit_moments(self) -> Estimate:
        """The plain decomposition, heaviest component first. May raise `NotIdentified`."""

    def fit_likelihood(self) -> Estimate:
        """A likelihood fit that needs no moments."""

    def pseudo_rows(
        self, plain: Estimate, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoRows: ...

    def calibrate(self, estimate: Estimate) -> Estimate:
        """Fit on the real rows whatever pseudo-rows would distort. Keeps the components."""

    def unit(self, gradient: Array, estimate: Estimate, n_pseudo: float) -> float:
        """A natural ``lam`` for a penalty with this gradient; infinite if it cannot act."""

    def damage(self, plain: Estimate, estimate: Estimate) -> float:
        """How much worse than ``plain`` the real rows find ``estimate``; 1 is a wrecked fit."""

    def lost_component(self, plain: Estimate, components: Array) -> bool:
        """Whether some component no longer resembles its plain self."""

    def likelihood_step(self, estimate: Estimate, state: Any) -> tuple[Estimate, Any]:
        """One round of EM. ``state`` is None at first, then what the last round returned."""

    def pseudo_counts(self, estimate: Estimate, n_pseudo: float) -> PseudoCounts:
        """Pseudo-data that join the M-step which gave ``estimate``."""

    def second_start(self) -> Estimate | None:
        """Another start for refinement, where the moments' own is apt to be a poor one."""

    def log_likelihood(self, estimate: Estimate) -> float:
        """The total over the real rows."""

    def temper(self, start: Estimate, refined: Estimate, credit: float) -> Estimate:
        """The part of a refinement that the rows support, given ``credit`` nats of penalty."""

    def review(self, estimate: Estimate) -> None:
        """Add a note if the data do not support some of the components."""
