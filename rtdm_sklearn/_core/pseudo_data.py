"""The pseudo-data loop (Algorithm 1 of the paper), for any model.

Steps work on a sketch in a basis held still. A *refresh* is the plain fit on real and
pseudo-rows together; only refreshed iterates are returned, which is what makes the answer
exactly the decomposition of their union.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .arrays import Array
from .descent import Descent, Point, PseudoRows
from .parameters import NotIdentified, Parameters
from .penalty import Penalty, assign
from .progress import Track
from .stopping import Aim, Approach, Settling, squared

# Fixed, as documented under tol: the steps over which progress is judged.
_WINDOW = 10
# Tuned on the benchmark corpora: the steps between refreshes, and how many may fail to improve.
_FIRST_INTERVAL = 15
_LONGEST_INTERVAL = 40
_MAX_MISSES = 6
# Tuned on the same: the components' move, relative to their spread, that makes a basis stale.
_STALE_DRIFT = 0.05
# Fixed, as documented under tol: the share of it at which the components have settled.
_SETTLED_SHARE = 0.2
HISTORY_KEYS = ("loss", "pseudo_cost", "penalty", "refreshed")


class Outcome(NamedTuple):
    parameters: Parameters
    variables: Array
    history: dict[str, Array]
    converged: bool


def as_history(records: list[tuple[float, float, float, bool]]) -> dict[str, Array]:
    table = np.array(records, dtype=float).reshape(-1, len(HISTORY_KEYS))
    history = {key: column.copy() for key, column in zip(HISTORY_KEYS, table.T, strict=True)}
    return history | {"refreshed": history["refreshed"].astype(bool)}


def follow(previous: Array, components: Array) -> Array:
    """The order that puts each of ``components`` where its predecessor was."""
    return assign(cdist(previous, components, "sqeuclidean"))


def _drifted(before: Array, now: Array) -> bool:
    return squared(now - before) > _STALE_DRIFT**2 * squared(before - before.mean(axis=0))


class _Loop:
    def __init__(self, data: PseudoRows, penalty: Penalty, descent: Descent) -> None:
        self.data, self.penalty, self.descent = data, penalty, descent
        self.best: tuple[Point, Parameters] | None = None

    def refresh(self, point: Point) -> bool:
        """Evaluate ``point`` exactly and go on from there. False if its moments degenerate."""
        try:
            parameters = self.data.refresh(point.variables)
        except NotIdentified:
            return False
        order = follow(point.components, parameters.components)
        order = order[self.penalty.order(parameters.components[order])]
        self.data.reorder(order)
        self.descent.begin(self.data, point.variables)
        if self.best is None or self.descent.point.loss < self.best[0].loss:
            self.best = self.descent.point, parameters.take(order)
        return True

    def end_at(self, point: Point) -> bool:
        """Make ``point`` the answer, whatever its loss. False if its moments degenerate."""
        if self.best is not None and self.best[0] is point:
            self.descent.point = point
            return True
        best, self.best = self.best, None
        if not (refreshed := self.refresh(point)):
            self.best = best
        return refreshed

    def jump(self, variables: Array) -> None:
        """Go on from ``variables`` if they are better. They may lie far outside the still basis."""
        here = self.descent.point
        if not self.refresh(here._replace(variables=self.descent.within_radius(variables))):
            return
        if self.descent.point.loss > here.loss:
            self.refresh(here)


def optimize(
    data: PseudoRows,
    penalty: Penalty,
    descent: Descent,
    *,
    max_iter: int,
    tol: float,
    track: Track,
    watch: Callable[[Array], None],
    warm_starts: Sequence[Array] = (),
    aim: Aim | None = None,
) -> Outcome:
    """Minimise ``cost(P) + lam * penalty(TDM(X and P))`` over the pseudo-data ``P``.

    The loop ends when ten steps gain less than ``tol`` of all that was gained so far, a rule
    that neither the penalty's scale nor an added constant changes, or when the components have
    settled. If it overshoots an ``aim``, it goes back to where it came nearest, and ends there.
    ``watch`` sees the components every few steps, and may raise to end the loop.
    """
    loop = _Loop(data, penalty, descent)
    descent.begin(data, data.start)
    first = last_exact = descent.point
    for variables in warm_starts:
        if variables.shape == data.start.shape:
            loop.jump(variables)
            last_exact = descent.point

    records, gains = [], [first.loss - descent.point.loss]
    settling = Settling(first.components, _SETTLED_SHARE * tol, last_exact.components)
    approach = aim and Approach(aim, first, last_exact)
    interval, since_refresh, n_misses, converged = _FIRST_INTERVAL, 0, 0, False
    for step in track(range(max_iter), "pseudo-data"):
        before = descent.point.loss
        descent.step()
        point, since_refresh = descent.point, since_refresh + 1
        if step % 4 == 3:
            watch(point.components)
        if (nearest := approach and approach.passed(point)) and loop.end_at(nearest):
            point, converged = descent.point, True
            records.append((point.loss, point.cost, point.penalty, True))
            break
        gains.append(gains[-1] + before - point.loss)
        negligible = tol * gains[-1]
        settled = point.loss < before and settling.has_settled(point.components)
        converged = (
            descent.stalled
            or settled
            or (since_refresh >= _WINDOW and 0 < gains[-1] - gains[-1 - _WINDOW] <= negligible)
        )
        moved = _drifted(last_exact.components, point.components)
        refreshed = converged or (moved and since_refresh >= interval) or step + 1 == max_iter
        if refreshed:
            record = first.loss if loop.best is None else loop.best[0].loss
            refreshed = loop.refresh(point)
            # The interval is a trust region: it halves when the still basis has misled.
            error = descent.point.loss - point.loss
            misled = moved and error > max((last_exact.loss - point.loss) / 2, 10 * negligible)
            interval = max(interval // 2, 3) if misled else min(2 * interval, _LONGEST_INTERVAL)
            last_exact, since_refresh = descent.point, 0
            # Exact losses have the last word: they are all that can be returned.
            n_misses = n_misses + 1 if last_exact.loss > record - negligible else 0
            converged = not refreshed or n_misses >= _MAX_MISSES or (converged and not misled)
        records.append((descent.point.loss, descent.point.cost, descent.point.penalty, refreshed))
        if converged:
            break

    if loop.best is None or loop.best[0].loss > first.loss:
        loop.refresh(first)
    if loop.best is None:
        raise NotIdentified("the real and pseudo-rows together have degenerate moments")
    return Outcome(loop.best[1], np.array(loop.best[0].variables), as_history(records), converged)
