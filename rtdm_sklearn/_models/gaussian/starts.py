"""Starting points for EM. `MixtureSolver.starts` chooses among them."""

from __future__ import annotations

from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ..._data.hashing import distinct_sample, row_hashes
from ..._data.rows import Block
from ..._linalg.arrays import Array, convert_covariances, normalize, ratio
from ..._protocol.parameters import Parameters
from .data import MixtureData
from .expectation import EStep
from .points import Points
from .screening import far_clusters
from .shapes import Density, make_parameters, rescaled, spheres
from .subclusters import Merging, Subclusters, full_merge_cost, merge, split

# Tuned on pendigits and mnist5k: the rows per component below which third moments are noisy.
FEW_ROWS = 100.5
# Tuned on the same data: the features per component from which the data count as wide; see
# `is_wide`.
_MANY_FEATURES = 10
# Tuned on pendigits and planted data: with more rows than this in its smallest component, the
# moments' answer is reliable enough to be EM's only start.
_AMPLE_ROWS = 1000.5
# Fixed: this multiple of a spherical covariance is added to the pooled one, to keep it invertible.
_SPHERICAL_SHARE = 0.1
# Fixed: the weight, in rows, of a cluster's starting mean in a column. It keeps that mean in place
# if the column is hardly ever observed in the cluster.
_MEAN_PRIOR_WEIGHT = 1e-3
# Fixed: a distance keeps this many decimals when it is hashed, which removes floating-point error.
_HASHED_DECIMALS = 8


def _from_subclusters(data: MixtureData, subs: Subclusters) -> Parameters:
    """One sphere for each subcluster, all with the pooled variance."""
    means, counts, squares = subs
    variances = np.full(len(means), squares.sum() / data.count)
    variances = np.maximum(variances / means.shape[1], data.floor)
    return spheres(means + data.centre, normalize(counts + 1e-9 * data.count), variances)


def _equal_spheres(data: MixtureData, means: Array, weights: Array, variance: float) -> Parameters:
    """Spheres that all have this ``variance``, or the floor if that is higher."""
    return spheres(means, weights, np.full(len(means), max(variance, data.floor)))


def _split_rows(data: MixtureData, size: int) -> Subclusters:
    """The rows' k-means subclusters for ``size`` components, plus a stream's past clusters."""

    def subclusters() -> Subclusters:
        return split(data.screening.points, len(data.centre), size).joined(data.past_subclusters)

    return data.cached(("subclusters", size), subclusters)


def by_merging(data: MixtureData, size: int) -> Parameters:
    """Spheres, from splitting the rows into subclusters and merging those by Ward's criterion."""
    subs = data.cached(("merged", size), lambda: merge(_split_rows(data, size), size))
    return _from_subclusters(data, subs)


def moments_start_suffices(data: MixtureData, plain: Parameters) -> bool:
    """Whether EM needs no start but the moments'. That saves `by_merging`'s 45 or so passes."""
    size = len(plain.weights)
    is_sure = data.count * plain.weights.min() > _AMPLE_ROWS and not is_wide(data, size)
    return size == 1 or bool(is_sure)


def is_wide(data: MixtureData, size: int) -> bool:
    """Whether there are many features for each component, and enough rows for the moments."""
    return data.count > FEW_ROWS * size and len(data.centre) >= _MANY_FEATURES * size


def within_basis(data: MixtureData, size: int, basis: Array) -> Parameters:
    """Like `by_merging`, but splits the rows' projections on ``basis``: cheaper on wide rows."""
    points, past = data.screening.points, data.past_subclusters
    subs = split(points.map(methodcaller("in_basis", basis)), basis.shape[1], size)
    means, counts, _ = merge(subs._replace(means=subs.means @ basis.T).joined(past), size)
    within = data.variance - counts @ np.mean(means**2, axis=1) / data.count
    return _equal_spheres(data, means + data.centre, normalize(counts + 1e-9 * data.count), within)


def by_merging_shapes(data: MixtureData, size: int) -> Parameters | None:
    """Full Gaussians, by model-based agglomerative clustering (Banfield and Raftery 1993)."""
    subs, width = _split_rows(data, size), len(data.centre)
    if len(subs.counts) <= size or data.past or data.count < size * width:
        return None
    pooled = max(subs.squares.sum() / data.count / data.mean_observed, data.floor) * np.eye(width)
    tied = make_parameters("tied", subs.means, normalize(subs.counts), pooled)
    sums = data.screening.points.sweep(EStep(Density("tied", tied)), None)[0]
    counts, means, scatters = sums.clusters(subs.means)
    # Each subcluster's scatter is smoothed by D pseudo-rows of the pooled covariance.
    prior = width * (scatters.sum(axis=0) / data.count + _SPHERICAL_SHARE * pooled)
    merging = Merging(Subclusters(means, counts + 1e-9, scatters), partial(full_merge_cost, prior))
    means, counts, scatters = merging.down_to(size)
    covariances = (scatters + prior) / (counts + width)[:, None, None]
    return make_parameters("full", means + data.centre, normalize(counts), covariances)


