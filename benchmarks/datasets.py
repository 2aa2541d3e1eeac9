"""Readers for the public data sets. ``doc/benchmarks.rst`` gives their origins and layout."""

from __future__ import annotations

import gzip
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp


class Corpus(NamedTuple):
    counts: sp.csr_array
    words: np.ndarray
    labels: np.ndarray | None


def _lines(path: Path) -> list[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        return [line.rstrip("\n") for line in file]


def load_corpus(data: Path, name: str) -> Corpus:
    folder = data / name
    labels = folder / "labels.txt"
    return Corpus(
        sp.csr_array(sp.load_npz(folder / "counts.npz"), dtype=np.float64),
        np.array(_lines(folder / "vocabulary.txt"), dtype=object),
        np.array(_lines(labels)) if labels.exists() else None,
    )


def load_texts(data: Path, name: str) -> list[str]:
    return _lines(data / name / "texts.txt.gz")


def load_labels(data: Path, name: str) -> np.ndarray:
    return np.array(_lines(data / name / "labels.txt"))


def load_points(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data / name / "features.npz") as file:
        return file["X"].astype(np.float64), file["y"]


def load_answers(data: Path, name: str) -> tuple[Any, np.ndarray]:
    """A pandas frame of categories with gaps, and the rows' labels."""
    import pandas as pd

    return pd.read_csv(data / name / "table.csv.gz"), np.array(_lines(data / name / "labels.txt"))


def load_mesh_paths(data: Path) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for line in _lines(data / "mesh" / "mesh_tree.tsv.gz"):
        heading, number = line.split("\t")
        paths[heading].append(number)
    return dict(paths)


def most_common(corpus: Corpus, n_words: int) -> Corpus:
    """Keep the ``n_words`` most frequent columns."""
    kept = np.sort(np.argsort(-corpus.counts.sum(axis=0), kind="stable")[:n_words])
    return Corpus(corpus.counts[:, kept], corpus.words[kept], corpus.labels)


def on_words(corpus: Corpus, words: np.ndarray) -> sp.csr_array:
    """The counts under another vocabulary."""
    _, old, new = np.intersect1d(corpus.words, words, return_indices=True)
    shape = len(corpus.words), len(words)
    return corpus.counts @ sp.csr_array((np.ones(len(old)), (old, new)), shape)
