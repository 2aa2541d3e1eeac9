"""How much sooner than the tuned rivals our topics reach their held-out likelihood."""

from __future__ import annotations

import json
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA

from ..datasets import load_corpus
from ..isolation import isolated
from ..protocol import coherence, held_out_nats, split
from ..report import Report, Row, committed_table, extent, panels, timed
from .rivals import CORPORA, RIVALS, SPLITS, Curve, best_settings, measure_curve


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


def _headline(corpus: str, fits: list[Fit], curves: dict[str, list[Curve]]) -> Row:
    """On each split, the best rival is the first to reach our likelihood, or else the highest."""
    names, leads, reached, gaps = [], [], [], []
    for place, fit in enumerate(fits):
        own = {name: each[place] for name, each in curves.items() if place < len(each)}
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


def tune(report: Report) -> None:
    """Search for each rival's best settings. No change to this package can move them."""
    pairs = list(product(CORPORA, RIVALS))
    found = report.each(best_settings, [(report.data, *pair) for pair in pairs])
    rows = [
        {"corpus": corpus, "library": library, "settings": json.dumps(settings)}
        for (corpus, library), settings in zip(pairs, found, strict=True)
    ]
    report.table("rivals", rows)


def run(report: Report) -> None:
    settings = {
        (r["corpus"], r["library"]): json.loads(r["settings"]) for r in committed_table("rivals")
    }
    figure, axes = panels(len(CORPORA), n_rows=2)
    headlines = []
    for ax, (name, n_topics) in zip(axes, CORPORA.items(), strict=True):
        corpus, case = f"{name}, K={n_topics}", (report.data, name, n_topics)
        fits = [isolated(fit_ours, *case, seed, "auto", 5) for seed in SPLITS]
        rivals = {
            library: [
                isolated(measure_curve, *case, seed, library, rival.steps, settings[name, library])
                for seed in rival.splits
            ]
            for library, rival in RIVALS.items()
        }
        headlines.append(_headline(corpus, fits, rivals))
        ours = {
            "ours": fits[0],
            "ours, no numba": isolated(fit_ours, *case, 0, "auto", 1, numba=False),
            "ours, unrefined": isolated(fit_ours, *case, 0, 0, 5),
        }
        for (library, fit), marker in zip(ours.items(), "*xo", strict=True):
            ax.scatter(fit.seconds, fit.nats - fits[0].nats, 70, "k", marker=marker, label=library)
        for library, (curve, *_) in rivals.items():
            ax.plot(curve.seconds, curve.nats - fits[0].nats, ".-", label=library)
        ax.axhline(0, color="grey", linewidth=0.5)
        ax.set(xscale="log", ylim=(-0.2, 0.04), title=corpus, xlabel="seconds")
        ax.set_ylabel("held-out nats a token, less ours")
    axes[0].legend(fontsize="x-small", loc="lower left")
    report.table("topics_against_peers", headlines)
    report.figure("topics", figure)
