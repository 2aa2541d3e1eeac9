"""The one protocol for regularizers. `resolve` is the only code that looks for their hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from autograd.tracer import getval
from scipy.optimize import linear_sum_assignment

from ..exceptions import RegularizerWarning
from .arrays import Array
from .probe import describe, gradient_at, guarded, probe
from .protocols import Estimate, Model
from .rows import Block, Rows

# Penalties that reward extremes wreck a model not far above this many units.
_CAUTIOUS_UNITS = 0.25


@dataclass(frozen=True)
class Penalty:
    """A regularizer bound to one fit: what a regularizer's ``bind`` method returns.

    Parameters
    ----------
    value : callable
        Maps components of shape (n_components, n_features) to a scalar that autograd can
        differentiate. Smaller is better.
    match_cost : callable, optional
        ``match_cost(A)[i, j]`` is the cost of putting row ``j`` of ``A`` in place ``i``. It may
        have fewer rows than ``A``; the other places cost nothing.
    auto_lam : float, optional
        The value of ``lam="auto"``. By default, a quarter of ``context.unit(penalty)``.
    component_names : sequence of str, optional
        Names for the first components.
    """

    value: Callable[[Array], Array]
    _: KW_ONLY
    match_cost: Callable[[Array], Array] | None = None
    auto_lam: float | None = None
    component_names: Sequence[str] | None = None
    # Whether to rein the pseudo-rows in if a component turns into another thing altogether.
    _cautious: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Context:
    """What a regularizer's ``bind`` method may know of the fit. The estimator makes it.

    Attributes
    ----------
    kind : {"topics", "mixture"}
        The model being fitted.
    feature_names : ndarray of str or None
        The columns' names, if known.
    n_samples : float
        The number of real rows (the sum of their weights).
    n_pseudo : float
        The number of rows that the pseudo-data stand for.
    components : ndarray of shape (n_components, n_features)
        The plain fit, heaviest component first.
    summary : ndarray or None
        The sum of the regularizer's ``summarize`` over the real rows; under ``partial_fit``, over a
        weighted sample of them.
    lam_is_auto : bool
        Whether the estimator will use the penalty's ``auto_lam``.
    """

    kind: str
    feature_names: Array | None
    n_samples: float
    n_pseudo: float
    components: Array
    summary: Any
    lam_is_auto: bool
    _model: Model = field(repr=False)
    _plain: Estimate = field(repr=False)

    def unit(self, penalty: Penalty | Callable[[Array], Array]) -> float:
        """A natural ``lam`` for a penalty, from its gradient at the plain fit.

        It is inversely proportional to the penalty's scale, and infinite if the gradient is
        zero. Penalties that pull towards a target suit several units; those that reward
        extremes suit a fraction of one.
        """
        if not isinstance(penalty, Penalty):
            penalty = Penalty(penalty)
        placed = self._plain.take(placement(penalty, self.components))
        gradient = gradient_at(penalty.value, placed.components)
        return self._model.unit(gradient, placed, self.n_pseudo)

    def warn(self, message: str) -> None:
        """Add ``message`` to the one `RegularizerWarning` that the fit raises at its end."""
        self._model.notes.append(RegularizerWarning(message))


def assign(cost: Array) -> Array:
    """The row order of least cost. Rows that no place claims follow, in their own order."""
    claimed = linear_sum_assignment(cost)[1]
    return np.concatenate([claimed, np.setdiff1d(np.arange(cost.shape[1]), claimed)])


def placement(penalty: Penalty, components: Array) -> Array:
    """The order of ``components`` that the penalty asks for."""
    size = len(components)
    if penalty.match_cost is None:
        return np.arange(size)
    cost = np.asarray(getval(penalty.match_cost(components)), dtype=float)
    if cost.ndim != 2 or cost.shape[1] != size or len(cost) > size or not np.isfinite(cost).all():
        raise ValueError(
            f"The regularizer's match_cost must return finite numbers in {size} columns and at "
            f"most {size} rows; it returned shape {cost.shape}."
        )
    return assign(cost)


def summarize_block(regularizer: Any, feature_names: Array | None, block: Block) -> Any:
    hook = getattr(regularizer, "summarize", None)
    if hook is None or len(block.weights) == 0:
        return None
    return hook(block.values, block.weights, feature_names)


def summarize(regularizer: Any, feature_names: Array | None, rows: Rows) -> Any:
    """The regularizer's own sum over the real rows, if it asks for one."""
    if not hasattr(regularizer, "summarize"):
        return None
    return rows.sum(partial(summarize_block, regularizer, feature_names))


def resolve(regularizer: Any, context: Context) -> Penalty:
    """Bind and check a regularizer. ``auto_lam`` comes back set: infinite if it cannot act."""
    name = describe(regularizer)
    penalty = regularizer.bind(context) if hasattr(regularizer, "bind") else Penalty(regularizer)
    if not isinstance(penalty, Penalty):
        raise TypeError(f"{name}.bind must return a Penalty, not {type(penalty).__name__}.")
    placed = context.components[placement(penalty, context.components)]
    probe(penalty.value, placed, name, positive=context.kind == "topics")
    unit, auto_lam = context.unit(penalty), penalty.auto_lam
    if auto_lam is None or np.isinf(unit):
        auto_lam = _CAUTIOUS_UNITS * unit
    if not auto_lam >= 0:
        raise ValueError(f"The auto_lam of {name} must not be negative or NaN; it is {auto_lam}.")
    cautious = penalty._cautious or penalty.auto_lam is None
    value = guarded(penalty.value, name)
    return replace(penalty, value=value, auto_lam=float(auto_lam), _cautious=cautious)
