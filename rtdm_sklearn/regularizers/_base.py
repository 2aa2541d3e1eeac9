"""What the built-in regularizers share."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from autograd.tracer import getval
from sklearn.base import BaseEstimator

from .._backend.arrays import Array
from .._backend.penalty import Context, Penalty, placement
from .._backend.rows import Rows
from ..exceptions import RegularizerWarning


class Setting(NamedTuple):
    """The part of a `Context` that also exists when a regularizer is called directly."""

    kind: str
    feature_names: Array | None
    components: Array
    rows: Rows | None
    warn: Callable[[str], None]


def _warn_now(message: str) -> None:
    warnings.warn(message, RegularizerWarning, stacklevel=2)


class Regularizer(BaseEstimator):
    """A built-in regularizer: one that can be checked, saved and searched."""

    def _check(self, shape: tuple[int, int], feature_names: Array | None, kind: str) -> None:
        """Raise if the parameters do not suit components of this shape. Runs before any work."""


class SimpleRegularizer(Regularizer, ABC):
    """A regularizer with one formula, which serves both ``bind`` and direct calls."""

    @abstractmethod
    def _penalty(self, setting: Setting) -> Penalty: ...

    @abstractmethod
    def _auto_lam(self, context: Context, penalty: Penalty) -> float: ...

    def __call__(self, components: Array) -> Array:
        """The penalty of ``components``, read as topics if their rows are distributions."""
        plain = np.asarray(getval(components), dtype=float)
        components = plain if getval(components) is components else components
        topics = plain.min() >= 0 and np.allclose(plain.sum(axis=1), 1, atol=1e-2)
        kind = "topics" if topics else "mixture"
        penalty = self._penalty(Setting(kind, None, plain, None, _warn_now))
        return penalty.value(components[placement(penalty, plain)])

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        self._check(context.components.shape, context.feature_names, context.kind)
        penalty = self._penalty(
            Setting(
                context.kind,
                context.feature_names,
                context.components,
                context._model.rows,
                context.warn,
            )
        )
        return replace(penalty, auto_lam=self._auto_lam(context, penalty))


def check_ahead(regularizer: Any, shape: tuple[int, int], names: Array | None, kind: str) -> None:
    if isinstance(regularizer, Regularizer):
        regularizer._check(shape, names, kind)


def require_topics(regularizer: Regularizer, kind: str) -> None:
    if kind != "topics":
        raise ValueError(
            f"{type(regularizer).__name__} applies to word distributions, so it needs "
            "RegularizedTensorLDA. For a mixture, use GaussianPrior, Transfer or AntiCorrelation."
        )
