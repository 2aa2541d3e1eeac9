"""Every stage of a fit, written on the public protocol."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..arrays import Array, ratio
from ..evidence import Pull, shrink
from ..parameters import NotIdentified, Parameters
from ..pseudo_data import follow
from ..result import Result
from ..rows import Block, JoinedRows, LocalRows, Rows, add
from ..solver import Data, MomentFit, Round, Solver
from ..spaces import Scale, Simplex
from ..stream import Folded, Stream, Summary, Update, summary_rank
from .expectation import Statistics, expect, log_likelihood, routed, statistics_under, to_carried
from .pseudo import N_DRAWN, GenericPseudoRows, recover, shifted_sample, tilted_components
from .sums import BlockSums, Sketch, Totals, sketch

# Fixed: a budget for EM from a random start.
_LIKELIHOOD_ROUNDS = 100
# Fixed, as for the built-in mixture: a penalty may spend this share of the plain fit's lead over
# one component, or this many nats an observation.
_BUDGET = 0.25
# Fixed: a stream keeps the whole moments of this many columns, in 2 MB.
_WHOLE_WIDTH = 64


@dataclass(frozen=True, kw_only=True)
class GenericData(Data):
    sources: Rows  # of `BlockSums`, and a stream's `Sketch`
    totals: Totals
    sketch: Sketch | None = None
    plain: Parameters | None = None
    # What EM reads of a stream, if it can account for every row; otherwise it reads ``rows``.
    at_hand: Rows | None = None
    carried: Summary | None = None


def _random_posterior(directions: Array, offsets: Array, X: Array) -> Array:
    """Depends on each row alone, so that weights equal repeats."""
    scores = X @ directions - offsets
    return softmax(ratio(scores, np.abs(scores).mean(axis=1, keepdims=True)), axis=1)


class GenericSolver(Solver[GenericData]):
    def _sources(self, rows: Rows) -> Rows:
        return rows.map(partial(BlockSums, self.model))

    def _data(self, rows: Rows, sources: Rows) -> GenericData:
        totals = sources.sum(methodcaller("totals"))
        if not totals.weight > 0:
            raise ValueError("X holds no observations: every row with weight is empty.")
        return GenericData(rows=rows, n_samples=totals.n_samples, sources=sources, totals=totals)

    def prepare(self, rows: Rows) -> GenericData:
        return self._data(rows, self._sources(rows))

    def _checked(self, data: GenericData, parameters: Parameters) -> Parameters:
        parameters.check_shapes(len(data.totals.first))
        return parameters

    def fit_moments(self, data: GenericData) -> MomentFit:
        found = sketch(self.model, data.sources, self.model.n_components)
        data = replace(data, sketch=found, spectrum=found.eigenvalues / data.totals.weight)
        try:
            parameters = recover(self.model, dict(found.values), found.basis)[0]
        except NotIdentified as cause:
            if not self.model._supplies("maximize"):
                raise ValueError(
                    f"The moments cannot identify this model: {cause}. To fit it by likelihood "
                    f"instead, give {type(self.model).__name__} sufficient_statistics and maximize."
                ) from None
            return MomentFit(data, None, str(cause))
        plain = self._checked(data, parameters).sorted()
        return MomentFit(replace(data, plain=plain), plain)

    def _check_em(self) -> None:
        if not self.model._supplies("maximize"):
            raise ValueError(
                f"{type(self.model).__name__} has no EM step, so it cannot be fitted by "
                "likelihood. Set refine_iter=0, or give it sufficient_statistics and maximize."
            )

    def _maximize(self, data: GenericData, statistics: Statistics) -> Parameters:
        arrays = self.model.maximize(statistics)
        return self._checked(data, Parameters(arrays, self.model.component_axes))

    def _expect(self, data: GenericData, parameters: Parameters) -> tuple[float, Statistics]:
        self._check_em()
        score, statistics = (data.at_hand or data.rows).sum(partial(expect, self.model, parameters))
        if data.carried is not None:  # the rows at hand need not be typical of all
            score = self.log_likelihood(data, parameters)
        return score, add(statistics, routed(data.carried, parameters.components))

    def fit_likelihood(self, data: GenericData) -> Parameters:
        self._check_em()
        _, size, weight, first = data.totals
        directions = np.random.RandomState(0).standard_normal((len(first), self.model.n_components))
        guess = partial(
            _random_posterior, directions, size / data.n_samples * first / weight @ directions
        )
        parameters = self._maximize(
            data, data.rows.sum(partial(statistics_under, self.model, guess))
        )
        sample = replace(data, at_hand=None, carried=None)
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            parameters = self._maximize(data, self._expect(sample, parameters)[1])
        return parameters.sorted()

    def second_start(self, data: GenericData) -> Parameters | None:
        if self.model.guess(np.zeros((0, len(data.totals.first)))) is None:
            return None
        return self._maximize(
            data, data.rows.sum(partial(statistics_under, self.model, self.model.guess))
        )

    def em_step(self, data: GenericData, last: Round, pull: Pull) -> Round:
        size = data.totals.size
        if pull.learned is None or self.model._supplies("maximize"):
            score, statistics = self._expect(data, last.parameters)
            found = self._maximize(data, statistics)
        else:  # without an EM step, only the moments' answer can speak for the data
            assert data.plain is not None
            score = self.log_likelihood(data, last.parameters)
            found = data.plain.take(follow(last.parameters.components, data.plain.components))
        if pull.is_empty:
            return Round(found, score / size)
        components, learned, cost = shrink(
            self.model.space, found.components, size * found.weights, self.scale(data, found), pull
        )
        return Round(found.replace(components=components), (score - cost) / size, None, learned)

    def pseudo_rows(
        self, data: GenericData, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> GenericPseudoRows:
        assert data.sketch is not None
        scale = self.scale(data, plain)
        if isinstance(self.model.space, Simplex):
            moves = tilted_components(self.model.space, plain, scale)
        else:
            moves = shifted_sample(self.model, plain, scale, random)
        return GenericPseudoRows(self.model, data.sources, data.sketch, plain, moves, n_pseudo)

    def scale(self, data: GenericData, parameters: Parameters) -> Scale:
        n_samples, size, weight, first = data.totals
        scale = Scale(n_samples, size / n_samples, first / weight)
        if self.model.space.nonnegative:
            return scale
        drawn = self.model.sample(parameters, N_DRAWN, np.random.RandomState(0))[0]
        drawn = drawn.toarray() if sp.issparse(drawn) else drawn
        squares = cdist(drawn, parameters.components, "sqeuclidean").min(axis=1)
        variance = max(squares.mean() / len(first), np.finfo(float).tiny)
        return scale._replace(variances=np.full(len(parameters.weights), variance))

    def log_likelihood(self, data: GenericData, parameters: Parameters) -> float:
        return float(data.rows.sum(partial(log_likelihood, self.model, parameters)))

    def likelihood_loss(
        self, data: GenericData, plain: Parameters, parameters: Parameters
    ) -> float:
        merged = (plain.weights @ plain.components)[None]
        single = plain.take([0]).replace(components=merged, weights=np.ones(1))
        before, after, baseline = (
            self.log_likelihood(data, p) for p in (plain, parameters, single)
        )
        overfit = sum(np.size(array) for array in plain.values()) / 2
        return (before - after) / (_BUDGET * max(before - baseline, data.totals.size) + overfit)

    def summarize(self, data: GenericData) -> Summary | None:
        return data.sketch and data.sketch.to_summary()

    def _with_summary(self, stream: Stream, rows: Rows) -> Rows:
        sources = self._sources(rows)
        if stream.summary is None:
            return sources
        return JoinedRows(sources, Sketch.from_summary(stream.summary, self.model))

    def fold(self, update: Update, rows: Rows) -> Folded:
        sources = self._with_summary(update.before, rows)
        width = len(sources.sum(methodcaller("totals")).first)
        rank = width if width <= _WHOLE_WIDTH else summary_rank(self.model.n_components, width)
        return Folded(sketch(self.model, sources, rank).to_summary())

    def prepare_stream(self, update: Update, after: Stream) -> GenericData:
        waiting = LocalRows([] if after.buffer is None else [after.buffer])
        data = self._data(LocalRows([after.sample()]), self._with_summary(after, waiting))
        before = update.before
        has_all = before.carried is not None or (before.stand_in is None and before.summary is None)
        if not (self.model.statistics_by_component and has_all):
            return data
        return replace(data, at_hand=update.at_hand(), carried=before.carried)

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        if not (self.model.statistics_by_component and result.n_rounds):
            return None
        parameters = result.parameters
        statistics = self._expect(result.data, parameters)[1]
        if held is not None:
            staying = expect(self.model, parameters, held)[1]
            statistics = {name: total - staying[name] for name, total in statistics.items()}
        return to_carried(parameters.components, statistics)
