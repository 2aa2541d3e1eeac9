"""The per-token loops for numba. `kernels_numpy` explains them, and tests hold the two equal."""

from __future__ import annotations

import numba
import numpy as np

from ..._core.arrays import Array

# No GIL, so that `threads.run_all` can spread documents over threads.
_compile = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_compile
def _settle_tokens(
    indptr: Array,
    words: Array,
    counts: Array,
    by_word: Array,
    prior: Array,
    assigned: Array,
    n_rounds: int,
    tolerance: float,
) -> None:
    """Many rounds repay laying a document out by topic, so that vectors run along its words."""
    n_topics = len(prior)
    for row in range(len(indptr) - 1):
        first, size = indptr[row], indptr[row + 1] - indptr[row]
        likelihood, joint = np.empty((n_topics, size)), np.empty((n_topics, size))
        total, factor = np.empty(size), np.empty(size)
        for i in range(size):
            word = np.uint64(words[first + i])
            for k in range(n_topics):
                likelihood[k, i] = by_word[word, k]
        for _ in range(n_rounds):
            total[:] = 0.0
            factor[:] = 0.0
            for k in range(n_topics):
                mass = assigned[row, k] + prior[k]
                for i in range(size):
                    term = likelihood[k, i] * mass
                    total[i] += term
                    factor[i] += term * likelihood[k, i]
            for i in range(size):
                total[i] = max(total[i] - factor[i] / total[i], 0.05 * total[i])
                factor[i] = 0.0
            for k in range(n_topics):
                mass = assigned[row, k] + prior[k]
                for i in range(size):
                    term = likelihood[k, i] * mass / (total[i] + likelihood[k, i])
                    joint[k, i] = term
                    factor[i] += term
            for i in range(size):
                factor[i] = counts[first + i] / factor[i]
            change = length = 0.0
            for k in range(n_topics):
                updated = 0.0
                for i in range(size):
                    updated += factor[i] * joint[k, i]
                change = max(change, abs(updated - assigned[row, k]))
                length += updated
                assigned[row, k] = updated
            if change <= tolerance * length:
                break


@_compile
def _count_tokens(
    indptr: Array,
    words: Array,
    counts: Array,
    weights: Array,
    by_word: Array,
    own_share: Array,
    prior: Array,
    assigned: Array,
    n_rounds: int,
    word_counts: Array,
) -> None:
    n_topics = len(prior)
    mass, own_mass = np.empty(n_topics), np.empty(n_topics)
    joint, updated = np.empty(n_topics), np.empty(n_topics)
    for row in range(len(indptr) - 1):
        for index in range(n_rounds):
            collect = len(word_counts) > 0 and index == n_rounds - 1
            for k in range(n_topics):
                mass[k] = assigned[row, k] + prior[k]
                own_mass[k] = mass[k] * own_share[k]
                updated[k] = 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                word, count = np.uint64(words[entry]), counts[entry]
                total = overlap = 0.0
                for k in range(n_topics):
                    term = by_word[word, k] * mass[k]
                    total += term
                    overlap += term * (by_word[word, k] + count * own_mass[k])
                total = max(total - overlap / total, 0.05 * total)
                norm = 0.0
                for k in range(n_topics):
                    likelihood = by_word[word, k]
                    joint[k] = likelihood * mass[k] / (total + likelihood + count * own_mass[k])
                    norm += joint[k]
                factor = count / norm
                for k in range(n_topics):
                    updated[k] += factor * joint[k]
                if collect:
                    factor *= weights[row]
                    for k in range(n_topics):
                        word_counts[word, k] += factor * joint[k]
            for k in range(n_topics):
                assigned[row, k] = updated[k]


def assign_tokens(
    indptr: Array,
    words: Array,
    counts: Array,
    weights: Array,
    by_word: Array,
    own_share: Array,
    prior: Array,
    assigned: Array,
    n_rounds: int,
    tolerance: float,
    word_counts: Array,
) -> None:
    """Two loops, so that each is compiled only by those who use it."""
    if tolerance > 0:  # inference: ``own_share`` is zero, and no counts are wanted
        _settle_tokens(indptr, words, counts, by_word, prior, assigned, n_rounds, tolerance)
    else:
        rows = indptr, words, counts, weights
        _count_tokens(*rows, by_word, own_share, prior, assigned, n_rounds, word_counts)


@_compile
def predict_tokens(
    indptr: Array, words: Array, counts: Array, by_word: Array, prior: Array, scores: Array
) -> None:
    n_topics = len(prior)
    for row in range(len(indptr) - 1):
        precision = prior.sum()
        mean = prior / precision
        score = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            word, count = np.uint64(words[entry]), counts[entry]
            probability = 0.0
            for k in range(n_topics):
                probability += by_word[word, k] * mean[k]
            score += count * np.log(probability)
            rate, inverse = count / (precision + count), 1 / probability
            doubt = room = 1.0
            for k in range(n_topics):
                posterior = by_word[word, k] * mean[k] * inverse
                mean[k] += rate * (posterior - mean[k])
                doubt -= posterior * posterior
                room -= mean[k] * mean[k]
            doubt, room = max(doubt, 0.0), max(room, 1e-12)
            gain = (precision + 2) / (1 + doubt / ((precision + 1) * room)) - 1 - precision
            precision = max(precision + count * gain, precision / 2)
        scores[row] = score
