"""Tables and plots of scores by method and training size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..report import Report, Row, band, ticks_at

SEEDS = range(5)
# For each method, an array of shape (seeds, sizes, ...).
Curves = dict[str, np.ndarray]


def measure(report: Report, trial: Callable[..., Row], sizes: Sequence[int], *task: Any) -> Curves:
    """``trial(data, *task, seed, size)`` gives each method's score."""
    results = report.each(trial, [(report.data, *task, s, n) for s in SEEDS for n in sizes])
    stacked = {method: np.array([result[method] for result in results]) for method in results[0]}
    return {m: a.reshape(len(SEEDS), len(sizes), *a.shape[1:]) for m, a in stacked.items()}


def tabulate(task: str, sizes: Sequence[int], curves: Curves, digits: int = 3) -> list[Row]:
    """Means over the seeds. The lead is the first method's, over the best that is not ours."""
    means = {method: values.mean(axis=0) for method, values in curves.items()}
    rivals = [values for method, values in means.items() if not method.startswith("ours")]
    leads = next(iter(means.values())) - np.max(rivals, axis=0)
    return [
        {"task": task, "rows": size}
        | {method: f"{values[place]:.{digits}f}" for method, values in means.items()}
        | {"lead": f"{leads[place]:+.{digits}f}"}
        for place, size in enumerate(sizes)
    ]


def draw(ax: Any, task: str, sizes: Sequence[int], curves: Curves, measure: str) -> None:
    for method, values in curves.items():
        ours = method.startswith("ours")
        band(ax, sizes, values, method, linewidth=2 if ours else 1, linestyle="-" if ours else "--")
    ax.set(xscale="log", title=task, xlabel="training rows", ylabel=measure)
    ticks_at(ax, sizes)
