"""Likelihood ascent that keeps the penalty: refinement, and the fit when moments fail."""

from __future__ import annotations

from .descent import Descent
from .protocols import Estimate, Model, Track

_FIRST_STEPS = 30
_LATER_STEPS = 8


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
    state, last, records = None, None, []
    for _ in track(range(n_rounds), "likelihood"):
        estimate, state = model.likelihood_step(estimate, state)
        if descent is None:
            continue
        counts = model.pseudo_counts(estimate, n_pseudo)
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
        estimate = estimate._replace(components=point.components)
        records.append((point.loss, point.cost, point.penalty, True))
    return estimate, records
