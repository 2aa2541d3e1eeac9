"""Making room, among the plain topics, for a theme that a target holds in place."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._core.arrays import Array, normalize, row_sums
from ..._core.parameters import Parameters
from ..._core.rows import Block
from .data import Corpus


def _member_tokens(members: Callable[[Array], Array], block: Block) -> Array:
    return block.weights * row_sums(block.values) @ members(block.values)


def rehoused(plain: Parameters, components: Array, held: Array) -> Array:
    """``components``, where a displaced plain topic has taken the place of one less needed.

    Without that, a narrow theme would inherit the documents of the broad topic that it replaced.
    """
    old, topics = plain.components, components.copy()
    free = (old == components).all(axis=1)
    for place in np.argsort(-held * plain.weights)[: np.count_nonzero(held)]:
        if not free.any():
            break
        rows = np.r_[place, np.flatnonzero(free)]
        logs = np.log(0.9 * topics + 0.1 * plain.weights @ old)
        divergences = np.sum(old[rows] * np.log(old[rows]), axis=1)[:, None] - old[rows] @ logs.T
        divergences[0, place] *= held[place]
        divergences[np.arange(1, len(rows)), rows[1:]] = np.inf
        spare = rows[np.argmin(plain.weights[rows] * divergences.min(axis=1))]
        if spare != place:
            topics[spare], free[spare] = old[place], False
    return topics


def narrowed(data: Corpus, target: Array, masses: Array, members: Callable) -> Array:
    """``target``, the mean of its ``members``, without the words that all documents use.

    Documents mix topics, and the other topics will supply those words. A small theme that kept
    them would draw in every document that those topics fit ill.
    """
    found = data.blocks.sum(partial(_member_tokens, members))
    tokens = np.r_[found, np.zeros(len(target) - len(found))] + 1
    sizes = np.minimum(tokens / data.tokens[0] * len(target), 1)
    lost = masses / (masses + tokens) * (1 - sizes**2)
    common = (1 + (target / data.mean) ** 4) ** -0.25
    return normalize(target * (1 - lost[:, None] * common))
