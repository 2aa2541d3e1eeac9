"""Gaussian mixtures with nothing set, on raw tables: agreement with known classes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from rtdm_sklearn import RegularizedTensorGMM as GMM

from . import mclust
from .raw_tables import HELD_OUT, TUNING, draw_raw, load_raw
from .report import Report, Row, committed_table, ignore_fit_warnings, main

_TABLES = TUNING + HELD_OUT
_DRAWS, _MCLUST_DRAWS = 5, 2


def _title(name: str) -> str:
    return name + " (kept out)" * (name in HELD_OUT)


def _listed(values: list[str]) -> str:
    return ", ".join(dict.fromkeys(values))


def _at_true_size(data: Path, name: str, seed: int) -> tuple[str, list[float]]:
    ignore_fit_warnings()
    X, y = draw_raw(data, name, seed)
    size = len(set(y))
    ours = GMM(size).fit(X)
    found = (
        ours.predict(X),
        GaussianMixture(size, random_state=seed).fit_predict(X),
        KMeans(size, n_init=10, random_state=seed).fit_predict(scale(X)),
    )
    return ours.covariance_type_, [adjusted_rand_score(y, each) for each in found]


def true_size(report: Report) -> None:
    titles, rows, means = ("ours", "GaussianMixture", "k-means, scaled"), [], []

    def row(title: str, shapes: str, values: np.ndarray) -> Row:
        cells = {key: f"{value:.3f}" for key, value in zip(titles, values, strict=True)}
        return {"table": title, "shape": shapes} | cells

    for name in _TABLES:
        found = report.each(_at_true_size, [(report.data, name, s) for s in range(_DRAWS)])
        means.append(np.mean([values for _, values in found], axis=0))
        rows.append(row(_title(name), _listed([shape for shape, _ in found]), means[-1]))
    rows.append(row("mean of those kept out", "", np.mean(means[len(TUNING) :], axis=0)))
    report.table("clusters", [*rows, row("mean of all", "", np.mean(means, axis=0))])


def _by_mclust(data: Path, name: str, seed: int) -> tuple[str, float]:
    X, y = draw_raw(data, name, seed)
    found = mclust.clusters(X)
    return ("-", np.nan) if found is None else (str(len(set(found))), adjusted_rand_score(y, found))


def run_mclust(report: Report) -> None:
    """mclust is slow, and no change to this package moves its results, so they are kept apart."""
    if not mclust.is_installed():
        print("mclust is skipped, because R or its package mclust is not installed.")
        return
    rows = []
    for name in _TABLES:
        cases = [(report.data, name, seed) for seed in range(_MCLUST_DRAWS)]
        sizes, values = zip(*report.each(_by_mclust, cases), strict=True)
        rand = f"{np.mean(values):.3f}".replace("nan", "-")
        rows.append({"table": _title(name), "mclust's K": _listed(list(sizes)), "mclust": rand})
    report.table("mclust", rows)


def _with_size_chosen(data: Path, name: str, seed: int) -> tuple[str, float]:
    ignore_fit_warnings()
    X, y = draw_raw(data, name, seed)
    ours = GMM("auto").fit(X)
    return f"{ours.n_components_} {ours.covariance_type_}", adjusted_rand_score(y, ours.predict(X))


def chosen_size(report: Report) -> None:
    rows, peers = [], {row["table"]: row for row in committed_table("mclust")}
    for name in _TABLES:
        cases = [(report.data, name, seed) for seed in range(_MCLUST_DRAWS)]
        choices, values = zip(*report.each(_with_size_chosen, cases), strict=True)
        row = {"table": _title(name), "classes": len(set(load_raw(report.data, name)[1]))}
        row |= {"our choice": _listed(list(choices)), "ours": f"{np.mean(values):.3f}"}
        rows.append(row | peers[_title(name)])
    finished = [row for row in rows if row["mclust"] != "-"]
    means = {key: f"{np.mean([float(r[key]) for r in finished]):.3f}" for key in ("ours", "mclust")}
    last = dict.fromkeys(rows[0], "") | {"table": "mean, where mclust finished"} | means
    report.table("clusters_chosen", [*rows, last])


PARTS = {"true_size": true_size, "mclust": run_mclust, "chosen_size": chosen_size}

if __name__ == "__main__":
    main(__doc__, PARTS)
