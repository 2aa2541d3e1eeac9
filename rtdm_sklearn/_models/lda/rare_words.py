"""Gives rare words the share of the tokens that they will have in new documents.

A word seen in one or two documents is overrated by its count, and an unseen one underrated. Good
and Turing's rule says by how much: in new documents, the words of r documents take as many tokens
as those of r + 1 documents do now.
"""

from __future__ import annotations

import numpy as np

from ..._core.arrays import Array, normalize
from ..._core.parameters import Parameters
from .data import Corpus

# Tuned on kos, 20newsgroups and stackoverflow: words of fewer documents than this are rare, and
# this many tokens speak for no change.
_COMMON = 3
_STEADYING_TOKENS = 30.0


def _groups(n_documents: Array) -> Array:
    """(4, D) each word's part in the groups of 0, 1, 2 and more documents."""
    distances = np.clip(n_documents, 0, _COMMON) - np.arange(_COMMON + 1)[:, None]
    return np.maximum(1 - np.abs(distances), 0)


def with_good_turing(data: Corpus, parameters: Parameters, shares: Array) -> Parameters:
    """Each topic is corrected by its entry of ``shares``, from 0 to 1."""
    census, topics = data.screening.census, parameters.components
    n_documents, tokens = census.scale * census.n_containing, data.first * data.testable
    groups = _groups(n_documents)
    seen = _groups(n_documents - 1) @ tokens
    expected = tokens.sum() * groups @ (parameters.weights @ topics)
    logs = np.log((seen + _STEADYING_TOKENS) / (expected + _STEADYING_TOKENS))
    return parameters.replace(
        components=normalize(topics * (np.exp(np.outer(shares, logs)) @ groups))
    )
