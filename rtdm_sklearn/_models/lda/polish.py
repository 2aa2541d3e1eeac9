"""Corrections after EM: blending with the moments' topics, and Good-Turing for rare words."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.rows import Block, Rows
from ..._linalg.arrays import Array, normalize, ramp, ratio, row_sums
from ..._linalg.eigensolver import keyed_noise
from ..._protocol.parameters import Parameters, match_components
from ..._protocol.solver import Round
from .corpus import Corpus
from .em import TARGET, moment_estimate_weight, smoothed
from .inference import score_each, scores_and_tokens, topic_tokens
from .moments import topic_parameters

# Tuned on planted data and the benchmark corpora: if EM gains this many nats per token over the
# moments' answer, `_line_search` keeps all of its move.
_CLEAR_GAIN = 0.025
# Fixed: the share of the rows that `gains_on_a_sample` scores.
_SAMPLED_SHARE = 0.15
# Fixed: the effective number of rows that such a sample must exceed to be trusted.
_MIN_SAMPLED_ROWS = 100
# Fixed: the standard errors by which the sample's gain must exceed _CLEAR_GAIN. Scoring all rows
# would then give the same verdict.
_STANDARD_ERRORS = 4.0
# Tuned on kos, 20newsgroups and stackoverflow: words in fewer documents than this are rare.
_RARE_BELOW = 3
# Tuned on the same data: the tokens added to both sides of the Good-Turing ratio, to shrink it
# towards 1.
_SHRINKAGE_TOKENS = 30.0
# Tuned on systematic reviews and halves of 20newsgroups. A topic's Good-Turing correction is scaled
# by tokens / (tokens + its targets' mass). There, a learned mass is multiplied by this.
_TARGET_DISCOUNT = 0.05


def _order_keys(data: Corpus) -> Array:
    """(3, D) keys that shuffle a document's tokens, whatever the order of the columns."""
    return 8 * keyed_noise(data.screening.column_keys + 1e-300, 3).T


def scores(data: Corpus, candidates: list[Parameters], blocks: Rows | None = None) -> Array:
    """The log-likelihood per token under each candidate, in one pass."""
    score = partial(scores_and_tokens, candidates, order_keys=_order_keys(data))
    return ratio(*(blocks or data.blocks).sum(score))


def _sampled_gain_sums(pair: list[Parameters], order_keys: Array, block: Block) -> Array:
    """Sums of (g, g**2, tokens, tokens**2), where g is a sampled row's gain past `_CLEAR_GAIN`."""
    counts, weights = block.values, block.weights
    rows = np.flatnonzero(
        weights * (np.random.default_rng(0).random(len(weights)) < _SAMPLED_SHARE)
    )
    before, after = score_each(pair, counts[rows], order_keys)
    tokens = weights * row_sums(counts)
    gains = weights[rows] * (after - before) - _CLEAR_GAIN * tokens[rows]
    return np.array([gains.sum(), gains @ gains, tokens.sum(), tokens @ tokens])


def gains_on_a_sample(data: Corpus, before: Parameters, after: Parameters) -> bool:
    """Whether a sample of rows shows that ``after`` beats ``before`` by over `_CLEAR_GAIN`.

    That spares scoring all the rows, which takes a fifth of a fit's time.
    """
    gain, squared_gains, tokens, squares = data.blocks.sum(
        partial(_sampled_gain_sums, [before, after], _order_keys(data))
    )
    n_rows = _SAMPLED_SHARE * tokens**2 / squares  # Kish's effective sample size
    return bool(n_rows > _MIN_SAMPLED_ROWS and gain > _STANDARD_ERRORS * np.sqrt(squared_gains))


def _frequency_classes(n_documents: Array) -> Array:
    """(4, D) each word's soft membership of the classes "in 0, 1, 2 and 3 or more documents"."""
    distances = np.clip(n_documents, 0, _RARE_BELOW) - np.arange(_RARE_BELOW + 1)[:, None]
    return np.maximum(1 - np.abs(distances), 0)


