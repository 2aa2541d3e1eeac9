"""A Gaussian prior on the components."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import autograd.numpy as anp
import numpy as np
from scipy.spatial.distance import cdist

from .._core.arrays import Array
from .._core.penalty import Context, Penalty
from .._core.spaces import Simplex, Space
from .._input.arguments import check_real
from ._base import Inputs, SimpleRegularizer
from ._names import Columns, finite_array, string_labels

_OWNER = "GaussianPrior's mean"
# Tuned on planted topics.
_UNITS = 0.25


class GaussianPrior(SimpleRegularizer):
    """Shrink the components towards a mean: ``sum((A - mean) ** 2) / (2 * sigma ** 2)``.

    On a mixture, ``lam="auto"`` makes this act as a true log-prior on the means.

    Parameters
    ----------
    sigma : float, default=1.0
        The prior's standard deviation. Smaller pulls harder.
    mean : float, array-like, mapping or data frame, default=0.0
        One number, one for each feature, or one row for each component. A mapping, series or
        frame gives them by feature name, and leaves other features free.
    """

    def __init__(self, sigma: float = 1.0, *, mean: Any = 0.0) -> None:
        self.sigma = sigma
        self.mean = mean

    def _centre(self, shape: tuple[int, int], names: Array | None) -> tuple[Array, Array]:
        """The prior mean, as one row or many, and the columns that it speaks of."""
        if isinstance(self.mean, Mapping):
            keys, values = list(self.mean), list(self.mean.values())
        else:
            labels = getattr(self.mean, "columns", getattr(self.mean, "index", None))
            keys, values = string_labels(labels) or [], self.mean
        mean, columns = finite_array(values, _OWNER), np.arange(shape[1])
        if keys:
            finder = Columns(shape[1], names, _OWNER)
            if unknown := [key for key in keys if finder.find(key) is None]:
                raise ValueError(f"{_OWNER} names unknown features: {finder.describe(unknown)}.")
            columns = finder.match(keys)[1]
        width = len(columns)
        if mean.shape not in {(), (width,), (1, width), (shape[0], width)}:
            raise ValueError(
                f"{_OWNER} has shape {mean.shape}. It must be a number, or of shape ({width},) or "
                f"{(shape[0], width)}. For means of only some components, use Transfer."
            )
        return np.atleast_2d(mean * np.ones(width)), columns

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        check_real(self.sigma, "sigma", positive=True)
        self._centre(shape, feature_names)

    def _penalty(self, inputs: Inputs) -> Penalty:
        sigma = check_real(self.sigma, "sigma", positive=True)
        mean, columns = self._centre(inputs.components.shape, inputs.feature_names)
        return Penalty(
            lambda A: anp.sum((A[:, columns] - mean) ** 2) / (2 * sigma**2),
            match_cost=(
                (lambda A: cdist(mean, A[:, columns], "sqeuclidean") / (2 * sigma**2))
                if len(mean) > 1
                else None
            ),
        )

    def _auto_lam(self, context: Context, penalty: Penalty) -> float:
        if isinstance(context.space, Simplex):
            # Measured at sigma=1, or the unit would cancel sigma.
            reference = replace(penalty, value=lambda A: self.sigma**2 * penalty.value(A))
            return _UNITS * context.unit(reference)
        mean, columns = self._centre(context.components.shape, context.feature_names)
        means = context.components[:, columns]
        gap = np.sum((means.mean(axis=0) - mean.mean(axis=0)) ** 2)
        if gap > 9 * (len(columns) * self.sigma**2 + means.var(axis=0).sum()):
            context.warn(
                f"GaussianPrior contradicts the data: their centre is {np.sqrt(gap):.3g} from its "
                f"mean, with sigma={self.sigma:g}. Centre the data, or set mean and sigma."
            )
        n_samples, n_pseudo = context.n_samples, context.n_pseudo
        return (n_samples + n_pseudo) ** 2 / (n_samples * n_pseudo) if n_pseudo else 1.0
