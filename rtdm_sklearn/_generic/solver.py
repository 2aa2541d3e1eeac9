"""The default solver and streamer, which use only the public methods of `MomentModel`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import softmax

from .._data.rows import Block, JoinedRows, LocalRows, Rows, add
from .._fit.em import TRIAL_ROUNDS, EMRun, best_of_runs
from .._linalg.arrays import Array, normalize, ratio
from .._protocol.model import (
    MomentModel,
    log_likelihood,
    recover,
    removal_costs,
    shares,
    sum_over_batches,
)
from .._protocol.parameters import NotIdentified, Parameters, match_components
from .._protocol.prior import NO_PRIOR, MStepPrior, shrink
from .._protocol.solver import Data, InitialFit, RoughFit, Round, Solver, Start
from .._protocol.spaces import Scale, Simplex
from .._protocol.stream import (
    Stream,
    Streamer,
    Summary,
    Update,
    UpdatedSummary,
    check_version,
    summary_rank,
)
from .pseudo import N_DRAWN, GenericPseudoRows, shifted_sample, tilted_components
from .sums import BlockSums, SumsInBasis, Totals, sketch

# Tuned on election and soybean: each split-and-merge trial removes one component. Successive trials
# cycle through this many, those whose removal loses the least likelihood.
_N_REMOVAL_CANDIDATES = 3
# Tuned on the same: with fewer observations per parameter, skip split-and-merge EM, as it overfits.
_MIN_OBSERVATIONS_PER_PARAMETER = 6.0
# Fixed: the rounds of the power method that find the direction of a split.
_POWER_ROUNDS = 6
# Fixed: up to this many columns, `partial_fit` keeps the moments at full rank, in at most 2 MB.
_MAX_FULL_RANK = 64


@dataclass(frozen=True, kw_only=True)
class GenericData(Data):
    sources: Rows  # a `BlockSums` for each block and, in `partial_fit`, the earlier `SumsInBasis`
    totals: Totals
    sketch: SumsInBasis | None = None
    plain: Parameters | None = None
    # In `partial_fit`, EM reads these rows, and adds the ``carried`` statistics of all other rows.
    # If they are None, it reads the sample in ``rows``.
    rows_in_memory: Rows | None = None
    carried: Summary | None = None


def _random_posterior(directions: Array, offsets: Array, X: Array) -> Array:
    """Random responsibilities that depend only on the row, so a weight acts like repeated rows."""
    scores = X @ directions - offsets
    return softmax(ratio(scores, np.abs(scores).mean(axis=1, keepdims=True)), axis=1)


def _responsibility(model: MomentModel, parameters: Parameters, place: int, X: Array) -> Array:
    """Each row's posterior share of the component with index ``place``."""
    return shares(model, parameters, X)[:, place]


def _weighted_row_sum(share: Callable[[Array], Array], block: Block) -> tuple[float, Array]:
    """The rows' total weight and weighted sum, with each weight multiplied by ``share(X)``."""
    weights = block.weights * share(block.values)
    return weights.sum(), weights @ block.values


def _split_posterior(
    posterior: Callable, split: int, removed: int, direction: Array, middle: float, X: Array
) -> Array:
    """Responsibilities in which ``removed`` takes the rows of ``split`` beyond a hyperplane."""
    found, beyond = posterior(X), X @ direction > middle
    found[:, removed] = found[:, split] * beyond
    found[:, split] *= ~beyond
    return found


