"""A mixture of spherical Gaussians in the terms of the public protocol."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.decomposer import Decomposer
from ..._core.model import MomentModel
from ..._core.progress import Track
from ..._core.spaces import Real
from ..._input.arguments import check_flag
from .density import mixture_parameters, posterior
from .moments import decompose_sketch, sketch_points
from .points import Sketch
from .solver import MixtureSolver


@dataclass(frozen=True)
class MixtureModel(MomentModel):
    """Parameters: "components" (K, D), "weights" (K,) and "covariances" (K,)."""

    robust: bool = True

    space = Real()
    accepts_sparse = True

    def check_settings(self) -> None:
        check_flag(self.robust, "robust")

    def moments(self, X: Array, weights: Array, basis: Array) -> Mapping[str, Array]:
        return sketch_points(X, weights, basis)._asdict()

    def recover(
        self, sums: Mapping[str, Array], basis: Array, decompose: Decomposer | None = None
    ) -> Mapping[str, Array]:
        # The basis has K - 1 columns and gains a constant one, so this whitens for itself.
        means, weights, variance, _ = decompose_sketch(Sketch(**sums), basis)
        return mixture_parameters(means, weights, np.full(len(weights), variance))

    def log_likelihood(self, params: Mapping[str, Array], X: Array) -> Array:
        return posterior(params, X)[1]

    def posterior(self, params: Mapping[str, Array], X: Array) -> Array:
        return posterior(params, X)[0]

    def sample(
        self, params: Mapping[str, Array], n_samples: int, random: np.random.RandomState
    ) -> tuple[Array, Array]:
        means, weights = params["components"], params["weights"]
        labels = random.choice(len(weights), size=n_samples, p=weights)
        noise = random.standard_normal((n_samples, means.shape[1]))
        return means[labels] + np.sqrt(params["covariances"][labels, None]) * noise, labels

    def _solver(self, track: Track) -> MixtureSolver:
        return MixtureSolver(self, track)
