"""Data with known parameters, and the error of an estimate against them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def draw_topics(seed: int, n_topics: int, n_words: int, concentration: float = 0.1) -> np.ndarray:
    return np.random.default_rng([seed, 0]).dirichlet(np.full(n_words, concentration), n_topics)


def draw_counts(
    seed: int, topics: np.ndarray, n_rows: int, length: int = 50, prior: ArrayLike | None = None
) -> np.ndarray:
    """Documents from LDA. The document prior is even and sums to 1 by default."""
    random = np.random.default_rng([seed, 1])
    prior = np.full(len(topics), 1 / len(topics)) if prior is None else np.asarray(prior)
    return random.multinomial(length, random.dirichlet(prior, n_rows) @ topics)


def sparse_topics(n_words: int, n_topics: int) -> np.ndarray:
    """The topics behind `draw_sparse_counts`: each is Zipf's law on its own order of the words."""
    zipf = 1 / np.arange(10, n_words + 10)
    random = np.random.default_rng(0)
    return np.array([random.permutation(zipf) for _ in range(n_topics)]) / zipf.sum()


def draw_sparse_counts(
    seed: int, n_rows: int, n_words: int, n_topics: int, length: int
) -> sp.csr_array:
    """Documents from LDA on a wide vocabulary, in time that follows the tokens."""
    random = np.random.default_rng([seed, 4])
    sizes = random.multinomial(length, random.dirichlet(np.full(n_topics, 1 / n_topics), n_rows))
    words = np.empty(n_rows * length, dtype=np.int32)
    owners = np.repeat(np.tile(np.arange(n_topics, dtype=np.uint8), n_rows), sizes.ravel())
    for k, topic in enumerate(sparse_topics(n_words, n_topics)):
        tokens = np.repeat(np.arange(n_words), random.multinomial(sizes[:, k].sum(), topic))
        words[owners == k] = random.permutation(tokens)
    bounds = np.arange(n_rows + 1, dtype=np.int32) * length
    counts = sp.csr_array((np.ones_like(words), words, bounds), (n_rows, n_words))
    counts.sum_duplicates()
    return counts


def draw_means(seed: int, n_clusters: int, n_features: int, scale: float = 4.0) -> np.ndarray:
    return scale * np.random.default_rng([seed, 2]).standard_normal((n_clusters, n_features))


def draw_points(
    seed: int,
    means: np.ndarray,
    n_rows: int,
    deviations: ArrayLike = 1.0,
    weights: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a spherical mixture, and their clusters."""
    random = np.random.default_rng([seed, 3])
    labels = random.choice(len(means), n_rows, p=weights)
    spread = np.broadcast_to(deviations, len(means))[labels, None]
    return means[labels] + spread * random.standard_normal((n_rows, means.shape[1])), labels


def matching(truth: np.ndarray, estimate: np.ndarray, metric: str = "sqeuclidean") -> np.ndarray:
    """The rows of ``estimate`` that belong to those of ``truth``."""
    return linear_sum_assignment(cdist(truth, estimate, metric))[1]


def l1_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """The mean L1 distance between matched topics."""
    return float(np.abs(truth - estimate[matching(truth, estimate, "cityblock")]).sum(1).mean())


def l2_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """The Frobenius distance between matched rows."""
    return float(np.linalg.norm(truth - estimate[matching(truth, estimate)]))


def draw_profiles(seed: int, n_classes: int, sizes: Sequence[int]) -> np.ndarray:
    """For each class, one distribution for each column, side by side."""
    random = np.random.default_rng([seed, 7])
    return np.hstack([random.dirichlet(np.ones(size), n_classes) for size in sizes])


def draw_answers(
    seed: int, profiles: np.ndarray, sizes: Sequence[int], n_rows: int, missing: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Codes from 0, with NaN for a share of the cells, and each row's class."""
    random, weights = np.random.default_rng([seed, 8]), np.linspace(2, 1, len(profiles))
    classes = random.choice(len(profiles), n_rows, p=weights / weights.sum())
    blocks = np.split(profiles, np.cumsum(sizes)[:-1], axis=1)
    codes = [
        (random.random((n_rows, 1)) > b.cumsum(axis=1)[classes, :-1]).sum(axis=1) for b in blocks
    ]
    return np.where(
        random.random((n_rows, len(sizes))) < missing, np.nan, np.array(codes).T
    ), classes
