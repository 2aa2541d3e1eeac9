"""One whole fit, for any model: bind, plan, run the loop, refine, diagnose and report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.rows import Block, Remembered
from .._linalg.arrays import Array
from .._protocol.gradient_check import describe, gradient_at
from .._protocol.model import MomentModel, shares
from .._protocol.parameters import NotIdentified, Parameters, match_components
from .._protocol.penalty import Context, Penalty
from .._protocol.prior import has_target, pulled, scaled
from .._protocol.solver import Data, Solver
from .._protocol.spaces import Simplex
from ..exceptions import IdentifiabilityWarning, RegularizerWarning
from .em import EMRun, PenalizedStep, race
from .loop import Diverged, check_divergence, make_adam, optimize_pseudo_data
from .plain import PlainFit
from .plan import DELIBERATE, Fault, Plan, make_plan
from .result import Report, Result, Settings, Step

# Tuned on the paper's figure 5: the share of what the loop won that refinement may give back, and
# the shares of the way back that are tried to keep the rest.
_GIVEN_BACK = 0.1
_SHARES = np.linspace(0, 1, 11)
# Fixed: pseudo-data are spent when the penalty has gained this many times their cost, where twice
# is usual, while it still has this share of its slope.
_SPENT = 50.0
_STILL_STEEP = 0.1


def fit(solver: Solver, data: Data, settings: Settings) -> Report:
    plain = PlainFit(solver, data, settings.rounds)
    penalty = bind(plain, settings)
    plan = make_plan(plain, penalty, settings)
    while True:  # each kind of fault comes a bounded number of times; see `Plan.after`
        result = replace(plain.result, lam=plan.strength * plan.lam, n_pseudo=plan.n_pseudo)
        try:
            if plan.loop:
                result = optimize_pseudo_data(plain, result, penalty, plan, settings)
            if plan.refines:
                result = refine(plain, result, penalty, plan)
            elif not plan.loop and plan.prior.other_values:
                result = result.at(
                    solver.polish(plain.data, plain.moments, result.last, plan.prior)
                )
            loss = _likelihood_loss(plain, result, plan)
            if loss <= 1 or not plan.back_offs:
                return _report(plain, result, penalty, plan, settings, loss)
            plan = plan.after(Fault.LOST_LIKELIHOOD)
        except Diverged:
            plan = plan.after(Fault.DIVERGED)
        except NotIdentified as cause:
            if not plan.loop:
                raise
            message = (
                f"The penalty was applied by likelihood, not by moments: {cause}. Lower "
                "n_components or n_pseudo."
            )
            plain.result = replace(plain.result, by_moments=False)
            plain.result = plain.result.warning_of(IdentifiabilityWarning(message))
            plan = plan.after(Fault.LOST_MOMENTS)


def bind(plain: PlainFit, settings: Settings) -> Penalty | None:
    """The regularizer's penalty. The plain fit is put in the order that it asks for.

    It is bound even when switched off, so that a grid's candidates share one order and one set of
    names, and a faulty regularizer fails in all of them.
    """
    if settings.regularizer is None:
        return None
    solver, data, messages = plain.solver, plain.data, list[str]()
    # Labels are spread from, and compared with, what the estimator gives without them.
    shown = plain.in_order(plain.refined.parameters) if settings.labelled else plain.parameters
    context = Context(
        space=solver.model.space,
        feature_names=settings.feature_names,
        n_samples=data.n_samples,
        n_pseudo=settings.pseudo_count(data.n_samples),
        components=shown.components.copy(),
        weights=shown.weights.copy(),
        spectrum=data.spectrum.copy(),
        lam_is_auto=settings.lam == "auto",
        is_partial=settings.is_partial,
        transform=Remembered(partial(shares, solver.model, shown)),
        labelled=settings.labelled,
        _others=solver.other_parameters,
        _rows=data.rows,
        parameters=shown,
        _scale=partial(solver.scale, data),
        _messages=messages,
    )
    penalty = context.bind(settings.regularizer)
    plain.reorder(penalty.order(plain.parameters.components))
    plain.result = plain.result.warning_of(*map(RegularizerWarning, messages))
    return penalty


def _ordered(parameters: Parameters, plain: PlainFit, penalty: Penalty) -> Parameters:
    parameters = plain.in_order(parameters)
    return parameters.take(penalty.order(parameters.components))


def refine(plain: PlainFit, result: Result, penalty: Penalty | None, plan: Plan) -> Result:
    """EM under the plan's prior and penalty. ``result`` is the loop's answer, if that has run."""
    solver, data = plain.solver, plain.data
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
        free = plan.weighed.last if plan.weighed else plain.refined.last
        usual = _ordered(free.parameters, plain, penalty)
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


def _likelihood_loss(plain: PlainFit, result: Result, plan: Plan) -> float:
    if np.isinf(plan.budget):
        return 0.0
    return plain.solver.likelihood_loss(plain.data, plain.parameters, result.parameters)


def _rows_won(model: MomentModel, parameters: Parameters, block: Block) -> Array:
    winners = shares(model, parameters, block.values).argmax(axis=1)
    weights = block.weights * (model.space.row_sizes(block.values) > 0)
    return np.bincount(winners, weights, len(parameters.weights))


def _is_spent(plain: PlainFit, result: Result, plan: Plan) -> bool:
    """Whether the pseudo-data have done all they can, though the penalty asks for more."""
    objective = plan.loop or plan.penalized
    if objective is None or not result.history:
        return False
    start, end = plain.parameters.components, result.parameters.components
    gain = plan.strength * objective.lam * (objective.penalty(start) - result.history[-1].penalty)
    slopes = [np.linalg.norm(gradient_at(objective.penalty, place)) for place in (start, end)]
    return gain > _SPENT * result.history[-1].pseudo_cost and slopes[1] > _STILL_STEEP * slopes[0]


def _messages(
    plain: PlainFit, result: Result, penalty: Penalty, plan: Plan, settings: Settings, loss: float
) -> Iterator[str]:
    name = describe(settings.regularizer)
    if loss > plan.budget:
        yield (
            f"The regularizer {name} contradicts the data, and at lam={result.lam:.3g} the fit to "
            "the real rows was sacrificed to it. Check the prior, or lower lam, strength or n_pseudo."
        )
    elif settings.strength > DELIBERATE and _is_spent(plain, result, plan):
        yield (
            f"At strength={settings.strength:g}, n_pseudo bounds how far {name} can move the model: "
            f"its {result.n_pseudo:.0f} rows are spent, and more strength changes little. For a "
            "larger move, raise n_pseudo."
        )
    reviews = [part.review for _, part in penalty.terms() if part.review and result.n_pseudo]
    if reviews:
        found = result.parameters
        n_won = plain.data.rows.sum(partial(_rows_won, plain.solver.model, found))
        for review in reviews:
            yield from review(found.components, found.weights, n_won)


def _stream_order(found: Array, previous: Array, penalty: Penalty | None) -> Array:
    """The order of a stream's last answer, among the components that the penalty leaves free."""
    order = np.arange(len(found))
    free = np.ones(len(found), bool)
    for _, part in penalty.terms() if penalty else ():
        if part.target is not None:
            free[: len(part.target)] &= ~has_target(part.target)
    for place, name in enumerate((penalty and penalty.component_names) or ()):
        free[place] &= name is None
    if free.any():
        order[free] = order[free][match_components(previous[free], found[free])]
    if penalty and not np.isclose(penalty.value(found[order]), penalty.value(found), atol=0):
        return np.arange(len(found))
    return order


def _report(
    plain: PlainFit,
    result: Result,
    penalty: Penalty | None,
    plan: Plan,
    settings: Settings,
    loss: float,
) -> Report:
    data, unrefined, penalties = plain.data, plain.parameters, None
    if penalty is not None:
        messages = _messages(plain, result, penalty, plan, settings, loss)
        result = result.warning_of(*plan.warnings, *map(RegularizerWarning, messages))
        before, after = (float(penalty.value(p.components)) for p in (unrefined, result.parameters))
        penalties = before, after
    if data.previous is not None:
        order = _stream_order(result.parameters.components, data.previous.components, penalty)
        result, unrefined = result.reordered(order), unrefined.take(order)
    shown, attributes, found = plain.solver.describe(data, result.last, settings.feature_names)
    names = (penalty and penalty.component_names) or ()
    return Report(
        data, result.at(shown).warning_of(*found), unrefined, attributes, names, penalties
    )
