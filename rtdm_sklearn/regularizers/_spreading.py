"""Expands lists of seed words into whole word distributions, by weak supervision.

A document gets a soft label for each list whose words it contains more often than chance. If some
topics have no list, the rest of each document's label goes to the topics of the plain
(unregularized) fit. A naive Bayes classifier is trained on those labels, and its leave-one-out
predictions are blended with them. A list's distribution is the word counts of its documents.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._linalg.arrays import Array, Sparse, normalize, per_entry, ratio, row_sums, with_values
from .._protocol.penalty import Context

# Tuned on six groups of 20newsgroups and on bbc_news: the weight of a document's label from the
# seeds. The classifier's prediction gets the rest.
_SEED_LABEL_WEIGHT = 0.4
# Tuned on the same: the softmax temperature for the classifier's log-likelihood per token.
_TEMPERATURE = 0.1
# Tuned on the same: the pseudo-count of each seed in its own list's class.
_SEED_COUNT = 5.0
# Tuned on the same: when the damping is undone at the end, no word is multiplied by more than this.
_MAX_UNDAMPING = 1.5
# Tuned on six rare subjects in 20newsgroups: if some topics have no list, the smoothing of the
# lists' distributions is multiplied by this.
_SMOOTHING_FACTOR = 0.2
# Tuned on those subjects and bbc_news. If a list labels under 25% of a plain topic's documents, it
# is a subtopic and gets only those. If it labels over 40%, it gets all of that topic's documents.
# In between, it gets a part of the rest.
_TAKEOVER_RANGE = (0.25, 0.4)

# Maps a block of documents to their soft labels, of shape (n_documents, n_classes).
Labeller = Callable[[Sparse], Array]


class Phrase(NamedTuple):
    """Words that count as a seed only in documents that contain all of them."""

    place: int  # the index of its seed list
    columns: Array
    weight: float


class Spread(NamedTuple):
    topics: Array  # (n_lists, D) each list's word distribution
    shares: Array  # (n_lists,) the share of all tokens that is in each list's documents
    members: Labeller | None  # for `Penalty.members`; None if every topic has a list


def _damped(X: Sparse) -> Sparse:
    """The counts' square roots, since repeats of a word are correlated."""
    return with_values(X, np.sqrt(X.data))


def _seed_labels(
    seeds: Array, phrases: list[Phrase], rates: Array, length: float, X: Sparse
) -> Array:
    """Soft labels from the seed counts in excess of chance. A long document needs more seeds."""
    lengths = row_sums(X)[:, None]
    hits = np.maximum(_damped(X) @ seeds.T - lengths * rates, 0)
    for place, columns, weight in phrases:
        hits[:, place] += weight * np.sqrt(X[:, columns].toarray().min(axis=1))
    labels = hits**2 / np.maximum(lengths / length, 1)
    return labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)


def _overlaps(
    labeller: Labeller, transform: Labeller, X: Sparse, weights: Array
) -> tuple[Array, Array]:
    """The weight of documents that each list shares with each plain topic; each topic's total."""
    shares = transform(X) * weights[:, None]
    return labeller(X).T @ shares, shares.sum(axis=0)


def _all_labels(labeller: Labeller, transform: Labeller, takeover: Array, X: Sparse) -> Array:
    """Soft labels for the lists, then the plain topics, which share what the lists leave.

    ``takeover[i, k]`` is the fraction of plain topic k's share that goes to list i instead.
    """
    labels = labeller(X)
    rest = transform(X) * np.maximum(1 - labels.sum(axis=1, keepdims=True), 0)
    return np.c_[labels + rest @ takeover.T, rest * np.maximum(1 - takeover.sum(axis=0), 0)]


