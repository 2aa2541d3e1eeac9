"""One whole fit, for any model: plain fit, penalty, pseudo-data loop, refinement."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..exceptions import IdentifiabilityWarning, RegularizerWarning
from .arrays import Array
from .evidence import has_target
from .generic.sums import map_rows
from .model import MomentModel
from .others import with_others
from .parameters import NotIdentified, Parameters
from .penalized import penalized, refined, refined_alone, restrained
from .penalty import Context, Penalty, summarize
from .probe import describe
from .pseudo_data import follow
from .result import Result, Settings
from .rows import Block, Remembered
from .solver import Data, Notes, Solver
from .targets import Targets

# Fixed: an automatic lam that costs too much likelihood is divided by this, so many times.
_BACK_OFF = 3.0
_MAX_BACK_OFFS = 5
# Fixed, just above the documented grid's strength of 10: a lam this many times the automatic one
# is meant, whatever it does to the components.
_DELIBERATE = 10.5
# Tuned on planted data: the share of the likelihood budget that such a lam may spend unwarned.
_DELIBERATE_BUDGET = 0.1


def _fit_plain(solver: Solver, data: Data, settings: Settings) -> Result:
    data, plain, cause = solver.fit_moments(data)
    if plain is not None:
        return Result(plain, plain, "moments", data, data.notes)
    plain = solver.fit_likelihood(data)
    result = Result(plain, plain, "likelihood", data, data.notes)
    if not cause or (settings.refine_iter == "auto" and solver.likelihood_needs_no_moments):
        return result
    message = (
        f"The moments cannot identify this model: {cause}. It was fitted by likelihood instead, "
        "with any penalty kept."
    )
    return result.noting(IdentifiabilityWarning(message))


def _within_budget(
    solver: Solver, settings: Settings, attempt: Callable[[float], Result], budget: float = 1.0
) -> Result:
    """Back an automatic ``lam`` off while it wrecks the fit; warn of any ``lam`` that does."""
    for index in range(_MAX_BACK_OFFS + 1 if settings.lam == "auto" else 1):
        result = attempt(settings.strength / _BACK_OFF**index)
        loss = solver.likelihood_loss(result.data, result.plain, result.parameters)
        if loss <= 1:
            break
    if loss <= budget:
        return result
    message = (
        f"The regularizer {describe(settings.regularizer)} contradicts the data, and at "
        f"lam={result.lam:.3g} the fit to the real rows was sacrificed to it. Check the prior, or "
        "lower lam, strength or n_pseudo."
    )
    return result.noting(RegularizerWarning(message))


def _apply(
    solver: Solver, base: Result, settings: Settings, penalty: Penalty, warm_start: Array | None
) -> Result:
    if settings.lam == "auto" and any(part.target is not None for _, part in penalty.terms()):
        targets = Targets(solver, base, settings, penalty)
        attempt = partial(targets.fit, warm_start=warm_start)
        if settings.labelled is not None:  # classes need not be the likeliest clusters
            return attempt(settings.strength).noting(*targets.notes())
        return _within_budget(solver, settings, attempt).noting(*targets.notes())
    assert penalty.auto_lam is not None
    lam = penalty.auto_lam if settings.lam == "auto" else float(settings.lam)
    deliberate = penalty.cautious and settings.strength * lam >= _DELIBERATE * penalty.auto_lam
    no_loop = settings.refine_iter == settings.lam == "auto"
    run: Callable[..., Result] = partial(penalized, solver, settings, penalty, warm_start)
    if no_loop:
        run = partial(refined_alone, solver, settings, penalty)

    def at_strength(factor: float) -> Result:
        trial = replace(base, lam=factor * lam)
        return restrained(solver, trial, penalty.cautious and not deliberate, run)

    # Far past its automatic lam, a reward for extremes has no good reason to cost anything.
    result = _within_budget(solver, settings, at_strength, _DELIBERATE_BUDGET if deliberate else 1)
    return result if no_loop else refined(solver, result, settings, penalty)


def _shares(model: MomentModel, parameters: Parameters, X: Array) -> Array:
    return map_rows(model, partial(model.posterior, parameters), Block(X, np.ones(X.shape[0])))


def _bind(solver: Solver, base: Result, settings: Settings) -> tuple[Penalty, Notes]:
    data, space, messages = base.data, solver.model.space, list[str]()
    context = Context(
        kind=space.kind,
        space=space,
        feature_names=settings.feature_names,
        n_samples=data.n_samples,
        n_pseudo=settings.pseudo_count(data.n_samples),
        components=base.plain.components.copy(),
        weights=base.plain.weights.copy(),
        spectrum=data.spectrum.copy(),
        summary=None,
        lam_is_auto=settings.lam == "auto",
        is_partial=settings.is_partial,
        transform=Remembered(partial(_shares, solver.model, base.plain)),
        labelled=settings.labelled,
        _others=solver.other_parameters,
        _rows=data.rows,
        _plain=base.plain,
        _scale=partial(solver.scale, data),
        _messages=messages,
    )
    summary = summarize(settings.regularizer, settings.feature_names, data.rows)
    penalty = context.bind(settings.regularizer, summary=summary)
    return penalty, tuple(map(RegularizerWarning, messages))


def _rows_won(model: MomentModel, parameters: Parameters, block: Block) -> Array:
    winners = _shares(model, parameters, block.values).argmax(axis=1)
    weights = block.weights * (model.space.row_sizes(block.values) > 0)
    return np.bincount(winners, weights, len(parameters.weights))


def _reviewed(solver: Solver, result: Result, penalty: Penalty) -> Result:
    reviews = [part.review for _, part in penalty.terms() if part.review]
    if not reviews:
        return result
    found = result.parameters
    n_won = result.data.rows.sum(partial(_rows_won, solver.model, found))
    messages = [m for review in reviews for m in review(found.components, found.weights, n_won)]
    return result.noting(*map(RegularizerWarning, messages))


def _as_before(result: Result, penalty: Penalty | None) -> Result:
    """``result`` in the order of a stream's last answer, as far as the penalty does not mind."""
    if result.data.previous is None:
        return result
    found, before = result.parameters.components, result.data.previous.components
    order, names = np.arange(len(found)), result.component_names or ()
    free = np.setdiff1d(order, [place for place, name in enumerate(names) if name is not None])
    for _, part in penalty.terms() if penalty else ():
        if part.target is not None:
            free = np.setdiff1d(free, np.flatnonzero(has_target(part.target)))
    if len(free):
        order[free] = free[follow(before[free], found[free])]
    if penalty and not np.isclose(penalty.value(found[order]), penalty.value(found), atol=0):
        return result
    return result.reordered(order)


