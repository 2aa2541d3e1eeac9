"""Exponential tilts of distributions, and their derivative."""

from __future__ import annotations

import numpy as np
from autograd.tracer import isbox

from .arrays import Array, row_dots
from .autodiff import Linearized, with_pull_back

# Derived: exp of this, squared, is still finite.
MAX_TILT = 300.0
# Fixed: the least share of an entry that a first guess keeps.
_LEAST_KEPT = 1e-3


@with_pull_back
def _tilt(reference: Array, offsets: Array, is_fixed: bool) -> Linearized:
    if max(offsets.max(), -offsets.min()) > MAX_TILT:
        offsets = np.clip(offsets, -MAX_TILT, MAX_TILT)
    rows = np.exp(offsets)
    rows *= reference
    total = rows @ np.ones((rows.shape[1], 1))
    rows *= 1 / total
    mean_offset = row_dots(rows, offsets)

    def pull_back(g: tuple[Array, Array]) -> tuple[Array, Array]:
        direct, divergence = g[0], g[1][:, None]
        slope = divergence * offsets
        slope += direct
        slope -= row_dots(direct, rows) + divergence * mean_offset
        slope *= rows
        return None if is_fixed else (slope - divergence * rows) / reference, slope

    return (rows, (mean_offset - np.log(total))[:, 0]), pull_back


def tilt(reference: Array, offsets: Array) -> tuple[Array, Array]:
    """Rows proportional to ``reference * exp(offsets)``, and their KL divergences from it."""
    return _tilt(reference, offsets, not isbox(reference))


def offsets_for(reference: Array, moves: Array) -> Array:
    """The offsets that tilt ``reference`` by ``moves``, as far as its entries stay positive."""
    return np.log(np.maximum(1 + moves / reference, _LEAST_KEPT))
