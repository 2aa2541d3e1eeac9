"""Seeds for one rare theme: finding its posts, and measuring its size."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import SeedWords

from ..datasets import load_corpus
from ..report import Report, spread
from .curves import SEEDS
from .seed_lists import THEMES

_N_ROWS = 3000


def trial(data: Path, group: str, words: list[str], share: float, seed: int) -> list[float]:
    """Average precision, ours and keyword search's; and estimated over true share of the tokens."""
    corpus, random = load_corpus(data, "20newsgroups"), np.random.default_rng(seed)
    inside, outside = (
        random.permutation(np.flatnonzero((corpus.labels == group) == s)) for s in (True, False)
    )
    n_inside = round(share * _N_ROWS)
    counts = corpus.counts[np.r_[inside[:n_inside], outside[: _N_ROWS - n_inside]]]
    truth, lengths = np.arange(_N_ROWS) < n_inside, counts.sum(axis=1)
    hits = counts @ np.isin(corpus.words, words)
    model = RegularizedTensorLDA(10, regularizer=SeedWords([words]), feature_names=corpus.words)
    ours, by_count, by_share = (
        average_precision_score(truth, scores)
        for scores in (model.fit_transform(counts)[:, 0], hits, hits / np.maximum(lengths, 1))
    )
    return [ours, max(by_count, by_share), model.weights_[0] * lengths.sum() / lengths[truth].sum()]


def run(report: Report) -> None:
    rows = []
    for label, themes in THEMES.items():
        for share in (0.02, 0.05):
            cases = [
                (report.data, *theme, share, seed) for theme in themes.items() for seed in SEEDS
            ]
            ours, search, prevalence = np.transpose(report.each(trial, cases))
            leads = (ours - search).reshape(len(themes), -1).mean(axis=1)
            rows.append(
                {
                    "subjects": label,
                    "share of posts": f"{share:.0%}",
                    "ours": f"{ours.mean():.3f}",
                    "keyword search": f"{search.mean():.3f}",
                    "lead": f"{leads.mean():+.3f}",
                    "least lead of a subject": f"{leads.min():+.3f}",
                    "estimated / true prevalence": spread(prevalence, 2),
                }
            )
    report.table("themes", rows)
