"""A low-rank copy of the moments of documents that are no longer at hand."""

from __future__ import annotations

from typing import NamedTuple

from .. import tensor
from ..arrays import Array
from .moments import Frame, Sketch


class TopicSummary(NamedTuple):
    """``E2 ~ F second F'`` and ``E3 ~ third(F, F, F)``. It answers like `moments.Documents`."""

    tokens: Array
    first: Array
    factor: Array
    second_core: Array
    third_core: Array

    @classmethod
    def of(cls, frame: Frame) -> TopicSummary:
        scale, basis, _, sketch = frame
        factor = basis / scale[:, None] ** 2
        return cls(sketch.tokens, sketch.first, factor, basis.T @ sketch.second, sketch.third)

    def totals(self) -> tuple[Array, Array]:
        return self.tokens, self.first

    def second(self, basis: Array) -> Array:
        return self.factor @ (self.second_core @ (self.factor.T @ basis))

    def sketch(self, basis: Array) -> tuple[Sketch, None]:
        third = tensor.transform(self.third_core, self.factor.T @ basis)
        return Sketch(self.tokens, self.first, self.second(basis), third), None
