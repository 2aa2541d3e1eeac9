"""The other topic libraries. Each function returns topics and the seconds spent fitting.

Converting the counts to a library's own format is not timed.
"""

from __future__ import annotations

import warnings
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp

Timed = tuple[np.ndarray, float]


def bags_of_words(counts: sp.csr_array) -> list[list[tuple[int, float]]]:
    words, values = counts.indices.tolist(), counts.data.tolist()
    bounds = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    return [list(zip(words[a:b], values[a:b], strict=True)) for a, b in bounds]


def token_lists(counts: sp.csr_array) -> list[list[str]]:
    """The documents that are not empty, each word named by its column."""
    bags = filter(None, bags_of_words(counts))
    return [[str(word) for word, count in bag for _ in range(int(count))] for bag in bags]


def tomotopy_counts(model: Any, n_words: int) -> np.ndarray:
    # A word that training never saw has the prior count and no other.
    counts = np.full((model.k, n_words), model.eta)
    columns = [int(word) for word in model.used_vocabs]
    for topic in range(model.k):
        counts[topic, columns] = model.get_topic_word_dist(topic, normalize=False)
    return counts


def fit_gensim(
    counts: sp.csr_array, n_topics: int, threads: int = 1, seed: int = 0, eta: Any = None
) -> Timed:
    """Ten passes."""
    from gensim.models import LdaModel, LdaMulticore

    corpus = bags_of_words(counts)
    settings = {
        "num_topics": n_topics,
        "id2word": {column: str(column) for column in range(counts.shape[1])},
        "passes": 10,
        "eta": eta,
        "eval_every": None,
        "random_state": seed,
    }
    start = perf_counter()
    if threads == 1:
        model = LdaModel(corpus, **settings)
    else:
        model = LdaMulticore(corpus, workers=threads, **settings)
    return model.get_topics().astype(np.float64), perf_counter() - start


def fit_tomotopy(
    counts: sp.csr_array,
    n_topics: int,
    threads: int = 1,
    seed: int = 0,
    word_priors: dict[int, np.ndarray] | None = None,
) -> Timed:
    """A thousand Gibbs sweeps."""
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, seed=seed)
    for tokens in token_lists(counts):
        model.add_doc(tokens)
    for word, prior in (word_priors or {}).items():
        model.set_word_prior(str(word), prior)
    start = perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # several workers are not reproducible
        model.train(1000, workers=threads)
    seconds = perf_counter() - start
    weights = tomotopy_counts(model, counts.shape[1])
    return weights / weights.sum(axis=1, keepdims=True), seconds
