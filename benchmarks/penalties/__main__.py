"""What lam="auto" gains with a true penalty, loses with a wrong one, and costs in time."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.base import clone

from rtdm_sklearn.inspection import penalty_path

from ..report import Report, Row, ignore_fit_warnings, main, timed
from .pairs import KEPT_OUT, TUNING, WRONG

_DRAWS = range(5)


def trial(data: Path, name: str, seed: int, searches: bool = True) -> list[float]:
    """The default's gain, the best in hindsight, the plain score's standard error, and the cost."""
    ignore_fit_warnings()
    model, train, test = (TUNING | KEPT_OUT | WRONG)[name](data, seed)
    plain = clone(model.set_params(random_state=0)).set_params(n_pseudo=0).fit(train)
    scores = plain.score_samples(test)
    seconds = timed(lambda: model.fit(train))[1]

    def gain(lam: float) -> float:
        return clone(model).set_params(lam=lam).fit(train).score(test) - scores.mean()

    own, own_seconds = timed(lambda: gain(model.lam_))
    # The grid has steps of 10 ** 0.5, and grows until its best value has two worse ones each side.
    centre, gains = model.lam_ or penalty_path(model)["lam"][1], {0: own}
    while searches and (new := {max(gains, key=gains.get) + k for k in (-2, -1, 1, 2)} - {*gains}):
        gains |= {k: gain(centre * 10 ** (k / 2)) if abs(k) < 9 else -np.inf for k in new}
    error = scores.std() / np.sqrt(len(scores))
    return [
        model.score(test) - scores.mean(),
        max(0, *gains.values()),
        error,
        seconds / own_seconds if model.lam_ else np.nan,
    ]


def _means(report: Report, name: str, searches: bool) -> np.ndarray:
    found = np.array(report.each(trial, [(report.data, name, s, searches) for s in _DRAWS]))
    return np.r_[found[:, :3].mean(axis=0), np.nanmedian(found[:, 3])]


def true_penalties(report: Report) -> None:
    rows: list[Row] = []
    for name in TUNING | KEPT_OUT:
        gain, best, _, cost = _means(report, name, True)
        rows.append(
            {
                "data and penalty": name + " (kept out)" * (name in KEPT_OUT),
                "gain, nats a row": f"{gain:.3f}",
                "gain of the best lam": f"{best:.3f}",
                "share": f"{gain / best:.0%}" if best else "",
                "cost, in fits": f"{cost:.1f}",
            }
        )
    report.table("penalties", rows)


def wrong_penalties(report: Report) -> None:
    rows = []
    for name in WRONG:
        gain, _, error, _ = _means(report, name, False)
        cells = {
            "gain, nats a row": f"{gain:.3f}",
            "standard error of the plain score": f"{error:.3f}",
        }
        rows.append({"data and penalty": name} | cells)
    report.table("penalties_wrong", rows)


PARTS = {"true": true_penalties, "wrong": wrong_penalties}

if __name__ == "__main__":
    main(__doc__, PARTS)
