"""A pull towards components known from elsewhere."""

from __future__ import annotations

import copy
from typing import Any

import autograd.numpy as anp
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._core.arrays import Array, normalize
from .._core.penalty import Context, Penalty
from .._core.spaces import Simplex, Space
from .._core.traced import section
from ._base import Inputs, SimpleRegularizer
from ._names import align, unnamed_data_message
from ._priors import OWNER, Prior, read_prior

_LOSSES = ("auto", "cross_entropy", "euclidean")
# Tuned on the paper's figure 2: the units for topics, which fade once the rows are this many times
# the pseudo-data.
_TOPIC_UNITS = 10
_FADING_ROWS = 10
# Tuned on pendigits and mnist5k: further units for a mixture, for each unit of sampling error.
_NOISE_UNITS = 5


class Transfer(SimpleRegularizer):
    """Pull the components towards known ones.

    Prior row ``i`` is matched to one component, which becomes component ``i``. With fewer prior
    rows than components, the others stay free; with more, the best-matching rows are used.

    Parameters
    ----------
    prior : array-like, data frame or fitted model
        One row for each known component. A model may be one of this package's, or
        scikit-learn's (topic models, mixtures, k-means, and pipelines or searches that end in
        one); it stays fitted through ``clone``. Topics are normalised. A frame's index names
        the components.
    loss : {"auto", "cross_entropy", "euclidean"}, default="auto"
        "euclidean" is ``norm(A - prior)``, as in the paper; "cross_entropy" is
        ``-sum(prior * log(A))``. "auto" is the latter for topics and the former for mixtures.
    feature_names : array-like of str, optional
        Names of the prior's columns, if it does not bring its own. When the data have names too,
        columns are matched by name, and only shared ones count.
    """

    def __init__(self, prior: Any, *, loss: str = "auto", feature_names: Any = None) -> None:
        self.prior = prior
        self.loss = loss
        self.feature_names = feature_names

    def __sklearn_clone__(self) -> Transfer:
        return copy.deepcopy(self)  # the default would unfit a model given as the prior

    def _aligned(self, n_features: int, names: Array | None, space: Space) -> tuple[Prior, Array]:
        """The prior on the columns that it shares with the data, and those columns."""
        if not isinstance(self.loss, str) or self.loss not in _LOSSES:
            raise ValueError(f"Transfer's loss must be one of {_LOSSES}; got {self.loss!r}.")
        if self.loss == "cross_entropy" and not isinstance(space, Simplex):
            raise ValueError("loss='cross_entropy' is for topics. For a mixture, use 'euclidean'.")
        prior = read_prior(self.prior)
        if self.feature_names is not None:
            prior = prior._replace(feature_names=self.feature_names)
        width = prior.components.shape[1]
        own, columns = align(prior.feature_names, width, n_features, names, OWNER)
        rows = prior.components[:, own]
        if isinstance(space, Simplex):
            if rows.min() < 0 or rows.sum(axis=1).min() == 0:
                raise ValueError(
                    f"{OWNER} has a negative entry, or a row with no weight on the data's words. "
                    "Each row must be a topic: drop those that are not."
                )
            rows = normalize(rows)
        return prior._replace(components=rows), columns

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        self._aligned(shape[1], feature_names, space)

    def _penalty(self, inputs: Inputs) -> Penalty:
        n_components, n_features = inputs.components.shape
        prior, columns = self._aligned(n_features, inputs.feature_names, inputs.space)
        if prior.feature_names is not None and inputs.feature_names is None:
            inputs.warn(unnamed_data_message(OWNER))
        targets, names = prior.components, prior.component_names
        entropy = isinstance(inputs.space, Simplex) and self.loss != "euclidean"
        aligned = np.array_equal(columns, np.arange(n_features))

        def shared(A: Array) -> Array:
            if aligned:
                return A
            # The prior knows nothing of other words, not even how much of a topic they make up.
            A = A[:, columns]
            return A / anp.sum(A, axis=1, keepdims=True) if isinstance(inputs.space, Simplex) else A

        def match_cost(A: Array) -> Array:
            if entropy:
                return -targets @ np.log(shared(A) + 1e-100).T
            return cdist(targets, shared(A), "sqeuclidean")

        if len(targets) > n_components:
            costs = match_cost(inputs.components)
            if entropy:  # as divergences, or the sharpest rows would always be chosen
                costs += np.sum(targets * np.log(targets + 1e-100), axis=1, keepdims=True)
            used = linear_sum_assignment(costs)[0]
            targets, names = targets[used], names and [names[row] for row in used]
        # Keeps the norm differentiable at zero, at any scale.
        corner = (1e-9 * np.ptp(np.r_[targets, shared(inputs.components)], axis=0).max()) ** 2

        def value(A: Array) -> Array:
            matched = shared(section(A, np.s_[: len(targets), :]))
            if entropy:
                return -anp.sum(targets * anp.log(matched + 1e-100))
            return anp.sqrt(anp.sum((matched - targets) ** 2) + (corner + 1e-300))

        return Penalty(value, match_cost=match_cost, component_names=names)

    def _auto_lam(self, context: Context, penalty: Penalty) -> float:
        if isinstance(context.space, Simplex):
            # The unit grows with the rows. Unchecked, it would drive a few pseudo-documents to
            # extremes that still move similar topics, however many real rows disagree.
            share = max(context.n_pseudo, 1) / (context.n_samples + context.n_pseudo)
            return _TOPIC_UNITS * min(_FADING_ROWS * share, 1) * context.unit(penalty)
        # A mean's sampling error grows with the features per row, and the pull must match it.
        noise = np.sqrt(context.components.size / context.n_samples)
        return float((1 + _NOISE_UNITS * noise) * context.unit(penalty))
