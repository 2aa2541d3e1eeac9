"""What a loaded model holds in place of its owner's callable."""

from __future__ import annotations

from typing import NoReturn

from sklearn.base import BaseEstimator

from .._core.arrays import Array
from .._core.spaces import Space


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
