"""Choosing the number of topics.

Documents that follow the model show their topics as a gap in the second moment's spectrum. Real
text has no such gap, as every theme has lesser themes inside it. Its *themes* are counted as the
communities of documents and words that have the highest modularity (Barber 2007), and its topics as
the eigenvalues that stand above the noise.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from ..._data.rows import Block
from ..._fit.selection import MAX_CHOSEN
from ..._linalg.arrays import Array, Sparse, per_entry, row_sums, with_values
from .corpus import Corpus
from .moments import word_spectrum

# Tuned on planted topics: the spectrum has a gap where an eigenvalue is over _GAP_RATIO times the
# next, and the next is under _NOISE_MULTIPLE times the noise level.
_GAP_RATIO = 1.4
_NOISE_MULTIPLE = 1.6
# Tuned on bbc_news, 20newsgroups, cohen_all and stackoverflow, as (total, warm-up): the rounds of
# `count_communities`. No communities merge in the warm-up rounds.
_ROUNDS = (10, 2)
# Tuned on the same data: a community is counted only if its modularity exceeds this share of the
# mean.
_MIN_MODULARITY_SHARE = 0.2
# Fixed: `max_topics` allows one topic for this many documents.
_ROWS_PER_TOPIC = 10
# Fixed: a word must occur in this many documents to enter the graph of `word_links`.
_MIN_WORD_ROWS = 3
# Fixed, as documented: the most topics that `count_fine_topics` gives, so that a person can read
# them all. The likelihood sets no limit: on long texts, it rises with every further topic.
_READABLE_TOPICS = 40
# Fixed, as documented: `count_fine_topics` allows one topic for this many documents.
_ROWS_PER_FINE_TOPIC = 20


def max_topics(n_documents: int) -> int:
    """A cap on the topics. With few documents, the spectrum has a false gap at their number."""
    return min(max(n_documents // _ROWS_PER_TOPIC, 2), n_documents, MAX_CHOSEN)


def spectrum_of(data: Corpus) -> Array:
    """The second moment's leading and most negative eigenvalues; zeros if no row has two tokens."""
    (_, limits, keys, *_), totals = data.screening, (data.tokens, data.first)
    if not data.tokens[1]:
        return np.zeros(1)
    rank = min(MAX_CHOSEN, int(np.count_nonzero(data.first)))
    return word_spectrum(data.documents, totals, rank, keys, limits.ridge)[0]


def _noise_level(values: Array) -> float:
    """The true moment has no negative eigenvalues, so the most negative one measures the noise."""
    return max(-values[-1], 1e-9 * values[0])


def count_fine_topics(values: Array, n_documents: int) -> int:
    """The number of topics finer than themes: the eigenvalues above the noise, up to two caps."""
    n_clear = int(np.sum(values > _NOISE_MULTIPLE * _noise_level(values)))
    return min(n_clear, _READABLE_TOPICS, n_documents // _ROWS_PER_FINE_TOPIC)


def spectral_gap(values: Array) -> int | None:
    """The number of eigenvalues before a sharp fall to the noise level; None if no such fall."""
    noise = _noise_level(values)
    after = np.maximum(values[2 : MAX_CHOSEN + 1], noise)
    falls = values[1 : len(after) + 1] / after * (after < _NOISE_MULTIPLE * noise)
    return int(falls.argmax()) + 2 if falls.max(initial=0) > _GAP_RATIO else None


def word_links(block: Block) -> Sparse:
    """(N, D) the bipartite graph of documents and words, with tf-idf as its edge weights."""
    counts = block.values
    n_rows = np.bincount(counts.indices, per_entry(counts, block.weights))[counts.indices]
    is_linked = n_rows >= min(_MIN_WORD_ROWS, n_rows.max(initial=0))
    idf = np.log((1 + block.weights.sum()) / n_rows) * is_linked
    return with_values(counts, np.log2(1 + counts.data) * idf * per_entry(counts, block.weights))


def _one_hot(labels: Array, size: int) -> Sparse:
    n_rows = len(labels)
    return sp.csr_array((np.ones(n_rows), labels, np.arange(n_rows + 1)), (n_rows, size))


def _greedy_merge(gains: Array) -> Array:
    """Merge communities while modularity rises, and return each one's new label.

    ``gains[i, j]`` is the rise from merging i and j. It is overwritten.
    """
    merged_into = np.arange(len(gains))
    np.fill_diagonal(gains, -np.inf)
    while gains.max() > 0:
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        gains[i] = gains[:, i] = gains[i] + gains[j]
        gains[j] = gains[:, j] = -np.inf
        merged_into[merged_into == j] = i
    return merged_into


def count_communities(links: Sparse) -> int:
    """Count the communities of a bipartite graph, by maximising its modularity (Barber 2007).

    Columns get their first labels from singular vectors. Each round moves every row, and then every
    column, to its best community, and merges communities where that helps.
    """
    if min(links.shape) < 2 or not links.data.any():
        return 1
    links = links / links.sum()
    transposed, rows, columns = links.T.tocsr(), row_sums(links), links.sum(axis=0)
    left, right = (sp.diags_array((sums + sums.mean()) ** -0.5) for sums in (rows, columns))
    rank = min(MAX_CHOSEN // 2 + 1, *links.shape)
    axes = randomized_svd(left @ links @ right, rank, n_iter=2, random_state=0)[2][1:]
    labels = np.r_[axes, -axes].argmax(axis=0)
    for index in range(_ROUNDS[0]):
        words = _one_hot(labels, size := labels.max() + 1)
        gains = (links @ words).toarray() - np.outer(rows, columns @ words)
        documents = _one_hot(gains.argmax(axis=1), size)
        gains = (transposed @ documents).toarray() - np.outer(columns, rows @ documents)
        labels = gains.argmax(axis=1)
        between = _one_hot(labels, size).T @ gains
        merged_into = _greedy_merge(between + between.T) if index >= _ROUNDS[1] else np.arange(size)
        labels = np.unique(merged_into[labels], return_inverse=True)[1]
    modularities = between.diagonal()
    count = int(np.sum(modularities > _MIN_MODULARITY_SHARE * modularities.mean()))
    return max(count, 1)
