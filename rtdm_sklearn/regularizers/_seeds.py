"""Topics that a few seed words each name and guide."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from .._data.arguments import check_real
from .._data.tables import is_missing
from .._linalg.arrays import Array, normalize, ratio
from .._linalg.autodiff import take_slices
from .._protocol.parameters import assign
from .._protocol.penalty import Context, Penalty
from .._protocol.spaces import Space
from ._base import (
    Columns,
    Inputs,
    SimpleRegularizer,
    column_totals,
    format_names,
    require_words,
)
from ._seed_review import found_themes, review, seed_influence
from ._spreading import Phrase, spread_seeds

# Tuned on planted topics: the weight of the banned words' total probability in the penalty. It
# multiplies a numeric lam, or for lam="auto", `Context.unit`.
_BAN_WEIGHT = 10.0
# Tuned on newsgroups and bbc_news: a list's target distribution acts as a prior of up to this many
# pseudo-tokens for each token in the list's documents.
_TARGET_WEIGHT_FACTOR = 20.0
# Fixed: each list adds this many pseudo-tokens to its topic, even if the data identify the topics
# without seeds.
_MIN_TARGET_TOKENS = 10.0
# Fixed: in those pseudo-tokens, each seed's probability is raised by this times the seed's weight.
_SEED_BOOST = 0.03


def _with_floors(topics: Array, floors: Array) -> Array:
    """Raise the topics' entries to at least ``floors``, and rescale the other words to fit."""
    kept = np.where(floors > 0, np.maximum(topics, floors), 0)
    others, rest = topics * (floors == 0), np.maximum(1 - kept.sum(axis=1), 1e-3)
    return normalize(kept + others * ratio(rest, others.sum(axis=1))[:, None])


