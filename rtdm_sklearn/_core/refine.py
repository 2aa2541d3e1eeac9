"""Likelihood ascent that keeps the penalty: refinement, and the fit when moments fail."""

from __future__ import annotations

from .descent import Descent
from .parameters import Parameters
from .solver import Data, Solver

# Tuned on the benchmark corpora: steps on the pseudo-counts, in the first round and in later ones.
_FIRST_STEPS = 30
_LATER_STEPS = 8


def refine(
    solver: Solver,
    data: Data,
    parameters: Parameters,
    n_rounds: int,
    descent: Descent | None,
    n_pseudo: float,
) -> tuple[Parameters, list[tuple[float, float, float, bool]]]:
    """Rounds of EM, and each round's loss.

    Each M-step gains pseudo-counts, as heavy as ``n_pseudo`` rows, that minimise the same
    two-term loss as the pseudo-rows do. Without them the penalty would wash out.
    """
    state, last, records = None, None, []
    for _ in solver.track(range(n_rounds), "likelihood"):
        parameters, state = solver.em_step(data, parameters, state)
        if descent is None:
            continue
        counts = solver.model.space.pseudo_counts(
            parameters, solver.scale(data, parameters), n_pseudo
        )
        if last is None:
            descent.restart(counts, [counts.start])
        else:
            # A weak penalty wants the same tilt as in the last round, a strong one the same place.
            tilt = descent.point.variables
            descent.restart(counts, [tilt, tilt + last.origin - counts.origin])
        for _ in range(_FIRST_STEPS if last is None else _LATER_STEPS):
            descent.step()
        last = counts
        point = descent.point
        parameters = parameters.replace(components=point.components)
        records.append((point.loss, point.cost, point.penalty, True))
    return parameters, records
