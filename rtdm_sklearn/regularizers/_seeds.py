"""Topics named and steered by a few words each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from .._core.arrays import Array, normalize
from .._core.penalty import Context, Penalty
from .._core.spaces import Space
from .._core.traced import section
from .._input.arguments import check_real
from ._base import Inputs, SimpleRegularizer, require_simplex
from ._names import Columns
from ._spreading import spread_seeds

# Tuned on planted topics: a banned word's mass costs this many times what a typical word's earns.
_BAN = 5.0
# Tuned on newsgroups and bbc_news.
_UNITS = 20


class _Lists(NamedTuple):
    weights: Array  # (n_lists, D)
    banned: Array  # (n_lists + 1, D); the last row is for every topic
    skipped: str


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
    return [(word, 1.0) for word in words]


class SeedWords(SimpleRegularizer):
    """Steer topics with a few words each. Topic ``i`` belongs to list ``i``.

    Rewarding the seeds' own probability would only paste them onto unchanged topics. So each list
    is spread over the documents that contain its words, and the penalty is the cross-entropy from
    that spread to the topic. Seeds work best with ``n_pseudo=1.0`` and ``refine_iter=10``.

    Parameters
    ----------
    seeds : list of lists, or mapping from topic name to list
        Words (or column positions) for some or all topics. A mapping from words to positive
        weights may stand for any list, and a word may be in several. Unknown words are skipped
        with a warning.
    banned : list, or mapping from topic name or number to list, optional
        Words to push down: in every topic, or in the given seeded topics. To remove a word
        altogether, make it a stop word.
    """

    def __init__(self, seeds: Any, *, banned: Any = None) -> None:
        self.seeds = seeds
        self.banned = banned

    def _topics(self) -> dict[Any, Any]:
        if isinstance(self.seeds, str) or not hasattr(self.seeds, "__len__") or not len(self.seeds):
            raise ValueError(
                "seeds must be a list of word lists, or a mapping from topic names to word lists; "
                f"got {self.seeds!r}."
            )
        return dict(self.seeds.items() if hasattr(self.seeds, "items") else enumerate(self.seeds))

    def _bans(self, topics: list[Any]) -> dict[int, Any]:
        if not isinstance(self.banned, Mapping):
            return {} if self.banned is None else {len(topics): self.banned}
        places = {
            key: place for keys in (range(len(topics)), topics) for place, key in enumerate(keys)
        }
        if unknown := [key for key in self.banned if key not in places]:
            raise ValueError(f"banned refers to {unknown}, but the seeded topics are {topics}.")
        return {places[key]: words for key, words in self.banned.items()}

    def _lists(self, n_features: int, names: Array | None, explain: bool = False) -> _Lists:
        topics, columns = self._topics(), Columns(n_features, names, "SeedWords")
        unknown: list[str] = []

        def row(words: Any, label: str) -> Array:
            weights = np.zeros(n_features)
            for word, weight in _weighted_words(words, label):
                column = columns.find(word)
                if column is None:
                    unknown.append(word)
                else:
                    weights[column] = weight
            return weights

        weights, banned = (
            np.zeros((len(topics), n_features)),
            np.zeros((len(topics) + 1, n_features)),
        )
        for place, (topic, words) in enumerate(topics.items()):
            n_before = len(unknown)
            weights[place] = row(words, f"topic {topic!r}")
            if not weights[place].any():
                raise ValueError(
                    f"The seed list of topic {topic!r} has no known word: "
                    f"{columns.describe(unknown[n_before:]) or 'it is empty'}. Give it a word from "
                    "the vocabulary, or drop the list."
                )
        for place, words in self._bans(list(topics)).items():
            banned[place] = row(words, "banned")
        if (weights * (banned[:-1] + banned[-1])).any():
            raise ValueError(
                "A word is both a seed of a topic and banned from it. Drop one of them."
            )
        skipped = columns.describe(list(dict.fromkeys(unknown))) if explain and unknown else ""
        return _Lists(normalize(weights), banned, skipped)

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
        weights, banned, skipped = self._lists(
            inputs.components.shape[1], inputs.feature_names, explain=True
        )
        if skipped:
            inputs.warn(f"SeedWords skipped words that are not in the vocabulary: {skipped}.")
        targets, corpus = weights, 0.0
        if inputs.sum_rows is not None:
            targets, corpus = spread_seeds(weights, inputs.sum_rows, len(inputs.components))
        targets = normalize(targets * (banned[:-1] + banned[-1] == 0))
        bans = np.tile(banned[-1], (len(inputs.components), 1))
        bans[: len(targets)] += banned[:-1]

        def value(A: Array) -> Array:
            entropy = -anp.sum(targets * anp.log(section(A, np.s_[: len(targets), :]) + 1e-100))
            return entropy + _BAN * anp.sum(bans * A) if bans.any() else entropy

        named = hasattr(self.seeds, "items")
        return Penalty(
            value,
            # Against the corpus, or a lone list would claim whichever topic is broadest.
            match_cost=lambda A: (corpus - targets) @ np.log(A + 1e-100).T,
            component_names=[str(name) for name in self._topics()] if named else None,
        )

    def _auto_lam(self, context: Context, penalty: Penalty) -> float:
        return _UNITS * context.unit(penalty)
