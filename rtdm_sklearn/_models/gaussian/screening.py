"""Centres the rows, and downweights outliers.

A row is far if its squared distance from the centre exceeds a robustly estimated limit. Its weight
falls linearly, to zero at twice that limit. `classify_far_rows` then restores the weight of far
rows that belong to a cluster.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from ..._data.blocks import without_gaps
from ..._data.rows import Block, DownweightedRows, Rows, add
from ..._linalg.arrays import Array, ramp, ratio
from ..._protocol.solver import Warnings
from ..._protocol.spaces import Real
from ...exceptions import DataWarning
from .columns import Spacing, spacing_of
from .expectation import Clusters
from .points import Points, scale_columns, squared_norms
from .subclusters import Merging, Subclusters, merge, spherical_merge_cost, split

# Fixed: squared distances are binned by their base-2 logs, over nearly the whole range of floats.
_LOG2_BINS = np.arange(-1000, 1000, 0.25)
# Fixed: the quantile of the squared distances from which the search for the limit starts.
_BULK_QUANTILE = 0.9
# Fixed: the most times that the centre is recomputed without the far rows.
_MAX_RECENTRINGS = 6
# Fixed, as (count, budget): far rows are split into subclusters as if the model had at least
# min(count, budget // n_features) components. The budget bounds the cost on wide data.
_FAR_COMPONENTS = (10, 1_000_000)


def _histogram(rule: OutlierRule, points: Points) -> Array:
    """The weighted histogram of squared distances. Each row is split linearly between two bins."""
    norms, weights = rule.norms(points), points.weights
    # If the points are subclusters, each is entered as two values, which have the same mean and
    # variance as its rows' squared distances.
    if points.spreads is not None:
        deviation = np.sqrt((4 * norms - 2 * points.spreads) * points.spreads / points.n_features)
        norms, weights = np.r_[norms - deviation, norms + deviation], np.r_[weights, weights] / 2
    step = _LOG2_BINS[1] - _LOG2_BINS[0]
    places = (np.log2(np.maximum(norms, 2 ** _LOG2_BINS[0])) - _LOG2_BINS[0]) / step
    bins = places.astype(np.intp)
    upper = weights * (places - bins)
    return np.bincount(bins, weights - upper, len(_LOG2_BINS)) + np.bincount(
        bins + 1, upper, len(_LOG2_BINS)
    )


def _squared_radius(histogram: Array) -> float:
    """The squared distance from the centre beyond which rows lose weight.

    It is a multiple of ``sum(d**4) / sum(d**2)`` over the rows that it keeps, at distances ``d``,
    and is found by fixed-point iteration. The multiple is 4, or more in a large sample, where the
    largest squared value of one Gaussian feature is about ``2 log(N)`` variances.
    """
    filled = np.flatnonzero(histogram)
    weights, total = histogram[filled], histogram.sum()
    bulk = np.interp(_BULK_QUANTILE * total, np.cumsum(weights), _LOG2_BINS[filled])
    if bulk < _LOG2_BINS[4]:  # nearly all rows are at the centre, so there is no scale
        return np.inf
    squares, multiple = (
        2 ** np.minimum(_LOG2_BINS[filled] - bulk, 400),
        max(4, 2 / 3 * np.log(total)),
    )
    limit = multiple
    for _ in range(50):
        counted = weights * squares * ramp(squares, 2 * limit, limit)
        limit = multiple * max(counted @ squares / counted.sum(), 1 / 2)
    return float(limit * 2**bulk)


def _in_units(units: Array, block: Block) -> Block:
    """The block, with each column divided by its entry of ``units``."""
    return Block(scale_columns(block.values, 1 / units), block.weights)


class OutlierRule(NamedTuple):
    """Decides what share of its weight any row keeps, from its distance to ``centre``."""

    centre: Array
    variance: float  # a rough total over the columns, for `Points`
    variances: Array | None = None  # (D,) each column's variance; None if no row has gaps
    limit: float = np.inf  # the squared distance from which the weight falls
    decision: FarRowDecision | None = None
    # (D,) what the columns are divided by, if they are. The other fields are in those units.
    units: Array | None = None

    def points(self, block: Block) -> Points:
        block = block if self.units is None else _in_units(self.units, block)
        return Points(self.centre, self.variance, block)

    def norms(self, points: Points) -> Array:
        """Squared distances. A gap adds its column's variance, or complete rows would look far."""
        if points.observed is None or self.variances is None:
            return points.norms
        return points.norms + (1 - points.observed) @ self.variances

    def near_share(self, points: Points) -> Array:
        """The share of weight kept by distance alone: 1 up to ``limit``, and 0 from twice it."""
        return np.clip(2 - self.norms(points) / self.limit, 0, 1)

    def kept_share(self, block: Block) -> Array:
        """`near_share`, plus the weight that ``decision`` restores to far rows in clusters."""
        if self.limit == np.inf:
            return np.ones(len(block.weights))
        kept = self.near_share(self.points(block))
        far = np.flatnonzero(kept < 1)
        if self.decision is not None and len(far):
            points = self.points(block.take(far))
            nearest = points.squared_distances(self.decision.centres).argmin(axis=0)
            kept[far] = 1 - (1 - kept[far]) * (1 - self.decision.restored[nearest])
        return kept

    def downweight(self, block: Block) -> Block:
        return block.with_weights(block.weights * self.kept_share(block))

    def outliers(self, block: Block) -> DownweightedRows:
        return DownweightedRows.of(block.weights, self.kept_share(block))


