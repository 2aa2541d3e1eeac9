"""No prior: what learned smoothing and refinement add."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA

from ..datasets import load_corpus
from ..protocol import held_out_nats
from ..report import Report, Row
from .curves import measure, tabulate

_TASKS = {"bbc_news": 5, "ap": 10, "20newsgroups": 10}
_SIZES = (50, 200, 800)
_SETTINGS = {
    "ours": {},
    "plain moments": {"refine_iter": 0},
    "refined, smoothing 0.05": {"topic_word_prior": 0.05},
    "ours, unrefined, smoothing learned": {"topic_word_prior": "auto", "refine_iter": 0},
}


def trial(data: Path, name: str, seed: int, size: int) -> Row:
    counts = load_corpus(data, name).counts
    rows = np.random.default_rng(seed).permutation(counts.shape[0])
    train, test = counts[rows[:size]], counts[rows[_SIZES[-1] :][:1000]]
    models = {
        method: RegularizedTensorLDA(_TASKS[name], **own) for method, own in _SETTINGS.items()
    }
    return {name: held_out_nats(each.fit(train).components_, test) for name, each in models.items()}


def run(report: Report) -> None:
    tables = [tabulate(name, _SIZES, measure(report, trial, _SIZES, name)) for name in _TASKS]
    report.table("smoothing", [row for table in tables for row in table])
