"""Reading and checking the edits that a user asks for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._linalg.arrays import Array
from .._models.lda.text import analyzer
from .._unwrap import unwrap
from ..inspection._fitted import Fitted
from ..regularizers._seeds import SeedWords


class Request(NamedTuple):
    """Topics are numbered as in the old model."""

    rename: dict[int, str]
    merge: list[list[int]]
    split: list[int]
    drop: list[int]
    ban: dict[int, Array]  # the banned columns
    add: SeedWords | None

    @property
    def only_renames(self) -> bool:
        return not any(self[1:])


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _mapping(value: Any, name: str, example: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a mapping, as in {name}={example}; got {value!r}.")
    return value or {}


def _place(names: Array, topic: Any) -> int:
    if isinstance(topic, Integral) and not isinstance(topic, bool) and 0 <= int(topic) < len(names):
        return int(topic)
    if isinstance(topic, str) and topic in names:
        return list(names).index(topic)
    raise ValueError(
        f"There is no topic {topic!r}. Give a number from 0 to {len(names) - 1}, or one of "
        f"{names.tolist()}."
    )


def _seeds(model: Any, fitted: Fitted, lists: Mapping[Any, Any]) -> SeedWords:
    seeds, steps = (
        SeedWords(
            {
                key: words if isinstance(words, Mapping) else _several(words)
                for key, words in lists.items()
            }
        ),
        unwrap(model).steps,
    )
    return seeds.for_text(analyzer(steps[0], fitted.words)) if steps else seeds


def _banned(model: Any, fitted: Fitted, words: Any) -> Array:
    try:
        lists = _seeds(model, fitted, {"ban": words})._lists(len(fitted.words), fitted.words)
    except ValueError:
        lists = None
    if lists is None or lists.unknown:
        unknown = words if lists is None else lists.unknown
        raise ValueError(f"ban names words that are not in the vocabulary: {unknown!r}.")
    return np.flatnonzero(lists.weights[0])


def read_request(model: Any, fitted: Fitted, **asked: Any) -> Request:
    names = fitted.names
    groups = _several(asked["merge"])
    if groups and not all(len(_several(group)) > 1 for group in groups):
        raise ValueError(f"merge takes lists of two topics or more, as in [[3, 7]]; got {groups}.")
    bans = asked["ban"]
    if bans is not None and not isinstance(bans, Mapping):
        bans = dict.fromkeys(range(len(names)), _several(bans))
    renames = _mapping(asked["rename"], "rename", "{0: 'sport'}")
    added = _mapping(asked["add"], "add", "{'space': ['nasa', 'orbit']}")
    if not all(isinstance(name, str) and name for name in (*renames.values(), *added)):
        raise ValueError("The new names in rename and add must be strings, and not empty.")
    request = Request(
        rename={_place(names, topic): name for topic, name in renames.items()},
        merge=[[_place(names, topic) for topic in group] for group in groups],
        split=[_place(names, topic) for topic in _several(asked["split"])],
        drop=[_place(names, topic) for topic in _several(asked["drop"])],
        ban={_place(names, k): _banned(model, fitted, v) for k, v in (bans or {}).items()},
        add=_seeds(model, fitted, added) if added else None,
    )
    changed = [*(k for group in request.merge for k in group), *request.split, *request.drop]
    if twice := sorted({k for k in changed if changed.count(k) > 1}):
        raise ValueError(
            f"Topics {twice} are merged, split or dropped more than once. Make those edits in turn."
        )
    if len(request.drop) == len(names):
        raise ValueError("That would drop every topic. Keep at least one.")
    return request
