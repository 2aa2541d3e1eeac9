"""The screened rows of a Gaussian mixture's fit, and the statistics that its stages share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np

from ..._data.rows import DownweightedRows, JoinedRows, Rows
from ..._linalg.arrays import Array, convert_covariances, ratio
from ..._protocol.parameters import Parameters
from ..._protocol.solver import Data
from .columns import ColumnScales
from .expectation import Clusters
from .moments import GaussianSubspace
from .points import Points
from .screening import MixtureScreening
from .shrinkage import Shrinkage
from .subclusters import Subclusters

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class MixtureData(Data):
    screening: MixtureScreening
    downweighted_rows: DownweightedRows  # the outliers among the rows passed to this call
    points: Rows  # blocks of `Points`, and in a stream, one point for each cluster of ``past``
    moments: Rows  # what the moments are summed over: `Points`, or a stream's `CentralMoments`
    count: float  # the total weight of the rows, without the outliers
    variance: float  # the mean of the columns' variances
    mean_observed: float  # the mean number of observed entries in a row
    has_gaps: bool  # if so, the moments (with column means in the gaps) give only a start for EM
    columns: ColumnScales | None = None  # a spherical fit does not need these
    past: Clusters | None = None  # a summary of the rows that a stream has discarded, centred
    shrinkage: Shrinkage | None = None  # the covariance shrinkage that a stream last chose
    subspace: GaussianSubspace | None = None
    signal: Array | None = None  # the `signal_to_noise` of each direction of ``subspace``
    has_clear_signal: bool = True  # whether the leading direction stands out from the noise
    starts: tuple[Parameters, ...] = ()  # starts for EM that `initial_fit` has already found
    _cache: dict[Any, Any] = field(default_factory=dict)

    def cached(self, key: Any, compute: Callable[[], T]) -> T:
        """``compute()``, cached by ``key`` for all the models that are tried on these rows."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @property
    def centre(self) -> Array:
        return self.screening.centre

    @property
    def past_subclusters(self) -> Subclusters | None:
        return self.past and self.past.subclusters()

    def centred(self, parameters: Parameters) -> Parameters:
        return parameters.replace(components=parameters.components - self.centre)

    @property
    def floor(self) -> float:
        """The least variance allowed: a tiny share of the variance or of the squared mean."""
        return max(1e-10 * self.variance, 1e-24 * np.mean(self.centre**2)) or 1e-12

    @property
    def standardized(self) -> MixtureData:
        """The same rows, centred, with each column divided by its entry of ``columns.units``."""
        return self.cached("standardized", self._standardize)

    def _standardize(self) -> MixtureData:
        assert self.columns is not None
        factors = 1 / self.columns.units
        points = self.screening.points.map(methodcaller("scaled", factors))
        screening = self.screening._replace(points=points, centre=0 * self.centre)
        past = self.past and self.past.scaled(factors)
        points = JoinedRows(points, past.subclusters().points()) if past else points
        variance = points.sum(methodcaller("totals"))[2] / self.count / self.mean_observed
        return replace(
            self,
            screening=screening,
            points=points,
            moments=points,
            variance=variance,
            past=past,
            _cache={},
        )


def _column_squares(points: Points) -> Array:
    """(2, D) each column's observed weight, and its weighted sum of squares."""
    weights = points.weights[None]
    squares = points.power_sums(np.zeros((1, points.n_features)), weights)[1]
    return np.concatenate([points.sum_over_rows(weights) + 0 * squares, squares])


def _column_scales(
    screening: MixtureScreening, past: Clusters | None, count: float
) -> ColumnScales:
    """The `ColumnScales` of the screened rows together with a stream's ``past`` rows."""
    assert screening.spacing is not None
    n_observed, squares = screening.points.sum(_column_squares)
    if past is not None:
        within = convert_covariances(past.scatters, 2, len(squares)).sum(axis=0)
        n_observed, squares = (
            n_observed + past.counts.sum(),
            squares + within + past.counts @ past.means**2,
        )
    variances = ratio(np.maximum(squares, 0), n_observed)
    return ColumnScales.of(variances, screening.spacing, screening.centre, count)


def _count_observed(points: Points) -> float:
    """The weighted number of entries that are not gaps."""
    return float(np.sum(points.weights * points.sum_over_columns(np.ones((1, points.n_features)))))


def make_data(
    screening: MixtureScreening, call_rows: Rows, past: Clusters | None = None
) -> MixtureData:
    """``call_rows`` are the rows passed to this ``fit`` or ``partial_fit``, before screening."""
    points, rule = screening.points, screening.rule
    if past is not None:
        past = past._replace(means=past.means - screening.centre)
        points = JoinedRows(points, past.subclusters().points())
    count, _, square = points.sum(methodcaller("totals"))
    width = points.sum(_count_observed) / count if screening.has_gaps else len(screening.centre)
    return MixtureData(
        rows=screening.rows,
        n_samples=screening.n_rows,
        screening=screening,
        downweighted_rows=call_rows.sum(rule.outliers)
        if screening.has_far_rows
        else DownweightedRows(),
        points=points,
        moments=points,
        count=count,
        variance=square / count / width,
        mean_observed=width,
        has_gaps=screening.has_gaps,
        columns=None if screening.spacing is None else _column_scales(screening, past, count),
        past=past,
    )
