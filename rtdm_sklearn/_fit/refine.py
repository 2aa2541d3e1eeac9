"""Refinement under a plan: where EM starts, and keeping what the loop won."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.rows import Block
from .._linalg.arrays import Array
from .._protocol.gradient_check import gradient_at
from .._protocol.parameters import Parameters, match_components
from .._protocol.penalty import Penalty
from .._protocol.prior import pulled, scaled
from .._protocol.spaces import Simplex
from .em import EMRun, PenalizedStep, race
from .loop import check_divergence, make_adam
from .plain import PlainFit
from .plan import Plan
from .result import Result, Step

# Tuned on the paper's figure 5: the share of what the loop won that refinement may give back, and
# the shares of the way back that are tried to keep the rest.
_GIVEN_BACK = 0.1
_SHARES = np.linspace(0, 1, 11)


def _ordered(parameters: Parameters, plain: PlainFit, penalty: Penalty) -> Parameters:
    parameters = plain.in_order(parameters)
    return parameters.take(penalty.order(parameters.components))


def refine(plain: PlainFit, result: Result, penalty: Penalty | None, plan: Plan) -> Result:
    """EM under the plan's prior and penalty. ``result`` is the loop's answer, if that has run."""
    solver, data = plain.solver, plain.data
    if not plan.refines:
        if plan.loop or not plan.prior.other_values:
            return result
        return result.at(solver.polish(data, plain.moments, result.last, plan.prior))
    before = result.parameters if plain.moments else None
    prior = plan.prior._replace(given=scaled(plan.observations, plan.strength))
    if penalty is None or not (plan.weighed or plan.penalized or prior.given or prior.other_values):
        free = replace(plain.refined, warnings=result.warnings, n_pseudo=0)
        return free.at(_ordered(free.parameters, plain, penalty)) if penalty else free

    starts = [result.last.restarted(result.parameters)] if plan.loop else []
    if plan.weighed:
        starts.insert(0, plan.weighed.last)
    elif not starts or plain.run.start.parameters is not plain.parameters:
        # The moments' answer was not the best start, so the loop's need not be.
        starts.append(
            plain.refined.last.restarted(_ordered(plain.refined.parameters, plain, penalty))
        )

    def penalized() -> PenalizedStep | None:
        if plan.penalized is None:
            return None
        adam = make_adam(plain, plan.penalized, plan)
        return PenalizedStep(solver.model.space, adam, plan.penalized.n_pseudo)

    run = plan.weighed if plan.is_weighed else None
    run = run or race([EMRun(solver, data, s, prior, penalized()) for s in starts], plan.rounds)
    refined = run.finished(result, before)
    if plan.loop and not (plan.weighed or run.start is starts[0]):
        return refined  # it is another maximum than the loop's, so there is no way between them
    if plan.loop:
        unpenalized = plan.weighed.last if plan.weighed else plain.refined.last
        usual = _ordered(unpenalized.parameters, plain, penalty)
        return refined.at(_keeping(plain, result.parameters, refined.parameters, usual, plan))
    check_divergence(plain, plan, refined.parameters.components)
    if plan.observations:
        rows = pulled(
            solver.model.space, refined.parameters.components, 0 * prior.masses, prior.given
        )
        held, value = prior.masses > 0, float(penalty.value(refined.parameters.components))
        pseudo = Block(*solver.model.space.pseudo_rows(rows[held], prior.masses[held]))
        return replace(refined, pseudo=pseudo, history=[Step(result.lam * value, 0.0, value)])
    if run.penalize:
        return replace(refined, pseudo=run.penalize.as_rows(), history=run.penalize.history)
    return refined


def _keeping(
    plain: PlainFit, loop: Parameters, refined: Parameters, free: Parameters, plan: Plan
) -> Parameters:
    """``refined``, moved back towards the loop's answer until it has kept what the loop won.

    Pseudo-counts can only add to an M-step, so they hold less than pseudo-rows win in the moments.
    ``free`` is what refinement gives without the penalty.
    """
    assert plan.penalized is not None
    value, space = plan.penalized.penalty, plain.solver.model.space
    start = plan.aim(plan.strength) if plan.aim else plain.parameters.components
    won = max(value(start) - value(loop.components), 0)
    goal = max(value(loop.components), value(free.components) - won) + _GIVEN_BACK * won
    if not won or value(refined.components) <= goal:
        return refined
    # Entries that the penalty ignores stay as refinement left them.
    move = (
        loop.components[match_components(refined.components, loop.components)] - refined.components
    )
    move *= gradient_at(value, refined.components) != 0

    def moved(share: float) -> Array:
        components = refined.components + share * move
        return components / space.totals(components) if isinstance(space, Simplex) else components

    values = np.array([value(moved(share)) for share in _SHARES])
    best = int(np.argmin(np.maximum(values, goal)))  # the first that reaches the goal, if any does
    near = slice(max(best - 1, 0), best + 1)
    return refined.replace(components=moved(np.interp(-goal, -values[near], _SHARES[near])))
