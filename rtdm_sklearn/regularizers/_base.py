"""What the built-in regularizers share."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from autograd.tracer import getval
from sklearn.base import BaseEstimator

from .._linalg.arrays import Array
from .._protocol.penalty import Context, Penalty
from .._protocol.spaces import Real, Simplex, Space
from ..exceptions import RegularizerWarning


class Inputs(NamedTuple):
    """The part of a `Context` that also exists when a regularizer is called directly."""

    space: Space
    feature_names: Array | None
    components: Array
    warn: Callable[[str], None]


def _warn_now(message: str) -> None:
    warnings.warn(message, RegularizerWarning, stacklevel=2)


class SimpleRegularizer(BaseEstimator, ABC):
    """A regularizer with one formula, which serves both ``bind`` and direct calls."""

    @abstractmethod
    def _penalty(self, inputs: Inputs) -> Penalty: ...

    def _auto_lam(self, context: Context, penalty: Penalty) -> float | None:
        """None suits a penalty with a target, which the data weigh."""
        return None

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        """Raise if the parameters do not suit such components. The estimator calls this."""

    def __call__(self, components: Array) -> Array:
        """The penalty of ``components``, read as topics if their rows are distributions."""
        plain = np.asarray(getval(components), dtype=float)
        components = plain if getval(components) is components else components
        # Outside a fit, there is no model to say where they lie.
        on_simplex = plain.min() >= 0 and np.allclose(plain.sum(axis=1), 1, atol=1e-2)
        space = Simplex() if on_simplex else Real()
        penalty = self._penalty(Inputs(space, None, plain, _warn_now))
        return penalty.value(components[penalty.order(plain)])

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        space, names, components = context.space, context.feature_names, context.components
        self.check_before_fit(components.shape, names, space)
        penalty = self._penalty(Inputs(space, names, components, context.warn))
        return replace(penalty, auto_lam=self._auto_lam(context, penalty))


def column_totals(X: Array, weights: Array) -> Array:
    return weights @ X


def require_simplex(regularizer: Any, space: Space) -> None:
    if not space.of_words:
        raise ValueError(
            f"{type(regularizer).__name__} applies to word distributions, so it needs "
            "RegularizedTensorLDA or another model of counts. Otherwise, use Transfer, "
            "AntiCorrelation or, for a mixture, GaussianPrior."
        )


class MissingCallable(BaseEstimator):
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, components: Array) -> NoReturn:
        raise ValueError(
            f"The regularizer {self.name} is your own callable, which a saved file does not hold. "
            "To refit, give it to the loaded model again, with set_params(regularizer=...)."
        )

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        self(None)