def _raw_totals(block: Block) -> tuple[Array, ...]:
    """Total weight, observed weight, column sums, and a subsample's (sum of squares, weight)."""
    (values, missing), weights = without_gaps(block.values), block.weights
    step = max(1, len(weights) // 256)  # `Points` needs only a rough variance
    sampled = weights[::step] @ squared_norms(values[::step]), weights[::step].sum()
    n_observed = weights.sum() if missing is None else weights @ ~missing
    return weights.sum(), n_observed, weights @ values, np.array(sampled)


def _column_squares(centre: Array, block: Block) -> Array:
    """(D,) each column's weighted sum of squares about ``centre``, without its gaps."""
    points = Points(centre, 0.0, block)
    return points.power_sums(0 * centre[None], block.weights[None])[1][0]


def _without_empty_rows(block: Block) -> Block:
    """The block, with weight zero for each row that has only gaps."""
    return block.with_weights(block.weights * Real().row_sizes(block.values))


def _centre(rows: Rows, past: Subclusters | None, last: Array = 0.0) -> tuple[float, OutlierRule]:
    """The total weight, and an `OutlierRule` that is centred on the mean and keeps all rows.

    A column that has only gaps takes its centre from ``last``.
    """
    totals = rows.sum(_raw_totals)
    if past is not None:
        count, _, first, (square, _) = _raw_totals(Block(past.means, past.counts))
        square += past.squares.sum()
        totals = add(totals, (count, count, first, np.array([square, count])))
    count, n_observed, first, (square, sampled) = totals
    centre: Array = np.where(n_observed > 0, ratio(first, n_observed), last)
    if not np.ndim(n_observed):
        return float(count), OutlierRule(
            centre, square / sampled - centre @ centre if sampled else 0.0
        )
    squares = rows.sum(partial(_column_squares, centre))
    if past is not None:
        squares += past.counts @ (past.means - centre) ** 2 + past.squares.sum() / len(centre)
    variances = ratio(np.maximum(squares, 0), n_observed)
    return float(count), OutlierRule(centre, variances.sum(), variances)


def _near_or_far(rule: OutlierRule, far: bool, points: Points) -> Points:
    """The points, weighted by the share of each that is far (if ``far``) or near."""
    return points.weighted(points.weights * np.abs(far - rule.near_share(points)))


class MixtureScreening(NamedTuple):
    """The result of `screen`. In ``rows`` and ``points``, outliers are downweighted."""

    rule: OutlierRule
    rows: Rows
    points: Rows  # ``rows`` as `Points`, relative to ``centre``
    centre: Array
    variance: float
    n_rows: float  # the total weight, outliers included
    # Pseudo-points nearer the centre than this are never taken for outliers.
    radius: float
    spacing: Spacing | None = None  # a spherical fit does not need it

    @property
    def has_gaps(self) -> bool:
        return self.rule.variances is not None

    @property
    def has_far_rows(self) -> bool:
        return self.rule.limit < np.inf

    @property
    def clusters(self) -> Subclusters | None:
        """A clustering in the coordinates of ``rule``, if far rows form a cluster; or None."""
        return self.rule.decision and self.rule.decision.clusters


def outlier_warnings(downweighted: DownweightedRows) -> Warnings:
    n_lost = round(downweighted.lost_weight)
    message = (
        f"{n_lost} rows are outliers: they are over twice the typical distance from the mean of X, "
        "and belong to no cluster. They were left out of the fit, and screening_['rows'] lists "
        "them. Correct or remove them, or set robust=False to keep them."
    )
    return (DataWarning(message),) if n_lost else ()


def screen(
    rows: Rows, model: Any, past: Clusters | None = None, *, has_spare: bool = False
) -> MixtureScreening:
    """Finds the outliers, and centres the rows.

    ``past`` summarises a stream's earlier rows, which count towards the centre and the limit but
    are not screened again. ``has_spare`` says that a component is free for the far rows, so all are
    kept.

    Spheres measure distances in the columns' own units. Other shapes measure each column in units
    of its range.
    """
    size, outlier_radius_factor = model.n_components, model.outlier_radius_factor
    if model.covariance_type == "spherical":
        return _screen(rows, size, outlier_radius_factor, past and past.subclusters(), has_spare)
    spacing = spacing_of(rows)
    # A column that is constant in the sample is left out of the distances.
    units = np.where(spacing.ranges > 0, spacing.ranges, np.inf)
    scaled, rescaled = rows.map(partial(_in_units, units)), past and past.scaled(1 / units)
    found = _screen(
        scaled, size, outlier_radius_factor, rescaled and rescaled.subclusters(), has_spare
    )
    rule = found.rule._replace(units=units)
    rows = rows.map(_without_empty_rows) if found.has_gaps else rows
    rows = rows.map(rule.downweight) if found.has_far_rows else rows
    centre = _centre(rows, past and past.subclusters())[1].centre
    # A variance of zero makes `Points` centre the rows first, as a column may need that precision.
    points = rows.map(partial(Points, centre, 0.0))
    return MixtureScreening(rule, rows, points, centre, 0.0, found.n_rows, np.inf, spacing)


def far_clusters(screening: MixtureScreening, size: int) -> OutlierRule | None:
    """A rule whose ``decision.clusters`` gives far rows a component, to start EM; or None.

    Non-spherical shapes have a larger outlier radius, so they keep rows that are far enough to need
    such a start. Their rows are therefore screened again here, at the spherical radius.
    """
    rule = screening.rule
    if rule.units is not None:
        scaled = screening.rows.map(partial(_in_units, rule.units))
        rule = _screen(scaled, size, 1.0, None).rule._replace(units=rule.units)
        if rule.decision and not rule.decision.clusters:
            rule = rule._replace(decision=rule.decision.restoring_all())
    return rule if rule.decision and rule.decision.clusters else None


def _screen(
    rows: Rows,
    n_components: int,
    outlier_radius_factor: float,
    past: Subclusters | None,
    has_spare: bool = False,
) -> MixtureScreening:
    """`screen`, in the units that the rows have. It takes two passes, and more if any row is far.

    ``outlier_radius_factor`` multiplies the squared radius, and may be infinite.
    """
    n_rows, latest = _centre(rows, past)
    if latest.variances is not None:
        rows = rows.map(_without_empty_rows)
        n_rows, latest = _centre(rows, past)
    count = n_rows
    for _ in range(_MAX_RECENTRINGS):
        rule, (centre, variance, *_) = latest, latest
        points, shifted = rows.map(rule.points), past and past.moved(-centre)
        histogram = points.sum(partial(_histogram, rule))
        largest = 2 ** _LOG2_BINS[np.flatnonzero(histogram)[-1]]
        limit = _squared_radius(add(histogram, shifted and _histogram(rule, shifted.points())))
        if largest <= outlier_radius_factor * limit:
            radius = np.sqrt(max(0.6 * limit, largest) if limit < np.inf else largest)
            return MixtureScreening(rule, rows, points, centre, variance, n_rows, radius)
        rule, before = rule._replace(limit=outlier_radius_factor * limit), count
        count, latest = _centre(rows.map(rule.downweight), past, centre)
        if abs(count - before) < 0.01:
            break
    if n_rows - count > (1.5 if past is None else 0.01):
        n_features = len(centre)
        near = split(
            points.map(partial(_near_or_far, rule, False)), n_features, n_components
        ).joined(shifted)
        n_far = max(n_components, min(_FAR_COMPONENTS[0], _FAR_COMPONENTS[1] // n_features))
        far = split(points.map(partial(_near_or_far, rule, True)), n_features, n_far)
        decision = classify_far_rows(near, far, n_components)
        rule = rule._replace(decision=decision.restoring_all() if has_spare else decision)
    rows = rows.map(rule.downweight)
    centre, variance, *_ = _centre(rows, past, centre)[1]
    points = rows.map(partial(Points, centre, variance))
    squared_radius = 0.6 * limit
    if rule.decision and rule.decision.restored.any():
        histogram = points.sum(partial(_histogram, rule))
        squared_radius = max(squared_radius, 2 ** _LOG2_BINS[np.flatnonzero(histogram)[-1]])
    return MixtureScreening(rule, rows, points, centre, variance, n_rows, np.sqrt(squared_radius))


# Tuned on planted data, as (a, b): dropping a subcluster of n far rows as outliers costs at least a
# * (n - 1)^2 / (n + b) nats for each feature.
_DROP_COST = (3.0, 4.0)


class FarRowDecision(NamedTuple):
    """Which far rows belong to a cluster after all; see `classify_far_rows`."""

    centres: Array  # the means of the far rows' subclusters
    restored: Array  # for each of those, the share of the lost weight that its rows get back
    clusters: Subclusters | None  # the merged clusters, if far rows form one of their own
    # If over two rows were dropped: another clustering, whose last cluster holds all of those.
    with_dropped: Subclusters | None

    def restoring_all(self) -> FarRowDecision:
        return FarRowDecision(self.centres, np.ones(len(self.centres)), self.with_dropped, None)


def _merge_or_drop_cost(
    n_near: int,
    priors: Array,
    total: float,
    merging: Merging,
    i: int,
    counts: Array,
    squares: Array,
) -> Array:
    """The `Merging` cost, in nats, of merging subcluster ``i`` with each other, or dropping it.

    The first ``n_near`` subclusters are near, and cannot be dropped.
    """
    sizes, n_features = merging.subclusters.counts, merging.subclusters.means.shape[1]
    # Splitting even a single Gaussian raises the likelihood, by about the entropy of the split.
    # That would discourage merges, so it is subtracted from their cost.
    entropy = xlogy(counts, counts) - xlogy(sizes, sizes) - xlogy(sizes[i], sizes[i])
    costs = spherical_merge_cost(priors, merging, i, counts, squares) - entropy
    is_near = np.arange(len(sizes)) < n_near
    # A tiny near subcluster must not absorb far rows, which could then not be dropped.
    near_counts, far_counts = (sizes[i], sizes) if is_near[i] else (sizes, sizes[i])
    costs[(is_near != is_near[i]) & (near_counts < np.minimum(2 * far_counts, 3))] = np.inf
    if not is_near[i]:
        # Merging two far subclusters saves BIC's penalty for one component.
        costs[n_near:] -= (n_features + 2) / 2 * np.log1p(counts[n_near:])
        # Dropping one row is free. Dropping a group costs more if its spread is small relative to
        # its distance from the centre, so in large data a compact group is kept even if rare.
        support = max(sizes[i] - 1, 0) ** 2 / (sizes[i] + _DROP_COST[1])
        offset = sizes[i] * np.sum(merging.subclusters.means[i] ** 2)
        compact = ratio(offset, offset + merging.subclusters.squares[i]) * sizes[i]
        costs[i] = _DROP_COST[0] * n_features * support * (1 + compact / np.sqrt(total))
    return costs


def classify_far_rows(near: Subclusters, far: Subclusters, n_components: int) -> FarRowDecision:
    """Merges near and far subclusters down to ``n_components``, dropping far ones if cheaper.

    Far rows are restored if they join a near cluster, or form a cluster of over two rows.
    """
    n_near, weights = len(near.counts), far.counts / far.counts.sum()
    pooled = (
        near.squares.sum() + 1e-12 * near.counts @ np.sum(near.means**2, axis=1)
    ) / near.counts.sum() + 1e-300
    # The far subclusters' prior variance is that of all far rows, widened if they are few.
    scatter = far.squares.sum() / far.counts.sum()
    scatter += weights @ np.sum((far.means - weights @ far.means) ** 2, axis=1)
    scatter += np.sum((weights @ far.means) ** 2) / (far.counts.sum() + 1)
    # That prior variance is capped at each subcluster's squared distance from the centre, or an
    # extreme outlier would affect the decision on a nearer row.
    norms = np.sum(far.means**2, axis=1) + far.squares / far.counts
    priors = np.r_[np.full(n_near, pooled), np.maximum(np.minimum(scatter, norms), pooled)]
    merging = Merging(
        near.joined(far), partial(_merge_or_drop_cost, n_near, priors, near.counts.sum())
    )
    subs, owners = merging.down_to(n_components), merging.merged_into[n_near:]
    restored = (owners >= 0) * np.where(
        owners < n_near, 1, ramp(merging.subclusters.counts[owners], 2, 3)
    )
    clusters, dropped, spare = subs if restored[owners >= n_near].any() else None, owners < 0, None
    if n_components > 1 and far.counts[dropped].sum() > 2:
        spare = merge(subs, n_components - 1).joined(merge(far.take(dropped), 1))
    return FarRowDecision(far.means, restored, clusters, spare)