class GenericSolver(Solver[GenericData]):
    extrapolates = True

    @property
    def has_em(self) -> bool:
        return self.model._supplies("maximize")

    def _sources(self, rows: Rows) -> Rows:
        """Each block of ``rows``, wrapped in a `BlockSums` that computes its moment sums."""
        return rows.map(partial(BlockSums, self.model))

    def _data(self, rows: Rows, sources: Rows) -> GenericData:
        """The `GenericData` for ``rows``, with totals from ``sources``. Raise if it is empty."""
        totals = sources.sum(methodcaller("totals"))
        if not totals.weight > 0:
            raise ValueError("X holds no observations: every row with weight is empty.")
        return GenericData(rows=rows, n_samples=totals.n_samples, sources=sources, totals=totals)

    def prepare(self, rows: Rows) -> GenericData:
        return self._data(rows, self._sources(rows))

    def _checked(self, data: GenericData, parameters: Parameters) -> Parameters:
        """``parameters``, after a check that the model returned arrays of the right shapes."""
        parameters.check_shapes(len(data.totals.first))
        return parameters

    def initial_fit(self, data: GenericData) -> InitialFit:
        found = sketch(self.model, data.sources, self.model.n_components)
        data = replace(data, sketch=found, spectrum=found.eigenvalues / data.totals.weight)
        try:
            parameters = recover(self.model, dict(found.values), found.basis)
        except NotIdentified as cause:
            if not self.has_em:
                raise ValueError(
                    f"The moments cannot identify this model: {cause}. To fit it by likelihood "
                    f"instead, give {type(self.model).__name__} sufficient_statistics and maximize."
                ) from None
            return InitialFit(data, None, str(cause))
        plain = self._checked(data, parameters).sorted()
        return InitialFit(replace(data, plain=plain), plain)

    def _check_em(self) -> None:
        if not self.has_em:
            raise ValueError(
                f"{type(self.model).__name__} has no EM step, so it cannot be fitted by "
                "likelihood. Leave refine_iter at its default, or give it sufficient_statistics "
                "and maximize."
            )

    def _m_step(self, data: GenericData, statistics: Statistics) -> Parameters:
        arrays = self.model.maximize(statistics)
        return self._checked(data, Parameters(arrays, self.model.component_axes))

    def _e_step(self, data: GenericData, parameters: Parameters) -> tuple[float, Statistics]:
        self._check_em()
        score, statistics = (data.rows_in_memory or data.rows).sum(
            partial(e_step, self.model, parameters)
        )
        if data.carried is not None:  # the rows in memory may be atypical, so score the sample
            score = self.log_likelihood(data, parameters)
        return score, add(statistics, reassign_statistics(data.carried, parameters.components))

    def _start_from(self, data: GenericData, posterior: Callable[[Array], Array]) -> Parameters:
        """A start for EM: one M-step from the responsibilities that ``posterior`` gives."""
        return self._m_step(data, data.rows.sum(partial(statistics_under, self.model, posterior)))

    def starts(self, data: GenericData, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        if not prior.is_empty:
            return super().starts(data, plain, prior)
        self._check_em()
        _, size, weight, first = data.totals
        guesses: list[Callable] = []
        if self.model.guess(np.zeros((0, len(first)))) is not None:
            guesses.append(self.model.guess)
        if plain is None:
            shape = len(first), self.model.n_components
            directions = np.random.RandomState(0).standard_normal(shape)
            offsets = size / data.n_samples * first / weight @ directions
            guesses.append(partial(_random_posterior, directions, offsets))
        return [Start(self._start_from(data, guess)) for guess in guesses]

    def rough_fit(self, data: GenericData) -> RoughFit:
        data, plain, _ = self.initial_fit(data)
        starts = [plain, *(start for start, _ in self.starts(data, plain, NO_PRIOR))]
        run = best_of_runs(
            [EMRun(self, data, Round(start)) for start in starts if start], TRIAL_ROUNDS
        )
        before, after = run.last.score, run.run(2 * TRIAL_ROUNDS).last.score
        # SQUAREM extrapolates every third round, so the gain is that of three rounds, on average.
        gain = abs(after - before) * run.size * 3 / TRIAL_ROUNDS
        return RoughFit(run.last.parameters, after * run.size, gain)

    def split_merge_start(
        self, data: GenericData, parameters: Parameters, n_failed: int
    ) -> Parameters | None:
        """Remove one of the least useful components, and split another (Ueda and others, 2000)."""
        model, size = self.model, len(parameters.weights)
        if size < 3 or n_failed >= size or not model.is_mixture:
            return None
        if data.totals.size < _MIN_OBSERVATIONS_PER_PARAMETER * model.count_parameters(parameters):
            return None
        costs = data.rows.sum(partial(removal_costs, model, parameters))
        removed = np.argsort(np.round(costs, 6), kind="stable")[n_failed % _N_REMOVAL_CANDIDATES]
        others = [place for place in parameters.heaviest_first() if place != removed]
        split = others[n_failed % len(others)]
        # Split along the first principal axis of the component's rows, found by the power method.
        share = partial(_responsibility, model, parameters, split)
        weight, total = data.rows.sum(partial(_weighted_row_sum, share))
        mean = ratio(total, weight)
        metric = model.space.feature_scales(ratio(mean, max(mean.sum(), 1e-300))) ** 2
        direction = parameters.components[split] - parameters.components[removed]
        for _ in range(_POWER_ROUNDS):
            direction = metric * data.rows.sum(partial(scatter_product, share, mean, direction))
            direction = ratio(direction, np.abs(direction).max())
        rest = partial(posterior_without, model, parameters, removed)
        return self._start_from(
            data, partial(_split_posterior, rest, split, removed, direction, mean @ direction)
        )

    def em_step(self, data: GenericData, last: Round, prior: MStepPrior) -> Round:
        size = data.totals.size
        if prior.learned is None or self.has_em:
            score, statistics = self._e_step(data, last.parameters)
            found = self._m_step(data, statistics)
        else:  # the model has no EM step, so shrink the moment estimate towards the target
            assert data.plain is not None
            score = self.log_likelihood(data, last.parameters)
            found = data.plain.take(
                match_components(last.parameters.components, data.plain.components)
            )
        if prior.is_empty:
            return Round(found, score / size)
        components, learned, cost = shrink(
            self.model.space, found.components, size * found.weights, self.scale(data, found), prior
        )
        return Round(found.replace(components=components), (score - cost) / size, learned=learned)

    def pseudo_rows(
        self, data: GenericData, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> GenericPseudoRows:
        assert data.sketch is not None
        scale = self.scale(data, plain)
        if isinstance(self.model.space, Simplex):
            parameterization = tilted_components(self.model.space, plain, scale)
        else:
            parameterization = shifted_sample(self.model, plain, scale, random)
        return GenericPseudoRows(
            self.model, data.sources, data.sketch, plain, parameterization, n_pseudo
        )

    def scale(self, data: GenericData, parameters: Parameters) -> Scale:
        n_samples, size, weight, first = data.totals
        scale = Scale(n_samples, size / n_samples, first / weight)
        if self.model.space.nonnegative:
            return scale
        drawn = self.model.sample(parameters, N_DRAWN, np.random.RandomState(0))[0]
        drawn = drawn.toarray() if sp.issparse(drawn) else drawn
        squares = cdist(drawn, parameters.components, "sqeuclidean").min(axis=1)
        variance = max(squares.mean() / len(first), np.finfo(float).tiny)
        allows = partial(self._allows, parameters, scale.mean[None])
        return scale._replace(variances=np.full(len(parameters.weights), variance), allows=allows)

    def _allows(self, parameters: Parameters, row: Array, components: Array) -> bool:
        """Whether the likelihood of ``row`` is defined (not NaN) at these components."""
        with np.errstate(all="ignore"):
            found = self.model.log_likelihood(parameters.replace(components=components), row)
        return not np.isnan(found).any()

    def log_likelihood(self, data: GenericData, parameters: Parameters) -> float:
        return float(data.rows.sum(partial(log_likelihood, self.model, parameters)))


class GenericStreamer(Streamer):
    def summarize(self, data: GenericData) -> Summary | None:
        return data.sketch and data.sketch.to_summary()

    def _with_summary(self, stream: Stream, rows: Rows) -> Rows:
        """The moment sums of ``rows``, joined with the stream's summary of earlier rows."""
        sources = self.solver._sources(rows)
        if stream.summary is None:
            return sources
        return JoinedRows(sources, SumsInBasis.from_summary(stream.summary, self.model))

    def update_summary(self, update: Update, rows: Rows) -> UpdatedSummary:
        sources = self._with_summary(update.before, rows)
        width = len(sources.sum(methodcaller("totals")).first)
        rank = width if width <= _MAX_FULL_RANK else summary_rank(self.model.n_components, width)
        return UpdatedSummary(sketch(self.model, sources, rank).to_summary())

    def prepare(self, update: Update, after: Stream) -> GenericData:
        waiting = LocalRows([] if after.buffer is None else [after.buffer])
        data = self.solver._data(LocalRows([after.sample()]), self._with_summary(after, waiting))
        before = update.before
        has_all = before.past_statistics is not None or (
            before.synthetic_rows is None and before.summary is None
        )
        if not (self.model.statistics_by_component and has_all):
            return data
        return replace(data, rows_in_memory=update.rows_in_memory(), carried=before.past_statistics)

    def statistics_to_save(
        self, data: GenericData, answer: Round, held: Block | None
    ) -> Summary | None:
        if not (self.model.statistics_by_component and np.isfinite(answer.score)):
            return None
        statistics = self.solver._e_step(data, answer.parameters)[1]
        if held is not None:
            staying = e_step(self.model, answer.parameters, held)[1]
            statistics = {name: total - staying[name] for name, total in statistics.items()}
        return to_carried(answer.parameters.components, statistics)

    def statistics_with_stored_rows(self, stream: Stream, answer: Parameters) -> Summary | None:
        if stream.past_statistics is None or (held := stream.held()) is None:
            return None
        past = reassign_statistics(stream.past_statistics, answer.components)
        return to_carried(answer.components, add(past, e_step(self.model, answer, held)[1]))


Statistics = dict[str, Array]
_CARRIED_VERSION = 1


def statistics_under(model: MomentModel, posterior: Callable, block: Block) -> Statistics:
    """The block's sufficient statistics, under the responsibilities that ``posterior`` gives."""

    def of_batch(X: Array, weights: Array) -> Statistics:
        return dict(model.sufficient_statistics(X, weights[:, None] * posterior(X)))

    return sum_over_batches(model, of_batch, block)


def e_step(model: MomentModel, parameters: Parameters, block: Block) -> tuple[float, Statistics]:
    """The block's log-likelihood, and its expected sufficient statistics."""
    if not model._supplies("log_joint"):
        statistics = statistics_under(model, partial(model.posterior, parameters), block)
        return log_likelihood(model, parameters, block), statistics

    def of_batch(X: Array, weights: Array) -> tuple[float, Statistics]:
        joint = np.ascontiguousarray(model.log_joint(parameters, X).T)  # (K, N) reduces faster
        peaks = joint.max(axis=0)
        shares = np.exp(joint - peaks)
        totals = shares.sum(axis=0)
        statistics = model.sufficient_statistics(X, (shares * (weights / totals)).T)
        return weights @ (peaks + np.log(totals)), dict(statistics)

    return sum_over_batches(model, of_batch, block)


def to_carried(components: Array, statistics: Statistics) -> Summary:
    """Pack EM's statistics for the next `partial_fit`, with the components they belong to."""
    return {"version": _CARRIED_VERSION, "components": components, "sums": statistics}


def reassign_statistics(carried: Summary | None, components: Array) -> Statistics | None:
    """Saved statistics, with each old component's assigned to the nearest of ``components``."""
    if carried is None:
        return None
    check_version(carried, _CARRIED_VERSION)
    nearest = cdist(carried["components"], components, "sqeuclidean").argmin(axis=1)
    routes = np.eye(len(components))[:, nearest]
    return {name: np.tensordot(routes, sums, 1) for name, sums in carried["sums"].items()}


def posterior_without(model: MomentModel, parameters: Parameters, removed: int, X: Array) -> Array:
    """The rows' responsibilities, renormalised without the component ``removed``."""
    found = np.maximum(model.posterior(parameters, X), 1e-300)
    found[:, removed] = 0
    return normalize(found)


def scatter_product(
    share: Callable[[Array], Array], mean: Array, direction: Array, block: Block
) -> Array:
    """The scatter matrix of one component's rows, times ``direction``."""
    X, weights = block.values, block.weights
    terms = weights * share(X) * (X @ direction - mean @ direction)
    return X.T @ terms - terms.sum() * mean
