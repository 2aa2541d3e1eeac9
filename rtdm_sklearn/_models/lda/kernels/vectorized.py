"""The per-token loops in numpy: the reference for `compiled`, which mirrors them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from ...._linalg.arrays import Array, sparse_chunks

# Fixed: the elements in each temporary array, few enough for all of them to stay in the CPU cache.
_CHUNK_ELEMENTS = 1 << 16


def _nonempty_chunks(indptr: Array, n_topics: int) -> Iterator[tuple[Array, Array, slice]]:
    """For each chunk of non-empty rows: their indices, their sizes, and the slice of entries."""
    for part in sparse_chunks(indptr, max(_CHUNK_ELEMENTS // n_topics, 1024)):
        sizes = np.diff(indptr[part.start : part.stop + 1])
        if sizes.any():
            entries = slice(indptr[part.start], indptr[part.stop])
            yield part.start + np.flatnonzero(sizes), sizes[sizes > 0], entries


def _padded_batches(indptr: Array, n_topics: int) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of rows of similar size: (rows, padded entries, mask of the real entries)."""
    sizes = np.diff(indptr)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while len(order):
        places = np.arange(sizes[order[0]])
        rows, order = np.split(order, [max(_CHUNK_ELEMENTS // (n_topics * len(places)), 1)])
        present = places < sizes[rows, None]
        yield rows, indptr[rows, None] + places * present, present


def _sum_by_row(factors: Array, sizes: Array, values: Array) -> Array:
    """The sums of ``factors * values`` over consecutive runs of entries, of these ``sizes``."""
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    return sp.csr_array((factors, np.arange(len(factors)), bounds)) @ values


def infer_topic_tokens(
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

    This is CVB0 (Asuncion et al. 2009), with no state per token. Let ``p`` be a word's probability
    in a topic, ``a`` the document's tokens plus ``prior`` (N, K) in it, and ``z`` the normaliser. A
    token's responsibility ``g`` is left out of ``a``, so ``g = p (a - g) / z``, which gives ``g = p
    a / (z + p)``. A document stops when no topic moves by more than ``tolerance`` times its length.
    """
    for active, entries, present in _padded_batches(indptr, prior.shape[1]):
        count = (counts[entries] * present)[:, None]
        likelihood = np.ascontiguousarray(by_word[words[entries]].transpose(0, 2, 1))
        squares = likelihood * likelihood
        for _ in range(n_rounds):
            before = assigned[active]
            mass = (before + prior[active])[:, None]
            total = mass @ likelihood
            joint = likelihood + np.maximum(total - mass @ squares / total, 0.05 * total)
            np.divide(likelihood, joint, out=joint)
            updated = (count / (mass @ joint) @ joint.transpose(0, 2, 1) * mass)[:, 0]
            moving = np.abs(updated - before).max(axis=1) > tolerance * updated.sum(axis=1)
            assigned[active] = updated
            if not moving.any():
                break
            if not moving.all():
                active, count = active[moving], count[moving]
                likelihood, squares = likelihood[moving], squares[moving]


def count_tokens(
    words: Array,
    starts: Array,
    rows: Array,
    counts: Array,
    weights: Array,
    masses: Array,
    row_factors: Array,
    masks: Array,
    topics: Array,
    word_factors: Array,
    target: Array,
    word_totals: Array,
    shift: Array,
    validation_word_weights: Array,
    by_topic: Array,
    assigned: Array,
    word_tokens: Array,
    exposure: Array,
    by_source: Array,
) -> Array:
    """One collapsed E-step on a `Tile`, which predicts each entry with that entry left out.

    Leaving an entry out needs its last responsibilities (``own``). They are not stored, but rebuilt
    as ``word_factors[word] * row_factors[row]``, normalised. That is exact for a word that occurs
    once, and matters less the more often a word occurs.

    ``masses`` (N, K) are the rows' tokens plus their prior. ``masks``, (N, K) or (1, K), scale how
    far each row may use each topic. ``topics`` are (D, K). ``by_topic`` (6, K) stacks the four
    rates of `em.TopicPrior`, the topics' total counts, and the prior on the rows' shares.
    `em.TopicPrior` also describes ``target``, ``word_totals`` and ``shift``.

    It sets ``assigned`` (N, K) to the rows' new tokens, and adds the words' to ``word_tokens`` (D,
    K). It adds to ``exposure`` (D, K) so that ``word_tokens / exposure`` is the next
    ``word_factors``. It adds the tokens that each source of the prior explains to ``by_source`` (4,
    K). It returns each entry's weighted count and its probability. ``by_source`` and the returned
    counts are weighted by ``validation_word_weights``.
    """
    (*rates, totals, prior), ones = by_topic, np.ones(masses.shape[1])
    lengths, masked, rows = masses @ ones, masks * masses, rows.astype(np.intp)
    scored = np.empty((2, len(counts)))
    assigned[:] = 0
    for runs, sizes, entries in _nonempty_chunks(starts, len(ones)):
        word, row, count = words[runs], rows[entries], counts[entries]
        each = partial(np.repeat, repeats=sizes, axis=0)
        left_out, token = count * np.minimum(weights[row], 1), np.minimum(count, 1)
        others = np.maximum(each(word_totals[word]) - left_out, 0)
        own = each(word_factors[word])
        own *= row_factors.take(row, axis=0)
        own *= (token / (own @ ones + 1e-300))[:, None]
        ratios = masses.take(row, axis=0)
        ratios -= own
        np.maximum(ratios, prior, out=ratios)
        if masks.min() < 1:
            ratios *= masks[row] if len(masks) > 1 else masks
        own *= (left_out / token)[:, None]
        ratios /= np.maximum(totals - own, 0.5 * totals)
        smoothed = each(topics[word] * totals)
        if len(target) > 1:
            targets = target[word]
            shifted = targets * rates[3] * shift[word, None]
            rate = each(rates[1] + shifted)
            floor = each(rates[0] + targets * rates[2] + shifted)
            floor += others[:, None] * rate
            own += left_out[:, None] * rate
        else:
            floor = np.column_stack([np.ones_like(others), others]) @ by_topic[:2]
            own += left_out[:, None] @ by_topic[1:2]
        # With the entry left out, a word's count in a topic is at least the prior's (``floor``).
        np.minimum(floor, smoothed, out=floor)
        smoothed -= own
        joint = np.maximum(smoothed, floor, out=smoothed)
        joint *= ratios
        norm = joint @ ones + 1e-300
        scored[:, entries] = weights[row] * count, norm / np.maximum(lengths[row] - token, 1e-300)
        weighted, bounds = scored[0, entries] / norm, np.append(0, np.cumsum(sizes))
        word_tokens[word] += _sum_by_row(weighted, sizes, joint)
        exposure[word] += sp.csr_array((weighted, row, bounds), (len(word), len(masses))) @ masked
        places = count / norm, row, np.arange(len(row) + 1)
        assigned += sp.csc_array(places, (len(masses), len(row))) @ joint
        scored[0, entries] *= each(validation_word_weights[word])
        weighted *= each(validation_word_weights[word])
        by_source[:2] += by_topic[:2] * (np.array([weighted, weighted * others]) @ ratios)
        if len(target) > 1:
            factors = np.array([weighted, weighted * (others + 1) * each(shift[word])])
            by_source[2:] += by_topic[2:4] * (factors @ (ratios * each(targets)))
    return scored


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
        # Both are Gini impurities, 1 - sum(p**2): the total variance of a one-hot draw from p.
        token_impurity = np.maximum(1 - np.einsum("ij,ij->i", posterior, posterior), 0)
        mean_impurity = np.maximum(1 - np.einsum("ij,ij->i", mean, mean), 1e-12)
        gain = (
            (precision + 2) / (1 + token_impurity / ((precision + 1) * mean_impurity))
            - 1
            - precision
        )
        precision[:] = np.maximum(precision + count * gain, precision / 2)
    scores[order] = totals
