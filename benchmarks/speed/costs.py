"""What a penalty, labels, a refit, inference and a second core cost, each beside its base."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import autograd.numpy as anp
import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.mixture import GaussianMixture

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import inspection
from rtdm_sklearn.regularizers import Labels, SeedWords, Transfer

from ..datasets import load_corpus, load_texts
from ..isolation import isolated
from ..planted import draw_means, draw_points, draw_sparse_counts
from ..protocol import split
from ..report import Report, timed

# The work, its seconds, what it is compared with, and the seconds of that.
Cost = tuple[str, float, str, float]


def overlap(topics: Any) -> Any:
    return anp.sum(anp.sum(topics, axis=0) ** 2) - anp.sum(topics**2)


def _seconds(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    return timed(partial(function, *arguments), repeats)[1]


def _one_pass(counts: Any, topics: np.ndarray) -> Any:
    """The least work of a round of EM: each non-zero count meets K numbers, there and back."""
    return counts.T @ (counts @ topics.T)


def _of_topics(data: Path) -> list[Cost]:
    train, test = split(load_corpus(data, "kos").counts)
    costs = []
    for size in (20, 100):
        prior = LDA(size).fit(test).components_
        seeds = np.argsort(-prior / (prior.mean(axis=0) + 1e-3))[:5, :3].tolist()
        plain = _seconds(LDA(size).fit, train)
        one_pass = _seconds(_one_pass, train, prior, repeats=9)
        costs.append((f"kos, K={size}, a default fit", plain, "one pass over the counts", one_pass))
        known = {
            "a callable at a fixed lam": {"regularizer": overlap, "lam": 1e5},
            "a callable": {"regularizer": overlap},
            "Transfer": {"regularizer": Transfer(prior)},
            "SeedWords": {"regularizer": SeedWords(seeds)},
        }
        for name, settings in known.items():
            seconds = _seconds(LDA(size, **settings).fit, train, repeats=3 if size == 20 else 1)
            costs.append((f"kos, K={size}, with {name}", seconds, "the fit without it", plain))
    models = LDA(20).fit(train), LatentDirichletAllocation(20, random_state=0).fit(train)
    for method in ("transform", "score"):
        ours, peer = (_seconds(getattr(model, method), train) for model in models)
        costs.append((f"kos, K=20, {method}", ours, "scikit-learn's", peer))
    return costs


def _of_mixtures(_: Path) -> list[Cost]:
    X, clusters = draw_points(0, draw_means(0, 10, 20, scale=1.0), 200_000)
    # Each class is two clusters, so that the labels must be spread.
    y = np.where(np.arange(len(X)) < 100, clusters // 2, -1)
    peer = GaussianMixture(10, covariance_type="spherical", random_state=0)
    labelled, work = _seconds(GMM(5, regularizer=Labels()).fit, X, y), "a mixture of 200,000 x 20"
    return [
        (f"{work}, K=10", _seconds(GMM(10).fit, X), "GaussianMixture", _seconds(peer.fit, X)),
        (f"{work}, K=5, with Labels", labelled, "the fit without them", _seconds(GMM(5).fit, X)),
    ]


def _of_refits(data: Path) -> list[Cost]:
    X = CountVectorizer(stop_words="english", min_df=2).fit_transform(
        load_texts(data, "stackoverflow")
    )
    X = X[np.random.default_rng(0).integers(X.shape[0], size=100_000)]
    model, fitting = timed(partial(LDA(20).fit, X), 3)
    seconds = timed(partial(inspection.bootstrap, model, X, n_resamples=4, random_state=0))[1]
    n_refits = 4 + 3  # three more start from scratch, for the stability
    return [
        ("a bootstrap refit of 100,000 short texts, K=20", seconds / n_refits, "the fit", fitting)
    ]


def _long_fit_seconds() -> float:
    return _seconds(LDA(20).fit, draw_sparse_counts(0, 60_000, 10_000, 20, 100).astype(float))


def run(report: Report) -> None:
    parts = _of_topics, _of_mixtures, _of_refits
    costs = [cost for part in parts for cost in isolated(part, report.data)]
    one, two = (isolated(_long_fit_seconds, threads=count) for count in (1, 2))
    costs.append(("topics of 60,000 x 10,000, K=20, on one core", one, "two cores", two))
    rows = [
        {"work": work, "seconds": f"{seconds:.3g}", "against": base}
        | {"its seconds": f"{against:.3g}", "ratio": f"{seconds / against:.2f}"}
        for work, seconds, base, against in costs
    ]
    report.table("costs", rows)
