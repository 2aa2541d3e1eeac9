"""Mixtures on tables with gaps: against imputing first, and how time and memory grow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from time import process_time
from typing import Any

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import adjusted_rand_score

from rtdm_sklearn import RegularizedTensorGMM as GMM

from .isolation import added_memory, isolated
from .planted import draw_means, draw_points
from .report import Report, main
from .tables import SIZES, split_table

_TABLES = ("iris", "wine", "pendigits")
_SHAPES = ("spherical", "diag", "tied", "full")
_SPLITS, _BLANK = 5, 0.2


def blanked(X: np.ndarray, share: float, seed: int) -> np.ndarray:
    return np.where(np.random.default_rng([seed, 26]).random(X.shape) < share, np.nan, X)


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = process_time()
    return function(), process_time() - start


def trial(report: Report, name: str, shape: str, seed: int) -> list[float]:
    """On held-out rows with gaps: our index and error, then the rival's; and two times."""
    X, _, test, truth = split_table(report.data, name, seed, SIZES[name][-1])
    train, holed = np.split(blanked(np.r_[X, test], _BLANK, seed), [len(X)])
    new = partial(GMM, truth.max() + 1, covariance_type=shape, random_state=seed)
    imputer = IterativeImputer(random_state=seed)
    rival = new().fit(imputer.fit_transform(train))
    (ours, seconds), whole = _timed(lambda: new().fit(train)), _timed(lambda: new().fit(X))[1]
    filled = imputer.transform(holed)

    def error(values: np.ndarray) -> float:
        return np.sqrt(np.mean(((values - test) / X.std(axis=0))[np.isnan(holed)] ** 2))

    return [
        adjusted_rand_score(truth, ours.predict(holed)),
        adjusted_rand_score(truth, rival.predict(filled)),
        error(ours.impute(holed)),
        error(filled),
        seconds,
        whole,
    ]


def quality(report: Report) -> None:
    rows = []
    for shape, name in product(_SHAPES, _TABLES):
        found = np.mean([trial(report, name, shape, seed) for seed in range(_SPLITS)], axis=0)
        titles = "index", "imputer's index", "error", "imputer's error"
        rows.append(
            {"shape": shape, "table": name}
            | {title: f"{value:.3f}" for title, value in zip(titles, found, strict=False)}
            | {"time over the whole table's": f"{found[4] / found[5]:.1f}"}
        )
    report.table("gaps", rows)


def _cost(shape: str, n_rows: int) -> tuple[float, float, float]:
    X = blanked(draw_points(0, draw_means(0, 5, 40), n_rows)[0], _BLANK, 0)
    own = len(np.unique(np.packbits(np.isnan(X), axis=1), axis=0)) / n_rows
    fit = partial(GMM(5, covariance_type=shape, random_state=0).fit, X)
    (_, seconds), memory = added_memory(partial(_timed, fit))
    return own, seconds, memory


def growth(report: Report) -> None:
    rows = []
    for shape, n_rows in product(("spherical", "full"), (50_000, 200_000)):
        own, seconds, memory = isolated(_cost, shape, n_rows)
        rows.append(
            {"shape": shape, "rows": f"{n_rows:,}", "patterns a row": f"{own:.2f}"}
            | {"seconds": f"{seconds:.1f}", "added MB": f"{memory:.0f}"}
        )
    report.table("gaps_growth", rows, keep=False)


PARTS = {"quality": quality, "growth": growth}

if __name__ == "__main__":
    main(__doc__, PARTS)
