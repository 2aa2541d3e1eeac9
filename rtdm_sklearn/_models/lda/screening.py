"""Limits that stop one repeated word, or one giant document, from taking a whole topic.

A "burst" is a count far above what the rest of its document suggests, and is capped. A document's
"leverage" is the size of its contribution to the moments; above a limit, it is down-weighted.

Both limits are continuous in the data and grow with the corpus, so the estimator stays consistent.
They come from weighted sums, so a row of weight 2 acts like two copies. Pseudo-documents neither
count towards the limits nor obey them.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Block, DownweightedRows, Rows
from ..._linalg.arrays import Array, Sparse, ramp, ratio, row_projections, row_sums, with_values
from ..._protocol.solver import Warnings
from ..._protocol.spaces import PSEUDO_LENGTH, SMOOTHING
from ...exceptions import DataWarning
from .moments import Documents

# Tuned on the benchmark corpora: the most tokens that a row adds to the reference word frequencies.
_MAX_ROW_TOKENS = 1000
# Fixed: a row counts as 1 in `CorpusStats.n_fractional` if rounding its values to integers would
# change this share of its tokens or more, and in proportion if less.
_WHOLLY_FRACTIONAL = 0.1
# Derived: `validation_word_weights` gives a word full weight if there are this many rarer columns
# for each column that is as rare as it. A vocabulary built on 25% more rows than are fitted has
# over this many empty columns for each word that occurs in just one document.
_RARER_SHARE = 0.2


class CorpusStats(NamedTuple):
    """Sums over rows, which add over blocks. Most are weighted, and cover real, non-empty rows."""

    n_rows: float  # the weight of all rows, including empty ones and pseudo-documents
    n_nonempty: float
    n_pseudo: float
    n_fractional: float
    smallest_sum: float  # the sum of each row's smallest non-zero value
    n_tokens: float
    n_containing: Array  # (D,) the rows that hold each word
    limited_counts: Array  # (D,) word counts, with long rows scaled down to `_MAX_ROW_TOKENS`

    @property
    def scale(self) -> float:
        """The factor that turns fractional values into counts: a row's smallest becomes about 1."""
        if not self.n_fractional:
            return 1.0
        return max(1.0, self.n_nonempty / self.smallest_sum) ** (
            self.n_fractional / self.n_nonempty
        )

    @property
    def used(self) -> Array:
        """(D,) 1 for a word that some row holds."""
        return np.minimum(self.scale * self.n_containing, 1)

    def smoothing_weights(self, n_topics: int) -> Array:
        """(D,) the multiplier of each column's smoothing count: 1 for a word in use.

        Unused columns together get at most about as many counts as there are words in just one
        document (the Good-Turing rule), so a million empty hash buckets take no more than a few
        would.
        """
        n_containing, used = self.scale * self.n_containing, self.used
        unseen = 1 + used @ ramp(n_containing, 2, 1) / (SMOOTHING * n_topics)
        return used + (1 - used) * unseen / max(np.sum(1 - used), unseen)

    @property
    def validation_word_weights(self) -> Array:
        """(D,) each word's weight in the leave-one-out score, from 0 to 1.

        A vectorizer drops words below ``min_df``, so with one document left out, the rarest words
        would not be columns at all. A word therefore counts only in so far as there are rarer
        columns, as there are in a vocabulary that was fixed beforehand.
        """
        counts = self.scale * self.n_containing
        ordered = np.sort(counts)
        sums = np.r_[0, np.cumsum(ordered)]

        def shortfall(level: Array) -> Array:
            size = np.searchsorted(ordered, level)
            return size * level - sums[size]

        # Count the columns in fewer documents than each word, and in as many. Differences of
        # ``shortfall`` keep both counts continuous when the weights are fractional.
        rarer = shortfall(counts) - shortfall(counts - 1)
        alike = shortfall(counts + 1) - shortfall(counts) - rarer
        return np.clip(ratio(rarer, _RARER_SHARE * alike) ** 2, 1e-9, 1)


def real_row_weights(block: Block) -> tuple[Array, Array]:
    """The rows' lengths, and their weights with those of pseudo-documents set to zero."""
    length = row_sums(block.values)
    return length, block.weights * (length < PSEUDO_LENGTH / 2)


