"""From a few seed words to whole word distributions, through the documents that hold them.

A list claims the documents that hold more of its words than chance would. A naive Bayes
classifier, trained on those claims, gives a second opinion on them, and the only one on the rest.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import softmax

from .._backend.arrays import Array, Sparse, normalize, per_entry, ratio, row_sums, with_values
from .._backend.rows import Block, Rows

# How much a list's claim on a document counts against the classifier's opinion of it.
_TRUST = 0.4
# The log-odds per word that make a class e times as likely.
_TEMPERATURE = 0.1
# The counts that a seed has of its own, before any document.
_SEED_COUNT = 5.0


def _totals(block: Block) -> Array:
    return block.weights @ block.values


def _evidence(seeds: Array, rates: Array, counts: Sparse) -> tuple[Sparse, Array]:
    """Damped counts, and each list's claim on each document; in a last column, no list's."""
    excess = np.maximum(counts @ seeds.T - np.outer(row_sums(counts), rates), 0)
    claims = normalize(np.c_[excess, np.maximum(1 - excess.sum(axis=1), 0)])
    # Repeats and length say less about a document's subject than a multinomial believes.
    damping = np.maximum(np.diff(counts.indptr), 1) ** -0.25
    return with_values(counts, counts.data**0.4 * per_entry(counts, damping)), claims


def _claimed(seeds: Array, rates: Array, block: Block) -> Array:
    damped, claims = _evidence(seeds, rates, block.values)
    return (damped.T @ (claims * block.weights[:, None])).T


def _second_opinion(
    seeds: Array, rates: Array, classes: Array, prior: Array, block: Block
) -> Array:
    damped, claims = _evidence(seeds, rates, block.values)
    own, length = claims * np.minimum(block.weights, 1)[:, None], row_sums(damped)
    odds = -np.log(np.maximum(classes.sum(axis=1) - own * length[:, None], 1e-9))
    for k, counts in enumerate(classes):  # each document is judged without its own words
        left = np.maximum(counts[damped.indices] - damped.data * per_entry(damped, own[:, k]), 1e-9)
        odds[:, k] += ratio(row_sums(with_values(damped, damped.data * np.log(left))), length)
    opinions = softmax(odds / _TEMPERATURE + np.log(prior), axis=1)[:, :-1]
    opinions *= (1 - _TRUST * (1 - claims[:, -1:])) * block.weights[:, None]
    return (damped.T @ opinions).T


def spread_seeds(seeds: Array, rows: Rows, n_topics: int) -> tuple[Array, Array]:
    """A word distribution for each row of ``seeds``, and the corpus's own. Three passes."""
    seeds, totals = seeds / seeds.max(axis=1, keepdims=True), rows.sum(_totals)
    rates = seeds @ normalize(totals)
    claimed = rows.sum(partial(_claimed, seeds, rates))
    token = claimed.sum() / totals.sum()  # what one count has become
    corpus = claimed.sum(axis=0) + 0.5 * token
    smoothing, own = token * len(corpus) * normalize(corpus), token * _SEED_COUNT * seeds
    classes = claimed + smoothing / 2 + np.vstack([own, np.zeros_like(corpus)])
    prior = np.r_[np.ones(len(seeds)), n_topics - len(seeds) + 1e-300]
    opinions = rows.sum(partial(_second_opinion, seeds, rates, classes, prior))
    counts = _TRUST * claimed[:-1] + opinions + own + smoothing
    # Each word regains the frequency that damping took from it.
    return normalize(counts * (totals + 0.5) / corpus), normalize(totals + 0.5)
