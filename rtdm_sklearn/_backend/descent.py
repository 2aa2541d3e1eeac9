"""Adam with step control, on the two-term loss of some pseudo-data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from autograd import make_vjp
from autograd.tracer import getval

from .arrays import Array
from .protocols import PseudoData

_FIRST_RATE = 0.1
_LARGEST_RATE = 0.5
_SMALLEST_RATE = 1e-4
_MOMENTUM = 0.8
_MEMORY = 0.95


class Point(NamedTuple):
    variables: Array
    components: Array
    cost: float
    penalty: float
    loss: float


class Descent:
    """Minimises ``cost + lam * penalty``. A step that raises the loss is taken back.

    No variable moves further than ``reach`` from its start.
    """

    def __init__(self, penalty: Callable[[Array], Array], lam: float, reach: float) -> None:
        self._penalty, self._lam, self._reach = penalty, lam, reach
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

    def _loss(self, variables: Array) -> float:
        cost, components = self._data.evaluate(variables)
        return float(cost + self._lam * self._penalty(components))

    def _proposal(self) -> Array:
        self._n_steps += 1
        gradient = self._gradient
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * gradient
        self._square = _MEMORY * self._square + (1 - _MEMORY) * gradient**2
        size = np.sqrt(self._square)
        # Relative, so that neither the loss's scale nor rounding decides a direction.
        size += 1e-3 * size.mean() + 1e-300
        rate = self._rate * np.sqrt(1 - _MEMORY**self._n_steps) / (1 - _MOMENTUM**self._n_steps)
        return self.point.variables - rate * self._mean / size

    def step(self) -> None:
        trial, pull_back = self._evaluate(self._proposal())
        if trial.loss < self.point.loss:
            self._accept(trial, pull_back)
            self._rate = min(1.1 * self._rate, _LARGEST_RATE)
        else:
            self._mean = 0.0
            self._rate /= 2

    def _evaluate(self, variables: Array) -> tuple[Point, Callable[[float], Array]]:
        seen = []
        if self._reach < np.inf:
            start = self._data.start
            variables = np.clip(variables, start - self._reach, start + self._reach)

        def loss(variables: Array) -> Array:
            cost, components = self._data.evaluate(variables)
            penalty = self._penalty(components)
            seen.extend([getval(components), float(getval(cost)), float(getval(penalty))])
            # Bounded coefficients keep the squared gradient finite at any lam.
            return cost / (1 + self._lam) + self._lam / (1 + self._lam) * penalty

        pull_back, _ = make_vjp(loss)(variables)
        components, cost, penalty = seen
        return Point(variables, components, cost, penalty, cost + self._lam * penalty), pull_back

    def _accept(self, point: Point, pull_back: Callable[[float], Array]) -> None:
        self.point, self._gradient = point, None  # freed before the backward pass, the peak
        self._gradient = pull_back(1.0)
        self._data.commit()
