"""Keeps bursts of one word, and giant documents, from owning a topic.

Every limit is far outside what the model itself produces and grows with the corpus, so clean
data pass unchanged and the estimator stays consistent. Limits come from weighted sums, so a
weight acts like a repeat. Pseudo-documents neither count towards the limits nor obey them.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, ratio, row_sums, with_values
from ..._core.rows import Block, Rows, add
from ..._core.solver import Notes
from ..._core.spaces import PSEUDO_LENGTH
from ...exceptions import DataWarning
from .moments import Documents

# Tuned on the benchmark corpora. A word is bursty if, once seen, it recurs this many times more
# often than its frequency says. Its count is then capped at a base, plus a share of the rows that
# hold it, plus K times its expected count.
_BURSTY = 8
_BURST_BASE = 2
_BURST_SHARE = 0.01
# Tuned on the same: the most that one row may add to the second moment, against the average row;
# and how many times more it may add to the likelihood.
_LEVERAGE = 20
_LIKELIHOOD_LEVERAGE = 5
# Tuned on the same: a row's weight fades, by this power of its length, once it has both so many
# times the typical length and this share of all tokens.
_FADING = 1.5
_GIANT_LENGTHS = 10
_GIANT_SHARE = 0.005
# Tuned on the same: past this length, a row has no more say in what is usual.
_LONG = 1000
# Fixed: the copies of a row that are worth a warning.
_MANY_COPIES = 10


class Statistics(NamedTuple):
    """Weighted sums over the ordinary rows."""

    n_rows: float  # of all rows: empty ones, and pseudo-documents too
    n_filled: float
    n_pseudo: float
    log_length: float
    n_fractional: float
    smallest: float  # each row's smallest count
    n_tokens: float
    n_containing: Array  # (D,)
    # Each row's word frequencies, and its chance of drawing a word twice, times its damped length.
    singles: Array  # (D,)
    doubles: Array  # (D,)


def ordinary_weights(block: Block) -> tuple[Array, Array]:
    """The rows' lengths, and their weights with those of pseudo-documents set to zero."""
    length = row_sums(block.values)
    return length, block.weights * (length < PSEUDO_LENGTH / 2)


def _statistics(block: Block) -> Statistics:
    counts = block.values
    length, weights = ordinary_weights(block)
    filled = length > 0
    weights = weights * filled
    values, per_token = counts.data, weights / np.maximum(length / _LONG, 1)
    fractional = with_values(counts, values != np.rint(values))
    return Statistics(
        float(block.weights.sum()),
        float(weights.sum()),
        float(np.count_nonzero(block.weights * filled) - np.count_nonzero(weights)),
        float(weights[filled] @ np.log(length[filled])),
        float(weights @ (row_sums(fractional) > 0)) if fractional.data.any() else 0.0,
        float(weights[filled] @ np.minimum.reduceat(values, counts.indptr[:-1][filled])),
        float(weights @ length),
        with_values(counts, np.ones(len(values))).T @ weights,
        counts.T @ per_token,
        with_values(counts, values * (values - 1)).T @ ratio(per_token, length - 1),
    )


class Limits(NamedTuple):
    scale: float  # turns fractional values into something like counts
    length: float
    frequencies: Array
    burst_base: Array  # (D,) a count's cap is base + rate * length
    burst_rate: Array
    leverage: float = np.inf


def _limits(statistics: Statistics, n_topics: int) -> Limits:
    n_tokens, n_rows = statistics.n_tokens, statistics.n_filled
    frequencies = ratio(statistics.singles, statistics.singles.sum())
    scale = max(1.0, n_rows / statistics.smallest) if statistics.n_fractional else 1.0
    typical = np.exp(ratio(statistics.log_length, n_rows))
    expected_pairs = frequencies * statistics.singles
    bursty = (statistics.doubles > _BURSTY * expected_pairs) & (statistics.n_fractional == 0)
    return Limits(
        scale,
        scale * max(_GIANT_LENGTHS * typical, _GIANT_SHARE * n_tokens),
        frequencies,
        np.where(bursty, _BURST_BASE + _BURST_SHARE * statistics.n_containing, np.inf),
        n_topics * frequencies,
    )


def _scaled(block: Block, limits: Limits) -> tuple[Array, Array]:
    """The counts, and which rows the limits apply to."""
    ordinary = row_sums(block.values) < PSEUDO_LENGTH / 2
    if limits.scale == 1:
        return block.values, ordinary
    return with_values(block.values, limits.scale * block.values.data), ordinary


def _capped(counts: Array, ordinary: Array, limits: Limits) -> Array:
    large = np.flatnonzero(counts.data > _BURST_BASE)
    rows = np.searchsorted(counts.indptr, large, side="right") - 1
    words, length = counts.indices[large], row_sums(counts)
    caps = limits.burst_base[words] + limits.burst_rate[words] * length[rows]
    over = (counts.data[large] > caps) & ordinary[rows]
    if not over.any():
        return counts
    values = counts.data.copy()
    values[large[over]] = caps[over]
    return with_values(counts, values)


