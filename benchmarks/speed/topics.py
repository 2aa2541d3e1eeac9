"""Every library on the same splits, judged by one protocol."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from rtdm_sklearn import RegularizedTensorLDA

from ..datasets import load_corpus
from ..isolation import CORES, added_memory, isolated
from ..peers import Timed, fit_gensim, fit_sklearn, fit_tomotopy
from ..protocol import coherence, held_out_nats, split
from ..report import Report, Row, panels, timed

_USUAL = [("kos", 20), ("ap", 20), ("bbc_news", 5), ("20newsgroups", 20)]
# Only tomotopy is the rival here, at one thread.
_HARD = [("20newsgroups", 100), ("pbmc_facs", 10)]


def fit_ours(refine_iter: int, counts: sp.csr_array, n_topics: int, threads: int) -> Timed:
    model = RegularizedTensorLDA(n_topics, refine_iter=refine_iter)
    return timed(lambda: model.fit(counts).components_, repeats=5 if n_topics < 50 else 1)


LIBRARIES = {
    "ours, plain": partial(fit_ours, 0),
    "ours, refined": partial(fit_ours, 10),
    "ours, refined, no numba": partial(fit_ours, 10),
    "scikit-learn": fit_sklearn,
    "gensim": fit_gensim,
    "tomotopy": fit_tomotopy,
}


def trial(data: Path, name: str, n_topics: int, library: str, threads: int) -> list[float]:
    train, test = split(load_corpus(data, name).counts)
    fit = LIBRARIES[library]
    fit(train[:30, :300], 2, 1)  # imports and compilation are timed in `operations`
    (topics, seconds), memory = added_memory(lambda: fit(train, n_topics, threads))
    unit = topics / np.linalg.norm(topics, axis=1, keepdims=True)
    likeness = np.triu(unit @ unit.T, 1).max()
    return [held_out_nats(topics, test), coherence(topics, train), likeness, seconds, memory]


def _comparison(corpus: str, ours: str, peer: str, results: dict[str, list[float]]) -> Row:
    nats, npmi = np.subtract(results[ours], results[peer])[:2]
    return {
        "corpus": corpus,
        "comparison": f"{ours} / {peer}",
        "nats": f"{nats:+.3f}",
        "coherence": f"{npmi:+.3f}",
        "times faster": f"{results[peer][3] / results[ours][3]:.0f}",
    }


def run(report: Report, hard: bool = False) -> None:
    corpora, usual, label = (_HARD, False, "hard") if hard else (_USUAL, True, "topics")
    figure, axes = panels(len(corpora))
    rows, comparisons = [], []
    for ax, (name, n_topics) in zip(axes, corpora, strict=True):
        corpus, results = f"{name}, K={n_topics}", {}
        for color, library in enumerate(LIBRARIES):
            if not usual and library in ("scikit-learn", "gensim"):
                continue
            run_on = partial(isolated, trial, report.data, name, n_topics, library)
            numba = "no numba" not in library
            nats, npmi, likeness, seconds, memory = results[library] = run_on(1, numba=numba)
            ax.scatter(seconds, nats, color=f"C{color}", marker="os"[color > 2], label=library)
            rows.append(
                {
                    "corpus": corpus,
                    "library": library,
                    "nats": f"{nats:.3f}",
                    "coherence": f"{npmi:.3f}",
                    "nearest pair": f"{likeness:.2f}",
                    "seconds": f"{seconds:.3g}",
                    "MB": f"{memory:.0f}",
                }
            )
            if usual:
                nats, *_, seconds, _ = run_on(CORES, threads=CORES, numba=numba)
                rows[-1][f"nats, {CORES} cores"] = f"{nats:.3f}"
                rows[-1][f"seconds, {CORES} cores"] = f"{seconds:.3g}"
        if usual:
            comparisons.append(_comparison(corpus, "ours, plain", "scikit-learn", results))
        comparisons.append(_comparison(corpus, "ours, refined", "tomotopy", results))
        ax.set(xscale="log", title=corpus, xlabel="seconds", ylabel="held-out nats per token")
    axes[0].legend(fontsize="small")
    report.table(label, rows)
    report.table(f"{label}_against_peers", sorted(comparisons, key=lambda row: row["comparison"]))
    report.figure(label, figure)
