"""Chooses the strength of a penalty by cross-validation, along a path of growing values.

Each fold starts from the fit to all the rows, and each value takes a few rounds of EM from there.
So the whole path costs about as much as one or two regularized fits.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from autograd import grad

from .._linalg.arrays import Array
from .._protocol.parameters import Parameters, match_components
from .._protocol.prior import MStepPrior, scaled
from .._protocol.solver import Data, Round, Solver
from .em import EMRun
from .folds import FIRST_ROUNDS, STEP, Folds, Z
from .loop import INTERVAL, optimize_pseudo_data
from .m_step import Objective, PenalizedStep
from .plain import PlainFit
from .request import Request
from .result import PenaltyPath
from .targets import TargetWeights

# Fixed: the most strengths in the growing series that is tried first.
_MAX_VALUES = 16
# Fixed: the strengths that are then added by bisection, just above the strongest acceptable one.
_N_BISECTIONS = 3
# Fixed: the rounds of EM that each fold runs at each strength.
_ROUNDS = 2
# Fixed: the search ends when the next strength changes the penalty by less than this share of its
# total fall so far.
_NEGLIGIBLE_FALL = 1e-3


class _FoldFit(NamedTuple):
    """One fold's fit at one strength, and the state from which the next strength continues."""

    parameters: Parameters
    last: Round  # where EM can go on from
    variables: Array | None  # where the loop can go on from


class _Fold:
    """The fit to one fold's training rows, as the penalty grows."""

    def __init__(
        self, request: Request, start: Parameters, prior: MStepPrior, solver: Solver, data: Data
    ) -> None:
        self._request, self._solver, self._data = request, solver, data
        self.share = data.n_samples / request.plain.data.n_samples
        self._prior = prior._replace(given=scaled(prior.given, self.share))
        self._plain: PlainFit | None = None
        if not request.refines:
            self._plain = PlainFit(self._solver, self._data, 0)
            self._plain.reorder(
                match_components(start.components, self._plain.parameters.components)
            )
        self._step = PenalizedStep(
            solver.model.space, request.bound.value, 0.0, self._prior.masses, request.is_cautious
        )
        self.start = Round(start)
        if not (self._plain and self._plain.allows_loop):
            self.start = EMRun(solver, data, self.start, self._prior).run(None, FIRST_ROUNDS).last

    def fit(self, objective: Objective, start: Round, variables: Array | None) -> _FoldFit:
        """Fit this fold under ``objective``, which is stated for all the rows and scaled here."""
        if self._plain is not None and self._plain.allows_loop:
            own = objective._replace(n_pseudo=objective.n_pseudo * self.share)
            settings = replace(
                self._request.settings,
                warm_start=variables,
                random=np.random.RandomState(0),
                max_iter=min(self._request.settings.max_iter, INTERVAL),
            )
            result = optimize_pseudo_data(self._plain, self._request.bound, own, settings)
            return _FoldFit(result.parameters, start, result.variables)
        self._step.penalty = objective.penalty
        self._step.weight = objective.prior_weight(self._request.plain.data.n_samples)
        step = self._step if objective.lam else None
        run = EMRun(self._solver, self._data, start, self._prior, step)
        run.run(1 if self._step.acts_once else _ROUNDS)
        last = start if self._step.acts_once else run.last
        return _FoldFit(run.postprocessed(None).parameters, last, None)


class _Point(NamedTuple):
    """One strength that was tried, with its mean penalty and its fit in each fold."""

    multiplier: float
    penalty: float
    scores: Array  # the log-likelihood of each held-out row
    fits: list[_FoldFit]


