"""Tells far rows that are a cluster, or the edge of one, from those that are outliers.

Near and far rows are split into cells, which are then merged, or dropped if they are far, until
one is left for each component. So far rows get a component if they need it more than others do.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..._core.arrays import Array, ramp, ratio
from .cells import Cells, Merging, lost_likelihood

# Tuned on planted data. Splitting one sphere seems to gain nats; this share of the entropy of the
# split takes them back. A dropped row costs so many nats for each feature, once this many agree.
_ENTROPY_SHARE = 0.8
_DROPPED_ROW = (3.0, 4.0)


class Verdict(NamedTuple):
    centres: Array  # of the far cells
    restored: Array  # the share of each that counts after all
    clusters: Cells | None  # all the cells that are left, if far rows own one


def _cost(
    n_near: int,
    priors: Array,
    total: float,
    merging: Merging,
    i: int,
    counts: Array,
    squares: Array,
) -> Array:
    own, n_features = merging.cells.counts, merging.cells.means.shape[1]
    entropy = xlogy(counts, counts) - xlogy(own, own) - xlogy(own[i], own[i])
    costs = lost_likelihood(priors, merging, i, counts, squares) - _ENTROPY_SHARE * entropy
    near = np.arange(len(own)) < n_near
    # A stray near row must not become a home for far ones, which could then not be dropped.
    hosts, guests = (own[i], own) if near[i] else (own, own[i])
    costs[(near != near[i]) & (hosts < np.minimum(2 * guests, 3))] = np.inf
    if not near[i]:
        costs[n_near:] -= (n_features + 2) / 2 * np.log1p(counts[n_near:])  # BIC's price of a cell
        # A lone row costs nothing. In large data, any compact share of the rows is safe.
        agreeing = max(own[i] - 1, 0) ** 2 / (own[i] + _DROPPED_ROW[1])
        offset = own[i] * np.sum(merging.cells.means[i] ** 2)
        compact = ratio(offset, offset + merging.cells.squares[i]) * own[i]
        costs[i] = _DROPPED_ROW[0] * n_features * agreeing * (1 + compact / np.sqrt(total))
    return costs


def judge(near: Cells, far: Cells, n_components: int) -> Verdict:
    n_near, weights = len(near.counts), far.counts / far.counts.sum()
    usual = (
        near.squares.sum() + 1e-12 * near.counts @ np.sum(near.means**2, axis=1)
    ) / near.counts.sum() + 1e-300
    scatter = far.squares.sum() / far.counts.sum()
    scatter += weights @ np.sum((far.means - weights @ far.means) ** 2, axis=1)
    scatter += np.sum((weights @ far.means) ** 2) / (far.counts.sum() + 1)  # few rows show little
    # No wider than the cell is far, or a gross outlier would sway the verdict on a nearer row.
    reach = np.sum(far.means**2, axis=1) + far.squares / far.counts
    priors = np.r_[np.full(n_near, usual), np.maximum(np.minimum(scatter, reach), usual)]
    merging = Merging(near.joined(far), partial(_cost, n_near, priors, near.counts.sum()))
    cells, owners = merging.down_to(n_components), merging.owners[n_near:]
    restored = (owners >= 0) * np.where(
        owners < n_near, 1, ramp(merging.cells.counts[owners], 2, 3)
    )
    return Verdict(far.means, restored, cells if restored[owners >= n_near].any() else None)
