"""A fit under a penalty of known weight: the pseudo-data loop, then refinement."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .arrays import Array
from .evidence import Pull
from .parameters import Parameters
from .penalty import Penalty
from .pseudo_data import as_history, follow, optimize
from .refine import Ascent, race, unwatched
from .result import Result, Settings
from .solver import Solver
from .stopping import Aim

# Fixed: a budget of rounds for a penalty where the moments failed.
_FALLBACK_ROUNDS = 30
# Tuned on the benchmark corpora: how far pseudo-rows may move once a component has diverged. For
# a word, that is under a factor of 2.
_SHORT_RADIUS = 0.6


def starts(solver: Solver, result: Result, penalty: Penalty | None) -> list[Parameters]:
    """Where refinement may begin, in the order of the fit so far. The first wins a tie."""

    def in_order(start: Parameters) -> Parameters:
        start = start.take(follow(result.parameters.components, start.components))
        return start.take(penalty.order(start.components)) if penalty else start

    previous = result.data.previous
    second = solver.second_start(result.data) if result.method == "moments" else None
    found = [previous and in_order(previous), result.parameters, second and in_order(second)]
    return [start for start in found if start]


def finish(solver: Solver, result: Result, ascent: Ascent, credit: float = 0.0) -> Result:
    """``result``, with as much of a finished ascent as the rows support."""
    end = ascent.closed().last.parameters
    if result.method == "moments":
        end = solver.line_search(result.data, result.parameters, ascent.last, max(credit, 0))
    return replace(
        result,
        parameters=end,
        n_rounds=ascent.n_rounds,
        refine_converged=ascent.converged,
        state=ascent.last.state,
    )


def _best_ascent(
    solver: Solver,
    result: Result,
    settings: Settings,
    penalty: Penalty | None,
    watch: Callable[[Array], None] = unwatched,
) -> Ascent:
    ascents = []
    for start in starts(solver, result, penalty):
        descent = result.descent(penalty) if penalty else None
        ascents.append(Ascent(solver, result.data, start, Pull(), descent, result.n_pseudo, watch))
    return race(ascents, settings.refine_iter)


def refined(solver: Solver, result: Result, settings: Settings, penalty: Penalty | None) -> Result:
    if settings.refine_iter == 0:
        return result
    if (done := result.data.ascent) and penalty is None and not result.data.other_values:
        return replace(finish(solver, result, done), parameters=result.parameters)
    best = _best_ascent(solver, result, settings, penalty)
    saved = penalty.value(result.parameters.components) - best.records[-1][2] if penalty else 0
    return finish(solver, result, best, result.lam * saved)


def refined_alone(
    solver: Solver,
    settings: Settings,
    penalty: Penalty,
    base: Result,
    watch: Callable[[Array], None],
) -> Result:
    """Refinement under the penalty, with no loop before it. At convergence, that adds nothing."""
    best = _best_ascent(solver, base, settings, penalty, watch)
    saved = penalty.value(base.parameters.components) - best.records[-1][2]
    result = finish(solver, base, best, base.lam * saved)
    return replace(result, history=as_history(best.records), pseudo=best.pseudo_rows())


class _Diverged(Exception):
    """A penalty that rewards extremes has begun to take a component over."""


def restrained(
    solver: Solver,
    base: Result,
    watched: bool,
    run: Callable[[Result, Callable[[Array], None]], Result],
    expected: Array | None = None,
) -> Result:
    """``run(base, watch)``; again with the pseudo-data held close, if ``watch`` sees divergence.

    That is judged from the ``expected`` components, or else from the plain fit.
    """
    scale = solver.scale(base.data, base.plain)
    usual = base.plain if expected is None else base.plain.replace(components=expected)

    def watch(components: Array) -> None:
        if watched and solver.model.space.has_diverged(usual, components, scale):
            raise _Diverged

    try:
        return run(base, watch)
    except _Diverged:
        return run(replace(base, radius=_SHORT_RADIUS), unwatched)


def penalized(
    solver: Solver,
    settings: Settings,
    penalty: Penalty,
    warm_start: Array | None,
    base: Result,
    watch: Callable[[Array], None],
    aim: Aim | None = None,
) -> Result:
    """The pseudo-data loop. It may start from pseudo-rows that lead to an ``aim``."""
    data = base.data
    if base.method == "likelihood":
        rounds = min(_FALLBACK_ROUNDS, settings.max_iter)
        ascent = Ascent(solver, data, base.plain, Pull(), base.descent(penalty), base.n_pseudo)
        end = ascent.run(rounds).last.parameters
        watch(end.components)
        losses = np.array([record[0] for record in ascent.records])
        settled = rounds == _FALLBACK_ROUNDS or np.ptp(losses[-3:]) < settings.tol * np.ptp(losses)
        end, history = solver.calibrate(data, end), as_history(ascent.records)
        return replace(base, parameters=end, history=history, converged=bool(settled))
    pseudo = solver.pseudo_rows(data, base.plain, base.n_pseudo, settings.random)
    warm_starts = [] if warm_start is None else [warm_start]
    if aim is not None:
        leverage = (data.n_samples + base.n_pseudo) / base.n_pseudo
        warm_starts.append(pseudo.moved_by(leverage * (aim.components - base.plain.components)))
    outcome = optimize(
        pseudo,
        penalty,
        base.descent(penalty),
        max_iter=settings.max_iter,
        tol=settings.tol,
        track=settings.track,
        watch=watch,
        warm_starts=warm_starts,
        aim=aim,
    )
    watch(outcome.parameters.components)
    return replace(
        base,
        parameters=solver.calibrate(data, outcome.parameters),
        pseudo=pseudo.block(outcome.variables),
        variables=outcome.variables,
        history=outcome.history,
        converged=outcome.converged,
    )
