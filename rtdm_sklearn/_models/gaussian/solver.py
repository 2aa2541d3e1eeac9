"""The stages of a Gaussian mixture's fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..._data.rows import Rows
from ..._fit.em import best_run
from ..._linalg.arrays import Array, convert_covariances, normalize
from ..._protocol.model import recover
from ..._protocol.parameters import NotIdentified, Parameters
from ..._protocol.prior import NO_PRIOR, MStepPrior
from ..._protocol.solver import Description, InitialFit, Round, Solver, Start
from ..._protocol.spaces import Scale
from ...exceptions import IdentifiabilityWarning
from . import starts
from .data import MixtureData, sample
from .em import GaussianEM, at_targets, lone_clusters, nearest_gate
from .model import MixtureModel
from .moments import find_subspace, signal_to_noise
from .pseudo import PseudoPoints
from .screening import outlier_warnings, screen
from .shapes import as_shape, count_parameters, per_component, shaped, spheres

# Tuned on planted data and the paper's figure 1, in units of the largest eigenvalue that noise
# alone would give. Under a weak signal, EM's fit wins by this many nats for each parameter.
_WEAK_SIGNAL = 2.0
_CLEAR_SIGNAL = 3.0
_DECISIVE_GAIN = 0.25
# Tuned on planted data: a penalty may spend this share of the plain fit's lead over one cluster,
# or this many nats a row.
_BUDGET = 0.25


@dataclass(frozen=True)
class MixtureSolver(Solver[MixtureData]):
    model: MixtureModel

    needs_no_moments = True
    other_parameters = ("weights", "covariances")

    def prepare(self, rows: Rows) -> MixtureData:
        return sample(screen(rows, self.model.n_components, self.model.leeway), rows)

    @property
    def _shape(self) -> str:
        return self.model.covariance_type

    def _em(self, data: MixtureData) -> GaussianEM:
        return GaussianEM(data, self._shape, self.model.reg_covar, self.model.robust)

    def _shaped(self, means: Array, weights: Array, covariances: Array) -> Parameters:
        covariances = as_shape(self._shape, covariances, weights, means.shape[1])
        return shaped(self._shape, means, weights, covariances)

    def _decompose(self, data: MixtureData) -> InitialFit:
        size, n_features = self.model.n_components, len(data.centre)
        if size > n_features:
            cause = (
                f"n_components={size} exceeds n_features={n_features} (moments need a feature "
                "for each component)"
            )
            return InitialFit(data, None, cause)
        subspace = find_subspace(data.moments, size - 1, self.track)
        data = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        if self._shape != "spherical" and data.count <= starts.FEW_ROWS * size:
            return InitialFit(data, None)  # so few rows would give a worse start than splitting
        try:
            signal = signal_to_noise(subspace)
            means, weights, noise = recover(
                self.model, subspace.sketch._asdict(), subspace.basis
            ).values()
        except NotIdentified as failure:
            return InitialFit(data, None, str(failure))
        variances = np.maximum(noise, max(1e-3 * data.variance, data.floor))
        em = self._em(replace(data, carried=data.carried and data.carried.as_spheres()))
        found = em._replace(shape="spherical").calibrate(
            spheres(means + data.centre, weights, variances)
        )
        clear = size == 1 or signal[0] > _CLEAR_SIGNAL
        return InitialFit(replace(data, has_clear_signal=clear, signal=signal), found.sorted())

    def initial_fit(self, data: MixtureData) -> InitialFit:
        if self.model._sets_order:
            return InitialFit(data, None)
        data, found, cause = self._decompose(data)
        is_a_start = self._shape != "spherical" or data.has_gaps  # moments assume whole spheres
        if found is None or is_a_start:
            data = replace(data, starts=(found,) if found else ())
            return InitialFit(data, None, "" if is_a_start else cause)
        size, n_features, signal = self.model.n_components, len(data.centre), data.signal
        # Noise hides lost rank. With no clear direction at all, no fit can be told from another.
        weak = size > 1 and data.has_clear_signal and signal[-1] < _WEAK_SIGNAL
        if weak or data.screening.clusters is not None:
            others = [Round(start) for start, _ in self.starts(data, None, NO_PRIOR)]
            rival = best_run(self, data, others, None).closed().parameters
            data = replace(data, starts=(rival,))
            gain = self._em(data).log_likelihood(rival) - self._em(data).log_likelihood(found)
            if gain > _DECISIVE_GAIN * (count_parameters(size, n_features) if weak else data.count):
                cause = (
                    f"only {np.sum(signal >= _WEAK_SIGNAL)} directions stand out from the noise, "
                    f"where n_components={size} needs {size - 1} (the means lie in a line or "
                    "plane, or there are too many components or too few rows)"
                )
                return InitialFit(data, None, cause if weak else "a few far rows outweigh the rest")
        return InitialFit(data, found)

    def starts(self, data: MixtureData, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        if plain is not None and not prior.is_empty:
            return self._at_targets(data, plain, prior)
        model, size = self.model, self.model.n_components
        found: list[Parameters | None] = [*data.starts]
        if model._sets_order and data.previous is None:
            found = [starts.given(data, size, model.means_init, model.weights_init)]
        elif plain is not None and (data.starts or starts.needs_no_other(data, plain)):
            pass
        elif plain is not None and data.subspace and starts.is_wide(data, size):
            found.append(starts.within_basis(data, size, data.subspace.basis))
        else:
            cells = starts.split_rows(data, size)
            found += [starts.by_merging(data, size, cells), starts.with_far_clusters(data, size)]
            if self._shape != "spherical":
                found.append(starts.in_standard_units(data, size))
            if self._shape == "full":
                found.append(starts.by_merging_shapes(data, size, cells))
        if data.has_gaps:
            found = [start and starts.on_observed_cells(data, start) for start in found]
        return [Start(self._shaped(*start.values())) for start in found if start]

    def rough_start(self, data: MixtureData) -> Parameters:
        size = self.model.n_components
        start = starts.by_merging(data, size, starts.split_rows(data, size))
        return self._shaped(*start.values())

    def rearranged(
        self, data: MixtureData, parameters: Parameters, n_failed: int
    ) -> Parameters | None:
        """A cluster of one or two rows gives way to half of a large one."""
        lone = np.flatnonzero(lone_clusters(parameters.weights * data.count))
        if not (len(lone) and self.model.robust) or n_failed >= len(parameters.weights) - len(lone):
            return None
        spare, large = lone[0], parameters.heaviest_first()[n_failed]
        order = np.arange(len(parameters.weights))
        order[spare] = large
        start = parameters.take(order)
        covariances = per_component(self._shape, start)[[large]]
        deviations = np.sqrt(convert_covariances(covariances, 2, len(data.centre))[0])
        # Towards the lone rows, so that they find a home.
        side = np.sign(parameters.components[spare] - parameters.components[large])
        start.components[[spare, large]] += np.outer([0.5, -0.5], side * deviations)
        start.weights[[spare, large]] /= 2
        return start.replace(weights=normalize(start.weights))

    def _at_targets(self, data: MixtureData, plain: Parameters, prior: MStepPrior) -> list[Start]:
        # The plain clusters may be quite other ones, so only their mean variance is kept.
        variance, ones = (
            plain.weights @ self.scale(data, plain).variances,
            np.ones(len(plain.weights)),
        )
        means = prior.pasted_on(self.model.space, plain.components)
        start = at_targets(
            self._shape, prior, self._shaped(means, normalize(ones), variance * ones)
        )
        if (
            prior.learned is None
            or np.isnan(prior.learned).any()
            or prior.other_targets
            or prior.gate
        ):
            return [Start(start)]
        # Known means of all clusters say what the groups are, Gaussian or not.
        return [
            Start(start),
            Start(start, partial(nearest_gate, prior.learned, variance)),
        ]

    def pseudo_rows(
        self, data: MixtureData, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoPoints:
        return PseudoPoints(self.model, data, plain, n_pseudo, random)

    def polish(
        self, data: MixtureData, before: Parameters | None, after: Round, prior: MStepPrior
    ) -> Parameters:
        # Pseudo-points would shrink the variances, so those are fitted to the real rows.
        return (
            after.parameters if after.state else self._em(data).calibrate(after.parameters, prior)
        )

    def scale(self, data: MixtureData, parameters: Parameters) -> Scale:
        return self._em(data).scale(parameters)

    def likelihood_loss(
        self, data: MixtureData, plain: Parameters, parameters: Parameters
    ) -> float:
        n_features = len(data.centre)
        score = self._em(data).log_likelihood(plain) / data.count
        lost = score - self._em(data).log_likelihood(parameters) / data.count
        one_cluster = -data.width / 2 * (np.log(2 * np.pi * max(data.variance, data.floor)) + 1)
        # The plain fit owes this much of its likelihood to overfitting.
        overfit = (
            count_parameters(len(plain.weights), n_features, self.model.covariance_type)
            / data.count
        )
        return float(lost / (_BUDGET * max(score - one_cluster, 1) + overfit))

    def em_step(self, data: MixtureData, last: Round, prior: MStepPrior) -> Round:
        return self._em(data).step(last, prior)

    def _repeated(self, data: MixtureData, parameters: Parameters) -> Array:
        """Components nearer than two deviations form a single bump; the lighter one is spare."""
        means, variances = parameters.components, parameters["covariances"]
        if self._shape != "spherical":  # shapes can tell equal means apart
            return np.zeros(len(means), bool)
        close = cdist(means, means, "sqeuclidean") < 4 * np.minimum.outer(variances, variances)
        ranks = np.argsort(parameters.heaviest_first())
        return (close & np.greater.outer(ranks, ranks)).any(axis=1) & data.has_clear_signal

    def describe(self, data: MixtureData, answer: Round, names: Array | None) -> Description:
        parameters, size = answer.parameters, self.model.n_components
        empty = parameters.weights * data.count < min(1.5, 0.1 * data.count / size)
        dead = np.flatnonzero(self._repeated(data, parameters) | empty).tolist()
        remedy = "" if answer.state else ', or leave refine_iter at "auto"'
        message = (
            f"The data support fewer than n_components={size} clusters: components {dead} are dead "
            f"(they hold almost no rows, or repeat another). Lower n_components{remedy}."
        )
        found = outlier_warnings(data.lightened) + (IdentifiabilityWarning(message),) * bool(dead)
        attributes = {"covariance_type": self._shape, "screening": data.lightened.as_attribute()}
        return Description(parameters, attributes, found)
