"""The record of the rows that a fit gave less than their weight."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .arrays import Array


@dataclass(frozen=True)
class Lightened:
    """Adding the records of consecutive blocks numbers their rows through."""

    n_rows: int = 0
    rows: Array = field(default_factory=lambda: np.empty(0, np.intp))
    kept: Array = field(default_factory=lambda: np.empty(0))  # the share of its weight, of each
    lost_weight: float = 0.0

    @classmethod
    def of(cls, weights: Array, kept: Array) -> Lightened:
        rows = np.flatnonzero((kept < 1) & (weights > 0))
        return cls(len(weights), rows, kept[rows], float(weights @ (1 - kept)))

    def __add__(self, later: Lightened) -> Lightened:
        return Lightened(
            self.n_rows + later.n_rows,
            np.r_[self.rows, self.n_rows + later.rows],
            np.r_[self.kept, later.kept],
            self.lost_weight + later.lost_weight,
        )

    def as_attribute(self) -> dict[str, Array]:
        return {"rows": self.rows, "row_weights": self.kept}
