"""What each built-in regularizer costs, as a multiple of the same fit without it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA, regularizers

from ..datasets import load_corpus
from ..protocol import held_out_nats, split
from ..report import Report, timed

_N_ROWS = 1700


def kos_with_knowledge(data: Path, n_topics: int) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Training rows, test rows, the topics of other rows, and seed words from five of those."""
    train, test = split(load_corpus(data, "kos").counts)
    prior = RegularizedTensorLDA(n_topics, refine_iter=10).fit(train[_N_ROWS:]).components_
    return train[:_N_ROWS], test, prior, np.argsort(-prior / (prior.mean(axis=0) + 1e-3))[:5, :3]


def run(report: Report) -> None:
    rows = []
    for n_topics in (20, 100):
        train, test, prior, seeds = kos_with_knowledge(report.data, n_topics)
        # kos has neither labels nor a tree, so these stand in for them, to be timed.
        y = np.full(_N_ROWS, -1)
        y[np.argsort(-(train @ prior[:5].T) / train.sum(axis=1)[:, None], axis=0)[:10]] = range(5)
        names = [f"w{column}" for column in range(train.shape[1])]
        tree = {name: f"{place // 100}.{place // 10}.{place}" for place, name in enumerate(names)}
        built_in = [
            None,
            regularizers.AntiCorrelation(),
            regularizers.DirichletSparsity(),
            regularizers.Hierarchy.from_paths(tree),
            regularizers.Transfer(prior),
            regularizers.SeedWords(seeds.tolist()),
            regularizers.Labels(),
        ]
        plain = {}
        for regularizer in built_in:
            rows.append(
                {
                    "K": n_topics,
                    "regularizer": type(regularizer).__name__ if regularizer else "none",
                }
            )
            for label, rounds in (("", 0), ("refined: ", "auto")):
                model = RegularizedTensorLDA(n_topics, regularizer=regularizer, refine_iter=rounds)
                model.set_params(feature_names=names)
                seconds = timed(partial(model.fit, train, y), 3 if n_topics < 50 else 1)[1]
                rows[-1][f"{label}seconds"] = f"{seconds:.2f}"
                rows[-1][f"{label}multiple"] = f"{seconds / plain.setdefault(rounds, seconds):.1f}"
                rows[-1][f"{label}nats"] = f"{held_out_nats(model.components_, test):.3f}"
    report.table("regularized", rows)
