"""Down-weights boilerplate words when the basis is found, so that they do not take a topic.

A signature or an encoded attachment is so unlike other text that a few copies give a larger
eigenvalue than a broad theme. A topic's words are damped only if it has a tiny weight, is
concentrated on a few words, and the first unused eigenvalue is nearly as large as the last used
one. So a rare topic stays if it displaces nothing, and so does a news story with a varied
vocabulary.
"""

from __future__ import annotations

import numpy as np

from ..._linalg.arrays import Array, ramp, ratio
from ..._protocol.parameters import Parameters
from ..._protocol.solver import Warnings
from ...exceptions import DataWarning
from .corpus import Corpus

# Tuned on 20newsgroups: a topic's damping grows from none to full as K times its weight falls
# across this range.
_TINY_WEIGHT = (0.12, 0.08)
# Tuned on the same data: damping grows from none to full as eigenvalue K + 1, divided by eigenvalue
# K, rises across this range.
_EIGENVALUE_RATIO = (0.6, 0.8)
# Tuned on the same data, as (slope, floor): a word's factor is 1 - slope * (the share of its tokens
# in boilerplate topics), and at least the floor.
_DAMPING = (1.5, 0.1)
# Tuned on 20newsgroups, and on news stories of 20 articles in bbc_news and ap: the number of top
# words by which a tiny topic is judged to be boilerplate.
_N_TOP_WORDS = 20
# Tuned on the same data: a tiny topic counts as boilerplate, from not at all to fully, as its top
# words' total probability rises across this range.
_TOP_SHARE = (0.25, 0.32)
# Tuned on the same data: a topic also counts as boilerplate as the share of that probability which
# earlier damping removed rises across this range.
_DAMPED_SHARE = (0.03, 0.07)
# Fixed: the most words that the warning lists.
_N_NAMED = 8


def word_damping(data: Corpus, parameters: Parameters) -> Array:
    """(D,) what to multiply each word by, after a fit under the damping of ``data``."""
    eigenvalues = data.spectrum
    topics, weights, size = parameters.components, parameters.weights, len(parameters.weights)
    next_value = eigenvalues[size] if len(eigenvalues) > size else 0.0
    # The true moment has no negative eigenvalues, so the most negative one measures the noise.
    above_noise = ramp(ratio(next_value, max(-eigenvalues[-1], 1e-300)), 1, 1.2)
    tiny = (
        ramp(weights * size, *_TINY_WEIGHT)
        * ramp(next_value / eigenvalues[size - 1], *_EIGENVALUE_RATIO)
        * above_noise
    )
    for place in np.flatnonzero(tiny):
        top = np.argsort(-topics[place])[:_N_TOP_WORDS]
        # Damping flattens a topic, so one that was damped before still counts as boilerplate.
        was_damped = ramp(
            topics[place, top] @ (1 - data.damping[top]) / topics[place, top].sum(), *_DAMPED_SHARE
        )
        tiny[place] *= max(ramp(topics[place, top].sum(), *_TOP_SHARE), was_damped)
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
