"""Extends a few labels to all documents or table rows, by semi-supervised naive Bayes (EM)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from .._linalg.arrays import (
    Array,
    Sparse,
    normalize,
    ratio,
    row_sums,
    smoothed_idf,
    unit_tf_idf,
    with_values,
)
from .._protocol.parameters import assign
from .._protocol.penalty import Context
from .._protocol.simplices import Simplices
from .._protocol.spaces import SMOOTHING

# Tuned on six groups of 20newsgroups: the rounds of EM for naive Bayes.
_ROUNDS = 12
# Fixed, as in `SeedWords`: a class's distribution becomes a prior for its component, worth this
# many times the rows that it was estimated from.
_TARGET_WEIGHT_FACTOR = 20.0


def _occurrences(X: Sparse, weights: Array) -> tuple[Array, Array]:
    """Each word's document frequency and total count."""
    return weights @ with_values(X, np.minimum(X.data, 1)), weights @ X


def _class_probabilities(idf: Array, logs: Array, X: Sparse) -> Array:
    """Naive Bayes on tf-idf rows. ``logs`` are each class's log word probabilities."""
    return softmax(unit_tf_idf(X, idf) @ logs.T, axis=1)


def _class_sums(idf: Array, shares: Callable, X: Sparse, weights: Array) -> tuple[Array, Array]:
    """Each class's expected sum of tf-idf rows, and its expected number of tokens."""
    members = shares(X).T * weights
    return members @ unit_tf_idf(X, idf), members @ row_sums(X)


def _class_columns(n_classes: int, shares: Callable, X: Sparse) -> Array:
    """``shares(X)`` without the columns of the components that have no class."""
    return shares(X)[:, :n_classes]


def spread_over_texts(context: Context) -> tuple[Array, Array, Callable | None]:
    """Each class's target topic, its weight in rows, and any function for `Penalty.members`."""
    assert context.labelled is not None
    X, weights, codes, classes, _ = context.labelled
    size, n_classes = len(context.components), len(classes)
    n_containing, totals = context.sum_rows(_occurrences)
    idf = smoothed_idf(context.n_samples, n_containing)
    labels = np.eye(size)[:, codes] * weights
    given, expected = labels @ unit_tf_idf(X, idf), 0.0
    used = np.minimum(n_containing + given.sum(axis=0), 1) + 1 / len(totals)
    # All the rows together start with the weight of the labelled ones, and grow to their full
    # weight.
    schedule = np.geomspace(min(weights.sum() / context.n_samples, 1), 1, _ROUNDS)
    if n_classes < size:  # start from the plain topics; spare ones act as unlabelled classes
        order = assign(-normalize(labels[:n_classes]) @ context.transform(X))
        expected = context.sum_rows(partial(_class_sums, idf, context.transform))[0][order]
        given = given * context.n_samples / size / max(labels.sum(axis=1).max(), 1) / 10 + given
        schedule = np.ones(_ROUNDS // 4)
    for weight in schedule:
        counts = given + expected
        counts *= ratio(counts.sum() / size, counts.sum(axis=1, keepdims=True))  # equal totals
        shares = partial(_class_probabilities, idf, np.log(normalize(counts + SMOOTHING * used)))
        expected, tokens = context.sum_rows(partial(_class_sums, idf, shares))
        expected = weight * expected
    counts = (given + expected)[:n_classes] + SMOOTHING * used
    # Convert from tf-idf to counts: split each word's corpus count by the classes' tf-idf shares.
    all_classes = (given + expected).sum(axis=0) + size * SMOOTHING * used
    # Good-Turing: the unseen words share a count equal to the number of words in just one document.
    unseen = 1 - np.minimum(n_containing, 1)
    n_single = np.maximum(1 - np.abs(n_containing - 1), 0).sum()
    added = 0.5 * used + unseen * min(n_single / max(unseen.sum(), 1), 0.5)
    topics = normalize(counts / all_classes * (totals + added))
    rows = _TARGET_WEIGHT_FACTOR * (
        tokens[:n_classes] / totals.sum() * context.n_samples + labels.sum(axis=1)[:n_classes]
    )
    return topics, rows, partial(_class_columns, n_classes, shares) if n_classes < size else None


# Fixed: the pseudo-count that is added to each category.
_ANSWER_COUNT = 0.5


def _answer_posteriors(components: Array, weights: Array, X: Sparse) -> Array:
    """Each row's class probabilities by naive Bayes, from its one-hot answers."""
    return softmax(X @ np.log(components).T + np.log(weights), axis=1)


def _answer_counts(shares: Callable, X: Sparse, weights: Array) -> tuple[Array, Array]:
    """Each class's expected count of each category, and its expected number of rows."""
    members = shares(X) * weights[:, None]
    return (X.T @ members).T, members.sum(axis=0)


def spread_over_answers(context: Context) -> tuple[Array, Array, None]:
    """For latent classes: each class's target distributions, and their weight in rows."""
    assert context.labelled is not None and isinstance(context.space, Simplices)
    X, weights, codes, classes, _ = context.labelled
    size, n_classes = len(context.components), len(classes)
    labels = np.eye(size)[codes] * weights[:, None]
    # Each class starts from its labelled rows, and each spare component from the plain fit.
    order = assign(-normalize(labels.T[:n_classes]) @ context.transform(X))
    counts, rows = (
        each[order] for each in context.sum_rows(partial(_answer_counts, context.transform))
    )
    is_spare, given = np.arange(size) >= n_classes, (X.T @ labels).T
    # Raise the weight of the unlabelled rows gradually, or they would pull the classes away from
    # the labels.
    schedule = np.geomspace(min(weights.sum() / context.n_samples, 1), 1, _ROUNDS)
    for weight in [0.0, *schedule]:
        weight = np.where(is_spare, 1, weight)
        components = context.space._estimated(given + weight[:, None] * counts, _ANSWER_COUNT)
        sizes = labels.sum(axis=0) + weight * rows
        shares = partial(
            _answer_posteriors, components, normalize(sizes / np.maximum(weight, schedule[0]) + 1)
        )
        counts, rows = context.sum_rows(partial(_answer_counts, shares))
    return components[:n_classes], _TARGET_WEIGHT_FACTOR * sizes[:n_classes], None
