"""Latent classes on tables of numbers and categories: rivals, dependent columns and growth."""

from __future__ import annotations

import warnings
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

from rtdm_sklearn import RegularizedTensorLatentClass as Classes

from .datasets import load_answers

TABLES = {"penguins": 3, "heart_cleveland": 2, "horse_colic": 2}
_SEEDS = range(5)
# An answer that a model rules out, or has never seen, gets this probability.
_FLOOR = 1e-4


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    labels: np.ndarray  # of the held-out rows
    steps: pd.Series  # the interval to which each numeric column is recorded


def split(data: Path, name: str, seed: int) -> Split:
    table, labels = load_answers(data, name)
    steps = table.select_dtypes("number").apply(lambda own: np.diff(np.unique(own.dropna())).min())
    order = np.random.default_rng(seed).permutation(len(table))
    train, test = np.split(order, [len(table) * 2 // 3])
    return Split(table.iloc[train], table.iloc[test], labels[test], steps)


def our_nats(model: Classes, test: pd.DataFrame, steps: pd.Series) -> float:
    """Each number's density is integrated over its recording interval, class by class."""
    logs = np.tile(np.log(model.weights_), (len(test), 1))
    ends = np.cumsum([len(values) for values in model.categories_])
    parts = np.split(model.components_, ends[:-1], axis=1)
    for name, values, shares in zip(model.columns_, model.categories_, parts, strict=True):
        seen = test[name].notna().to_numpy()
        cells = test[name][seen].to_numpy()
        if name in model.bins_:
            bins = model._layout.bins[name]
            points = cells[:, None] + steps[name] * (np.arange(40) - 19.5) / 40
            densities = shares[:, bins.places(points)] * np.exp(bins.log_densities(points))
            chances = densities.mean(axis=2).T * steps[name]
        else:
            places = pd.Index(values).get_indexer(cells)
            chances = np.where(places[:, None] < 0, _FLOOR, shares.T[places])
        logs[seen] += np.log(chances)
    return float(logsumexp(logs, axis=1).mean())


def ours(rows: Split, n_classes: int) -> list[float]:
    """Held-out nats a row, the adjusted Rand index, and seconds."""
    start = process_time()
    model = Classes(n_classes).fit(rows.train)
    seconds = process_time() - start
    rand = adjusted_rand_score(rows.labels, model.predict(rows.test))
    return [our_nats(model, rows.test, rows.steps), rand, seconds]


def on_quintiles(rows: Split, n_classes: int) -> float:
    train, test = rows.train.copy(), rows.test.copy()
    for name in rows.steps.index:
        edges = np.unique(train[name].quantile([0.2, 0.4, 0.6, 0.8]))
        for part in (train, test):
            part[name] = pd.cut(part[name], np.r_[-np.inf, edges, np.inf], labels=False)
    return adjusted_rand_score(rows.labels, Classes(n_classes).fit(train).predict(test))


def stepmix(rows: Split, n_classes: int, seed: int) -> list[float]:
    """As `ours`, with a Gaussian for each numeric column. A failed fit gives NaN."""
    from stepmix import StepMix

    numeric = list(rows.steps.index)
    known = {
        n: pd.Index(own.dropna().unique()) for n, own in rows.train.items() if n not in numeric
    }

    def coded(part: pd.DataFrame) -> np.ndarray:
        codes = np.array([values.get_indexer(part[name]) for name, values in known.items()]).T
        return np.c_[part[numeric], np.where(codes < 0, np.nan, codes)]

    measurement = {
        "numbers": {"model": "gaussian_diag_nan", "n_columns": len(numeric)},
        "categories": {"model": "categorical_nan", "n_columns": len(known)},
    }
    peer = StepMix(n_classes, measurement=measurement, n_init=10, random_state=seed, progress_bar=0)
    test, start = coded(rows.test), process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer.fit(coded(rows.train))
        seconds, found = process_time() - start, peer.get_parameters()
        if not np.isfinite(peer.score(test)):
            return [np.nan, np.nan, seconds]
    curves, answers = (found["measurement"][part] for part in measurement)
    gaps = np.abs(test[:, None, : len(numeric)] - curves["means"])
    half, deviations = rows.steps.to_numpy() / 2, np.sqrt(curves["covariances"])
    chances = norm.sf(gaps - half, 0, deviations) - norm.sf(gaps + half, 0, deviations)
    logs = np.log(found["weights"]) + np.nansum(np.log(chances + 1e-300), axis=2)
    shares = answers["pis"].reshape(n_classes, len(known), -1)
    for j, (name, codes) in enumerate(zip(known, test[:, len(numeric) :].T, strict=True)):
        seen = ~np.isnan(codes)
        logs[seen] += np.log(np.maximum(shares[:, j, codes[seen].astype(int)].T, _FLOOR))
        logs[~seen & rows.test[name].notna().to_numpy()] += np.log(_FLOOR)
    rand = adjusted_rand_score(rows.labels, peer.predict(test))
    return [float(logsumexp(logs, axis=1).mean()), rand, seconds]
