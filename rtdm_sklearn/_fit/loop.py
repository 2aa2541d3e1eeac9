"""The pseudo-data loop (Algorithm 1 of the paper), for any model.

Adam's steps use moments projected on a fixed low-rank basis, so they read no real row. A *refresh*
recomputes the basis and the decomposition from the real and pseudo-rows together. Only refreshed
iterates are returned, so the result is exactly the unregularized fit of those rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from .._linalg.arrays import Array
from .._protocol.parameters import NotIdentified, Parameters, match_components
from .._protocol.penalty import Penalty
from .._protocol.prior import NO_PRIOR, MStepPrior
from .._protocol.solver import PseudoRows, Round
from .adam import Adam, ConvergenceCheck, Iterate
from .m_step import Objective
from .plain import PlainFit
from .result import Result, Settings, Step

# Fixed, as documented under tol: the number of steps over which the fall in the loss is measured.
_WINDOW = 5
# Tuned on the benchmark corpora: the loop stops after this many refreshes in a row without a better
# loss.
_PATIENCE = 5
# Tuned on the benchmark corpora: the most steps between two refreshes. A loop that need not
# converge, because it only tries a strength or gives EM a start, takes one such interval.
INTERVAL = 15
# Fixed, as documented under tol: the tolerance on the components' movement is this times tol.
_MOVE_TOL_FACTOR = 0.2
# Tuned on the two systematic-review corpora: if the loop ends far from the components that the
# prior's targets should give, these fractions of its whole move are tried instead.
_BACKTRACK_FRACTIONS = (0.6, 0.35, 0.15, 0.0)


class _Loop:
    """Runs Adam on the pseudo-rows, and remembers the refreshed iterate of least loss."""

    def __init__(self, rows: PseudoRows, penalty: Penalty, adam: Adam) -> None:
        self.rows, self._penalty, self.adam = rows, penalty, adam
        self.best: tuple[Iterate, Parameters] | None = None
        self.history: list[Step] = []
        adam.begin(rows, rows.start)
        self.first = adam.point

    def refresh(self, point: Iterate) -> tuple[Iterate, Parameters] | None:
        """Refit at ``point`` in a new basis, and continue there. None if the fit is degenerate."""
        try:
            parameters = self.rows.refresh(point.variables)
        except NotIdentified:
            return None
        order = match_components(point.components, parameters.components)
        order = order[self._penalty.order(parameters.components[order])]
        self.rows.commit(order)
        self.adam.begin(self.rows, point.variables)
        found = self.adam.point, parameters.take(order)
        if self.best is None or found[0].loss < self.best[0].loss:
            self.best = found
        return found

    def try_start(self, variables: Array) -> None:
        """Move to ``variables`` unless their loss is higher. They may be far off, so refresh."""
        here = self.adam.point
        there = self.refresh(here._replace(variables=variables))
        if there and there[0].loss > here.loss:
            self.refresh(here)

    def record(self, point: Iterate, refreshed: bool) -> None:
        self.history.append(Step(point.loss, point.cost, point.penalty, refreshed))

    def descend(self, steps: Iterable[int], settings: Settings) -> bool:
        """Run Adam with periodic refreshes, and return whether it converged.

        It stops when five steps lower the loss by less than ``tol`` times its total fall so far, or
        when the components stop moving. The rule is unaffected by the penalty's scale or an added
        constant.
        """
        adam, exact = self.adam, self.adam.point
        gains = [self.first.loss - exact.loss]
        convergence = ConvergenceCheck(
            self.first.components, _MOVE_TOL_FACTOR * settings.tol, exact.components
        )
        interval, since_refresh, n_misses = INTERVAL, 0, 0
        for step in steps:
            before, kept = adam.point.loss, adam.step()
            point, since_refresh = adam.point, since_refresh + 1
            gains.append(gains[-1] + before - point.loss)
            negligible = settings.tol * gains[-1]
            converged = (
                (kept and convergence.has_converged(point.components))
                or adam.stalled
                or (since_refresh >= _WINDOW and 0 < gains[-1] - gains[-1 - _WINDOW] <= negligible)
            )
            is_last = step + 1 == settings.max_iter
            if refreshed := converged or since_refresh >= interval or is_last:
                record = (self.best[0] if self.best else self.first).loss
                refreshed = self.refresh(point) is not None
                # As in a trust-region method, halve the refresh interval if the loss in the old
                # basis was much lower than the exact loss. Otherwise double it.
                error = adam.point.loss - point.loss
                stale = error > max((exact.loss - point.loss) / 2, 10 * negligible)
                interval = max(interval // 2, 3) if stale else min(2 * interval, INTERVAL)
                exact, since_refresh = adam.point, 0
                # Only refreshed iterates can be returned, so stop if their loss is not improving.
                n_misses = n_misses + 1 if exact.loss > record - negligible else 0
                converged = not refreshed or n_misses >= _PATIENCE or (converged and not stale)
            self.record(adam.point, refreshed)
            if converged:
                return True
        return False

    def best_iterate(self) -> tuple[Iterate, Parameters]:
        if self.best is None or self.best[0].loss > self.first.loss:
            self.refresh(self.first)
        if self.best is None:
            raise NotIdentified("the real and pseudo-rows together have degenerate moments")
        return self.best

    def backtracked(self, distance: Callable[[Array], float]) -> tuple[Iterate, Parameters]:
        """The best iterate or, if that overshot, a point partway to it with less ``distance``.

        ``distance`` measures how far components are from the expected ones. The best iterate is
        kept if it has less than half of the first iterate's distance.
        """
        first, (end, _) = self.first, (best := self.best_iterate())
        if distance(end.components) < distance(first.components) / 2:
            return best
        for share in _BACKTRACK_FRACTIONS:
            variables = first.variables + share * (end.variables - first.variables)
            components = first.components + share * (end.components - first.components)
            record = distance(best[0].components)
            if record < min(distance(first.components), distance(components)):
                break
            found = self.refresh(end._replace(variables=variables, components=components))
            if found and distance(found[0].components) < record:
                best = found
        return best


def optimize_pseudo_data(
    plain: PlainFit,
    penalty: Penalty,
    objective: Objective,
    settings: Settings,
    *,
    expected: Array | None = None,
    may_backtrack: bool = False,
    prior: MStepPrior = NO_PRIOR,
) -> Result:
    """Minimise ``cost(P) + lam * penalty(decomposition of X and P)`` over the pseudo-rows P.

    If the penalty pulls towards targets, ``expected`` are the components that the loop should
    reach: the weighted means of the unregularized components and their targets.
    """
    solver, data, n_pseudo = plain.solver, plain.data, objective.n_pseudo
    scale = solver.scale(data, plain.parameters)
    rows = solver.pseudo_rows(data, plain.parameters, n_pseudo, settings.random)
    loop = _Loop(rows, penalty, Adam(objective.penalty, objective.lam, scale.allows))
    if settings.warm_start is not None and settings.warm_start.shape == rows.start.shape:
        loop.try_start(settings.warm_start)
    if expected is not None:
        # Pseudo-rows are 1 / leverage of all rows, so they must move that many times as far as the
        # components should.
        leverage = (data.n_samples + n_pseudo) / n_pseudo
        loop.try_start(rows.moved_by(leverage * (expected - plain.parameters.components)))
    steps = solver.track(range(settings.max_iter), "pseudo-data")
    converged = not objective.lam or loop.descend(steps, settings)
    point, parameters = loop.best_iterate()
    if expected is not None and may_backtrack:
        # When components are similar, the decomposition amplifies the pseudo-rows' effect, and the
        # loop can overshoot.
        separation = partial(solver.model.space.separation, expected, scale=scale)
        point, parameters = loop.backtracked(lambda A: plain.parameters.weights @ separation(A))
    return replace(
        plain.result,
        by_moments=True,
        last=Round(solver.postprocess(data, plain.parameters, Round(parameters), prior)),
        pseudo=rows.block(point.variables),
        variables=np.array(point.variables),
        history=loop.history,
        loop_converged=converged,
    )
