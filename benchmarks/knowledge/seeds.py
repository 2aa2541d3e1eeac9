"""Seed words: how often a test document's top topic is its class."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import scipy.sparse as sp

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import SeedWords

from ..datasets import load_corpus
from ..peers import fit_gensim, fit_tomotopy
from ..protocol import fold_in, token_ratios
from ..report import Report, Row, panels
from .curves import draw, measure, tabulate
from .seed_lists import TASKS

_SIZES = {"20newsgroups": (50, 200, 1000, 4000), "bbc_news": (50, 200, 1000, 1700)}


def spread_and_em(counts: sp.csr_array, is_seed: np.ndarray) -> np.ndarray:
    """Share each document among the lists whose words it holds; then three rounds of EM."""
    hits = counts @ is_seed.T
    topics = (counts.T @ (hits / np.maximum(hits.sum(axis=1, keepdims=True), 1))).T + is_seed + 0.1
    for _ in range(3):
        topics /= topics.sum(axis=1, keepdims=True)
        shares = fold_in(counts, topics)
        topics = topics * (token_ratios(counts, shares, topics).T @ shares).T + 0.1
    return topics / topics.sum(axis=1, keepdims=True)


def trial(data: Path, task: str, seed: int, size: int, peers: bool = True) -> Row:
    name, lists = TASKS[task]
    corpus = load_corpus(data, name)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(corpus.labels, [*lists])))
    train, test = corpus.counts[rows[:size]], rows[_SIZES[name][-1] :]
    is_seed = np.array([np.isin(corpus.words, words) for words in lists.values()], dtype=float)

    def ours(**settings: object) -> np.ndarray:
        # A list that is in no training row is refused, so its class gets an unseeded topic.
        unused = is_seed @ train.sum(axis=0) == 0
        seeds = {key: lists[key] for key, skip in zip(lists, unused, strict=True) if not skip}
        model = RegularizedTensorLDA(len(lists), regularizer=SeedWords(seeds), **settings)
        found = model.set_params(feature_names=corpus.words).fit(train).components_
        return found[np.argsort(np.argsort(unused, kind="stable"))]

    topics = {"ours": ours(), "spread and EM": spread_and_em(train, is_seed)}
    if peers:
        # A seed counts as 1% of an average topic's tokens.
        prior = 0.01 + is_seed * train.sum() / len(lists) / 100
        priors = {column: prior[:, column] for column in np.flatnonzero(is_seed.any(axis=0))}
        topics["tomotopy"] = fit_tomotopy(train, len(lists), seed=seed, word_priors=priors)[0]
        topics["gensim"] = fit_gensim(train, len(lists), seed=seed, eta=prior + 0.1)[0]
        topics["ours, unrefined"] = ours(refine_iter=0)
    names, counts = np.array(list(lists)), corpus.counts[test]
    return {
        method: np.mean(names[fold_in(counts, found).argmax(axis=1)] == corpus.labels[test])
        for method, found in topics.items()
    }


def run(report: Report) -> None:
    figure, axes = panels(len(TASKS))
    rows = []
    for ax, (task, (name, _)) in zip(axes, TASKS.items(), strict=True):
        curves = measure(report, trial, _SIZES[name], task)
        draw(ax, task, _SIZES[name], curves, "accuracy")
        rows += tabulate(task, _SIZES[name], curves)
    axes[-1].legend(fontsize="small")
    report.table("seeds", rows)
    report.figure("seeds", figure)
