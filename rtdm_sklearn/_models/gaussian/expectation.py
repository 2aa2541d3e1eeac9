"""The E-step, for all four covariance types.

Rows can be assigned under Student's t distributions, so that no component is spent on heavy tails.
The degrees of freedom are fitted to the rows' Mahalanobis distances. On Gaussian rows they are
infinite, which gives the ordinary E-step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import sub
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from ..._data.rows import Block
from ..._linalg.arrays import Array, chunks, convert_covariances, ramp, ratio
from .points import Points
from .shapes import BlockDensities, Density, normalize_log_joint, rescaled
from .subclusters import Subclusters

# Fixed: the bins of `histogram`, in the log of the squared Mahalanobis distance per feature.
_LOG_BINS = np.linspace(-12, 12, 2401)
# Fixed: the degrees of freedom of Student's t that are tried.
_DOF_GRID = np.geomspace(3, 3000, 19)[:, None]
# Fixed: the fixed-point rounds that fit the scale of Student's t at each value of _DOF_GRID.
_SCALE_ROUNDS = 5
# Fixed, well above what Gaussian rows gain by chance: Student's t is phased in as its gain in
# log-likelihood over a Gaussian rises across this range, in nats.
_TAIL_EVIDENCE = (5.0, 15.0)
# Tuned on six benchmark tables: the least weight that Student's t gives a far row. With less, a
# column that is zero in most rows of a cluster loses all its variance.
_MIN_ROW_WEIGHT = 0.5


class StudentTails(NamedTuple):
    """The Student's t distribution that all components share. The default is Gaussian."""

    inverse_dof: float = 0.0  # one over the degrees of freedom
    scale: float = 1.0  # multiplies the covariances

    def deviances(self, distances: Array, dims: Array) -> Array:
        """The terms that replace squared Mahalanobis distances in a Gaussian's log-density."""
        if not self.inverse_dof:
            return distances
        return _student_deviances(distances, dims, 1 / self.inverse_dof, self.scale)

    def row_weights(self, distances: Array, dims: Array) -> Array:
        """Each row's weight in the M-step of a t mixture, which is lower for far rows."""
        weights = (1 + self.inverse_dof * dims) / (1 + self.inverse_dof / self.scale * distances)
        return np.maximum(weights, _MIN_ROW_WEIGHT, out=weights)


def _student_deviances(distances: Array, dims: Array, dof: Array, scale: Array) -> Array:
    """Minus twice Student's log-density, less ``log det(2 pi covariance)``.

    ``distances`` are squared Mahalanobis distances. ``dims`` is the number of observed entries: one
    number for each row, or one for all.
    """
    each, places = np.unique(dims, return_inverse=True) if np.ndim(dims) else (dims, ...)
    constant = gammaln((dof + each) / 2) - gammaln(dof / 2)
    constant = (each * np.log(scale * dof / 2) - 2 * constant).T[places].T
    return (dof + dims) * np.log1p(distances / (scale * dof)) + constant


def histogram(distances: Array, weights: Array, dims: Array) -> dict[int, Array]:
    """Weighted histograms of the distances, keyed by the rows' number of observed entries.

    Each row is split linearly between two bins, so that the counts are continuous in the data.
    """
    logs = np.clip(np.log(distances / np.maximum(dims, 1) + 1e-300), _LOG_BINS[0], _LOG_BINS[-2])
    places = (logs - _LOG_BINS[0]) / (_LOG_BINS[1] - _LOG_BINS[0])
    bins = places.astype(np.intp)
    upper = weights * (places - bins)
    each, places = np.unique(dims, return_inverse=True) if np.ndim(dims) else ([dims], 0)
    bins, size = bins + len(_LOG_BINS) * places, len(_LOG_BINS) * len(each)
    counts = np.bincount(bins, weights - upper, size) + np.bincount(bins + 1, upper, size)
    return dict(zip(each, counts.reshape(len(each), -1), strict=True))


