"""How the time and memory of each automatic choice and each finding grow with the rows."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, TextVectorizer, inspection, write_report

from ..mixed_tables import planted
from ..penalties.pairs import rough
from ..planted import draw_means, draw_points
from ..report import Report, timed
from ..scoreboard.mixtures import stretched_clusters

_TEXTS, _POINTS, _RESAMPLES = 1300, 5000, 3


def _jobs(data: Path, factor: int, folder: Path) -> dict[str, Callable[[], object]]:
    table = pd.read_csv(data / "sotu" / "table.csv.gz").sample(factor * _TEXTS, random_state=0)
    texts, n_rows = table["text"], factor * _POINTS
    fitted = TextTopicModel(model=LDA(10)).fit(texts)
    found, resampled = (fitted, texts), {"resamples": _RESAMPLES, "random_state": 0}
    spheres = draw_points(0, draw_means(0, 5, 20), n_rows)[0]
    ellipsoids, answers = stretched_clusters(0, n_rows)[0], planted(0, n_rows)[0]
    metadata = table[["year", "party"]]
    return {
        "a mixture's shape": partial(GMM(4).fit, ellipsoids),
        "its shape and number of clusters": partial(GMM("auto").fit, spheres),
        "latent classes with numeric columns": partial(Classes(3).fit, answers),
        "a penalty's strength": partial(GMM(5, regularizer=rough, random_state=0).fit, spheres),
        "TextVectorizer": partial(TextVectorizer().fit, texts),
        "topics and themes": partial(TextTopicModel().fit, texts),
        "document_table": partial(inspection.document_table, *found),
        "wording": partial(inspection.wording, *found, table["party"]),
        "outcomes": partial(inspection.outcomes, *found, table["party"], **resampled),
        "trends": partial(inspection.trends, *found, table["year"], **resampled),
        "effects with a formula": partial(
            inspection.prevalence_effects,
            *found,
            metadata,
            formula="bs(year, df=4) + party",
            **resampled,
        ),
        "a report": partial(
            write_report, *found, folder / "report.html", metadata=metadata, **resampled
        ),
    }


def _cost(job: Callable[[], object]) -> tuple[float, float]:
    """Peak megabytes and seconds. Tracing is slow, so it has its own run, which also warms up."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6, timed(job)[1]


def run(report: Report) -> None:
    with TemporaryDirectory() as folder:
        small, large = (_jobs(report.data, factor, Path(folder)) for factor in (1, 10))
        costs = {name: np.array([_cost(small[name]), _cost(large[name])]) for name in small}
    rows = [
        {"work": name, "seconds": f"{own[0, 1]:.2f}", "with 10 times the rows": f"{own[1, 1]:.2f}"}
        | {"peak MB": f"{own[0, 0]:.0f}", "MB with 10 times the rows": f"{own[1, 0]:.0f}"}
        for name, own in costs.items()
    ]
    report.table("features", rows)