def _regularized(
    solver: Solver, base: Result, settings: Settings, warm_start: Array | None
) -> Result:
    # Bound even when switched off, so that a grid's candidates share one order and one set of
    # names, and a faulty regularizer fails in all of them.
    penalty, notes = _bind(solver, base, settings)
    assert penalty.auto_lam is not None
    base = base.reordered(penalty.order(base.plain.components)).noting(*notes)
    base = replace(base, component_names=penalty.component_names)
    n_pseudo = settings.pseudo_count(base.data.n_samples, penalty.auto_n_pseudo)
    factor = settings.strength * (1.0 if settings.lam == "auto" else float(settings.lam))
    if n_pseudo and factor:
        base = replace(base, data=with_others(base.data, penalty, len(base.plain.weights), factor))
    if not (n_pseudo and factor and penalty.auto_lam):
        if base.data.other_values:
            base = replace(base, parameters=solver.calibrate(base.data, base.plain), lam=factor)
        result = refined(solver, base, settings, None)
    elif np.isinf(penalty.auto_lam):
        message = (
            f"The regularizer {describe(settings.regularizer)} has no gradient at the plain fit, "
            "so the plain fit is returned. Make it a smooth function that varies with the "
            "components (topics are positive and sum to 1), written with autograd.numpy."
        )
        result = refined(solver, base.noting(RegularizerWarning(message)), settings, None)
    else:
        # The unit of lam grows with the rows, and it was measured at the usual n_pseudo.
        n_samples = base.data.n_samples
        growth = (n_samples + n_pseudo) / (n_samples + settings.pseudo_count(n_samples))
        penalty = replace(penalty, auto_lam=growth * penalty.auto_lam)
        base = replace(base, n_pseudo=n_pseudo)
        try:
            result = _apply(solver, base, settings, penalty, warm_start)
        except NotIdentified as cause:
            message = (
                f"The penalty was applied by likelihood, not by moments: {cause}. Lower "
                "n_components or n_pseudo."
            )
            base = replace(base, method="likelihood").noting(IdentifiabilityWarning(message))
            result = _apply(solver, base, settings, penalty, None)
        result = _reviewed(solver, result, penalty)
    before, after = (float(penalty.value(p.components)) for p in (result.plain, result.parameters))
    return _as_before(replace(result, penalties=(before, after)), penalty)


def fit(solver: Solver, data: Data, settings: Settings, warm_start: Array | None = None) -> Result:
    """Fit the model. In a stream, the components keep the order of the last answer."""
    result = _fit_plain(solver, data, settings)
    if data.previous is not None:
        result = result.reordered(follow(data.previous.components, result.plain.components))
    if settings.regularizer is None:
        result = _as_before(refined(solver, result, settings, None), None)
    else:
        result = _regularized(solver, result, settings, warm_start)
    notes = solver.review(result.data, result.parameters, result.method == "moments")
    return replace(result, parameters=solver.reported(result.data, result.parameters)).noting(
        *notes
    )
