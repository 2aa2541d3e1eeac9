"""What a mixture's fit knows of its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.parameters import Parameters
from ..._core.rows import Rows
from ..._core.solver import Data
from .moments import Subspace
from .screening import Screening


@dataclass(frozen=True, kw_only=True)
class Sample(Data):
    screening: Screening
    moments: Rows  # of `Points`, and a stream's summary: what the moments read
    count: float  # the weight of the rows that were kept
    variance: float  # the mean over the columns
    subspace: Subspace | None = None
    has_clear_signal: bool = True
    by_likelihood: Parameters | None = None  # if the moments' fit had to be compared with it

    @property
    def points(self) -> Rows:
        """What the likelihood reads."""
        return self.screening.points

    @property
    def centre(self) -> Array:
        return self.screening.centre

    @property
    def floor(self) -> float:
        """The least variance. Rows equal but for rounding have no scale to take one from."""
        return max(1e-10 * self.variance, 1e-24 * np.mean(self.centre**2)) or 1e-12
