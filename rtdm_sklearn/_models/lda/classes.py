"""Class probabilities from a topic model that was fitted with labels of two classes.

A class need not be a topic: the papers that a systematic review includes are a few among many on
one subject. So two scores are stacked by logistic regression on the labelled rows: the log of the
class's topic share, and the similarity of the text's tf-idf to the class's mean (Rocchio's
classifier). With more than two classes, Rocchio's score was noisier than the shares, so it is not
used.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..._data.labels import Labelled
from ..._data.rows import Block, Rows
from ..._linalg.arrays import (
    Array,
    Sparse,
    normalize,
    per_entry,
    ratio,
    row_sums,
    smoothed_idf,
    unit_tf_idf,
    with_values,
)

# Fixed: the fewest labelled rows that each class needs for a classifier to be learned. The mean
# tf-idf of fewer would be noisy, and would reveal those rows' words in a saved file.
_MIN_CLASS_ROWS = 3
# Tuned on three systematic reviews, bbc_news and newsgroups: the offset in log(share + offset).
_SHARE_OFFSET = 0.1
# Tuned on the same data: the Gaussian prior of the two stacking weights. Each pair is (weight of
# the log share, weight of Rocchio's score). The prior deviation for Rocchio's score is multiplied
# by the error rate of the shares alone.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = np.array([[0.5, 0], [0.5, 170]])


def _features(idf: Array, counts: Sparse) -> Sparse:
    """The rows' tf-idf vectors, of unit length."""
    return unit_tf_idf(counts, idf, np.log(2))  # saved classifiers were learned with this scale


def _document_frequencies(block: Block) -> tuple[float, Array]:
    """The block's total weight, and the weight of the rows that hold each word."""
    counts, weights = block.values, block.weights
    return weights.sum(), weights @ with_values(counts, np.minimum(counts.data, 1))


def _feature_sums(idf: Array, block: Block) -> Array:
    return block.weights @ _features(idf, block.values)


def _stacking_weights(scores: Array, labels: Array) -> Array:
    """The weights of the two (N, C) ``scores``, by a conditional logit with a Gaussian prior.

    ``labels`` (N, C) holds each row's weight in the column of its class.
    """
    accuracy = np.take_along_axis(labels, scores[0].argmax(axis=1)[:, None], 1).sum() / labels.sum()
    deviations = _PRIOR_DEVIATIONS * [1, max(1 - accuracy, 1e-9)]
    scores, prior_mean = scores * deviations[:, None, None], _PRIOR_MEANS / deviations

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slopes = np.exp(logs) * labels.sum(axis=1, keepdims=True) - labels
        value = np.sum((weights - prior_mean) ** 2) / 2 - np.sum(labels * logs)
        return value, weights - prior_mean + np.tensordot(scores, slopes, 2)

    return deviations * minimize(loss, prior_mean, jac=True, bounds=[(0, None)] * 2, tol=1e-12).x


def learn_classifier(labelled: Labelled, shares: Array, rows: Rows) -> dict[str, Array] | None:
    """The terms of `class_probabilities`, or None unless there are two classes with enough rows.

    ``shares`` (N, C) are the labelled rows' topic shares by class, from a fit without the labels.
    """
    if len(labelled.classes) != 2 or np.bincount(labelled.codes).min() < _MIN_CLASS_ROWS:
        return None
    n_rows, n_containing = rows.sum(_document_frequencies)
    idf = smoothed_idf(n_rows, n_containing)
    corpus_mean, tf_idf = rows.sum(partial(_feature_sums, idf)) / n_rows, _features(idf, labelled.X)
    is_member = np.eye(len(labelled.classes))[:, labelled.codes]
    members = is_member * labelled.sample_weight
    sizes, sums, n_with_word = members.sum(axis=1), members @ tf_idf, is_member @ (tf_idf > 0)
    words = (sums / sizes[:, None] - corpus_mean) * (n_with_word > 0)
    # Leave-one-out: a labelled row is scored against its class's mean without that row.
    left_out, entries = tf_idf @ words.T, (per_entry(tf_idf, labelled.codes), tf_idf.indices)
    weight = per_entry(tf_idf, labelled.sample_weight)
    others = ratio(sums[entries] - weight * tf_idf.data, sizes[entries[0]] - weight)
    terms = tf_idf.data * (others - corpus_mean[tf_idf.indices]) * (n_with_word[entries] > 1)
    left_out[is_member.T > 0] = row_sums(with_values(tf_idf, terms))
    balanced = (members / sizes[:, None] * sizes.mean()).T
    centre = normalize(balanced.sum(axis=1)) @ left_out
    of_shares, of_words = _stacking_weights(
        np.array([np.log(shares + _SHARE_OFFSET), left_out - centre]), balanced
    )
    return {
        "share_weight": np.array(of_shares),
        "word_weights": of_words * words,
        "offsets": -of_words * centre,
        "rarity": idf,
    }


def class_probabilities(
    classifier: Mapping[str, Array], shares: Callable[[Block], Array], block: Block
) -> Array:
    by_words = _features(classifier["rarity"], block.values) @ classifier["word_weights"].T
    by_shares = classifier["share_weight"] * np.log(shares(block) + _SHARE_OFFSET)
    return softmax(by_shares + by_words + classifier["offsets"], axis=1)
