"""From seeds as users write them to weights on columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.arguments import check_real
from .._data.reading import is_missing
from .._linalg.arrays import Array
from ._names import Columns


class SeedLists(NamedTuple):
    keys: list[Any]  # each list's name, or its number
    weights: Array  # (n_lists, D)
    banned: Array  # (n_lists + 1, D); the last row is for every topic
    unknown: list[str]


def _weighted_words(words: Any, label: str) -> list[tuple[Any, float]]:
    if isinstance(words, str | bytes) or not hasattr(words, "__len__"):
        raise ValueError(
            f"SeedWords needs a list of words for {label}, but got {words!r}. Put it in a list: "
            f"[{words!r}]."
        )
    if isinstance(words, Mapping) or (hasattr(words, "iloc") and words.dtype.kind in "fiu"):
        return [
            (word, check_real(weight, f"The weight of the seed {word!r}", positive=True))
            for word, weight in words.items()
        ]
    # A frame pads its shorter columns.
    return [(word, 1.0) for word in words if not is_missing(word)]


def has_names(seeds: Any) -> bool:
    return hasattr(seeds, "items") or hasattr(seeds, "columns")


def by_topic(seeds: Any) -> dict[Any, Any]:
    if isinstance(seeds, str) or not hasattr(seeds, "__len__") or not len(seeds):
        raise ValueError(
            "seeds must be a list of word lists, or a mapping from topic names to word lists; "
            f"got {seeds!r}."
        )
    if hasattr(seeds, "columns"):
        return {name: seeds[name] for name in seeds.columns}
    return dict(seeds.items() if has_names(seeds) else enumerate(seeds))


def analyzed(words: Any, label: str, analyze: Callable[[str], Sequence[str]]) -> Any:
    """A list in the vectorizer's terms. The terms of a phrase share its weight."""
    pairs = _weighted_words(words, label)
    terms: dict[Any, float] = {}
    for word, weight in pairs:
        found = isinstance(word, str) and "*" not in word and analyze(word)
        for term in found or [word]:
            terms[term] = max(terms.get(term, 0), weight / len(found or [word]))
    return words if terms == dict(pairs) else terms


def _expand(word: Any, names: Array | None) -> list[int]:
    """The columns that a pattern matches, ignoring case. A star stays within one word."""
    if names is None or "*" not in word:
        return []
    pattern = re.compile(r"\S*".join(map(re.escape, re.split(r"\*+", word))), re.IGNORECASE)
    return [column for column, name in enumerate(names) if pattern.fullmatch(name)]


def _bans(banned: Any, keys: list[Any]) -> dict[int, Any]:
    if not isinstance(banned, Mapping):
        return {} if banned is None else {len(keys): banned}
    places = {key: place for each in (range(len(keys)), keys) for place, key in enumerate(each)}
    if unknown := [key for key in banned if key not in places]:
        raise ValueError(f"banned refers to {unknown}, but the seeded topics are {keys}.")
    return {places[key]: words for key, words in banned.items()}


def read_lists(seeds: Any, banned: Any, n_features: int, names: Array | None) -> SeedLists:
    topics, columns = by_topic(seeds), Columns(n_features, names, "SeedWords")

    def read(words: Any, label: str) -> tuple[Array, Array, list[str]]:
        """The weights of the words named, those of the words matched, and the unknown words."""
        named, matched, unknown = np.zeros(n_features), np.zeros(n_features), []
        for word, weight in _weighted_words(words, label):
            if (column := columns.find(word)) is not None:
                named[column] = weight
            elif found := _expand(word, names):
                matched[found] = weight
            else:
                unknown.append(word)
        return named, matched, unknown

    bans, weights = np.zeros((len(topics) + 1, n_features)), np.zeros((len(topics), n_features))
    skipped, skipped_bans = [], []
    for place, words in _bans(banned, list(topics)).items():
        named, matched, unknown = read(words, "banned")
        bans[place] = np.where(named > 0, named, matched)
        skipped_bans += unknown
    for place, (topic, words) in enumerate(topics.items()):
        named, matched, unknown = read(words, f"topic {topic!r}")
        allowed = bans[place] + bans[-1] == 0
        if named[~allowed].any():
            raise ValueError(
                "A word is both a seed of a topic and banned from it. Drop one of them."
            )
        weights[place] = np.where(named > 0, named, matched * allowed)
        if not weights[place].any():
            raise ValueError(
                f"The seed list of topic {topic!r} has no known word: "
                f"{columns.describe(unknown) or 'it is empty'}. Give it a word from the "
                "vocabulary, or drop the list."
            )
        skipped += unknown
    return SeedLists(list(topics), weights, bans, list(dict.fromkeys(skipped + skipped_bans)))
