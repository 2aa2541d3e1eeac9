"""The stages of a fit with diagonal, tied or full covariances, which is by likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, converted
from ..._core.evidence import Pull, shrink
from ..._core.parameters import Parameters
from ..._core.refine import Ascent, race
from ..._core.result import Result
from ..._core.rows import Block, add
from ..._core.solver import MomentFit, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Stream, Summary, Update
from . import knowledge, shaped_streams, shrinkage, starts
from .data import Sample
from .moments import find_subspace
from .scatter import Clusters, Influence, Sums, expect, expect_carried
from .shapes import Density, as_shape, per_component, shaped
from .shrinkage import Evidence, Shrinkage
from .solver import FEW_ROWS, MixtureSolver

# Tuned on six everyday tables: the rounds after which the best start is known.
_TRIAL_ROUNDS = 3


class State(NamedTuple):
    n_rounds: int
    shrinkage: Shrinkage
    influence: Influence | None = None
    clusters: Clusters | None = None  # around the centre, with no prior
    held: Any = None  # beside each block


def _sums(density: Density, data: Sample, state: State, gate: Any) -> tuple[Sums, Any]:
    step = partial(expect, density, state.influence, gate)
    sums, held = data.screening.points.sweep(step, state.held)
    gone = data.carried_shapes and data.carried_shapes.cells
    return add(sums, gone and expect_carried(density, gone)), held


@dataclass(frozen=True)
class ShapedSolver(MixtureSolver):
    @property
    def _shape(self) -> str:
        return self.model.covariance_type

    def _shaped(self, means: Array, weights: Array, covariances: Array) -> Parameters:
        covariances = as_shape(self._shape, covariances, weights, means.shape[1])
        return shaped(self._shape, means, weights, covariances)

    def _spheres(self, data: Sample) -> tuple[Sample, Parameters | None]:
        """The moments' answer, unless so few rows would make it a worse start than splitting."""
        size = self.model.n_components
        if data.count <= FEW_ROWS * size and size <= len(data.centre):
            subspace = find_subspace(data.moments, size - 1)
            return replace(data, subspace=subspace, spectrum=subspace.eigenvalues), None
        solver = MixtureSolver(replace(self.model, covariance_type="spherical"), self.track)
        return solver._decompose(data)[:2]

    def fit_moments(self, data: Sample) -> MomentFit:
        """The moments' spheres are only a start, so this leaves a finished ascent in the data."""
        size, found = self.model.n_components, [self._given_start(data)]
        if found[0] is None:
            data, by_moments = self._spheres(data)
            found = [by_moments, starts.with_far_clusters(data, size)]
            found.append(starts.by_splitting(data, size))
        begun = [data.previous, *(s and self._shaped(*s.values()) for s in found)]
        ascent = race(
            [Ascent(self, data, start, Pull()) for start in begun if start], "auto", _TRIAL_ROUNDS
        )
        return MomentFit(replace(data, ascent=ascent), None)

    def fit_likelihood(self, data: Sample) -> Parameters:
        found = data.ascent.last.parameters
        return found if self.model.has_start else found.sorted()

    def _first_state(self, data: Sample) -> State:
        if data.ascent is not None:
            return State(0, data.ascent.last.state.shrinkage)
        if data.carried_shapes:
            return State(0, data.carried_shapes.shrinkage)
        # Correlations grow surer with each row.
        return State(0, Shrinkage(weakening=1 / (3 + data.count / len(data.centre) / 4)))

    def _shrinkage(self, data: Sample, evidence: Evidence, sums: Sums, state: State) -> Shrinkage:
        if state.n_rounds > 2 and (state.n_rounds - 1) & (state.n_rounds - 2):
            return state.shrinkage  # it is chosen in rounds 2, 3, 5, 9 and so on, so that EM ends
        assert state.clusters is not None
        ridge = shrinkage.ridge_for(state.clusters, sums.fourth, data.floor) + self.model.reg_covar
        last = state.shrinkage._replace(ridge=ridge)
        if state.n_rounds < 2:
            return state.shrinkage if data.carried_shapes else last
        points = data.screening.points
        chosen = shrinkage.choose(self._shape, evidence, sums.fourth, last, points, state.held)
        return data.carried_shapes.tempered(chosen, data.count) if data.carried_shapes else chosen

    def em_step(self, data: Sample, last: Round, pull: Pull) -> Round:
        state, density = last.state or self._first_state(data), self._density(data, last.parameters)
        sums, held = _sums(density, data, state, pull.gate)
        clusters = sums.clusters(density.means)
        counts, means, scatters = clusters
        learned, cost, freedom = None, 0.0, clusters.freedom
        if not pull.is_empty:
            scale, own = self.scale(data, last.parameters), means
            means, learned, cost = shrink(self.model.space, own + data.centre, counts, scale, pull)
            means = means - data.centre
            scatters = scatters + clusters.times(freedom, clusters.outer(means - own))
        masses = knowledge.total_masses(pull, learned, len(counts))
        target, rows = knowledge.known(data, "covariances", masses, scatters.ndim)
        scatters = scatters + clusters.times(rows, target)
        evidence = Evidence(
            Clusters(counts, means, scatters), freedom + rows, counts + masses + 1e-9
        )
        chosen = self._shrinkage(data, evidence, sums, state._replace(clusters=clusters, held=held))
        covariances = shrinkage.covariances(self._shape, evidence, chosen)
        weights = knowledge.mixing_weights(data, counts, masses)
        found = shaped(self._shape, means + data.centre, weights, covariances)
        influence = shrinkage.influence(self._shape, evidence, chosen)
        return Round(
            knowledge.penalized(self._shape, data, found, last.parameters),
            (sums.log_likelihood - cost) / data.count,
            State(state.n_rounds + 1, chosen, influence, clusters, held),
            learned,
        )

    def _density(self, data: Sample, parameters: Parameters) -> Density:
        return Density(self._shape, data.centred(parameters))

    def calibrate(self, data: Sample, parameters: Parameters) -> Parameters:
        return parameters

    def scale(self, data: Sample, parameters: Parameters) -> Scale:
        variances = converted(per_component(self._shape, parameters), 1, len(data.centre))
        return Scale(data.n_samples, 1.0, data.centre, variances)

    def log_likelihood(self, data: Sample, parameters: Parameters) -> float:
        density = self._density(data, parameters)
        return float(_sums(density, data, State(0, Shrinkage()), None)[0].log_likelihood)

    def start_at(
        self, data: Sample, plain: Parameters, components: Array, held: Array
    ) -> Parameters:
        # The plain clusters may be quite other ones, so only their mean variance is kept.
        variances = np.full(len(components), plain.weights @ self.scale(data, plain).variances)
        weights = Solver.start_at(self, data, plain, components, held).weights
        return knowledge.at_targets(self._shape, data, self._shaped(components, weights, variances))

    def _repeated(self, data: Sample, parameters: Parameters) -> Array:
        return np.zeros(len(parameters.weights), bool)  # shapes can tell equal means apart

    def prepare_stream(self, update: Update, after: Stream) -> Sample:
        data = super().prepare_stream(update, after)
        return replace(data, carried_shapes=shaped_streams.restore(update.before, data))

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        data, state = result.data, result.state
        density = self._density(data, result.parameters)
        return shaped_streams.carry(data, density, state.clusters, state.shrinkage, held)