class _Search:
    """The values tried so far, weakest first. ``allowed_loss`` is in nats for each row."""

    def __init__(
        self, request: Request, folds: Folds, fits: list[_Fold], allowed_loss: float
    ) -> None:
        self._request, self._folds, self._fits = request, folds, fits
        self._allowed_loss, self.points = allowed_loss, list[_Point]()

    def insert(self, place: int, multiplier: float) -> None:
        """Fit a new value, and put it at ``place`` in the path."""
        objective = self._request.trial_objective(multiplier)
        starts: list[tuple[Round, Array | None]] = [(fit.start, None) for fit in self._fits]
        if place:
            # A penalty's effect builds up over rounds of EM, so continue from the next weaker
            # value's fit if that beat the unpenalized fit. Otherwise restart from the unpenalized
            # fit, since extra rounds alone would change the likelihood.
            before = self.points[place - 1]
            gain, error = self._folds.gain(before.scores, self.points[0].scores)
            starts = [
                (own.last if gain > error else fit.start, own.variables)
                for fit, own in zip(self._fits, before.fits, strict=True)
            ]
        fits = [fit.fit(objective, *start) for fit, start in zip(self._fits, starts, strict=True)]
        found = [fit.parameters for fit in fits]
        penalty = float(np.mean([self._request.bound.value(each.components) for each in found]))
        self.points.insert(place, _Point(multiplier, penalty, self._folds.scores(found), fits))

    @property
    def _path(self) -> list[Array]:
        return [point.scores for point in self.points]

    def is_near_best(self, point: _Point) -> bool:
        return self._folds.is_near_best(point.scores, self._path, self._path[0])

    def _is_acceptable(self, point: _Point) -> bool:
        """Whether ``point`` is near the best, or trails it by no more than an allowance.

        The allowance is ``allowed_loss``, less what the best point gains over no penalty.
        """
        best = self._folds.best(self._path)
        shortfall, gain = (self._folds.gain(best, s)[0] for s in (point.scores, self._path[0]))
        return self.is_near_best(point) or shortfall <= self._allowed_loss - gain

    def strongest(self) -> int:
        return max(place for place, point in enumerate(self.points) if self._is_acceptable(point))

    def has_ended(self) -> bool:
        """Whether the likelihood has clearly fallen, or the penalty has stopped falling."""
        first, before, last = self.points[0], self.points[-2], self.points[-1]
        if self._folds.is_clearly_worse(last.scores, self._path) and not self._is_acceptable(last):
            return True
        whole_fall = abs(last.penalty - first.penalty)
        return abs(last.penalty - before.penalty) < _NEGLIGIBLE_FALL * whole_fall


def _first_multiplier(request: Request, start: Parameters, share: float) -> float:
    """The weakest strength to try, as a multiple of the penalty's ``auto_lam``.

    It lowers a fold's total training log-likelihood by about half a nat. Without EM, a tenth of it
    is returned. ``share`` is a fold's fraction of all the rows.
    """
    plain, objective = request.plain, request.trial_objective(1.0)
    scale = plain.solver.scale(plain.data, start)
    scale = scale._replace(n_samples=share * scale.n_samples)
    loss = PenalizedStep(plain.solver.model.space, objective.penalty, 1.0).loss(start, scale)
    slope = grad(lambda variables: objective.penalty(loss.evaluate(variables)[1]))
    size = np.linalg.norm(slope(np.zeros_like(start.components)))
    first = 1 / (objective.prior_weight(plain.data.n_samples) * size) if size else 1.0
    # Without EM, start lower, since the decomposition amplifies the pseudo-rows' effect.
    return first if request.refines else first / STEP**2


def choose_strength(request: Request, weights: TargetWeights | None) -> PenaltyPath | None:
    """The path and the choice. None if the penalty has no strength to choose."""
    plain, terms = request.plain, request.searched_terms
    if not terms:
        return None
    if (known := request.settings.known.path) is not None:
        return known
    start, prior = plain.parameters, request.other_parameters
    if request.refines:
        start = request.ordered(((weights and weights.run) or plain.refined).last.parameters)
    if weights is not None:
        prior = weights.prior._replace(given=weights.observations, learned=None)
    folds = Folds(plain)
    if not folds.training:
        return PenaltyPath.empty()
    fits = [_Fold(request, start, prior, folds.solver, data) for data in folds.training]

    scale, space = plain.solver.scale(plain.data, start), plain.solver.model.space
    numbers_in_a_row = scale.row_size if space.nonnegative else len(scale.mean)
    allowed_loss = numbers_in_a_row * min(part.allowed_loss or 0 for _, part in terms)
    search, share = _Search(request, folds, fits, allowed_loss), np.mean([f.share for f in fits])
    points, first = search.points, _first_multiplier(request, start, float(share))
    search.insert(0, 0.0)
    for index in plain.solver.track(range(_MAX_VALUES), "strength"):
        search.insert(index + 1, first * STEP**index)
        if search.has_ended():
            break
    for _ in range(_N_BISECTIONS):
        if (place := search.strongest()) < len(points) - 1:
            weaker, stronger = points[place].multiplier, points[place + 1].multiplier
            search.insert(place + 1, np.sqrt(weaker * stronger) or stronger / STEP)

    # The folds have fewer rows than the final fit. A strength near the best held-out likelihood
    # acts as a prior, and is used as it is. One that was accepted at a small loss should move the
    # final fit as far as it moved the folds, so it is scaled up by the ratio of their rows.
    chosen = search.strongest()
    growth = 1.0 if search.is_near_best(points[chosen]) else 1 / share
    multipliers = growth * np.array([point.multiplier for point in points])
    gains, errors = np.transpose([folds.gain(point.scores, points[0].scores) for point in points])
    return PenaltyPath(
        multipliers=multipliers,
        lams=np.array([request.reported_lam(each) for each in multipliers]),
        penalties=np.array([point.penalty for point in points]),
        gains=gains,
        margins=Z * errors,
        chosen=chosen,
    )
