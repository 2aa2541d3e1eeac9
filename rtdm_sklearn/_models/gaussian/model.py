"""A mixture of Gaussians in the terms of the public protocol."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.decomposer import Decomposer
from ..._core.model import MomentModel
from ..._core.parameters import Axes
from ..._core.progress import Track
from ..._core.spaces import Real
from ..._input.arguments import check_flag, check_real
from .moments import decompose_sketch, sketch_points
from .points import Sketch
from .shapes import SHAPES, axes_of, check_size, draw, posterior, spheres
from .solver import MixtureSolver
from .starts import check_given

# Fixed: other shapes than spheres can stretch to rows three times as far.
_SHAPED_LEEWAY = 9.0


@dataclass(frozen=True)
class MixtureModel(MomentModel):
    """Parameters: "components" (K, D), "weights" (K,) and "covariances"; see `shapes`."""

    robust: bool = True
    covariance_type: str = "spherical"
    reg_covar: float = 0.0
    means_init: Any = None
    weights_init: Any = None

    space = Real()
    accepts_sparse = True

    @property
    def component_axes(self) -> Axes:  # type: ignore[override]
        return axes_of(self.covariance_type)

    @property
    def has_start(self) -> bool:
        return self.means_init is not None or self.weights_init is not None

    @property
    def leeway(self) -> float:
        """What the squared radius for outliers is multiplied by."""
        if not self.robust:
            return np.inf
        return 1.0 if self.covariance_type == "spherical" else _SHAPED_LEEWAY

    def check_settings(self) -> None:
        check_flag(self.robust, "robust")
        check_real(self.reg_covar, "reg_covar")
        if not isinstance(self.covariance_type, str) or self.covariance_type not in SHAPES:
            raise ValueError(
                f"covariance_type must be one of {SHAPES}; got {self.covariance_type!r}."
            )

    def _check_width(self, n_features: int) -> None:
        check_size(self.covariance_type, self.n_components, n_features)
        check_given(self.means_init, self.weights_init, self.n_components, n_features)

    def moments(self, X: Array, weights: Array, basis: Array) -> Mapping[str, Array]:
        return sketch_points(X, weights, basis)._asdict()

    def recover(
        self, sums: Mapping[str, Array], basis: Array, decompose: Decomposer | None = None
    ) -> Mapping[str, Array]:
        # The basis has K - 1 columns and gains a constant one, so this whitens for itself.
        means, weights, variance, _ = decompose_sketch(Sketch(**sums), basis)
        return spheres(means, weights, np.full(len(weights), variance))

    def log_likelihood(self, params: Mapping[str, Array], X: Array) -> Array:
        return posterior(self.covariance_type, params, X)[1]

    def posterior(self, params: Mapping[str, Array], X: Array) -> Array:
        return posterior(self.covariance_type, params, X)[0]

    def sample(
        self, params: Mapping[str, Array], n_samples: int, random: np.random.RandomState
    ) -> tuple[Array, Array]:
        return draw(self.covariance_type, params, n_samples, random)

    def _solver(self, track: Track) -> MixtureSolver:
        return MixtureSolver(self, track)
