"""Adam (Kingma and Ba, 2015) with an adaptive learning rate, which optimises the pseudo-data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from autograd import make_vjp
from autograd.tracer import getval

from .._linalg.arrays import Array
from .._protocol.parameters import NotIdentified
from .._protocol.solver import PseudoRows

# Tuned on the paper's tasks and the benchmark corpora: Adam's learning rate, and the value to which
# rejected steps may lower it before the search gives up.
_RATE = 0.3
_SMALLEST_RATE = 1e-4
# Tuned on the same: Adam's beta1, the decay factor of the running sum of gradients.
_MOMENTUM = 0.8
# Tuned on the same: Adam's beta2, the decay factor of the running sum of squared gradients.
_SQUARE_DECAY = 0.95
# Fixed, as documented under tol: the accepted steps between two checks of the components' movement.
_CONVERGENCE_WINDOW = 4


class Iterate(NamedTuple):
    """One value of the pseudo-data's variables, with the components and loss that it gives."""

    variables: Array
    components: Array
    cost: float
    penalty: float
    loss: float


def _squared_norm(difference: Array) -> float:
    return float(np.vdot(difference, difference))


class ConvergenceCheck:
    """Detects that the components have stopped moving, which happens long before the loss stops.

    They have converged when their squared movement over the last few steps is less than ``share``
    times their squared distance from ``origin``.
    """

    def __init__(self, origin: Array, share: float, start: Array) -> None:
        self._origin, self._share, self._window_start, self._n_kept = origin, share, start, 0

    def has_converged(self, components: Array) -> bool:
        """Call this with the new components after each accepted step."""
        self._n_kept += 1
        if self._n_kept % _CONVERGENCE_WINDOW:
            return False
        recent, self._window_start = _squared_norm(components - self._window_start), components
        return recent < self._share * _squared_norm(components - self._origin)


class Adam:
    """Minimises ``cost + lam * penalty`` over the variables of the pseudo-data.

    A step is rejected, and the learning rate halved, if it does not lower the loss or if ``allows``
    refuses its components.
    """

    def __init__(
        self,
        penalty: Callable[[Array], Array],
        lam: float,
        allows: Callable[[Array], bool],
    ) -> None:
        self._penalty, self._lam, self._allows = penalty, lam, allows
        self._rate = _RATE
        self._gradient_sum: Array = 0.0
        self._squared_gradient_sum: Array = 0.0
        self._gradient: Array = None
        self._n_steps = 0

    @property
    def stalled(self) -> bool:
        """Whether rejected steps have driven the learning rate below its minimum."""
        return self._rate < _SMALLEST_RATE

    def begin(self, data: PseudoRows, variables: Array) -> None:
        """Continue from ``variables``. Re-evaluate the loss, as ``data`` may have changed."""
        self._data = data
        self._rate = max(self._rate, 10 * _SMALLEST_RATE)
        self._accept(*self._evaluate(variables))

    def _proposal(self) -> Array:
        """Update Adam's running sums, and return the variables after one step."""
        self._n_steps += 1
        gradient = self._gradient
        self._gradient_sum *= _MOMENTUM
        self._gradient_sum += gradient
        self._squared_gradient_sum *= _SQUARE_DECAY
        self._squared_gradient_sum += gradient**2
        move = np.sqrt(self._squared_gradient_sum)
        # Adam's epsilon is relative to the mean gradient size. The step is then independent of the
        # loss's scale, and a gradient that is only rounding error moves nothing.
        move += 1e-3 * move.mean() + 1e-300
        np.divide(self._gradient_sum, move, out=move)
        # Adam's bias correction: divide each decayed sum by the sum of its decay weights.
        n_terms = [(1 - decay**self._n_steps) / (1 - decay) for decay in (_MOMENTUM, _SQUARE_DECAY)]
        move *= -self._rate * np.sqrt(n_terms[1]) / n_terms[0]
        move += self.point.variables
        return move

    def step(self) -> bool:
        """Try one step, and return whether it was accepted."""
        try:
            trial, gradient = self._evaluate(self._proposal())
        except NotIdentified:  # the step made the moments degenerate, so reject it
            trial = None
        if trial is not None and trial.loss < self.point.loss and self._allows(trial.components):
            self._accept(trial, gradient)
            self._rate = min(1.1 * self._rate, _RATE)
            return True
        self._gradient_sum = 0.0
        self._rate /= 2
        return False

    def _evaluate(self, variables: Array) -> tuple[Iterate, Callable[[], Array]]:
        """The loss at ``variables``, and a function that computes its gradient on demand."""
        lam, found = self._lam, []

        def loss(variables: Array) -> Array:
            cost, components = self._data.evaluate(variables)
            penalty = self._penalty(components)
            found.extend([getval(components), float(getval(cost)), float(getval(penalty))])
            # Dividing the loss by 1 + lam keeps the squared gradient from overflowing at a huge
            # lam.
            return cost * (1 / (1 + lam)) + penalty * (lam / (1 + lam))

        pull_back = make_vjp(loss)(variables)[0]
        components, cost, penalty = found
        point = Iterate(variables, components, cost, penalty, cost + lam * penalty)
        return point, partial(pull_back, 1.0)

    def _accept(self, point: Iterate, gradient: Callable[[], Array]) -> None:
        """Move to ``point``, compute its gradient, and keep its decomposition as a warm start."""
        # Free the old gradient first, because memory use peaks during the backward pass.
        self.point, self._gradient = point, None
        self._gradient = gradient()
        self._data.commit()
