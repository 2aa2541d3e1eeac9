"""A round of EM, for all four shapes of covariance."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, converted
from ..._core.evidence import Pull, shrink
from ..._core.parameters import Parameters
from ..._core.rows import add
from ..._core.solver import Round
from ..._core.spaces import Real, Scale
from . import knowledge, shrinkage
from .data import Sample
from .expectation import Clusters, EStep, Influence, Sums
from .shapes import Density, per_component, shaped
from .shrinkage import Evidence, Shrinkage
from .tails import Tails, likeliest_tails

# Fixed: the most rounds that fit variances and weights alone, and the change that ends them.
_CALIBRATION_ROUNDS = 10
_CALIBRATED = 0.02


class State(NamedTuple):
    shrinkage: Shrinkage
    tails: Tails | None  # None if they must stay Gaussian
    n_rounds: int = 0
    influence: Influence | None = None
    clusters: Clusters | None = None  # around the centre, with no prior
    held: Any = None  # beside each block
    # The closing round takes the Gaussians of the clusters that Student's tails have found.
    closing: bool = False


class GaussianEM(NamedTuple):
    data: Sample
    shape: str
    reg_covar: float
    robust: bool

    def density(self, parameters: Parameters) -> Density:
        return Density(self.shape, self.data.centred(parameters))

    def scale(self, parameters: Parameters) -> Scale:
        data = self.data
        variances = converted(per_component(self.shape, parameters), 1, len(data.centre))
        return Scale(data.n_samples, 1.0, data.centre, variances)

    def sums(self, step: EStep, held: Any = None) -> tuple[Sums, Any]:
        sums, held = self.data.screening.points.sweep(step, held)
        return add(sums, self.data.carried and step.of_carried(self.data.carried)), held

    def log_likelihood(self, parameters: Parameters) -> float:
        step = EStep(self.density(parameters), moves_means=False)
        return float(self.sums(step)[0].log_likelihood)

    def first_state(self) -> State:
        data = self.data
        # Correlations grow surer with each row.
        usual = Shrinkage(weakening=1 / (3 + data.count / len(data.centre) / 4))
        return State(data.shrinkage or usual, Tails() if self.robust else None)

    def _shrinkage(self, evidence: Evidence, sums: Sums, state: State) -> Shrinkage:
        data, n_rounds = self.data, state.n_rounds
        if self.shape == "spherical":
            return Shrinkage(ridge=self.reg_covar + 1e-3 * data.floor)
        # It is chosen in rounds 2, 3, 5, 9 and so on, so that EM ends; and only for Gaussians.
        is_due = n_rounds <= 2 or not (n_rounds - 1) & (n_rounds - 2)
        if not (state.closing or (is_due and not (state.tails and state.tails.weight))):
            return state.shrinkage
        assert state.clusters is not None
        ridge = shrinkage.ridge_for(state.clusters, sums.fourth, data.centre, data.floor)
        last = state.shrinkage._replace(ridge=ridge + self.reg_covar)
        if n_rounds < 2:
            return last if data.carried is None else state.shrinkage
        points = data.screening.points
        chosen = last
        for _ in range(3 if state.closing else 1):
            chosen = shrinkage.choose(self.shape, evidence, sums.fourth, chosen, points, state.held)
        if data.carried is None or data.shrinkage is None:
            return chosen
        # Only a stream's rows at hand can be left out, so their choice counts by their share.
        at_hand = max(1 - data.carried.counts.sum() / data.count, 0)
        return data.shrinkage.toward(chosen, np.sqrt(at_hand))

    def step(self, last: Round, pull: Pull, moves_means: bool = True) -> Round:
        data, density = self.data, self.density(last.parameters)
        state: State = last.state or self.first_state()
        step = EStep(
            density, state.tails, not state.closing, state.influence, pull.gate, moves_means
        )
        sums, held = self.sums(step, state.held)
        counts, means, scatters = clusters = sums.clusters(density.means)
        learned, cost, freedom = None, 0.0, clusters.freedom if moves_means else counts
        if not pull.is_empty:
            scale, own = self.scale(last.parameters), means
            means, learned, cost = shrink(Real(), own + data.centre, counts, scale, pull)
            means = means - data.centre
            scatters = scatters + clusters.times(freedom, clusters.outer(means - own))
        masses = knowledge.total_masses(pull, learned, len(counts))
        target, rows = knowledge.known(data, "covariances", masses, scatters.ndim)
        scatters = scatters + clusters.times(rows, target)
        evidence = Evidence(
            Clusters(counts, means, scatters), freedom + rows, counts + masses + 1e-9
        )
        chosen = self._shrinkage(evidence, sums, state._replace(clusters=clusters, held=held))
        found = shaped(
            self.shape,
            means + data.centre if moves_means else last.parameters.components,
            knowledge.mixing_weights(data, counts, masses),
            shrinkage.covariances(self.shape, evidence, chosen),
        )
        tails = state.tails and likeliest_tails(sums.distances, len(data.centre))
        influence = shrinkage.influence(self.shape, evidence, chosen)
        return Round(
            knowledge.penalized(self.shape, data, found, last.parameters),
            (sums.log_likelihood - cost) / data.count,
            State(chosen, tails, state.n_rounds + 1, influence, clusters, held),
            learned,
        )

    def calibrate(self, parameters: Parameters) -> Parameters:
        """The spheres' variances and weights, by likelihood, with the means held still."""
        for _ in range(_CALIBRATION_ROUNDS):
            before, start = parameters, Round(parameters, -np.inf, State(Shrinkage(), None))
            parameters = self.step(start, Pull(), moves_means=False).parameters
            change: Array = np.abs(np.log(parameters["covariances"] / before["covariances"]))
            moved = np.abs(parameters.weights - before.weights).sum()
            if change @ parameters.weights + moved < _CALIBRATED:
                break
        return parameters
