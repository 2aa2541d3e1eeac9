"""The per-token loops for numba. `kernels_numpy` explains them, and tests hold the two equal."""

from __future__ import annotations

import warnings

import numba
import numpy as np
from sklearn.exceptions import EfficiencyWarning

from ..._core.arrays import Array


def _can_cache() -> bool:
    try:
        numba.njit(cache=True)(_can_cache)  # looks for a folder, and compiles nothing
    except RuntimeError:
        message = (
            "numba has no folder to keep compiled code in, so each process compiles it again, "
            "which takes some seconds. Set NUMBA_CACHE_DIR to a writable folder."
        )
        warnings.warn(message, EfficiencyWarning, stacklevel=2)
        return False
    return True


# No GIL, so that `threads.run_all` can spread documents over threads.
_compile = numba.njit(nogil=True, cache=_can_cache(), fastmath=True, error_model="numpy")


@_compile
def settle_tokens(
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
def count_tokens(
    indptr: Array,
    words: Array,
    counts: Array,
    weights: Array,
    table: Array,
    target: Array,
    seen: Array,
    shift: Array,
    shift_count: float,
    masses: Array,
    totals: Array,
    prior: Array,
    gates: Array,
    assigned: Array,
    used: Array,
    by_word: Array,
    by_source: Array,
) -> float:
    n_topics, score = len(totals), 0.0
    own, slope = np.empty(n_topics), np.empty(n_topics)
    joint, updated = np.empty(n_topics), np.empty(n_topics)
    mass, sources = np.empty(n_topics), np.zeros((4, n_topics))
    for row in range(len(indptr) - 1):
        weight, length, gate = weights[row], 0.0, gates[row if len(gates) > 1 else 0]
        for k in range(n_topics):
            mass[k] = assigned[row, k] + prior[k]
            length += mass[k]
            updated[k] = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            word, count = np.uint64(words[entry]), counts[entry]
            place = word if len(target) > 1 else np.uint64(0)
            left, token = count * min(weight, 1.0), min(count, 1.0)
            others = max(seen[word] - left, 0.0)
            shifted, lost = (others + shift_count) * shift[word], left * shift[word]
            norm = 1e-300
            for k in range(n_topics):
                own[k] = table[word, 1, k] * used[row, k]
                norm += own[k]
            norm, total = 1 / norm, 1e-300
            for k in range(n_topics):
                mine, whole = own[k] * norm, table[word, 0, k]
                added = masses[0, k] + masses[1, k] * others
                added += target[place, k] * (masses[2, k] + masses[3, k] * shifted)
                rest = whole - left * (mine + masses[1, k]) - target[place, k] * masses[3, k] * lost
                share = max(mass[k] - token * mine, prior[k])
                slope[k] = gate[k] * share / max(totals[k] - left * mine, 0.5 * totals[k])
                joint[k] = slope[k] * max(rest, min(added, whole))
                total += joint[k]
            score += weight * count * np.log(total / max(length - token, 1e-300))
            factor = count / total
            weighted = weight * factor
            for k in range(n_topics):
                updated[k] += factor * joint[k]
                by_word[word, 0, k] += weighted * joint[k]
                by_word[word, 1, k] += weighted * gate[k] * mass[k]
            for k in range(n_topics):
                term = weighted * slope[k]
                sources[0, k] += term
                sources[1, k] += term * others
                sources[2, k] += term * target[place, k]
                sources[3, k] += term * target[place, k] * shifted
        for k in range(n_topics):
            used[row, k], assigned[row, k] = gate[k] * mass[k], updated[k]
    for source in range(4):
        for k in range(n_topics):
            by_source[source, k] += sources[source, k] * masses[source, k]
    return score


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
