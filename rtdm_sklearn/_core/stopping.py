"""Rules that end a descent by what its components do. The loss goes on falling long after."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .descent import Point

# Fixed, as documented under tol: the steps over which the components are judged.
_WINDOW = 4


def squared(difference: Array) -> float:
    return float(np.vdot(difference, difference))


class Settling:
    """Whether a few steps add less than a ``share`` of the squared distance from ``origin``."""

    def __init__(self, origin: Array, share: float, start: Array) -> None:
        self._origin, self._share, self._mark, self._n_moves = origin, share, start, 0

    def has_settled(self, now: Array) -> bool:
        """Call this after each step that was kept."""
        self._n_moves += 1
        if self._n_moves % _WINDOW:
            return False
        recent, self._mark = squared(now - self._mark), now
        return recent < self._share * squared(now - self._origin)


class Aim(NamedTuple):
    """Where the evidence says that the components should end."""

    components: Array
    distance: Callable[[Array], float]
    # Where components are much alike, the moments magnify a pseudo-row's pull. Above 1, this
    # says that they have gone too far; it is their squared move over the largest that is expected.
    excess: Callable[[Array], float]


class Approach:
    """Remembers where a descent came nearest to its aim, if that is nearer than the plain fit."""

    def __init__(self, aim: Aim, plain: Point, start: Point) -> None:
        self._aim, self._gap, self._n_since = aim, aim.distance(plain.components), 0
        self._nearest: Point | None = None
        self.passed(start)

    def passed(self, point: Point) -> Point | None:
        """That place, once ``point`` has left it well behind and overshot."""
        self._n_since += 1
        if (gap := self._aim.distance(point.components)) < self._gap:
            self._gap, self._nearest, self._n_since = gap, point, 0
        if self._nearest and self._n_since >= _WINDOW and self._aim.excess(point.components) > 1:
            return self._nearest
        return None
