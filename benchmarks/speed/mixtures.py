"""Mixtures, beside the median of five starts of a spherical GaussianMixture."""

from __future__ import annotations

from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

from rtdm_sklearn import RegularizedTensorGMM

from ..datasets import load_points
from ..planted import draw_means, draw_points, matching
from ..report import Report, Row, timed


def compare(name: str, X: np.ndarray, model: RegularizedTensorGMM, truth: np.ndarray | None) -> Row:
    X = X[np.random.default_rng(0).permutation(len(X))]
    train, test = np.split(X, [len(X) * 4 // 5])
    peer = partial(GaussianMixture, model.n_components, covariance_type="spherical")
    fits = {
        "ours": [timed(partial(model.fit, train), 5)],
        "peer": [timed(partial(peer(random_state=seed).fit, train)) for seed in range(5)],
    }

    def found(means: np.ndarray) -> int:
        return int(np.sum(np.linalg.norm(truth - means[matching(truth, means)], axis=1) < 1))

    row: Row = {"data": name}
    for who, own in fits.items():
        row[f"{who}: nats"] = f"{np.median([fit.score(test) for fit, _ in own]):.2f}"
        row[f"{who}: found"] = (
            "-" if truth is None else int(np.median([found(f.means_) for f, _ in own]))
        )
        row[f"{who}: seconds"] = f"{np.median([seconds for _, seconds in own]):.3g}"
    return row


def run(report: Report) -> None:
    truth = draw_means(0, 20, 100, scale=1.0)
    X = draw_points(0, truth, 125_000)[0]
    rows = [
        compare("planted, 100,000 x 100, K=20", X, RegularizedTensorGMM(20, refine_iter=0), truth)
    ]
    for name in ("pendigits", "mnist5k"):
        X = load_points(report.data, name)[0]
        for rounds in (0, 40):
            model = RegularizedTensorGMM(10, refine_iter=rounds)
            rows.append(compare(f"{name}, refine_iter={rounds}", X, model, None))
    report.table("mixture_speed", rows)
