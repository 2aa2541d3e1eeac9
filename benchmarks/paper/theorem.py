"""Theorem 1: at fixed ``n_pseudo`` and ``lam``, the fit returns to the plain one as rows grow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA
from rtdm_sklearn.regularizers import Transfer

from ..planted import draw_counts, draw_means, draw_points, draw_topics
from ..report import Report, Row, band, panels, spread
from .claims import NEGLIGIBLE, SEEDS, claim

_SIZES = (200, 2000, 20_000, 200_000)
# High enough for the pseudo-data to do all that they can, which is the case that the bound covers.
LAM = 1e9


def trial(kind: str, seed: int, lam: float, sizes: Sequence[int] = _SIZES) -> list[float]:
    """The distance from the plain fit, under a wrong prior."""
    if kind == "topics":
        truth, prior = np.split(draw_topics(seed, 6, 30, 0.3), 2)
        model, X = RegularizedTensorLDA(3), draw_counts(seed, truth, sizes[-1])
    else:
        truth, prior = np.split(draw_means(seed, 6, 8), 2)
        model, X = RegularizedTensorGMM(3), draw_points(seed, truth, sizes[-1])[0]
    model.set_params(
        regularizer=Transfer(prior, loss="euclidean"), n_pseudo=5, lam=lam, refine_iter=0
    )
    fits = (model.set_params(random_state=seed).fit(X[:size]) for size in sizes)
    return [np.linalg.norm(fit.components_ - fit.unregularized_components_) for fit in fits]


def slope(sizes: Sequence[int], distances: np.ndarray) -> np.ndarray:
    return np.polyfit(np.log(sizes), np.log(np.transpose(distances)), 1)[0]


def run(report: Report) -> list[Row]:
    figure, axes = panels(2)
    rows = []
    for ax, kind in zip(axes, ("topics", "mixture"), strict=True):
        slopes = []
        for lam in (LAM, 100, NEGLIGIBLE):
            distances = np.array(report.each(trial, [(kind, seed, lam) for seed in SEEDS]))
            band(ax, _SIZES, distances, f"lam={lam:g}")
            slopes.append(slope(_SIZES, distances))
        for lam, expected, own in zip((LAM, 100), (-1, -2), slopes, strict=False):
            # The control's slope lies between the two, and must not pass for either.
            near = [abs(np.median(found) - expected) < 0.25 for found in (own, slopes[2])]
            text = f"{kind}, lam={lam:g}: slope within 0.25 of {expected}, unlike the control"
            rows.append(claim(text, spread(own, 2), spread(slopes[2], 2), near == [True, False]))
        ax.set(
            xscale="log",
            yscale="log",
            title=kind,
            xlabel="rows",
            ylabel="distance from the plain fit",
        )
    axes[0].legend()
    report.figure("paper_theorem", figure)
    return rows
