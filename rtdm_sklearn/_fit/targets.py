"""Estimates from the data how much weight a penalty's targets should get (empirical Bayes).

A *target* is a value towards which a penalty pulls a component. It acts as a conjugate prior: a
number of pseudo-observations at that value. That number, its *mass*, is learned during EM.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._linalg.arrays import Array, ratio
from .._protocol.gradient_check import gradient_at
from .._protocol.parameters import Parameters
from .._protocol.penalty import Penalty
from .._protocol.prior import (
    MAX_TARGET_WEIGHT,
    NO_PRIOR,
    MStepPrior,
    Observations,
    PseudoObservations,
    has_target,
    scaled,
    weighted_mean_with_targets,
)
from .._protocol.solver import Round
from .em import EMRun
from .plain import PlainFit
from .request import PenaltyKind, Request
from .target_floor import least_target_mass

# Tuned on six everyday tables: a run of EM that ties each row to its nearest target is kept only if
# it finds each target worth more than about this many rows.
_MIN_TARGET_ROWS = 3.5


class Target(NamedTuple):
    """One term of a penalty that has a target."""

    weight: float
    penalty: Penalty
    stated: PseudoObservations  # the target, with any masses that the penalty specifies
    is_learned: Array  # (K,) whether each component's mass is to be learned from the data


def _row_component_masks(
    members: list[Callable[[Array], Array]], target_share: Array, X: Array
) -> Array:
    """(N, K) how far each row may use each component: 1, or 1 - target_share for a non-member."""
    masks = np.ones((X.shape[0], len(target_share)))
    for function in members:
        shares = function(X)
        masks[:, : shares.shape[1]] *= 1 - target_share[: shares.shape[1]] * (1 - shares)
    return masks


def _target_error(run: EMRun) -> float:
    """The targets' estimated squared error, in units of one observation's variance: 1 / mass."""
    assert run.last.learned is not None
    return float(np.mean(1 / run.last.learned.masses))


class Targets:
    """The terms of a penalty that have a target. ``limit`` is the user's ``n_pseudo``, or None."""

    def __init__(self, plain: PlainFit, penalty: Penalty, limit: float | None) -> None:
        self._plain, self._penalty = plain, penalty
        self.scale = scale = plain.solver.scale(plain.data, plain.parameters)
        self._limit = limit and limit * scale.row_size
        self.counts = scale.n_samples * scale.row_size * plain.parameters.weights
        self.terms = [self._term(w, part) for w, part in penalty.terms() if part.target is not None]

    def _term(self, weight: float, penalty: Penalty) -> Target:
        """A term's target and stated masses, padded to all K components."""
        assert penalty.target is not None
        target = np.full_like(self._plain.parameters.components, np.nan)
        target[: len(penalty.target)] = penalty.target
        rows = np.full(len(target), np.nan)
        if penalty.target_weight is not None:
            rows[: len(penalty.target)] = penalty.target_weight
        masses = np.nan_to_num(rows) * self.scale.row_size * has_target(target)
        is_learned = np.isnan(rows) & has_target(target)
        return Target(weight, penalty, PseudoObservations(target, masses), is_learned)

    def _capped(self, masses: Array) -> Array:
        """``masses``, each limited to the observations in the user's ``n_pseudo`` rows."""
        return masses if self._limit is None else np.minimum(masses, self._limit)

    def observations(self, term: Target, learned: PseudoObservations | None) -> Observations:
        """A term's pseudo-observations: those that it specifies, and those that were learned.

        If the user set ``n_pseudo``, each learned mass gains 1 / K of it, and every mass is capped
        at it.
        """
        found = [term.stated._replace(masses=self._capped(term.stated.masses))]
        if learned is not None and term.is_learned.any():
            n_terms = sum(each.is_learned for each in self.terms)
            evidence = term.is_learned * ratio(learned.masses, n_terms)
            asked = term.is_learned * (self._limit or 0) / len(evidence)
            kept = ratio(self._capped(evidence + asked), evidence + asked)
            found.append(learned._replace(masses=kept * evidence))
            found.append(term.stated._replace(masses=kept * asked))
        return scaled([each for each in found if each.masses.any()], term.weight)

    def all_observations(self, learned: PseudoObservations | None) -> Observations:
        return tuple(each for term in self.terms for each in self.observations(term, learned))

    def prior(self, others: MStepPrior, strength: float) -> MStepPrior:
        """The M-step's prior while the masses are being learned."""
        given = scaled(self.all_observations(None), strength)
        # Where several terms give a target for one entry, learn the mass of their mean.
        parts = [np.where(t.is_learned[:, None], t.stated.target, np.nan) for t in self.terms]
        known = sum(~np.isnan(part) for part in parts)
        mean = np.where(known, ratio(sum(map(np.nan_to_num, parts)), known), np.nan)
        prior = others._replace(given=given, learned=mean if np.any(known) else None)
        members = [term.penalty.members for term in self.terms if term.penalty.members]
        target_share = ratio(prior.masses, prior.masses + self.counts)
        return prior._replace(
            row_component_mask=partial(_row_component_masks, members, target_share)
            if members
            else None
        )

    def learn_weights(self, prior: MStepPrior, rounds: int | None) -> EMRun:
        """Learn the masses by EM, which starts at the targets or at the plain fit."""
        plain, solver, data = self._plain, self._plain.solver, self._plain.data
        start, *masked = solver.starts(data, plain.parameters, prior)
        restarted = plain.result.last.restarted
        at_targets = EMRun(solver, data, restarted(start.parameters), prior)
        if prior.learned is None or (prior.learned_bounds[0] and data.previous is None):
            # The masses were given, or held-out rows have favoured the targets.
            return at_targets.run(rounds)
        free = plain.run.last
        free = free.restarted(free.parameters.take(self._penalty.order(free.parameters.components)))
        best = EMRun(solver, data, free, prior).run(rounds)
        if solver.model.space.of_words and not (prior.learned_bounds[0] or prior.given):
            # Neither held-out documents nor stated masses favour the targets. A start there would
            # be like a random restart, which can score higher only by overfitting.
            return best
        best = max(best, at_targets.run(rounds), key=lambda run: run.objective)
        for parameters, mask in masked:
            tied = EMRun(
                solver, data, restarted(parameters), prior._replace(row_component_mask=mask)
            )
            # Keep the clustering whose means are nearer to the targets.
            if _target_error(tied.run(rounds)) < min(_target_error(best), 1 / _MIN_TARGET_ROWS):
                best = tied
        return best

    def loop_masses(self, target: Array, refined: Parameters) -> PseudoObservations:
        """The masses that move the moment estimate closest to EM's result, ``refined``.

        Moment estimates are noisier than EM's, so an accurate target deserves more weight against
        them.
        """
        space, start = self._plain.solver.model.space, self._plain.parameters.components
        moves = space.best_shares(start, space.complete(target, start), refined.components)
        odds = moves / np.maximum(1 - moves, moves / MAX_TARGET_WEIGHT)
        return PseudoObservations(target, has_target(target) * odds * self.counts)

    def expected_components(self, observations: Observations) -> Array:
        """The unregularized components, averaged with these pseudo-observations by weight."""
        plain = self._plain
        return weighted_mean_with_targets(
            plain.solver.model.space, plain.parameters.components, self.counts, observations
        )

    def balancing_lam(self, penalty: Penalty, expected: Array, n_pseudo: float) -> float:
        """The ``lam`` that makes ``expected`` a stationary point of the loop's loss."""
        plain, scale, space = self._plain.parameters, self.scale, self._plain.solver.model.space
        leverage = (scale.n_samples + n_pseudo) / n_pseudo
        rows = plain.components + leverage * (expected - plain.components)
        separation = plain.weights @ space.separation(plain.components, rows, scale)
        cost = scale.row_size * n_pseudo * separation
        penalty_drop = np.sum(gradient_at(penalty.value, expected) * (plain.components - expected))
        return float(ratio(cost, penalty_drop))


