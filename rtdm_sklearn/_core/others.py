"""Hands a penalty's word on parameters other than the components to the solver."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .arrays import Array
from .penalty import Penalty
from .solver import D


def _total(terms: list[tuple[float, Penalty]], name: str, factor: float, array: Array) -> Array:
    return sum(factor * w * p.other_values[name](array) for w, p in terms if name in p.other_values)


def with_others(data: D, penalty: Penalty, n_components: int, factor: float) -> D:
    """``factor`` multiplies the penalties. Of two targets for one place, the first counts."""
    terms, targets = penalty.terms(), dict[str, Array]()
    for _, part in reversed(terms):
        for name, rows in part.other_targets.items():
            rows = np.asarray(rows, dtype=float)
            whole = np.full((n_components, *rows.shape[1:]), np.nan)
            whole[: len(rows)] = rows
            if name in targets and targets[name].shape == whole.shape:
                whole = np.where(np.isnan(whole), targets[name], whole)
            targets[name] = whole
    names = {name for _, part in terms for name in part.other_values}
    values = {name: partial(_total, terms, name, factor) for name in names}
    return replace(data, other_targets=targets, other_values=values)
