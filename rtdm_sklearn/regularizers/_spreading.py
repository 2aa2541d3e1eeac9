"""From a few seed words to whole word distributions, through the documents that hold them.

A list claims the documents that hold more of its words than chance would. A naive Bayes
classifier, trained on those claims, gives a second opinion on them, and the only one on the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from .._core.arrays import Array, Sparse, normalize, per_entry, ratio, row_sums, with_values

# Tuned on newsgroups and bbc_news, like all that follow.
# How much a list's claim on a document counts against the classifier's opinion of it.
_TRUST = 0.4
# The log-odds per word that make a class e times as likely.
_TEMPERATURE = 0.1
# The counts that a seed has of its own, before any document.
_SEED_COUNT = 5.0
# The powers of a count and of a document's distinct words: repeats and length say less about its
# subject than a multinomial believes.
_COUNT_POWER = 0.4
_LENGTH_POWER = -0.25


def _totals(X: Sparse, weights: Array) -> Array:
    return weights @ X


def _evidence(seeds: Array, rates: Array, counts: Sparse) -> tuple[Sparse, Array]:
    """Damped counts, and each list's claim on each document; in a last column, no list's."""
    excess = np.maximum(counts @ seeds.T - np.outer(row_sums(counts), rates), 0)
    claims = normalize(np.c_[excess, np.maximum(1 - excess.sum(axis=1), 0)])
    damping = np.maximum(np.diff(counts.indptr), 1) ** _LENGTH_POWER
    return with_values(counts, counts.data**_COUNT_POWER * per_entry(counts, damping)), claims


def _claimed(seeds: Array, rates: Array, X: Sparse, weights: Array) -> Array:
    damped, claims = _evidence(seeds, rates, X)
    return (damped.T @ (claims * weights[:, None])).T


def _second_opinion(
    seeds: Array, rates: Array, classes: Array, prior: Array, X: Sparse, weights: Array
) -> Array:
    damped, claims = _evidence(seeds, rates, X)
    own, length = claims * np.minimum(weights, 1)[:, None], row_sums(damped)
    odds = -np.log(np.maximum(classes.sum(axis=1) - own * length[:, None], 1e-9))
    for k, counts in enumerate(classes):  # each document is judged without its own words
        left = np.maximum(counts[damped.indices] - damped.data * per_entry(damped, own[:, k]), 1e-9)
        odds[:, k] += ratio(row_sums(with_values(damped, damped.data * np.log(left))), length)
    opinions = softmax(odds / _TEMPERATURE + np.log(prior), axis=1)[:, :-1]
    opinions *= (1 - _TRUST * (1 - claims[:, -1:])) * weights[:, None]
    return (damped.T @ opinions).T


def spread_seeds(seeds: Array, sum_rows: Callable[..., Any], n_topics: int) -> tuple[Array, Array]:
    """A word distribution for each row of ``seeds``, and the corpus's own. Three passes."""
    seeds, totals = seeds / seeds.max(axis=1, keepdims=True), sum_rows(_totals)
    rates = seeds @ normalize(totals)
    claimed = sum_rows(partial(_claimed, seeds, rates))
    token = claimed.sum() / totals.sum()  # what one count has become
    corpus = claimed.sum(axis=0) + 0.5 * token
    smoothing, own = token * len(corpus) * normalize(corpus), token * _SEED_COUNT * seeds
    classes = claimed + smoothing / 2 + np.vstack([own, np.zeros_like(corpus)])
    prior = np.r_[np.ones(len(seeds)), n_topics - len(seeds) + 1e-300]
    opinions = sum_rows(partial(_second_opinion, seeds, rates, classes, prior))
    counts = _TRUST * claimed[:-1] + opinions + own + smoothing
    # Each word regains the frequency that damping took from it.
    return normalize(counts * (totals + 0.5) / corpus), normalize(totals + 0.5)
