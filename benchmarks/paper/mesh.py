"""Figure 4: topics of headings that lie close in the MeSH tree."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.inspection import regularizer_effect
from rtdm_sklearn.regularizers import Hierarchy

from ..datasets import Corpus, load_corpus, load_mesh_paths, most_common
from ..report import Report, Row, band, panels, spread
from .claims import NEGLIGIBLE, SEEDS, claim

_LAMS = (1e3, 3e3, 1e4, 3e4, 1e5)


@cache
def review(data: Path, name: str) -> tuple[Corpus, Hierarchy]:
    corpus, paths = most_common(load_corpus(data, name), 300), load_mesh_paths(data)
    return corpus, Hierarchy.from_paths({word: paths.get(word) for word in corpus.words})


def fit(
    data: Path, name: str, seed: int, lam: float | str, n_pseudo: int = 100
) -> tuple[RegularizedTensorLDA, object]:
    """The model, and its test rows."""
    corpus, tree = review(data, name)
    rows = np.random.default_rng(seed).permutation(corpus.counts.shape[0])
    settings = {"n_pseudo": n_pseudo, "lam": lam, "feature_names": corpus.words}
    model = RegularizedTensorLDA(3, regularizer=tree, refine_iter=0, **settings).fit(
        corpus.counts[rows[:500]]
    )
    return model, corpus.counts[rows[500:1000]]


def trial(*setting: object) -> tuple[float, float]:
    """The factor by which closeness rose, and the test nats a token that it cost."""
    effect = regularizer_effect(*fit(*setting))
    return effect["after"][0] / effect["before"][0], -effect["change"][2]


def run(report: Report) -> list[Row]:
    def measure(name: str, lam: float | str, n_pseudo: int = 100) -> np.ndarray:
        return np.array(report.each(trial, [(report.data, name, s, lam, n_pseudo) for s in SEEDS]))

    def describe(results: np.ndarray) -> str:
        return f"{spread(results[:, 0], 2)} times, for {spread(results[:, 1])}"

    rows, usual = [], "cohen_betablockers"
    for name, lam in [(usual, 1000), (usual, "auto"), ("cohen_opioids", "auto")]:
        results = measure(name, lam)
        factor, cost = np.median(results, axis=0)
        text = f"{name}, lam={lam}: closeness up 4 times, for under 0.25 nats a token"
        control = describe(measure(name, NEGLIGIBLE))
        rows.append(claim(text, describe(results), control, factor >= 4 and cost < 0.25))

    figure, axes = panels(2)
    for n_pseudo in (10, 100):
        results = np.stack([measure(usual, lam, n_pseudo) for lam in _LAMS], axis=1)
        for column, ax in enumerate(axes):
            band(ax, _LAMS, results[..., column], f"n_pseudo={n_pseudo}")
    axes[0].set(xscale="log", xlabel="lam", ylabel="closeness / plain closeness")
    axes[1].set(xscale="log", xlabel="lam", ylabel="test nats a token lost")
    axes[0].legend()
    report.figure("paper_mesh", figure)
    return rows
