"""The stages of a Gaussian mixture's fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Array, ratio
from ..._core.evidence import Pull, shrink
from ..._core.parameters import NotIdentified, Parameters
from ..._core.result import Result
from ..._core.rows import Block, Rows
from ..._core.solver import MomentFit, Notes, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Folded, Stream, Summary, Update
from ...exceptions import IdentifiabilityWarning
from . import knowledge, starts, streams
from .data import Sample, sample
from .density import Statistics, expect, expect_gated, maximize, mixture_parameters
from .moments import find_subspace, signal_to_noise
from .pseudo import PseudoPoints
from .screening import outlier_notes, screen
from .shapes import count_parameters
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
FEW_ROWS = 100.5
_MANY_FEATURES = 10
# Tuned on planted data: a penalty may spend this share of the plain fit's lead over one cluster,
# or this many nats a row.
_BUDGET = 0.25
# Tuned on six everyday tables: EM may move this share of the rows from their nearest known mean.
_LEFT_SHARE = 0.12


def _expect(data: Sample, parameters: Parameters, with_sums: bool = False) -> Statistics:
    return data.points.sum(partial(expect, data.centred(parameters), with_sums))


@dataclass(frozen=True)
class MixtureSolver(Solver[Sample]):
    model: MixtureModel

    likelihood_needs_no_moments = True
    other_parameters = ("weights", "covariances")

    def prepare(self, rows: Rows) -> Sample:
        return sample(screen(rows, self.model.n_components, self.model.leeway), rows)

    def _maximize(
        self, data: Sample, last: Parameters, statistics: Statistics, pulled: Array | None = None
    ) -> Parameters:
        found = maximize(data.centred(last), statistics, data.floor, pulled)
        means = last.components if statistics.sums is None else found.components + data.centre
        return found.replace(
            components=means, covariances=found["covariances"] + self.model.reg_covar
        )

    def _given_start(self, data: Sample) -> Parameters | None:
        model = self.model
        if data.previous is not None or not model.has_start:
            return None
        return starts.given(data, model.n_components, model.means_init, model.weights_init)

    def _decompose(self, data: Sample) -> MomentFit:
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
        clear = size == 1 or signal[0] > _CLEAR_SIGNAL
        return MomentFit(replace(data, has_clear_signal=clear, signal=signal), found.sorted())

    def fit_moments(self, data: Sample) -> MomentFit:
        if self.model.has_start:
            return MomentFit(data, None)
        data, found, cause = self._decompose(data)
        if found is None:
            return MomentFit(data, None, cause)
        size, n_features, signal = self.model.n_components, len(data.centre), data.signal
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
        return MomentFit(data, found)

    def _ascend(self, data: Sample, parameters: Parameters) -> tuple[float, Parameters]:
        previous = -np.inf
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            statistics = _expect(data, parameters, with_sums=True)
            parameters = self._maximize(data, parameters, statistics)
            if statistics.log_likelihood - previous < _SETTLED * data.count:
                break
            previous = statistics.log_likelihood
        return round(statistics.log_likelihood / data.count, 6), parameters

    def fit_likelihood(self, data: Sample) -> Parameters:
        if data.by_likelihood is not None:
            return data.by_likelihood
        if given := self._given_start(data):
            return self._ascend(data, given)[1]
        size = self.model.n_components
        found = data.previous, starts.by_splitting(data, size), starts.with_far_clusters(data, size)
        return max((self._ascend(data, s) for s in found if s), key=itemgetter(0))[1].sorted()

    def pseudo_rows(
        self, data: Sample, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoPoints:
        return PseudoPoints(data, plain, n_pseudo, random)

    def calibrate(self, data: Sample, parameters: Parameters) -> Parameters:
        for _ in range(_CALIBRATION_ROUNDS):
            before, found = parameters, self._maximize(data, parameters, _expect(data, parameters))
            parameters = knowledge.penalized("spherical", data, found, before)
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
        overfit = (
            count_parameters(len(plain.weights), n_features, self.model.covariance_type)
            / data.count
        )
        return float(lost / (_BUDGET * max(score - one_cluster, 1) + overfit))

    def em_step(self, data: Sample, last: Round, pull: Pull) -> Round:
        step = partial(expect_gated, data.centred(last.parameters), pull.gate)
        if pull.gate is None and last.state is None:
            statistics, gates = _expect(data, last.parameters, with_sums=True), None
        else:
            statistics, gates = data.points.sweep(step, last.state)
        counts, learned, cost = statistics.counts, None, 0.0
        found = self._maximize(data, last.parameters, statistics)
        if not pull.is_empty:
            scale = self.scale(data, found)
            means, learned, cost = shrink(self.model.space, found.components, counts, scale, pull)
            found = self._maximize(data, last.parameters, statistics, means - data.centre)
            masses = knowledge.total_masses(pull, learned, len(counts))
            target, rows = knowledge.known(data, "covariances", masses)
            variances = found["covariances"] + ratio(rows, rows + counts) * (
                target - found["covariances"]
            )
            weights = knowledge.mixing_weights(data, counts, masses)
            found = found.replace(weights=weights, covariances=variances)
        found = knowledge.penalized("spherical", data, found, last.parameters)
        return Round(found, (statistics.log_likelihood - cost) / data.count, gates, learned)

    def start_at(
        self, data: Sample, plain: Parameters, components: Array, held: Array
    ) -> Parameters:
        variances = np.full(len(components), plain.weights @ plain["covariances"])
        start = super().start_at(data, plain, components, held).replace(covariances=variances)
        return knowledge.at_targets("spherical", data, start)

    def kept_to_targets(self, data: Sample, target: Array, free: Round) -> Callable | None:
        """Known means of all clusters say what the groups are, Gaussian or not."""
        if np.isnan(target).any() or data.other_targets:
            return None
        variance = free.parameters.weights @ self.scale(data, free.parameters).variances
        gate = partial(knowledge.nearest_gate, target, variance)
        left = data.rows.sum(partial(knowledge.rows_that_left, self.model, free.parameters, gate))
        return gate if left > _LEFT_SHARE * data.n_samples else None

    def second_start(self, data: Sample) -> Parameters | None:
        size, n_features = self.model.n_components, len(data.centre)
        if data.count <= FEW_ROWS * size or data.by_likelihood is not None:
            return self.fit_likelihood(data)
        if data.subspace is None or size == 1 or n_features < _MANY_FEATURES * size:
            return None
        return starts.by_splitting(data, size, data.subspace.basis)

    def _repeated(self, data: Sample, parameters: Parameters) -> Array:
        """Components nearer than two deviations form a single bump; the lighter one is spare."""
        means, variances = parameters.components, parameters["covariances"]
        close = cdist(means, means, "sqeuclidean") < 4 * np.minimum.outer(variances, variances)
        ranks = np.argsort(parameters.heaviest_first())
        return (close & np.greater.outer(ranks, ranks)).any(axis=1) & data.has_clear_signal

    def review(self, data: Sample, parameters: Parameters, by_moments: bool) -> Notes:
        means = parameters.components
        empty = parameters.weights * data.count < min(1.5, 0.1 * data.count / len(means))
        dead = np.flatnonzero(self._repeated(data, parameters) | empty).tolist()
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

    def attributes(self, data: Sample, state: Any) -> dict[str, Any]:
        return {"covariance_type": self.model.covariance_type}

    def screened(self, data: Sample, names: Array | None) -> tuple[dict[str, Array], Notes]:
        return data.lightened.as_attribute(), outlier_notes(data.lightened)

    def fold(self, update: Update, rows: Rows) -> Folded:
        return streams.fold(update, rows, self.model.n_components, self.model.leeway)

    def prepare_stream(self, update: Update, after: Stream) -> Sample:
        return streams.prepare(update, after, self.model.n_components, self.model.leeway)

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        if held is None and result.penalties is None:  # then the answer itself says as much
            return None
        return streams.carry(result.data, result.parameters, held).to_summary()
