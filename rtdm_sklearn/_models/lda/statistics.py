"""One pass of sums over the ordinary documents, from which all limits follow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._data.rows import Block
from ..._linalg.arrays import Array, ramp, ratio, row_sums, with_values
from ..._protocol.spaces import PSEUDO_LENGTH
from .moments import SMOOTHING

# Tuned on the benchmark corpora: past this length, a row has no more say in what is usual.
_LONG = 1000
# Fixed: a row is wholly fractional once rounding would move this share of its tokens.
_WHOLLY_FRACTIONAL = 0.1
# Derived: a vocabulary fixed on a quarter more rows has over this many empty columns for each word
# of one document.
_RARER_SHARE = 0.2


class CorpusStats(NamedTuple):
    n_rows: float  # of all rows: empty ones, and pseudo-documents too
    n_filled: float
    n_pseudo: float
    n_fractional: float
    smallest: float  # each row's smallest count
    n_tokens: float
    n_containing: Array  # (D,)
    singles: Array  # (D,) each row's word frequencies, times its length up to `_LONG`

    @property
    def scale(self) -> float:
        """Turns fractional values into something like counts."""
        if not self.n_fractional:
            return 1.0
        return max(1.0, self.n_filled / self.smallest) ** (self.n_fractional / self.n_filled)

    @property
    def used(self) -> Array:
        """(D,) 1 for a word that some row holds."""
        return np.minimum(self.scale * self.n_containing, 1)

    def spread(self, n_topics: int) -> Array:
        """(D,) each column's share in smoothing: 1 for a word in use.

        Unused columns together get as many counts as there are singletons (Good and Turing), so a
        million empty hash buckets take no more than a few would.
        """
        n_containing, used = self.scale * self.n_containing, self.used
        unseen = 1 + used @ ramp(n_containing, 2, 1) / (SMOOTHING * n_topics)
        return used + (1 - used) * unseen / max(np.sum(1 - used), unseen)

    @property
    def testable(self) -> Array:
        """(D,) how far each word would still be a column, had one of its documents been new.

        A vectorizer drops the words of too few training documents, from new documents too. So a
        word counts only as far as there are rarer columns, as in a vocabulary fixed beforehand.
        """
        counts = self.scale * self.n_containing
        ordered = np.sort(counts)
        sums = np.r_[0, np.cumsum(ordered)]

        def shortfall(level: Array) -> Array:
            size = np.searchsorted(ordered, level)
            return size * level - sums[size]

        # Columns with one document fewer or less, and with as many, both without a jump.
        rarer = shortfall(counts) - shortfall(counts - 1)
        alike = shortfall(counts + 1) - shortfall(counts) - rarer
        return np.clip(ratio(rarer, _RARER_SHARE * alike) ** 2, 1e-9, 1)


def ordinary_weights(block: Block) -> tuple[Array, Array]:
    """The rows' lengths, and their weights with those of pseudo-documents set to zero."""
    length = row_sums(block.values)
    return length, block.weights * (length < PSEUDO_LENGTH / 2)


def without_pseudo_documents(block: Block) -> Block:
    return Block(block.values, ordinary_weights(block)[1])


def corpus_stats(block: Block) -> CorpusStats:
    counts, values = block.values, block.values.data
    length, weights = ordinary_weights(block)
    filled = length > 0
    weights = weights * filled
    moved = ratio(row_sums(with_values(counts, np.abs(values - np.rint(values)))), length)
    return CorpusStats(
        float(block.weights.sum()),
        float(weights.sum()),
        float(np.count_nonzero(block.weights * filled) - np.count_nonzero(weights)),
        float(weights @ ramp(moved, 0, _WHOLLY_FRACTIONAL)),
        float(weights[filled] @ np.minimum.reduceat(values, counts.indptr[:-1][filled])),
        float(weights @ length),
        with_values(counts, np.minimum(values, 1)).T @ weights,
        counts.T @ (weights / np.maximum(length / _LONG, 1)),
    )
