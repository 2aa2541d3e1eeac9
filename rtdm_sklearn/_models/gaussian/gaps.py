"""What Gaussians with correlations expect in a row's gaps, given its observed cells.

With precision ``P``, the gaps ``m`` of a row have the covariance ``C = inv(P[m, m])``. So a row
costs the cube of its gaps, not of its width, and rows with the same gaps share that cost.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.arrays import Array, chunks

# Fixed, to bound memory: for each component, the entries of the covariances that are made at once,
# and in all, the most that are kept for the M-step and not made again.
_GROUP_ENTRIES = 1 << 15
_KEPT_ENTRIES = 1 << 23


class Group(NamedTuple):
    """n rows that have m gaps each, in p patterns."""

    rows: Array  # (n,) in the order of their patterns
    cells: Array  # (m, n) their gaps' places among all the gaps
    patterns: Array  # (n,) each row's
    firsts: Array  # (p,) where each pattern's rows begin
    columns: Array  # (m, p) each pattern's


class Gaps:
    """Where the gaps of a block are. They are numbered row by row."""

    def __init__(self, missing: Array) -> None:
        self.missing, self._width = missing, missing.shape[1]
        self.places = np.flatnonzero(missing)
        self.counts = np.count_nonzero(missing, axis=1)
        self.bounds = np.r_[0, np.cumsum(self.counts)]

    def within(self, part: slice) -> tuple[slice, Array]:
        """The gaps of consecutive rows, and their flat places in those rows."""
        first, last, _ = part.indices(len(self.counts))
        cells = slice(self.bounds[first], self.bounds[last])
        return cells, self.places[cells] - first * self._width

    @cached_property
    def groups(self) -> list[Group]:
        order = np.lexsort([*np.packbits(self.missing, axis=1).T, self.counts])
        sizes, firsts = np.unique(self.counts[order], return_index=True)
        groups = []
        for size, rows in zip(sizes, np.split(order, firsts[1:]), strict=True):
            if size:
                n_parts = min(-(-len(rows) * size**2 // _GROUP_ENTRIES), len(rows))
                groups += [self._group(part, size) for part in np.array_split(rows, n_parts)]
        return groups

    def _group(self, rows: Array, size: int) -> Group:
        cells = self.bounds[rows] + np.arange(size)[:, None]
        columns = self.places[cells] % self._width
        is_new = np.r_[True, np.diff(columns).any(axis=0)]
        return Group(rows, cells, np.cumsum(is_new) - 1, np.flatnonzero(is_new), columns[:, is_new])


def _inverses(matrices: Array) -> tuple[Array, Array]:
    """Of positive definite (m, m, ...) matrices: the inverses, and their log-determinants.

    The inverse Cholesky factors grow row by row. On small matrices, LAPACK's calls cost far more.
    """
    roots = np.zeros_like(matrices)
    for j, row in enumerate(matrices):
        known, pivot = roots[:j, :j], row[j]
        if j:
            along = np.einsum("ij...,j...->i...", known, row[:j])
            pivot = np.maximum(pivot - np.einsum("i...,i...->...", along, along), 1e-15 * pivot)
            roots[j, :j] = -np.einsum("i...,ij...->j...", along, known)
        roots[j, j] = 1
        roots[j, : j + 1] /= np.sqrt(pivot)
    logs = 2 * np.log(np.einsum("ii...->i...", roots)).sum(axis=0)
    return np.einsum("ki...,kj...->ij...", roots, roots), logs


class Conditional:
    """The gaps of ``values``, which hold zeros there, under each of K Gaussians.

    ``factors``, of shape (D, D) or (K, D, D), are the roots of their precisions.
    """

    def __init__(self, values: Array, gaps: Gaps, means: Array, factors: Array) -> None:
        self._values, self._gaps, (size, width) = values, gaps, means.shape
        precisions = (factors @ factors.swapaxes(-1, -2)).reshape(-1, width, width)
        # Components come last, so that each look-up moves a run of numbers.
        self._precisions = np.ascontiguousarray(precisions.transpose(1, 2, 0))
        slopes = np.einsum("ijk,kj->ik", self._precisions, means).take(gaps.places % width, axis=0)
        for part in chunks(len(values), precisions[:, 0].size, 1 << 17):
            cells, places = gaps.within(part)
            pulls = values[part] @ self._precisions.reshape(width, -1)
            slopes[cells] -= pulls.reshape(-1, len(precisions)).take(places, axis=0)
        n_entries = sum(group.columns.size * len(group.columns) for group in gaps.groups)
        is_small = n_entries * len(precisions) <= _KEPT_ENTRIES
        self._kept = list(map(self._spread, gaps.groups)) if is_small else None
        heights = np.zeros((len(values), len(precisions)))
        for group, (covariances, logs) in self._spreads():
            own, pulls = covariances.take(group.patterns, axis=2), slopes.take(group.cells, axis=0)
            slopes[group.cells] = np.einsum("ij...,j...->i...", own, pulls)
            heights[group.rows] = logs[group.patterns] + len(own) * np.log(2 * np.pi)
        self._expected, self._size = np.ascontiguousarray(slopes.T), size
        self.heights = heights.T  # the gaps' part of minus twice the log-density at each mean

    def _pairs(self, group: Group) -> Array:
        return group.columns[:, None] * len(self._precisions) + group.columns

    def _spread(self, group: Group) -> tuple[Array, Array]:
        flat = self._precisions.reshape(-1, self._precisions.shape[2])
        return _inverses(flat.take(self._pairs(group), axis=0))

    def _spreads(self) -> Iterable[tuple[Group, tuple[Array, Array]]]:
        groups = self._gaps.groups
        return zip(groups, self._kept or map(self._spread, groups), strict=True)

    def completed(self, part: slice) -> Iterator[Array]:
        """These rows as each component in turn would fill them in. One array is reused."""
        values, (cells, places) = self._values[part].copy(), self._gaps.within(part)
        for expected in self._expected[:, cells]:
            values.reshape(-1)[places] = expected
            yield values

    def scatters(self, members: Array) -> Array:
        """(K, D, D) the gaps' covariances, summed with the (K, N) weights ``members``."""
        width, members = len(self._precisions), np.ascontiguousarray(members.T)
        total = np.zeros((width**2, self._size))
        for group, (covariances, _) in self._spreads():
            terms = covariances * np.add.reduceat(members.take(group.rows, axis=0), group.firsts)
            pairs = self._pairs(group).ravel()
            layout = np.ones(len(pairs)), pairs, np.arange(len(pairs) + 1)
            total += sp.csc_array(layout, (width**2, len(pairs))) @ terms.reshape(len(pairs), -1)
        return total.T.reshape(-1, width, width)