def without_pseudo_documents(block: Block) -> Block:
    return block.with_weights(real_row_weights(block)[1])


def corpus_stats(block: Block) -> CorpusStats:
    counts, values = block.values, block.values.data
    length, weights = real_row_weights(block)
    nonempty = length > 0
    weights = weights * nonempty
    moved = ratio(row_sums(with_values(counts, np.abs(values - np.rint(values)))), length)
    return CorpusStats(
        float(block.weights.sum()),
        float(weights.sum()),
        float(np.count_nonzero(block.weights * nonempty) - np.count_nonzero(weights)),
        float(weights @ ramp(moved, 0, _WHOLLY_FRACTIONAL)),
        float(weights[nonempty] @ np.minimum.reduceat(values, counts.indptr[:-1][nonempty])),
        float(weights @ length),
        with_values(counts, np.minimum(values, 1)).T @ weights,
        counts.T @ (weights / np.maximum(length / _MAX_ROW_TOKENS, 1)),
    )


# Tuned on the benchmark corpora and planted topics. A count is capped at _BURST_BASE, plus
# _BURST_SHARE times the rows that hold the word, plus _BURST_MULTIPLE times the count that the rest
# of its row suggests.
_BURST_BASE = 2
_BURST_SHARE = 0.01
_BURST_MULTIPLE = 4
# Tuned on the same data, as (a, b, p). The limit on a row's leverage is a + b * sqrt(N) times the
# mean. Above it, the row's weight is multiplied by (limit / leverage) ** p.
_LEVERAGE = (10, 0.25, 1.25)
# Fixed: the candidate limits on leverage, which are all evaluated in one pass.
_GRID = 2.0 ** np.arange(-20, 80, 0.25)
# Fixed: a warning is given if screening removes more than this share of the tokens.
_MANY_REMOVED = 0.25
# Fixed: the warning about duplicates counts the rows that occur at least this many times.
_MANY_COPIES = 10
# Fixed: a warning is given if more than this share of the rows have fractional values.
_MANY_FRACTIONAL = 0.01


class Limits(NamedTuple):
    """The thresholds of screening. ``leverage`` is the limit on a row's leverage."""

    scale: float  # multiplies every value; see `CorpusStats.scale`
    frequencies: Array  # (D,)
    ridge: float  # added to the frequencies when they scale the second moment
    burst_base: Array | None = None  # (D,) the part of a count's cap that is the same in every row
    leverage: float = np.inf


class Removed(NamedTuple):
    """What screening removed: tokens of down-weighted rows, and each word's capped repeats."""

    rows: DownweightedRows
    row_tokens: float
    capped_tokens: Array  # (D,)

    def warnings(self, n_counted: float) -> Warnings:
        lost = self.row_tokens + self.capped_tokens.sum()
        message = (
            f"{lost / (lost + n_counted):.0%} of the tokens were not counted, to stop giant "
            f"documents ({len(self.rows.rows)} were lightened, that is, down-weighted) or heavily "
            "repeated words from taking a whole topic. screening_ lists them. Split long "
            "documents, or set robust=False to count every token."
        )
        return (DataWarning(message),) if lost > _MANY_REMOVED * (lost + n_counted) else ()


