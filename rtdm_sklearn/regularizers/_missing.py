"""What a loaded model holds in place of its owner's callable."""

from __future__ import annotations

from typing import NoReturn

from .._backend.arrays import Array
from ._base import Regularizer


class MissingCallable(Regularizer):
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, components: Array) -> NoReturn:
        raise ValueError(
            f"The regularizer {self.name} is your own callable, which a saved file does not hold. "
            "To refit, give it to the loaded model again, with set_params(regularizer=...)."
        )

    def _check(self, shape: tuple[int, int], feature_names: Array | None, kind: str) -> None:
        self(None)
