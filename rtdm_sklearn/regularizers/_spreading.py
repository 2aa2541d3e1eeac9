"""From a few seed words to whole word distributions, through the documents that hold them.

Documents with a seed are claimed by its list. A naive Bayes classifier, trained on those claims,
then gives a second opinion on them, and the only one on the rest.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from .._backend.arrays import Array, Sparse, normalize, per_entry, ratio, row_sums, with_values
from .._backend.rows import Block, Rows

# How much a seed's claim on a document counts against the classifier's opinion of it.
_TRUST = 0.4
# The log-odds per word that make a class e times as likely.
_TEMPERATURE = 0.1
# Documents' worth of weight that a seed has of its own.
_SEED_COUNT = 5.0


def _evidence(weights: Array, counts: Sparse) -> tuple[Sparse, Array, Array]:
    """Which words each document holds, how much it counts, and who claims it (last: no list)."""
    present = with_values(counts, np.ones(counts.nnz))
    hits = present @ (weights / weights.max(axis=1, keepdims=True)).T
    claims = normalize(np.c_[hits, ~hits.any(axis=1)])
    # Repeats and length say less about a document's subject than a multinomial believes.
    return present, np.maximum(row_sums(present), 1) ** -0.25, claims


def spread(weights: Array, block: Block) -> Array:
    """One block's words, by claimant; then, in two more rows, its plain and its binary counts."""
    counts = sp.csr_array(block.values)
    present, damping, claims = _evidence(weights, counts)
    columns = np.c_[claims * damping[:, None], np.ones(len(claims))] * block.weights[:, None]
    return np.vstack([(present.T @ columns).T, block.weights @ counts])


def _second_opinion(
    weights: Array, smoothed: Array, scale: float, n_free: int, block: Block
) -> Array:
    present, damping, claims = _evidence(weights, block.values)
    own = claims * (scale * damping * np.minimum(block.weights, 1))[:, None]
    length = row_sums(present)
    odds = np.empty_like(claims)
    for k, counts in enumerate(smoothed):  # each document is judged without its own words
        left = np.maximum(counts[present.indices] - per_entry(present, own[:, k]), 1e-3)
        odds[:, k] = ratio(row_sums(with_values(present, np.log(left))), length)
    odds -= np.log(np.maximum(smoothed.sum(axis=1) - own * length[:, None], 1e-3))
    prior = np.r_[np.ones(len(weights)), n_free + 1e-300]
    opinions = softmax(odds / _TEMPERATURE + np.log(prior), axis=1)[:, :-1]
    opinions *= (1 - _TRUST * (1 - claims[:, -1:])) * (damping * block.weights)[:, None]
    return (present.T @ opinions).T


def seed_targets(weights: Array, summary: Array, rows: Rows, n_topics: int) -> Array:
    """A word distribution for each list, from the sum of `spread` and one more pass."""
    claimed, binary, plain = summary[:-2], summary[-2], summary[-1]
    scale = binary.sum() / claimed.sum()
    corpus = scale * claimed.sum(axis=0) + 0.5
    prior = len(corpus) * normalize(corpus)
    seeds = _SEED_COUNT * weights / weights.max(axis=1, keepdims=True)
    smoothed = scale * claimed + prior / 2
    smoothed[:-1] += seeds
    opinions = rows.sum(partial(_second_opinion, weights, smoothed, scale, n_topics - len(weights)))
    counts = scale * (_TRUST * claimed[:-1] + opinions) + seeds + prior
    return normalize(counts * (plain + 0.5) / corpus)  # each word regains its true frequency
