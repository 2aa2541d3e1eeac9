"""A few labels for each class: accuracy on held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.semi_supervised import LabelSpreading

from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA
from rtdm_sklearn.regularizers import Labels

from ..datasets import load_corpus
from ..report import Report, Row
from ..tables import SIZES, few_labels, split_table
from .curves import measure, tabulate
from .seed_lists import TASKS

_PER_CLASS = (3, 10, 30)
_EM_ROUNDS = 20


def _by_em(y: np.ndarray, log_joint: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``log_joint(shares)`` fits a model, and scores the training rows and then the test rows."""
    given = shares = np.equal.outer(y, np.arange(y.max() + 1)) * 1.0
    for _ in range(_EM_ROUNDS):
        scores = log_joint(shares)
        shares = np.where(y[:, None] < 0, softmax(scores[: len(y)], axis=1), given)
    return scores[len(y) :].argmax(axis=1)


def tied_em(X: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    def log_joint(shares: np.ndarray) -> np.ndarray:
        counts = shares.sum(axis=0)
        means = shares.T @ X / counts[:, None]
        scatter = X.T * shares.sum(axis=1) @ X - means.T * counts @ means
        # As many rows of a sphere as there are features keep the first rounds well posed.
        scatter += X.var(axis=0).sum() * np.eye(X.shape[1])
        slopes = np.linalg.solve(scatter / (counts.sum() + X.shape[1]), means.T)
        return np.r_[X, test] @ slopes - np.sum(means.T * slopes, axis=0) / 2 + np.log(counts)

    return _by_em(y, log_joint)


def naive_bayes_em(X: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    def log_joint(shares: np.ndarray) -> np.ndarray:
        counts = X.T @ shares + 0.1
        logs = np.log(counts / counts.sum(axis=0))
        return np.r_[X @ logs, test @ logs]

    return _by_em(y, log_joint)


def _rivals(X: np.ndarray, y: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    known = np.flatnonzero(y >= 0)
    means = np.array([X[np.flatnonzero(y == c)].mean(axis=0) for c in range(y.max() + 1)])
    logistic = LogisticRegression(max_iter=2000).fit(X[known], y[known])
    # An empty document would be the nearest neighbour of all the others.
    filled = np.flatnonzero(abs(X).sum(axis=1))
    spreading = LabelSpreading("knn", alpha=0.9, max_iter=200).fit(X[filled], y[filled])
    return {
        "logistic": logistic.predict(test),
        "centroid": pairwise_distances_argmin(test, means.reshape(len(means), -1)),
        "LabelSpreading": spreading.predict(test),
    }


def trial(data: Path, task: str, seed: int, per_class: int, rivals: bool = True) -> Row:
    if task in SIZES:
        X, classes, test, truth = split_table(data, task, seed, SIZES[task][-1])
        model = RegularizedTensorGMM(covariance_type="full")
    else:
        corpus = load_corpus(data, TASKS[task][0])
        rows = np.flatnonzero(np.isin(corpus.labels, [*TASKS[task][1]]))
        rows = np.random.default_rng(seed).permutation(rows)
        codes, cut = np.unique(corpus.labels[rows], return_inverse=True)[1], len(rows) * 2 // 3
        X, test = corpus.counts[rows[:cut]], corpus.counts[rows[cut:]]
        (classes, truth), model = np.split(codes, [cut]), RegularizedTensorLDA()
    y = few_labels(classes, per_class)
    model.set_params(n_components=y.max() + 1, regularizer=Labels())
    found = {"ours": model.fit(X, y).predict(test)}
    if rivals and task in SIZES:
        found |= _rivals(X, y, test) | {"EM": tied_em(X, y, test)}
    elif rivals:
        weighting = TfidfTransformer(sublinear_tf=True).fit(X)
        weighted = weighting.transform(X), y, weighting.transform(test)
        found |= _rivals(*weighted) | {"EM": naive_bayes_em(*weighted)}
    return {method: np.mean(labels == truth) for method, labels in found.items()}


def run(report: Report) -> None:
    rows = []
    for task in (*SIZES, "newsgroups A", "newsgroups B"):
        rows += tabulate(task, _PER_CLASS, measure(report, trial, _PER_CLASS, task))
    report.table(
        "labels", [{k.replace("rows", "labels a class"): v for k, v in r.items()} for r in rows]
    )