class TargetWeights(NamedTuple):
    targets: Targets
    prior: MStepPrior
    run: EMRun | None  # the run that learned the masses; None if all are given and EM is off
    loop_masses: PseudoObservations | None  # the masses for the pseudo-data loop, if that runs

    @property
    def observations(self) -> Observations:
        """The targets as pseudo-observations, at their given or learned weights."""
        return self.targets.all_observations(self.run.last.learned if self.run else None)


def weigh_targets(plain: PlainFit, request: Request) -> TargetWeights | None:
    """Run EM to learn the masses of the penalty's targets. None if it has no target."""
    if request.kind not in (PenaltyKind.TARGETS, PenaltyKind.TARGETS_AND_OTHERS):
        return None
    targets = Targets(plain, request.bound, request.n_pseudo if request.n_pseudo_is_set else None)
    prior = targets.prior(request.other_parameters, request.settings.strength)
    run = loop_masses = None
    if request.refines:
        if prior.learned is not None and plain.solver.model.space.of_words:
            floor = request.settings.known.target_floor
            floor = least_target_mass(plain, prior, request.bound) if floor is None else floor
            prior = prior._replace(learned_bounds=(floor, np.inf))
        run = targets.learn_weights(prior, request.settings.rounds or None)
    elif prior.learned is not None:  # start at the plain fit, as the loop will, so components match
        run = EMRun(plain.solver, plain.data, Round(plain.parameters), prior).run(None)
    if request.loops_for_targets and run and run.last.learned:
        refined = run.finished(plain.result, plain.moments).parameters
        loop_masses = targets.loop_masses(targets.prior(NO_PRIOR, 1.0).learned, refined)
    return TargetWeights(targets, prior, run, loop_masses)
