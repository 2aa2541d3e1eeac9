"""Turns the basis away from tiny topics, if other directions are waiting.

A signature or an encoded attachment is so unlike all else that a few copies outrank a broad theme.
A rare topic of a model that fits has no such rival, and stays.
"""

from __future__ import annotations

import numpy as np

from ..._linalg.arrays import Array, ramp, ratio
from ..._protocol.parameters import Parameters
from ..._protocol.solver import Warnings
from ...exceptions import DataWarning
from .corpus import Corpus

# Tuned on 20newsgroups. A topic becomes tiny between these shares of an even split. It gains a
# rival as the next eigenvalue passes these shares of the last one used. Its words are then damped,
# by this slope on its share of them, down to this floor.
_TINY = (0.12, 0.08)
_RIVAL = (0.6, 0.8)
_DAMPING = (1.5, 0.1)
# Fixed: the words that a warning names.
_N_NAMED = 8


def word_damping(data: Corpus, parameters: Parameters) -> Array:
    """(D,) what to multiply each word by, after a fit under the damping of ``data``."""
    eigenvalues = data.spectrum
    topics, weights, size = parameters.components, parameters.weights, len(parameters.weights)
    rival = eigenvalues[size] if len(eigenvalues) > size else 0.0
    # Sampling noise spreads eigenvalues both ways, and only noise makes them negative.
    above_noise = ramp(ratio(rival, max(-eigenvalues[-1], 1e-300)), 1, 1.2)
    tiny = ramp(weights * size, *_TINY) * ramp(rival / eigenvalues[size - 1], *_RIVAL) * above_noise
    slope, floor = _DAMPING
    return np.maximum(
        data.damping * (1 - slope * (tiny * weights) @ topics / (weights @ topics)), floor
    )


def damping_warnings(damping: Array, tokens: Array, names: Array | None) -> Warnings:
    strong = np.flatnonzero(damping < 0.5)
    named = strong[np.argsort(-tokens[strong], kind="stable")[:_N_NAMED]]
    listed = f"columns {named.tolist()}" if names is None else ", ".join(map(str, names[named]))
    message = (
        f"{len(strong)} words formed a tiny topic that crowded out a larger one, as signatures and "
        f"attachments do, and were damped: {listed}. screening_['word_damping'] lists all. If they "
        "are a real theme, set robust=False or raise n_components; if not, drop them."
    )
    return (DataWarning(message),) if len(strong) else ()
