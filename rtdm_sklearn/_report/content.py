"""What a report says, as plain values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from .._as_code import as_code
from .._data.tables import Column, as_category, read_table, with_dates
from .._linalg.arrays import Array, Sparse
from .._unwrap import peeled
from .._version import __version__
from ..inspection._bootstrap import Study
from ..inspection._design import Covariate, Design, design
from ..inspection._effects import answers, regression
from ..inspection._fitted import largest
from ..inspection._tables import effect_table, summary_table, texts_of, top_words, word_changes
from ..inspection._words import distinctive_table

# Fixed: a topic's words and documents; the characters of an excerpt and of a metadata value; and
# the most terms of one column that are still readable.
_N_WORDS = 10
_N_DOCUMENTS = 3
_EXCERPT = 320
_VALUE = 80
_MOST_TERMS = 30
_IDENTIFIER = re.compile(r"(^|[\W_])(?i:u?u?id)$|[a-z](Id|ID)$")
_YEARS = (1000, 2200)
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
        if shares[row] >= 0 and not keys & seen:
            seen |= keys
            yield {"row": row, "share": shares[row], "text": text}


def _is_identifier(column: Column) -> bool:
    """Whether it is named like one, or is texts or whole numbers that hardly repeat."""
    values = column.values
    if _IDENTIFIER.search(column.name) or column.is_categorical:
        return not column.is_categorical
    if values.dtype.kind == "O":
        return len(values) > len(column.rows) / 2
    if values.dtype.kind not in "iuf" or len(values) < len(column.rows) or not len(values):
        return False
    are_years = _YEARS[0] <= values[0] and values[-1] <= _YEARS[1]
    return np.array_equal(values, np.rint(values)) and not are_years


def _chosen(study: Study, shown: Sequence[Column]) -> tuple[list[Covariate], list[str]]:
    """The columns that can have an effect, and notes on the rest."""
    chosen, notes, n_terms = list[Covariate](), list[str](), 0
    for column in shown:
        try:
            if _is_identifier(with_dates(column)):
                raise ValueError("It looks like an identifier.")
            covariate = Covariate.of(column, len(study.filled))
            trial = design([*chosen, covariate], study.filled)
            if len(trial.terms) - n_terms > _MOST_TERMS:
                raise ValueError(f"It has over {_MOST_TERMS} groups.")
            if len(trial.rows) < study.filled.sum() / 2:
                raise ValueError("It would leave out most of the documents.")
        except ValueError as cause:
            notes.append(f"{column.name} is shown beside the excerpts, but not fitted. {cause}")
        else:
            chosen, n_terms = [*chosen, covariate], len(trial.terms)
    return chosen, notes


def _covariates(
    study: Study, X: Any, shown: Sequence[Column], covariates: Any
) -> tuple[list[Covariate], list[str]]:
    if covariates is None:
        return _chosen(study, shown)
    n_rows, by_name = len(study.filled), {column.name: column for column in shown}
    covariates = [covariates] if isinstance(covariates, str) else covariates
    if not isinstance(covariates, list | tuple):
        columns = read_table(covariates, "covariates", X, n_rows).columns
    elif unknown := [name for name in covariates if str(name) not in by_name]:
        raise ValueError(
            f"covariates names {unknown[:8]}, but the columns of metadata are {list(by_name)}. "
            "Name some of those, or pass a table."
        )
    else:
        columns = [by_name[str(name)] for name in covariates]
    return [Covariate.of(column, n_rows) for column in columns], []


def _effects(study: Study, plan: Design) -> list[Row]:
    rows = _rows(answers(study, [regression(study, plan, study.resamples.level)])[0])
    terms = [[row for row in rows if row["term"] == term] for term in plan.terms]
    reaches = [max(max(-row["low"], row["high"]) for row in term) or 1.0 for term in terms]
    return [{"rows": t, "reach": r} for t, r in zip(terms, reaches, strict=True)]


def _cells(shown: Sequence[Column], row: int) -> dict[str, str]:
    places = [(column, column.codes[column.rows == row]) for column in shown]
    return {
        column.name: _short(as_category(column.values[codes[0]]), _VALUE)
        for column, codes in places
        if len(codes)
    }


def gather(
    model: Any, X: Any, study: Study, metadata: Any, covariates: Any, relevance: float | str
) -> Row:
    fitted, sample, texts = study.fitted, study.sample, texts_of(X)
    estimator, counts, shares = fitted.estimator, sample.block.values, sample.shares()
    shown = [] if metadata is None else read_table(metadata, "metadata", X, len(shares)).columns
    chosen, notes = _covariates(study, X, shown, covariates)
    plan = design(chosen, study.filled) if chosen else None  # before the refits, as it may refuse
    leading, resamples = top_words(model, _N_WORDS, relevance=relevance), study.resamples
    summary = summary_table(fitted, sample, largest(fitted.relevances(relevance), _N_WORDS))
    distinctive = distinctive_table(fitted, resamples, _N_WORDS, resamples.level)
    changes = word_changes(model) if estimator.lam_ else None
    topics, seen = [], set[Any]()
    for k, topic in enumerate(_rows(summary)):
        own = np.where(study.filled, shares[:, k], -1)
        documents = list(islice(_documents(counts, own, fitted.words, texts, seen), _N_DOCUMENTS))
        for document in documents:
            document["metadata"] = _cells(shown, document["row"])
        topic |= {"stability": resamples.stability[k]}
        topic |= {"top": _rows(leading, k), "distinctive": _rows(distinctive, k)}
        topics.append(
            topic | {"documents": documents, "changes": _rows(changes, k) if changes else []}
        )
    edits = getattr(estimator, "edits_", [])
    return {
        "topics": topics,
        "effects": _effects(study, plan) if plan else [],
        "notes": notes + (plan.notes if plan else []),
        "prior": _rows(effect_table(fitted, sample)) if changes else [],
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
