"""Adam with step control, on the two-term loss of some pseudo-data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from autograd import make_vjp

from .arrays import Array
from .parameters import NotIdentified, Parameters
from .rows import Block
from .traced import Linearized, fused

# Tuned on the paper's tasks and the benchmark corpora: Adam's rates and its two decays.
_FIRST_RATE = 0.1
_LARGEST_RATE = 0.5
_SMALLEST_RATE = 1e-4
_MOMENTUM = 0.8
_SQUARE_DECAY = 0.95


class PseudoData(ABC):
    """Pseudo-rows as a function of free variables, and their effect on the components."""

    start: Array

    @abstractmethod
    def linearize(self, variables: Array) -> Linearized:
        """The rows' cost and the components (K, D), reading no real row, and their pull-back."""

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        """The same two results, in a form that autograd can differentiate."""
        return fused(self.linearize)(variables)

    def commit(self) -> None:  # noqa: B027
        """Make the last evaluation the warm start of the next ones."""


class PseudoRows(PseudoData):
    """Pseudo-data that join the real rows in the moments."""

    @abstractmethod
    def block(self, variables: Array) -> Block: ...

    @abstractmethod
    def moved_by(self, moves: Array) -> Array:
        """Variables under which the rows are typical of the plain components plus ``moves``."""

    @abstractmethod
    def refresh(self, variables: Array) -> Parameters:
        """Run the plain fit on real and pseudo-rows, and evaluate in its basis from now on."""

    @abstractmethod
    def reorder(self, order: Array) -> None:
        """Permute the components that `evaluate` returns."""


class PseudoCounts(PseudoData):
    """Pseudo-data that join an M-step."""

    # What the variables are offsets from, in their own units.
    origin: Array

    @abstractmethod
    def observations(self, variables: Array) -> tuple[Array, Array]:
        """Where each component's pseudo-observations lie, and how many they are."""


class Point(NamedTuple):
    variables: Array
    components: Array
    cost: float
    penalty: float
    loss: float


class Descent:
    """Minimises ``cost + lam * penalty``. A step that raises the loss is taken back.

    No variable moves further than ``radius`` from its start.
    """

    def __init__(self, penalty: Callable[[Array], Array], lam: float, radius: float) -> None:
        self._penalty, self._lam, self._radius = penalty, lam, radius
        self._rate = _FIRST_RATE
        self._mean: Array = 0.0
        self._square: Array = 0.0
        self._gradient: Array = None
        self._n_steps = 0

    @property
    def stalled(self) -> bool:
        return self._rate < _SMALLEST_RATE

    def begin(self, data: PseudoData, variables: Array) -> None:
        """Go on from ``variables``, on data that may have changed since the last step."""
        self._data = data
        self._rate = max(self._rate, 10 * _SMALLEST_RATE)
        self._accept(*self._evaluate(variables))

    def restart(self, data: PseudoData, starts: Sequence[Array]) -> None:
        """Begin at full speed, from the best of ``starts``."""
        self._data, self._rate = data, max(self._rate, _FIRST_RATE)
        best = min(starts, key=self._loss)
        self._accept(*self._evaluate(best))

    def within_radius(self, variables: Array) -> Array:
        if self._radius == np.inf:
            return variables
        return np.clip(variables, self._data.start - self._radius, self._data.start + self._radius)

    def _loss(self, variables: Array) -> float:
        cost, components = self._data.linearize(variables)[0]
        return float(cost + self._lam * self._penalty(components))

    def _proposal(self) -> Array:
        self._n_steps += 1
        gradient = self._gradient
        self._mean *= _MOMENTUM
        self._mean += gradient
        self._square *= _SQUARE_DECAY
        self._square += gradient**2
        move = np.sqrt(self._square)
        # Relative, so that neither the loss's scale nor rounding decides a direction.
        move += 1e-3 * move.mean() + 1e-300
        np.divide(self._mean, move, out=move)
        n_terms = [(1 - decay**self._n_steps) / (1 - decay) for decay in (_MOMENTUM, _SQUARE_DECAY)]
        move *= -self._rate * np.sqrt(n_terms[1]) / n_terms[0]
        move += self.point.variables
        return move

    def step(self) -> None:
        try:
            trial, gradient = self._evaluate(self._proposal())
        except NotIdentified:  # the step went too far
            trial = None
        if trial is not None and trial.loss < self.point.loss:
            self._accept(trial, gradient)
            self._rate = min(1.1 * self._rate, _LARGEST_RATE)
        else:
            self._mean = 0.0
            self._rate /= 2

    def _traced_penalty(self, components: Array) -> Array:
        # A hinge may return a plain zero, of which autograd would warn.
        return self._penalty(components) + 0.0 * components[0, 0]

    def _evaluate(self, variables: Array) -> tuple[Point, Callable[[], Array]]:
        variables, lam = self.within_radius(variables), self._lam
        (cost, components), to_variables = self._data.linearize(variables)
        to_components, penalty = make_vjp(self._traced_penalty)(components)

        def gradient() -> Array:
            # Bounded coefficients keep the squared gradient finite at any lam.
            return to_variables((1 / (1 + lam), to_components(lam / (1 + lam))))[0]

        cost, penalty = float(cost), float(penalty)
        return Point(variables, components, cost, penalty, cost + lam * penalty), gradient

    def _accept(self, point: Point, gradient: Callable[[], Array]) -> None:
        self.point, self._gradient = point, None  # freed before the backward pass, the peak
        self._gradient = gradient()
        self._data.commit()
