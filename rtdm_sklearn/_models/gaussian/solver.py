"""The stages of a Gaussian mixture's fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..._data.blocks import in_blocks
from ..._data.rows import Rows
from ..._fit.em import TRIAL_ROUNDS, best_run
from ..._fit.plain import PlainFit
from ..._linalg.arrays import Array, convert_covariances, normalize
from ..._protocol.model import recover
from ..._protocol.parameters import NotIdentified, Parameters
from ..._protocol.prior import NO_PRIOR, MStepPrior
from ..._protocol.solver import Description, InitialFit, PseudoRows, RoughFit, Round, Solver, Start
from ..._protocol.spaces import Scale
from ...exceptions import IdentifiabilityWarning
from . import starts
from .columns import SMALLEST_SCALE, spacing_of
from .data import MixtureData, make_data
from .em import GaussianEM, at_targets, nearest_target_mask, tiny_clusters
from .model import MixtureModel
from .moments import find_subspace, signal_to_noise
from .pseudo import PseudoPoints, RealMoments, WhitenedPoints
from .screening import outlier_warnings, screen
from .shapes import as_shape, count_parameters, make_parameters, per_component, spheres

# Tuned on planted data and the paper's figure 1: a direction of the basis is weak if its
# `signal_to_noise` is below this, and otherwise clear.
_WEAK_SIGNAL = 2.0
# Tuned on the same data: EM's fit replaces the moments' if its log-likelihood is higher by this
# many nats per parameter (when a direction is weak) or per row (when far rows form a cluster).
_DECISIVE_GAIN = 0.25
# Fixed, as documented: shapes other than spheres find their start on about this many rows.
_START_ROWS = 20_000


@dataclass(frozen=True)
class MixtureSolver(Solver[MixtureData]):
    model: MixtureModel
    is_for_sample: bool = False  # whether the rows are a sample, which must not be sampled again

    needs_no_moments = True
    other_parameters = ("weights", "covariances")

    def prepare(self, rows: Rows) -> MixtureData:
        data = make_data(screen(rows, self.model), rows)
        if data.variance < SMALLEST_SCALE**2:  # the rows are equal, or their squares underflowed
            spacing_of(rows)  # raises in the second case
        decision = data.screening.rule.decision
        if decision and decision.with_dropped and self._has_spare_component(data):
            return make_data(screen(rows, self.model, has_spare=True), rows)
        return data

    def _has_spare_component(self, data: MixtureData) -> bool:
        """Whether BIC prefers one component fewer, for the rows that are not outliers."""
        # Every non-spherical shape is tested as "diag", so that they all keep the same rows.
        size, shape = self.model.n_components, "spherical" if data.columns is None else "diag"
        scores = []
        for k in (size - 1, size):
            solver = MixtureSolver(replace(self.model, n_components=k, covariance_type=shape))
            penalty = count_parameters(k, len(data.centre), shape) * np.log(data.count) / 2
            scores.append(solver._rough_fit(data).log_likelihood - penalty)
        return scores[0] > scores[1]

    @property
    def _shape(self) -> str:
        return self.model.covariance_type

    def _em(self, data: MixtureData) -> GaussianEM:
        return GaussianEM(data, self._shape, self.model.reg_covar, self.model.robust)

    def _in_model_shape(self, means: Array, weights: Array, covariances: Array) -> Parameters:
        """The parameters, with the covariances converted to the model's covariance type."""
        covariances = as_shape(self._shape, covariances, weights, means.shape[1])
        return make_parameters(self._shape, means, weights, covariances)

    def _starts_on_sample(self, data: MixtureData) -> bool:
        if self.is_for_sample or data.past is not None:
            return False
        return data.cached("n_rows", data.rows.count) > _START_ROWS

    def _decompose(self, data: MixtureData, only_spectrum: bool = False) -> InitialFit:
        """Fits a spherical mixture by the method of moments, or says why that is not possible."""
        size, n_features = self.model.n_components, len(data.centre)
        if size > n_features:
            cause = (
                f"n_components={size} exceeds n_features={n_features} (moments need a feature "
                "for each component)"
            )
            return InitialFit(data, None, cause)
        subspace = find_subspace(data.moments, size - 1, self.track)
        data = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        if only_spectrum:
            return InitialFit(data, None)
        try:
            signal = signal_to_noise(subspace)
            means, weights, noise = recover(
                self.model, subspace.sketch._asdict(), subspace.basis
            ).values()
        except NotIdentified as failure:
            return InitialFit(data, None, str(failure))
        variances = np.maximum(noise, max(1e-3 * data.variance, data.floor))
        em = self._em(replace(data, past=data.past and data.past.as_spheres()))
        found = em._replace(shape="spherical").calibrate(
            spheres(means + data.centre, weights, variances)
        )
        clear = size == 1 or signal[0] > _WEAK_SIGNAL
        return InitialFit(replace(data, has_clear_signal=clear, signal=signal), found.sorted())

    def initial_fit(self, data: MixtureData) -> InitialFit:
        if self.model._sets_order:
            return InitialFit(data, None)
        if self._shape != "spherical":  # the moments assume spheres, so they give only a start
            size = self.model.n_components
            # On few rows, `starts.by_merging` is the better start. A sample finds its own.
            only_spectrum = data.count <= starts.FEW_ROWS * size or self._starts_on_sample(data)
            standardized, found, _ = data.cached(
                ("moments", size), lambda: self._decompose(data.standardized, only_spectrum)
            )
            found = starts.unstandardized(data, found)
            data = replace(data, starts=(found,) if found else (), spectrum=standardized.spectrum)
            return InitialFit(data, None)
        data, found, cause = self._decompose(data)
        if found is None or data.has_gaps:  # the moments also assume that no value is missing
            data = replace(data, starts=(found,) if found else ())
            return InitialFit(data, None, "" if data.has_gaps else cause)
        size, n_features, signal = self.model.n_components, len(data.centre), data.signal
        # Sampling noise can hide that the means span too few directions, so check a weak signal
        # against EM. If no direction is clear, all fits are about as good, so skip the check.
        weak = size > 1 and data.has_clear_signal and signal[-1] < _WEAK_SIGNAL
        if weak or data.screening.clusters is not None:
            others = [Round(start) for start, _ in self.starts(data, None, NO_PRIOR)]
            em_fit = best_run(self, data, others, None).final_round().parameters
            data = replace(data, starts=(em_fit,))
            gain = self._em(data).log_likelihood(em_fit) - self._em(data).log_likelihood(found)
            if gain > _DECISIVE_GAIN * (count_parameters(size, n_features) if weak else data.count):
                cause = (
                    f"only {np.sum(signal >= _WEAK_SIGNAL)} directions stand out from the noise, "
                    f"where n_components={size} needs {size - 1} (the means lie in a line or "
                    "plane, or there are too many components or too few rows)"
                )
                return InitialFit(data, None, cause if weak else "a few far rows dominate them")
        return InitialFit(data, found)

    def starts(self, data: MixtureData, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        if plain is not None and not prior.is_empty:
            return self._at_targets(data, plain, prior)
        model, size = self.model, self.model.n_components
        found: list[Parameters | None] = [*data.starts]
        if model._sets_order and data.previous is None:
            found = [self._user_start(data)]
        elif self._shape != "spherical":
            if self._starts_on_sample(data):
                found.append(self._fit_to_sample(data))
            else:
                found += self._unit_free_starts(data)
            found.append(self._far_start(data))
        elif plain is not None and (data.starts or starts.moments_start_suffices(data, plain)):
            pass
        elif plain is not None and data.subspace and starts.is_wide(data, size):
            found.append(starts.within_basis(data, size, data.subspace.basis))
        else:
            found += [starts.by_merging(data, size), starts.with_far_clusters(data, size)]
        if data.has_gaps:
            found = [start and starts.fitted_to_observed(data, start) for start in found]
        return [Start(self._in_model_shape(*start.values())) for start in found if start]

    def _user_start(self, data: MixtureData) -> Parameters:
        size, means, weights = (
            self.model.n_components,
            self.model.means_init,
            self.model.weights_init,
        )
        if data.columns is None or self._shape == "spherical":
            return starts.user_start(data, size, means, weights)
        means = None if means is None else (np.asarray(means) - data.centre) / data.columns.units
        return starts.unstandardized(
            data, starts.user_start(data.standardized, size, means, weights)
        )

    def _unit_free_starts(self, data: MixtureData) -> list[Parameters | None]:
        """Starts that do not depend on the columns' units."""
        size = self.model.n_components
        found: list[Parameters | None] = [self._ward_start(data)]
        if self._shape == "full":
            found.append(
                starts.unstandardized(data, starts.by_merging_shapes(data.standardized, size))
            )
            tied = MixtureSolver(replace(self.model, covariance_type="tied"))._rough_fit(data)[0]
            found.append(tied.replace(covariances=per_component("tied", tied)))
        return found

    def _fit_to_sample(self, data: MixtureData) -> Parameters:
        """The whole fit to a sample of the rows, so that only its best start needs all of them."""
        solver = MixtureSolver(self.model, is_for_sample=True)
        sample = in_blocks(starts.unit_free_sample(data, _START_ROWS))
        found = PlainFit(solver, solver.prepare(sample), None).refined.parameters
        return found.replace(covariances=per_component(self._shape, found))

    def _far_start(self, data: MixtureData) -> Parameters | None:
        """A start in which far rows have a component; None if there is none, or not ``robust``."""
        return (
            starts.with_far_clusters(data, self.model.n_components) if self.model.robust else None
        )

    def rough_fit(self, data: MixtureData) -> RoughFit | None:
        if self.model._sets_order:  # the user's own start may lead to another maximum
            return None
        found, far = [self._rough_fit(data)], self._far_start(data)
        found += [self._rough_rounds(data, far)] if far else []
        return max(found, key=lambda each: each.log_likelihood)

    def _ward_start(self, data: MixtureData) -> Parameters:
        """A start by Ward's clustering, on standardized columns unless the shape is spherical."""
        size = self.model.n_components
        if self._shape == "spherical":
            return starts.by_merging(data, size)
        return starts.unstandardized(data, starts.by_merging(data.standardized, size))

    def _rough_fit(self, data: MixtureData) -> RoughFit:
        """The cached `RoughFit` from `_ward_start`."""
        key = "rough", self._shape, self.model.n_components
        return data.cached(key, lambda: self._rough_rounds(data, self._ward_start(data)))

    def _rough_rounds(self, data: MixtureData, start: Parameters) -> RoughFit:
        """A few rounds of textbook EM from ``start``."""
        em, scores = self._em(data), [-np.inf]
        start = starts.fitted_to_observed(data, start) if data.has_gaps else start
        found = em.unshrunk_step(self._in_model_shape(*start.values()))[0]
        for _ in range(TRIAL_ROUNDS - 1):
            found, score = em.unshrunk_step(found)
            scores.append(score)
            if (gain := abs(scores[-1] - scores[-2])) < self.model.tolerance * data.count:
                break
        return RoughFit(found, score, gain)

    def has_collapsed(self, data: MixtureData, parameters: Parameters) -> bool:
        if self._shape != "spherical" or data.columns is None:  # the other shapes have floors
            return False
        floors = data.columns.floors[~data.columns.is_constant]
        return bool(len(floors) and parameters["covariances"].min() < floors.min())

    def split_merge_start(
        self, data: MixtureData, parameters: Parameters, n_failed: int
    ) -> Parameters | None:
        """Replaces a cluster of one or two rows by splitting a large cluster in two."""
        tiny = np.flatnonzero(tiny_clusters(parameters.weights * data.count))
        if not (len(tiny) and self.model.robust) or n_failed >= len(parameters.weights) - len(tiny):
            return None
        spare, large = tiny[0], parameters.heaviest_first()[n_failed]
        order = np.arange(len(parameters.weights))
        order[spare] = large
        start = parameters.take(order)
        covariances = per_component(self._shape, start)[[large]]
        deviations = np.sqrt(convert_covariances(covariances, 2, len(data.centre))[0])
        # Split towards the tiny cluster, so that one half can take over its rows.
        side = np.sign(parameters.components[spare] - parameters.components[large])
        start.components[[spare, large]] += np.outer([0.5, -0.5], side * deviations)
        start.weights[[spare, large]] /= 2
        return start.replace(weights=normalize(start.weights))

    def _at_targets(self, data: MixtureData, plain: Parameters, prior: MStepPrior) -> list[Start]:
        """Starts for EM whose means are at the prior's targets."""
        # The plain fit may have found quite different clusters, so keep only its mean variance.
        scale, ones = self.scale(data, plain), np.ones(len(plain.weights))
        variance = plain.weights @ scale.variances * scale.units**2
        means = prior.replaced_by_targets(self.model.space, plain.components)
        start = at_targets(
            self._shape,
            prior,
            self._in_model_shape(means, normalize(ones), np.multiply.outer(ones, variance)),
        )
        if (
            prior.learned is None
            or np.isnan(prior.learned).any()
            or prior.other_targets
            or prior.row_component_mask
        ):
            return [Start(start)]
        # If every cluster's mean is known, also try keeping each row with its nearest known mean.
        # That preserves classes which are not Gaussian.
        return [
            Start(start),
            Start(start, partial(nearest_target_mask, prior.learned, variance)),
        ]

    def pseudo_rows(
        self, data: MixtureData, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoRows:
        if self._shape == "tied":
            return WhitenedPoints(self.model, data, plain, n_pseudo)
        assert data.subspace is not None
        real = RealMoments(data.moments, data.subspace, data.centre, data.screening.radius)
        return PseudoPoints(self.model, real, plain, n_pseudo)

    def has_moments_at(self, data: MixtureData, parameters: Parameters) -> bool:
        if self._shape != "tied" or data.has_gaps or len(parameters.weights) > len(data.centre):
            return False
        if data.previous is not None:  # a stream's summed moments cannot be whitened afterwards
            return False
        try:
            self.pseudo_rows(data, parameters, 1.0, np.random.RandomState(0))
        except NotIdentified:
            return False
        return True

    def postprocess(
        self, data: MixtureData, before: Parameters | None, after: Round, prior: MStepPrior
    ) -> Parameters:
        if after.state or self._shape != "spherical":
            return after.parameters
        # Pseudo-points would shrink the variances, so those are fitted to the real rows.
        return self._em(data).calibrate(after.parameters, prior)

    def scale(self, data: MixtureData, parameters: Parameters) -> Scale:
        return self._em(data).scale(parameters)

    def em_step(self, data: MixtureData, last: Round, prior: MStepPrior) -> Round:
        return self._em(data).step(last, prior)

    def _duplicates(self, data: MixtureData, parameters: Parameters) -> Array:
        """Marks spheres within two standard deviations of a heavier one, which they duplicate."""
        means, variances = parameters.components, parameters["covariances"]
        if self._shape != "spherical":  # clusters with one mean may still differ in covariance
            return np.zeros(len(means), bool)
        close = cdist(means, means, "sqeuclidean") < 4 * np.minimum.outer(variances, variances)
        ranks = np.argsort(parameters.heaviest_first())
        return (close & np.greater.outer(ranks, ranks)).any(axis=1) & data.has_clear_signal

    def describe(self, data: MixtureData, answer: Round, names: Array | None) -> Description:
        parameters, size = answer.parameters, self.model.n_components
        empty = parameters.weights * data.count < min(1.5, 0.1 * data.count / size)
        dead = np.flatnonzero(self._duplicates(data, parameters) | empty).tolist()
        remedy = "" if answer.state else ', or leave refine_iter at "auto"'
        message = (
            f"The data support fewer than n_components={size} clusters: components {dead} are dead "
            f"(they hold almost no rows, or repeat another). Lower n_components{remedy}."
        )
        found = outlier_warnings(data.downweighted_rows) + (
            IdentifiabilityWarning(message),
        ) * bool(dead)
        attributes = {
            "covariance_type": self._shape,
            "screening": data.downweighted_rows.as_attribute(),
        }
        return Description(parameters, attributes, found)
