"""Full covariances on everyday tables, without a prior and with one."""

from __future__ import annotations

from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.mixture import GaussianMixture

from rtdm_sklearn import RegularizedTensorGMM
from rtdm_sklearn.regularizers import Transfer

from ..report import Report, Row
from ..tables import SIZES, split_table
from .curves import measure, tabulate

_SHAPES = ("spherical", "diag", "tied", "full")
# As shares of the mean variance. The rival gets the best of them and of the shapes, by test score.
_RIDGES = (1e-3, 1e-2)
_ROWS_BEHIND_A_MEAN = 20


def _ours(n_components: int, **arguments: object) -> RegularizedTensorGMM:
    return RegularizedTensorGMM(n_components, covariance_type="full", **arguments)


def trial(data: Path, name: str, seed: int, size: int) -> Row:
    X, _, test, classes = split_table(data, name, seed, size)
    K, variance = len(set(classes)), X.var(axis=0).mean()
    models = {"ours": _ours(K), "default": GaussianMixture(K, random_state=seed)}
    for shape, ridge in product(_SHAPES, _RIDGES):
        models[f"{shape}, reg_covar {ridge:g}"] = GaussianMixture(
            K, covariance_type=shape, reg_covar=ridge * variance, random_state=seed
        )
    return {
        method: (model.fit(X).score(test), adjusted_rand_score(classes, model.predict(test)))
        for method, model in models.items()
    }


def run(report: Report) -> None:
    rows, agreements = [], []
    for name, sizes in SIZES.items():
        means = {
            m: values.mean(axis=0) for m, values in measure(report, trial, sizes, name).items()
        }
        for place, size in enumerate(sizes):
            ours, default = means["ours"][place], means["default"][place]
            best = max(set(means) - {"ours"}, key=lambda method: means[method][place, 0])
            row = {"table": name, "rows": size, "nats": f"{ours[0]:.2f}", "best rival": best}
            row |= {"lead": f"{ours[0] - means[best][place, 0]:+.2f}", "Rand": f"{ours[1]:.2f}"}
            rows.append(row | {"default's Rand": f"{default[1]:.2f}"})
            agreements.append((ours[1], default[1]))
    ours, default = (f"{mean:.2f}" for mean in np.mean(agreements, axis=0))
    total = dict.fromkeys(rows[0], "") | {"table": "mean", "Rand": ours, "default's Rand": default}
    report.table("shapes", [*rows, total])


def known_trial(data: Path, name: str, seed: int, size: int) -> Row:
    """The prior comes from one half of the held-out rows, and the other half is the test."""
    X, _, rest, classes = split_table(data, name, seed, size)
    (earlier, test), (own, classes) = np.array_split(rest, 2), np.array_split(classes, 2)
    K = len(set(own))
    known = np.array([earlier[own == c][:_ROWS_BEHIND_A_MEAN].mean(0) for c in np.unique(own)])
    found = {
        "ours": _ours(K, regularizer=Transfer(known)).fit(X).predict(test),
        "plain fit": _ours(K).fit(X).predict(test),
        "nearest known mean": pairwise_distances_argmin(test, known),
    }
    return {method: adjusted_rand_score(classes, labels) for method, labels in found.items()}


def run_known(report: Report) -> None:
    rows = []
    for name, sizes in SIZES.items():
        rows += tabulate(name, sizes, measure(report, known_trial, sizes, name))
    report.table("known_means", rows)
