"""The per-token loops in numpy: the reference for `kernels_numba`, which mirrors them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, sparse_chunks

# Fixed: the numbers in each temporary array, so that all stay in cache.
_CHUNK_ELEMENTS = 1 << 16


def _filled_chunks(indptr: Array, n_topics: int) -> Iterator[tuple[Array, Array, slice]]:
    """A few rows that are not empty at a time, their numbers of entries, and those entries."""
    for part in sparse_chunks(indptr, max(_CHUNK_ELEMENTS // n_topics, 1024)):
        sizes = np.diff(indptr[part.start : part.stop + 1])
        if sizes.any():
            entries = slice(indptr[part.start], indptr[part.stop])
            yield part.start + np.flatnonzero(sizes), sizes[sizes > 0], entries


def _sum_by_row(factors: Array, sizes: Array, values: Array) -> Array:
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    return sp.csr_array((factors, np.arange(len(factors)), bounds)) @ values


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
    """Update ``assigned`` (N, K), each document's expected tokens per topic, in place.

    This is the zero-order collapsed update (Asuncion et al. 2009) with no state per token. A
    token's responsibility ``g`` must not support itself through its document:
    ``g = p (a - g) / z``, so ``g = p a / (z + p)``. A document stops when no topic moves by more
    than ``tolerance`` of its length.
    """
    ones = np.ones(len(prior))
    for active, sizes, entries in _filled_chunks(indptr, len(prior)):
        count, likelihood = counts[entries], by_word[words[entries]]
        for _ in range(n_rounds):
            joint = likelihood * np.repeat(assigned[active] + prior, sizes, axis=0)
            total = joint @ ones
            overlap = np.einsum("ij,ij->i", joint, likelihood)
            joint /= likelihood + np.maximum(total - overlap / total, 0.05 * total)[:, None]
            updated = _sum_by_row(count / (joint @ ones), sizes, joint)
            moving = np.abs(updated - assigned[active]).max(axis=1) > tolerance * (updated @ ones)
            assigned[active] = updated
            if not moving.any():
                break
            if not moving.all():
                kept = np.repeat(moving, sizes)
                active, sizes = active[moving], sizes[moving]
                count, likelihood = count[kept], likelihood[kept]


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
    """One collapsed E-step, which predicts each entry with itself left out. Returns that score.

    To leave an entry out, its last responsibilities are needed. They are not stored, but rebuilt
    as ``table[word, 1] * used[row]``, normalised. That is exact for a word that occurs once, and
    matters less the more often a word occurs. ``table[:, 0]`` holds the counts with the prior's,
    and ``totals`` their sums; `collapsed.Prior` describes the other inputs.

    ``gates``, (N, K) or (1, K), scale the topics that each document may use.
    ``assigned`` and ``used`` (N, K) are updated in place. To ``by_word`` (D, 2, K) it adds the new
    counts, and what divides them to give the next ``table[:, 1]``. To ``by_source`` (4, K) it adds
    the tokens that each part of the prior explains.
    """
    score, ones = 0.0, np.ones(len(totals))
    for rows, sizes, entries in _filled_chunks(indptr, len(totals)):
        word, count, weight = words[entries], counts[entries], np.repeat(weights[rows], sizes)
        mass = np.repeat(assigned[rows] + prior, sizes, axis=0)
        left, token = count * np.minimum(weight, 1), np.minimum(count, 1)
        others = np.maximum(seen[word] - left, 0)
        mine, whole = table[word, 1] * np.repeat(used[rows], sizes, axis=0), table[word, 0]
        mine /= (mine @ ones + 1e-300)[:, None]
        removed = left[:, None] * mine
        added = masses[0] + np.outer(others, masses[1])
        rest = whole - removed - np.outer(left, masses[1])
        if len(target) > 1:
            known, shifted = target[word], (others + shift_count) * shift[word]
            added += known * (masses[2] + np.outer(shifted, masses[3]))
            rest -= known * np.outer(left * shift[word], masses[3])
        gate = gates[rows] if len(gates) > 1 else gates
        gated = np.repeat(gate, sizes, axis=0) if len(gates) > 1 else gate
        slope = gated * np.maximum(mass - token[:, None] * mine, prior)
        slope /= np.maximum(totals - removed, 0.5 * totals)
        joint = slope * np.maximum(rest, np.minimum(added, whole))
        total = joint @ ones + 1e-300
        score += (weight * count) @ np.log(total / np.maximum(mass @ ones - token, 1e-300))
        weighted = weight * count / total
        present, places = np.unique(word, return_inverse=True)
        gather = sp.csc_array((weighted, places, np.arange(len(count) + 1)))
        by_word[present, 0] += gather @ joint
        by_word[present, 1] += gather @ (gated * mass)
        by_source[:2] += masses[:2] * (np.array([weighted, weighted * others]) @ slope)
        if len(target) > 1:
            by_source[2:] += masses[2:] * (
                np.array([weighted, weighted * shifted]) @ (slope * known)
            )
        used[rows] = gate * (assigned[rows] + prior)
        assigned[rows] = _sum_by_row(count / total, sizes, joint)
    return float(score)


def predict_tokens(
    indptr: Array, words: Array, counts: Array, by_word: Array, prior: Array, scores: Array
) -> None:
    """Set ``scores`` to each document's log-probability, predicting its tokens in order.

    The posterior over topic shares is kept as the Dirichlet with the exact update's mean and
    total variance (assumed density filtering, as in Minka and Lafferty 2002).
    """
    sizes = np.diff(indptr)
    order = np.argsort(-sizes, kind="stable")
    starts = indptr[order]
    n_active = np.searchsorted(-sizes[order], -np.arange(sizes.max(initial=0)), side="left")
    means = np.tile(prior / prior.sum(), (len(order), 1))
    precisions = np.full(len(order), prior.sum())
    totals = np.zeros(len(order))
    for position, n in enumerate(n_active):
        entries = starts[:n] + position
        count, mean, precision = counts[entries], means[:n], precisions[:n]
        posterior = by_word[words[entries]] * mean
        probability = posterior.sum(axis=1)
        totals[:n] += count * np.log(probability)
        posterior /= probability[:, None]
        mean += (count / (precision + count))[:, None] * (posterior - mean)
        doubt = np.maximum(1 - np.einsum("ij,ij->i", posterior, posterior), 0)
        room = np.maximum(1 - np.einsum("ij,ij->i", mean, mean), 1e-12)
        gain = (precision + 2) / (1 + doubt / ((precision + 1) * room)) - 1 - precision
        precision[:] = np.maximum(precision + count * gain, precision / 2)
    scores[order] = totals