def _distance_hashes(centre: Array, precisions: Array, values: Array) -> Array:
    """A hash of each row's standardised distance from ``centre``."""
    points = Points(centre, 0.0, Block(values, np.ones(values.shape[0])))
    distances = points.scaled_distances(np.zeros((1, len(centre))), precisions[None])
    return row_hashes(np.log1p(distances.T).round(_HASHED_DECIMALS))


def unit_free_sample(data: MixtureData, size: int) -> Block:
    """About ``size`` rows: the same ones in any units, and in any order of rows and columns."""
    assert data.columns is not None
    hashes_of = partial(_distance_hashes, data.centre, data.columns.precisions)
    return distinct_sample(data.rows, size, hashes_of)


def unstandardized(data: MixtureData, start: Parameters | None) -> Any:
    """A start that was found on ``data.standardized``, in the columns' own units."""
    if start is None:
        return None
    assert data.columns is not None
    units = data.columns.units
    covariances = rescaled(start["covariances"], units)
    return start.replace(components=data.centre + start.components * units, covariances=covariances)


def with_far_clusters(data: MixtureData, size: int) -> Parameters | None:
    """A start in which far rows have a component, or None. Each cluster has its own variance."""
    rule: Any = data.cached(("far", size), partial(far_clusters, data.screening, size))
    if rule is None:
        return None
    means, counts, squares = merge(rule.decision.clusters, size)
    variances = (squares + np.median(ratio(squares, counts))) / (counts + 1) / means.shape[1]
    weights, means = normalize(counts + 1e-9 * data.count), means + rule.centre
    if data.columns is None or rule.units is None:
        return spheres(means, weights, np.maximum(variances, data.floor))
    units = np.where(np.isinf(rule.units), 0, rule.units)
    variances = np.maximum(rescaled(variances, units), data.columns.ridge)
    return make_parameters("diag", np.where(units, means * units, data.centre), weights, variances)


def _observed_sums(density: Density, points: Points) -> Array:
    """(3, K, D) over each cluster's observed entries: sums of ``(x - mean) ** p``, p = 0, 1, 2."""
    members = density.evaluate(points).posterior()[0] * points.weights
    first, second, _ = points.power_sums(density.means, members)
    return np.array([points.sum_over_rows(members) + 0 * first, first, second])


def fitted_to_observed(data: MixtureData, start: Parameters) -> Parameters:
    """``start``, with each cluster's means and variances taken from its observed entries alone.

    EM would take many rounds to reach those values in a column that is mostly gaps.
    """
    given, width = start["covariances"], len(data.centre)
    density = Density(("spherical", "diag", "full")[given.ndim - 1], data.centred(start))
    n_observed, first, second = data.screening.points.sum(partial(_observed_sums, density))
    moves = first / (n_observed + _MEAN_PRIOR_WEIGHT)
    squares = np.maximum(second - first * moves, 0)
    floor = data.floor if data.columns is None else data.columns.floors + data.columns.ridge
    pooled = ratio(squares.sum(axis=0), n_observed.sum(axis=0))
    covariances = variances = np.maximum((squares + pooled) / (n_observed + 1), floor)
    if given.ndim == 3:
        units = np.sqrt(variances / convert_covariances(given, 2, width))
        covariances = given * units[:, :, None] * units[:, None]
    return start.replace(components=start.components + moves, covariances=covariances)


def check_given(means: Any, weights: Any, size: int, n_features: int) -> None:
    for name, given, shape in (
        ("means_init", means, (size, n_features)),
        ("weights_init", weights, (size,)),
    ):
        if given is None:
            continue
        array = np.asarray(given)
        if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise ValueError(
                f"{name} must hold finite numbers in the shape {shape}; it has shape {array.shape}."
            )
    if weights is not None and (np.min(weights) < 0 or abs(np.sum(weights) - 1) > 1e-6):
        raise ValueError(f"weights_init must not be negative, and must sum to 1; got {weights!r}.")


def user_start(data: MixtureData, size: int, means: Any, weights: Any) -> Parameters:
    """Spheres from ``means_init`` and ``weights_init``, either of which may be None."""
    weights = np.ones(size) if weights is None else np.asarray(weights, dtype=float)
    weights = normalize(weights + 1e-9)
    if means is None:
        ranks = np.argsort(np.argsort(-weights, kind="stable"))
        return by_merging(data, size).sorted().take(ranks).replace(weights=weights)
    means = np.array(means, dtype=float)
    squares = data.points.sum(partial(_nearest_squares, means - data.centre))
    return _equal_spheres(data, means, weights, squares / data.count / means.shape[1])


def _nearest_squares(centred_means: Array, points: Points) -> float:
    """The weighted sum of each point's squared distance from its nearest mean."""
    return float(points.weights @ points.squared_distances(centred_means).min(axis=0))
