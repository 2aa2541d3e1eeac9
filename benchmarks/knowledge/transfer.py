"""Topics from an earlier corpus: held-out likelihood, with every rival tuned on training rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import KFold

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import Transfer

from ..datasets import load_corpus, on_words
from ..peers import fit_gensim
from ..planted import matching
from ..protocol import held_out_nats
from ..report import Report, Row, panels
from .curves import draw, measure, tabulate

# The earlier corpus, the new one, the number of topics, and the training sizes.
TASKS = {
    "near reviews": ("cohen_betablockers", "cohen_calciumchannelblockers", 5, (50, 100, 200, 800)),
    "distant reviews": ("cohen_betablockers", "cohen_opioids", 5, (50, 100, 200, 800)),
    "bbc_news halves": ("bbc_news", "bbc_news", 5, (50, 200, 800)),
    "newsgroups halves": ("20newsgroups", "20newsgroups", 8, (50, 200, 4000)),
}
_FOLDS = KFold(3)


def refined(counts: sp.csr_array, n_topics: int) -> np.ndarray:
    return RegularizedTensorLDA(n_topics).fit(counts).components_


@cache
def prior_and_rows(data: Path, task: str, seed: int) -> tuple[np.ndarray, sp.csr_array]:
    """The earlier topics, on the new corpus's words; and the new rows, shuffled."""
    old_name, new_name, n_topics, _ = TASKS[task]
    old, new = load_corpus(data, old_name), load_corpus(data, new_name)
    rows = np.random.default_rng(seed).permutation(new.counts.shape[0])
    if old_name == new_name:
        earlier, rows = np.array_split(rows, 2)
        return refined(old.counts[earlier], n_topics), new.counts[rows]
    return refined(on_words(old, new.words), n_topics), new.counts[rows]


def ours(prior: np.ndarray, train: sp.csr_array, **settings: object) -> RegularizedTensorLDA:
    return RegularizedTensorLDA(len(prior), regularizer=Transfer(prior), **settings).fit(train)


def tuned(fit: Callable[[sp.csr_array], list[np.ndarray]], train: sp.csr_array) -> np.ndarray:
    """The best of the candidates that ``fit`` returns, on the same folds as our search."""
    folds = _FOLDS.split(train)
    scores = [[held_out_nats(topics, train[b]) for topics in fit(train[a])] for a, b in folds]
    return fit(train)[np.argmax(np.mean(scores, axis=0))]


def trial(data: Path, task: str, seed: int, size: int) -> Row:
    prior, rows = prior_and_rows(data, task, seed)
    train, test = rows[:size], rows[TASKS[task][3][-1] :][:2000]

    def averages(counts: sp.csr_array) -> list[np.ndarray]:
        own = refined(counts, len(prior))
        own = own[matching(prior, own, "cityblock")]
        return [share * prior + (1 - share) * own for share in np.linspace(0, 1, 11)]

    def gensims(counts: sp.csr_array) -> list[np.ndarray]:
        masses = (1e3, 3e4) if size <= 200 else (1e3 if "reviews" in task else 3e4,)
        return [fit_gensim(counts, len(prior), seed=seed, eta=m * prior + 0.01)[0] for m in masses]

    topics = {
        "ours": ours(prior, train).components_,
        "plain fit": refined(train, len(prior)),
        "prior alone": prior,
        "tuned average": tuned(averages, train),
        "gensim": tuned(gensims, train) if size <= 200 else gensims(train)[0],
    }
    return {method: held_out_nats(found, test) for method, found in topics.items()}


def run(report: Report) -> None:
    figure, axes = panels(len(TASKS), n_rows=2)
    rows = []
    for ax, (task, (*_, sizes)) in zip(axes, TASKS.items(), strict=True):
        curves = measure(report, trial, sizes, task)
        draw(ax, task, sizes, curves, "held-out nats per token")
        rows += tabulate(task, sizes, curves)
    axes[-1].legend(fontsize="small")
    report.table("transfer", rows)
    report.figure("transfer", figure)