class SeedWords(SimpleRegularizer):
    """Steer topics with a few words each. Topic ``i`` belongs to list ``i``.

    Rewarding the seeds' own probability would raise those words and leave the rest of the topic
    unchanged. So each list is expanded into a whole word distribution, estimated from the documents
    that contain its words. The penalty is the cross-entropy from that distribution to the topic.
    If the data identify the topics by themselves, seeds only name them. The fit warns if a topic
    does not end up about its seeds, and `~rtdm_sklearn.inspection.seed_summary` gives the details.

    Parameters
    ----------
    seeds : list of lists, or mapping from topic name to list
        Words (or column positions) for some or all topics. A mapping from words to positive
        weights may stand for any list, and a word may be in several. A star stands for any
        letters, as in "elect*". In a `~rtdm_sklearn.TextTopicModel`, words and phrases go through
        the vectorizer's analyzer. A phrase that it splits into words, or a tuple of words, matches
        only documents that contain them all. Words that are unknown, or in no row, get a warning; a
        list with only such words is an error.
    banned : list, or mapping from topic name or number to list, optional
        Words to push down: in every topic, or in the given seeded topics. To remove a word
        altogether, list it in the text model's ``drop_words``.
    """

    def __init__(self, seeds: Any, *, banned: Any = None) -> None:
        self.seeds = seeds
        self.banned = banned

    def _seed_lists(self, n_features: int, names: Array | None) -> SeedLists:
        return read_lists(self.seeds, self.banned, n_features, names)

    def for_text(self, analyze: Callable[[str], Sequence[str]]) -> SeedWords:
        """A copy with its words tokenised. `~rtdm_sklearn.TextTopicModel` calls this."""

        def ban(words: Any) -> Any:
            terms = analyzed(words, "banned", analyze)
            return terms if terms is words or isinstance(words, Mapping) else list(terms)

        other = copy.copy(self)
        seeds = {k: analyzed(v, f"topic {k!r}", analyze) for k, v in by_topic(self.seeds).items()}
        other.seeds = seeds if has_names(self.seeds) else list(seeds.values())
        if isinstance(self.banned, Mapping):
            other.banned = {k: ban(v) for k, v in self.banned.items()}
        elif self.banned is not None:
            other.banned = ban(self.banned)
        return other

    def named_words(self) -> list[str]:
        """The seeds, which the default vectorizer keeps."""
        lists = (_weighted_words(own, f"topic {k!r}") for k, own in by_topic(self.seeds).items())
        terms = _each_term(pair for pairs in lists for pair in pairs)
        return [word for word, _ in terms if isinstance(word, str) and "*" not in word]

    def claims(self) -> list[str | None]:
        """The name, or None, of each component that ``n_components="auto"`` must include."""
        return [str(key) if has_names(self.seeds) else None for key in by_topic(self.seeds)]

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        require_words(self, space)
        n_lists = len(self._seed_lists(shape[1], feature_names).weights)
        if n_lists > shape[0]:
            raise ValueError(
                f"There are {n_lists} seed lists but n_components={shape[0]}. Raise n_components, "
                "or drop lists."
            )

    def _penalty(self, inputs: Inputs) -> Penalty:
        lists = self._seed_lists(inputs.components.shape[1], inputs.feature_names)
        return self._target_penalty(normalize(lists.weights), lists, len(inputs.components), 0.0)

    def _target_penalty(
        self, targets: Array, lists: SeedLists, n_topics: int, corpus: Array
    ) -> Penalty:
        """The cross-entropy from ``targets`` to the first topics, plus a term for banned words."""
        bans = np.tile(lists.banned[-1], (n_topics, 1))
        bans[: len(targets)] += lists.banned[:-1]
        targets = normalize(targets * (bans[: len(targets)] == 0))

        def entropy(A: Array) -> Array:
            return -anp.sum(targets * anp.log(take_slices(A, np.s_[: len(targets), :]) + 1e-100))

        pull = Penalty(
            entropy,
            # Subtract the corpus's cross-entropy, or a single list would match the broadest topic.
            match_cost=lambda A: (corpus - targets) @ np.log(A + 1e-100).T,
            component_names=list(map(str, lists.keys)) if has_names(self.seeds) else None,
            target=targets,
        )
        if not bans.any():
            return pull
        ban = Penalty(lambda A: anp.sum(bans * A), match_cost=pull.match_cost)
        return replace(
            pull,
            value=lambda A: entropy(A) + _BAN_WEIGHT * ban.value(A),
            target=None,
            parts=[(1.0, pull), (1.0, ban)],
        )

    def _warn_of_unused(self, lists: SeedLists, totals: Array, context: Context) -> None:
        """Warn of words that are unknown or in no row. Raise if a list has no other seed."""
        names = context.feature_names
        if lists.unknown:
            unknown = Columns(len(totals), names, "SeedWords").describe(lists.unknown)
            context.warn(f"SeedWords skipped words that are not in the vocabulary: {unknown}.")
        labels = np.arange(len(totals)) if names is None else names
        for key, seeds in zip(lists.keys, lists.weights, strict=True):
            absent = format_names(labels[(seeds > 0) & (totals == 0)].tolist())
            if seeds @ totals == 0 and not context.is_partial:
                raise ValueError(
                    f"The seed list of topic {key!r} has no known word: {absent} are in no row. "
                    "Give it a word that the rows use, or drop the list."
                )
            if absent:
                context.warn(f"Seeds of topic {key!r} are in no row, and steer nothing: {absent}.")

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        plain, names = context.components, context.feature_names
        self.check_before_fit(plain.shape, names, context.space)
        lists, totals = self._seed_lists(plain.shape[1], names), context.sum_rows(column_totals)
        self._warn_of_unused(lists, totals, context)
        seeds, corpus = lists.weights, normalize(totals + 0.5)
        spread, shares, members = spread_seeds(seeds, lists.phrases, totals, context)
        influence = seed_influence(context)
        # Match each list to a plain topic by its expanded distribution and by the seeds themselves,
        # since a rare topic's seeds may occur mostly in other topics' documents.
        signature = influence * (spread - corpus) + (1 - influence) * seeds
        matched = plain[assign(-signature @ np.log(plain + 0.01 * corpus).T)[: len(seeds)]]
        # No seed may be less probable in its target than in the matched plain topic.
        spread = _with_floors(spread, matched * (seeds > 0))
        # Each list's _MIN_TARGET_TOKENS are distributed like its matched plain topic, if that is
        # already about the seeds, and otherwise like the expanded list. They are the whole prior
        # when the data identify the topics (influence = 0).
        guess = np.where(found_themes(seeds, matched, corpus)[:, None], matched, spread)
        tokens = _TARGET_WEIGHT_FACTOR * influence * shares * totals.sum()
        counts = tokens[:, None] * spread + _MIN_TARGET_TOKENS * (guess + _SEED_BOOST * seeds)
        penalty = self._target_penalty(counts, lists, len(plain), corpus)
        (_, pull), *bans = penalty.terms()
        pull = replace(
            pull,
            target_weight=counts.sum(axis=1) * context.n_samples / totals.sum(),
            members=members,
            review=partial(review, lists.keys, seeds * (totals > 0)),
        )
        bans = [(1.0, replace(ban, auto_lam=_BAN_WEIGHT * context.unit(ban))) for _, ban in bans]
        return replace(penalty, parts=[(1.0, pull), *bans]) if bans else pull


