"""How much weight seed words should get, and warnings about the seeded topics after the fit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .._linalg.arrays import Array, ramp
from .._protocol.penalty import Context

# Tuned on planted topics and five real corpora: a test of whether the data identify K topics
# without seeds. It takes the second moment's eigenvalue K + 1 divided by eigenvalue K, and says yes
# below this range, no above it, and partly within it.
_RATIO_RANGE = (0.4, 0.7)


def seed_influence(context: Context) -> float:
    """The factor on the seeds' weight: 0 if the data alone identify the topics, and up to 1."""
    size, spectrum = len(context.components), context.spectrum
    if len(spectrum) <= size or spectrum[size - 1] <= 0:
        return 1.0
    return float(ramp(spectrum[size] / spectrum[size - 1], *_RATIO_RANGE)) ** 2


# Tuned on newsgroups and bbc_news: a topic counts as being about its seeds only if one of them is
# among this many of its most distinctive words.
_LEADING_WORDS = 30
# Fixed: two topics are duplicates if their Bhattacharyya coefficient exceeds this, on a scale where
# 1 means identical and 0 is the lower of their coefficients with the corpus.
_DUPLICATE_SIMILARITY = 0.9


def distinctive_ranks(topics: Array, corpus: Array) -> Array:
    """Each word's rank in each topic, from 1, by its term of KL(topic || corpus)."""
    order = np.argsort(-topics * np.log(topics / corpus), axis=1, kind="stable")
    return np.argsort(order, axis=1) + 1


def found_themes(seeds: Array, topics: Array, corpus: Array) -> Array:
    """For each list and its topic, whether the topic is about those seeds."""
    leads = (seeds > 0) & (topics > corpus) & (distinctive_ranks(topics, corpus) <= _LEADING_WORDS)
    return leads.any(axis=1) & (np.sum(seeds * topics, axis=1) > seeds @ corpus)


def review(
    keys: Sequence[Any], seeds: Array, components: Array, weights: Array, n_won: Array
) -> list[str]:
    """Warnings about the seeded topics. ``n_won`` counts the rows where each topic is largest."""
    if len(components) == 1:
        return []
    topics, corpus, messages = components[: len(keys)], weights @ components, []
    found = found_themes(seeds, topics, corpus)
    if not_found := [key for key, is_found in zip(keys, found, strict=True) if not is_found]:
        messages.append(
            f"The themes of the seed lists {not_found} were not found: no seed is among the "
            f"{_LEADING_WORDS} most distinctive words of its topic, so do not trust those names. "
            "Add seeds, or raise n_components."
        )
    roots = np.sqrt(topics)
    overlaps, with_corpus = roots @ roots.T, roots @ np.sqrt(corpus)
    pairs = [
        (keys[i], keys[j])
        for i, j in combinations(range(len(keys)), 2)
        if 1 - overlaps[i, j]
        < (1 - _DUPLICATE_SIMILARITY) * (1 - min(with_corpus[i], with_corpus[j]))
    ]
    if pairs:
        messages.append(
            f"The topics of the seed lists {', '.join(f'{a!r} and {b!r}' for a, b in pairs)} are "
            "nearly the same. Merge those lists, or give each words that the other lacks."
        )
    if idle := [key for key, n in zip(keys, n_won, strict=False) if n == 0]:
        messages.append(
            f"The topics of the seed lists {idle} are the largest in no row. Drop those lists, or "
            "add seeds."
        )
    return messages