def likeliest_tails(histograms: dict[int, Array]) -> StudentTails:
    """Fits Student's t to the sum of `histogram` over all rows, averaging over `_DOF_GRID`."""
    # Skip the two bins at distance zero. A row exactly at its cluster's mean is a duplicate, or the
    # cluster's only row, so it says nothing about the tails.
    counts = np.array(list(histograms.values()))[:, 2:]
    places, filled = np.nonzero(counts)
    counts, dims = counts[places, filled], np.array(list(histograms))[places]
    distances = dims * np.exp(_LOG_BINS[filled + 2])
    if not counts.sum() > 1:
        return StudentTails()
    gaussian_scale = counts @ distances / (counts @ dims)
    scales = np.full(_DOF_GRID.shape, gaussian_scale)
    for _ in range(_SCALE_ROUNDS):
        weights = counts / (_DOF_GRID + distances / scales)
        scales = (weights @ distances / (weights @ dims))[:, None]
    gaussian = counts @ dims * (1 + np.log(gaussian_scale))
    gains = (gaussian - _student_deviances(distances, dims, _DOF_GRID, scales) @ counts) / 2
    posterior, fade_in = softmax(gains), float(ramp(gains.max(), *_TAIL_EVIDENCE))
    weight, scale = np.exp(posterior @ np.log(np.c_[1 / _DOF_GRID, scales]))
    return StudentTails(fade_in * weight, scale**fade_in)


# Fixed: a row whose responsibility is below this is left out of that component's scatter matrix.
_MIN_RESPONSIBILITY = 1e-12


class Clusters(NamedTuple):
    """The sufficient statistics of K clusters. Scatters are sums of squares, not yet divided."""

    counts: Array  # (K,)
    means: Array  # (K, D)
    scatters: Array  # (K,), (K, D) or (K, D, D), about the means

    @property
    def dof(self) -> Array:
        return np.maximum(self.counts - 1, self.counts / 3)  # n - 1, but positive for small n

    def as_spheres(self) -> Clusters:
        return self._replace(scatters=convert_covariances(self.scatters, 1, self.means.shape[1]))

    def scaled(self, factors: Array) -> Clusters:
        return Clusters(self.counts, self.means * factors, rescaled(self.scatters, factors))

    def subclusters(self) -> Subclusters:
        squares = self.means.shape[1] * self.as_spheres().scatters
        return Subclusters(self.means, self.counts, np.maximum(squares, 0))

    def outer(self, vectors: Array) -> Array:
        """Each vector's outer product with itself, reduced to the layout of ``scatters``."""
        if self.scatters.ndim == 3:
            return vectors[:, :, None] * vectors[:, None, :]
        return vectors**2 if self.scatters.ndim == 2 else np.mean(vectors**2, axis=1)

    def times(self, factors: Array, arrays: Array) -> Array:
        """Multiplies each cluster's array, laid out as ``scatters`` is, by its own factor."""
        return factors.reshape(-1, *[1] * (self.scatters.ndim - 1)) * arrays


