"""Regularized fits at their defaults, beside the same fits at an earlier commit. It needs git."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA, regularizers

from ..datasets import load_points
from ..isolation import megabytes
from ..planted import draw_sparse_counts
from ..protocol import held_out_nats
from ..report import Report, ignore_fit_warnings, timed
from .regularized import kos_with_knowledge

_COMMIT = "ed7d170"
_ROOT = Path(__file__).parents[2]


def mixture(data: Path, name: str) -> tuple[float, float]:
    X, y = load_points(data, "pendigits")
    results = []
    for seed in range(8):
        train, other, test = np.split(np.random.default_rng(seed).permutation(len(X)), [100, 500])
        known = np.array([X[other][y[other] == digit][:20].mean(axis=0) for digit in range(10)])
        arguments = {"Transfer": [known], "GaussianPrior": [30.0]}.get(name, [])
        settings = {"mean": 50.0} if name == "GaussianPrior" else {}
        regularizer = getattr(regularizers, name)(*arguments, **settings)
        model = RegularizedTensorGMM(10, regularizer=regularizer, random_state=seed)
        results.append((timed(partial(model.fit, X[train]))[1], model.score(X[test])))
    return tuple(np.mean(results, axis=0))


def topics(data: Path, name: str) -> tuple[float, float]:
    train, test, prior, _ = kos_with_knowledge(data, 20)
    regularizer = getattr(regularizers, name)(*[prior] * (name == "Transfer"))
    model, seconds = timed(partial(RegularizedTensorLDA(20, regularizer=regularizer).fit, train))
    return seconds, held_out_nats(model.components_, test)


def wide(data: Path, name: str) -> tuple[float, float]:
    X = draw_sparse_counts(0, 20_500, 100_000, 20, 100).astype(float)
    model = RegularizedTensorLDA(20, regularizer=getattr(regularizers, name)())
    return timed(partial(model.fit, X[:20_000]))[1], held_out_nats(model.components_, X[20_000:])


_CASES = [
    *(
        ("pendigits, 100 rows", mixture, n)
        for n in ("Transfer", "GaussianPrior", "AntiCorrelation")
    ),
    *(("kos, 1700 rows", topics, n) for n in ("Transfer", "DirichletSparsity", "AntiCorrelation")),
    ("20,000 x 100,000", wide, "AntiCorrelation"),
]


def _measured(folder: Path | str, data: Path, place: int) -> list[float]:
    """In a process that imports the package from ``folder``."""
    command = [sys.executable, "-m", __name__, str(data.resolve()), str(place)]
    variables = os.environ | {"PYTHONPATH": str(_ROOT), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


def run(report: Report) -> None:
    rows = []
    with TemporaryDirectory() as folder:
        archive = Path(folder, "package.zip")
        subprocess.run(
            ["git", "archive", "-o", archive, _COMMIT, "rtdm_sklearn"], cwd=_ROOT, check=True
        )
        shutil.unpack_archive(archive, folder)
        _measured(folder, report.data, 3)  # numba compiles
        for place, (data, _, name) in enumerate(_CASES):
            now, then = (_measured(each, report.data, place) for each in (_ROOT, folder))
            rows.append(
                {"data": data, "regularizer": name, "seconds": f"{now[0]:.2f}"}
                | {
                    "times faster": f"{then[0] / now[0]:.1f}",
                    "nats gained": f"{now[1] - then[1]:+.3f}",
                }
                | {"peak MB": f"{now[2]:.0f}", "peak MB before": f"{then[2]:.0f}"}
            )
    report.table("release", rows)


if __name__ == "__main__":
    ignore_fit_warnings()
    _, function, regularizer_name = _CASES[int(sys.argv[2])]
    print(json.dumps([*function(Path(sys.argv[1]), regularizer_name), megabytes()]))
