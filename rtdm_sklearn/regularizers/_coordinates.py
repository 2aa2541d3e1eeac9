"""A prior from a pipeline lies in its last step's coordinates. The new rows may not."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._core.arrays import Array
from .._core.penalty import Context
from ._priors import OWNER

# Fixed: priors this near the plain fit, as a share of its own spread, are surely in its
# coordinates; those this far may well not be.
_SURELY = 0.01
_DOUBTFUL = 0.25
_REMEDY = (
    "Pass the raw rows, and the prior is converted. Or reuse the earlier transformers, as in "
    "FrozenEstimator(pipeline[:-1]), and give Transfer just pipeline[-1]."
)


def known_distances(prior: Array, components: Array) -> Array:
    """Squared distances from each row of ``prior``, over its entries that are not NaN."""
    if not np.isnan(prior).any():
        return cdist(prior, components, "sqeuclidean")
    return np.array([np.nansum((components - row) ** 2, axis=1) for row in prior])


def misfit(prior: Array, columns: Array, components: Array) -> float:
    """The median squared distance to a matching component, over the components' own spread."""
    known = components[:, columns]
    costs = known_distances(prior, known)
    spread = known.var(axis=0).sum() or np.sum(known**2) or 1.0
    return float(np.median(costs[linear_sum_assignment(costs)]) / spread)


def _sums(X: Array, weights: Array) -> tuple[Array, Array]:
    return weights @ X, weights @ abs(X)


def check_same_axes(steps: Sequence[str], distance: float, context: Context) -> None:
    """Refuse, or warn of, rows that a new fit of ``steps`` may have put on other axes."""
    if distance <= _SURELY:
        return
    total, size = context.sum_rows(_sums)
    cause = f"{OWNER} lies on axes that {' and '.join(steps)} learned from other rows"
    if not context.is_partial and np.all(np.abs(total) <= 1e-6 * size):
        raise ValueError(
            f"{cause}. These rows are exactly centred, so they come from a new fit, whose "
            f"coordinates mean something else. {_REMEDY}"
        )
    if distance > _DOUBTFUL:
        context.warn(f"{cause}, and it is far from these. Are they in its coordinates? {_REMEDY}")
