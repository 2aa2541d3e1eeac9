"""A topic model's side of `partial_fit`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np

from ..._core.arrays import (
    Array,
    per_entry,
    row_dots,
    row_sums,
    row_view,
    sparse_chunks,
    with_values,
)
from ..._core.parameters import Parameters
from ..._core.rows import Block, JoinedRows, LocalRows, Rows, add
from ..._core.solver import Notes
from ..._core.stream import Folded, Stream, Update, summary_rank
from .carried import Carried
from .census import take_census
from .collapsed import Counted, State, posterior
from .data import Corpus, corpus
from .inference import assign_tokens
from .moments import find_subspace
from .screening import Limits, Screened, screen
from .summary import from_summary, to_summary

# Fixed: the share of its weight at which a stand-in row is scored, and in effect never counted.
_UNCOUNTED = 1e-12
# Fixed: the rounds behind the shares of a row that leaves, and the numbers in one product.
_SHARE_ROUNDS = 15
_ENTRIES = 1 << 22


def fold(stream: Stream, rows: Rows, n_topics: int, robust: bool) -> Folded:
    moments, earlier = from_summary(stream.summary) if stream.summary else (None, None)
    screening = screen(rows, add(earlier, rows.sum(take_census)), n_topics, robust)
    documents = screening.apply(rows).map(methodcaller("documents"))
    documents = JoinedRows(documents, moments) if moments else documents
    keys, totals = screening.column_keys, documents.sum(methodcaller("totals"))
    rank = summary_rank(n_topics, len(keys))
    subspace = find_subspace(documents, totals, rank, keys, screening.limits.ridge)
    return Folded(to_summary(subspace, screening.census), screening.notes)


def _counted(limits: Limits, block: Block, emphasis: float = 1.0) -> Counted:
    return Counted(Screened(limits, block).block(), emphasis)


def _at_hand(update: Update, limits: Limits) -> Rows:
    before, counted = update.before, partial(_counted, limits)
    rows = update.chunk.map(counted)
    if before.buffer is not None:
        rows = JoinedRows(rows, counted(before.buffer))
    if (held := before.reservoir.block) is not None:
        rows = JoinedRows(rows, counted(held, before.reservoir.total_weight / held.weights.sum()))
    if (drawn := before.stand_in) is not None:
        faint = Block(drawn.values, _UNCOUNTED * drawn.weights)
        rows = JoinedRows(rows, counted(faint, 1 / _UNCOUNTED))
    return rows


def _carried(update: Update, scale: float) -> Carried | None:
    before, previous = update.before, update.previous
    if before.carried is not None:
        return Carried.from_summary(before.carried)
    held = before.held()
    gone = before.size - (0 if held is None else held.weights @ row_sums(held.values))
    if previous is None or gone < 1e-9 * before.size:
        return None
    return Carried(previous.components.T * (scale * gone * previous.weights))


def prepare(update: Update, after: Stream, n_topics: int, robust: bool) -> Corpus:
    rows = LocalRows([after.sample()])
    moments, census = from_summary(after.summary) if after.summary else (None, None)
    census = add(census, after.buffer and take_census(after.buffer))
    screening = screen(rows, census, n_topics, robust)
    data = replace(
        corpus(rows, screening, n_topics),
        removed=screening.apply(update.chunk).sum(methodcaller("removed")),
        at_hand=_at_hand(update, screening.limits),
        carried=_carried(update, census.scale),
    )
    if moments is None:
        return data
    documents: Rows = LocalRows([moments])
    notes: Notes = ()  # these come from the rows as they arrive, not from their sample
    if after.buffer is not None:
        documents = JoinedRows(documents, Screened(screening.limits, after.buffer).documents())
        notes = screen(LocalRows([after.buffer]), census, n_topics, robust).notes
    tokens, first = documents.sum(methodcaller("totals"))
    return replace(data, documents=documents, tokens=tokens, first=first, notes=notes)


def _word_tokens(parameters: Parameters, block: Counted) -> Array:
    """(D, K) the block's tokens in each topic."""
    counts, weights = block.counts, block.weights
    shares = assign_tokens(parameters, counts, _SHARE_ROUNDS) + parameters["doc_topic_prior"]
    by_word, total = np.ascontiguousarray(parameters.components.T), 0.0
    for part in sparse_chunks(counts.indptr, _ENTRIES // shares.shape[1]):
        piece = row_view(counts, part)
        likelihood = row_dots(per_entry(piece, shares[part]), by_word[piece.indices])[:, 0]
        total += with_values(piece, piece.data / likelihood).T @ (
            weights[part, None] * shares[part]
        )
    return total * by_word


def carry(data: Corpus, state: State, alpha0: float, held: Block | None) -> Carried:
    """The carried counts, with those of the rows that were at hand and are not ``held``."""
    if data.at_hand is None or held is None:
        return Carried(state.counts, state.prior.masses)
    # Both terms come from one function, so that the rows that stay cancel exactly.
    tokens = partial(_word_tokens, posterior(state.counts, state.prior, alpha0)[0])
    leaving = data.at_hand.sum(tokens) - tokens(_counted(data.screening.limits, held))
    counts = state.carried + np.maximum(leaving, 0) * data.em_damping[:, None]
    return Carried(counts, state.prior.masses)
