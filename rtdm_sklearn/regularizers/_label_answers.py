"""Spreads a few labels over a table of answers, by rounds of naive Bayes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from .._core.arrays import Array, Sparse, normalize
from .._core.penalty import Context, assign
from .._core.simplices import Simplices

# Fixed: the rounds, the counts added to each answer, and how many times the rows
# that it came from a class weighs.
_ROUNDS = 12
_SMOOTHING = 0.5
_HOLD = 20.0


def _opinions(components: Array, weights: Array, X: Sparse) -> Array:
    return softmax(X @ np.log(components).T + np.log(weights), axis=1)


def _counts(shares: Callable, X: Sparse, weights: Array) -> tuple[Array, Array]:
    members = shares(X) * weights[:, None]
    return (X.T @ members).T, members.sum(axis=0)


def spread_over_answers(context: Context) -> tuple[Array, Array, None]:
    """Each class's distributions, and the rows that they weigh."""
    assert context.labelled is not None and isinstance(context.space, Simplices)
    X, weights, codes, classes = context.labelled
    size, n_classes = len(context.components), len(classes)
    own = np.eye(size)[codes] * weights[:, None]
    # Each class starts from its labelled rows, and each spare component from the plain fit.
    order = assign(-normalize(own.T[:n_classes]) @ context.transform(X))
    counts, rows = (each[order] for each in context.sum_rows(partial(_counts, context.transform)))
    is_spare, given = np.arange(size) >= n_classes, (X.T @ own).T
    # The other rows gain their say slowly, or they would lead the classes away from the labels.
    says = np.geomspace(min(weights.sum() / context.n_samples, 1), 1, _ROUNDS)
    for say in [0.0, *says]:
        say = np.where(is_spare, 1, say)
        total = given + say[:, None] * counts + _SMOOTHING
        components, sizes = total / context.space.totals(total), own.sum(axis=0) + say * rows
        shares = partial(_opinions, components, normalize(sizes / np.maximum(say, says[0]) + 1))
        counts, rows = context.sum_rows(partial(_counts, shares))
    return components[:n_classes], _HOLD * sizes[:n_classes], None
