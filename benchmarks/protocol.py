"""One way to judge any library's topics. It uses nothing from ``rtdm_sklearn``."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp


def split(counts: sp.csr_array, seed: int = 0) -> tuple[sp.csr_array, sp.csr_array]:
    """Shuffle, split 80/20, and drop the words that the training rows lack."""
    order = np.random.default_rng(seed).permutation(counts.shape[0])
    cut = int(0.8 * len(order))
    train, test = counts[order[:cut]], counts[order[cut:]]
    seen = np.flatnonzero(train.sum(axis=0))
    return train[:, seen], test[:, seen]


def token_ratios(counts: sp.csr_array, shares: np.ndarray, topics: np.ndarray) -> sp.csr_array:
    """Each count divided by its word's probability in its document."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    by_word = np.ascontiguousarray(topics.T)
    probability = np.einsum("ij,ij->i", shares[rows], by_word[counts.indices])
    ratio = counts.data / np.maximum(probability, 1e-300)
    return sp.csr_array((ratio, counts.indices, counts.indptr), shape=counts.shape)


def fold_in(counts: sp.csr_array, topics: np.ndarray, rounds: int = 50) -> np.ndarray:
    """Each document's topic shares, by EM with 0.1 added per topic."""
    shares = np.full((counts.shape[0], len(topics)), 1 / len(topics))
    for _ in range(rounds):
        shares = shares * (token_ratios(counts, shares, topics) @ topics.T) + 0.1
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def held_out_nats(topics: np.ndarray, test: sp.csr_array, seed: int = 0) -> float:
    """Mean log-probability of half of each document's tokens, given the other half."""
    topics = np.asarray(topics, dtype=np.float64)
    topics = topics / topics.sum(axis=1, keepdims=True)
    given, hidden = test.copy(), test.copy()
    given.data = np.random.default_rng(seed).binomial(test.data.astype(int), 0.5).astype(float)
    hidden.data = test.data - given.data
    given.eliminate_zeros()
    hidden.eliminate_zeros()
    ratios = token_ratios(hidden, fold_in(given, topics), topics)
    return float(hidden.data @ np.log(hidden.data / ratios.data) / hidden.data.sum())


def coherence(topics: np.ndarray, train: sp.csr_array) -> float:
    """Mean NPMI of each topic's ten top words, over the training documents."""
    present = sp.csc_array(train > 0, dtype=np.float64)
    scores = []
    for topic in topics:
        top = present[:, np.argsort(-topic)[:10]]
        joint = (top.T @ top).toarray() / train.shape[0]
        alone = np.diag(joint)
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(joint / np.outer(alone, alone)) / -np.log(joint)
        npmi[joint == 0], npmi[joint == 1] = -1, 1
        scores.append(npmi[np.triu_indices(len(joint), 1)].mean())
    return float(np.mean(scores))