def with_good_turing(data: Corpus, parameters: Parameters, shares: Array) -> Parameters:
    """Give rare words the share of the tokens that they are expected to have in new documents.

    By the Good-Turing rule, the words seen in r documents will take as many tokens as the words
    seen in r + 1 documents have in training. ``shares`` (K,), from 0 to 1, scale each topic's
    correction.
    """
    stats, topics = data.screening.stats, parameters.components
    n_documents, tokens = (
        stats.scale * stats.n_containing,
        data.first * data.validation_word_weights,
    )
    classes = _frequency_classes(n_documents)
    predicted = _frequency_classes(n_documents - 1) @ tokens
    expected = tokens.sum() * classes @ (parameters.weights @ topics)
    logs = np.log((predicted + _SHRINKAGE_TOKENS) / (expected + _SHRINKAGE_TOKENS))
    return parameters.replace(
        components=normalize(topics * (np.exp(np.outer(shares, logs)) @ classes))
    )


def _line_search(data: Corpus, start: Parameters, end: Round) -> Parameters:
    """Move from the moments' answer towards EM's, only as far as the likelihood rises.

    The E-step is approximate, and its bias does not shrink with data. Where the model is right and
    the rows are many, the moments are the better estimate. The step is the maximum of a parabola
    through the scores at both ends and the middle.
    """
    start, refined = smoothed(start, end.state), end.parameters
    if gains_on_a_sample(data, start, refined):
        return refined
    first, final = scores(data, [start, refined])
    clear = ramp(final - first, 0.8 * _CLEAR_GAIN, _CLEAR_GAIN)
    if clear == 1:
        return refined
    (middle,) = scores(data, [start.toward(refined, 0.5)])
    curvature = 2 * (2 * middle - first - final)
    slope = final - first + curvature
    share = np.clip(slope / (2 * curvature), 0, 1) if curvature > 0 else float(slope > curvature)
    # The moments' answer ignores the targets, and a target that moves one topic changes the others
    # too. So move at least by the largest share of a topic's mass that comes from targets.
    prior = end.state.prior
    masses = prior.given.sum(axis=0) + prior.masses[TARGET:].sum(axis=0)
    prior_share = np.max(masses / (masses + end.state.tokens + 1))
    return start.toward(refined, max(share, prior_share, clear))


def after_em(
    data: Corpus, start: Parameters | None, end: Round, learns_smoothing: bool
) -> Parameters:
    """EM's result, blended with the moments' answer ``start`` and corrected for rare words."""
    found, prior, tokens = end.parameters, end.state.prior, end.state.tokens + 1e-9
    given, learned = prior.given.sum(axis=0), prior.masses[TARGET:].sum(axis=0)
    if start is not None:
        start = start.take(match_components(found.components, start.components))
        found = _line_search(data, start, end)
        data_share = tokens / (tokens + given + learned)  # ``start`` ignores the targets
        kept = (data_share * moment_estimate_weight(start.components, end.state))[:, None]
        found = found.replace(components=(1 - kept) * found.components + kept * start.components)
    corrected = tokens / (tokens + given + _TARGET_DISCOUNT * learned)
    return with_good_turing(data, found, corrected) if learns_smoothing else found


def with_reestimated_weights(
    data: Corpus, parameters: Parameters, plain: Parameters | None
) -> Parameters:
    """Estimate the weights again from the rows' topic shares, after a target has moved the topics.

    With ``plain``, each of its weights is multiplied by the relative change in that topic's tokens.
    """
    tokens = data.blocks.sum(partial(topic_tokens, parameters)) + 1
    if plain is not None:
        tokens *= plain.weights / (data.blocks.sum(partial(topic_tokens, plain)) + 1)
    alpha0 = parameters["doc_topic_prior"].sum()
    return topic_parameters(parameters.components, normalize(tokens), alpha0)
