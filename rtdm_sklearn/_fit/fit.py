"""One whole fit, for any model: bind the penalty, choose its strength, plan, run, and report."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._data.rows import CachedByBlock
from .._protocol.model import shares
from .._protocol.parameters import NotIdentified
from .._protocol.penalty import Context, Penalty
from ..exceptions import RegularizerWarning
from .loop import INTERVAL, optimize_pseudo_data
from .plain import PlainFit
from .plan import Plan, make_plan
from .refine import run_em
from .report import finish
from .request import Request
from .result import FitOutcome, Result, Searched, Settings
from .strength import choose_strength
from .targets import weigh_targets


def fit(plain: PlainFit, settings: Settings) -> FitOutcome:
    request = Request(plain, bind(plain, settings), settings)
    weights = weigh_targets(plain, request)
    path = choose_strength(request, weights)
    plan = make_plan(plain, request, weights, path)
    try:
        result = run_plan(plain, request, plan)
    except NotIdentified as cause:
        if not plan.loop:
            raise
        plain.give_up_moments(cause)
        result = run_plan(plain, request, plan := plan.without_loop())
    floor = weights.prior.learned_bounds[0] if weights else None
    searched = Searched(settings.known.n_samples or plain.data.n_samples, path, floor)
    return finish(plain, result, request.penalty, plan, settings, searched)


def run_plan(plain: PlainFit, request: Request, plan: Plan) -> Result:
    result = run_loop(request, plan) if plan.loop else plain.result
    lam, n_pseudo, _ = plan.reported
    return run_em(request, replace(result, lam=plan.strength * lam, n_pseudo=n_pseudo), plan)


def run_loop(request: Request, plan: Plan) -> Result:
    assert plan.loop is not None
    (objective, expect), settings = plan.loop, request.settings
    # EM goes on to the posterior mode, so the loop's last steps would be wasted. But a numeric
    # n_pseudo bounds EM by what the loop can reach, so then the loop must converge.
    is_short = plan.em.runs and not request.n_pseudo_is_set and settings.max_iter >= INTERVAL
    result = optimize_pseudo_data(
        request.plain,
        request.bound,
        objective._replace(lam=plan.strength * objective.lam),
        replace(settings, max_iter=INTERVAL) if is_short else settings,
        expected=expect(plan.strength) if expect else None,
        # A term without a target rightly moves the fit away from the expected components.
        may_backtrack=plan.em.objective is None,
        prior=plan.em.prior._replace(given=plan.em.observations),
    )
    return replace(result, loop_converged=True) if is_short else result


def bind(plain: PlainFit, settings: Settings) -> Penalty | None:
    """Build the regularizer's `Penalty`, and reorder the unregularized components to match it.

    This happens even when ``lam``, ``n_pseudo`` or ``strength`` is zero. All candidates of a grid
    search then have the same component order and names, and a faulty regularizer fails in all of
    them.
    """
    if settings.regularizer is None:
        return None
    solver, data, messages = plain.solver, plain.data, list[str]()
    # A regularizer that uses labels propagates them from the unsupervised fit, and checks them
    # against it. So it is shown that fit after EM, and other regularizers the fit before EM.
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
        transform=CachedByBlock(partial(shares, solver.model, shown)),
        labelled=settings.labelled,
        _other_parameter_names=solver.other_parameters,
        _rows=data.rows,
        parameters=shown,
        _scale=partial(solver.scale, data),
        _messages=messages,
    )
    penalty = context.bind(settings.regularizer)
    plain.reorder(penalty.order(plain.parameters.components))
    plain.result = plain.result.with_warnings(*map(RegularizerWarning, messages))
    return penalty
