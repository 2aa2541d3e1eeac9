"""Model selection for mixtures: finds the candidate with the least BIC.

Fitting every candidate would be slow, so the search is a branch and bound. A *rough* fit, of a few
rounds of EM, gives each candidate an optimistic BIC. Only those that might then win are fitted in
full. The winner's BIC is always that of a full fit, as the estimator makes it at those settings. A
candidate's *size* is its number of components, and its *shape* is its covariance type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from .._data.blocks import in_blocks
from .._data.rows import Block, Rows, stack
from .._data.weights import WeightTotals, reweighted
from .._protocol.model import MomentModel, log_likelihood, shares
from .._protocol.parameters import Parameters
from .._protocol.solver import Data, RoughFit, Solver, Warnings
from .em import ProgressCallback
from .plain import PlainFit

# Fixed, as documented: the most rows that are sampled for the search.
SAMPLE_ROWS = 10_000
# Fixed, as documented: the most components that n_components="auto" may choose.
MAX_CHOSEN = 50
# Fixed, as documented: (most rows, most rows times columns) of the smaller sample that is used when
# only the covariance type is to be chosen.
_SHAPE_SAMPLE = (4_000, 125_000)
# Fixed, as documented: that sample is enlarged to this many rows per entry of the K x D means.
_ROWS_PER_ENTRY = 2
# Fixed, as documented: a component needs more than two rows.
_MIN_COMPONENT_ROWS = 2.5
# Fixed: each search also tries one large model, with one component per this many rows.
_LARGE_MODEL_ROWS_PER_COMPONENT = 12
# Tuned on unscaled benchmark tables: a run of EM is assumed to gain at most this many times its
# latest gain in log-likelihood.
_FUTURE_GAIN_FACTOR = 5


def _count_weighted_rows(block: Block) -> int:
    return int(np.count_nonzero(block.weights))


def _subsample(share: float, block: Block) -> list[Block]:
    """Keep each row of non-zero weight with probability ``share``."""
    rows = np.flatnonzero(block.weights)
    rows = rows[np.random.default_rng(0).random(len(rows)) < share]
    return [block.take(rows)]


def sample_of(rows: Rows, size: int = SAMPLE_ROWS) -> Block | None:
    """A copy of about ``size`` of the rows that have weight, if any has."""
    count = rows.sum(_count_weighted_rows)
    return stack(*rows.sum(partial(_subsample, size / count))) if count else None


def _sample_size(least: int, most: int, n_features: int) -> int:
    """The number of rows to sample for a search over ``least`` to ``most`` components."""
    for_shape = max(
        min(_SHAPE_SAMPLE[0], _SHAPE_SAMPLE[1] // n_features), _ROWS_PER_ENTRY * most * n_features
    )
    return SAMPLE_ROWS if least < most else min(for_shape, SAMPLE_ROWS)


class Candidate:
    """A model and its data. Its full fit and its rough fit are computed when first needed."""

    def __init__(self, solver: Any, data: Data) -> None:
        self.solver, self.data = solver, data
        self._plain: Any = None

    def fit(self, callback: ProgressCallback | None = None) -> PlainFit:
        if self._plain is None:
            plain = PlainFit(self.solver, self.data, None, callback)
            self._plain = plain if plain.refined else None  # reading ``refined`` runs EM
        return self._plain

    @cached_property
    def rough(self) -> RoughFit | None:
        return self.solver.rough_fit(self.data)

    @property
    def size(self) -> int:
        return self.solver.model.n_components

    def has_shape_of(self, other: Candidate) -> bool:
        """Whether the two have the same covariance type. True for models that have none."""
        shapes = (getattr(each.solver.model, "covariance_type", None) for each in (self, other))
        return len(set(shapes)) == 1

    def is_degenerate(self, found: Parameters) -> bool:
        """Whether a tiny or collapsed component inflates the likelihood, which invalidates BIC."""
        has_tiny = self.size > 1 and found.weights.min() * self.data.n_samples < _MIN_COMPONENT_ROWS
        return bool(has_tiny or self.solver.has_collapsed(self.data, found))


class Sizes(NamedTuple):
    """The numbers of components that a search may choose."""

    least: int
    most: int
    n_neighbours: int = 2  # this many sizes on either side of the best must be tried

    def next(self, tried: set[int], best: int) -> set[int]:
        """The sizes to try next, given the best so far; empty when the search is complete.

        Grow the range by half until it passes the best size. Then bisect the gaps on either side of
        the best, and finally try its neighbours.
        """
        least, most, reach = self
        if (largest := max(tried)) < min(best + reach, most):
            return {min(largest + max((largest - least) // 2, 1), most)}
        below = max((size for size in tried if size < best), default=best)
        above = min((size for size in tried if size > best), default=best)
        if middles := {(below + best) // 2, (best + above + 1) // 2} - tried:
            return middles
        return set(range(max(best - reach, least), min(best + reach, most) + 1)) - tried


def _entropy(model: MomentModel, parameters: Parameters, block: Block) -> float:
    """The total entropy of the rows' posteriors, which measures how much components overlap."""
    return float(block.weights @ entr(shares(model, parameters, block.values)).sum(axis=1))


