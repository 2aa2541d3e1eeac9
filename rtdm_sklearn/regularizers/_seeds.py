"""Topics named and steered by a few words each."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from .._linalg.arrays import Array, normalize, ratio
from .._linalg.autodiff import section
from .._protocol.parameters import assign
from .._protocol.penalty import Context, Penalty
from .._protocol.spaces import Space
from ._base import Inputs, SimpleRegularizer, column_totals, require_simplex
from ._names import Columns, listed
from ._seed_lists import SeedLists, analyzed, by_topic, has_names, read_lists
from ._seed_review import found_themes, review, seed_influence
from ._spreading import spread_seeds

# Tuned on planted topics: a banned word's mass costs this many times what a typical word's earns,
# and gets this many units of its own.
_BAN = 5.0
_BAN_UNITS = 11
# Tuned on newsgroups and bbc_news: a spread weighs this many times the tokens that it came from.
_HOLD = 20.0
# Fixed: however well the data identify the topics, a list is worth this many tokens of its topic,
# in which the seeds gain this probability.
_LEAST_TOKENS = 10.0
_BOOST = 0.03


def _no_less(topics: Array, floors: Array) -> Array:
    """No seed may end up less likely than it was without its list."""
    kept = np.where(floors > 0, np.maximum(topics, floors), 0)
    others, rest = topics * (floors == 0), np.maximum(1 - kept.sum(axis=1), 1e-3)
    return normalize(kept + others * ratio(rest, others.sum(axis=1))[:, None])


class SeedWords(SimpleRegularizer):
    """Steer topics with a few words each. Topic ``i`` belongs to list ``i``.

    Rewarding the seeds' own probability would only paste them onto unchanged topics. So each list
    is spread over the documents that contain its words, and the penalty is the cross-entropy from
    that spread to the topic. Where the data identify the topics by themselves, seeds only name
    them. The fit warns of a theme that it did not find, and
    `~rtdm_sklearn.inspection.seed_summary` shows how each list fared.

    Parameters
    ----------
    seeds : list of lists, or mapping from topic name to list
        Words (or column positions) for some or all topics. A mapping from words to positive
        weights may stand for any list, and a word may be in several. A star stands for any
        letters, as in "elect*". In a `~rtdm_sklearn.TextTopicModel`, words and phrases go through
        the vectorizer's analyzer. Words that are unknown, or in no row, get a warning; a list
        of nothing else is an error.
    banned : list, or mapping from topic name or number to list, optional
        Words to push down: in every topic, or in the given seeded topics. To remove a word
        altogether, make it a stop word.
    """

    def __init__(self, seeds: Any, *, banned: Any = None) -> None:
        self.seeds = seeds
        self.banned = banned

    def _lists(self, n_features: int, names: Array | None) -> SeedLists:
        return read_lists(self.seeds, self.banned, n_features, names)

    def for_text(self, analyze: Callable[[str], Sequence[str]]) -> SeedWords:
        """A copy in a vectorizer's terms. `~rtdm_sklearn.TextTopicModel` calls this."""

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

    def check_before_fit(
        self, shape: tuple[int, int], feature_names: Array | None, space: Space
    ) -> None:
        require_simplex(self, space)
        n_lists = len(self._lists(shape[1], feature_names).weights)
        if n_lists > shape[0]:
            raise ValueError(
                f"There are {n_lists} seed lists but n_components={shape[0]}. Raise n_components, "
                "or drop lists."
            )

    def _penalty(self, inputs: Inputs) -> Penalty:
        lists = self._lists(inputs.components.shape[1], inputs.feature_names)
        return self._pull(normalize(lists.weights), lists, len(inputs.components), 0.0)

    def _pull(self, targets: Array, lists: SeedLists, n_topics: int, corpus: Array) -> Penalty:
        """Cross-entropy from ``targets``, and the bans, as the penalty's two parts."""
        bans = np.tile(lists.banned[-1], (n_topics, 1))
        bans[: len(targets)] += lists.banned[:-1]
        targets = normalize(targets * (bans[: len(targets)] == 0))

        def entropy(A: Array) -> Array:
            return -anp.sum(targets * anp.log(section(A, np.s_[: len(targets), :]) + 1e-100))

        pull = Penalty(
            entropy,
            # Against the corpus, or a lone list would claim whichever topic is broadest.
            match_cost=lambda A: (corpus - targets) @ np.log(A + 1e-100).T,
            component_names=list(map(str, lists.keys)) if has_names(self.seeds) else None,
            target=targets,
        )
        if not bans.any():
            return pull
        ban = Penalty(lambda A: anp.sum(bans * A), match_cost=pull.match_cost)
        return replace(
            pull,
            value=lambda A: entropy(A) + _BAN * ban.value(A),
            target=None,
            parts=[(1.0, pull), (1.0, ban)],
        )

    def _warn_of_unused(self, lists: SeedLists, totals: Array, context: Context) -> None:
        names = context.feature_names
        if lists.unknown:
            unknown = Columns(len(totals), names, "SeedWords").describe(lists.unknown)
            context.warn(f"SeedWords skipped words that are not in the vocabulary: {unknown}.")
        labels = np.arange(len(totals)) if names is None else names
        for key, seeds in zip(lists.keys, lists.weights, strict=True):
            absent = listed(labels[(seeds > 0) & (totals == 0)].tolist())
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
        lists, totals = self._lists(plain.shape[1], names), context.sum_rows(column_totals)
        self._warn_of_unused(lists, totals, context)
        seeds, corpus = lists.weights, normalize(totals + 0.5)
        spread, shares, members = spread_seeds(seeds, totals, context)
        room = seed_influence(totals, context)
        # A rare topic's seeds may be mostly in other topics' documents, so they have a say too.
        signature = room * (spread - corpus) + (1 - room) * seeds
        matched = plain[assign(-signature @ np.log(plain + 0.01 * corpus).T)[: len(seeds)]]
        spread = _no_less(spread, matched * (seeds > 0))
        # If the data leave no choice, a plain topic that has the theme is the best guess at it.
        guess = np.where(found_themes(seeds, matched, corpus)[:, None], matched, spread)
        tokens = _HOLD * room * shares * totals.sum()
        counts = tokens[:, None] * spread + _LEAST_TOKENS * (guess + _BOOST * seeds)
        penalty = self._pull(counts, lists, len(plain), corpus)
        (_, pull), *bans = penalty.terms()
        pull = replace(
            pull,
            target_weight=counts.sum(axis=1) * context.n_samples / totals.sum(),
            members=members,
            review=partial(review, lists.keys, seeds * (totals > 0)),
        )
        bans = [(1.0, replace(ban, auto_lam=_BAN_UNITS * context.unit(ban))) for _, ban in bans]
        return replace(penalty, parts=[(1.0, pull), *bans]) if bans else pull
