"""The texts, their draws, and one set of vectors for every method."""

from __future__ import annotations

import re
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Memory
from sklearn.feature_extraction.text import CountVectorizer

from ..datasets import load_labels, load_texts

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_POOL, _TEST, _OPENING = 2600, 600, 20
_SPELLED = {
    "alt": "",
    "comp": "computer",
    "misc": "",
    "rec": "",
    "sci": "science",
    "soc": "",
    "talk": "",
}
_MEMORY = Memory(Path(tempfile.gettempdir(), "rtdm_sklearn_vectors"), verbose=0)


class Setting(NamedTuple):
    corpus: str
    length: str  # "short" is the first 20 words
    n_texts: int


def vectorizer() -> CountVectorizer:
    letters = r"\b[a-z]{3,}\b"
    return CountVectorizer(
        stop_words="english", token_pattern=letters, max_df=0.5, max_features=5000
    )


@_MEMORY.cache
def encoded(texts: list[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENCODER).encode(texts)


@cache
def pool(data: Path, corpus: str, length: str) -> tuple[np.ndarray, np.ndarray, dict]:
    """Distinct texts, their classes, and the vector of each text and word."""
    texts, labels = load_texts(data, corpus), load_labels(data, corpus)
    cut = [" ".join(text.split()[: _OPENING if length == "short" else None]) for text in texts]
    order = np.random.default_rng(0).permutation(len(texts))
    rows = list({cut[row]: row for row in order if len(cut[row].split()) >= 3}.values())[:_POOL]
    kept = [cut[row] for row in rows]
    words = vectorizer().set_params(max_features=None, max_df=1.0).fit(kept).get_feature_names_out()
    vectors = dict(zip(words, encoded(list(words)), strict=True))
    vectors |= dict(zip(kept, encoded(kept), strict=True))
    return np.array(kept, dtype=object), labels[rows], vectors


class Draw(NamedTuple):
    texts: list[str]
    labels: np.ndarray
    new_texts: list[str]
    new_labels: np.ndarray
    pool: list[str]
    vectors: dict[str, np.ndarray]

    def encode(self, texts: list[str]) -> np.ndarray:
        if unknown := [text for text in texts if text not in self.vectors]:
            self.vectors.update(zip(unknown, encoded(unknown), strict=True))
        return np.array([self.vectors[text] for text in texts])


def draw(data: Path, setting: Setting, seed: int) -> Draw:
    texts, labels, vectors = pool(data, setting.corpus, setting.length)
    order = np.random.default_rng([seed, 24]).permutation(len(texts))
    train, test = order[: setting.n_texts], order[setting.n_texts :][:_TEST]
    parts = list(texts[train]), labels[train], list(texts[test]), labels[test]
    return Draw(*parts, list(texts), vectors)


def class_names(classes: np.ndarray) -> list[str]:
    """Each class's own name, with its parts set apart and its abbreviations spelled out."""
    parts = (re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name) for name in classes)
    return [" ".join(_SPELLED.get(part, part) for part in own).strip().lower() for own in parts]
