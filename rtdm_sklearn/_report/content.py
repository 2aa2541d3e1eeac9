"""What a report says, as plain values."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from .._as_code import as_code
from .._linalg.arrays import Array, Sparse
from .._unwrap import peeled
from .._version import __version__
from ..exceptions import DataWarning
from ..inspection._bootstrap import Resamples, given_or_made
from ..inspection._effects import as_frame, design, effects_table, filled_rows
from ..inspection._fitted import Fitted
from ..inspection._tables import (
    regularizer_effect,
    texts_of,
    top_words,
    topic_summary,
    word_changes,
)
from ..inspection._words import distinctive_table

# Fixed: a topic's words and documents; the characters of an excerpt and of a metadata value; and
# the most terms of one column that are still readable.
_N_WORDS = 10
_N_DOCUMENTS = 3
_EXCERPT = 320
_VALUE = 80
_MOST_TERMS = 30
Row = dict[str, Any]


def _rows(table: dict[str, Array], topic: int | None = None) -> list[Row]:
    rows = (dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True))
    return [row for row in rows if topic is None or row["topic"] == topic]


def _short(text: Any, length: int) -> str:
    text = text.decode("utf-8", "backslashreplace") if isinstance(text, bytes) else str(text)
    text = re.sub(r"[\s\x00-\x1f\x7f]+", " ", text[: 20 * length]).strip()
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _documents(counts: Sparse, shares: Array, words: Array, texts: Any, seen: set) -> Iterator[Row]:
    """From the largest share down, without empty documents or any like one that was ``seen``."""
    for row in np.argsort(-shares, kind="stable"):
        own = counts[[row]]
        common = own.indices[np.argsort(-own.data, kind="stable")[:30]]
        text = _short(", ".join(map(str, words[common])) if texts is None else texts[row], _EXCERPT)
        keys = {text, own.indices.tobytes() + own.data.tobytes()}
        if own.nnz and not keys & seen:
            seen |= keys
            yield {"row": row, "share": shares[row], "text": text}


def _effects(
    fitted: Fitted, X: Any, frame: Any, resamples: Resamples
) -> tuple[list[Row], list[str]]:
    """The effects of the columns that can have one, term by term, and notes on the rest."""
    filled, chosen, notes = filled_rows(fitted, X, resamples), list[Any](), list[str]()
    plan, last = None, []
    for name in frame:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            try:
                trial = design(frame[[*chosen, name]], filled)
            except ValueError as error:
                notes.append(f"{name} was not used. {error}")
                continue
        if len(trial.terms) - len(plan.terms if plan else ()) > _MOST_TERMS:
            notes.append(f"{name} was not used, as it has over {_MOST_TERMS} groups.")
        elif len(trial.rows) < filled.sum() / 2:
            notes.append(f"{name} was not used, as it would leave out most of the documents.")
        else:
            plan, chosen, last = trial, [*chosen, name], [str(each.message) for each in caught]
    if plan is None:
        return [], notes
    rows = _rows(effects_table(fitted, X, plan, resamples, resamples.level))
    terms = [[row for row in rows if row["term"] == term] for term in plan.terms]
    reaches = [max(max(-row["low"], row["high"]) for row in term) or 1.0 for term in terms]
    return [{"rows": t, "reach": r} for t, r in zip(terms, reaches, strict=True)], notes + last


def gather(
    model: Any, X: Any, metadata: Any, relevance: float, resamples: Any, random_state: Any
) -> Row:
    fitted, X = Fitted.topics(model), list(X) if hasattr(X, "__next__") else X
    estimator, prepared, texts = fitted.estimator, fitted.prepare(X), texts_of(X)
    counts, shares = fitted.prepared_rows(prepared), np.asarray(estimator._transform(prepared))
    frame = None if metadata is None else as_frame(metadata, X, counts.shape[0], "metadata")
    leading = top_words(model, _N_WORDS, relevance=relevance)
    summary = topic_summary(estimator, prepared, _N_WORDS, relevance=relevance)
    resamples = given_or_made(fitted, prepared, resamples, random_state)
    distinctive = distinctive_table(fitted, resamples, _N_WORDS, resamples.level)
    changes = word_changes(model, relevance=relevance) if estimator.lam_ else None
    labels = X.index if hasattr(X, "iloc") else range(counts.shape[0])
    named, topics, seen = dict(enumerate(estimator._component_names)), [], set[Any]()
    for k, topic in enumerate(_rows(summary)):
        documents = list(
            islice(_documents(counts, shares[:, k], fitted.words, texts, seen), _N_DOCUMENTS)
        )
        for document in documents:
            cells = (
                {}
                if frame is None
                else frame.iloc[[document["row"]]].dropna(axis=1).to_dict("records")
            )
            document["label"] = _short(labels[document["row"]], _VALUE)
            document["metadata"] = {
                key: _short(v, _VALUE).removesuffix(" 00:00:00")
                for row in cells
                for key, v in row.items()
            }
        topic |= {"name": named.get(k) or f"Topic {k}", "stability": resamples.stability[k]}
        topic |= {"top": _rows(leading, k), "distinctive": _rows(distinctive, k)}
        topics.append(
            topic | {"documents": documents, "changes": _rows(changes, k) if changes else []}
        )
    effects, notes = ([], []) if frame is None else _effects(fitted, prepared, frame, resamples)
    edits = getattr(estimator, "edits_", [])
    return {
        "topics": topics,
        "effects": effects,
        "notes": notes,
        "prior": _rows(regularizer_effect(model, X)) if changes else [],
        "estimator": estimator,
        "edits": edits[1:],
        "resamples": resamples,
        "n_documents": counts.shape[0],
        "n_words": counts.shape[1],
        "n_tokens": counts.sum(),
        "settings": edits[0] if edits else as_code(peeled(model)),
        "versions": {"rtdm_sklearn": __version__}
        | {n: version(n) for n in ("scikit-learn", "numpy", "scipy")},
    }
