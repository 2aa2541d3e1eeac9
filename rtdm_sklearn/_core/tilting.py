"""Exponential tilts of distributions, with one fused derivative."""

from __future__ import annotations

import numpy as np

from .arrays import Array, row_dots
from .traced import Linearized, fused

# Derived: exp of this, squared, is still finite.
MAX_TILT = 300.0
# Fixed: the least share of an entry that a first guess keeps.
_LEAST_KEPT = 1e-3


def tilt(reference: Array, offsets: Array) -> Linearized:
    """Rows proportional to ``reference * exp(offsets)``, and their KL divergences from it.

    The reference is taken as fixed. The gradient by it is ``(g - rows * weights) / reference``,
    where ``g`` is that by the offsets and ``weights`` is that by the divergences.
    """
    if max(offsets.max(), -offsets.min()) > MAX_TILT:
        offsets = np.clip(offsets, -MAX_TILT, MAX_TILT)
    rows = np.exp(offsets)
    rows *= reference
    total = rows @ np.ones((rows.shape[1], 1))
    rows *= 1 / total
    mean_offset = row_dots(rows, offsets)

    def pull_back(g: tuple[Array, Array]) -> tuple[None, Array]:
        direct, divergence = g[0], g[1][:, None]
        slope = divergence * offsets
        slope += direct
        slope -= row_dots(direct, rows) + divergence * mean_offset
        slope *= rows
        return None, slope

    return (rows, (mean_offset - np.log(total))[:, 0]), pull_back


tilt_rows = fused(tilt)


def offsets_for(reference: Array, moves: Array) -> Array:
    """The offsets that tilt ``reference`` by ``moves``, as far as its entries stay positive."""
    return np.log(np.maximum(1 + moves / reference, _LEAST_KEPT))