def _leverage(counts: Array, limits: Limits) -> tuple[Array, Array]:
    """Each row's tokens, and the trace of what it adds to the scaled second moment."""
    length = row_sums(counts)
    tokens = length / np.maximum(length / limits.length, 1) ** _FADING
    pairs = with_values(counts, np.maximum(counts.data * (counts.data - 1), 0))
    trace = pairs @ (1 / (limits.frequencies + 1 / counts.shape[1]))
    return tokens, tokens * ratio(trace * (length >= 2), length * (length - 1))


def _row_tokens(counts: Array, ordinary: Array, limits: Limits) -> Array:
    tokens, leverage = _leverage(counts, limits)
    excess = np.maximum(leverage / limits.leverage, 1)
    return np.where(ordinary, tokens / excess, row_sums(counts))


def limited_documents(limits: Limits, block: Block) -> Documents:
    """The block as the moments see it."""
    counts, ordinary = _scaled(block, limits)
    counts = _capped(counts, ordinary, limits)
    return Documents(counts, block.weights * _row_tokens(counts, ordinary, limits))


def limited_block(limits: Limits, block: Block) -> Block:
    """The block as the likelihood sees it: whole counts, and less weight on gross rows."""
    counts, ordinary = _scaled(block, limits)
    tokens = _row_tokens(
        counts, ordinary, limits._replace(leverage=_LIKELIHOOD_LEVERAGE * limits.leverage)
    )
    return Block(counts, block.weights * ratio(tokens, row_sums(counts)))


def without_pseudo_documents(block: Block) -> Block:
    return Block(block.values, ordinary_weights(block)[1])


class _Diagnostics(NamedTuple):
    leverage: float
    n_short: float
    n_copies: float
    copied_tokens: float
    column_keys: Array


def _diagnose(limits: Limits, block: Block) -> _Diagnostics:
    counts, ordinary = _scaled(block, limits)
    weights, length = block.weights * ordinary, row_sums(counts)
    leverage = _leverage(_capped(counts, ordinary, limits), limits)[1]
    # Rows of a few words repeat by chance, so only richer ones count as copies.
    rich = (np.diff(counts.indptr) >= 10) & (weights > 0)
    prints = (counts @ np.sin(np.arange(counts.shape[1]) + 1.0))[rich]
    _, groups, sizes = np.unique(prints, return_inverse=True, return_counts=True)
    copied = sizes[groups] >= _MANY_COPIES
    return _Diagnostics(
        float(weights @ leverage),
        float(weights @ ((length > 0) & (length < 3))),
        float(copied.sum()),
        float((weights * length)[rich] @ copied),
        counts.T @ (weights * np.sqrt(counts @ np.sqrt(limits.frequencies))),
    )


class Screening(NamedTuple):
    statistics: Statistics
    limits: Limits
    # An order of the columns that follows their content, not their position.
    column_order: Array
    notes: Notes


def screen(rows: Rows, n_topics: int, earlier: Statistics | None = None) -> Screening:
    """Set the limits in two passes. A stream adds the statistics of its ``earlier`` rows."""
    own = rows.sum(_statistics)
    statistics = add(earlier, own)
    limits = _limits(statistics, n_topics)
    found = rows.sum(partial(_diagnose, limits))
    # A row of evenly spread words has a leverage of about its length.
    usual = ratio(max(found.leverage, limits.scale * own.n_tokens), own.n_filled)
    if usual > 0:
        limits = limits._replace(leverage=_LEVERAGE * usual)

    notes: list[Warning] = []
    if own.n_fractional:
        message = (
            "X holds fractional values, but a topic model expects counts. Values were multiplied "
            f"by {limits.scale:.3g} and read as counts. Pass raw counts (CountVectorizer), not "
            "tf-idf or frequencies."
        )
        notes.append(DataWarning(message))
    elif own.n_filled / 2 < found.n_short < own.n_filled:
        message = (
            f"{found.n_short / own.n_filled:.0%} of the documents have fewer than 3 tokens: too "
            "short for the third moment, which rests on the rest. Merge short documents, or set "
            "refine_iter, which uses them all."
        )
        notes.append(DataWarning(message))
    share = ratio(found.copied_tokens, limits.scale * own.n_tokens)
    if 0.02 / n_topics < share < 0.9:  # when nearly all rows repeat, none stands out
        message = (
            f"{found.n_copies:.0f} rows are duplicates, in groups of {_MANY_COPIES} or more, and "
            f"hold {share:.1%} of the tokens: enough to own a topic. Drop the duplicate rows."
        )
        notes.append(DataWarning(message))
    return Screening(statistics, limits, np.argsort(found.column_keys, kind="stable"), tuple(notes))
