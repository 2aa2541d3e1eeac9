"""Likelihood ascent that keeps the penalty: refinement, and the fit when moments fail."""

from __future__ import annotations

from .descent import Descent
from .protocols import Estimate, Model, Track

_FIRST_STEPS = 30
_LATER_STEPS = 6


def refine(
    model: Model,
    estimate: Estimate,
    n_rounds: int,
    track: Track,
    descent: Descent | None,
    n_pseudo: float,
) -> tuple[Estimate, list[tuple[float, float, float, bool]]]:
    """Rounds of EM, and each round's loss.

    Each M-step gains pseudo-counts, as heavy as ``n_pseudo`` rows, that minimise the same
    two-term loss as the pseudo-rows do. Without them the penalty would wash out.
    """
    state, variables, records = None, None, []
    for _ in track(range(n_rounds), "likelihood"):
        estimate, state = model.likelihood_step(estimate, state)
        if descent is None:
            continue
        counts = model.pseudo_counts(estimate, n_pseudo)
        descent.begin(counts, counts.start if variables is None else variables)
        for _ in range(_FIRST_STEPS if variables is None else _LATER_STEPS):
            descent.step()
        point = descent.point
        variables, estimate = point.variables, estimate._replace(components=point.components)
        records.append((point.loss, point.cost, point.penalty, True))
    return estimate, records
