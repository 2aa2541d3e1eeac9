"""What a mixture's fit knows of its rows."""

from __future__ import annotations

from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.parameters import Parameters
from ..._core.rows import JoinedRows, Rows
from ..._core.screened import Lightened
from ..._core.solver import Data
from .cells import Cells
from .moments import Subspace
from .screening import Screening


@dataclass(frozen=True, kw_only=True)
class Sample(Data):
    screening: Screening
    lightened: Lightened  # of the rows of this call
    points: Rows  # of `Points`, and a stream's cells: what the likelihood reads
    moments: Rows  # of `Points`, and a stream's summary: what the moments read
    count: float  # the weight of the rows that were kept
    variance: float  # the mean over the columns
    carried: Cells | None = None  # around the centre: a stream's rows that are gone
    # For other shapes than spheres: those cells with their scatter, and the last shrinkage.
    carried_shapes: Any = None
    subspace: Subspace | None = None
    signal: Array | None = None  # each direction's, in units of the noise
    has_clear_signal: bool = True
    by_likelihood: Parameters | None = None  # if the moments' fit had to be compared with it

    @property
    def centre(self) -> Array:
        return self.screening.centre

    def centred(self, parameters: Parameters) -> Parameters:
        return parameters.replace(components=parameters.components - self.centre)

    @property
    def floor(self) -> float:
        """The least variance. Rows equal but for rounding have no scale to take one from."""
        return max(1e-10 * self.variance, 1e-24 * np.mean(self.centre**2)) or 1e-12


def sample(screening: Screening, given: Rows, carried: Cells | None = None) -> Sample:
    """``given`` are the rows of this call, before screening."""
    points, cut = screening.points, screening.cut
    if carried is not None:
        carried = carried.moved(-screening.centre)
        points = JoinedRows(points, carried.points())
    count, _, square = points.sum(methodcaller("totals"))
    return Sample(
        rows=screening.rows,
        n_samples=screening.n_rows,
        screening=screening,
        lightened=given.sum(cut.lightened) if cut.limit < np.inf else Lightened(),
        points=points,
        moments=points,
        count=count,
        variance=square / count / len(screening.centre),
        carried=carried,
    )
