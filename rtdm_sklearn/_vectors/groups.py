"""Soft clustering of documents by their vectors and words. A "group" is one topic's cluster."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer

from .._data.hashing import row_hashes
from .._data.rows import Block
from .._linalg.arrays import Array, Sparse, normalize, per_entry, ratio, row_sums, with_values
from .rows import unit

# Fixed: the most documents in the sample, for which all pairwise similarities are computed.
_MAX_SAMPLE = 3000
# Tuned on bbc_news, 20newsgroups, cohen_all and stackoverflow: the (fewest, most) neighbours of a
# text in the graph.
_NEIGHBOURS = (3, 15)
# Tuned on the same corpora: the restarts of k-means.
_STARTS = 4
# Tuned on the same corpora: the factor that turns a cosine with a group's centre into a logit.
_INVERSE_TEMPERATURE = 20.0
# Tuned on the same corpora: the mean pseudo-count per word that smooths a group's word counts.
GROUP_SMOOTHING = 0.2
# Tuned on the same corpora: the rounds of `refine_memberships`, (without, with) anchors.
_ROUNDS = (1, 5)
# Tuned on the same corpora, where `Neighbourhood.agreement` is 0.12 or more, and 0 once the vectors
# are shuffled. Below _LEAST_AGREEMENT the vectors are not used, unless fewer than _ENOUGH_OVERLAPS
# pairs of texts share a word, which is too few to judge.
_LEAST_AGREEMENT = 0.05
_ENOUGH_OVERLAPS = 100


def _log_counts(counts: Sparse) -> Sparse:
    """Repeats of a word are correlated, so use log2(1 + count)."""
    return with_values(counts, np.log2(1 + counts.data))


def group_probabilities(centres: Array, topics: Array, block: Block) -> Array:
    """(N, K) each document's probability of belonging to each topic's group.

    The logit adds its cosine with the group's centre and its words' log-likelihood. A text's words
    are correlated, so the latter is divided by the square root of the text's length.
    """
    words = _log_counts(block.values)
    logs = ratio(words @ np.log(topics.T + 1e-300), np.sqrt(row_sums(words))[:, None])
    cosines = block.side["vectors"] @ unit(centres).astype(np.float32).T
    return softmax(_INVERSE_TEMPERATURE * cosines + logs, axis=1)


class Neighbourhood:
    """A sample of distinct training texts, with their vectors smoothed over a neighbour graph."""

    def __init__(self, block: Block, n_groups: int) -> None:
        # Copies would be each other's nearest neighbours, so each text is taken once. The hash
        # reads the encoder's own vectors, rounded, as their last digits can vary between batches.
        keys = row_hashes(block.values) + row_hashes(
            np.round(block.side["raw_vectors"][:, :16].astype(float), 2)
        )
        has_weight = np.flatnonzero(block.weights)
        _, firsts, copies = np.unique(keys[has_weight], True, True)
        rows = has_weight[firsts[:_MAX_SAMPLE]]
        weights = np.bincount(copies, block.weights[has_weight])[:_MAX_SAMPLE]
        self.n_groups, self.weights = n_groups, weights / weights.mean()
        self.vectors, self.counts = block.side["vectors"][rows], block.values[rows]
        self._words = _log_counts(self.counts)
        by_vectors, by_words = self.vectors @ self.vectors.T, _word_cosines(self.counts)
        for cosines in (by_vectors, by_words):
            np.fill_diagonal(cosines, 0)
        norms = np.linalg.norm(by_vectors) * np.linalg.norm(by_words)
        # The cosine between the two similarity matrices: 0 by chance, and at most 1.
        self.agreement = float(ratio(np.vdot(by_vectors, by_words), norms))
        can_judge = np.count_nonzero(by_words) // 2 >= _ENOUGH_OVERLAPS
        self.vectors_agree_with_words = self.agreement > _LEAST_AGREEMENT or not can_judge
        by_words += by_vectors  # neighbours are found by the sum of the two cosines
        size = min(np.clip(len(rows) // n_groups // 2, *_NEIGHBOURS), len(rows) - 1)
        self.graph = graph = _graph(by_words, size)
        self._averaged = unit(graph @ unit(graph @ self.vectors))

    @cached_property
    def _points(self) -> Array:
        """(n, E) each text's direction, halfway between its own vector and the smoothed one."""
        return unit(self.vectors + self._averaged)

    def clusters(self) -> Array:
        """(n, K) initial one-hot memberships, by k-means on the smoothed vectors."""
        search = KMeans(self.n_groups, n_init=_STARTS, random_state=0)
        return np.eye(self.n_groups)[search.fit_predict(self._averaged, None, self.weights)]

    def memberships_for(self, centres: Array) -> Array:
        return softmax(_INVERSE_TEMPERATURE * self._points @ unit(centres).T, axis=1)

    def centres(self, memberships: Array, anchors: Array) -> Array:
        """(K, E) the sum of each group's vectors, plus its anchor scaled to the same length."""
        sums = (memberships.T * self.weights).astype(np.float32) @ self._points
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        return sums + ((lengths + 1) * anchors).astype(np.float32)

    def refine_memberships(self, memberships: Array, anchors: Array) -> Array:
        """Reassign each document softly, by its vector and its words, with itself left out.

        ``anchors`` (K, E) pull the groups' centres towards given directions. A row of zeros has no
        pull.
        """
        for _ in range(_ROUNDS[bool(anchors.any())]):
            weighted, centres = (
                memberships * self.weights[:, None],
                self.centres(memberships, anchors),
            )
            dots = self._points @ centres.T
            squares = np.sum(centres**2, axis=1) - 2 * weighted * dots + weighted**2
            cosines = (dots - weighted) / np.sqrt(np.maximum(squares, 1e-2))
            memberships = softmax(
                _INVERSE_TEMPERATURE * cosines + self._word_scores(weighted), axis=1
            )
        return memberships

    def _word_scores(self, weighted: Array) -> Array:
        """Naive Bayes log-likelihoods (n, K), divided by the square root of each text's length.

        To approximate leave-one-out, a text's words are subtracted only from its likeliest group.
        """
        words, rows, first = self._words, np.arange(len(weighted)), weighted.argmax(axis=1)
        counts, lengths = words.T @ weighted, row_sums(words)
        added = GROUP_SMOOTHING * len(counts) * normalize(counts.sum(axis=1) + 1)
        counts += added[:, None]
        logs = words @ np.log(counts)
        left = counts[words.indices, per_entry(words, first)]
        left -= words.data * per_entry(words, weighted[rows, first])
        left = np.log(np.maximum(left, added[words.indices]))
        logs[rows, first] = row_sums(with_values(words, words.data * left))
        totals = np.maximum(counts.sum(axis=0) - weighted * lengths[:, None], added.sum())
        return ratio(logs - lengths[:, None] * np.log(totals), np.sqrt(lengths)[:, None])


def _word_cosines(counts: Sparse) -> Array:
    rows = TfidfTransformer(sublinear_tf=True).fit_transform(counts.astype(np.float32))
    return (rows @ rows.T).toarray()


def _graph(similarity: Array, size: int) -> Sparse:
    """A symmetric graph that links each row to itself and to its ``size`` nearest neighbours.

    A link has weight 3 if the two rows are each other's neighbours, and otherwise 1.
    """
    np.fill_diagonal(similarity, -np.inf)
    n_rows = len(similarity)
    nearest = np.argpartition(similarity, -size, axis=1)[:, n_rows - size :].ravel()
    starts = size * np.arange(n_rows + 1)
    links = sp.csr_array((np.ones(len(nearest), np.float32), nearest, starts), similarity.shape)
    return links + links.T + links * links.T + sp.eye_array(n_rows, dtype=np.float32)
