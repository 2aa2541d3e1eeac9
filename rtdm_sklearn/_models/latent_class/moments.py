"""The method of moments for latent classes. A "question" is a column of the user's table.

Given its class, a row answers its questions independently. Products of one-hot answers to different
questions therefore have the means ``M2 = sum_k w_k a_k (x) a_k`` and
``M3 = sum_k w_k a_k (x) a_k (x) a_k``. Missing cells only scale each question's part of ``a_k`` by
the share of rows that answer it. No row answers a question twice, so the diagonal blocks are
unobserved, and are found by low-rank completion. B is the basis, of rank r, for J questions.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import autograd.numpy as anp
import numpy as np
import scipy.sparse as sp
from autograd.tracer import getval

from ..._linalg.arrays import SOFT_CLIP_WIDTH, Array, chunks
from ..._linalg.tensor import RANK_TOLERANCE, outer_sum, sum_axis_placements
from ..._protocol.model import Decomposer
from ..._protocol.parameters import NotIdentified
from ..._protocol.simplices import Simplices

# Derived, as (a, b): with J questions, the diagonal blocks are completed in a + b // J rounds. Each
# round multiplies their error by about 3 / J, or by more if a few questions dominate.
_FILL_ROUNDS = (5, 100)
# Fixed, to bound memory: the most elements in one temporary array.
_MAX_ELEMENTS = 1 << 22


def _batches(X: Array, weights: Array, rank: int) -> Iterator[tuple[Array, Array]]:
    """Yield (rows, weights): the 0/1 rows as they are, then fractional rows in dense batches."""
    if not sp.issparse(X) or (X.data == 1).all():
        yield X, weights
        return
    unsure = np.unique(np.searchsorted(X.indptr, np.flatnonzero(X.data != 1), "right") - 1)
    certain = np.setdiff1d(np.arange(len(weights)), unsure)
    yield X[certain], weights[certain]
    for part in chunks(len(unsure), X.shape[1] * rank, _MAX_ELEMENTS):
        yield X[unsure[part]].toarray(), weights[unsure[part]]


def _projected_answers(space: Simplices, X: Array, basis: Array) -> Array:
    """(N, r, J) each row's answer to each question, projected onto the basis."""
    return space.sums(X[:, None, :] * basis.T)


def _second(space: Simplices, X: Array, weights: Array, vectors: Array) -> Array:
    """The weighted sum of ``x x' @ vectors`` over rows, without the same-question blocks."""
    if sp.issparse(X):
        return X.T @ (weights[:, None] * (X @ vectors)) - (X.T @ weights)[:, None] * vectors
    others = anp.dot(X, vectors)[:, :, None] - space.repeated(_projected_answers(space, X, vectors))
    return anp.sum((weights[:, None] * X)[:, None, :] * others, axis=0).T


def _third(space: Simplices, X: Array, weights: Array, basis: Array) -> Array:
    """The third moment in the basis, summed over triples of different questions.

    By inclusion-exclusion, that is all triples, minus each of the three ways for two questions to
    be equal, plus twice the triples with all three equal (the terms with 2 / 3).
    """
    projected = X @ basis
    weighted = weights[:, None] * projected
    if sp.issparse(X):
        answers, once = basis, X.T @ weighted - 2 / 3 * (X.T @ weights)[:, None] * basis
    else:
        answers = anp.transpose(_projected_answers(space, X, basis), (0, 2, 1))
        once = weighted[:, None, :] - 2 / 3 * weights[:, None, None] * answers
        answers, once = (anp.reshape(each, (-1, basis.shape[1])) for each in (answers, once))
    return outer_sum(weighted, projected, projected) - sum_axis_placements(
        outer_sum(answers, answers, once)
    )


def second_moment(space: Simplices, X: Array, weights: Array, vectors: Array) -> Array:
    return sum(_second(space, *part, vectors) for part in _batches(X, weights, vectors.shape[1]))


def moments(space: Simplices, X: Array, weights: Array, basis: Array) -> dict[str, Array]:
    return {
        "rows": weights.sum(),
        "first": X.T @ weights,
        "second": second_moment(space, X, weights, basis),
        "third": sum(_third(space, *part, basis) for part in _batches(X, weights, basis.shape[1])),
    }


