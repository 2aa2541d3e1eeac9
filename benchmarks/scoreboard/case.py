"""One row of the scoreboard: what is measured, and what is promised of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone

from ..planted import matching
from ..report import Row

# How far the default may trail, in nats a token and in adjusted Rand index or accuracy.
NATS = 0.005
RAND = 0.05


class Case(NamedTuple):
    name: str
    measure: str
    rival: str
    # trial(data, seed) gives the measure at defaults, at refine_iter=0, and for the rival.
    trial: Callable[[Path, int], Any]
    # How far the default may trail refine_iter=0 and the rival, and refine_iter=0 the rival.
    behind_unrefined: float = np.inf
    behind_rival: float = np.inf
    unrefined_behind_rival: float = np.inf
    higher_is_better: bool = True

    def row(self, trials: np.ndarray) -> Row:
        """``trials`` has one row for each seed."""
        means = trials.mean(axis=0)
        default, unrefined, rival = means if self.higher_is_better else -means
        broken = (
            unrefined - default > self.behind_unrefined
            or rival - default > self.behind_rival
            or rival - unrefined > self.unrefined_behind_rival
        )
        # Paired with the rival, since a split that is hard for one is hard for both.
        noise = np.std(trials[:, 0] - trials[:, 2], ddof=1) / np.sqrt(len(trials))
        cells = ["" if np.isnan(mean) else f"{mean:.4f}" for mean in means]
        return {
            "case": self.name,
            "measure": self.measure,
            "default": cells[0],
            "refine_iter=0": cells[1],
            "rival": self.rival,
            "rival's": cells[2],
            "noise": f"{noise:.4f}",
            "promise": "broken" if broken else "kept",
        }


def both(model: Any, *data: Any) -> list[Any]:
    """``model`` fitted as it is, and with ``refine_iter=0``."""
    return [clone(model).fit(*data), clone(model).set_params(refine_iter=0).fit(*data)]


def named_by(classes: np.ndarray, clusters: np.ndarray, size: int) -> np.ndarray:
    """Each cluster's class, under the matching that agrees with ``classes`` most."""
    table = np.zeros((size, size))
    np.add.at(table, (clusters, classes), 1)
    return linear_sum_assignment(-table)[1]


def weight_drift(model: Any, X: Any) -> list[float]:
    """The largest change of a weight from ten times the rounds. The rival is no change."""
    fit = clone(model).fit(X)
    longer = clone(model).set_params(refine_iter=10 * fit.n_refine_iter_).fit(X)
    weights = longer.weights_[matching(fit.components_, longer.components_)]
    return [np.abs(fit.weights_ - weights).max(), np.nan, 0.0]


def convergence(name: str, trial: Callable[[Path, int], Any]) -> Case:
    return Case(
        f"converged: {name}",
        "weight drift",
        "ten times the rounds",
        trial,
        behind_rival=0.005,
        higher_is_better=False,
    )
