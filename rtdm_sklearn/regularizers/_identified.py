"""Whether the data leave seeds anything to decide.

Real text holds far more themes than a model has topics, and seeds choose among them. If the data
do consist of K topics, there is no choice, and holding a topic to its seeds' documents would only
mix other topics into it. Either of two signs shows that case: a gap in the spectrum after the K-th
eigenvalue, or words that recur within documents just as often as the plain fit predicts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.arrays import Array, Sparse, normalize, ratio, row_sums, with_values
from .._core.penalty import Context

# Tuned on planted topics and five real corpora: between these values, each sign fades out. The
# first is the next eigenvalue over the K-th; the second is the log of seen over expected repeats.
_GAP = (0.4, 0.7)
_MISFIT = (0.08, 0.4)


def _repeats(
    transform: Callable[[Sparse], Array], gram: Array, metric: Array, X: Sparse, weights: Array
) -> tuple[float, float]:
    """How often a token's word recurs in its document, seen and expected; rare words count more."""
    lengths, shares = row_sums(X), transform(X)
    seen = ratio(with_values(X, np.maximum(X.data * (X.data - 1), 0)) @ metric, lengths - 1)
    expected = lengths * np.sum(shares @ gram * shares, axis=1)
    return float(weights * (lengths >= 2) @ seen), float(weights * (lengths >= 2) @ expected)


def room_to_choose(totals: Array, context: Context) -> float:
    """From 0, where the data identify the topics, to 1. ``totals`` are the words' counts."""
    topics, spectrum = context.components, context.spectrum
    gap = 1.0
    if len(spectrum) > len(topics):
        gap = ratio(spectrum[len(topics)], spectrum[len(topics) - 1]) + (
            spectrum[len(topics) - 1] <= 0
        )
    metric = context.space.feature_scales(normalize(totals)) ** 2
    gram = topics * metric @ topics.T
    seen, expected = context.sum_rows(partial(_repeats, context.transform, gram, metric))
    misfit = abs(np.log(max(ratio(seen, expected), 1e-9)))
    return float(np.interp(gap, _GAP, (0, 1)) * np.interp(misfit, _MISFIT, (0, 1))) ** 2
