"""Whether trends recover planted curves, and what the report finds in real speeches."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from rtdm_sklearn import RegularizedTensorLDA, TextTopicModel, inspection, write_report

from .planted import draw_topics, matching
from .report import Report, Row, main, timed

_TRIALS, _RESAMPLES, _TOPICS = 20, 30, 4
# The first topic's share at times from 0 to 1. The others divide the rest evenly.
SHAPES = {
    "peak": lambda t: 0.01 + 0.5 * np.exp(-(((t - 0.55) / 0.15) ** 2)),
    "narrow peak": lambda t: 0.1 + 0.4 * np.exp(-(((t - 0.3) / 0.05) ** 2)),
    "step": lambda t: np.where(t < 0.7, 0.05, 0.35),
    "slope": lambda t: 0.2 + 0.1 * t,
    "flat": lambda t: np.full_like(t, 0.25),
}


def planted(seed: int, shape: str, n_rows: int, batch: int = 1) -> tuple[np.ndarray, ...]:
    """Documents of 40 words, their times, and the topics. A batch shares its time and a leaning."""
    random, topics = np.random.default_rng([seed, 7]), draw_topics(seed, _TOPICS, 200)
    times = random.random(n_rows // batch)
    first = SHAPES[shape](times)
    means = np.column_stack([first, *[(1 - first) / (_TOPICS - 1)] * (_TOPICS - 1)])
    if batch > 1:
        means = np.repeat([random.dirichlet(10 * own) for own in means], batch, axis=0)
    shares = np.array([random.dirichlet(own + 1e-6) for own in means])
    return random.multinomial(40, shares @ topics), np.repeat(times, batch), topics


def trial(seed: int, shape: str, n_rows: int, batch: int = 1, n_resamples: int = _RESAMPLES) -> Row:
    X, times, topics = planted(seed, shape, n_rows, batch)
    model, groups = RegularizedTensorLDA(_TOPICS).fit(X), times if batch > 1 else None
    found = inspection.bootstrap(
        model, X, n_resamples=n_resamples, random_state=seed, groups=groups
    )
    table = pd.DataFrame(inspection.trends(model, X, times, resamples=found))
    curve = table[table["topic"] == matching(topics, model.components_)[0]]
    truth = SHAPES[shape](curve["time"].to_numpy())
    return {
        "mean error": np.abs(curve["estimate"] - truth).mean(),
        "truth in the band": ((curve["low"] <= truth) & (truth <= curve["high"])).mean(),
        "width of the band": (curve["high"] - curve["low"]).mean(),
        "range of the curve": np.ptp(curve["estimate"]),
    }


def run_planted(report: Report) -> None:
    cases = [(shape, 2000, 1) for shape in SHAPES]
    cases += [(shape, *size) for size in ((400, 1), (2000, 20)) for shape in ("peak", "flat")]
    rows = []
    for shape, n_rows, batch in cases:
        found = report.each(trial, [(100 + seed, shape, n_rows, batch) for seed in range(_TRIALS)])
        means = pd.DataFrame(found).mean().map("{:.3f}".format).to_dict()
        rows.append({"share": shape, "documents": n_rows, "in a batch": batch} | means)
    report.table("trends", rows)


def run_speeches(report: Report) -> None:
    table = pd.read_csv(report.data / "sotu" / "table.csv.gz")
    texts = table["text"]
    # "auto" finds seven broad themes. Tariffs and terrorism lie inside those.
    model, fitting = timed(lambda: TextTopicModel(model=RegularizedTensorLDA(20)).fit(texts))
    options = {"groups": table["address"], "n_jobs": report.jobs, "random_state": 0}
    with tempfile.TemporaryDirectory() as folder:
        path, metadata = Path(folder) / "report.html", table[["year", "party"]]
        writing = timed(lambda: write_report(model, texts, path, metadata=metadata, **options))[1]
    print(f"{model.n_components_} topics in {fitting:.0f} s, and their report in {writing:.0f} s")
    found = inspection.bootstrap(model, texts, n_resamples=_RESAMPLES, **options)
    curves = pd.DataFrame(inspection.trends(model, texts, table["year"], resamples=found))
    rows = []
    for word in ("tariff", "soviet", "terrorists"):
        column = model.components_[:, model.vectorizer_.vocabulary_[word]]
        curve = curves[curves["topic"] == np.argmax(column * model.model_.weights_)]
        peak = curve.loc[curve["estimate"].idxmax()]
        rows.append(
            {
                "word": word,
                "its main topic": peak["name"],
                "highest in": f"{peak['time']:.0f}",
                "share then": f"{peak['estimate']:.1%} ({peak['low']:.1%} to {peak['high']:.1%})",
                "median share": f"{curve['estimate'].median():.1%}",
            }
        )
    report.table("speeches", rows, keep=False)


PARTS = {"planted": run_planted, "speeches": run_speeches}

if __name__ == "__main__":
    main(__doc__, PARTS)
