"""The four shapes of a mixture's covariances, in scikit-learn's layout.

"spherical" is (K,), "diag" (K, D), "tied" (D, D) and "full" (K, D, D).
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.linalg import lapack

from ..._data.rows import Block
from ..._linalg.arrays import Array, chunks, convert_covariances
from ..._protocol.parameters import Axes, Parameters
from .points import Points

SHAPES = ("spherical", "diag", "tied", "full")
# Fixed, as documented: the most numbers in the K arrays of D x D that "tied" and "full" need.
_MAX_ENTRIES = 25_000_000


def axes_of(shape: str) -> Axes:
    return {"covariances": ()} if shape == "tied" else {}


def shaped(shape: str, means: Array, weights: Array, covariances: Array) -> Parameters:
    arrays = {"components": means, "weights": weights, "covariances": covariances}
    return Parameters(arrays, axes_of(shape))


def spheres(means: Array, weights: Array, variances: Array) -> Parameters:
    return shaped("spherical", means, weights, variances)


def layout(shape: str, n_components: int, n_features: int) -> tuple[int, ...]:
    square = (n_features, n_features)
    layouts = (n_components,), (n_components, n_features), square, (n_components, *square)
    return layouts[SHAPES.index(shape)]


def check_size(shape: str, n_components: int, n_features: int) -> None:
    n_entries = n_components * n_features**2
    if shape in ("tied", "full") and n_entries > _MAX_ENTRIES:
        raise ValueError(
            f"covariance_type={shape!r} with n_components={n_components} and "
            f"n_features={n_features} would need about {160 * n_entries / 1e9:,.0f} GB of memory. "
            f"The limit is n_components * n_features ** 2 <= {_MAX_ENTRIES:,}. Use "
            "covariance_type='diag', or reduce the features with PCA."
        )


def count_parameters(n_components: int, n_features: int, shape: str = "spherical") -> int:
    free = int(np.prod(layout(shape, n_components, n_features)))
    if shape in ("tied", "full"):
        free = free // n_features * (n_features + 1) // 2
    return n_components * (n_features + 1) - 1 + free


def per_component(shape: str, parameters: Mapping[str, Array]) -> Array:
    """The covariances with a first axis of K: a view of (K,), (K, D) or (K, D, D)."""
    covariances, size = parameters["covariances"], len(parameters["weights"])
    return (
        np.broadcast_to(covariances, (size, *covariances.shape)) if shape == "tied" else covariances
    )


def as_shape(shape: str, covariances: Array, weights: Array, n_features: int) -> Array:
    """Covariances with a first axis of K, in the layout of ``shape``."""
    found = convert_covariances(covariances, min(SHAPES.index(shape) + 1, 3), n_features)
    return np.tensordot(weights, found, 1) if shape == "tied" else found


def inverse_factors(matrices: Array) -> Array:
    """For each matrix, the upper triangular ``U`` for which ``U U'`` is its inverse."""
    factors = np.linalg.cholesky(matrices).reshape(-1, *matrices.shape[-2:])
    return np.reshape([lapack.dtrtri(factor, lower=1)[0].T for factor in factors], matrices.shape)


def precision_factors(shape: str, covariances: Array) -> Array:
    return inverse_factors(covariances) if shape in ("tied", "full") else covariances**-0.5


def normalized(joint: Array, gates: Array | None = None) -> tuple[Array, Array]:
    """Responsibilities and log-densities, from the (K, N) log-joint, which is overwritten."""
    if gates is not None:
        joint += gates
    top = joint.max(axis=0)
    joint -= top
    # Subnormal numbers slow both exp and the products that follow.
    np.exp(np.maximum(joint, -200, out=joint), out=joint)
    total = joint.sum(axis=0)
    joint /= total
    return joint, top + np.log(total)


class Density:
    """Gaussians around the centre that the points have."""

    def __init__(self, shape: str, centred: Mapping[str, Array]) -> None:
        self.shape, self.means = shape, centred["components"]
        self.log_weights = np.log(centred["weights"])[:, None]
        self.factors = roots = precision_factors(shape, centred["covariances"])
        if shape in ("tied", "full"):
            roots = np.diagonal(roots, axis1=-2, axis2=-1)
        logs = np.log(2 * np.pi / roots**2)
        # Minus twice the log-density at each mean.
        heights = logs * self.means.shape[1] if shape == "spherical" else logs.sum(axis=-1)
        self.heights = heights.reshape(-1, 1)

    def distances(self, points: Points) -> Array:
        """(K, N) squared Mahalanobis distances."""
        if self.shape == "spherical":
            distances = points.squared_distances(self.means)
            distances *= self.factors[:, None] ** 2
            return np.maximum(distances, 0, out=distances)
        if self.shape == "diag":
            return points.scaled_distances(self.means, self.factors**2)
        distances = np.empty((len(self.means), len(points.weights)))
        means = (self.means[:, None, :] @ self.factors).reshape(len(self.means), 1, -1)
        for part in chunks(len(points.weights), self.means.size, 1 << 17):
            whitened = points.dense(part) @ self.factors - means
            distances[:, part] = np.einsum("knd,knd->kn", whitened, whitened)
        return distances


def posterior(shape: str, parameters: Mapping[str, Array], X: Array) -> tuple[Array, Array]:
    """Responsibilities, (N, K), and each row's log-density."""
    centre = parameters["weights"] @ parameters["components"]
    density = Density(shape, {**parameters, "components": parameters["components"] - centre})
    covariances = per_component(shape, parameters)
    variances = convert_covariances(covariances, min(covariances.ndim, 2), len(centre))
    points = Points(centre, len(centre) * variances.min(), Block(X, np.ones(X.shape[0])))
    joint = density.distances(points)
    joint *= -0.5
    joint += density.log_weights - density.heights / 2
    responsibilities, densities = normalized(joint)
    return np.ascontiguousarray(responsibilities.T), densities


def draw(
    shape: str, parameters: Mapping[str, Array], n_samples: int, random: np.random.RandomState
) -> tuple[Array, Array]:
    means, weights = parameters["components"], parameters["weights"]
    labels = random.choice(len(weights), size=n_samples, p=weights)
    noise = random.standard_normal((n_samples, means.shape[1]))
    for k, covariance in enumerate(per_component(shape, parameters)):
        own = noise[labels == k]
        root = np.linalg.cholesky(covariance).T if covariance.ndim == 2 else np.sqrt(covariance)
        noise[labels == k] = own @ root if covariance.ndim == 2 else own * root
    return means[labels] + noise, labels
