"""The work of one process: one task on one draw of its data, under several variants."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..report import ignore_fit_warnings
from . import tables, topics
from .heuristics import switches
from .problem import Task
from .variants import Variant, names_used_by, scaled_constants

FIRST_SEED = 100  # the scoreboard's own seeds are kept out of tuning


@cache
def all_tasks() -> dict[str, Task]:
    return {task.name: task for task in (*topics.tasks(), *tables.tasks())}


@cache
def all_variants() -> dict[str, Variant]:
    return {each.title: each for each in (*switches(), *scaled_constants())}


def names_used(data: Path, task: str) -> set[str]:
    ignore_fit_warnings()
    with threadpool_limits(1):
        return names_used_by(all_tasks()[task].draw(data, FIRST_SEED).solve)


def trial(data: Path, task: str, seed: int, titles: list[str]) -> dict[str, float]:
    """Each variant's score. The unchanged package has the title ""."""
    ignore_fit_warnings()
    threadpool_limits(1)
    problem, found = all_tasks()[task].draw(data, seed), {}
    for variant in (Variant("", {}), *map(all_variants().__getitem__, titles)):
        with variant.applied():
            try:
                found[variant.title] = problem.solve()
            except Exception:  # a scaled constant may be invalid, as a probability above 1 is
                found[variant.title] = np.nan
    return found
