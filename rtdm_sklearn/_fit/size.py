"""Choosing the number of components of a mixture, by BIC."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._data.rows import Block, LocalRows, Rows, stack
from .._protocol.model import log_likelihood, removal_costs
from .._protocol.solver import Round, Solver
from .em import EMRun

# Fixed, as documented: the rows that choose, and the most components that they may choose.
_SAMPLE = 10_000
MOST = 50
# Tuned on planted data. Each attempt starts from so many components, and is the last if it keeps
# under this share of them. Rounds of EM go to the first mixture, and to each smaller one.
_GENEROUS = (7, 17, 44, 70)
_ROOMY = 0.72
_ROUNDS = (5, 2)
# Fixed: an attempt ends once so many smaller mixtures in a row are worse than the best.
_PATIENCE = 2


def _count(block: Block) -> int:
    return int(np.count_nonzero(block.weights))


def _thinned(share: float, block: Block) -> list[Block]:
    rows = np.flatnonzero(block.weights)
    rows = rows[np.random.default_rng(0).random(len(rows)) < share]
    return [Block(block.values[rows], block.weights[rows])]


def sample_of(rows: Rows) -> Block | None:
    """A copy of about `_SAMPLE` of the rows that have weight, if any has."""
    count = rows.sum(_count)
    return stack(*rows.sum(partial(_thinned, _SAMPLE / count))) if count else None


def _pruned(solver_of: Callable[[int], Solver], rows: Rows, size: int, least: int) -> int:
    """The best of the mixtures on the way down from ``size``, as the least needed components go."""
    solver = solver_of(size)
    data = solver.prepare(rows)
    parameters, rounds, criteria = solver.rough_start(data), _ROUNDS[0], dict[int, float]()
    price = np.log(max(data.n_samples, 2))
    while True:
        model = (solver := solver_of(size)).model
        parameters = EMRun(solver, data, Round(parameters)).run(rounds).closed().parameters
        cost = price * model.count_parameters(parameters)
        criteria[size] = cost - 2 * data.rows.sum(partial(log_likelihood, model, parameters))
        best = min(reversed(criteria), key=criteria.__getitem__)
        if size <= max(least, best - _PATIENCE):
            return best
        losses = np.round(data.rows.sum(partial(removal_costs, model, parameters)), 6)
        size, rounds = size - 1, _ROUNDS[1]
        parameters = parameters.take(np.sort(np.argsort(losses, kind="stable")[1:]))
        parameters = parameters.replace(weights=parameters.weights / parameters.weights.sum())


def by_criterion(solver_of: Callable[[int], Solver], sample: Block, least: int) -> int:
    most, rows = max(len(sample.weights) // 3, least), LocalRows([sample])
    for size in (size for size in _GENEROUS if size > least):
        best = _pruned(solver_of, rows, min(size, most), least)
        if best < _ROOMY * size or size >= most:
            return min(best, max(MOST, least))
    return max(MOST, least)
