"""Several regularizers at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._core.arrays import Array
from .._core.penalty import Context, Penalty, check_before_fit
from .._core.spaces import Space
from .._input.arguments import check_real, check_regularizer

# Tuned on the two reviews. A target leaves some components with few real rows, which a reward for
# extremes would capture.
_BESIDE_A_TARGET = 0.25


class Sum(BaseEstimator):
    """A weighted sum of regularizers.

    With ``lam="auto"``, each part is first scaled by the ``lam`` that it would get alone, so parts
    of any scale all act; beside seeds or a prior, the other parts get a quarter of theirs. With a
    float ``lam``, the sum is taken as it stands.

    Parameters
    ----------
    regularizers : list of (str, callable)
        Named parts. A search reaches them as ``regularizer__name`` and
        ``regularizer__name__parameter``. Parts that place components (seeds, priors) all claim
        the first places, in order.
    weights : list of float, or mapping from name to float, optional
        The parts' weights; 1 by default. Zero switches a part off.
    """

    def __init__(self, regularizers: Any, *, weights: Any = None) -> None:
        self.regularizers = regularizers
        self.weights = weights

    def _named(self) -> dict[str, Any]:
        """The parts by name; empty if malformed, since only fitting may raise for that."""
        try:
            return {name: part for name, part in self.regularizers if isinstance(name, str)}
        except (TypeError, ValueError):
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if ``deep``, also each part by name, and its own parameters."""
        parameters = super().get_params(deep=False)
        for name, part in self._named().items() if deep else ():
            parameters.setdefault(name, part)
            if isinstance(part, BaseEstimator):
                parameters |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Sum:
        """Set parameters, replace parts by name, or set the parts' own parameters."""
        self.regularizers = parameters.pop("regularizers", self.regularizers)
        named = self._named()
        if any(name in parameters for name in named):
            self.regularizers = [(name, parameters.pop(name, part)) for name, part in named.items()]
        return super().set_params(**parameters)

    def _terms(self) -> list[tuple[float, Any]]:
        named = self._named()
        if not named or len(named) != len(self.regularizers):
            raise ValueError("Sum takes a list of (name, regularizer) pairs with distinct names.")
        for name, part in named.items():
            if "__" in name or name in ("regularizers", "weights"):
                raise ValueError(f"The name {name!r} clashes with Sum's parameters. Rename it.")
            check_regularizer(part, f"Sum's part {name!r}")
        weights: Any = {} if self.weights is None else self.weights
        if isinstance(weights, Mapping) and set(weights) <= set(named):
            weights = [weights.get(name, 1.0) for name in named]
        if np.shape(weights) != (len(named),):
            raise ValueError(f"Sum needs a weight for each of {list(named)}; got {self.weights!r}.")
        checked = [check_real(weight, "Each of Sum's weights") for weight in weights]
        return list(zip(checked, named.values(), strict=True))

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        """Let each part check its parameters. The estimator calls this."""
        for _, part in self._terms():
            check_before_fit(part, shape, feature_names, space)

    def __call__(self, components: Array) -> Array:
        """The weighted sum of the parts' penalties."""
        return sum(weight * part(components) for weight, part in self._terms())

    def summarize(self, X: Any, sample_weight: Array, feature_names: Array | None) -> Any:
        """The parts' summaries of one block of rows."""
        hooks = (getattr(part, "summarize", None) for _, part in self._terms())
        return tuple(hook and hook(X, sample_weight, feature_names) for hook in hooks)

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        terms = self._terms()
        scaled = []
        for (weight, part), name, summary in zip(
            terms, self._named(), context.summary or [None] * len(terms), strict=True
        ):
            penalty = context.bind(part, summary=summary)
            assert penalty.auto_lam is not None
            if context.lam_is_auto and np.isinf(penalty.auto_lam):
                context.warn(
                    f"Sum's part {name!r} has no gradient at the plain fit; it was skipped."
                )
            elif weight > 0:
                scaled.append((weight * (penalty.auto_lam if context.lam_is_auto else 1), penalty))
        costs = [(weight, part.match_cost) for weight, part in scaled if part.match_cost]
        if costs and context.lam_is_auto:
            scaled = [
                (w * (1 if part.match_cost else _BESIDE_A_TARGET), part) for w, part in scaled
            ]

        def match_cost(A: Array) -> Array:
            tables = [weight * np.asarray(cost(A)) for weight, cost in costs]
            total = np.zeros((max(map(len, tables)), len(A)))
            for table in tables:
                total[: len(table)] += table
            return total

        return Penalty(
            lambda A: sum((weight * part.value(A) for weight, part in scaled), 0.0),
            match_cost=match_cost if costs else None,
            auto_lam=1.0 if scaled else 0.0,
            cautious=all(part.cautious for _, part in scaled),
            component_names=next((p.component_names for _, p in scaled if p.component_names), None),
        )
