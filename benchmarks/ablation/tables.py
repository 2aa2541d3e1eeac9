"""The quick scoreboard's tasks for mixtures and latent classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as LC
from rtdm_sklearn.regularizers import GaussianPrior, Labels, Transfer

from .. import mixed_tables
from ..paper import gaussian_prior
from ..penalties import pairs
from ..planted import draw_means, draw_points, l2_error
from ..raw_tables import draw_raw
from ..scoreboard.classes import nats_an_answer, shuffled
from ..tables import few_labels, split_table
from .problem import NATS, ROW_NATS, SHARE, Problem, Task


def _rand(X: Any, truth: np.ndarray) -> Callable[[Any], float]:
    return lambda fit: adjusted_rand_score(truth, fit.predict(X))


def _raw(name: str, is_chosen: bool, data: Path, seed: int) -> Problem:
    X, y = draw_raw(data, name, seed)
    return Problem(GMM("auto" if is_chosen else len(set(y))), (X,), _rand(X, y))


def _shaped(name: str, size: int, shape: str, data: Path, seed: int) -> Problem:
    X, _, test, truth = split_table(data, name, seed, size)
    return Problem(GMM(truth.max() + 1, covariance_type=shape), (X,), _rand(test, truth))


def _planted(flaw: str, n_rows: int, n_features: int, data: Path, seed: int) -> Problem:
    """The score is minus the log of the error, so that a change is a share of the error."""
    means, random = (
        draw_means(seed, 4, n_features, 4 / n_features**0.5),
        np.random.default_rng(seed),
    )
    if flaw == "means in a line":
        means = np.outer(range(4), means[0])
    elif flaw == "a small far cluster":
        means[3] *= 10
    weights = [0.33, 0.33, 0.33, 0.01] if flaw == "a small far cluster" else None
    deviations = [0.5, 1, 1, 1.5] if flaw == "unequal variances" else 1.0
    X = draw_points(seed, means, n_rows, deviations, weights)[0]
    if flaw == "outliers":
        X[:10] = 30 * random.normal(size=(10, n_features))
    model = GMM(4, covariance_type="spherical")
    return Problem(model, (X,), lambda fit: -np.log(l2_error(means, fit.means_)))


def _gaussian_prior(data: Path, seed: int) -> Problem:
    means, X, _ = gaussian_prior.problem(seed)
    model = GMM(4, regularizer=GaussianPrior(), n_pseudo=50, lam=0.5, random_state=seed)
    return Problem(model, (X,), lambda fit: -np.log(l2_error(means, fit.means_)))


def _known_means(name: str, shape: str, data: Path, seed: int) -> Problem:
    X, _, test, truth = split_table(data, name, seed, 100)
    means = np.array([test[::2][truth[::2] == c][:20].mean(axis=0) for c in np.unique(truth)])
    model = GMM(len(means), covariance_type=shape, regularizer=Transfer(means), random_state=0)
    return Problem(model, (X,), _rand(test[1::2], truth[1::2]))


def _labelled(name: str, data: Path, seed: int) -> Problem:
    X, y = (each[:700] for each in draw_raw(data, name, seed))
    model = GMM(y.max() + 1, covariance_type="spherical" if X.shape[1] > 50 else "full")
    model.set_params(regularizer=Labels())
    return Problem(model, (X, few_labels(y, 3)), lambda fit: np.mean(fit.predict(X) == y))


def _penalty(pair: pairs.Pair, data: Path, seed: int) -> Problem:
    model, train, test = pair(data, seed)
    return Problem(model.set_params(random_state=0), (train,), lambda fit: fit.score(test))


def _classes(name: str, size: int, n_rows: int, data: Path, seed: int) -> Problem:
    table = shuffled(data, name, seed)[0]
    return Problem(LC(size), (table[:n_rows],), lambda fit: nats_an_answer(fit, table[n_rows:]))


def _agreement(name: str, size: int, n_rows: int, data: Path, seed: int) -> Problem:
    table, classes = (each[:n_rows] for each in shuffled(data, name, seed))
    return Problem(LC(size), (table,), _rand(table, classes))


def _mixed(name: str, data: Path, seed: int) -> Problem:
    train, test, _, steps = mixed_tables.split(data, name, seed)
    model = LC(mixed_tables.TABLES[name])
    return Problem(model, (train,), lambda fit: mixed_tables.our_nats(fit, test, steps))


def tasks() -> Iterator[Task]:
    for name in ("iris", "wine", "breast cancer", "penguins", "heart_cleveland", "house_votes"):
        yield Task(f"raw {name}", partial(_raw, name, False), SHARE)
    for name in ("wine", "penguins"):
        yield Task(f"raw {name}, K chosen", partial(_raw, name, True), SHARE)
    for case in [
        ("breast cancer", 379, "spherical"),
        ("digits", 400, "spherical"),
        ("pendigits", 2000, "spherical"),
        ("mnist5k", 3333, "spherical"),
        ("digits", 100, "full"),
        ("pendigits", 400, "full"),
    ]:
        yield (task := Task("{}, {} rows, {}".format(*case), partial(_shaped, *case), SHARE))
        if case[2] == "spherical":
            yield task.unrefined()
    for case in [
        ("clean", 8000, 10),
        ("clean", 1000, 100),
        ("unequal variances", 2000, 10),
        ("means in a line", 1000, 10),
        ("outliers", 1000, 10),
        ("a small far cluster", 1000, 10),
    ]:
        task = Task("planted spheres, {}, {} x {}".format(*case), partial(_planted, *case), SHARE)
        yield from (task, task.unrefined())
    yield Task("a Gaussian prior", _gaussian_prior, SHARE).unrefined()
    for case in [("wine", "full"), ("digits", "spherical"), ("pendigits", "spherical")]:
        yield Task("known means, {}, {}".format(*case), partial(_known_means, *case), SHARE)
    yield Task("known means, wine", partial(_known_means, "wine", "spherical"), SHARE).unrefined()
    for name in ("wine", "breast cancer", "digits", "pendigits"):
        yield Task(f"labels, raw {name}", partial(_labelled, name), SHARE)
    for name in ("smooth curves", "smooth topics", "election, ordered answers"):
        yield (task := Task(name, partial(_penalty, pairs.TUNING[name]), ROW_NATS))
        if name.startswith("smooth"):
            yield task.unrefined()
    for case in [("house_votes", 2, 50), ("election", 3, 300), ("election", 8, 1200)]:
        yield (task := Task("{}, K={}, {} rows".format(*case), partial(_classes, *case), NATS))
    yield Task("house_votes, K=2", partial(_classes, "house_votes", 2, 50), NATS).unrefined()
    yield Task("soybean, K=19, 300 rows", partial(_classes, "soybean", 19, 300), NATS)
    for case in [("soybean", 19, 50), ("soybean", 19, 600), ("crowd_dog", 4, 600)]:
        yield Task("{}, K={}, {} rows, agreement".format(*case), partial(_agreement, *case), SHARE)
    for name in mixed_tables.TABLES:
        yield Task(f"mixed {name}", partial(_mixed, name), ROW_NATS)
