"""The README's example runs, and its figures are those of the tables in doc/results."""

import csv
import re
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.rst").read_text(encoding="utf-8")


def test_the_example_runs(capsys):
    exec(dedent(re.search(r"code:: python\n(.*?)\n\S", README, re.DOTALL)[1]), {})
    assert "algebra" in capsys.readouterr().out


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

    def multiples(name):
        return span(column("regularized", name, r"\d+,(?!none)"), ".0f")

    def points(task):
        return span([100 * lead for lead in column("seeds", "lead", task)], ".1f")

    alone = (column("ablation", name) for name in ("prior alone", "refinement alone"))
    return [
        f"{span(peers('times sooner'), '.0f')} times sooner than the best",
        f"from {-min(peers('nats over its best')):.3f} nats a token behind",
        f"best to {max(peers('nats over its best')):.3f} ahead",
        f"takes {span(peers('our seconds'), '.1f')} seconds",
        f"start, {span(peers('first fit'), '.1f')}",
        f"takes {multiples('refined: multiple')} times as long",
        f"and {multiples('multiple')} times without",
        f"by {points('newsgroups')} points on newsgroups",
        f"by {points('bbc')} on BBC",
        f"precision is {span(column('themes', 'lead'), '.2f')} above",
        f"by {span(column('transfer', 'lead', '.* reviews'), '.3f')} nats",
        f"by up to {max(prior - ours for prior, ours in zip(*alone, strict=True)):.3f}",
        f"take {column('stream', 'seconds', '.*,10,000,000')[0] / 60:.0f} minutes",
        f"and {column('stream', 'peak MB', '.*,10,000,000')[0] / 1000:.1f} GB",
        f"{span(column('classes_peer', 'times sooner'), '.0f')} times sooner than StepMix",
    ]


@pytest.mark.parametrize("claim", claims())
def test_each_figure_is_that_of_its_table(claim):
    assert claim in " ".join(README.split())
