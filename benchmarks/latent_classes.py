"""Latent classes on tables of categories: against StepMix, and against a crowd's vote."""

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

from .datasets import load_answers
from .planted import l2_error
from .report import Report, extent, main, timed

TABLES = {"house_votes": 2, "election": 6, "soybean": 19, "crowd_dog": 4}


def invariant_gap(model: RegularizedTensorLatentClass, X: Any) -> float:
    """How far a regularized fit is from the plain fit of its real and pseudo-rows."""
    union = sp.vstack([model.encode(X).rows, sp.csr_array(model.pseudo_data_)])
    plain = model.for_encoded(model.components_).set_params(regularizer=None)
    plain.fit(union, sample_weight=np.r_[np.ones(len(X)), model.pseudo_weights_])
    return l2_error(model.components_, plain.components_)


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


PARTS = {"peer": run_peer, "crowds": run_crowds}

if __name__ == "__main__":
    main(__doc__, PARTS)