class Sums(NamedTuple):
    """An E-step's weighted sums of powers of ``x - mean``, for each component. Blocks' sums add."""

    log_likelihood: Array
    counts: Array
    # Like ``counts``, with each row also weighted by `StudentTails.row_weights`. The next three
    # fields use the same weights.
    robust_counts: Array
    first: Array
    second: Array
    fourth: Array  # (K, D) fourth powers, for choosing the shrinkage; 0 for spheres
    gap_scatter: Array = 0.0  # the gaps' conditional covariances, which ``second`` leaves out
    distances: Any = None  # the `histogram` of the squared Mahalanobis distances

    def less(self, other: Sums) -> Sums:
        return Sums(*map(sub, self[:-1], other[:-1]))

    @property
    def corrected_fourth(self) -> Array:
        """``fourth``, scaled up for gaps so that the ratio ``second**2 / fourth`` is unchanged."""
        if np.ndim(self.gap_scatter) < 2:
            return self.fourth
        width = self.first.shape[1]
        gap_scatter, second = (
            convert_covariances(a, 2, width) for a in (self.gap_scatter, self.second)
        )
        return self.fourth * (1 + ratio(gap_scatter, second + 1e-12 * gap_scatter)) ** 2

    def clusters(self, means: Array) -> Clusters:
        """The new means, and the scatters about them. The sums were taken about ``means``."""
        moves = ratio(self.first, (self.robust_counts * (self.robust_counts > 1e-8))[:, None])
        found = Clusters(self.counts, means + moves, self.second)
        scatters = self.second - found.times(self.robust_counts, found.outer(moves))
        # Scatters are later divided by n - 1. The gaps' part needs n, so it is scaled down here.
        if np.ndim(self.gap_scatter):
            scatters += found.times(ratio(found.dof, self.counts), self.gap_scatter)
        return found._replace(
            scatters=found.times(ratio(self.counts, self.robust_counts), scatters)
        )


class Influence(NamedTuple):
    """How strongly one row affects its component's fit, for `left_out`. Each is (K, 1)."""

    counts: Array  # the number of rows that estimate the mean
    dof: Array  # the covariance's degrees of freedom, pseudo-rows included
    share: Array  # the coefficient of the row's outer product in the covariance


class BlockCache(NamedTuple):
    """What a block keeps from one round to the next. Each is (K, N), or None."""

    log_masks: Any  # the log of `EStep.row_component_mask`
    resp: Any  # the last responsibilities, times the rows' weights capped at 1


