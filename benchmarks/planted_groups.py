"""Real short texts, with groups that are planted on their classes."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .datasets import load_labels, load_texts

_OPENING = 25  # words


class Draw(NamedTuple):
    texts: list[str]
    classes: np.ndarray  # numbered from 0; the groups differ most in class 0
    groups: np.ndarray
    coins: np.ndarray  # groups that do not differ

    def difference(self) -> float:
        """In the share of class 0, between the groups."""
        own = self.classes == 0
        return float(own[self.groups == 1].mean() - own[self.groups == 0].mean())


@cache
def _openings(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    texts = [" ".join(text.split()[:_OPENING]) for text in load_texts(data, name)]
    return np.array(texts, dtype=object), load_labels(data, name)


def draw(data: Path, name: str, n_texts: int, n_classes: int, seed: int) -> Draw:
    """The groups differ by about 0.3 in their share of one class, which varies with the seed."""
    (texts, labels), random = _openings(data, name), np.random.default_rng([seed, 23])
    chosen = random.permutation(np.unique(labels))[:n_classes]
    rows = random.permutation(np.flatnonzero(np.isin(labels, chosen)))[:n_texts]
    classes = np.argmax(labels[rows, None] == chosen, axis=1)
    share = np.mean(classes == 0)
    # Each group gets half of the texts.
    chances = 0.5 + 0.3 / 4 * np.where(classes == 0, 1 / share, -1 / (1 - share))
    groups, coins = 1 * (random.random(len(rows)) < chances), random.integers(2, size=len(rows))
    return Draw(list(texts[rows]), classes, groups, coins)
