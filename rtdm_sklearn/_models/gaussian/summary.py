"""A low-rank copy of the moments of points that are no longer at hand."""

from __future__ import annotations

from operator import methodcaller
from typing import NamedTuple

import numpy as np

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.rows import Rows
from ..._core.stream import Summary, check_version
from .moments import Subspace, centralize, residuals
from .points import Sketch

# The stored name of each field, in order. To change them, raise the version and read older ones.
_STORED = (
    "n_rows",
    "mean",
    "total_variance",
    "basis",
    "covariance",
    "third",
    "residual_variance",
    "residual_slope",
    "radial",
)
_VERSION = 1


class CentralMoments(NamedTuple):
    """Central moments: exact within ``basis``, spherical outside it. Answers like `Points`."""

    n_rows: float
    mean: Array  # (D,)
    variance: float  # summed over the features
    basis: Array  # (D, r)
    covariance: Array  # (r, r)
    third: Array  # (r, r, r)
    noise: float  # the variance in each direction outside the basis
    slope: Array  # (r,) how that changes along the basis
    radial_vector: Array  # (D,) the mean of x |x|^2

    def to_summary(self) -> Summary:
        return {"version": _VERSION} | dict(zip(_STORED, self, strict=True))

    @classmethod
    def from_summary(cls, summary: Summary) -> CentralMoments:
        check_version(summary, _VERSION)
        return cls(*(summary[name] for name in _STORED))

    @classmethod
    def of(cls, subspace: Subspace, points: Rows, centre: Array) -> CentralMoments:
        basis, _, sketch = subspace
        central = centralize(sketch, basis)
        noise, slope = residuals(central)
        mean = central.mean
        radial = points.sum(methodcaller("radial")) / sketch.count
        if mean @ mean > 1e-20 * central.variance:
            radial -= 2 * points.sum(methodcaller("second", mean[:, None]))[:, 0] / sketch.count
            radial -= mean * (central.variance - mean @ mean)
        return cls(
            float(sketch.count),
            mean + centre,
            float(central.variance),
            basis,
            central.covariance,
            central.third,
            float(noise),
            slope,
            radial,
        )

    def around(self, centre: Array) -> CentralMoments:
        return self._replace(mean=self.mean - centre)

    def _covariance_times(self, matrix: Array) -> Array:
        inside = self.basis.T @ matrix
        return self.basis @ (self.covariance @ inside - self.noise * inside) + self.noise * matrix

    def totals(self) -> tuple[Array, Array, Array]:
        square = self.variance + self.mean @ self.mean
        return self.n_rows, self.n_rows * self.mean, self.n_rows * square

    def second(self, basis: Array) -> Array:
        return self.n_rows * (
            self._covariance_times(basis) + np.outer(self.mean, self.mean @ basis)
        )

    def scatter(self) -> Array:
        return self.second(np.eye(len(self.mean)))

    def radial(self) -> Array:
        mean = self.mean
        shifted = 2 * self._covariance_times(mean) + mean * (self.variance + mean @ mean)
        return self.n_rows * (self.radial_vector + shifted)

    def sketch(self, basis: Array) -> Sketch:
        inside, shift = self.basis.T @ basis, self.mean @ basis
        third = tensor.transform(self.third, inside)
        third += tensor.arrangements(basis.T @ basis - inside.T @ inside, self.slope @ inside)
        third += tensor.arrangements(basis.T @ self._covariance_times(basis), shift) + tensor.cube(
            shift
        )
        return Sketch(
            *self.totals(), self.second(basis), self.n_rows * third, self.radial() @ basis
        )
