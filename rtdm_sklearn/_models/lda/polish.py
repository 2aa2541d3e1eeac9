"""What follows a run of EM: how much of it to keep, and the share of rare words."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.rows import Rows
from ..._linalg.arrays import Array, normalize, ramp, ratio
from ..._linalg.eigensolver import keyed_noise
from ..._protocol.parameters import Parameters
from ..._protocol.solver import Round
from .corpus import Corpus
from .em import TARGET, smoothed, worth_keeping
from .inference import scores_and_tokens, topic_tokens
from .moments import topic_parameters

# Tuned on planted data and the benchmark corpora: nats a token past which refinement is kept whole.
_CLEAR_GAIN = 0.025
# Tuned on kos, 20newsgroups and stackoverflow: words of fewer documents than this are rare, and
# this many tokens speak for no change.
_COMMON = 3
_STEADYING_TOKENS = 30.0


def _phases(data: Corpus) -> Array:
    """An order for the tokens that does not depend on that of the columns."""
    return 8 * keyed_noise(data.screening.column_keys + 1e-300, 3).T


def scores(data: Corpus, candidates: list[Parameters], blocks: Rows | None = None) -> Array:
    """The log-likelihood per token under each candidate, in one pass."""
    score = partial(scores_and_tokens, candidates, phases=_phases(data))
    return ratio(*(blocks or data.blocks).sum(score))


def _groups(n_documents: Array) -> Array:
    """(4, D) each word's part in the groups of 0, 1, 2 and more documents."""
    distances = np.clip(n_documents, 0, _COMMON) - np.arange(_COMMON + 1)[:, None]
    return np.maximum(1 - np.abs(distances), 0)


def with_good_turing(data: Corpus, parameters: Parameters, shares: Array) -> Parameters:
    """Rare words get the share of the tokens that they will have in new documents.

    By Good and Turing's rule, the words of r documents will take as many tokens as those of r + 1
    documents do now. Each topic is corrected by its entry of ``shares``, from 0 to 1.
    """
    stats, topics = data.screening.stats, parameters.components
    n_documents, tokens = stats.scale * stats.n_containing, data.first * data.testable
    groups = _groups(n_documents)
    seen = _groups(n_documents - 1) @ tokens
    expected = tokens.sum() * groups @ (parameters.weights @ topics)
    logs = np.log((seen + _STEADYING_TOKENS) / (expected + _STEADYING_TOKENS))
    return parameters.replace(
        components=normalize(topics * (np.exp(np.outer(shares, logs)) @ groups))
    )


def _line_search(data: Corpus, start: Parameters, end: Round) -> Parameters:
    """Move from the moments' answer only as far as the likelihood rises.

    The E-step is approximate, and its bias does not shrink with data. Where the model is right and
    the rows are many, the moments are the better estimate.
    """
    start, refined = smoothed(start, end.state), end.parameters
    first, final = scores(data, [start, refined])
    clear = ramp(final - first, 0.8 * _CLEAR_GAIN, _CLEAR_GAIN)
    if clear == 1:
        return refined
    (middle,) = scores(data, [start.toward(refined, 0.5)])
    bend = 2 * (2 * middle - first - final)
    slope = final - first + bend
    share = np.clip(slope / (2 * bend), 0, 1) if bend > 0 else float(slope > bend)
    # A topic that is held elsewhere leaves the moments' other topics out of date.
    prior = end.state.prior
    masses = prior.given.sum(axis=0) + prior.masses[TARGET:].sum(axis=0)
    held = np.max(masses / (masses + end.state.tokens + 1))
    return start.toward(refined, max(share, held, clear))


def after_em(data: Corpus, start: Parameters | None, end: Round, learns: bool) -> Parameters:
    """``start`` is the moments' answer, and ``learns`` says whether the smoothing was learned."""
    found, prior, tokens = end.parameters, end.state.prior, end.state.tokens + 1e-9
    given, learned = prior.given.sum(axis=0), prior.masses[TARGET:].sum(axis=0)
    if start is not None:
        found = _line_search(data, start, end)
        own = tokens / (tokens + given + learned)  # the start knows nothing of a target
        kept = (own**2 * worth_keeping(start.components, end.state))[:, None]
        found = found.replace(components=(1 - kept) * found.components + kept * start.components)
    return with_good_turing(data, found, tokens / (tokens + given)) if learns else found


def reweighed(data: Corpus, parameters: Parameters, plain: Parameters | None) -> Parameters:
    """Weights for topics that a target has moved far, from the rows' shares.

    With ``plain``, its weights change only by what the move changes in those shares.
    """
    tokens = data.blocks.sum(partial(topic_tokens, parameters)) + 1
    if plain is not None:
        tokens *= plain.weights / (data.blocks.sum(partial(topic_tokens, plain)) + 1)
    alpha0 = parameters["doc_topic_prior"].sum()
    return topic_parameters(parameters.components, normalize(tokens), alpha0)
