"""A round of EM, for all four shapes of covariance."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._data.rows import add
from ..._linalg.arrays import Array, convert_covariances
from ..._protocol.parameters import Parameters
from ..._protocol.prior import NO_PRIOR, MStepPrior, shrink
from ..._protocol.solver import Round
from ..._protocol.spaces import Real, Scale
from . import knowledge, shrinkage
from .data import MixtureData
from .expectation import Clusters, EStep, Influence, Sums
from .shapes import Density, per_component, shaped
from .shrinkage import Scatters, Shrinkage
from .tails import Tails, likeliest_tails

# Fixed: the most rounds that fit variances and weights alone, and the change that ends them.
_CALIBRATION_ROUNDS = 10
_CALIBRATED = 0.02


class GaussianState(NamedTuple):
    shrinkage: Shrinkage
    tails: Tails | None  # None if they must stay Gaussian
    n_rounds: int = 0
    influence: Influence | None = None
    clusters: Clusters | None = None  # around the centre, with no prior
    held: Any = None  # beside each block


class GaussianEM(NamedTuple):
    data: MixtureData
    shape: str
    reg_covar: float
    robust: bool

    def density(self, parameters: Parameters) -> Density:
        return Density(self.shape, self.data.centred(parameters))

    def scale(self, parameters: Parameters) -> Scale:
        data = self.data
        variances = convert_covariances(per_component(self.shape, parameters), 1, len(data.centre))
        return Scale(data.n_samples, 1.0, data.centre, variances)

    def sums(self, step: EStep, held: Any = None) -> tuple[Sums, Any]:
        sums, held = self.data.screening.points.sweep(step, held)
        return add(sums, self.data.carried and step.of_carried(self.data.carried)), held

    def log_likelihood(self, parameters: Parameters) -> float:
        step = EStep(self.density(parameters), moves_means=False)
        return float(self.sums(step)[0].log_likelihood)

    def first_state(self, remembered: Shrinkage | None) -> GaussianState:
        data = self.data
        # Correlations grow surer with each row.
        usual = Shrinkage(weakening=1 / (3 + data.count / len(data.centre) / 4))
        return GaussianState(
            remembered or data.shrinkage or usual, Tails() if self.robust else None
        )

    def _shrinkage(
        self, evidence: Scatters, sums: Sums, state: GaussianState, chooses: bool
    ) -> Shrinkage:
        data, n_rounds = self.data, state.n_rounds
        if self.shape == "spherical":
            return Shrinkage(ridge=self.reg_covar + 1e-3 * data.floor)
        if not chooses:
            return state.shrinkage
        assert state.clusters is not None
        ridge = shrinkage.ridge_for(state.clusters, sums.fourth, data.centre, data.floor)
        last = state.shrinkage._replace(ridge=ridge + self.reg_covar)
        if n_rounds < 2:
            return last if data.carried is None else state.shrinkage
        points = data.screening.points
        chosen = shrinkage.choose(self.shape, evidence, sums.fourth, last, points, state.held)
        if data.carried is None or data.shrinkage is None:
            return chosen
        # Only a stream's rows at hand can be left out, so their choice counts by their share.
        at_hand = max(1 - data.carried.counts.sum() / data.count, 0)
        return data.shrinkage.toward(chosen, np.sqrt(at_hand))

    def step(self, last: Round, prior: MStepPrior, moves_means: bool = True) -> Round:
        data, density = self.data, self.density(last.parameters)
        state: GaussianState = last.state or self.first_state(last.memory)
        # The shrinkage is chosen in rounds 2, 3, 5, 9 and so on, so that EM ends. It is judged as
        # for Gaussians, so those rounds lighten no row, and nor does the closing one.
        n_rounds = state.n_rounds
        is_due = n_rounds <= 2 or not (n_rounds - 1) & (n_rounds - 2)
        chooses = last.closing or (is_due and self.shape != "spherical")
        step = EStep(density, state.tails, not chooses, state.influence, prior.gate, moves_means)
        sums, held = self.sums(step, state.held)
        counts, means, scatters = clusters = sums.clusters(density.means)
        learned, cost, freedom = None, 0.0, clusters.freedom if moves_means else counts
        if not prior.is_empty:
            scale, own = self.scale(last.parameters), means
            means, learned, cost = shrink(Real(), own + data.centre, counts, scale, prior)
            means = means - data.centre
            scatters = scatters + clusters.times(freedom, clusters.outer(means - own))
        masses = prior.masses + (learned.masses if learned else 0 * counts)
        target, rows = knowledge.known(
            prior, "covariances", masses, scatters.ndim, len(data.centre)
        )
        scatters = scatters + clusters.times(rows, target)
        evidence = Scatters(
            Clusters(counts, means, scatters), freedom + rows, counts + masses + 1e-9
        )
        chosen = self._shrinkage(
            evidence, sums, state._replace(clusters=clusters, held=held), chooses
        )
        found = shaped(
            self.shape,
            means + data.centre if moves_means else last.parameters.components,
            knowledge.mixing_weights(prior, counts, masses),
            shrinkage.covariances(self.shape, evidence, chosen),
        )
        tails = state.tails and likeliest_tails(sums.distances, len(data.centre))
        influence = shrinkage.influence(self.shape, evidence, chosen)
        return Round(
            knowledge.penalized(self.shape, prior, data.n_samples, found, last.parameters),
            (sums.log_likelihood - cost) / data.count,
            GaussianState(chosen, tails, state.n_rounds + 1, influence, clusters, held),
            chosen,
            learned,
            # A run is not over until its shrinkage has been chosen twice.
            converged=False if n_rounds < 5 and self.shape != "spherical" else None,
            # A closing round takes the Gaussians of the clusters that Student's tails have found.
            provisional=bool(state.tails and state.tails.weight and not last.closing),
        )

    def calibrate(self, parameters: Parameters, prior: MStepPrior = NO_PRIOR) -> Parameters:
        """The spheres' variances and weights, by likelihood, with the means held still."""
        penalties = MStepPrior(other_values=prior.other_values)
        for _ in range(_CALIBRATION_ROUNDS):
            before, start = parameters, Round(parameters, -np.inf, GaussianState(Shrinkage(), None))
            parameters = self.step(start, penalties, moves_means=False).parameters
            change: Array = np.abs(np.log(parameters["covariances"] / before["covariances"]))
            moved = np.abs(parameters.weights - before.weights).sum()
            if change @ parameters.weights + moved < _CALIBRATED:
                break
        return parameters