class Screened:
    """A block with its bursts capped and its rows of high leverage down-weighted."""

    def __init__(self, limits: Limits, block: Block) -> None:
        self._limits, counts, self.weights = limits, block.values, block.weights
        self.is_real = row_sums(counts) < PSEUDO_LENGTH / 2
        self.counts = (
            with_values(counts, limits.scale * counts.data) if limits.scale > 1 else counts
        )
        self.length = row_sums(self.counts)
        # Only counts above 1 can raise a row's leverage above its length, or be a burst.
        self._repeated = np.flatnonzero(self.counts.data > 1)
        self._rows = np.searchsorted(counts.indptr, self._repeated, side="right") - 1
        self._documents: tuple[Documents, Array] | None = None

    def _by_row(self, values: Array) -> Array:
        """Each row's sum of ``values``, which has one entry for each count above 1."""
        return np.bincount(self._rows, values, len(self.length))

    def _repeats(self) -> tuple[Array, Array]:
        """The counts above 1, and their columns."""
        return self.counts.data[self._repeated], self.counts.indices[self._repeated]

    @cached_property
    def leverage(self) -> Array:
        """Each row's tokens, plus the trace of what it adds to the scaled second moment."""
        (values, words), limits = self._repeats(), self._limits
        pairs = self._by_row(values * (values - 1) / (limits.frequencies[words] + limits.ridge))
        return self.length + pairs / np.maximum(self.length - 1, 1)

    @cached_property
    def kept(self) -> Array:
        """The share of its weight that each row keeps."""
        return np.maximum(self.is_real * self.leverage / self._limits.leverage, 1) ** -_LEVERAGE[2]

    def _capped(self) -> Sparse:
        """The counts, with bursts capped.

        In a document on a rare topic, all words exceed their corpus frequency; in a burst, one
        does. So a cap rises with the "lift": the ratio of observed to expected counts in the row's
        other words.
        """
        (values, words), rows, limits = self._repeats(), self._rows, self._limits
        if limits.burst_base is None:
            return self.counts
        expected = limits.frequencies[words] * self.length[rows]
        # The lift is averaged on a square-root scale, so that no single word dominates it.
        roots = np.sqrt(values)
        lifts = roots * np.sqrt(ratio(values - 1, expected))
        root_sums = row_sums(with_values(self.counts, np.minimum(self.counts.data, 1)))
        root_sums += self._by_row(roots - 1)
        lift = ((self._by_row(lifts)[rows] - lifts) / (root_sums[rows] - roots + 1)) ** 2
        caps = limits.burst_base[words] + _BURST_MULTIPLE * (1 + lift) * expected
        over = (values > caps) & self.is_real[rows]
        if not over.any():
            return self.counts
        capped = self.counts.data.copy()
        capped[self._repeated[over]] = caps[over]
        return with_values(self.counts, capped)

    @property
    def _for_moments(self) -> tuple[Documents, Array]:
        """The cached result of `_make_documents`."""
        # Before Python 3.12, cached_property locks all instances, which would serialise threads.
        self._documents = self._documents or self._make_documents()
        return self._documents

    def _make_documents(self) -> tuple[Documents, Array]:
        """The capped, down-weighted block as `Documents`, and each word's tokens lost to caps."""
        capped, weights = self._capped(), self.weights * self.kept
        lost = np.zeros(capped.shape[1])
        if capped is not self.counts:
            excess = (self.counts.data - capped.data)[self._repeated] * weights[self._rows]
            lost = np.bincount(self._repeats()[1], excess, len(lost))
        return Documents(capped, weights * row_sums(capped)), lost

    def documents(self) -> Documents:
        """The block as the moments see it."""
        return self._for_moments[0]

    def block(self) -> Block:
        """The block as the likelihood sees it: down-weighted, but with no count capped."""
        return Block(self.counts, self.weights * self.kept)

    def remainder(self) -> Block:
        """The down-weighted rows, each with the weight that it lost."""
        rows = np.flatnonzero(self.kept < 1)
        return Block(self.counts[rows], (self.weights * (1 - self.kept))[rows])

    def removed(self) -> Removed:
        tokens = float(self.weights * (1 - self.kept) @ self.length)
        return Removed(DownweightedRows.of(self.weights, self.kept), tokens, self._for_moments[1])


class _Diagnostics(NamedTuple):
    """Sums over the real rows, which `_diagnose` finds for each block."""

    bounded_leverage: Array  # the sum of min(leverage, bound), for each bound in `_GRID`
    n_nonempty: float
    n_tokens: float
    n_short: float  # the non-empty rows of under three tokens
    n_copies: float  # the rows that occur `_MANY_COPIES` times or more
    copied_tokens: float
    column_keys: Array  # (D,) a summand of each word's seed; see `CorpusScreening.column_keys`