class _CannotWin(Exception):
    """Abandons the EM run of a candidate that cannot reach the best BIC so far."""


class Search:
    """Scores candidates by BIC, all on the same ``rows``. The earlier of two that tie wins.

    ``candidates(size)`` gives those of one size, and must return the same objects each time.
    """

    def __init__(self, candidates: Callable[[int], Sequence[Candidate]], rows: Rows) -> None:
        self._candidates, self._rows = candidates, rows
        self._n_rows = rows.sum(WeightTotals.of_block).total
        self._bic_per_parameter = np.log(max(self._n_rows, 2))
        self._bics: dict[Candidate, float] = {}  # of the full fit if there is one, else the rough
        self._fitted: set[Candidate] = set()
        self._entropies: dict[Candidate, float] = {}

    def _score(self, candidate: Candidate, found: Parameters) -> None:
        """Record the candidate's BIC at the parameters ``found``; infinite if degenerate."""
        model, bic = candidate.solver.model, np.inf
        if not candidate.is_degenerate(found):
            total = self._rows.sum(partial(log_likelihood, model, found))
            bic = self._bic_per_parameter * model.count_parameters(found) - 2 * total
        # Rounded, so that rounding errors do not choose between equivalent models.
        self._bics[candidate] = np.round(bic, 2)

    def _fit(self, candidate: Candidate) -> None:
        """Fit in full, but stop early if EM gains too slowly to reach the best BIC so far."""
        best_bic = min((self._bics[each] for each in self._fitted), default=np.inf)

        def callback(found: Parameters, gain: float) -> None:
            self._score(candidate, found)
            if self._bics[candidate] - 2 * _FUTURE_GAIN_FACTOR * gain > best_bic:
                raise _CannotWin

        with suppress(_CannotWin):
            self._score(candidate, candidate.fit(callback).refined.parameters)
        self._fitted.add(candidate)

    def _bic(self, candidate: Candidate) -> float:
        """The candidate's BIC so far. On first use, make its rough fit, or else its full fit."""
        if candidate not in self._bics:
            if candidate.rough is None:
                self._fit(candidate)
            else:
                self._score(candidate, candidate.rough.parameters)
        return self._bics[candidate]

    def _optimistic_bic(self, candidate: Candidate, is_near: bool) -> float:
        """An optimistic BIC for a candidate that has only a rough fit.

        The more its components overlap, the likelier it is that a better maximum lies elsewhere. So
        near the best size, the bound also allows for the entropy of the rows' assignments.
        """
        assert candidate.rough is not None
        parameters, gain = candidate.rough.parameters, _FUTURE_GAIN_FACTOR * candidate.rough.gain
        if is_near and np.isinf(self._bics[candidate]):  # the full fit may not be degenerate
            return -np.inf
        if is_near and candidate not in self._entropies:
            entropy = partial(_entropy, candidate.solver.model, parameters)
            self._entropies[candidate] = self._rows.sum(entropy)
        return self._bics[candidate] - 2 * (gain + (self._entropies[candidate] if is_near else 0))

    def _next_to_fit(
        self, listed: list[Candidate], best: Candidate, reach: int
    ) -> Candidate | None:
        """The next candidate to fit in full, or None if no other can beat ``best``."""
        pending = [each for each in listed if each not in self._fitted]
        if best in pending:
            return best
        # Rough fits often merge two clusters and split another, so fit the adjacent sizes in full.
        if reach:
            for each in pending:
                if abs(each.size - best.size) == 1 and each.has_shape_of(best):
                    return each
        bounds = {
            each: self._optimistic_bic(each, reach > 0 and abs(each.size - best.size) <= reach)
            for each in pending
        }
        contenders = [each for each in pending if bounds[each] < self._bics[best]]
        return min(contenders, key=bounds.__getitem__, default=None)

    def least_bic(self, sizes: Sizes) -> Candidate:
        tried = {sizes.least}
        # How many sizes on each side of the best count as near it; 0 switches those extra fits off.
        reach = sizes.n_neighbours * (sizes.least < sizes.most and sizes.n_neighbours > 1)
        # BIC can rise before it falls, as for clusters on a grid. So one large size is tried too.
        large_size = min(sizes.most, int(self._n_rows / _LARGE_MODEL_ROWS_PER_COMPONENT))
        while True:
            listed = [each for size in sorted(tried) for each in self._candidates(size)]
            best = min(listed, key=self._bic)
            if new := sizes.next(tried, best.size):
                tried |= new
            elif (candidate := self._next_to_fit(listed, best, reach)) is not None:
                self._fit(candidate)
            elif reach and max(tried) < large_size:
                tried.add(large_size)
            else:
                return best


