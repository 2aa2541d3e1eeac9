"""The stages of a Gaussian mixture's fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Array
from ..._core.evidence import Pull
from ..._core.parameters import NotIdentified, Parameters
from ..._core.refine import Ascent, race
from ..._core.result import Result
from ..._core.rows import Block, Rows
from ..._core.solver import MomentFit, Notes, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Folded, Stream, Summary, Update
from ...exceptions import IdentifiabilityWarning
from . import knowledge, starts, streams
from .data import Sample, sample
from .em import GaussianEM
from .moments import find_subspace, signal_to_noise
from .pseudo import PseudoPoints
from .screening import outlier_notes, screen
from .shapes import as_shape, count_parameters, shaped, spheres
from .summary import CentralMoments

if TYPE_CHECKING:
    from .model import MixtureModel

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
# Tuned on six everyday tables: EM may move this share of the rows from their nearest known mean.
_LEFT_SHARE = 0.12


@dataclass(frozen=True)
class MixtureSolver(Solver[Sample]):
    model: MixtureModel

    likelihood_needs_no_moments = True
    other_parameters = ("weights", "covariances")

    def prepare(self, rows: Rows) -> Sample:
        return sample(screen(rows, self.model.n_components, self.model.leeway), rows)

    @property
    def _shape(self) -> str:
        return self.model.covariance_type

    def _em(self, data: Sample) -> GaussianEM:
        return GaussianEM(data, self._shape, self.model.reg_covar, self.model.robust)

    def _shaped(self, means: Array, weights: Array, covariances: Array) -> Parameters:
        covariances = as_shape(self._shape, covariances, weights, means.shape[1])
        return shaped(self._shape, means, weights, covariances)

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
        if self._shape != "spherical" and data.count <= _FEW_ROWS * size:
            return MomentFit(data, None)  # so few rows would give a worse start than splitting
        try:
            signal = signal_to_noise(subspace)
        except NotIdentified as failure:
            return MomentFit(data, None, str(failure))
        means, weights, noise = self.model.recover(
            subspace.sketch._asdict(), subspace.basis
        ).values()
        variances = np.maximum(noise, max(1e-3 * data.variance, data.floor))
        em = self._em(replace(data, carried=data.carried and data.carried.as_spheres()))
        found = em._replace(shape="spherical").calibrate(
            spheres(means + data.centre, weights, variances)
        )
        clear = size == 1 or signal[0] > _CLEAR_SIGNAL
        return MomentFit(replace(data, has_clear_signal=clear, signal=signal), found.sorted())

    def fit_moments(self, data: Sample) -> MomentFit:
        if self.model.has_start:
            return MomentFit(data, None)
        data, found, cause = self._decompose(data)
        if found is None or self._shape != "spherical":  # spheres are then only a start
            return MomentFit(
                replace(data, starts=(found,) if found else ()),
                None,
                cause * (self._shape == "spherical"),
            )
        size, n_features, signal = self.model.n_components, len(data.centre), data.signal
        # Noise hides lost rank. With no clear direction at all, no fit can be told from another.
        weak = size > 1 and data.has_clear_signal and signal[-1] < _WEAK_SIGNAL
        if weak or data.screening.clusters is not None:
            rival = self.fit_likelihood(data)
            data = replace(data, starts=(rival,))
            gain = self.log_likelihood(data, rival) - self.log_likelihood(data, found)
            if gain > _DECISIVE_GAIN * (count_parameters(size, n_features) if weak else data.count):
                cause = (
                    f"only {np.sum(signal >= _WEAK_SIGNAL)} directions stand out from the noise, "
                    f"where n_components={size} needs {size - 1} (the means lie in a line or "
                    "plane, or there are too many components or too few rows)"
                )
                return MomentFit(data, None, cause if weak else "a few far rows outweigh the rest")
        return MomentFit(data, found)

    def likelihood_starts(self, data: Sample) -> list[Parameters]:
        model, size = self.model, self.model.n_components
        if model.has_start and data.previous is None:
            found = [starts.given(data, size, model.means_init, model.weights_init)]
        else:
            cells = starts.split_rows(data, size)
            found = [*data.starts, starts.by_merging(data, size, cells)]
            found.append(starts.with_far_clusters(data, size))
            if self._shape != "spherical":
                found.append(starts.in_standard_units(data, size))
            if self._shape == "full":
                found.append(starts.by_merging_shapes(data, size, cells))
        return [s for s in (data.previous, *(s and self._shaped(*s.values()) for s in found)) if s]

    def fit_likelihood(self, data: Sample) -> Parameters:
        runs = [Ascent(self, data, start, Pull()) for start in self.likelihood_starts(data)]
        found = race(runs, "auto", 3).closed().last.parameters
        return found if self.model.has_start else found.sorted()

    def pseudo_rows(
        self, data: Sample, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoPoints:
        return PseudoPoints(data, plain, n_pseudo, random)

    def calibrate(self, data: Sample, parameters: Parameters) -> Parameters:
        return self._em(data).calibrate(parameters) if self._shape == "spherical" else parameters

    def scale(self, data: Sample, parameters: Parameters) -> Scale:
        return self._em(data).scale(parameters)

    def log_likelihood(self, data: Sample, parameters: Parameters) -> float:
        return self._em(data).log_likelihood(parameters)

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
        return self._em(data).step(last, pull)

    def closing(self, last: Round) -> Round | None:
        tails = last.state.tails
        return (
            last._replace(state=last.state._replace(closing=True))
            if tails and tails.weight
            else None
        )

    def start_at(
        self, data: Sample, plain: Parameters, components: Array, held: Array
    ) -> Parameters:
        # The plain clusters may be quite other ones, so only their mean variance is kept.
        ones = np.ones(len(components))
        variances = plain.weights @ self.scale(data, plain).variances * ones
        start = self._shaped(components, ones / len(ones), variances)
        return knowledge.at_targets(self._shape, data, start)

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
        if data.starts or size == 1:
            return data.starts[0] if data.starts else None
        if data.subspace and data.count > _FEW_ROWS * size and n_features >= _MANY_FEATURES * size:
            return starts.within_basis(data, size, data.subspace.basis)
        return starts.by_merging(data, size, starts.split_rows(data, size))

    def _repeated(self, data: Sample, parameters: Parameters) -> Array:
        """Components nearer than two deviations form a single bump; the lighter one is spare."""
        means, variances = parameters.components, parameters["covariances"]
        if self._shape != "spherical":  # shapes can tell equal means apart
            return np.zeros(len(means), bool)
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
        state, data = result.state, result.data
        if (
            held is None
            and state is None
            and result.penalties is None
            and self._shape == "spherical"
        ):
            return None  # the answer itself says as much
        return streams.carry(data, self._em(data).density(result.parameters), state, held)