def _diagnose(limits: Limits, block: Block) -> _Diagnostics:
    """A block's sums for the leverage limit, the warnings and the column keys."""
    rows = Screened(limits, block)
    counts, length, weights = rows.counts, rows.length, rows.weights * rows.is_real
    bins, size = np.searchsorted(_GRID, rows.leverage), len(_GRID) + 1
    below = np.cumsum(np.bincount(bins, weights * rows.leverage, size))[:-1]
    above = np.cumsum(np.bincount(bins, weights, size)[::-1])[::-1][1:]
    # Short rows repeat by chance, so only rows of ten or more distinct words count as copies.
    is_long = (np.diff(counts.indptr) >= 10) & (weights > 0)
    hashes = row_projections(counts)[is_long]
    _, row_ids, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    copied = sizes[row_ids] >= _MANY_COPIES
    return _Diagnostics(
        below + _GRID * above,
        float(weights @ ramp(length, 0, 1)),
        float(weights @ length),
        float(weights @ ((length > 0) & (length < 3))),
        float(copied.sum()),
        float((weights * length)[is_long] @ copied),
        counts.T @ (weights * np.sqrt(ratio(counts @ np.sqrt(limits.frequencies), length))),
    )


def _leverage_bound(found: _Diagnostics, n_rows: float) -> float:
    """The limit b on leverage that solves ``b = multiple * mean(min(leverage, b))``."""
    if not found.n_nonempty:
        return np.inf
    multiple = _LEVERAGE[0] + _LEVERAGE[1] * np.sqrt(n_rows)
    excess = np.log(_GRID * found.n_nonempty / (multiple * found.bounded_leverage))
    return float(np.exp(np.interp(0, excess, np.log(_GRID))))


def _warnings(found: _Diagnostics, stats: CorpusStats, n_topics: int) -> Warnings:
    """The warnings about fractional values and duplicate rows."""
    messages = []
    if stats.n_fractional > _MANY_FRACTIONAL * stats.n_nonempty:
        messages.append(
            "X holds fractional values, but a topic model expects counts. Values were multiplied "
            f"by {stats.scale:.3g} and read as counts. Pass raw counts (CountVectorizer), not "
            "tf-idf or frequencies."
        )
    share = ratio(found.copied_tokens, found.n_tokens)
    if 0.02 / n_topics < share < 0.9:  # when nearly all rows repeat, none stands out
        messages.append(
            f"{found.n_copies:.0f} rows are duplicates, each with {_MANY_COPIES} or more copies. "
            f"They hold {share:.1%} of the tokens, enough to form a topic of their own. Drop the "
            "duplicate rows."
        )
    return tuple(map(DataWarning, messages))


def _short_document_warnings(found: _Diagnostics) -> Warnings:
    if not found.n_nonempty / 2 < found.n_short < found.n_nonempty:
        return ()
    message = (
        f"{found.n_short / found.n_nonempty:.0%} of the documents have fewer than 3 tokens, so "
        "the third moment is estimated from the others alone. Merge short documents, or leave "
        'refine_iter at "auto", so that EM uses them all.'
    )
    return (DataWarning(message),)


class CorpusScreening(NamedTuple):
    stats: CorpusStats
    limits: Limits
    column_keys: Array  # (D,) seeds for `keyed_noise`, from each column's content; 0 if unused
    warnings: Warnings
    short_document_warnings: Warnings  # raised only if EM does not run

    def apply(self, rows: Rows) -> Rows:
        """Rows of `Screened`."""
        return rows.threaded().map(partial(Screened, self.limits))


def screen(rows: Rows, stats: CorpusStats, n_topics: int, robust: bool) -> CorpusScreening:
    """Set the limits in one pass. A stream's ``stats`` covers earlier rows too."""
    frequencies = ratio(stats.limited_counts, stats.limited_counts.sum())
    limits = Limits(stats.scale, frequencies, 1 / max(stats.used.sum(), 1))
    found = rows.sum(partial(_diagnose, limits))
    if robust:
        limits = limits._replace(
            burst_base=_BURST_BASE + _BURST_SHARE * stats.n_containing,
            leverage=_leverage_bound(found, stats.n_nonempty),
        )
    keys = stats.limited_counts + found.column_keys / np.sqrt(np.sqrt(limits.ridge))
    return CorpusScreening(
        stats, limits, keys, _warnings(found, stats, n_topics), _short_document_warnings(found)
    )
