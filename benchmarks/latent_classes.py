"""Latent classes: planted tables, a published likelihood, StepMix, crowds and priors."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

from rtdm_sklearn import RegularizedTensorLatentClass
from rtdm_sklearn.regularizers import Transfer

from .datasets import load_answers
from .planted import draw_answers, draw_profiles, l2_error
from .report import Report, Row, extent, main, timed

TABLES = {"house_votes": 2, "election": 6, "soybean": 19, "crowd_dog": 4}
_SEEDS = range(5)
_SIZES = (2, 3, 4, 2, 3, 4, 2, 3, 4, 5)


def invariant_gap(model: RegularizedTensorLatentClass, X: Any) -> float:
    """How far a regularized fit is from the plain fit of its real and pseudo-rows."""
    union = sp.vstack([model.encode(X).rows, sp.csr_array(model.pseudo_data_)])
    plain = model.for_encoded(model.components_).set_params(regularizer=None)
    plain.fit(union, sample_weight=np.r_[np.ones(len(X)), model.pseudo_weights_])
    return l2_error(model.components_, plain.components_)


def run_planted(report: Report) -> None:
    rows = []
    for missing in (0.0, 0.3):
        errors, gaps = [], []
        for seed in _SEEDS:
            truth = draw_profiles(seed, 3, _SIZES)
            few, many = (draw_answers(seed, truth, _SIZES, n, missing)[0] for n in (2000, 200_000))
            fits = [RegularizedTensorLatentClass(3, refine_iter=0).fit(X) for X in (few, many)]
            errors.append([l2_error(truth, fit.components_) for fit in fits])
            pulled = RegularizedTensorLatentClass(
                3, regularizer=Transfer(truth), refine_iter=0
            ).fit(few)
            gaps.append(invariant_gap(pulled, few))
        small, large = np.transpose(errors)
        rows.append(
            {"missing": f"{missing:.0%}", "error, 2000 rows": f"{np.median(small):.3f}"}
            | {
                "200,000 rows": f"{np.median(large):.3f}",
                "times smaller": extent(small / large, ".1f"),
            }
            | {"largest gap in the invariant": f"{max(gaps):.0e}"}
        )
    report.table("classes_planted", rows)


def run_published(report: Report) -> None:
    X, rows = load_answers(report.data, "election")[0].dropna(), []
    for n_classes, published in enumerate((-18647.31, -17344.92, -16714.66), 1):
        model = RegularizedTensorLatentClass(n_classes, category_prior=0).fit(X)
        rows.append(
            {"classes": n_classes, "poLCA": published, "ours": f"{model.score(X) * len(X):.2f}"}
        )
    report.table("classes_published", rows)


def as_codes(train: Any, test: Any) -> tuple[np.ndarray, np.ndarray]:
    """Codes from 0 for both libraries. What training lacks is missing, or dropped if a column."""
    known = {name: np.sort(column.dropna().unique()) for name, column in train.items()}
    codes = {
        name: {v: i for i, v in enumerate(values)} for name, values in known.items() if len(values)
    }
    return tuple(
        np.array([part[n].map(c) for n, c in codes.items()], float).T for part in (train, test)
    )


def peer_trial(data: Path, name: str, seed: int) -> list[float]:
    from stepmix import StepMix

    table = load_answers(data, name)[0].sample(frac=1, random_state=seed)
    train, test = as_codes(table[: len(table) * 2 // 3], table[len(table) * 2 // 3 :])
    ours = RegularizedTensorLatentClass(TABLES[name])
    peer = StepMix(
        TABLES[name], measurement="categorical_nan", n_init=10, random_state=seed, progress_bar=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds = timed(partial(ours.fit, train), 5)[1], timed(partial(peer.fit, train))[1]
    return [ours.score(test), peer.score(test), *seconds]


def run_peer(report: Report) -> None:
    rows = []
    for name, n_classes in TABLES.items():
        ours, peer, seconds, against = np.transpose(
            [peer_trial(report.data, name, s) for s in range(3)]
        )
        rows.append(
            {"table": f"{name}, K={n_classes}", "our nats": f"{np.median(ours):.2f}"}
            | {
                "over StepMix": extent(ours - peer, "+.2f"),
                "our seconds": f"{np.median(seconds):.3f}",
            }
            | {"times sooner": extent(against / seconds, ".0f")}
        )
    report.table("classes_peer", rows)


def error_rate(labels: np.ndarray, classes: np.ndarray) -> float:
    """Under the best matching of classes to labels."""
    table = confusion_matrix(np.unique(labels, return_inverse=True)[1], classes)
    return 1 - table[linear_sum_assignment(-table)].sum() / len(labels)


def majority_error(X: Any, labels: np.ndarray) -> float:
    """Ties are shared equally."""
    values = np.unique(labels)
    votes = np.array([(float(value) == X).sum(axis=1) for value in values]).T
    winners = votes == votes.max(axis=1, keepdims=True)
    return 1 - np.mean(winners[labels[:, None] == values] / winners.sum(axis=1))


def run_crowds(report: Report) -> None:
    rows = []
    for name in ("crowd_dog", "crowd_rte"):
        X, labels = load_answers(report.data, name)
        model = RegularizedTensorLatentClass(len(set(labels)))
        errors = error_rate(labels, model.fit_predict(X)), majority_error(X, labels)
        rows.append(
            {"table": name, "our errors": f"{errors[0]:.1%}", "majority vote": f"{errors[1]:.1%}"}
        )
    report.table("classes_crowds", rows)


def prior_trial(data: Path, name: str, seed: int, size: int) -> Row:
    table = load_answers(data, name)[0]
    categories = [np.sort(column.dropna().unique()).tolist() for _, column in table.items()]
    table = table.sample(frac=1, random_state=seed)
    new, (other, test) = table[:size], np.array_split(np.arange(200, len(table)), 2)
    model = partial(RegularizedTensorLatentClass, TABLES[name], categories=categories)
    prior = model().fit(table.iloc[other[:300]])
    fits = {
        "ours": model(regularizer=Transfer(prior)).fit(new),
        "plain fit": model().fit(new),
        "prior alone": prior,
    }
    return {method: fit.score(table.iloc[test]) for method, fit in fits.items()}


def run_priors(report: Report) -> None:
    rows = []
    for name in TABLES:
        for size in (50, 100, 200):
            trials = report.each(prior_trial, [(report.data, name, seed, size) for seed in _SEEDS])
            means = {method: np.mean([trial[method] for trial in trials]) for method in trials[0]}
            lead = means["ours"] - max(means["plain fit"], means["prior alone"])
            cells = {method: f"{mean:.2f}" for method, mean in means.items()}
            rows.append({"table": name, "rows": size} | cells | {"lead": f"{lead:+.2f}"})
    report.table("classes_priors", rows)


if __name__ == "__main__":
    parts = {"planted": run_planted, "published": run_published, "peer": run_peer}
    main(__doc__, parts | {"crowds": run_crowds, "priors": run_priors})