class Choice(NamedTuple):
    """The result of model selection: a model with every "auto" setting resolved."""

    model: MomentModel
    # Its fit without a regularizer, if the search has made that already.
    plain: PlainFit | None = None
    warnings: Warnings = ()


def select_size(solver_of: Callable[[int], Solver], rows: Rows, sizes: Sizes) -> Candidate:
    """The candidate of least BIC, for a model whose only choice is the number of components."""

    @cache
    def candidates(size: int) -> list[Candidate]:
        solver = solver_of(size)
        return [Candidate(solver, solver.prepare(rows))]

    return Search(candidates, rows).least_bic(sizes)


def choose(
    select: Callable[..., Candidate], rows: Rows, sizes: Sizes, n_features: int, is_remote: bool
) -> Choice:
    """The model of least BIC. Large or remote data are searched on a sample first.

    ``select(rows, sizes, like)`` gives the best candidate. If ``like`` is a model, the candidates
    differ from it only in their number of components.
    """
    (least, most, _), weights = sizes, rows.sum(WeightTotals.of_block)
    rows, found = reweighted(rows, weights.scale), weights.warnings * (least < most)
    n_sampled = _sample_size(least, most, n_features)
    if weights.n_rows <= n_sampled and not is_remote:
        best = select(rows, sizes, None)
    else:
        sample = sample_of(rows, n_sampled)
        assert sample is not None
        best = select(in_blocks(sample), sizes, None)
        if best.size == most or weights.n_rows <= n_sampled:
            return Choice(best.solver.model, None, found)
        # The sample may miss a rare component, so try larger sizes on all the rows.
        best = select(rows, Sizes(best.size, most, 1), best.solver.model)
    return Choice(best.solver.model, best.fit() if weights.scale == 1 else None, found)
