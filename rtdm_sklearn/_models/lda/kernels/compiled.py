"""The per-token loops in numba. `vectorized` documents them, and tests check that both agree."""

from __future__ import annotations

import inspect
import warnings
from functools import partial
from typing import Any
from zlib import crc32

import numba
import numpy as np
from sklearn.exceptions import EfficiencyWarning

from ...._linalg.arrays import Array
from . import lanes
from .lanes import (
    WIDTH,
    broadcast,
    lane_sum,
    load,
    maximum,
    minimum,
    padded,
    read,
    store,
    workspace,
    write,
)

# Fixed: `count_tokens` runs each of its inner loops on this many entries of a word at a time, so
# that the CPU can overlap their work.
_BATCH = 32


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


# No GIL, so that `run_all` can spread documents over threads.
_OPTIONS: dict[str, Any] = {"nogil": True, "cache": _can_cache(), "error_model": "numpy"}


def _compiled(function: Any, fastmath: bool) -> Any:
    # numba's cache notices changes only in this file, so a checksum of `lanes` goes in the name.
    function.__qualname__ += f"_{crc32(inspect.getsource(lanes).encode()):x}"
    return numba.njit(function, fastmath=fastmath, **_OPTIONS)


_compile, _compile_exactly = (partial(_compiled, fastmath=fast) for fast in (True, False))


@_compile_exactly
def sum_by_row(
    words: Array, starts: Array, rows: Array, counts: Array, by_word: Array, by_row: Array
) -> None:
    """Set ``by_row`` to a tile times ``by_word``."""
    width = padded(by_row.shape[1])
    sums = workspace(len(by_row) * width)
    for run, word in enumerate(words):
        for k in range(0, width, WIDTH):
            values = read(by_word, word, k)
            for entry in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
                place = rows[entry] * width + k
                store(sums, place, load(sums, place) + counts[entry] * values)
    for row in range(len(by_row)):
        for k in range(0, width, WIDTH):
            write(by_row, row, k, load(sums, row * width + k))


@_compile_exactly
def add_by_word(
    words: Array, starts: Array, rows: Array, counts: Array, by_row: Array, by_word: Array
) -> None:
    """Add a tile's transpose times ``by_row`` to ``by_word``."""
    width = padded(by_row.shape[1])
    values = workspace(len(by_row) * width)
    for row in range(len(by_row)):
        for k in range(0, width, WIDTH):
            store(values, row * width + k, read(by_row, row, k))
    for run, word in enumerate(words):
        for k in range(0, width, WIDTH):
            sums = read(by_word, word, k)
            for entry in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
                sums += counts[entry] * load(values, rows[entry] * width + k)
            write(by_word, word, k, sums)


@_compile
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
    """As in `vectorized`. Each document is first transposed, so SIMD lanes run along its words."""
    n_topics, longest = prior.shape[1], 0
    for row in range(len(assigned)):
        longest = max(longest, padded(indptr[row + 1] - indptr[row]))
    likelihood, tokens = workspace(longest * n_topics), workspace(longest)
    joint, updated = workspace(n_topics * WIDTH), workspace(n_topics * WIDTH)
    mass = np.empty(n_topics)
    for row in range(len(assigned)):
        first, size = indptr[row], indptr[row + 1] - indptr[row]
        for i in range(padded(size)):  # pad with the last word, at a count of zero
            entry = np.uint64(first + min(i, size - 1))
            tokens[i], word = counts[entry] * (i < size), np.uint64(words[entry])
            place = (i - i % WIDTH) * n_topics + i % WIDTH
            for k in range(n_topics):
                likelihood[np.uint64(place + k * WIDTH)] = by_word[word, k]
        for _ in range(n_rounds):
            for k in range(n_topics):
                mass[k] = assigned[row, k] + prior[row, k]
                store(updated, k * WIDTH, 0.0)
            for i in range(0, size, WIDTH):
                z = overlap = norm = broadcast(0.0)
                for k in range(n_topics):
                    p = load(likelihood, i * n_topics + k * WIDTH)
                    z += p * mass[k]
                    overlap += p * mass[k] * p
                z = maximum(z - overlap / z, 0.05 * z)
                for k in range(n_topics):
                    p = load(likelihood, i * n_topics + k * WIDTH)
                    term = p * mass[k] / (z + p)
                    store(joint, k * WIDTH, term)
                    norm += term
                factor = load(tokens, i) / norm
                for place in range(0, n_topics * WIDTH, WIDTH):
                    store(updated, place, load(updated, place) + factor * load(joint, place))
            change = length = 0.0
            for k in range(n_topics):
                found = lane_sum(load(updated, k * WIDTH))
                change, length = max(change, abs(found - assigned[row, k])), length + found
                assigned[row, k] = found
            if change <= tolerance * length:
                break


