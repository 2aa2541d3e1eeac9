"""One whole fit, for either model: plain fit, penalty, pseudo-data loop, refinement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..exceptions import IdentifiabilityWarning, RegularizerWarning
from .arrays import Array
from .descent import Descent
from .penalty import Context, Penalty, placement, resolve, summarize
from .probe import describe
from .protocols import Estimate, Model, NotIdentified, Track
from .pseudo_data import as_history, follow, optimize
from .refine import refine
from .rows import Block

_AUTO_PSEUDO_CAP = 250
_FALLBACK_ROUNDS = 30
_HEAT_ROUNDS = 8
_MAX_BACK_OFFS = 5
_BACK_OFF = 3.0
# How far pseudo-rows may move once a penalty has run away: for a word, under a factor of 2.
_SHORT_REACH = 0.6
# A lam this many times the automatic one is meant, whatever it does to the components.
_DELIBERATE = 10.5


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
        if self.regularizer is None:
            return 0
        if isinstance(self.n_pseudo, str):
            return min(n_samples / 4, _AUTO_PSEUDO_CAP)
        return self.n_pseudo * n_samples if isinstance(self.n_pseudo, float) else self.n_pseudo


@dataclass(frozen=True)
class Result:
    estimate: Estimate
    plain: Estimate
    method: str
    lam: float = 0.0
    n_pseudo: float = 0
    reach: float = np.inf
    pseudo: Block | None = None
    variables: Array | None = None
    history: dict[str, Array] = field(default_factory=lambda: as_history([]))
    converged: bool = True
    component_names: Sequence[str] | None = None
    # The penalty of the plain fit and of the answer.
    penalties: tuple[float, float] | None = None

    def descent(self, penalty: Penalty) -> Descent:
        return Descent(penalty.value, self.lam, self.reach)


def _fit_plain(model: Model) -> Result:
    try:
        plain, method = model.fit_moments(), "moments"
    except NotIdentified as cause:
        model.notes.append(
            IdentifiabilityWarning(
                f"The moments cannot identify this model: {cause}. It was fitted by likelihood "
                "instead, with any penalty kept."
            )
        )
        plain, method = model.fit_likelihood(), "likelihood"
    return Result(plain, plain, method)


def _reordered(result: Result, order: Array) -> Result:
    return replace(result, estimate=result.estimate.take(order), plain=result.plain.take(order))


def _refined(model: Model, result: Result, settings: Settings, penalty: Penalty | None) -> Result:
    if settings.refine_iter == 0:
        return result

    def ascend(start: Estimate, rounds: int) -> tuple[Estimate, float]:
        descent = result.descent(penalty) if penalty else None
        estimate, records = refine(model, start, rounds, settings.track, descent, result.n_pseudo)
        return estimate, records[-1][0] if records else 0.0

    start, rounds = result.estimate, settings.refine_iter
    if result.method == "likelihood":
        return replace(result, estimate=ascend(start, rounds)[0])
    second = model.second_start()
    # Two starts race. Without a penalty's state to lose, only the leader need go on.
    heat = min(rounds, _HEAT_ROUNDS) if second and not penalty else rounds
    ends = [ascend(start, heat)]
    if second:
        second = second.take(follow(ends[0][0].components, second.components))
        if penalty:
            second = second.take(placement(penalty, second.components))
        ends.append(ascend(second, heat))
        ends.sort(key=lambda end: round(end[1] - model.log_likelihood(end[0]), 3))
    best = ascend(ends[0][0], rounds - heat)[0] if heat < rounds else ends[0][0]
    saved = penalty.value(start.components) - penalty.value(best.components) if penalty else 0
    return replace(result, estimate=model.temper(start, best, result.lam * max(saved, 0)))


class _Runaway(Exception):
    """A penalty that rewards extremes has begun to take a component over."""


def _penalized(
    model: Model,
    base: Result,
    settings: Settings,
    penalty: Penalty,
    warm_start: Array | None,
    watched: bool,
) -> Result:
    def watch(components: Array) -> None:
        if watched and model.lost_component(base.plain, components):
            raise _Runaway

    if base.method == "likelihood":
        rounds = min(_FALLBACK_ROUNDS, settings.max_iter)
        estimate, records = refine(
            model, base.plain, rounds, settings.track, base.descent(penalty), base.n_pseudo
        )
        watch(estimate.components)
        losses = np.array([record[0] for record in records])
        settled = rounds == _FALLBACK_ROUNDS or np.ptp(losses[-3:]) < settings.tol * np.ptp(losses)
        history = as_history(records)
        return replace(
            base, estimate=model.calibrate(estimate), history=history, converged=bool(settled)
        )
    data = model.pseudo_rows(base.plain, base.n_pseudo, settings.random)
    outcome = optimize(
        data,
        penalty,
        base.descent(penalty),
        max_iter=settings.max_iter,
        tol=settings.tol,
        track=settings.track,
        watch=watch,
        warm_start=warm_start,
    )
    watch(outcome.estimate.components)
    return replace(
        base,
        estimate=model.calibrate(outcome.estimate),
        pseudo=data.block(outcome.variables),
        variables=outcome.variables,
        history=outcome.history,
        converged=outcome.converged,
    )


def _penalized_safely(
    model: Model, base: Result, settings: Settings, penalty: Penalty, warm_start: Array | None
) -> Result:
    """Back an automatic ``lam`` off while it wrecks the fit; warn of any ``lam`` that does."""
    assert penalty.auto_lam is not None
    watched = penalty._cautious and base.lam < _DELIBERATE * penalty.auto_lam
    for attempt in range(_MAX_BACK_OFFS + 1 if settings.lam == "auto" else 1):
        trial = replace(base, lam=base.lam / _BACK_OFF**attempt)
        try:
            result = _penalized(model, trial, settings, penalty, warm_start, watched)
        except _Runaway:
            trial = replace(trial, reach=_SHORT_REACH)
            result = _penalized(model, trial, settings, penalty, warm_start, False)
        damage = model.damage(base.plain, result.estimate)
        if damage <= 1:
            break
    name = describe(settings.regularizer)
    # Far past its automatic lam, a reward for extremes has no good reason to cost anything.
    if damage > (0.1 if penalty._cautious and not watched else 1):
        message = (
            f"The regularizer {name} contradicts the data, and at lam={result.lam:.3g} the fit to "
            "the real rows was sacrificed to it. Check the prior, or lower lam, strength or "
            "n_pseudo."
        )
        model.notes.append(RegularizerWarning(message))
    return result


def _regularized(
    model: Model, base: Result, settings: Settings, warm_start: Array | None
) -> Result:
    n_pseudo, auto = settings.pseudo_count(model.n_samples), settings.lam == "auto"
    context = Context(
        kind=model.kind,
        feature_names=settings.feature_names,
        n_samples=model.n_samples,
        n_pseudo=n_pseudo,
        components=base.plain.components.copy(),
        summary=summarize(settings.regularizer, settings.feature_names, model.rows),
        lam_is_auto=auto,
        _model=model,
        _plain=base.plain,
    )
    # Bound even when switched off, so that a grid's candidates share one order and one set of
    # names, and a faulty regularizer fails in all of them.
    penalty = resolve(settings.regularizer, context)
    assert penalty.auto_lam is not None
    base = _reordered(base, placement(penalty, base.plain.components))
    base = replace(base, component_names=penalty.component_names)
    if n_pseudo == 0 or settings.lam == 0 or settings.strength == 0 or penalty.auto_lam == 0:
        result = _refined(model, base, settings, None)
    elif np.isinf(penalty.auto_lam):
        message = (
            f"The regularizer {describe(settings.regularizer)} has no gradient at the plain fit, "
            "so the plain fit is returned. Make it a smooth function that varies with the "
            "components (topics are positive and sum to 1), written with autograd.numpy."
        )
        model.notes.append(RegularizerWarning(message))
        result = _refined(model, base, settings, None)
    else:
        lam = settings.strength * (penalty.auto_lam if auto else float(settings.lam))
        base = replace(base, lam=lam, n_pseudo=n_pseudo)
        try:
            result = _penalized_safely(model, base, settings, penalty, warm_start)
        except NotIdentified as cause:
            message = f"The penalty was applied by likelihood, not by moments: {cause}."
            model.notes.append(IdentifiabilityWarning(f"{message} Lower n_components or n_pseudo."))
            base = replace(base, method="likelihood")
            result = _penalized_safely(model, base, settings, penalty, None)
        result = _refined(model, result, settings, penalty)
    before, after = (float(penalty.value(e.components)) for e in (result.plain, result.estimate))
    return replace(result, penalties=(before, after))


def fit(
    model: Model,
    settings: Settings,
    previous: Array | None = None,
    warm_start: Array | None = None,
) -> Result:
    """Fit ``model``. A stream passes its ``previous`` components, whose order is then kept."""
    result = _fit_plain(model)
    if previous is not None:
        result = _reordered(result, follow(previous, result.plain.components))
    if settings.regularizer is None:
        result = _refined(model, result, settings, None)
    else:
        result = _regularized(model, result, settings, warm_start)
    model.review(result.estimate)
    return result
