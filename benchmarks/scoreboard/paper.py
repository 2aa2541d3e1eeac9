"""The paper's five figures, each as a share of what the same fit gives without the penalty."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.regularizers import AntiCorrelation, DirichletSparsity, GaussianPrior, Transfer

from ..paper import gaussian_prior, mesh, sparsity, transfer
from ..planted import draw_counts, draw_topics, l2_error
from .case import Case, both


def _shares(model: Any, X: Any, measure: Callable[[np.ndarray], float]) -> list[float]:
    pairs = zip(both(model, X), both(clone(model).set_params(regularizer=None), X), strict=True)
    return [*(measure(fit.components_) / measure(free.components_) for fit, free in pairs), 1.0]


def _gaussian_prior(data: Path, seed: int) -> list[float]:
    means, X, _ = gaussian_prior.problem(seed)
    model = GMM(4, regularizer=GaussianPrior(), n_pseudo=50, lam=0.5, random_state=seed)
    return _shares(model, X, partial(l2_error, means))


def _transfer(data: Path, seed: int) -> list[float]:
    truth, prior = transfer.planted_pair(seed)
    model = LDA(4, regularizer=Transfer(prior), n_pseudo=30)
    return _shares(model, draw_counts(seed, truth, 100, length=20), partial(l2_error, truth))


def _anticorrelation(data: Path, seed: int) -> list[float]:
    model = LDA(4, regularizer=AntiCorrelation(), n_pseudo=30, lam=3e7)
    return _shares(model, draw_counts(seed, draw_topics(seed, 4, 100, 0.5), 100), AntiCorrelation())


def _hierarchy(data: Path, seed: int) -> list[float]:
    corpus, tree = mesh.review(data, "cohen_betablockers")
    rows = np.random.default_rng(seed).permutation(corpus.counts.shape[0])[:500]
    by_position = tree.from_paths([tree.paths[word] for word in corpus.words])
    model = LDA(3, regularizer=by_position, n_pseudo=100)
    return _shares(model, corpus.counts[rows], lambda topics: -1 / by_position(topics))


def _sparsity(small: bool, data: Path, seed: int) -> list[float]:
    truth, X = sparsity.small_problem(seed) if small else sparsity.problem(seed, sparsity.NOISE)
    model = LDA(4, regularizer=DirichletSparsity(), n_pseudo="auto" if small else 1.0)
    return _shares(model, X, partial(l2_error, truth))


def cases() -> Iterator[Case]:
    for title, measure, trial, limit in [
        ("1, a Gaussian prior", "error", _gaussian_prior, 0.97),
        ("2, transfer", "error", _transfer, 0.7),
        ("3, anti-correlation", "correlation", _anticorrelation, 0.9),
        ("4, the MeSH tree", "one over closeness", _hierarchy, 0.25),
        ("5, sparsity", "error", partial(_sparsity, False), 0.6),
        ("5, the small corpus", "error", partial(_sparsity, True), 0.65),
    ]:
        name, lead = f"paper: figure {title}", limit - 1
        yield Case(name, f"relative {measure}", "no penalty", trial, np.inf, lead, lead, False)