def _check_identified(space: Simplices, first: Array, projected: Array, n_classes: int) -> None:
    n_informative = int(np.sum(space.sums(1.0 * (first > 0)) > 1))
    if n_informative < 3:
        raise NotIdentified(
            f"they need three columns with two categories or more, and there are {n_informative} "
            "(add columns)"
        )
    values = np.linalg.eigvalsh(projected)
    rank = int(np.sum(values > RANK_TOLERANCE * np.abs(values).max()))
    if rank < n_classes:
        raise NotIdentified(
            f"the columns' second moment has rank {rank}, less than n_components={n_classes} "
            "(lower n_components, or add columns or rows)"
        )


def _question_maps(space: Simplices, second: Array, basis: Array) -> tuple[Array, Array]:
    """The terms of the low-rank completion, from ``second``, which is ``M2 B``.

    They are F', where ``M2 = F (B' M2 B) F'``; and, as (r, r, J), the part of ``B' F`` that comes
    from each question's categories.
    """
    factor = anp.linalg.solve(anp.dot(second.T, basis), second.T)
    return factor, space.sums(basis.T[:, None, :] * factor)


def _completed_second(space: Simplices, known: Array, basis: Array, n_rounds: int) -> Array:
    """``M2 B``, with its diagonal blocks imputed from the last round's low-rank estimate."""
    second = known
    for _ in range(n_rounds):
        maps = _question_maps(space, second, basis)[1]
        second = known + anp.sum(space.repeated(maps) * second.T, axis=1).T
    return second


def _same_question_terms(third: Array, maps: Array) -> Array:
    """The part of ``third`` from triples that repeat a question. ``maps`` are (J, r, r)."""
    n_questions, rank, _ = maps.shape
    once = anp.reshape(anp.matmul(maps, anp.reshape(third, (rank, -1))), (-1, rank, rank, rank))
    twice = anp.matmul(maps[:, None], once)
    rest = anp.transpose(np.eye(rank) - 2 / 3 * maps, (0, 2, 1))
    term = anp.sum(anp.matmul(anp.reshape(twice, (n_questions, -1, rank)), rest), axis=0)
    return sum_axis_placements(anp.reshape(term, third.shape))


def _completed_third(known: Array, maps: Array, n_rounds: int) -> Array:
    """``M3(B, B, B)``, with its same-question entries imputed by fixed-point iteration."""
    third, maps = known, anp.transpose(maps, (2, 0, 1))
    batches = [maps[part] for part in chunks(len(maps), known.size, _MAX_ELEMENTS)]
    for _ in range(n_rounds):
        third = sum((_same_question_terms(third, batch) for batch in batches), known)
    return third


def recover(
    space: Simplices,
    sums: Mapping[str, Any],
    basis: Array,
    decompose: Decomposer,
    n_classes: int,
    pseudo_count: float,
) -> tuple[Array, Array]:
    """The classes' distributions, with ``pseudo_count`` added to each category, and weights."""
    n_rows = getval(sums["rows"])
    first, known = sums["first"], sums["second"] / n_rows
    _check_identified(space, getval(first), basis.T @ getval(known), n_classes)
    n_rounds = _FILL_ROUNDS[0] + _FILL_ROUNDS[1] // int(np.sum(space.sums(getval(first)) > 0))
    second = _completed_second(space, known, basis, n_rounds)
    maps = _question_maps(space, second, basis)[1]
    weights, answers = decompose(second, _completed_third(sums["third"] / n_rows, maps, n_rounds))
    weights = weights / anp.sum(weights)
    # Make the counts positive by a smooth max(x, 0), since clipping would give a zero gradient.
    # Relative to the counts, both its width and the pseudo-count vanish as the rows grow many.
    counts = n_rows / n_classes * answers
    counts = (counts + anp.sqrt(counts**2 + SOFT_CLIP_WIDTH**2 * (first + 1) / n_classes)) / 2
    # Rescale so that the weighted mean of the classes matches the observed category frequencies,
    # which are less noisy than the higher moments.
    found = counts / space.totals(counts)
    counts = (
        counts * (first + 1e-9) / space.totals(first + 1e-9) / anp.dot(weights, found)
        + pseudo_count
    )
    return counts / space.totals(counts), weights
