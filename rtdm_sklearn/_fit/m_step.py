"""The penalty in the M-step of EM, which makes EM a search for the posterior mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from autograd import make_vjp
from autograd.tracer import getval
from scipy.optimize import minimize

from .._data.rows import Block
from .._linalg.arrays import Array
from .._protocol.parameters import Parameters
from .._protocol.spaces import MStepLoss, Scale, Space
from .result import Step

# Fixed: the most evaluations by L-BFGS in one M-step. The next round of EM goes on from there.
_MAX_EVALUATIONS = 25
# Fixed: L-BFGS also stops once a step gains less than this share of its total gain in this M-step,
# or of one nat if that is more.
_TOLERANCE = 0.01
# Fixed, to bound time and memory: the earlier steps that L-BFGS keeps, each as two K x D arrays.
_MEMORY = 4


class Objective(NamedTuple):
    """The loss ``cost + lam * penalty``, for pseudo-data that weigh ``n_pseudo`` rows."""

    penalty: Callable[[Array], Array]
    lam: float
    n_pseudo: float

    def prior_weight(self, n_samples: float) -> float:
        """The factor that turns the penalty into a negative log-prior with the same effect.

        With N real and T pseudo-rows, a component moves by T / (N + T) of the pseudo-rows' move. So
        a small move costs (N + T)^2 / (N T) times what it costs in the real rows' log-likelihood.
        """
        return self.lam * n_samples * self.n_pseudo / (n_samples + self.n_pseudo) ** 2


class PenalizedStep:
    """Minimises the log-likelihood lost from an M-step's result, plus ``weight`` times the penalty.

    ``masses`` are the observations that targets have added to each component. If ``acts_once``,
    EM applies this to its last M-step alone.
    """

    def __init__(
        self,
        space: Space,
        penalty: Callable[[Array], Array],
        weight: float,
        masses: Array = 0.0,
        acts_once: bool = False,
    ) -> None:
        self.penalty, self.weight, self.acts_once = penalty, weight, acts_once
        self._space, self._masses = space, masses
        self._last: tuple[MStepLoss, Array, Array] | None = None
        self.values: list[tuple[float, float]] = []  # each step's nats lost, and its penalty

    def loss(self, parameters: Parameters, scale: Scale) -> MStepLoss:
        counts = scale.n_samples * scale.row_size * parameters.weights + self._masses
        return self._space.m_step_loss(parameters.components, counts, scale)

    def __call__(self, parameters: Parameters, scale: Scale) -> Parameters:
        loss, shape = self.loss(parameters, scale), parameters.components.shape
        tried = list[tuple[Array, ...]]()  # the best point so far

        def total(variables: Array) -> Array:
            lost, components = loss.evaluate(variables)
            penalty = self.penalty(components)
            value = lost + self.weight * penalty
            is_allowed = np.isfinite(getval(value)) and scale.allows(getval(components))
            found = getval(value) if is_allowed else np.inf
            tried.append((found, *map(getval, (variables, components, lost, penalty))))
            tried[:] = [min(tried, key=lambda each: each[0])]
            return value if is_allowed else np.inf + 0 * lost

        starts = [np.zeros(shape)]
        if self._last is not None:
            # Also try the previous round's offsets from the M-step's result, a good start for a
            # weak penalty, and the previous round's components, a good start for a strong one.
            starts += [self._last[1], loss.variables_at(self._last[2])]
        first = min(map(total, starts))

        def with_gradient(flat: Array) -> tuple[float, Array]:
            pull_back, value = make_vjp(total)(flat.reshape(shape).copy())
            if not np.isfinite(value):  # a finite rise makes the line search step back
                return float(flat @ flat) + 1, 2 * flat
            return value - first, pull_back(1.0).ravel()

        options = {"maxfun": _MAX_EVALUATIONS, "ftol": _TOLERANCE, "gtol": 0, "maxcor": _MEMORY}
        minimize(with_gradient, tried[0][1].ravel(), jac=True, method="L-BFGS-B", options=options)
        _, variables, components, lost, penalty = tried[0]
        self._last = loss, variables, components
        self.values.append((float(lost), float(penalty)))
        return parameters.replace(components=components)

    def history(self, lam: float) -> list[Step]:
        """The steps in the units of the loop's loss, for ``history_``."""
        costs = [(lost * lam / self.weight, penalty) for lost, penalty in self.values]
        return [Step(cost + lam * penalty, cost, penalty) for cost, penalty in costs]

    def as_rows(self, weights: Array, scale: Scale, n_pseudo: float) -> Block:
        """A pseudo-row for each component that would cause the last move, for ``pseudo_data_``."""
        assert self._last is not None
        loss, variables, _ = self._last
        rows = loss.evaluate(variables * (scale.n_samples + n_pseudo) / n_pseudo)[1]
        return Block(*self._space.pseudo_rows(rows, n_pseudo * scale.row_size * weights))
