"""A fitted model as tables and plots see it: one numbering, and one set of names."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from .._data.arguments import check_real
from .._data.reading import is_dask
from .._estimator import MomentEstimator
from .._linalg.arrays import Array, Sparse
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

    @property
    def titles(self) -> Array:
        """The names for a reader: "topic 3" where there is no other."""
        named = dict(enumerate(self.estimator._component_names))
        noun = "topic" if isinstance(self.estimator, RegularizedTensorLDA) else "component"
        return np.array([named.get(k) or f"{noun} {k}" for k in range(len(self.names))], object)

    @classmethod
    def topics(cls, model: Any) -> Fitted:
        return cls(model, RegularizedTensorLDA)

    def rows(self, X: Any) -> Sparse | Array:
        """``X`` as the estimator reads it, in memory."""
        return self.prepared_rows(X if is_dask(X) else self.prepare(X))

    def prepared_rows(self, X: Any) -> Sparse | Array:
        if is_dask(X):
            raise TypeError("This needs rows in memory. Pass a sample, as in X[:10000].compute().")
        blocks = self.estimator._read(X).rows.sum(lambda block: [block.values])
        return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.vstack(blocks)

    def shares(self, X: Any) -> Array:
        return np.asarray(self.estimator.transform(self.prepare(X)))

    def relevances(self, relevance: float) -> Array:
        """(K, D) Sievert and Shirley's score of each word in each topic."""
        if check_real(relevance, "relevance") > 1:
            raise ValueError(f"relevance must be from 0 to 1; got {relevance!r}.")
        topics = self.estimator.components_
        return np.log(topics) - (1 - relevance) * np.log(self.estimator.weights_ @ topics)

    def keys(self, n_each: int = 1) -> dict[str, Array]:
        """The columns that open every table."""
        topics = np.repeat(np.arange(len(self.names)), n_each)
        return {"topic": topics, "name": self.names[topics]}


def largest(scores: Array, n: int) -> Array:
    """For each row, the places of its ``n`` largest entries, largest first."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :n]


def ranked(fitted: Fitted, places: Array) -> dict[str, Array]:
    n_topics, n_each = places.shape
    return fitted.keys(n_each) | {"rank": np.tile(np.arange(1, n_each + 1), n_topics)}


def picked(values: Array, places: Array) -> Array:
    return np.take_along_axis(values, places, axis=1).ravel()
