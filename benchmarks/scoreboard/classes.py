"""Latent classes: no prior, small tables, earlier models and labels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from rtdm_sklearn import RegularizedTensorLatentClass as LC
from rtdm_sklearn.regularizers import Labels, Transfer

from ..datasets import load_answers
from ..tables import few_labels
from .case import NATS, RAND, Case, both, convergence, named_by, weight_drift

_CLASSES = {"house_votes": 2, "election": 3, "soybean": 19, "crowd_dog": 4, "crowd_rte": 2}
_answers = cache(load_answers)


def shuffled(data: Path, name: str, seed: int) -> tuple[Any, np.ndarray]:
    table, labels = _answers(data, name)
    rows = np.random.default_rng(seed).permutation(len(table))
    return table.iloc[rows], np.unique(labels, return_inverse=True)[1][rows]


def nats_an_answer(model: LC, test: Any) -> float:
    """For each answer that the model knows."""
    return model.score(test) * len(test) / model.encode(test).rows.sum()


def likelihood(name: str, size: int, data: Path, seed: int) -> list[float]:
    table = shuffled(data, name, seed)[0]
    train, test = table[:size], table[300:]
    return [
        nats_an_answer(fit, test) for fit in (*both(LC(_CLASSES[name]), train), LC(1).fit(train))
    ]


def _rand(X: Any, classes: np.ndarray, size: int) -> list[float]:
    fits = *both(LC(size), X), LC(size, category_prior=1).fit(X)
    return [adjusted_rand_score(classes, fit.predict(X)) for fit in fits]


def agreement(name: str, size: int | None, data: Path, seed: int) -> list[float]:
    table, classes = shuffled(data, name, seed)
    return _rand(table[:size], classes[:size], _CLASSES[name])


def small_table(seed: int, n_rows: int = 60) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    profiles, classes = random.dirichlet([1] * 5, (3, 5)), random.choice(3, n_rows)
    return (random.random((n_rows, 5, 1)) > profiles.cumsum(2)[classes]).sum(2), classes


def _planted(size: int, data: Path, seed: int) -> list[float]:
    tables = (small_table(own, size) for own in range(4 * seed, 4 * seed + 4))
    return np.mean([_rand(*table, 3) for table in tables], axis=0)


def transfer(name: str, size: int, data: Path, seed: int) -> list[float]:
    table = shuffled(data, name, seed)[0]
    categories = [np.sort(column.dropna().unique()).tolist() for _, column in table.items()]
    other, test = np.array_split(np.arange(200, len(table)), 2)
    prior = LC(_CLASSES[name], categories=categories).fit(table.iloc[other[:300]])
    model = LC(_CLASSES[name], categories=categories, regularizer=Transfer(prior))
    return [nats_an_answer(fit, table.iloc[test]) for fit in (*both(model, table[:size]), prior)]


def labelled(name: str, data: Path, seed: int) -> list[float]:
    table, classes = shuffled(data, name, seed)
    size, y = _CLASSES[name], few_labels(classes, 3)
    free = LC(size).fit_predict(table)
    found = [fit.predict(table) for fit in both(LC(size, regularizer=Labels()), table, y)]
    found.append(named_by(classes, free, size)[free])
    return [np.mean((each == classes)[y < 0]) for each in found]


def _drift(name: str, size: int, data: Path, seed: int) -> list[float]:
    table = shuffled(data, name, seed)[0]
    return weight_drift(LC(size), table[: len(table) * 9 // 10])


def cases() -> Iterator[Case]:
    rand, fixed = "adjusted Rand index", "category_prior=1"
    for name, size in product(list(_CLASSES)[:4], (50, 300)):
        title, trial = f"classes: {name}, {size} rows", partial(likelihood, name, size)
        yield Case(title, "nats an answer", "column frequencies", trial, NATS, NATS)
    for name, size in product([name for name in _CLASSES if name != "election"], (50, None)):
        title = f"classes: {name}, {size or 'all'} rows"
        yield Case(title, rand, fixed, partial(agreement, name, size), RAND, RAND)
    for size in (60, 200):
        title = f"classes: planted, {size} rows"
        yield Case(title, rand, fixed, partial(_planted, size), RAND, RAND)
    for name, size in product(list(_CLASSES)[:4], (50, 200)):
        title, trial = f"classes: same source, {name}, {size} rows", partial(transfer, name, size)
        yield Case(title, "nats an answer", "the prior alone", trial, NATS, 0.01)
    for name in ("house_votes", "soybean", "crowd_dog", "crowd_rte"):
        trial = partial(labelled, name)
        yield Case(f"classes: labels, {name}", "accuracy", "no labels", trial, RAND, 0.0)
    for name, size in (("election", 3), ("election", 8), ("soybean", 19)):
        yield convergence(f"{name}, K={size}", partial(_drift, name, size))
