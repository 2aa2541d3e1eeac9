"""A fitted model as tables and plots see it: one numbering, and one set of names."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Array, Sparse
from .._estimator import MomentEstimator
from .._input.reading import is_dask
from .._models.lda.estimator import RegularizedTensorLDA
from .._unwrap import unwrap


class Fitted:
    def __init__(self, model: Any, required: Any = MomentEstimator) -> None:
        if hasattr(model, "fit"):
            check_is_fitted(model)
        unwrapped = unwrap(model)
        if not isinstance(unwrapped.estimator, required):
            wanted = "model of rtdm_sklearn" if required is MomentEstimator else required.__name__
            raise TypeError(
                f"This needs a fitted {wanted}, alone or inside a TextTopicModel, Pipeline or "
                f"search; got {type(unwrapped.estimator).__name__}."
            )
        self.estimator: Any = unwrapped.estimator
        self.prepare = unwrapped.prepare
        self.names = self.estimator.get_feature_names_out()
        words = unwrapped.feature_names
        if words is None:
            words = [f"x{column}" for column in range(self.estimator.n_features_in_)]
        self.words = np.array(words, dtype=object)

    @classmethod
    def topics(cls, model: Any) -> Fitted:
        return cls(model, RegularizedTensorLDA)

    def rows(self, X: Any) -> Sparse | Array:
        """``X`` as the estimator reads it, in memory."""
        if is_dask(X):
            raise TypeError("This needs rows in memory. Pass a sample, as in X[:10000].compute().")
        blocks = self.estimator._read(self.prepare(X)).rows.sum(lambda block: [block.values])
        return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.vstack(blocks)

    def shares(self, X: Any) -> Array:
        return np.asarray(self.estimator.transform(self.prepare(X)))

    def keys(self, n_each: int = 1) -> dict[str, Array]:
        """The columns that open every table."""
        topics = np.repeat(np.arange(len(self.names)), n_each)
        return {"topic": topics, "name": self.names[topics]}


def largest(scores: Array, n: int) -> Array:
    """For each row, the places of its ``n`` largest entries, largest first."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :n]
