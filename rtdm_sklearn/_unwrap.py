"""Finding the model inside a search, a pipeline or a `TextTopicModel`."""

from __future__ import annotations

from typing import Any, NamedTuple

from ._core.arrays import Array


class Unwrapped(NamedTuple):
    estimator: Any
    # The fitted transformers that come before it.
    steps: list[Any]

    def prepare(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X

    @property
    def feature_names(self) -> Array | None:
        own = getattr(self.estimator, "feature_names_in_", None)
        names = getattr(self.estimator, "_feature_names", own)
        if names is None and any(hasattr(step, "vocabulary_") for step in self.steps):
            for step in self.steps:
                names = step.get_feature_names_out(names)
        return names


def unwrap(model: Any) -> Unwrapped:
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if hasattr(model, "vectorizer_"):
        return Unwrapped(model.model_, [model.vectorizer_])
    if hasattr(model, "steps"):
        inner = unwrap(model.steps[-1][1])
        before = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        return Unwrapped(inner.estimator, before + inner.steps)
    return Unwrapped(model, [])