@_compile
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
    width, has_masks = padded(masses.shape[1]), len(masks) > 1
    # ``state`` holds each row's masses, row factors, new tokens and mask side by side. A mask that
    # all rows share is stored once, at the end.
    stride = (3 + has_masks) * width
    state, lengths = workspace(len(masses) * stride + width), np.zeros(len(masses))
    mask_stride, mask_start = stride * has_masks, 3 * width if has_masks else len(masses) * stride
    for row in range(len(masses)):
        for k in range(0, width, WIDTH):
            lengths[row] += lane_sum(read(masses, row, k))
            store(state, row * stride + k, read(masses, row, k))
            store(state, row * stride + width + k, read(row_factors, row, k))
            store(state, row * mask_stride + mask_start + k, read(masks, row * has_masks, k))
    ratios, joints = workspace(_BATCH * width), workspace(_BATCH * width)
    norms, left_out, tokens, others, factors, weighted = np.empty((6, _BATCH))
    scored, sources = np.empty((2, len(counts))), workspace(4 * width)
    for run, word in enumerate(words):
        for first in range(starts[run], starts[run + 1], _BATCH):
            size = min(_BATCH, starts[run + 1] - first)
            for i in range(size):
                entry = np.uint64(first + i)
                row, own_sum = rows[entry], broadcast(0.0)
                for k in range(0, width, WIDTH):
                    own_sum += read(word_factors, word, k) * load(state, row * stride + width + k)
                norms[i], tokens[i] = 1 / (lane_sum(own_sum) + 1e-300), min(counts[entry], 1.0)
                left_out[i] = counts[entry] * min(weights[row], 1.0)
                others[i] = max(word_totals[word] - left_out[i], 0.0)
            for k in range(0, width, WIDTH):
                targets = read(target, word * (len(target) > 1), k)
                shifted = targets * read(by_topic, 3, k) * shift[word]
                fixed = read(by_topic, 0, k) + targets * read(by_topic, 2, k) + shifted
                rate = read(by_topic, 1, k) + shifted
                totals, prior = maximum(read(by_topic, 4, k), 1e-300), read(by_topic, 5, k)
                smoothed, last = read(topics, word, k) * totals, read(word_factors, word, k)
                for i in range(size):
                    row = rows[np.uint64(first + i)]
                    own = last * load(state, row * stride + width + k) * norms[i]
                    share = maximum(load(state, row * stride + k) - tokens[i] * own, prior)
                    share = share * load(state, row * mask_stride + mask_start + k)
                    ratio = share / maximum(totals - left_out[i] * own, 0.5 * totals)
                    floor = minimum(fixed + others[i] * rate, smoothed)
                    rest = maximum(smoothed - left_out[i] * (own + rate), floor)
                    store(ratios, i * width + k, ratio)
                    store(joints, i * width + k, ratio * rest)
            for i in range(size):
                entry = np.uint64(first + i)
                row, joint = rows[entry], load(joints, i * width)
                for k in range(WIDTH, width, WIDTH):
                    joint += load(joints, i * width + k)
                norm = lane_sum(joint) + 1e-300
                factors[i] = counts[entry] / norm
                weighted[i] = weights[row] * factors[i]
                scored[0, entry] = validation_word_weights[word] * weights[row] * counts[entry]
                scored[1, entry] = norm / max(lengths[row] - tokens[i], 1e-300)
            for k in range(0, width, WIDTH):
                counted, exposed = read(word_tokens, word, k), read(exposure, word, k)
                flat = by_others = broadcast(0.0)
                for i in range(size):
                    row, joint = rows[np.uint64(first + i)], load(joints, i * width + k)
                    place = row * stride + k
                    store(
                        state,
                        place + 2 * width,
                        load(state, place + 2 * width) + factors[i] * joint,
                    )
                    counted += weighted[i] * joint
                    mask = load(state, row * mask_stride + mask_start + k)
                    exposed += weighted[i] * mask * load(state, place)
                    term = validation_word_weights[word] * weighted[i] * load(ratios, i * width + k)
                    flat += term
                    by_others += term * others[i]
                write(word_tokens, word, k, counted)
                write(exposure, word, k, exposed)
                targets = read(target, word * (len(target) > 1), k)
                shifted = targets * shift[word] * (by_others + flat)
                for source, term in enumerate((flat, by_others, targets * flat, shifted)):
                    store(sources, source * width + k, load(sources, source * width + k) + term)
    for row in range(len(masses)):
        for k in range(0, width, WIDTH):
            write(assigned, row, k, load(state, row * stride + 2 * width + k))
    for source in range(4):
        for k in range(masses.shape[1]):
            by_source[source, k] += sources[source * width + k] * by_topic[source, k]
    return scored


@_compile
def predict_tokens(
    indptr: Array, words: Array, counts: Array, by_word: Array, prior: Array, scores: Array
) -> None:
    width, first_precision = padded(len(prior)), prior.sum()
    mean = workspace(width)
    for row in range(len(scores)):
        precision, score = first_precision, 0.0
        for k in range(len(prior)):
            mean[k] = prior[k] / precision
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            word, count = words[entry], counts[entry]
            joint = token_squares = squares = broadcast(0.0)
            for k in range(0, width, WIDTH):
                joint += read(by_word, word, k) * load(mean, k)
            probability = lane_sum(joint)
            rate, inverse = count / (precision + count), 1 / probability
            for k in range(0, width, WIDTH):
                posterior = read(by_word, word, k) * load(mean, k) * inverse
                moved = load(mean, k) + rate * (posterior - load(mean, k))
                store(mean, k, moved)
                token_squares += posterior * posterior
                squares += moved * moved
            token_impurity, scaled_impurity = (
                max(1 - lane_sum(token_squares), 0.0),
                (precision + 1) * max(1 - lane_sum(squares), 1e-12),
            )
            gain = (
                (precision + 2) * scaled_impurity / (scaled_impurity + token_impurity)
                - 1
                - precision
            )
            precision = max(precision + count * gain, precision / 2)
            score += count * np.log(probability)
        scores[row] = score
