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
from rtdm_sklearn.inspection import local_dependence

from .datasets import load_answers
from .isolation import added_memory, isolated
from .report import Report, Row, main, timed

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


def _rivals_row(data: Path, name: str, n_classes: int) -> Row:
    splits = [split(data, name, seed) for seed in _SEEDS]
    own = np.array([ours(rows, n_classes) for rows in splits])
    peer = np.array([stepmix(rows, n_classes, seed) for seed, rows in enumerate(splits)])
    fitted = ~np.isnan(peer[:, 0])
    lead = np.median((own - peer)[fitted, 0]) if fitted.any() else None
    return {
        "table": f"{name}, K={n_classes}",
        "failed fits: ours, StepMix": f"{np.isnan(own[:, 0]).sum()}, {np.sum(~fitted)}",
        "nats a row above StepMix": "-" if lead is None else f"{lead:+.2f}",
        "Rand": f"{own[:, 1].mean():.3f}",
        "Rand, StepMix": "-" if lead is None else f"{peer[fitted, 1].mean():.3f}",
        "Rand, quintiles": f"{np.mean([on_quintiles(rows, n_classes) for rows in splits]):.3f}",
        "times sooner": f"{np.median(peer[:, 2] / own[:, 2]):.0f}",
    }


def rivals(report: Report) -> None:
    cases = [(report.data, name, size + more) for name, size in TABLES.items() for more in (0, 2)]
    report.table("mixed_tables", report.each(_rivals_row, cases))


def planted(seed: int, n_rows: int, dependence: float = 0.0) -> tuple[pd.DataFrame, np.ndarray]:
    """Three classes, with a tenth of the cells blank. In a share of the rows, q1 copies q0."""
    random = np.random.default_rng([seed, 26])
    classes = random.integers(3, size=n_rows)
    table = {
        "height": random.normal(160 + 12 * classes, 6),
        "income": random.lognormal(10 + 0.8 * (classes == 1), 0.7),
        "spent": random.exponential(50, n_rows) * (random.random(n_rows) < 0.2 + 0.3 * classes),
        "visits": random.poisson(0.5 + (classes == 0) * 2).astype(float),
    }
    for j in range(5):
        answers = np.where(random.random(n_rows) < 0.55, classes, random.integers(3, size=n_rows))
        table[f"q{j}"] = np.array(["no", "maybe", "yes"])[(answers + j) % 3]
    table["q1"] = np.where(random.random(n_rows) < dependence, table["q0"], table["q1"])
    return pd.DataFrame(table).mask(random.random((n_rows, len(table))) < 0.1), classes


def _flags(seed: int) -> list[float]:
    table = planted(seed, 600, dependence=0.3)[0]
    found = local_dependence(Classes(3).fit(table), table)
    is_planted = (found["column"] == "q0") & (found["other"] == "q1")
    return [found["flagged"][own].mean() for own in (is_planted, ~is_planted)]


def dependence(report: Report) -> None:
    found, false = np.mean(report.each(_flags, [(seed,) for seed in range(60)]), axis=0)
    row = {"planted pair flagged": f"{found:.0%}", "other pairs flagged": f"{false:.1%}"}
    report.table("dependence", [row], keep=False)


def _growth_row(n_rows: int) -> Row:
    table = planted(0, n_rows)[0]
    (_, seconds), memory = added_memory(lambda: timed(lambda: Classes(3).fit(table)))
    return {"rows": n_rows, "seconds": f"{seconds:.1f}", "added MB": f"{memory:.0f}"}


def growth(report: Report) -> None:
    report.table("mixed_growth", [isolated(_growth_row, n) for n in (50_000, 200_000)], keep=False)


PARTS = {"rivals": rivals, "dependence": dependence, "growth": growth}

if __name__ == "__main__":
    main(__doc__, PARTS)
