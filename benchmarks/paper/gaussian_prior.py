"""Figure 1: a Gaussian prior on the means of a noisy mixture."""

from __future__ import annotations

import numpy as np

from rtdm_sklearn import RegularizedTensorGMM
from rtdm_sklearn.plot import MixtureDisplay
from rtdm_sklearn.regularizers import GaussianPrior

from ..planted import draw_means, draw_points, l2_error
from ..report import Report, Row, band, panels, spread
from .claims import NEGLIGIBLE, SEEDS, claim

_STEPS = (1, 2, 4, 8, 16, 32, 64)


def problem(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    means = draw_means(seed, 4, 10, scale=1.0)
    X = draw_points(seed, means, 1200, deviations=10.0)[0]
    return means, X[:200], X[200:]


def fit(seed: int, lam: float, max_iter: int = 300) -> RegularizedTensorGMM:
    settings = {"n_pseudo": 50, "lam": lam, "max_iter": max_iter, "random_state": seed}
    return RegularizedTensorGMM(4, regularizer=GaussianPrior(), refine_iter=0, **settings).fit(
        problem(seed)[1]
    )


def trial(seed: int, lam: float, max_iter: int = 300) -> tuple[float, float, float]:
    """The error as a share of the plain fit's, the test likelihood gained, and the final loss."""
    means, _, test = problem(seed)
    plain, model = fit(seed, 0), fit(seed, lam, max_iter)
    error = l2_error(means, model.means_) / l2_error(means, plain.means_)
    loss = model.history_["loss"][model.history_["refreshed"]].min()
    return error, model.score(test) - plain.score(test), loss


def run(report: Report) -> list[Row]:
    prior, control = (
        np.array(report.each(trial, [(s, lam) for s in SEEDS])) for lam in (0.5, NEGLIGIBLE)
    )
    rows = []
    for column, text, wins in [
        (0, "means closer on 90% of seeds (error / plain error)", prior[:, 0] < 1),
        (1, "test likelihood higher on 90% of seeds (nats a row)", prior[:, 1] > 0),
    ]:
        measured = f"{spread(prior[:, column])}; {wins.sum()} of {len(wins)}"
        rows.append(claim(text, measured, spread(control[:, column]), wins.mean() >= 0.9))

    figure, axes = panels(3)
    means, train, _ = problem(0)
    MixtureDisplay.from_estimator(fit(0, 0.5), train, features=[0, 1], ax=axes[0])
    axes[0].scatter(*means[:, :2].T, marker="D", s=18, color="green", zorder=6, label="truth")
    axes[0].legend(fontsize="x-small")
    for lam in (0.5, NEGLIGIBLE):
        traces = np.array(report.each(trial, [(s, lam, n) for s in SEEDS for n in _STEPS]))
        traces = traces.reshape(len(SEEDS), len(_STEPS), 3)
        band(axes[1], _STEPS, traces[..., 2], f"lam={lam:g}")
        band(axes[2], _STEPS, traces[..., 1], f"lam={lam:g}")
    axes[1].set(xlabel="steps", ylabel="loss")
    axes[2].set(xlabel="steps", ylabel="test nats a row, over the plain fit")
    axes[2].legend()
    report.figure("paper_gaussian_prior", figure)
    return rows
