"""One whole fit, for any model: plain fit, penalty, pseudo-data loop, refinement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..exceptions import IdentifiabilityWarning, RegularizerWarning
from .arrays import Array
from .descent import Descent
from .parameters import NotIdentified, Parameters
from .penalty import Context, Penalty, summarize
from .probe import describe
from .progress import Track
from .pseudo_data import as_history, follow, optimize
from .refine import refine
from .rows import Block
from .solver import Data, Notes, Solver

# Fixed, as documented: n_pseudo="auto" is this share of the rows, up to this many.
_AUTO_PSEUDO_SHARE = 0.25
_AUTO_PSEUDO_CAP = 250
# Fixed: a budget of rounds for a penalty where the moments failed.
_FALLBACK_ROUNDS = 30
# Tuned on pendigits and mnist5k: the rounds after which the better of two starts is known.
_TRIAL_ROUNDS = 8
# Fixed: an automatic lam that costs too much likelihood is divided by this, so many times.
_BACK_OFF = 3.0
_MAX_BACK_OFFS = 5
# Tuned on the benchmark corpora: how far pseudo-rows may move once a component has diverged. For
# a word, that is under a factor of 2.
_SHORT_RADIUS = 0.6
# Fixed, just above the documented grid's strength of 10: a lam this many times the automatic one
# is meant, whatever it does to the components.
_DELIBERATE = 10.5
# Tuned on planted data: the share of the likelihood budget that such a lam may spend unwarned.
_DELIBERATE_BUDGET = 0.1


@dataclass(frozen=True)
class Settings:
    regularizer: Any
    n_pseudo: int | float | str
    lam: float | str
    strength: float
    feature_names: Array | None
    max_iter: int
    tol: float
    refine_iter: int
    random: np.random.RandomState
    track: Track

    def pseudo_count(self, n_samples: float) -> float:
        if isinstance(self.n_pseudo, str):
            return min(_AUTO_PSEUDO_SHARE * n_samples, _AUTO_PSEUDO_CAP)
        return self.n_pseudo * n_samples if isinstance(self.n_pseudo, float) else self.n_pseudo


@dataclass(frozen=True)
class Result:
    parameters: Parameters
    plain: Parameters
    method: str
    data: Data
    notes: Notes = ()
    lam: float = 0.0
    n_pseudo: float = 0
    radius: float = np.inf  # how far the pseudo-data's variables may move
    pseudo: Block | None = None
    variables: Array | None = None
    history: dict[str, Array] = field(default_factory=lambda: as_history([]))
    converged: bool = True
    component_names: Sequence[str] | None = None
    # The penalty of the plain fit and of the answer.
    penalties: tuple[float, float] | None = None

    def descent(self, penalty: Penalty) -> Descent:
        return Descent(penalty.value, self.lam, self.radius)

    def noting(self, *notes: Warning) -> Result:
        return replace(self, notes=self.notes + notes)

    def reordered(self, order: Array) -> Result:
        return replace(self, parameters=self.parameters.take(order), plain=self.plain.take(order))


def _fit_plain(solver: Solver, data: Data) -> Result:
    data, plain, cause = solver.fit_moments(data)
    if plain is not None:
        return Result(plain, plain, "moments", data, data.notes)
    plain = solver.fit_likelihood(data)
    message = (
        f"The moments cannot identify this model: {cause}. It was fitted by likelihood instead, "
        "with any penalty kept."
    )
    return Result(plain, plain, "likelihood", data, (*data.notes, IdentifiabilityWarning(message)))


def _refined(solver: Solver, result: Result, settings: Settings, penalty: Penalty | None) -> Result:
    if settings.refine_iter == 0:
        return result
    data = result.data

    def ascend(start: Parameters, rounds: int) -> tuple[Parameters, float]:
        descent = result.descent(penalty) if penalty else None
        end, records = refine(solver, data, start, rounds, descent, result.n_pseudo)
        return end, records[-1][0] if records else 0.0

    start, rounds = result.parameters, settings.refine_iter
    if result.method == "likelihood":
        return replace(result, parameters=ascend(start, rounds)[0])
    second = solver.second_start(data)
    # Without a penalty's state to lose, only the better of two starts need go on.
    trial = min(rounds, _TRIAL_ROUNDS) if second and not penalty else rounds
    ends = [ascend(start, trial)]
    if second:
        second = second.take(follow(ends[0][0].components, second.components))
        if penalty:
            second = second.take(penalty.order(second.components))
        ends.append(ascend(second, trial))
        ends.sort(key=lambda end: round(end[1] - solver.log_likelihood(data, end[0]), 3))
    best = ascend(ends[0][0], rounds - trial)[0] if trial < rounds else ends[0][0]
    saved = penalty.value(start.components) - penalty.value(best.components) if penalty else 0
    return replace(
        result, parameters=solver.line_search(data, start, best, result.lam * max(saved, 0))
    )


class _Diverged(Exception):
    """A penalty that rewards extremes has begun to take a component over."""


def _penalized(
    solver: Solver,
    base: Result,
    settings: Settings,
    penalty: Penalty,
    warm_start: Array | None,
    watched: bool,
) -> Result:
    data, scale = base.data, solver.scale(base.data, base.plain)

    def watch(components: Array) -> None:
        if watched and solver.model.space.has_diverged(base.plain, components, scale):
            raise _Diverged

    if base.method == "likelihood":
        rounds = min(_FALLBACK_ROUNDS, settings.max_iter)
        end, records = refine(
            solver, data, base.plain, rounds, base.descent(penalty), base.n_pseudo
        )
        watch(end.components)
        losses = np.array([record[0] for record in records])
        settled = rounds == _FALLBACK_ROUNDS or np.ptp(losses[-3:]) < settings.tol * np.ptp(losses)
        end, history = solver.calibrate(data, end), as_history(records)
        return replace(base, parameters=end, history=history, converged=bool(settled))
    pseudo = solver.pseudo_rows(data, base.plain, base.n_pseudo, settings.random)
    outcome = optimize(
        pseudo,
        penalty,
        base.descent(penalty),
        max_iter=settings.max_iter,
        tol=settings.tol,
        track=settings.track,
        watch=watch,
        warm_start=warm_start,
    )
    watch(outcome.parameters.components)
    return replace(
        base,
        parameters=solver.calibrate(data, outcome.parameters),
        pseudo=pseudo.block(outcome.variables),
        variables=outcome.variables,
        history=outcome.history,
        converged=outcome.converged,
    )


def _penalized_safely(
    solver: Solver, base: Result, settings: Settings, penalty: Penalty, warm_start: Array | None
) -> Result:
    """Back an automatic ``lam`` off while it wrecks the fit; warn of any ``lam`` that does."""
    assert penalty.auto_lam is not None
    watched = penalty.cautious and base.lam < _DELIBERATE * penalty.auto_lam
    for attempt in range(_MAX_BACK_OFFS + 1 if settings.lam == "auto" else 1):
        trial = replace(base, lam=base.lam / _BACK_OFF**attempt)
        try:
            result = _penalized(solver, trial, settings, penalty, warm_start, watched)
        except _Diverged:
            trial = replace(trial, radius=_SHORT_RADIUS)
            result = _penalized(solver, trial, settings, penalty, warm_start, False)
        loss = solver.likelihood_loss(base.data, base.plain, result.parameters)
        if loss <= 1:
            break
    # Far past its automatic lam, a reward for extremes has no good reason to cost anything.
    if loss <= (_DELIBERATE_BUDGET if penalty.cautious and not watched else 1):
        return result
    message = (
        f"The regularizer {describe(settings.regularizer)} contradicts the data, and at "
        f"lam={result.lam:.3g} the fit to the real rows was sacrificed to it. Check the prior, or "
        "lower lam, strength or n_pseudo."
    )
    return result.noting(RegularizerWarning(message))


def _bind(solver: Solver, base: Result, settings: Settings) -> tuple[Penalty, Notes]:
    data, space, messages = base.data, solver.model.space, list[str]()
    context = Context(
        kind=space.kind,
        space=space,
        feature_names=settings.feature_names,
        n_samples=data.n_samples,
        n_pseudo=settings.pseudo_count(data.n_samples),
        components=base.plain.components.copy(),
        summary=None,
        lam_is_auto=settings.lam == "auto",
        _rows=data.rows,
        _plain=base.plain,
        _scale=partial(solver.scale, data),
        _messages=messages,
    )
    summary = summarize(settings.regularizer, settings.feature_names, data.rows)
    penalty = context.bind(settings.regularizer, summary=summary)
    return penalty, tuple(map(RegularizerWarning, messages))


def _regularized(
    solver: Solver, base: Result, settings: Settings, warm_start: Array | None
) -> Result:
    # Bound even when switched off, so that a grid's candidates share one order and one set of
    # names, and a faulty regularizer fails in all of them.
    penalty, notes = _bind(solver, base, settings)
    assert penalty.auto_lam is not None
    base = base.reordered(penalty.order(base.plain.components)).noting(*notes)
    base = replace(base, component_names=penalty.component_names)
    n_pseudo = settings.pseudo_count(base.data.n_samples)
    if n_pseudo == 0 or settings.lam == 0 or settings.strength == 0 or penalty.auto_lam == 0:
        result = _refined(solver, base, settings, None)
    elif np.isinf(penalty.auto_lam):
        message = (
            f"The regularizer {describe(settings.regularizer)} has no gradient at the plain fit, "
            "so the plain fit is returned. Make it a smooth function that varies with the "
            "components (topics are positive and sum to 1), written with autograd.numpy."
        )
        result = _refined(solver, base.noting(RegularizerWarning(message)), settings, None)
    else:
        lam = penalty.auto_lam if settings.lam == "auto" else float(settings.lam)
        base = replace(base, lam=settings.strength * lam, n_pseudo=n_pseudo)
        try:
            result = _penalized_safely(solver, base, settings, penalty, warm_start)
        except NotIdentified as cause:
            message = (
                f"The penalty was applied by likelihood, not by moments: {cause}. Lower "
                "n_components or n_pseudo."
            )
            base = replace(base, method="likelihood").noting(IdentifiabilityWarning(message))
            result = _penalized_safely(solver, base, settings, penalty, None)
        result = _refined(solver, result, settings, penalty)
    before, after = (float(penalty.value(p.components)) for p in (result.plain, result.parameters))
    return replace(result, penalties=(before, after))


def fit(
    solver: Solver,
    data: Data,
    settings: Settings,
    previous: Array | None = None,
    warm_start: Array | None = None,
) -> Result:
    """Fit the model. A stream passes its ``previous`` components, whose order is then kept."""
    result = _fit_plain(solver, data)
    if previous is not None:
        result = result.reordered(follow(previous, result.plain.components))
    if settings.regularizer is None:
        result = _refined(solver, result, settings, None)
    else:
        result = _regularized(solver, result, settings, warm_start)
    return result.noting(*solver.review(result.data, result.parameters, result.method == "moments"))
