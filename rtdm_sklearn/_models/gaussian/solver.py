"""The stages of a Gaussian mixture's fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Array, normalize, ratio
from ..._core.evidence import Pull, shrink
from ..._core.parameters import NotIdentified, Parameters
from ..._core.result import Result
from ..._core.rows import Block, Rows
from ..._core.solver import MomentFit, Notes, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Folded, Stream, Summary, Update
from ...exceptions import IdentifiabilityWarning
from . import streams
from .cells import Cells
from .data import Sample, sample
from .density import Statistics, count_parameters, expect, maximize, mixture_parameters
from .moments import find_subspace, signal_to_noise
from .pseudo import PseudoPoints
from .screening import outlier_notes, screen
from .splitting import merge, split
from .summary import CentralMoments

if TYPE_CHECKING:
    from .model import MixtureModel

# Fixed: the most rounds that fit variances and weights alone, and the change that ends them.
_CALIBRATION_ROUNDS = 10
_CALIBRATED = 0.02
# Fixed: EM without moments ends after this many rounds, or at this gain in nats a row.
_LIKELIHOOD_ROUNDS = 100
_SETTLED = 1e-4
# Tuned on planted data and the paper's figure 1, in units of the largest eigenvalue that noise
# alone would give. Under a weak signal, EM's fit wins by this many nats for each parameter.
_WEAK_SIGNAL = 2.0
_CLEAR_SIGNAL = 3.0
_DECISIVE_GAIN = 0.25
# Tuned on pendigits and mnist5k: rows per component below which third moments are noisy, and
# features per component from which a start within the basis costs only a few rounds of EM.
_FEW_ROWS = 100.5
_MANY_FEATURES = 10
# Tuned on planted data: a penalty may spend this share of the plain fit's lead over one cluster,
# or this many nats a row.
_BUDGET = 0.25


def _expect(data: Sample, parameters: Parameters, with_sums: bool = False) -> Statistics:
    return data.points.sum(partial(expect, data.centred(parameters), with_sums))


def _maximize(
    data: Sample, parameters: Parameters, statistics: Statistics, pulled: Array | None = None
) -> Parameters:
    result = maximize(data.centred(parameters), statistics, data.floor, pulled)
    if statistics.sums is None:
        return result.replace(components=parameters.components)
    return result.replace(components=result.components + data.centre)


def _from_cells(data: Sample, cells: Cells, pooled: bool = True) -> Parameters:
    means, counts, squares = cells
    usual = squares.sum() / data.count if pooled else np.median(ratio(squares, counts))
    variances = np.full(len(means), usual) if pooled else (squares + usual) / (counts + 1)
    variances = np.maximum(variances / means.shape[1], data.floor)
    return mixture_parameters(means + data.centre, normalize(counts + 1e-9 * data.count), variances)


def _cells(data: Sample, n_components: int, basis: Array | None = None) -> Cells:
    """A start for EM, from the rows or from their coordinates in ``basis``."""
    points, carried = data.screening.points, data.carried
    if basis is not None:
        points = points.map(methodcaller("within", basis))
    cells = split(points, len(data.centre) if basis is None else basis.shape[1], n_components)
    if basis is not None:
        cells = cells._replace(means=cells.means @ basis.T)
    cells = merge(cells.joined(carried), n_components)
    if basis is None:
        return cells
    squares = data.count * len(basis) * data.variance - cells.counts @ np.sum(
        cells.means**2, axis=1
    )
    return cells._replace(squares=squares * normalize(cells.counts))


@dataclass(frozen=True)
class MixtureSolver(Solver[Sample]):
    model: MixtureModel

    likelihood_needs_no_moments = True

    def prepare(self, rows: Rows) -> Sample:
        return sample(screen(rows, self.model.n_components, self.model.robust), rows)

    def fit_moments(self, data: Sample) -> MomentFit:
        size, n_features = self.model.n_components, len(data.centre)
        if size > n_features:
            cause = (
                f"n_components={size} exceeds n_features={n_features} (moments need a feature "
                "for each component)"
            )
            return MomentFit(data, None, cause)
        subspace = find_subspace(data.moments, size - 1, self.track)
        data = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        try:
            signal = signal_to_noise(subspace)
        except NotIdentified as failure:
            return MomentFit(data, None, str(failure))
        means, weights, noise = self.model.recover(
            subspace.sketch._asdict(), subspace.basis
        ).values()
        variances = np.maximum(noise, max(1e-3 * data.variance, data.floor))
        found = self.calibrate(data, mixture_parameters(means + data.centre, weights, variances))
        data = replace(data, has_clear_signal=size == 1 or signal[0] > _CLEAR_SIGNAL)
        # Noise hides lost rank. With no clear direction at all, no fit can be told from another.
        weak = size > 1 and data.has_clear_signal and signal[-1] < _WEAK_SIGNAL
        if weak or data.screening.clusters is not None:
            rival = self.fit_likelihood(data)
            data = replace(data, by_likelihood=rival)
            gain = self.log_likelihood(data, rival) - self.log_likelihood(data, found)
            if gain > _DECISIVE_GAIN * (count_parameters(size, n_features) if weak else data.count):
                cause = (
                    f"only {np.sum(signal >= _WEAK_SIGNAL)} directions stand out from the noise, "
                    f"where n_components={size} needs {size - 1} (the means lie in a line or "
                    "plane, or there are too many components or too few rows)"
                )
                return MomentFit(data, None, cause if weak else "a few far rows outweigh the rest")
        return MomentFit(data, found.sorted())

    def _ascend(self, data: Sample, parameters: Parameters) -> tuple[float, Parameters]:
        previous = -np.inf
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            statistics = _expect(data, parameters, with_sums=True)
            parameters = _maximize(data, parameters, statistics)
            if statistics.log_likelihood - previous < _SETTLED * data.count:
                break
            previous = statistics.log_likelihood
        return round(statistics.log_likelihood / data.count, 6), parameters

    def fit_likelihood(self, data: Sample) -> Parameters:
        if data.by_likelihood is not None:
            return data.by_likelihood
        size, far = self.model.n_components, data.screening.clusters
        starts = [
            data.previous,
            _from_cells(data, _cells(data, size)),
            far and _from_cells(data, merge(far, size), pooled=False),
        ]
        ends = [self._ascend(data, start) for start in starts if start]
        return max(ends, key=itemgetter(0))[1].sorted()

    def pseudo_rows(
        self, data: Sample, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoPoints:
        return PseudoPoints(data, plain, n_pseudo, random)

    def calibrate(self, data: Sample, parameters: Parameters) -> Parameters:
        for _ in range(_CALIBRATION_ROUNDS):
            before, parameters = parameters, _maximize(data, parameters, _expect(data, parameters))
            ratios = parameters["covariances"] / before["covariances"]
            change = np.abs(np.log(ratios)) @ parameters.weights
            if change + np.abs(parameters.weights - before.weights).sum() < _CALIBRATED:
                break
        return parameters

    def scale(self, data: Sample, parameters: Parameters) -> Scale:
        return Scale(data.n_samples, 1.0, data.centre, parameters["covariances"])

    def log_likelihood(self, data: Sample, parameters: Parameters) -> float:
        return _expect(data, parameters).log_likelihood

    def likelihood_loss(self, data: Sample, plain: Parameters, parameters: Parameters) -> float:
        n_features = len(data.centre)
        score = self.log_likelihood(data, plain) / data.count
        lost = score - self.log_likelihood(data, parameters) / data.count
        one_cluster = -n_features / 2 * (np.log(2 * np.pi * max(data.variance, data.floor)) + 1)
        # The plain fit owes this much of its likelihood to overfitting.
        overfit = count_parameters(len(plain.weights), n_features) / data.count
        return float(lost / (_BUDGET * max(score - one_cluster, 1) + overfit))

    def em_step(self, data: Sample, last: Round, pull: Pull) -> Round:
        statistics = _expect(data, last.parameters, with_sums=True)
        found, learned, cost = _maximize(data, last.parameters, statistics), None, 0.0
        if not pull.is_empty:
            means, learned, cost = shrink(
                self.model.space, found.components, statistics.counts, self.scale(data, found), pull
            )
            found = _maximize(data, last.parameters, statistics, means - data.centre)
        return Round(found, (statistics.log_likelihood - cost) / data.count, None, learned)

    def start_at(
        self, data: Sample, plain: Parameters, components: Array, held: Array
    ) -> Parameters:
        variances = np.full(len(components), plain.weights @ plain["covariances"])
        return super().start_at(data, plain, components, held).replace(covariances=variances)

    def second_start(self, data: Sample) -> Parameters | None:
        size, n_features = self.model.n_components, len(data.centre)
        if data.count <= _FEW_ROWS * size or data.by_likelihood is not None:
            return self.fit_likelihood(data)
        if data.subspace is None or size == 1 or n_features < _MANY_FEATURES * size:
            return None
        return _from_cells(data, _cells(data, size, data.subspace.basis))

    def review(self, data: Sample, parameters: Parameters, by_moments: bool) -> Notes:
        means, variances = parameters.components, parameters["covariances"]
        # Components nearer than two deviations form a single bump; the lighter one is spare.
        close = cdist(means, means, "sqeuclidean") < 4 * np.minimum.outer(variances, variances)
        ranks = np.argsort(parameters.heaviest_first())
        spare = (close & np.greater.outer(ranks, ranks)).any(axis=1) & data.has_clear_signal
        empty = parameters.weights * data.count < min(1.5, 0.1 * data.count / len(means))
        dead = np.flatnonzero(spare | empty).tolist()
        message = (
            f"The data support fewer than n_components={len(means)} clusters: components {dead} "
            "are dead (they hold almost no rows, or repeat another). Lower n_components, remove "
            "outliers, or set refine_iter."
        )
        return (IdentifiabilityWarning(message),) if dead else ()

    def summarize(self, data: Sample) -> Summary | None:
        if data.subspace is None:
            return None
        return CentralMoments.of(data.subspace, data.moments, data.centre).to_summary()

    def screened(self, data: Sample, names: Array | None) -> tuple[dict[str, Array], Notes]:
        return data.lightened.as_attribute(), outlier_notes(data.lightened)

    def fold(self, update: Update, rows: Rows) -> Folded:
        return streams.fold(update, rows, self.model.n_components, self.model.robust)

    def prepare_stream(self, update: Update, after: Stream) -> Sample:
        return streams.prepare(update, after, self.model.n_components, self.model.robust)

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        if held is None and not result.lam:  # then the answer itself says as much
            return None
        return streams.carry(result.data, result.parameters, held).to_summary()
