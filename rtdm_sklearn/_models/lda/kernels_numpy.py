"""The per-token loops in numpy: the reference for `kernels_numba`, which mirrors them."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, sparse_chunks

# Fixed: the numbers in each temporary array, so that all stay in cache.
_CHUNK_ELEMENTS = 1 << 16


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
    """Update ``assigned``, each document's expected tokens per topic, in place.

    This is the zero-order collapsed update (Asuncion et al. 2009) with no state per token. A
    token's responsibility ``g`` must not support itself, through its document or its word:
    ``g = (p - c g own_share)(a - g) / z``, which to first order is ``p a / (z + p + c a
    own_share)``. A document stops when no topic moves by more than ``tolerance`` of its length.
    If ``word_counts`` is not empty, the last round's weighted responsibilities are added to it.
    """
    n_topics = len(prior)
    ones = np.ones(n_topics)
    for part in sparse_chunks(indptr, max(_CHUNK_ELEMENTS // n_topics, 1024)):
        sizes = np.diff(indptr[part.start : part.stop + 1])
        active, sizes = part.start + np.flatnonzero(sizes), sizes[sizes > 0]
        entries = slice(indptr[part.start], indptr[part.stop])
        columns, count = words[entries], counts[entries]
        likelihood = by_word[columns]
        for index in range(n_rounds):
            if len(active) == 0:
                break
            mass = np.repeat(assigned[active] + prior, sizes, axis=0)
            joint = likelihood * mass
            own = likelihood + count[:, None] * own_share * mass if own_share.any() else likelihood
            total = joint @ ones
            total = np.maximum(total - np.einsum("ij,ij->i", joint, own) / total, 0.05 * total)
            joint /= own + total[:, None]
            factor, entry = count / (joint @ ones), np.arange(len(count) + 1)
            bounds = np.concatenate([[0], np.cumsum(sizes)])
            updated = sp.csr_array((factor, entry[:-1], bounds)) @ joint
            moving = np.abs(updated - assigned[active]).max(axis=1) > tolerance * (updated @ ones)
            assigned[active] = updated
            if len(word_counts) and index == n_rounds - 1:
                present, places = np.unique(columns, return_inverse=True)
                factor *= np.repeat(weights[active], sizes)
                word_counts[present] += sp.csc_array((factor, places, entry)) @ joint
            if tolerance > 0 and not moving.all():
                kept = np.repeat(moving, sizes)
                active, sizes = active[moving], sizes[moving]
                columns, count, likelihood = columns[kept], count[kept], likelihood[kept]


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
