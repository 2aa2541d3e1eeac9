"""Figure 5: sparse topics under Poisson noise."""

from __future__ import annotations

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import DirichletSparsity

from ..planted import draw_counts, draw_topics, l2_error, matching
from ..report import Report, Row, band, panels, spread, ticks_at
from .claims import NEGLIGIBLE, SEEDS, claim

NOISE = 0.5
_NOISES = (0.125, 0.25, NOISE, 1.0, 2.0)


def problem(
    seed: int, noise: float, n_rows: int = 500, length: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Sparse topics, and documents with Poisson noise on every count."""
    truth = draw_topics(seed, 4, 100, concentration=0.1)
    added = np.random.default_rng(seed).poisson(noise, (n_rows, 100))
    return truth, draw_counts(seed, truth, n_rows, length) + added


def small_problem(seed: int) -> tuple[np.ndarray, np.ndarray]:
    return problem(seed, 0.3, 200, 50)


def fit(seed: int, noise: float, lam: float | str) -> tuple[np.ndarray, RegularizedTensorLDA]:
    truth, X = problem(seed, noise)
    model = RegularizedTensorLDA(
        4, regularizer=DirichletSparsity(), n_pseudo=1.0, lam=lam, refine_iter=0
    )
    return truth, model.fit(X)


def trial(seed: int, noise: float, lam: float | str) -> float:
    """The error as a share of the plain fit's."""
    truth, model = fit(seed, noise, lam)
    return l2_error(truth, model.components_) / l2_error(truth, model.unregularized_components_)


def small_trial(seed: int, lam: float | str, refine_iter: int | str) -> float:
    """The same share on 200 documents of 50 tokens, with n_pseudo left alone."""
    truth, X = small_problem(seed)
    model = RegularizedTensorLDA(
        4,
        regularizer=DirichletSparsity(),
        lam=lam,
        refine_iter=refine_iter,
    ).fit(X)
    return l2_error(truth, model.components_) / l2_error(truth, model.unregularized_components_)


def run(report: Report) -> list[Row]:
    figure, axes = panels(2)
    chosen = []
    for lam, label in (("auto", 'lam="auto"'), (NEGLIGIBLE, "negligible lam")):
        shares = report.each(trial, [(seed, noise, lam) for seed in SEEDS for noise in _NOISES])
        shares = np.reshape(shares, (len(SEEDS), -1))
        band(axes[0], _NOISES, shares, label)
        chosen.append(shares[:, _NOISES.index(NOISE)])
    text = "error down 40% (error / plain error)"
    rows = [claim(text, *map(spread, chosen), np.median(chosen[0]) <= 0.6)]
    for label, rounds, cut in (("unrefined", 0, 0.4), ("at defaults", "auto", 0.35)):
        ours, control = (
            report.each(small_trial, [(seed, lam, rounds) for seed in SEEDS])
            for lam in ("auto", NEGLIGIBLE)
        )
        text = f"the small corpus, {label}: error down {cut:.0%}"
        rows.append(claim(text, spread(ours), spread(control), np.median(ours) <= 1 - cut))
    axes[0].set(
        xscale="log", xlabel="noise: mean count added to each word", ylabel="error / plain error"
    )
    ticks_at(axes[0], _NOISES)
    axes[0].legend()

    truth, model = fit(0, NOISE, "auto")
    topic, order = matching(truth, model.components_)[0], np.argsort(-truth[0])
    axes[1].plot(truth[0, order], color="green", label="truth")
    axes[1].plot(model.unregularized_components_[topic, order], ".", color="gray", label="plain")
    axes[1].plot(model.components_[topic, order], ".", label="regularized")
    axes[1].set_yscale("symlog", linthresh=1e-3)
    axes[1].set(xlabel="words of one topic, by true rank", ylabel="probability")
    axes[1].legend()
    report.figure("paper_sparsity", figure)
    return rows
