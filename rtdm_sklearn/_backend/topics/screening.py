"""Keeps bursts of one word, and giant documents, from owning a topic.

Every limit is far outside what the model itself produces and grows with the corpus, so clean
data pass unchanged and the estimator stays consistent. Limits come from weighted sums, so a
weight acts like a repeat. Pseudo-documents neither count towards the limits nor obey them.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ...exceptions import DataWarning
from ..arrays import Array, ratio, row_sums, with_values
from ..rows import Block, Rows, add
from .moments import Documents

# The stored length of a pseudo-document. A row this long is a distribution, not a sample.
ENDLESS = 1e12
# A word is bursty if, once seen, it recurs this many times more often than its frequency says.
_BURSTY = 8
# The most that one row may add to the second moment, against the average row.
_LEVERAGE = 20
_MANY_COPIES = 10
# Past this length, a row has no more say in what is usual.
_LONG = 1000


class Census(NamedTuple):
    """Weighted sums over the ordinary rows."""

    n_rows: float  # of all rows: empty ones, and pseudo-documents too
    n_filled: float
    n_endless: float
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
    return length, block.weights * (length < ENDLESS / 2)


def take_census(block: Block) -> Census:
    counts = block.values
    length, weights = ordinary_weights(block)
    filled = length > 0
    weights = weights * filled
    values, per_token = counts.data, weights / np.maximum(length / _LONG, 1)
    fractional = with_values(counts, values != np.rint(values))
    return Census(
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


def _limits(census: Census, n_topics: int) -> Limits:
    n_tokens, n_rows = census.n_tokens, census.n_filled
    frequencies = ratio(census.singles, census.singles.sum())
    scale = max(1.0, n_rows / census.smallest) if census.n_fractional else 1.0
    typical = np.exp(ratio(census.log_length, n_rows))
    expected_pairs = frequencies * census.singles
    bursty = (census.doubles > _BURSTY * expected_pairs) & (census.n_fractional == 0)
    return Limits(
        scale,
        scale * max(10 * typical, 0.005 * n_tokens),
        frequencies,
        np.where(bursty, 2 + census.n_containing / 100, np.inf),
        n_topics * frequencies,
    )


def _scaled(block: Block, limits: Limits) -> tuple[Array, Array]:
    """The counts, and which rows the limits apply to."""
    ordinary = row_sums(block.values) < ENDLESS / 2
    if limits.scale == 1:
        return block.values, ordinary
    return with_values(block.values, limits.scale * block.values.data), ordinary


def _capped(counts: Array, ordinary: Array, limits: Limits) -> Array:
    large = np.flatnonzero(counts.data > 2)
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
    tokens = length / np.maximum(length / limits.length, 1) ** 1.5  # a giant fades
    pairs = with_values(counts, np.maximum(counts.data * (counts.data - 1), 0))
    trace = pairs @ (1 / (limits.frequencies + 1 / counts.shape[1]))
    return tokens, tokens * ratio(trace * (length >= 2), length * (length - 1))


def _row_tokens(counts: Array, ordinary: Array, limits: Limits) -> Array:
    tokens, leverage = _leverage(counts, limits)
    excess = np.maximum(leverage / limits.leverage, 1)
    return np.where(ordinary, tokens / excess, row_sums(counts))


def tamed_documents(limits: Limits, block: Block) -> Documents:
    """The block as the moments see it."""
    counts, ordinary = _scaled(block, limits)
    counts = _capped(counts, ordinary, limits)
    return Documents(counts, block.weights * _row_tokens(counts, ordinary, limits))


def tamed_block(limits: Limits, block: Block) -> Block:
    """The block as the likelihood sees it: whole counts, and less weight on gross rows."""
    counts, ordinary = _scaled(block, limits)
    tokens = _row_tokens(counts, ordinary, limits._replace(leverage=5 * limits.leverage))
    return Block(counts, block.weights * ratio(tokens, row_sums(counts)))


def without_pseudo_documents(block: Block) -> Block:
    return Block(block.values, ordinary_weights(block)[1])


class _Survey(NamedTuple):
    leverage: float
    n_short: float
    n_copies: float
    copied_tokens: float
    column_keys: Array


def _survey(limits: Limits, block: Block) -> _Survey:
    counts, ordinary = _scaled(block, limits)
    weights, length = block.weights * ordinary, row_sums(counts)
    leverage = _leverage(_capped(counts, ordinary, limits), limits)[1]
    # Rows of a few words repeat by chance, so only richer ones count as copies.
    rich = (np.diff(counts.indptr) >= 10) & (weights > 0)
    prints = (counts @ np.sin(np.arange(counts.shape[1]) + 1.0))[rich]
    _, groups, sizes = np.unique(prints, return_inverse=True, return_counts=True)
    copied = sizes[groups] >= _MANY_COPIES
    return _Survey(
        float(weights @ leverage),
        float(weights @ ((length > 0) & (length < 3))),
        float(copied.sum()),
        float((weights * length)[rich] @ copied),
        counts.T @ (weights * np.sqrt(counts @ np.sqrt(limits.frequencies))),
    )


class Screening(NamedTuple):
    census: Census
    limits: Limits
    # An order of the columns that follows their content, not their position.
    column_order: Array
    notes: list[Warning]


def screen(rows: Rows, n_topics: int, earlier: Census | None = None) -> Screening:
    """Set the limits in two passes. A stream adds the census of its ``earlier`` rows."""
    own = rows.sum(take_census)
    census = add(earlier, own)
    limits = _limits(census, n_topics)
    survey = rows.sum(partial(_survey, limits))
    # A row of evenly spread words has a leverage of about its length.
    usual = ratio(max(survey.leverage, limits.scale * own.n_tokens), own.n_filled)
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
    elif own.n_filled / 2 < survey.n_short < own.n_filled:
        message = (
            f"{survey.n_short / own.n_filled:.0%} of the documents have fewer than 3 tokens: too "
            "short for the third moment, which rests on the rest. Merge short documents, or set "
            "refine_iter, which uses them all."
        )
        notes.append(DataWarning(message))
    share = ratio(survey.copied_tokens, limits.scale * own.n_tokens)
    if 0.02 / n_topics < share < 0.9:  # when nearly all rows repeat, none stands out
        message = (
            f"{survey.n_copies:.0f} rows are duplicates, in groups of {_MANY_COPIES} or more, and "
            f"hold {share:.1%} of the tokens: enough to own a topic. Drop the duplicate rows."
        )
        notes.append(DataWarning(message))
    return Screening(census, limits, np.argsort(survey.column_keys, kind="stable"), notes)
