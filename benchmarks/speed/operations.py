"""On kos with 20 topics: regularized fits, inference, first calls, and the plain fit's floor."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import AntiCorrelation, DirichletSparsity, SeedWords, Transfer

from ..datasets import load_corpus
from ..isolation import isolated
from ..protocol import split
from ..report import Report, timed


def inference_seconds(data: Path, method: str) -> float:
    train, _ = split(load_corpus(data, "kos").counts)
    return timed(partial(getattr(RegularizedTensorLDA(20).fit(train), method), train), 5)[1]


def first_call_seconds(data: Path, cache: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache
    train, _ = split(load_corpus(data, "kos").counts)
    return timed(lambda: RegularizedTensorLDA(20, refine_iter=10).fit(train))[1]


def floor_row(data: Path, name: str, n_topics: int) -> dict[str, str]:
    """The products with the counts that four Krylov passes and the sketch cannot avoid."""
    train, _ = split(load_corpus(data, name).counts)
    wide, narrow = (np.ones((train.shape[1], size)) for size in (n_topics + 10, n_topics))

    def passes() -> None:
        for block in (wide, wide, wide, wide, narrow):
            train.T @ (projected := train @ block)
        train.T @ projected

    floor, fit = timed(passes, 5)[1], timed(lambda: RegularizedTensorLDA(n_topics).fit(train), 5)[1]
    cells = {"floor, ms": f"{1e3 * floor:.0f}", "fit, ms": f"{1e3 * fit:.0f}"}
    return {"corpus": name} | cells | {"fit / floor": f"{fit / floor:.1f}"}


def run(report: Report) -> None:
    corpus = load_corpus(report.data, "kos")
    train, test = split(corpus.counts)
    peer, peer_seconds = timed(lambda: LatentDirichletAllocation(20, random_state=0).fit(train))
    rows = []

    def add(work: str, seconds: float, against: float) -> None:
        cells = {"seconds": f"{seconds:.3g}", "scikit-learn": f"{against:.3g}"}
        rows.append({"work": work} | cells | {"times faster": f"{against / seconds:.1f}"})

    earlier = RegularizedTensorLDA(20, refine_iter=10).fit(test)
    seeds = SeedWords(np.argsort(-earlier.components_)[:5, :3].tolist())
    for regularizer in (AntiCorrelation(), DirichletSparsity(), Transfer(earlier), seeds):
        model = RegularizedTensorLDA(20, regularizer=regularizer)
        seconds = timed(partial(model.fit, train), 3)[1]
        add(f"fit, {type(regularizer).__name__} ({model.n_iter_} steps)", seconds, peer_seconds)
    with TemporaryDirectory() as cache:
        for when in ("ever (numba compiles)", "in a process (numba loads)"):
            add(
                f"first refined fit {when}",
                isolated(first_call_seconds, report.data, cache),
                peer_seconds,
            )
    for method in ("transform", "score"):
        against = timed(partial(getattr(peer, method), train), 3)[1]
        for numba, label in ((True, method), (False, f"{method}, no numba")):
            add(label, isolated(inference_seconds, report.data, method, numba=numba), against)
    report.table("operations", rows)
    corpora = [("kos", 20), ("ap", 20), ("bbc_news", 5), ("20newsgroups", 20)]
    report.table("floor", [floor_row(report.data, *corpus) for corpus in corpora])
