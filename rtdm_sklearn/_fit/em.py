"""Runs of EM, with an optional prior and penalty in each M-step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._linalg.arrays import Array, normalize
from .._protocol.parameters import Parameters, match_components
from .._protocol.prior import NO_PRIOR, MStepPrior
from .._protocol.solver import Data, Round, Solver
from .._protocol.spaces import Simplex, Space
from .m_step import PenalizedStep
from .result import Result

# Tuned on pendigits and mnist5k: every start runs this many rounds, and only the best continues.
TRIAL_ROUNDS = 6
# Fixed, as documented: a run to convergence gives up after this many rounds.
MAX_ROUNDS = 500
# Fixed: EM has not converged while a mixing weight is predicted to move by more than this. It is
# under half of 0.005, the documented accuracy of those weights.
_WEIGHT_TOLERANCE = 0.002
# Tuned on election and soybean: the rounds of EM that each split-and-merge trial gets.
_SPLIT_MERGE_ROUNDS = 18
# Fixed: the largest step length of a SQUAREM extrapolation.
_MAX_SQUAREM_STEP = 100.0
# Fixed: the most that an extrapolation may change the log of a weight or probability.
_LARGEST_LOG_CHANGE = 3.0
# Fixed: a smaller change in the total log-likelihood, in nats, is no evidence that a fit is better
# or worse, because the score leaves out the model's prior.
_SLACK = 0.5
# Fixed: the rounds between two calls of a `ProgressCallback`.
_CALLBACK_INTERVAL = 20

# Called during a long run of EM with the parameters, and the estimated gain in log-likelihood over
# `_CALLBACK_INTERVAL` rounds. It may raise an exception to abandon the run.
ProgressCallback = Callable[[Parameters, float], None]


def _extrapolated(space: Space, steps: Sequence[Parameters]) -> Parameters:
    """Extrapolate three successive EM iterates by SQUAREM (Varadhan and Roland, 2008)."""
    on_simplex = isinstance(space, Simplex)

    def flat(p: Parameters) -> Array:
        rows = np.log(p.components + 1e-300) if on_simplex else p.components
        return np.column_stack([rows, np.log(p.weights + 1e-300)])

    first, second, third = map(flat, steps)
    delta, curvature = second - first, third - 2 * second + first
    # Weight each log by its probability, or the tiniest probabilities would set the step length.
    metric = np.exp(third) if on_simplex else np.eye(third.shape[1])[-1] * steps[2].weights[:, None]
    length = np.sqrt(np.sum(metric * delta**2) / (np.sum(metric * curvature**2) + 1e-300))
    length = np.clip(length, 1, _MAX_SQUAREM_STEP)
    move = first + 2 * length * delta + length**2 * curvature - third
    factors = np.exp(np.clip(move, -_LARGEST_LOG_CHANGE, _LARGEST_LOG_CHANGE))
    components = steps[2].components + move[:, :-1]
    if isinstance(space, Simplex):
        components = steps[2].components * factors[:, :-1]
        components /= space.totals(components)
    weights = normalize(steps[2].weights * factors[:, -1])
    return steps[2].replace(components=components, weights=weights)


class EMRun:
    """Rounds of EM from one start."""

    def __init__(
        self,
        solver: Solver,
        data: Data,
        start: Round,
        prior: MStepPrior = NO_PRIOR,
        penalize: PenalizedStep | None = None,
    ) -> None:
        self._solver, self._data, self._prior, self.penalize = solver, data, prior, penalize
        self.start = self.last = start
        self.n_rounds = 0
        self._scale = solver.scale(data, start.parameters)
        self.size = self._scale.n_samples * self._scale.row_size  # the number of observations
        self._scores: list[float] = []
        self._weights: list[Array] = []
        self._iterates: list[Parameters] = []  # the parameters since the last extrapolation
        if (
            penalize
            and not penalize.acts_once
            and start.state is not None
            and not start.is_penalized
        ):
            # Apply the penalty to the start. Otherwise a start that converged without the penalty
            # would pass the convergence test after just one penalized round.
            self.last = self._penalized(start)

    @property
    def objective(self) -> float:
        """The score less the penalty, rounded so that rounding error cannot break a tie."""
        step = self.penalize
        loss = step.weight * step.values[-1][1] if step and step.values else 0.0
        return round(self.last.score - loss / self.size, 6)

    @property
    def converged(self) -> bool:
        tolerance = self._solver.model.tolerance
        if self.last.converged is not None:
            # The solver has its own convergence test. If EM is also learning how many
            # pseudo-observations the prior is worth, that number can keep growing while the
            # components hardly move. In that case, the score must have stopped rising too.
            gains = np.diff(self._scores[-3:]) * (self._prior.learned is not None)
            return self.n_rounds > 0 and self.last.converged and gains.max(initial=0) < tolerance
        stride = 3 if self._solver.extrapolates else 1  # an extrapolation comes every third round
        if len(self._scores) <= 2 * stride:
            return False
        gains = np.diff(self._scores[-1 - 2 * stride :: stride])
        # Predict how far the mixture weights have yet to move, by summing their steps as a
        # geometric series. The prediction is capped at the current speed kept up for nine times the
        # rounds so far. With extrapolation the steps are not geometric, so only the cap is used.
        earlier, latest = np.abs(np.diff(self._weights[-1 - 2 * stride :: stride], axis=0)).max(1)
        slowing = max(earlier - latest if stride == 1 else 0, latest * stride / 9 / self.n_rounds)
        remaining_move = latest**2 / (slowing + 1e-300)
        # Under a prior the score can fall steadily, so test the absolute change. But a fall counts
        # as convergence while EM is learning the prior's number of pseudo-observations, or once the
        # mixing weights have stopped moving and there is no penalty.
        is_settled = self._prior.learned is not None or (latest < 1e-9 and not self.penalize)
        change = np.max(gains if is_settled else np.abs(gains)) / stride
        return bool(change < tolerance and remaining_move < _WEIGHT_TOLERANCE)

    def _step(self, start: Round) -> Round:
        """One round of EM from ``start``, then the penalty, unless that acts only at the end."""
        last = self._solver.em_step(self._data, start, self._prior)
        self._unpenalized = last.parameters
        return last if self.penalize and self.penalize.acts_once else self._penalized(last)

    def _penalized(self, last: Round) -> Round:
        """``last`` with its components moved by the penalty, if there is one."""
        if self.penalize is None:
            return last
        scale = self._solver.scale(self._data, last.parameters)
        return last._replace(parameters=self.penalize(last.parameters, scale), is_penalized=True)

    def _next_round(self) -> Round:
        """One round of EM. Without a penalty, every third may try an extrapolated start."""
        self._iterates.append(self.last.parameters)
        if not self._solver.extrapolates or self.penalize or len(self._iterates) < 3:
            del self._iterates[:-2]
            return self._step(self.last)
        extrapolation, self._iterates = _extrapolated(self._solver.model.space, self._iterates), []
        if self._scale.allows(extrapolation.components):
            trial = self._step(self.last._replace(parameters=extrapolation))
            if trial.score > self.last.score - _SLACK / self.size:
                return trial
        return self._step(self.last)

    def run(self, rounds: int | None, limit: int = MAX_ROUNDS) -> EMRun:
        """Continue to ``rounds`` rounds in all; if it is None, to convergence or to ``limit``."""
        for _ in self._solver.track(range(self.n_rounds, rounds or limit), "likelihood"):
            if rounds is None and self.converged:
                break
            self.last, self.n_rounds = self._next_round(), self.n_rounds + 1
            self._scores.append(self.last.score)
            self._weights.append(self.last.parameters.weights)
        return self

    def final_round(self) -> Round:
        """The last round, after one more if the solver asks; see `Round.needs_final_round`."""
        return (
            self._step(self.last._replace(is_final_round=True))
            if self.last.needs_final_round
            else self.last
        )

    def postprocessed(self, before: Parameters | None) -> Round:
        """The final estimate. ``before`` is the moment estimate, if any. The penalty acts last."""
        last = self.final_round()
        last = last._replace(parameters=self._unpenalized) if self.penalize else last
        if self.penalize and self.penalize.values and before is not None:
            # Post-processing may blend the moment estimate into the fit, but that estimate ignores
            # the penalty. So first move it towards the fit: the more likelihood the penalty has
            # cost, the further. Sampling noise, about half a nat per parameter, sets the scale.
            lost, after = self.penalize.values[-1][0], last.parameters
            before = before.take(match_components(after.components, before.components))
            before = before.toward(after, lost / (lost + after.components.size / 2))
        found = self._solver.postprocess(self._data, before, last, self._prior)
        return self._penalized(last._replace(parameters=found))

    def finished(self, result: Result, before: Parameters | None) -> Result:
        """``result`` with this run's parameters."""
        last = self.postprocessed(before)
        return replace(result, last=last, n_rounds=self.n_rounds, em_converged=self.converged)