def _with_plain_topics(labeller: Labeller, context: Context) -> Labeller:
    """Add the plain topics as classes. A list that labels much of one takes that topic over."""
    overlaps, sizes = context.sum_rows(partial(_overlaps, labeller, context.transform))
    takeover = np.interp(ratio(overlaps, sizes), _TAKEOVER_RANGE, (0, 1))
    takeover *= overlaps == overlaps.max(axis=1, keepdims=True)
    takeover /= np.maximum(takeover.sum(axis=0), 1)
    return partial(_all_labels, labeller, context.transform, takeover)


def _class_counts(labeller: Labeller, X: Sparse, weights: Array) -> tuple[Array, Array, Array]:
    """For naive Bayes: damped word counts by class, documents by class, and all damped counts."""
    damped, labels = _damped(X), labeller(X) * weights[:, None]
    return (damped.T @ labels).T, labels.sum(axis=0), weights @ damped


def _memberships(
    labeller: Labeller, classes: Array, prior: Array, n_lists: int, X: Sparse, weights: Array = 1.0
) -> Array:
    """Each document's membership in each list: its seed label blended with naive Bayes."""
    damped, labels = _damped(X), labeller(X)
    own, length = labels * np.reshape(np.minimum(weights, 1), (-1, 1)), row_sums(damped)
    logs = -np.log(np.maximum(classes.sum(axis=1) - own * length[:, None], 1e-9))
    for k, counts in enumerate(classes):  # leave-one-out: subtract the document's own counts
        left = np.maximum(counts[damped.indices] - damped.data * per_entry(damped, own[:, k]), 1e-9)
        logs[:, k] += ratio(row_sums(with_values(damped, damped.data * np.log(left))), length)
    posteriors = softmax(logs / _TEMPERATURE + np.log(prior), axis=1)[:, :n_lists]
    labels = _SEED_LABEL_WEIGHT * labels[:, :n_lists]
    return labels + posteriors * (1 - labels.sum(axis=1, keepdims=True))


def _member_counts(members: Callable[..., Array], X: Sparse, weights: Array) -> tuple[Array, Array]:
    """The damped word counts of each list's documents, and their number of tokens."""
    shares = members(X, weights) * weights[:, None]
    return (_damped(X).T @ shares).T, row_sums(X) @ shares


def spread_seeds(seeds: Array, phrases: list[Phrase], totals: Array, context: Context) -> Spread:
    """Expand each row of ``seeds`` into a word distribution. ``totals`` are the word counts."""
    alone, largest = seeds.copy(), seeds.max(axis=1)
    for place, columns, weight in phrases:
        alone[place, columns] *= seeds[place, columns] > weight / len(columns)
        largest[place] = max(largest[place], weight)
    phrases = [each._replace(weight=each.weight / largest[each.place]) for each in phrases]
    seeds, alone = seeds / largest[:, None], alone / largest[:, None]
    n_lists, n_tokens = len(seeds), totals.sum()
    labeller: Labeller = partial(
        _seed_labels, alone, phrases, alone @ totals / n_tokens, n_tokens / context.n_samples
    )
    if has_free := n_lists < len(context.components):
        labeller = _with_plain_topics(labeller, context)
    classes, n_rows, corpus = context.sum_rows(partial(_class_counts, labeller))
    count_scale = corpus.sum() / n_tokens  # the mean damped count per token
    corpus = corpus + 0.5 * count_scale
    smoothing = count_scale * len(corpus) * normalize(corpus)
    seed_counts = count_scale * _SEED_COUNT * seeds
    classes += smoothing / 2
    classes[:n_lists] += seed_counts
    members = partial(_memberships, labeller, classes, n_rows + 1 if has_free else 1.0, n_lists)
    counts, tokens = context.sum_rows(partial(_member_counts, members))
    # Undo the damping, word by word. The cap keeps down words that repeat heavily in a few
    # documents.
    undamping = np.minimum(count_scale * (totals + 0.5) / corpus, _MAX_UNDAMPING)
    smoothing *= _SMOOTHING_FACTOR if has_free else 1
    topics = normalize((counts + seed_counts + smoothing) * undamping)
    return Spread(topics, tokens / n_tokens, members if has_free else None)
