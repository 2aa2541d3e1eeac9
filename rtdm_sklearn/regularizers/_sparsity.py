"""A Dirichlet prior on the topics."""

from __future__ import annotations

import autograd.numpy as anp

from .._backend.arrays import Array
from .._backend.penalty import Context, Penalty
from .._parameters import check_real
from ._base import Setting, SimpleRegularizer, require_topics

_REFERENCE_ALPHA = 0.1


def _log_sum(topics: Array) -> Array:
    # The shift bounds the penalty below; a tenth of it made fits unsteady.
    return anp.sum(anp.log(topics + 1 / topics.shape[1]))


class DirichletSparsity(SimpleRegularizer):
    """Concentrate topics on few words: ``(1 - alpha) * sum(log(A + 1 / n_features))``.

    Parameters
    ----------
    alpha : float, default=0.1
        The Dirichlet prior's parameter. Below 1 it sharpens topics; above 1 it smooths them.
    """

    def __init__(self, alpha: float = 0.1) -> None:
        self.alpha = alpha

    def _check(self, shape: tuple[int, int], feature_names: Array | None, kind: str) -> None:
        require_topics(self, kind)
        check_real(self.alpha, "alpha", positive=True)

    def _penalty(self, setting: Setting) -> Penalty:
        weight = 1 - check_real(self.alpha, "alpha", positive=True)
        return Penalty(lambda A: weight * _log_sum(A), _cautious=True)

    def _auto_lam(self, context: Context, penalty: Penalty) -> float:
        # Measured at a fixed alpha, or the unit would cancel alpha.
        return 0.3 * context.unit(_log_sum) / (1 - _REFERENCE_ALPHA)