def _best_after_trial_rounds(runs: Sequence[EMRun], rounds: int | None) -> EMRun:
    """The run with the highest objective after a few rounds. The first one wins a tie."""
    if len(runs) == 1:
        return runs[0]
    limit = min(rounds or TRIAL_ROUNDS, TRIAL_ROUNDS)
    return max((run.run(None, limit) for run in runs), key=lambda run: run.objective)


def best_of_runs(runs: Sequence[EMRun], rounds: int | None) -> EMRun:
    """Give each run a few trial rounds, and continue only the best."""
    return _best_after_trial_rounds(runs, rounds).run(rounds)


def best_run(
    solver: Solver,
    data: Data,
    starts: Sequence[Round],
    rounds: int | None,
    callback: ProgressCallback | None = None,
) -> EMRun:
    """EM without a prior from the best start, then split-and-merge trials for a higher maximum."""
    limit, n_failed = rounds or MAX_ROUNDS, 0
    best = _best_after_trial_rounds([EMRun(solver, data, start) for start in starts], rounds)
    for stop in range(_CALLBACK_INTERVAL, limit, _CALLBACK_INTERVAL) if callback else ():
        before = best.run(None, stop - _CALLBACK_INTERVAL // 2).last.score
        if best.run(None, stop).converged:
            break
        assert callback is not None
        callback(best.last.parameters, 2 * abs(best.last.score - before) * best.size)
    best.run(None, limit)
    # The trials' first rounds add up to at most those of one run.
    for _ in range(MAX_ROUNDS // _SPLIT_MERGE_ROUNDS if data.previous is None else 0):
        if rounds and best.n_rounds + _SPLIT_MERGE_ROUNDS > rounds:
            break
        if (start := solver.split_merge_start(data, best.last.parameters, n_failed)) is None:
            break
        trial = EMRun(solver, data, Round(start)).run(None, _SPLIT_MERGE_ROUNDS)
        needed = best.last.score + _SLACK / trial.size
        # The score leaves out the model's prior and can fall, so compare again after convergence.
        if trial.last.score > needed:
            trial.n_rounds += best.n_rounds
            trial.run(None, rounds or trial.n_rounds + MAX_ROUNDS)
        best, n_failed = (trial, 0) if trial.last.score > needed else (best, n_failed + 1)
    return best.run(rounds) if rounds else best
