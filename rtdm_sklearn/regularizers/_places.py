"""Giving each part of a sum its own components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.penalty import Penalty


def _scattered(rows: Array, places: Array, filling: Any) -> Array:
    rows = np.asarray(rows)
    result = np.full((places.max() + 1, *rows.shape[1:]), filling)
    result[places[: len(rows)]] = rows
    return result


def _scattered_members(members: Any, places: Array, X: Any) -> Array:
    return _scattered(members(X).T, places, 1.0).T


def moved(penalty: Penalty, places: Array, n_components: int) -> Penalty:
    """The penalty, with what it says of the first components said of ``places``."""
    if np.array_equal(places, np.arange(len(places))):
        return penalty
    order = np.r_[places, np.setdiff1d(np.arange(n_components), places)]
    cost, review, names = penalty.match_cost, penalty.review, penalty.component_names
    target, weight = penalty.target, penalty.target_weight
    return replace(
        penalty,
        value=lambda A: penalty.value(A[order]),
        match_cost=cost and (lambda A: _scattered(cost(A), places, 0.0)),
        component_names=names and list(_scattered(np.array(names, dtype=object), places, None)),
        target=None if target is None else _scattered(target, places, np.nan),
        target_weight=None if weight is None else _scattered(weight, places, 0.0),
        other_targets={k: _scattered(v, places, np.nan) for k, v in penalty.other_targets.items()},
        members=penalty.members and partial(_scattered_members, penalty.members, places),
        parts=[(w, moved(part, places, n_components)) for w, part in penalty.parts],
        review=review and (lambda *fit: review(*(array[order] for array in fit))),
    )


def apart(penalties: Sequence[Penalty], components: Array) -> list[Penalty]:
    """Each penalty at places of its own, but for shared names. Unchanged, if they do not fit."""
    size, taken, named = len(components), 0, dict[str, int]()
    claims = [len(p.match_cost(components)) if p.match_cost else 0 for p in penalties]
    # A part that speaks of every component cannot move, but others may join it by name.
    for penalty, claim in zip(penalties, claims, strict=True):
        if claim == size:
            named |= {name: i for i, name in enumerate(penalty.component_names or ()) if name}
    allotted = []
    for penalty, claim in zip(penalties, claims, strict=True):
        names = [*(penalty.component_names or ()), *[None] * claim][: claim * (claim < size)]
        places: list[int] = []
        for name in names:
            place = named.get(name) if name else None
            if place is None or place in places:
                while taken in named.values() and len(named) < size:
                    taken += 1
                place, taken = taken, taken + 1
            places.append(place)
        named |= {name: place for name, place in zip(names, places, strict=True) if name}
        allotted.append(places)
    if taken > size or any(len(set(places)) < len(places) for places in allotted):
        return list(penalties)
    return [
        moved(p, np.array(at, dtype=int), size) for p, at in zip(penalties, allotted, strict=True)
    ]
