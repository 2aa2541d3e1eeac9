"""What a mixture's fit knows of its rows."""

from __future__ import annotations

from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from ..._data.rows import DownweightedRows, JoinedRows, Rows
from ..._linalg.arrays import Array
from ..._protocol.parameters import Parameters
from ..._protocol.solver import Data
from .cells import Cells
from .expectation import Clusters
from .moments import GaussianSubspace
from .points import Points
from .screening import MixtureScreening
from .shrinkage import Shrinkage


@dataclass(frozen=True, kw_only=True)
class MixtureData(Data):
    screening: MixtureScreening
    lightened: DownweightedRows  # of the rows of this call
    points: Rows  # of `Points`, and a stream's cells
    moments: Rows  # of `Points`, and a stream's summary: what the moments read
    count: float  # the weight of the rows that were kept
    variance: float  # the mean over the columns
    width: float  # the observed cells of a row, on average
    has_gaps: bool  # whether ``moments`` has taken some for the centre, and so gives only a start
    carried: Clusters | None = None  # around the centre: a stream's rows that are gone
    shrinkage: Shrinkage | None = None  # as an earlier run of EM chose it
    subspace: GaussianSubspace | None = None
    signal: Array | None = None  # each direction's, in units of the noise
    has_clear_signal: bool = True
    starts: tuple[Parameters, ...] = ()  # for EM, beside the moments' answer

    @property
    def centre(self) -> Array:
        return self.screening.centre

    @property
    def cells(self) -> Cells | None:
        return self.carried and self.carried.cells()

    def centred(self, parameters: Parameters) -> Parameters:
        return parameters.replace(components=parameters.components - self.centre)

    @property
    def floor(self) -> float:
        """The least variance. Rows equal but for rounding have no scale to take one from."""
        return max(1e-10 * self.variance, 1e-24 * np.mean(self.centre**2)) or 1e-12


def _n_observed(points: Points) -> float:
    return float(np.sum(points.weights * points.over_cells(np.ones((1, points.n_features)))))


def sample(
    screening: MixtureScreening, given: Rows, carried: Clusters | None = None
) -> MixtureData:
    """``given`` are the rows of this call, before screening."""
    points, cut = screening.points, screening.cut
    if carried is not None:
        carried = carried._replace(means=carried.means - screening.centre)
        points = JoinedRows(points, carried.cells().points())
    count, _, square = points.sum(methodcaller("totals"))
    width = points.sum(_n_observed) / count if screening.has_gaps else len(screening.centre)
    return MixtureData(
        rows=screening.rows,
        n_samples=screening.n_rows,
        screening=screening,
        lightened=given.sum(cut.lightened) if cut.limit < np.inf else DownweightedRows(),
        points=points,
        moments=points,
        count=count,
        variance=square / count / width,
        width=width,
        has_gaps=screening.has_gaps,
        carried=carried,
    )
