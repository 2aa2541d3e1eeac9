"""``lam="auto"`` for a penalty that pulls towards a target.

A target is a conjugate prior: so many observations at a known place. The data choose how many,
during rounds of EM. Refinement then keeps those observations in its M-step. Without refinement,
``n_pseudo`` and ``lam`` are set so that the pseudo-data loop has the same effect on the moments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..exceptions import RegularizerWarning
from .arrays import Array, ratio
from .descent import Descent
from .evidence import HEAVIEST, Anchor, Pull, has_target, pulled
from .penalized import finish, penalized, restrained, starts
from .penalty import Penalty
from .probe import describe, gradient_at
from .pseudo_data import as_history
from .refine import Ascent, race, unwatched
from .result import Result, Settings
from .rows import Block
from .solver import Solver
from .stopping import Aim

# Tuned on the two reviews. A target leaves some components with few real rows, which a reward for
# extremes would capture.
_BESIDE_A_TARGET = 0.35
# Tuned on the two reviews. A start at a target that the data reject is a random start, which may
# overfit its way to a better score. It must lead by this many nats an observation.
_RESTART_MARGIN = 0.1
# Tuned on the two reviews: pseudo-rows leave the straight line to a target, and fall short on it.
_OVERSHOOT = 2.0
# Fixed: how often a loop that ends twice as far again is rerun, at a lower lam.
_CORRECTIONS = 2
# Tuned on six everyday tables. Rows are kept to their targets if that brings the squared distance
# of the means down by this factor, and to that of a mean of this many rows.
_NEARER = 1.05
_CREDIBLE_ROWS = 3.5


class _Term(NamedTuple):
    weight: float
    penalty: Penalty
    anchor: Anchor
    learned: Array  # (K,) whether each mass is the data's to choose


def _weighted_sum(terms: list[tuple[float, Penalty]]) -> Callable[[Array], Array]:
    return lambda A: sum((weight * part.value(A) for weight, part in terms), 0.0)


def _gates(members: list[Callable[[Array], Array]], held: Array, X: Array) -> Array:
    gates = np.ones((X.shape[0], len(held)))
    for function in members:
        shares = function(X)
        gates[:, : shares.shape[1]] *= 1 - held[: shares.shape[1]] * (1 - shares)
    return gates


def _error(ascent: Ascent) -> float:
    assert ascent.last.learned is not None
    return float(np.mean(1 / ascent.last.learned.masses))


class Targets:
    """The evidence for a penalty's targets, weighed once, and fits that follow from it."""

    def __init__(self, solver: Solver, base: Result, settings: Settings, penalty: Penalty) -> None:
        self._solver, self._base, self._settings, self._penalty = solver, base, settings, penalty
        self._space, self._scale = solver.model.space, solver.scale(base.data, base.plain)
        self._size = self._scale.n_samples * self._scale.row_size
        self._by_em = settings.refine_iter != 0 or base.method == "likelihood"
        self._rounds = settings.refine_iter or "auto"
        terms = penalty.terms()
        self._terms = [self._term(w, part) for w, part in terms if part.target is not None]
        self._others = [
            (_BESIDE_A_TARGET * weight * part.auto_lam, part)
            for weight, part in terms
            if part.target is None and part.auto_lam is not None and 0 < part.auto_lam < np.inf
        ]
        self._learned = self._learned_target()
        self._ascent = self._weigh() if self._by_em or self._learned is not None else None

    def _term(self, weight: float, penalty: Penalty) -> _Term:
        assert penalty.target is not None
        target = np.full_like(self._base.plain.components, np.nan)
        target[: len(penalty.target)] = penalty.target
        rows = np.full(len(target), np.nan)
        if penalty.target_weight is not None:
            rows[: len(penalty.target)] = penalty.target_weight
        masses = np.nan_to_num(rows) * self._scale.row_size * has_target(target)
        if penalty.members and self._by_em:
            target = self._solver.narrowed(
                self._base.data, target, weight * masses, penalty.members
            )
        return _Term(weight, penalty, Anchor(target, masses), np.isnan(rows) & has_target(target))

    def _learned_target(self) -> Array | None:
        """Where two such targets claim one entry, their mean."""
        parts = [np.where(t.learned[:, None], t.anchor.target, np.nan) for t in self._terms]
        known = sum(~np.isnan(part) for part in parts)
        if not np.any(known):
            return None
        return np.where(known, ratio(sum(map(np.nan_to_num, parts)), known), np.nan)

    def _given(self, term: _Term, factor: float) -> Anchor:
        """A term's stated masses. With a set ``n_pseudo``, none outweighs that many rows."""
        return term.anchor._replace(masses=factor * term.weight * self._capped(term.anchor.masses))

    def _capped(self, masses: Array) -> Array:
        if self._settings.n_pseudo == "auto":
            return masses
        return np.minimum(masses, self._base.n_pseudo * self._scale.row_size)

    def _weigh(self) -> Ascent:
        """The better of two ascents: from the data's own refined fit, and from the targets."""
        base, given = self._base, (self._given(t, self._settings.strength) for t in self._terms)
        anchors = tuple(anchor for anchor in given if anchor.masses.any())
        masses = sum((anchor.masses for anchor in anchors), np.zeros(len(base.plain.weights)))
        held = masses / (masses + self._size * base.plain.weights)
        members = [t.penalty.members for t in self._terms if t.penalty.members]
        pull = Pull(anchors, self._learned, partial(_gates, members, held) if members else None)
        pasted = base.plain.components
        for term in self._terms:
            pasted = self._space.complete(term.anchor.target, pasted)
        ascend = partial(Ascent, self._solver, base.data)
        if not self._by_em:  # only the plain fit's own components can be moved
            return ascend(base.plain, pull).run(self._rounds)
        start = self._solver.start_at(base.data, base.plain, pasted, held)
        at_targets = ascend(start, pull)
        if self._learned is None:  # the user vouches for these, and likelihood has no say
            return at_targets.run(self._rounds)
        own = race([ascend(s, Pull()) for s in starts(self._solver, base, None)], self._rounds)
        order = self._penalty.order(own.last.parameters.components)
        own = ascend(self._solver.restart(own.last, order), pull).run(self._rounds)
        rival = at_targets.run(self._rounds)
        assert rival.last.learned is not None
        masses = rival.last.learned.masses
        counts = self._size * rival.last.parameters.weights * (masses > 0)
        doubt = counts @ ratio(counts, counts + masses) / counts.sum()
        free = rival if rival.objective - _RESTART_MARGIN * doubt > own.objective else own
        gate = self._solver.kept_to_targets(base.data, self._learned, free.last)
        if gate is None or members:
            return free
        # Of two groupings, the targets describe the one whose means are nearer to them.
        kept = ascend(start, pull._replace(gate=gate)).run(self._rounds)
        errors = [_error(ascent) for ascent in (kept, free)]
        return kept if errors[0] < min(errors[1] / _NEARER, 1 / _CREDIBLE_ROWS) else free

    def _anchors(self, term: _Term, learned: Anchor | None, factor: float) -> list[Anchor]:
        """All that a term adds. A set ``n_pseudo`` is shared out on top of the evidence."""
        anchors = [self._given(term, factor)]
        if learned is not None and term.learned.any():
            evidence = term.learned * ratio(learned.masses, sum(t.learned for t in self._terms))
            stated = term.learned * self._base.n_pseudo * self._scale.row_size / len(evidence)
            stated *= self._settings.n_pseudo != "auto"
            factors = (
                factor * term.weight * ratio(self._capped(evidence + stated), evidence + stated)
            )
            anchors.append(learned._replace(masses=factors * evidence))
            anchors.append(term.anchor._replace(masses=factors * stated))
        return [anchor for anchor in anchors if anchor.masses.any()]

    def fit(self, factor: float, warm_start: Array | None) -> Result:
        """The fit with every weight multiplied by ``factor``."""
        base = self._base
        watched = any(part.cautious for _, part in self._others)
        if self._by_em:
            return self._fit_by_em(factor, watched)
        learned = self._learned_for_moments(self._ascent) if self._ascent else None
        counts = self._size * base.plain.weights
        aim = partial(pulled, self._space, base.plain.components, counts)
        everything = tuple(a for term in self._terms for a in self._anchors(term, learned, 1.0))
        n_pseudo = base.n_pseudo
        if self._settings.n_pseudo == "auto" and everything:
            masses = sum(anchor.masses for anchor in everything)
            heaviness = min(np.sum(masses) / counts[masses > 0].sum(), HEAVIEST)
            n_pseudo = max(float(heaviness * self._scale.n_samples), n_pseudo * bool(self._others))
        # A penalty's effect on the components goes as lam T / (N + T) ** 2.
        effects = [n / (self._scale.n_samples + n) ** 2 for n in (base.n_pseudo, n_pseudo)]
        terms = [(weight * effects[0] / effects[1], part) for weight, part in self._others]
        for term in self._terms:
            own = aim(tuple(self._anchors(term, learned, 1.0)))
            terms.append((self._balance(term.penalty, own, n_pseudo), term.penalty))
        penalty, lam = replace(self._penalty, value=_weighted_sum(terms)), factor
        if not self._penalty.parts:
            penalty, lam = self._penalty, factor * terms[0][0]
        end = aim(tuple(anchor._replace(masses=factor * anchor.masses) for anchor in everything))
        goal, base = self._aim(end), replace(base, lam=lam, n_pseudo=n_pseudo)
        run = partial(penalized, self._solver, self._settings, penalty, aim=goal)
        result = restrained(self._solver, base, watched, partial(run, warm_start), end)
        for _ in range(_CORRECTIONS):
            excess = goal.excess(result.parameters.components)
            if excess <= _OVERSHOOT**2:
                break
            result = run(None, replace(base, lam=result.lam / excess), unwatched)
        weighed = self._solver.reweigh(base.data, result.parameters, base.plain)
        return replace(result, parameters=weighed)

    def _distance(self, start: Array, end: Array) -> float:
        return float(self._base.plain.weights @ self._space.separation(start, end, self._scale))

    def _aim(self, end: Array) -> Aim:
        moved = partial(self._distance, self._base.plain.components)
        limit = np.inf if self._others else _OVERSHOOT**2 * moved(end)  # they move it further
        return Aim(end, partial(self._distance, end), lambda found: moved(found) / (limit + 1e-300))

    def _learned_for_moments(self, ascent: Ascent) -> Anchor:
        """The masses that bring the plain fit closest to the answer of EM.

        Moments are noisier than EM's sums, so they need more of a good target than EM does.
        """
        plain, target = self._base.plain, self._learned
        shares = self._space.best_shares(
            plain.components,
            self._space.complete(target, plain.components),
            finish(self._solver, self._base, ascent).parameters.components,
        )
        odds = shares / np.maximum(1 - shares, shares / HEAVIEST)
        return Anchor(target, has_target(target) * odds * self._size * plain.weights)

    def _balance(self, penalty: Penalty, aim: Array, n_pseudo: float) -> float:
        """The ``lam`` at which the penalty's slope and the pseudo-rows' cost cancel at ``aim``."""
        plain, scale = self._base.plain, self._scale
        leverage = (scale.n_samples + n_pseudo) / n_pseudo
        rows = plain.components + leverage * (aim - plain.components)
        separation = plain.weights @ self._space.separation(plain.components, rows, scale)
        cost = scale.row_size * n_pseudo * separation
        fall = np.sum(gradient_at(penalty.value, aim) * (plain.components - aim))
        return _OVERSHOOT * float(ratio(cost, fall))

    def _fit_by_em(self, factor: float, watched: bool) -> Result:
        assert self._ascent is not None
        base, ascent, scale = self._base, self._ascent, self._scale
        learned = ascent.last.learned
        anchors = tuple(a for term in self._terms for a in self._anchors(term, learned, factor))
        others = _weighted_sum(self._others)

        def run(base: Result, watch: Callable[[Array], None]) -> Result:
            descent = Descent(others, factor, base.radius) if self._others else None
            last = ascent.under(Pull(anchors), descent, base.n_pseudo).run(self._rounds)
            watch(last.last.parameters.components)
            saved = (
                others(ascent.last.parameters.components) - last.records[-1][2] if descent else 0
            )
            return finish(self._solver, base, last, factor * saved)

        as_weighed = factor == self._settings.strength and (
            learned is None
            or (
                self._settings.n_pseudo == "auto"
                and {factor * t.weight for t in self._terms} == {1}
            )
        )
        if as_weighed and not self._others:
            result = finish(self._solver, base, ascent)
        else:
            result = restrained(self._solver, base, watched, run, ascent.last.parameters.components)
        if any(term.penalty.members for term in self._terms):  # transform will have no gates
            result = replace(
                result, parameters=self._solver.reweigh(base.data, result.parameters, None)
            )
        masses = sum((anchor.masses for anchor in anchors), np.zeros(len(base.plain.weights)))
        n_pseudo = base.n_pseudo
        if self._settings.n_pseudo == "auto":
            n_pseudo = max(float(masses.sum() / scale.row_size), n_pseudo * bool(self._others))
        components, held = result.parameters.components, masses > 0
        rows = pulled(self._space, components, np.zeros(len(masses)), anchors)
        aim = pulled(self._space, base.plain.components, self._size * base.plain.weights, anchors)
        lam = factor if self._penalty.parts else self._balance(self._penalty, aim, n_pseudo or 1)
        value = float(self._penalty.value(components))
        return replace(
            result,
            lam=lam,
            n_pseudo=n_pseudo,
            pseudo=Block(*self._space.pseudo_rows(rows[held], masses[held])),
            history=as_history([(lam * value, 0.0, value, True)]),
        )

    def notes(self) -> tuple[Warning, ...]:
        """A warning if the data gave the targets next to no weight."""
        learned = self._ascent and self._ascent.last.learned
        if not learned or self._settings.n_pseudo != "auto":
            return ()
        n_rows = learned.masses.sum() / self._scale.row_size
        message = (
            f"The regularizer {describe(self._settings.regularizer)} contradicts the data, which "
            f"give it the weight of {n_rows:.2g} rows, so it has next to no effect. Check the "
            "prior's columns and units. To apply it regardless, set n_pseudo."
        )
        return (RegularizerWarning(message),) if n_rows < 1 else ()