@dataclass(frozen=True)
class EStep:
    """The E-step on one block, for `Rows.sweep`.

    With ``influence``, the log-likelihood is a leave-one-out estimate. The responsibilities are
    not: leave-one-out assignments made EM oscillate, and agree less with known classes.
    """

    density: Density
    # The distribution under which rows are assigned. None means Gaussian, and no histogram.
    tails: StudentTails | None = None
    downweights: bool = False  # whether far rows also count less in the means and covariances
    influence: Influence | None = None
    row_component_mask: Callable[[Array], Array] | None = None
    moves_means: bool = True
    # The `Shrinkage.inflation` of the covariances. It is divided out of the gaps' conditional
    # covariances, or it would compound from round to round.
    inflation: float = 1.0

    def _posterior(
        self, distances: Array, log_dets: Array, dims: Array, masks: Any
    ) -> tuple[Array, Array]:
        """Responsibilities and log-densities, under ``tails`` and the log ``masks``."""
        joint = (self.tails or StudentTails()).deviances(distances, dims) * -0.5
        joint += self.density.log_weights - log_dets / 2
        return normalize_log_joint(joint, masks)

    def __call__(self, points: Points, cache: BlockCache | None) -> tuple[Sums, BlockCache]:
        density, evaluated = self.density, self.density.evaluate(points)
        masks, last = cache or (
            self.row_component_mask and _log_masks(self.row_component_mask, points),
            None,
        )
        distances, size = evaluated.distances, evaluated.dims
        resp, densities = self._posterior(distances, evaluated.log_dets, size, masks)
        if self.influence is not None and last is not None:
            new, axial, isotropic = left_out(distances, last, self.influence)
            log_dets = evaluated.log_dets + np.log(axial) + size * np.log(isotropic)
            densities = self._posterior(new, log_dets, size, masks)[1]
        members, binned = resp * points.weights, None
        counts = robust_counts = members.sum(axis=1)
        if self.tails is not None:
            binned = histogram(np.einsum("kn,kn->n", resp, distances), points.weights, size)
            if self.downweights and self.tails.inverse_dof:
                members *= self.tails.row_weights(distances, size)
                robust_counts = members.sum(axis=1)
        first, second, fourth = self._power_sums(points, members, evaluated)
        gap_scatter, total = (
            evaluated.gap_scatter(members) / self.inflation,
            points.weights @ densities,
        )
        sums = Sums(total, counts, robust_counts, first, second, fourth, gap_scatter, binned)
        kept = resp * np.minimum(points.weights, 1) if density.shape in ("tied", "full") else None
        return sums, BlockCache(masks, kept)

    def _power_sums(self, points: Points, members: Array, evaluated: BlockDensities) -> list[Array]:
        """`Sums.first`, ``second`` and ``fourth``. ``members`` are weighted responsibilities."""
        density, means, distances = self.density, self.density.means, evaluated.distances
        if density.shape == "spherical":
            second = np.einsum("kn,kn->k", members, distances) / density.factors**2 / means.shape[1]
            if not self.moves_means:
                return [0 * means, second, 0.0]
            return [points.differences(means, members), second, 0.0]
        if density.shape == "diag":
            return points.power_sums(means, members)
        first, fourth = np.zeros((2, *means.shape))
        second = np.zeros((*means.shape, means.shape[1]))
        for part in chunks(len(points.weights), means.shape[1], 1 << 20):
            least = _MIN_RESPONSIBILITY * points.weights[part]
            for k, values in enumerate(evaluated.completed(part)):
                weights = members[k, part]
                rows = np.flatnonzero(weights > least)
                differences, weights = values[rows] - means[k], weights[rows]
                first[k] += weights @ differences
                fourth[k] += weights @ np.square(np.square(differences))
                differences *= np.sqrt(weights)[:, None]
                second[k] += differences.T @ differences
        return [first, second, fourth]

    def of_past_clusters(self, past: Clusters) -> Sums:
        """The sums for the rows that a stream has discarded, from the clusters that summarise them.

        Each cluster goes wholly to the component under which its rows' expected log-density is
        highest. Soft assignment would pull overlapping components together.
        """
        density, (counts, means, scatters) = self.density, past
        factors, size = density.factors, len(density.means)
        if scatters.ndim == 3:
            precisions = factors @ factors.swapaxes(-1, -2)
        else:
            precisions = factors**2 * (means.shape[1] if scatters.ndim == 1 else 1)
        spread = precisions.reshape(-1, scatters[0].size) @ scatters.reshape(len(counts), -1).T
        centres = Points(np.zeros(means.shape[1]), 0.0, Block(means, counts))
        costs = density.distances(centres) + spread / counts + density.log_dets
        owners = costs.argmin(axis=0)
        one_hot, moves = np.eye(size)[:, owners], means - density.means[owners]
        second = scatters + past.times(counts, past.outer(moves))
        squares = np.diagonal(second, axis1=1, axis2=2) if second.ndim == 3 else second
        return Sums(
            counts @ normalize_log_joint(density.log_weights - costs / 2)[1],
            one_hot @ counts,
            one_hot @ counts,
            one_hot @ (counts[:, None] * moves) * self.moves_means,
            np.tensordot(one_hot, second, 1),
            one_hot @ (3 * squares.T**2 / counts).T,  # a Gaussian's fourth moment is 3 variance^2
        )


def _log_masks(row_component_mask: Callable[[Array], Array], points: Points) -> Array:
    """(K, N) the logs of a prior's factors, from 0 to 1, on the rows' responsibilities."""
    return np.log(np.maximum(row_component_mask(points.raw_values).T, 1e-300))


def left_out(distances: Array, removed: Array, influence: Influence) -> tuple[Array, Array, Array]:
    """Leave-one-out squared Mahalanobis distances, by the Sherman-Morrison formula.

    Each row is taken out of its component with the weight ``removed``. The covariance changes by
    two factors, which are also returned: ``axial`` in the row's direction, and ``isotropic`` in
    all.
    """
    counts, dof, share = influence
    stretch = counts / np.maximum(counts - removed, counts / 3)
    axial = np.maximum(1 - share * removed * stretch * distances, 1e-6)
    isotropic = dof / np.maximum(dof - removed, dof / 3)
    return stretch**2 * distances / (axial * isotropic), axial, isotropic
