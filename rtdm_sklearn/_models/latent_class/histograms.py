"""A class's histogram of a numeric column, shrunk towards a Gaussian curve.

The curve has the class's mean and variance, on a linear or a logarithmic scale, whichever fits.
Leave-one-out likelihood sets the shrinkage. A bin's probability is at most 1, so the likelihood
stays bounded even if a class collapses onto tied values, unlike that of a Gaussian density.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtr, softmax

from ..._linalg.arrays import Array
from ..._protocol.simplices import Simplices
from ..._protocol.spaces import Scale
from .bins import Bins, inlier_bins

# Tuned on penguins and heart_cleveland: the candidate scales are log(x - minimum + offset * range),
# for these offsets. The first is almost linear.
_LOG_OFFSETS = np.array([1e3, 0.3, 0.03, 1e-3])
# Fixed: the candidate weights of the Gaussian curve as a prior on a histogram, counted in rows.
_CURVE_WEIGHT_GRID = np.geomspace(3, 1e6, 12)
# Tuned on penguins and heart_cleveland: the weight, in rows, of the pooled within-class variance in
# each class's variance, and of the whole column's histogram in each class's curve. The latter keeps
# one outlying value from ruling a class out.
_PRIOR_ROWS = 1.0
# Derived: a Gaussian curve has a mean and a variance.
CURVE_PARAMETERS = 2


def _log_scaled(bins: Bins) -> Array:
    """(3, n_scales, n_bins) each bin's lower edge, mean and upper edge, on each scale."""
    segments = bins.segments
    main = segments == np.bincount(segments + 1, bins.counts).argmax() - 1
    ends = bins.edges[main[1:] | main[:-1]]  # the heaviest segment alone: no outliers

    def logs(values: Array) -> Array:
        shares = (values - ends[0]) / np.ptp(ends) / _LOG_OFFSETS[:, None]
        return np.sign(shares) * np.log1p(np.abs(shares))

    edges, means = logs(bins.edges), logs(bins.means)
    open_end = np.full((len(edges), 1), np.inf)
    return np.array([np.c_[-open_end, edges], means, np.c_[edges, open_end]])


@dataclass(frozen=True)
class Histograms(Simplices):
    """`Simplices` in which some blocks are binned numbers. ``bins`` is keyed by block index."""

    bins: dict[int, Bins] = field(compare=False, repr=False)

    @cached_property
    def is_bin(self) -> Array:
        return self.repeated(np.isin(np.arange(len(self.sizes)), list(self.bins)))

    @cached_property
    def _numeric(self) -> Simplices:
        """The `Simplices` of the numeric columns alone."""
        return Simplices(tuple(self.sizes[place] for place in self.bins))

    @cached_property
    def _log_scaled(self) -> Array:
        return np.concatenate([_log_scaled(own) for own in self.bins.values()], axis=2)[:, :, None]

    @cached_property
    def _segmented_columns(self) -> list[tuple[slice, Array]]:
        """The slice of bins and the `Bins.segments` of each column that has several segments."""
        ends, found = np.cumsum([0, *self._numeric.sizes]), [b.segments for b in self.bins.values()]
        return [(slice(*ends[j : j + 2]), own) for j, own in enumerate(found) if own.any()]

    def _gaussian_curves(self, counts: Array, rows: Array) -> Array:
        """(K, n_bins) the probability of each bin under each class's Gaussian.

        The scales are averaged by their likelihoods, which all classes of a column share.
        """
        space, (lower, middles, upper) = self._numeric, self._log_scaled
        is_inlier, pooling = np.ones(counts.shape, bool), np.full(counts.shape, _PRIOR_ROWS)
        for span, segments in self._segmented_columns:
            is_inlier[:, span] = inlier_bins(counts[:, span], segments)
            # A class with almost no rows near the column's fullest bin does not use the pooled
            # variance. The log scale squeezes distant values together, so that variance would be
            # far too large.
            pooling[:, span] *= is_inlier[:, span][:, [counts[:, span].sum(axis=0).argmax()]]
        inliers = counts * is_inlier
        sizes = space.totals(inliers)
        means = space.totals(inliers * middles) / sizes
        squares = space.totals(inliers * (middles - means) ** 2)
        pooled = squares.sum(axis=1, keepdims=True) / sizes.sum(axis=0)
        deviations = np.sqrt((squares + pooling * pooled) / (sizes + pooling)) + 1e-100
        curves = ndtr((upper - means) / deviations) - ndtr((lower - means) / deviations)
        # Mix in the whole column's histogram, but with almost no weight on bins that are outliers
        # for the class, since those would move a small class's mean.
        marginal = (counts.sum(axis=0) + 0.5) * np.where(is_inlier, 1, 1 / (1 + counts.sum()))
        curves = (rows * curves + _PRIOR_ROWS * marginal / space.totals(marginal)) / (
            rows + _PRIOR_ROWS
        )
        scores = space.sums(np.sum(counts * np.log(curves), axis=1))
        return np.sum(space.repeated(softmax(scores, axis=0))[:, None] * curves, axis=0)

    def shrunk_histograms(self, counts: Array) -> tuple[Array, Array]:
        """The bins' shrunk probabilities, and the raw histogram's weight (0 to 1) by column."""
        space = self._numeric
        rows = space.totals(counts)
        curves, left_out = self._gaussian_curves(counts, rows), np.minimum(counts, 1)
        # The curve's weight is a geometric mean of the grid, weighted by leave-one-out likelihood.
        weight = _CURVE_WEIGHT_GRID[:, None, None]
        predicted = (counts - left_out + weight * curves) / (rows - left_out + weight)
        scores = space.sums(np.sum(counts * np.log(predicted), axis=1))
        weight = space.repeated(np.exp(np.log(_CURVE_WEIGHT_GRID) @ softmax(scores, axis=0)))
        raw = space.sums(np.mean(rows / (rows + weight), axis=0)) / space.sizes
        return (counts + weight * curves) / (rows + weight), raw

    def _estimated(self, counts: Array, added: float) -> Array:
        """Probabilities from ``counts``: smoothed for categories, shrunk histograms for bins."""
        found = super()._estimated(counts, added)
        found[:, self.is_bin] = self.shrunk_histograms(counts[:, self.is_bin] + 1e-12)[0]
        return found

    def noise(self, components: Array, scale: Scale) -> Array:
        # A shrunk histogram has about two free parameters, not one for each bin, so its sampling
        # variance is smaller. Overstating that variance would make a wrong prior look compatible.
        free = np.where(self.is_bin, CURVE_PARAMETERS / self.repeated(self._sizes), 1)
        return free * super().noise(components, scale)
