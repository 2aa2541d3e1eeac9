"""The README's examples run, and its figures are those of the tables in doc/results."""

import csv
import re
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, ndimage, signal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from benchmarks.penalties.pairs import overlap
from rtdm_sklearn import RegularizedTensorLDA

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.rst").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parts = {
        module.__name__: [getattr(module, name).__doc__ or "" for name in module.__all__[:60]]
        for module in (linalg, ndimage, signal)
    }
    rows = [(text, part) for part, texts in parts.items() for text in texts]
    table = pd.DataFrame(rows, columns=["text", "party"]).sample(frac=1, random_state=0)
    names = {"table": table.assign(year=1990 + np.arange(len(table)) % 30)}
    for example in re.findall(r"code:: python\n(.*?)\n\S", README, re.DOTALL):
        exec(dedent(example), names)
    assert "scipy.ndimage" in Path("report.html").read_text(encoding="utf-8")
    assert names["gain"] > 2 and f"# {capsys.readouterr().out}" in README

    # The README also says that a search can tune n_pseudo and lam.
    lda = RegularizedTensorLDA(5, regularizer=overlap)
    pipeline = Pipeline([("words", CountVectorizer(stop_words="english")), ("lda", lda)])
    grid = {"lda__n_pseudo": [0, 30], "lda__lam": [1e3, 1e5]}
    scores = GridSearchCV(pipeline, grid, cv=3).fit(table["text"]).cv_results_["mean_test_score"]
    # The first two candidates differ in n_pseudo, and the second and fourth in lam.
    assert np.isfinite(scores).all() and scores[0] != scores[1] != scores[3]


def column(table, name, where=""):
    """The first number of each cell, in the rows whose cells, joined by commas, match ``where``."""
    with (ROOT / "doc" / "results" / f"{table}.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if re.match(where, ",".join(row.values()))]
    return [float(row[name].split()[0]) for row in rows]


def span(values, form):
    return f"{min(values):{form}} to {max(values):{form}}"


def claims():
    def peers(name):
        return column("topics_against_peers", name)

    def encoder(name):
        return np.array(column("encoder", name))  # the last is the mean

    def streamed(name):
        return column("stream", name, "fit, two dask")[0]

    ours, peer = encoder("NMI"), encoder("BERTopic, k-means")
    points, leads = 100 * np.array(column("seeds", "lead")), column("transfer", "lead")
    return [
        f"{span(peers('times sooner'), '.0f')} times sooner than the best",
        f"at most {-min(peers('nats over its best')):.3f} nats a token behind it",
        f"takes {span(peers('our seconds'), '.1f')} seconds",
        f"start, {span(peers('first fit'), '.1f')}",
        f"NMI of {ours[-1]:.2f}, against {encoder('BERTopic')[-1]:.2f} for",
        f"{peer[-1]:.2f} for BERTopic with k-means",
        f"ahead in {np.sum(peer[:-1] > ours[:-1])} of {len(ours) - 1} settings",
        f"by {span(points, '.1f')} points",
        f"precision is {span(column('themes', 'lead'), '.2f')} above",
        f"from {-min(leads):.3f} nats a token behind the best rival",
        f"models, to {max(leads):.3f} ahead",
        f"takes {span(column('costs', 'ratio', 'kos.*, with '), '.0f')} times as long",
        f"{span(column('classes_peer', 'times sooner'), '.0f')} times sooner than StepMix",
        f"{span(column('mixed_tables', 'times sooner'), '.0f')} times sooner on tables",
        f"take {streamed('seconds') / 60:.0f} minutes and {streamed('peak MB') / 1000:.1f} GB",
    ]


@pytest.mark.parametrize("claim", claims())
def test_each_figure_is_that_of_its_table(claim):
    assert claim in " ".join(README.split())
