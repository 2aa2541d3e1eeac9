"""The topics after an edit. Those that it does not name stay exactly as they are."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._data.rows import Block
from .._linalg.arrays import (
    Array,
    Sparse,
    normalize,
    per_entry,
    row_dots,
    row_view,
    sparse_chunks,
    with_values,
)
from ..exceptions import DataWarning, IdentifiabilityWarning, RTDMWarning
from ..regularizers._seeds import SeedWords
from ..regularizers._sum import Sum
from ..regularizers._transfer import Transfer
from .request import Request

# Fixed: a banned word keeps this share of the least probability in its topic; and two halves
# with a higher cosine than this are warned of.
_BANNED = 1e-3
_ALIKE = 0.9


class Topic(NamedTuple):
    words: Array
    weight: float
    name: str | None


def plain_copy(estimator: Any, n_components: int) -> Any:
    """Unfitted, with no prior."""
    defaults = {"regularizer": None, "n_pseudo": "auto", "lam": "auto", "strength": 1.0}
    return clone(estimator).set_params(n_components=n_components, refine_iter=0, **defaults)


def _halves(estimator: Any, counts: Sparse, shares: Array, k: int) -> list[tuple[Array, float]]:
    """Two topics, fitted to the tokens that topic ``k`` explains."""
    by_word, chances = np.ascontiguousarray(estimator.components_.T), []
    for part in sparse_chunks(counts.indptr, 1 << 16):
        piece = row_view(counts, part)
        own, words = per_entry(piece, shares[part]), by_word[piece.indices]
        chances.append(own[:, k] * words[:, k] / row_dots(own, words)[:, 0])
    # Rounded at random, since fractions of counts would be scaled up.
    tokens = counts.data * np.concatenate(chances)
    tokens = np.floor(tokens + np.random.default_rng(0).random(len(tokens)))
    if tokens.sum() < 2:
        raise ValueError(f"Topic {k} holds no tokens of X, so it cannot be split. Drop it.")
    model = plain_copy(estimator, 2).set_params(refine_iter="auto", feature_names=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RTDMWarning)  # of rows that the user never gave
        first, second = model.fit(with_values(counts, tokens)).components_
    if first @ second > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second):
        message = f"The halves of topic {k} are nearly alike: X shows no two themes in it."
        warnings.warn(message, IdentifiabilityWarning, stacklevel=4)
    return list(zip((first, second), estimator.weights_[k] * model.weights_, strict=True))


def _added(
    estimator: Any, counts: Sparse, topics: list[Topic], seeds: SeedWords, words: Array
) -> list[Topic]:
    both = Sum([("old", Transfer(np.array([topic.words for topic in topics]))), ("new", seeds)])
    model = plain_copy(estimator, len(topics) + len(seeds.seeds))
    with warnings.catch_warnings():
        for category in (DataWarning, IdentifiabilityWarning):  # the old fit has raised those
            warnings.simplefilter("ignore", category)
        model.set_params(regularizer=both, refine_iter="auto", feature_names=words).fit(counts)
    places = enumerate(seeds.seeds, len(topics))
    return [Topic(model.components_[k], model.weights_[k], name) for k, name in places]


def _without(words: Array, columns: Sequence[Array]) -> Array:
    words = words.copy()
    for banned in columns:
        words[banned] = _BANNED * words.min()
    return normalize(words) if len(columns) else words


def edited(
    estimator: Any, counts: Sparse, request: Request, names: list, words: Array
) -> list[Topic]:
    """A merged topic takes its first member's place. Second halves and added topics go last."""
    components, weights = estimator.components_, estimator.weights_
    groups = {group[0]: group for group in request.merge}
    gone = {*request.drop, *(k for group in request.merge for k in group[1:])}
    shares = (
        estimator._by_rows("posterior")(Block(counts, np.ones(counts.shape[0])))
        if request.split
        else None
    )
    topics, seconds = list[Topic](), list[Topic]()
    for k in (k for k in range(len(weights)) if k not in gone):
        group = groups.get(k, [k])
        bans = [request.ban[member] for member in group if member in request.ban]
        renamed = [request.rename[member] for member in group if member in request.rename]
        name = next(filter(None, [*renamed, *(names[member] for member in group)]), None)
        if k not in request.split:
            own = (
                components[k] if len(group) == 1 else normalize(weights[group] @ components[group])
            )
            topics.append(Topic(_without(own, bans), weights[group].sum(), name))
            continue
        for half, (own, weight) in enumerate(_halves(estimator, counts, shares, k)):
            topic = Topic(_without(own, bans), weight, name and f"{name} {half + 1}")
            (seconds if half else topics).append(topic)
    topics += seconds
    return topics + (_added(estimator, counts, topics, request.add, words) if request.add else [])
