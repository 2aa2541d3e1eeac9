"""The choice behind ``alpha0="auto"``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from ..._linalg import tensor
from ..._protocol.decomposer import Decomposer
from ..._protocol.parameters import NotIdentified
from .moments import TopicSubspace, dirichlet_moments

# Fixed: from documents of one topic to documents of all.
_RANGE = (0.03, 30.0)
# Tuned on planted data: the nats a token within which the approximate likelihood cannot tell two
# values apart; the value past which its bias is large; and the rows that bring the noise of one
# criterion down to the bias of the other.
_INDISTINCT = 1e-3
_DIFFUSE = 2.0
_EVEN_ROWS = 40_000


def _minimum(loss: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    def on_log_scale(log_alpha0: float) -> float:
        try:
            return loss(np.exp(log_alpha0))
        except NotIdentified:
            return 1e3 + log_alpha0  # too large an alpha0 leaves nothing to whiten

    best = minimize_scalar(on_log_scale, bounds=np.log([low, high]), options={"xatol": tolerance})
    return float(np.exp(best.x))


def misfit(subspace: TopicSubspace, size: int, alpha0: float) -> float:
    """The share of the whitened tensor that no K topics explain: zero, if the model is right."""
    _, second, third = dirichlet_moments(subspace.sketch, subspace.basis, alpha0)
    decompose = Decomposer(subspace.basis, size)
    decompose.unscaled(second, third)
    turned = tensor.transform(third, decompose._directions)
    return float(1 - np.sum(np.einsum("iii->i", turned) ** 2) / np.sum(turned**2))


def choose_alpha0(
    score: Callable[[float], float], misfit: Callable[[float], float] | None, n_rows: float
) -> float:
    """The value of the best ``score``, moved towards that of least ``misfit`` if it scores as well.

    The score is safe on any data, but biased, most of all when documents mix many topics. The
    moments' misfit has no bias where the model is right, but is noisy, and means little elsewhere.
    """
    likeliest = _minimum(lambda alpha0: -score(alpha0), *_RANGE, 0.05)
    if misfit is None:
        return likeliest
    trust = 1.0 if likeliest > _DIFFUSE else n_rows / (n_rows + _EVEN_ROWS)
    moved = (
        likeliest ** (1 - trust) * _minimum(misfit, likeliest / 2, likeliest * 2, 0.005) ** trust
    )
    return moved if score(moved) > score(likeliest) - _INDISTINCT else likeliest
