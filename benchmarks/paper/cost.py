"""Appendix C: the time of one step, beside a step through dense moments."""

from __future__ import annotations

from time import perf_counter

import autograd.numpy as anp
import numpy as np
from autograd import grad

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import AntiCorrelation

from ..dense import count_moments, dense_topics
from ..planted import draw_counts, draw_topics
from ..report import Report, band, panels, ticks_at, timed

_BASE = {"N": 500, "D": 100, "K": 4, "n_pseudo": 30}
_SWEEPS = {
    "N": (100, 1000, 30_000),
    "D": (64, 100, 1000, 10_000, 30_000),
    "K": (2, 8, 32),
    "n_pseudo": (30, 100, 3000),
}
_REPEATS = range(20)


def step_seconds(X: np.ndarray, n_topics: int, n_pseudo: int) -> float:
    """The median time between calls of the penalty, which a step makes once."""
    calls, penalty = [], AntiCorrelation()

    def clocked(topics: np.ndarray) -> float:
        calls.append(perf_counter())
        return anp.sum(anp.sum(topics, axis=0) ** 2) - anp.sum(topics**2)

    settings = {"n_pseudo": n_pseudo, "max_iter": 14, "strength": 0.1, "refine_iter": 0}
    model = RegularizedTensorLDA(n_topics, regularizer=clocked, **settings).fit(X)
    assert np.isclose(clocked(model.components_), penalty(model.components_))
    return float(np.median(np.diff(calls[:-4])[-9:]))


def dense_step_seconds(X: np.ndarray, truth: np.ndarray, n_pseudo: int) -> float:
    """One gradient by the paper's Algorithm 1, with the real rows' moments cached."""
    real = count_moments(X[:200].astype(float), np.ones(len(X[:200])))

    def loss(logits: np.ndarray) -> float:
        words = anp.exp(logits) / anp.sum(anp.exp(logits), axis=1, keepdims=True)
        pseudo = count_moments(50 * words, np.ones(n_pseudo))
        moments = [(a + b) / (len(X[:200]) + n_pseudo) for a, b in zip(real, pseudo, strict=True)]
        topics = dense_topics(*moments, truth, 1.0)
        return anp.sum(anp.sum(topics, axis=0) ** 2) - anp.sum(topics**2)

    logits = np.log(draw_counts(1, truth, n_pseudo) + 0.1)
    with np.errstate(divide="ignore", invalid="ignore"):  # autograd's eigh, at tied eigenvalues
        return timed(lambda: grad(loss)(logits))[1]


def trial(seed: int, N: int, D: int, K: int, n_pseudo: int) -> tuple[float, float]:
    truth = draw_topics(seed, K, D)
    X = draw_counts(seed, truth, N)
    feasible = D <= 200 and n_pseudo <= 300
    return step_seconds(X, K, n_pseudo), dense_step_seconds(
        X, truth, n_pseudo
    ) if feasible else np.nan


def run(report: Report) -> None:
    figure, axes = panels(4)
    rows = []
    for ax, (name, values) in zip(axes, _SWEEPS.items(), strict=True):
        times = 1e3 * np.array([[trial(s, **_BASE | {name: v}) for v in values] for s in _REPEATS])
        band(ax, values, times[..., 0], "sketched")
        band(ax, values, times[..., 1], "dense moments")
        ax.set(xscale="log", yscale="log", xlabel=name, ylabel="milliseconds a step", ylim=(1, 1e3))
        ticks_at(ax, values, fontsize="x-small")
        for value, (ours, dense) in zip(values, np.median(times, axis=0), strict=True):
            cells = {
                "ms a step": f"{ours:.1f}",
                "dense": "-" if np.isnan(dense) else f"{dense:.0f}",
            }
            rows.append({"setting": f"{name}={value:,}"} | cells)
    axes[0].legend()
    report.table("paper_cost", rows)
    report.figure("paper_cost", figure)
