"""A low-rank copy of the moments of points that are no longer at hand."""

from __future__ import annotations

from operator import methodcaller
from typing import NamedTuple

import numpy as np

from .. import tensor
from ..arrays import Array
from ..rows import Rows
from .moments import Frame, centralize, residuals
from .points import Sketch


class MixtureSummary(NamedTuple):
    """Central moments: exact within ``basis``, spherical outside it. Answers like `Points`."""

    n_rows: float
    mean: Array
    variance: float
    basis: Array
    covariance: Array
    third: Array
    noise: float
    slope: Array
    radial_vector: Array  # (D,) the mean of x |x|^2

    @classmethod
    def of(cls, frame: Frame, points: Rows, centre: Array) -> MixtureSummary:
        basis, _, sketch = frame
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

    def around(self, centre: Array) -> MixtureSummary:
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
        third += tensor.spread(basis.T @ basis - inside.T @ inside, self.slope @ inside)
        third += tensor.spread(basis.T @ self._covariance_times(basis), shift) + tensor.cube(shift)
        return Sketch(
            *self.totals(), self.second(basis), self.n_rows * third, self.radial() @ basis
        )
