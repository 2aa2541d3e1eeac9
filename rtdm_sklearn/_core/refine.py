"""Likelihood ascent that keeps the penalty: refinement, and the fit when moments fail."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array
from .descent import Descent, PseudoCounts
from .evidence import Pull
from .parameters import Parameters
from .rows import Block
from .solver import Data, Round, Solver
from .stopping import Settling

# Tuned on the benchmark corpora: the most steps on the pseudo-counts, in the first round and in
# later ones, and the share at which they have settled.
_FIRST_STEPS = 30
_LATER_STEPS = 8
_SETTLED = 0.01
# Tuned on pendigits and mnist5k: the rounds after which the best start is known.
_TRIAL_ROUNDS = 8
# Fixed, as documented: "auto" gives up after this many rounds.
MAX_ROUNDS = 500
# Fixed, at under half of the 0.005 that is promised: how far a weight may still have to move.
_WEIGHT_TOLERANCE = 0.002


def unwatched(components: Array) -> None:
    pass


class Ascent:
    """Rounds of EM from one start.

    Each M-step gains the observations of ``pull``. With a ``descent``, it also gains
    pseudo-counts, as heavy as ``n_pseudo`` rows, that minimise the same two-term loss as the
    pseudo-rows do. Without them the penalty would wash out.
    """

    def __init__(
        self,
        solver: Solver,
        data: Data,
        start: Parameters | Round,
        pull: Pull,
        descent: Descent | None = None,
        n_pseudo: float = 0,
        watch: Callable[[Array], None] = unwatched,
    ) -> None:
        self._solver, self._data, self._pull = solver, data, pull
        self._descent, self._n_pseudo, self._watch = descent, n_pseudo, watch
        self._counts: PseudoCounts | None = None
        self._scores: list[float] = []
        self._weights: list[Array] = []
        self.last = start if isinstance(start, Round) else Round(start, -np.inf)
        # For each round, the components' cost and penalty under the descent.
        self.records: list[tuple[float, float, float, bool]] = []

    def under(self, pull: Pull, descent: Descent | None, n_pseudo: float) -> Ascent:
        """A new ascent that goes on from this one's end."""
        return Ascent(self._solver, self._data, self.last, pull, descent, n_pseudo)

    @property
    def n_rounds(self) -> int:
        return len(self._scores)

    @property
    def converged(self) -> bool:
        if self.last.converged is not None or self.n_rounds <= 3:
            return self.n_rounds > 0 and bool(self.last.converged)
        gains = np.diff(self._scores[-3:])
        # A penalty may rightly lower the score. A target whose mass is learned may not.
        changes = np.abs(gains) if self._pull.learned is None else gains
        # The weights' steps add up as a geometric series, for at most nine times the rounds so far.
        earlier, latest = np.abs(np.diff(self._weights[-3:], axis=0)).max(axis=1)
        ahead = latest**2 / max(earlier - latest, latest / (9 * self.n_rounds), 1e-300)
        return bool(changes.max() < self._solver.model.tolerance and ahead < _WEIGHT_TOLERANCE)

    @property
    def _size(self) -> float:
        scale = self._solver.scale(self._data, self.last.parameters)
        return scale.n_samples * scale.row_size

    @property
    def objective(self) -> float:
        """Rounded, so that rounding does not choose between two starts that end alike."""
        loss = self.records[-1][0] if self.records else 0.0
        return round(self.last.score - loss / self._size, 6)

    def _penalize(self, descent: Descent, parameters: Parameters) -> Parameters:
        scale, last = self._solver.scale(self._data, parameters), self._counts
        counts = self._solver.model.space.pseudo_counts(parameters, scale, self._n_pseudo)
        if last is None:
            descent.restart(counts, [counts.start])
        else:
            # A weak penalty wants the same tilt as in the last round, a strong one the same place.
            tilt = descent.point.variables
            descent.restart(counts, [tilt, tilt + last.origin - counts.origin])
        settling = Settling(parameters.components, _SETTLED, descent.point.components)
        for _ in range(_FIRST_STEPS if last is None else _LATER_STEPS):
            before = descent.point
            descent.step()
            if descent.point is not before and settling.has_settled(descent.point.components):
                break
        self._watch(descent.point.components)
        self._counts, point = counts, descent.point
        self.records.append((point.loss, point.cost, point.penalty, True))
        return parameters.replace(components=point.components)

    def closed(self) -> Ascent:
        """With the solver's closing round, if it has one."""
        if (start := self._solver.closing(self.last)) is not None:
            self.last = self._step(start)
        return self

    def _step(self, start: Round) -> Round:
        last = self._solver.em_step(self._data, start, self._pull)
        if self._descent is None:
            return last
        return last._replace(parameters=self._penalize(self._descent, last.parameters))

    def pseudo_rows(self) -> Block:
        """The last round's pseudo-counts, as rows."""
        assert self._counts is not None and self._descent is not None
        observations = self._counts.observations(self._descent.point.variables)
        return Block(*self._solver.model.space.pseudo_rows(*observations))

    def run(self, rounds: int | str, limit: int = MAX_ROUNDS) -> Ascent:
        """Go on to ``rounds`` in all; for "auto", to convergence or to ``limit``."""
        total = limit if isinstance(rounds, str) else rounds
        for _ in self._solver.track(range(self.n_rounds, total), "likelihood"):
            if rounds == "auto" and self.converged:
                break
            self.last = last = self._step(self.last)
            self._scores.append(last.score)
            self._weights.append(last.parameters.weights)
        return self


def race(ascents: Sequence[Ascent], rounds: int | str, n_trial: int = _TRIAL_ROUNDS) -> Ascent:
    """The ascent that leads after a few rounds, run to its end. The first one wins a tie."""
    if len(ascents) == 1:
        return ascents[0].run(rounds)
    trial = rounds if isinstance(rounds, str) else min(rounds, n_trial)
    tried = [ascent.run(trial, n_trial) for ascent in ascents]
    return max(tried, key=lambda ascent: ascent.objective).run(rounds)
