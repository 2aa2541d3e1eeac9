"""What the experiments share."""

from __future__ import annotations

from ..report import Row

SEEDS = range(20)
# The control: pseudo-data with no penalty to speak of.
NEGLIGIBLE = 1e-9


def claim(statement: str, measured: str, control: str, holds: object) -> Row:
    verdict = "yes" if holds else "NO"
    return {"claim": statement, "measured": measured, "negligible lam": control, "holds": verdict}
