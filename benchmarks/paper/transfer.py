"""Figure 2: a related prior helps on few rows, and is overruled by many."""

from __future__ import annotations

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import Transfer

from ..datasets import load_corpus, most_common, on_words
from ..planted import draw_counts, draw_topics, l2_error
from ..report import Report, Row, band, panels, spread
from .claims import NEGLIGIBLE, SEEDS, claim

_SIZES = (100, 1000, 10_000)


def planted_pair(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """True topics, and a prior that is 90% those and 10% others."""
    truth, other = np.split(draw_topics(seed, 8, 64, concentration=0.3), 2)
    return truth, 0.9 * truth + 0.1 * other


def review_pair(report: Report) -> tuple[np.ndarray, np.ndarray]:
    new = most_common(load_corpus(report.data, "cohen_calciumchannelblockers"), 64)
    earlier = on_words(load_corpus(report.data, "cohen_betablockers"), new.words)
    model = RegularizedTensorLDA(4)
    return model.fit(new.counts).components_, model.fit(earlier).components_


def trial(pair: tuple[np.ndarray, np.ndarray], seed: int, size: int) -> list[float]:
    """The errors of the plain fit, the default, the paper's Euclidean loss, and the control."""
    truth, prior = pair
    X = draw_counts(seed, truth, size, length=20)
    settings = [("auto", 0), ("auto", "auto"), ("euclidean", "auto"), ("auto", NEGLIGIBLE)]
    models = [
        RegularizedTensorLDA(
            4, regularizer=Transfer(prior, loss=loss), n_pseudo=30, lam=lam, refine_iter=0
        ).fit(X)
        for loss, lam in settings
    ]
    return [l2_error(truth, model.components_) for model in models]


def run(report: Report) -> list[Row]:
    figure, axes = panels(2)
    rows = []
    pairs = {"planted": [*map(planted_pair, SEEDS)], "reviews": [review_pair(report)] * len(SEEDS)}
    for ax, (name, own) in zip(axes, pairs.items(), strict=True):
        errors = np.array(report.each(trial, [(own[s], s, n) for s in SEEDS for n in _SIZES]))
        errors = errors.reshape(len(SEEDS), len(_SIZES), 4).transpose(2, 0, 1)
        labels = ("plain", "Transfer", "Transfer, Euclidean", "negligible lam")
        for values, label in zip(errors, labels, strict=True):
            band(ax, _SIZES, values, label, linestyle=":" if label == labels[-1] else "-")
        ax.axhline(np.median([l2_error(*pair) for pair in own]), color="gray", label="the prior")
        ax.set(xscale="log", yscale="log", xlabel="rows", ylabel="error", title=name)
        few, many = errors[:, :, 0] / errors[0, :, 0], errors[:, :, -1] - errors[0, :, -1]
        limit, wish = (0.7, "down 30%") if name == "planted" else (1, "down")
        text = f"{name}, 100 rows: error {wish} (error / plain error)"
        rows.append(claim(text, spread(few[1]), spread(few[3]), np.median(few[1]) <= limit))
        text = f"{name}, 10,000 rows: error changes by under 0.01"
        rows.append(
            claim(text, spread(many[1], 4), spread(many[3], 4), abs(np.median(many[1])) < 0.01)
        )
    axes[0].legend(fontsize="x-small", loc="lower left")
    report.figure("paper_transfer", figure)
    return rows
