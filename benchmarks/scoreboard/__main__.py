"""Measure quality with nothing set, and show what moved against the committed table."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..report import Report, Row, committed_table, ignore_fit_warnings
from . import classes, mixtures, paper, topics
from .case import Case

_MANUAL = Path(__file__).parents[2] / "doc"
_N_SEEDS = 5


def _trials(cases: list[Case], data: Path, seed: int) -> list[list[float]]:
    ignore_fit_warnings()
    with threadpool_limits(1):
        return [case.trial(data, seed) for case in cases]


def moves(cases: list[Case], rows: list[Row], committed: list[Row]) -> Iterator[str]:
    """A line for each row whose default has moved by more than its noise."""
    earlier = {(row["case"], row["measure"]): row for row in committed}
    for case, row in zip(cases, rows, strict=True):
        if (old := earlier.get((case.name, case.measure))) is None:
            yield f"new     {case.name}"
            continue
        change = float(row["default"]) - float(old["default"])
        if abs(change) > max(float(row["noise"]), float(old["noise"])):
            verdict = "better" if (change > 0) == case.higher_is_better else "WORSE "
            yield f"{verdict}  {case.name}: {case.measure} {old['default']} to {row['default']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", help="a pattern for the cases' names; no table is written")
    parser.add_argument("--first-seed", type=int, default=0, help="100 or more, for tuning")
    parser.add_argument("--out", type=Path, default=_MANUAL, help="default: doc")
    parser.add_argument("--jobs", type=int, default=-1, help="the number of processes")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; doc/benchmarks.rst describes the layout")
    cases = [case for part in (topics, mixtures, classes, paper) for case in part.cases()]
    cases = [case for case in cases if re.search(options.only or "", case.name)]
    if not cases:
        parser.error(f"no case matches {options.only!r}")
    committed = committed_table("scoreboard")

    report, first = Report(options.data, options.out, options.jobs), options.first_seed
    # Neighbouring cases share their data and priors, so each task takes a run of them.
    runs = [cases[start : start + 6] for start in range(0, len(cases), 6)]
    seeds = range(first, first + _N_SEEDS)
    found = iter(report.each(_trials, [(run, report.data, s) for run in runs for s in seeds]))
    trials = np.hstack([[next(found) for _ in seeds] for _ in runs]).swapaxes(0, 1)
    rows = [case.row(own) for case, own in zip(cases, trials, strict=True)]

    report.table("scoreboard", rows, keep=not options.only and first == 0)
    n_broken = sum(row["promise"] == "broken" for row in rows)
    print(f"\n{n_broken} of {len(rows)} promises are broken.")
    if first == 0:
        print("Against the committed table:")
        print("\n".join(moves(cases, rows, committed)) or "Nothing moved by more than its noise.")


if __name__ == "__main__":
    main()
