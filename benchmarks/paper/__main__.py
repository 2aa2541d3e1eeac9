"""Reproduce the paper's figures, and say whether each claim holds."""

from ..report import Report, main
from . import anticorrelation, gaussian_prior, mesh, sparsity, theorem, transfer

_EXPERIMENTS = {
    "Figure 1": gaussian_prior,
    "Figure 2": transfer,
    "Figure 3": anticorrelation,
    "Figure 4": mesh,
    "Figure 5": sparsity,
    "Theorem 1": theorem,
}


def run(report: Report) -> None:
    rows = [{"in": name} | row for name, own in _EXPERIMENTS.items() for row in own.run(report)]
    report.table("paper", rows)


PARTS = {"paper": run}

if __name__ == "__main__":
    main(__doc__, PARTS)
