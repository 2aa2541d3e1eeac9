"""How time and memory grow with rows, features, components and the documents' length."""

from __future__ import annotations

from typing import Any

from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA

from ..isolation import added_memory, isolated, megabytes
from ..planted import draw_means, draw_points, draw_sparse_counts
from ..report import Report, Row, timed
from .costs import overlap

_TOPICS = {"N": 20_000, "D": 10_000, "K": 20, "length": 100}
_MIXTURE = {"N": 20_000, "D": 100, "K": 20}
_CASES = [
    _TOPICS,
    *(_TOPICS | {key: 10 * value} for key, value in _TOPICS.items()),
    _TOPICS | {"D": 100_000, "penalty": "a callable"},
    _MIXTURE,
    *(_MIXTURE | {key: 10 * _MIXTURE[key]} for key in ("N", "D")),
]


def trial(case: dict[str, Any]) -> Row:
    N, D, K = case["N"], case["D"], case["K"]
    if "length" in case:
        X = draw_sparse_counts(0, N, D, K, case["length"]).astype(float)
        kind, size = RegularizedTensorLDA, X.data.nbytes + X.indices.nbytes
    else:
        X = draw_points(0, draw_means(0, K, D), N)[0]
        kind, size = RegularizedTensorGMM, X.nbytes
    kind(2).fit(X[:100, :100])  # starts numba
    model = kind(K, regularizer=overlap if "penalty" in case else None)
    (_, seconds), added = added_memory(lambda: timed(lambda: model.fit(X)))
    return {
        "model": "topics" if "length" in case else "mixture",
        "setting": ", ".join(f"{key}={value}" for key, value in case.items()),
        "seconds": f"{seconds:.2f}",
        "input, MB": f"{size / 1e6:.0f}",
        "added, MB": f"{added:.0f}",
        "whole process, MB": f"{megabytes():.0f}",
    }


def run(report: Report) -> None:
    report.table("growth", [isolated(trial, case) for case in _CASES])
