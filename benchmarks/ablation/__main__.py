"""Switch off each heuristic, halve and double each tuned constant, and show which scores move."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

import numpy as np

from ..report import Report, Row
from .constants import tuned_constants
from .problem import Task
from .trials import FIRST_SEED, all_tasks, all_variants, names_used, trial


def _row(title: str, tasks: list[Task], trials: dict[str, list[dict]]) -> Row:
    """A score has moved if its mean change exceeds both its resolution and two standard errors."""
    moves, moved = [], []
    for task in tasks:
        before, after = (np.array([each[key] for each in trials[task.name]]) for key in ("", title))
        changes = after - before
        noise = max(task.resolution, 2 * changes.std(ddof=1) / np.sqrt(len(changes)))
        moves.append(changes.mean() / noise)
        if not abs(moves[-1]) <= 1:
            moved.append(f"{task.name}: {changes.mean():+.3f}")
    return {
        "change": title,
        "tasks": len(tasks),
        "mean move, in noises": f"{np.mean(moves):+.2f}" if tasks else "",
        "scores that moved": "; ".join(moved),
    }


def _evenly(items: list[Task], most: int) -> list[Task]:
    places = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[place] for place in np.rint(places).astype(int)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", default="", help="a pattern for the changes; no table is written")
    parser.add_argument("--tasks", default="", help="a pattern for the tasks; no table is written")
    parser.add_argument("--most", type=int, default=4, help="the most tasks for one change")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds, at least 2")
    parser.add_argument("--jobs", type=int, default=-1, help="the number of processes")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; doc/benchmarks.rst describes the layout")
    report = Report(options.data, Path(__file__).parent, options.jobs)
    print(f"The package has {len(list(tuned_constants()))} tuned constants.")

    tasks = [task for name, task in all_tasks().items() if re.search(options.tasks, name)]
    used = report.each(names_used, [(report.data, task.name) for task in tasks])
    reached = {
        title: _evenly(
            [t for t, u in zip(tasks, used, strict=True) if each.is_reached(u)], options.most
        )
        for title, each in all_variants().items()
        if re.search(options.only, title)
    }
    titles = {task.name: [title for title in reached if task in reached[title]] for task in tasks}
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    jobs = [(report.data, name, seed, own) for name, own in titles.items() if own for seed in seeds]
    trials: dict[str, list[dict]] = {name: [] for name in titles}
    for (_, name, *_), found in zip(jobs, report.each(trial, jobs), strict=True):
        trials[name].append(found)
    rows = [_row(title, own, trials) for title, own in reached.items()]
    report.table("ablation", rows, keep=not (options.only or options.tasks))


if __name__ == "__main__":
    main()
