"""Figure 3: the penalty's effect saturates, at a level set by ``n_pseudo``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import AntiCorrelation

from ..planted import draw_counts, draw_topics
from ..report import Report, Row, band, panels, spread
from .claims import NEGLIGIBLE, SEEDS, claim

_PSEUDO = (3, 10, 30)
_RATIOS = (NEGLIGIBLE, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7)


def trial(seed: int, n_pseudo: int, ratios: Sequence[float] = _RATIOS) -> list[float]:
    """The topics' correlation as a share of the plain fit's, at each ``lam / n_pseudo``."""
    X, penalty = draw_counts(seed, draw_topics(seed, 4, 100, 0.5), 100), AntiCorrelation()
    model = RegularizedTensorLDA(4, regularizer=penalty, n_pseudo=n_pseudo, refine_iter=0)
    fits = (model.set_params(lam=ratio * n_pseudo).fit(X) for ratio in ratios)
    return [penalty(fit.components_) / penalty(fit.unregularized_components_) for fit in fits]


def run(report: Report) -> list[Row]:
    figure, (ax,) = panels(1)
    rows, last = [], 1.0
    for n_pseudo in _PSEUDO:
        shares = np.array(report.each(trial, [(seed, n_pseudo) for seed in SEEDS]))
        band(ax, _RATIOS[1:], shares[:, 1:], f"n_pseudo={n_pseudo}")
        before, final = np.median(shares[:, -2:], axis=0)
        holds = final < last and abs(final - before) < 0.1 * (1 - final)
        text = f"n_pseudo={n_pseudo}: correlation levels off, below the row above (share of plain)"
        rows.append(claim(text, spread(shares[:, -1]), spread(shares[:, 0]), holds))
        last = final
    ax.set(xscale="log", xlabel="lam / n_pseudo", ylabel="correlation / plain correlation")
    ax.legend(fontsize="small")
    report.figure("paper_anticorrelation", figure)
    return rows
