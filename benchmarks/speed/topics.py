"""How much sooner than the tuned rivals our topics reach their held-out likelihood."""

from __future__ import annotations

import csv
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA

from ..datasets import load_corpus
from ..isolation import isolated
from ..protocol import coherence, held_out_nats, split
from ..report import Report, Row, extent, panels, timed
from .rivals import CORPORA, RIVALS, SPLITS, measure_curve

_HARD = {"20newsgroups": 100, "pbmc_facs": 10}


class Curve(NamedTuple):
    seconds: np.ndarray
    nats: np.ndarray
    coherence: np.ndarray

    @classmethod
    def of(cls, points: list[Row]) -> Curve:
        return cls(*(np.array([float(point[key]) for point in points]) for key in cls._fields))

    def seconds_to(self, nats: float) -> float:
        """Infinite, if the curve never gets there."""
        best = np.maximum.accumulate(self.nats)
        return float(np.exp(np.interp(nats, best, np.log(self.seconds), right=np.inf)))


class Fit(NamedTuple):
    seconds: float
    nats: float
    coherence: float
    first_seconds: float


def fit_ours(
    data: Path, name: str, n_topics: int, seed: int, rounds: int | str, repeats: int
) -> Fit:
    train, test = split(load_corpus(data, name).counts, seed)
    fit = partial(RegularizedTensorLDA(n_topics, refine_iter=rounds).fit, train)
    first, (model, seconds) = timed(fit)[1], timed(fit, repeats)
    return Fit(
        seconds, held_out_nats(model.components_, test), coherence(model.components_, train), first
    )


def _rival_curves(report: Report) -> dict[tuple[str, str, int], Curve]:
    points = defaultdict(list)
    with (report.out / "results" / "rival_curves.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            points[row["corpus"], row["library"], int(row["split"])].append(row)
    return {key: Curve.of(own) for key, own in points.items()}


def _headline(corpus: str, fits: list[Fit], curves: dict[str, list[Curve]]) -> Row:
    """On each split, the best rival is the first to reach our likelihood, or else the highest."""
    names, leads, reached, gaps = [], [], [], []
    for place, fit in enumerate(fits):
        own = {name: each[place] for name, each in curves.items()}
        name = min(own, key=lambda n: (own[n].seconds_to(fit.nats), -own[n].nats.max()))
        seconds, best = own[name].seconds_to(fit.nats), own[name].nats.argmax()
        names.append(name)
        reached.append(np.isfinite(seconds))
        leads.append(min(seconds, own[name].seconds[-1]) / fit.seconds)
        gaps.append([fit.nats - own[name].nats[best], fit.coherence - own[name].coherence[best]])
    return {
        "corpus": corpus,
        "our seconds": extent([fit.seconds for fit in fits], ".2f"),
        "first fit": f"{np.median([fit.first_seconds for fit in fits]):.1f}",
        "best rival": ", ".join(dict.fromkeys(names)),
        "reaches us": f"{sum(reached)} of {len(fits)}",
        "times sooner": extent(leads, ".0f"),
        "nats over its best": extent(np.array(gaps)[:, 0], "+.3f"),
        "coherence over it": extent(np.array(gaps)[:, 1], "+.3f"),
    }


def _ends(corpus: str, library: str, ends: list[tuple[float, ...]]) -> Row:
    seconds, nats, npmi = np.median(ends, axis=0)[:3]
    cells = {"seconds": f"{seconds:.3g}", "nats": f"{nats:.3f}", "coherence": f"{npmi:.3f}"}
    return {"corpus": corpus, "library": library} | cells


def run(report: Report) -> None:
    curves, (figure, axes) = _rival_curves(report), panels(len(CORPORA), n_rows=2)
    headlines, ends = [], []
    for ax, (name, n_topics) in zip(axes, CORPORA.items(), strict=True):
        corpus, measure = (
            f"{name}, K={n_topics}",
            partial(isolated, fit_ours, report.data, name, n_topics),
        )
        ours = {
            "ours, plain": [measure(seed, 0, 5) for seed in SPLITS],
            "ours, refined": [measure(seed, "auto", 5) for seed in SPLITS],
            "ours, refined, no numba": [measure(seed, "auto", 1, numba=False) for seed in SPLITS],
        }
        rivals = {rival: [curves[name, rival, seed] for seed in SPLITS] for rival in RIVALS}
        headlines.append(_headline(corpus, ours["ours, refined"], rivals))
        levels = np.array([fit.nats for fit in ours["ours, refined"]])
        for (library, fits), marker in zip(ours.items(), "o*x", strict=True):
            ends.append(_ends(corpus, library, list(fits)))
            seconds, nats = np.array(fits).T[:2]
            ax.scatter(
                np.median(seconds),
                np.median(nats - levels),
                70,
                "black",
                marker=marker,
                label=library,
            )
        for library, own in rivals.items():
            ends.append(_ends(corpus, library, [np.array(curve)[:, -1] for curve in own]))
            seconds, nats, _ = np.array(own).transpose(1, 0, 2)
            ax.plot(
                np.median(seconds, 0), np.median(nats - levels[:, None], 0), ".-", label=library
            )
        ax.axhline(0, color="grey", linewidth=0.5)
        ax.set(xscale="log", ylim=(-0.2, 0.03), title=corpus, xlabel="seconds")
        ax.set_ylabel("held-out nats a token, less ours")
    axes[0].legend(fontsize="x-small", loc="lower left")
    report.table("topics_against_peers", headlines)
    report.table("topics", ends)
    report.figure("topics", figure)


def run_hard(report: Report) -> None:
    """Many topics, and long rows that are not text: one split, against tomotopy alone."""
    rows = []
    for name, n_topics in _HARD.items():
        case = report.data, name, n_topics, 0
        points = isolated(measure_curve, *case, "tomotopy", RIVALS["tomotopy"].steps, {"eta": 0.1})
        fit = isolated(fit_ours, *case, "auto", 1)
        rows.append(_headline(f"{name}, K={n_topics}", [fit], {"tomotopy": [Curve.of(points)]}))
    report.table("hard", rows)
