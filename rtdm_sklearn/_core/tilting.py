"""Exponential tilts of distributions, with one fused derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array, row_dots
from .traced import fused, section

# Derived: exp of this, squared, is still finite.
_MAX_TILT = 300.0
# Fixed: the least share of an entry that a first guess keeps.
_LEAST_KEPT = 1e-3


@fused
def tilt(reference: Array, offsets: Array) -> tuple[Array, Callable[[Array], Any]]:
    """Rows proportional to ``reference * exp(offsets)``; in one more column, their KL from it."""
    if max(offsets.max(), -offsets.min()) > _MAX_TILT:
        offsets = np.clip(offsets, -_MAX_TILT, _MAX_TILT)
    growth = np.exp(offsets)
    total = row_dots(reference, growth)
    growth /= total
    result = np.empty((len(offsets), offsets.shape[1] + 1))
    tilted = np.multiply(reference, growth, out=result[:, :-1])
    mean_offset = row_dots(tilted, offsets)
    result[:, -1:] = mean_offset - np.log(total)

    def pull_back(g: Array) -> tuple[Array, Array]:
        direct, divergence = g[:, :-1], g[:, -1:]
        slope = divergence * offsets
        slope += direct
        slope -= row_dots(direct, tilted) + divergence * mean_offset
        return (slope - divergence) * growth, slope * tilted

    return result, pull_back


def offsets_for(reference: Array, moves: Array) -> Array:
    """The offsets that tilt ``reference`` by ``moves``, as far as its entries stay positive."""
    return np.log(np.maximum(1 + moves / reference, _LEAST_KEPT))


def tilt_rows(reference: Array, offsets: Array) -> tuple[Array, Array]:
    """`tilt`, as the rows (N, D) and their divergences (N,)."""
    both = tilt(reference, offsets)
    return section(both, np.s_[:, :-1]), section(both, np.s_[:, -1])