class SeedLists(NamedTuple):
    """The arguments ``seeds`` and ``banned``, as weights on the D columns."""

    keys: list[Any]  # each list's name, or its number
    weights: Array  # (n_lists, D)
    banned: Array  # (n_lists + 1, D); the last row is for every topic
    unknown: list[str]
    phrases: list[Phrase]  # seeds of several words; each word is also in ``weights``


def _weighted_words(words: Any, label: str) -> list[tuple[Any, float]]:
    """A list or mapping of words, as (word, weight) pairs. ``label`` names it in errors."""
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
    # Skip missing values, with which a data frame pads its shorter lists.
    return [(word, 1.0) for word in words if not is_missing(word)]


def has_names(seeds: Any) -> bool:
    """Whether the seed lists have names, as in a mapping or a data frame."""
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
    """A word list after the vectorizer's analyzer. A phrase of several terms becomes a tuple."""
    pairs = _weighted_words(words, label)
    terms: dict[Any, float] = {}
    for word, weight in pairs:
        found = isinstance(word, str) and "*" not in word and analyze(word)
        term = (found[0] if len(found) == 1 else tuple(found)) if found else word
        terms[term] = max(terms.get(term, 0), weight)
    return words if terms == dict(pairs) else terms


def _wildcard_columns(word: Any, names: Array | None) -> list[int]:
    """The columns that a pattern matches, ignoring case. A star stays within one word."""
    if names is None or "*" not in word:
        return []
    pattern = re.compile(r"\S*".join(map(re.escape, re.split(r"\*+", word))), re.IGNORECASE)
    return [column for column, name in enumerate(names) if pattern.fullmatch(name)]


def _bans_by_list(banned: Any, keys: list[Any]) -> dict[int, Any]:
    """The banned words by the index of their seed list. Index ``len(keys)`` means all topics."""
    if not isinstance(banned, Mapping):
        return {} if banned is None else {len(keys): banned}
    places = {key: place for each in (range(len(keys)), keys) for place, key in enumerate(each)}
    if unknown := [key for key in banned if key not in places]:
        raise ValueError(f"banned refers to {unknown}, but the seeded topics are {keys}.")
    return {places[key]: words for key, words in banned.items()}


def _each_term(pairs: Any) -> list[tuple[Any, float]]:
    """Flatten (word or phrase, weight) pairs. The terms of a phrase share its weight equally."""
    phrases = ((word if isinstance(word, tuple) else (word,), weight) for word, weight in pairs)
    return [(term, weight / len(terms)) for terms, weight in phrases for term in terms]


def read_lists(seeds: Any, banned: Any, n_features: int, names: Array | None) -> SeedLists:
    topics, columns = by_topic(seeds), Columns(n_features, names, "SeedWords")

    def read(words: Any, label: str) -> tuple[Array, Array, list[str]]:
        """The weights of exact matches, those of wildcard matches, and the unknown words."""
        named, matched, unknown = np.zeros(n_features), np.zeros(n_features), []
        for word, weight in _each_term(_weighted_words(words, label)):
            if (column := columns.find(word)) is not None:
                named[column] = max(weight, named[column])
            elif found := _wildcard_columns(word, names):
                matched[found] = weight
            else:
                unknown.append(word)
        return named, matched, unknown

    bans, weights = np.zeros((len(topics) + 1, n_features)), np.zeros((len(topics), n_features))
    skipped, skipped_bans = [], []
    for place, words in _bans_by_list(banned, list(topics)).items():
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
    phrases = [
        Phrase(place, np.array(found), weight)
        for place, words in enumerate(topics.values())
        for word, weight in _weighted_words(words, "seeds")
        if isinstance(word, tuple) and None not in (found := [*map(columns.find, word)])
    ]
    unknown = list(dict.fromkeys(skipped + skipped_bans))
    return SeedLists(list(topics), weights, bans, unknown, phrases)


def columns_of_words(words: Any, n_features: int, names: Array | None) -> tuple[Array, list[str]]:
    """Which columns the words, patterns or positions stand for, and the words that are unknown."""
    columns, found, unknown = Columns(n_features, names, "ban"), np.zeros(n_features, bool), []
    for word, _ in _each_term((word, 1.0) for word in words):
        column = columns.find(word)
        places = _wildcard_columns(word, names) if column is None else [column]
        found[places] = True
        unknown += [word] * (not places)
    return found, unknown
