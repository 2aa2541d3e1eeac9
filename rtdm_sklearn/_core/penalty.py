"""The one protocol for regularizers. Only this file looks for their hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from autograd.tracer import getval
from scipy.optimize import linear_sum_assignment

from .arrays import Array
from .parameters import Parameters
from .probe import describe, gradient_at, guarded, probe
from .rows import Block, Rows
from .spaces import Scale, Space

# Tuned on the paper's tasks: rewards for extremes wreck a model not far above this many units.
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
    cautious : bool, default=False
        Set it for a penalty that rewards extremes. If a component then turns into another thing
        altogether, the fit starts again with the pseudo-rows held close. A penalty without an
        ``auto_lam`` is always treated so.
    """

    value: Callable[[Array], Array]
    _: KW_ONLY
    match_cost: Callable[[Array], Array] | None = None
    auto_lam: float | None = None
    component_names: Sequence[str] | None = None
    cautious: bool = False

    def order(self, components: Array) -> Array:
        """The order of the rows of ``components`` that has the least ``match_cost``."""
        size = len(components)
        if self.match_cost is None:
            return np.arange(size)
        cost = np.asarray(getval(self.match_cost(components)), dtype=float)
        fits = cost.ndim == 2 and cost.shape[1] == size and len(cost) <= size
        if not fits or not np.isfinite(cost).all():
            raise ValueError(
                f"The regularizer's match_cost must return finite numbers in {size} columns and "
                f"at most {size} rows; it returned shape {cost.shape}."
            )
        return assign(cost)


@dataclass(frozen=True)
class Context:
    """What a regularizer's ``bind`` method may know of the fit. The estimator makes it.

    Attributes
    ----------
    kind : {"topics", "mixture"}
        "topics" if ``space`` is a simplex, and "mixture" otherwise.
    space : Simplex or Real
        Where the components lie; see :mod:`rtdm_sklearn.base`.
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
    space: Space
    feature_names: Array | None
    n_samples: float
    n_pseudo: float
    components: Array
    summary: Any
    lam_is_auto: bool
    _rows: Rows = field(repr=False)
    _plain: Parameters = field(repr=False)
    _scale: Callable[[Parameters], Scale] = field(repr=False)
    _messages: list[str] = field(repr=False)

    def unit(self, penalty: Penalty | Callable[[Array], Array]) -> float:
        """A natural ``lam`` for a penalty, from its gradient at the plain fit.

        It is inversely proportional to the penalty's scale, and infinite if the gradient is
        zero. Penalties that pull towards a target suit several units; those that reward
        extremes suit a fraction of one.
        """
        if not isinstance(penalty, Penalty):
            penalty = Penalty(penalty)
        placed = self._plain.take(penalty.order(self.components))
        gradient = gradient_at(penalty.value, placed.components)
        return self.space.unit(gradient, placed, self._scale(placed), self.n_pseudo)

    def warn(self, message: str) -> None:
        """Add ``message`` to the one `RegularizerWarning` that the fit raises at its end."""
        self._messages.append(message)

    def sum_rows(self, function: Callable[[Any, Array], Any]) -> Any:
        """One pass over the real rows: the sum of ``function(X, sample_weight)`` over blocks.

        The function may run on a worker. It returns an array, or a tuple or dict of arrays. In a
        simplex, ``X`` is a CSR array. Under ``partial_fit``, the rows are a weighted sample.
        """
        return self._rows.sum(partial(_unpacked, function))

    def bind(self, regularizer: Any, *, summary: Any = None) -> Penalty:
        """Bind and check another regularizer, as a part of one's own.

        ``summary`` is what that regularizer finds in its own ``context.summary``. The penalty's
        ``auto_lam`` comes back set, and is infinite if it has no gradient.
        """
        name, context = describe(regularizer), replace(self, summary=summary)
        bound = regularizer.bind(context) if hasattr(regularizer, "bind") else Penalty(regularizer)
        if not isinstance(bound, Penalty):
            raise TypeError(f"{name}.bind must return a Penalty, not {type(bound).__name__}.")
        placed = self.components[bound.order(self.components)]
        probe(bound.value, placed, name, positive=self.space.nonnegative)
        unit, auto_lam = self.unit(bound), bound.auto_lam
        if auto_lam is None or np.isinf(unit):
            auto_lam = _CAUTIOUS_UNITS * unit
        if not auto_lam >= 0:
            raise ValueError(
                f"The auto_lam of {name} must not be negative or NaN; it is {auto_lam}."
            )
        cautious = bound.cautious or bound.auto_lam is None
        value = guarded(bound.value, name)
        return replace(bound, value=value, auto_lam=float(auto_lam), cautious=cautious)


def _unpacked(function: Callable[[Any, Array], Any], block: Block) -> Any:
    return function(block.values, block.weights) if len(block.weights) else None


def assign(cost: Array) -> Array:
    """The row order of least cost. Rows that no place claims follow, in their own order."""
    claimed = linear_sum_assignment(cost)[1]
    return np.concatenate([claimed, np.setdiff1d(np.arange(cost.shape[1]), claimed)])


def _summarize_block(regularizer: Any, names: Array | None, X: Any, weights: Array) -> Any:
    return regularizer.summarize(X, weights, names)


def summarize(regularizer: Any, feature_names: Array | None, rows: Rows) -> Any:
    """The regularizer's own sum over the real rows, if it asks for one."""
    if not hasattr(regularizer, "summarize"):
        return None
    return rows.sum(partial(_unpacked, partial(_summarize_block, regularizer, feature_names)))


def check_before_fit(
    regularizer: Any, shape: tuple[int, int], feature_names: Array | None, space: Space
) -> None:
    """Let a regularizer refuse components of this shape, before any work is done."""
    if hasattr(regularizer, "check_before_fit"):
        regularizer.check_before_fit(shape, feature_names, space)
