"""Inference, a second core, and how far fits are from their floors."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn._models.lda.kernels import Tiled, cut
from rtdm_sklearn.regularizers import AntiCorrelation

from ..datasets import load_corpus
from ..isolation import isolated
from ..planted import draw_sparse_counts
from ..protocol import split
from ..report import Report, Row, timed
from .rivals import CORPORA

# The products of two K x D arrays in a step of the loop and its derivative, before any refresh.
_STEP_PRODUCTS = 14
_LONG_FITS = {
    "200,000 x 10,000, K=20": (200_000, 10_000, {"n_components": 20}),
    "60,000 x 10,000, K=20, refined": (60_000, 10_000, {"n_components": 20, "refine_iter": "auto"}),
    "20,000 x 10,000, K=100": (20_000, 10_000, {"n_components": 100}),
    "20,000 x 30,000, K=20, AntiCorrelation": (
        20_000,
        30_000,
        {"n_components": 20, "regularizer": AntiCorrelation()},
    ),
}


def inference_seconds(data: Path, method: str) -> float:
    train, _ = split(load_corpus(data, "kos").counts)
    return timed(partial(getattr(RegularizedTensorLDA(20).fit(train), method), train), 5)[1]


def first_call_seconds(data: Path, cache: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache
    train, _ = split(load_corpus(data, "kos").counts)
    return timed(lambda: RegularizedTensorLDA(20).fit(train))[1]


def run(report: Report) -> None:
    train, _ = split(load_corpus(report.data, "kos").counts)
    peer = LatentDirichletAllocation(20, random_state=0).fit(train)
    rows = []
    for method in ("transform", "score"):
        against = timed(partial(getattr(peer, method), train), 3)[1]
        for numba, label in ((True, method), (False, f"{method}, no numba")):
            seconds = isolated(inference_seconds, report.data, method, numba=numba)
            rows.append(
                {"work": label, "seconds": f"{seconds:.2f}", "scikit-learn": f"{against:.2f}"}
            )
    with TemporaryDirectory() as cache:
        seconds = isolated(first_call_seconds, report.data, cache)
    label = "the first refined fit after installing, as numba compiles"
    report.table(
        "operations", [*rows, {"work": label, "seconds": f"{seconds:.1f}", "scikit-learn": "-"}]
    )


def long_fit_seconds(name: str) -> float:
    n_rows, n_words, settings = _LONG_FITS[name]
    X = draw_sparse_counts(0, n_rows, n_words, settings["n_components"], 100).astype(float)
    RegularizedTensorLDA(2, refine_iter=1).fit(X[:100])
    return timed(partial(RegularizedTensorLDA(**{"refine_iter": 0} | settings).fit, X))[1]


def run_cores(report: Report) -> None:
    rows = []
    for name in _LONG_FITS:
        one, two = (isolated(long_fit_seconds, name, threads=count) for count in (1, 2))
        rows.append(
            {
                "fit": name,
                "one core": f"{one:.1f}",
                "two cores": f"{two:.1f}",
                "gain": f"{one / two:.2f}",
            }
        )
    report.table("cores", rows)


def floor_row(data: Path, name: str, n_topics: int) -> Row:
    """Each fit's time over that of the matrix products that it cannot avoid."""
    train, _ = split(load_corpus(data, name).counts)
    counts, narrow = Tiled(cut(train), train.shape), np.ones((n_topics, train.shape[1]))
    RegularizedTensorLDA(2, refine_iter=1).fit(train[:100])

    def one_pass(width: int) -> float:
        block = np.ones((train.shape[1], width))
        return timed(lambda: counts.T @ (counts @ block), 9)[1]

    def fit(**settings: object) -> tuple[RegularizedTensorLDA, float]:
        return timed(partial(RegularizedTensorLDA(n_topics, **settings).fit, train), 3)

    basis = 4 * one_pass(n_topics + 10) + 1.5 * one_pass(n_topics)
    step = _STEP_PRODUCTS * timed(partial(np.matmul, narrow, narrow.T.copy()), 9)[1]
    plain, refined, looped = (
        fit(refine_iter=0),
        fit(),
        fit(regularizer=AntiCorrelation(), refine_iter=0),
    )
    floors = {
        "plain": (plain, basis),
        "refined": (refined, basis + refined[0].n_refine_iter_ * one_pass(n_topics)),
        "AntiCorrelation": (
            looped,
            (1 + looped[0].history_["refreshed"].sum()) * basis + looped[0].n_iter_ * step,
        ),
    }
    return {"corpus": name} | {
        key: f"{found[1] / floor:.1f}" for key, (found, floor) in floors.items()
    }


def run_floor(report: Report) -> None:
    report.table("floor", [floor_row(report.data, *corpus) for corpus in CORPORA.items()])
