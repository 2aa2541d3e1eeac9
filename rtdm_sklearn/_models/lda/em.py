"""Collapsed EM for topics, under a Dirichlet prior that is learned from the data.

Topic k's prior is a sum of four sources of pseudo-counts: the uniform distribution, the corpus's
word frequencies, a target (the topic that a regularizer asks for), and that target shifted to the
corpus. The shift is one factor for each word, shared by all topics: how much more often the corpus
uses the word than the targets expect. A source's "mass" is the sum of its pseudo-counts.

The E-step predicts each (document, word) entry with that entry left out of every count. The
log-likelihood of those predictions is the "score". The E-step also tells how many tokens each
source explains, so a fixed-point step on the masses raises the score with no further pass over the
data.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..._data.rows import Block, Rows, add, run_all
from ..._linalg.arrays import Array, normalize, ratio
from ..._protocol.parameters import Parameters
from ..._protocol.prior import MAX_TARGET_WEIGHT, MStepPrior, PseudoObservations, has_target
from ..._protocol.solver import Round
from ..._protocol.spaces import SMOOTHING, Simplex
from ..._protocol.stream import Summary, check_version
from .inference import assign_tokens
from .kernels import cut, kernels, useful_threads
from .moments import topic_parameters

# Tuned on bbc_news, kos, ap and 20newsgroups: the share by which the score overrates a topic's real
# counts against its prior. That bias arises because a left-out entry has still influenced the
# topics to which the other tokens of its word were assigned.
_SCORE_BIAS = 0.3
# Tuned on stackoverflow and the opioids review. The score's bias is largest in short documents, so
# the corpus source's least mass is this / (mean document length) for each word in use.
_SHORT_DOCUMENT_COUNT = 0.8
# Tuned on planted topics: _SCORE_BIAS is halved when a topic has this many tokens per word in use.
_BIAS_FADE_TOKENS = 10.0
# Tuned on two systematic reviews, and on halves of bbc_news and 20newsgroups: each target's mass is
# pulled towards the median of all targets. The pull counts as this many documents' tokens, for a
# mass (below, above) the median.
_POOLING_ROWS = (0.1, 0.3)
# Tuned on the same data: the initial mass of the target and of the shifted target, each as a share
# of an average topic's tokens.
_FIRST_SHARE = 0.05
# Fixed: a fixed-point step multiplies a mass by a ratio, clipped to between 1 / this and this.
_LARGEST_STEP = 4.0
# Fixed: the clipped ratio is raised to this power, to converge faster.
_STEP_POWER = 1.7
# Fixed: the target and the shifted target are so alike that mass would move slowly between them, so
# the ratio that moves it is first raised to this power.
_SPLIT_POWER = 5.0
# Fixed, at about twice the rounds that a target's masses need to converge. On a handful of
# documents they can oscillate for ever, so after _FULL_STEPS their step size decays by _LATE_DECAY
# a round.
_FULL_STEPS = 60
_LATE_DECAY = 0.9
# Fixed: the rounds of inference that give the documents' initial topic shares.
_FIRST_ROUNDS = 3
# Tuned on the benchmark corpora. The documents' shares converge more slowly than the topics, so
# each round extrapolates them by _MOMENTUM times their last change.
_MOMENTUM = 0.8
# Tuned on the benchmark corpora: for EM to have converged, the topics' squared change in a round
# must be under this times their sampling variance.
_TOPIC_TOLERANCE = 0.03
# Tuned on the same data: for EM to have converged, no topic's weight may change by more than this
# times K. The bound grows with K because, when topics are many, their weights drift for hundreds of
# rounds with next to no gain.
_WEIGHT_TOLERANCE = 1e-4
# Tuned on the same data: with fewer tokens than this, rounds are cheap, so _TOPIC_TOLERANCE is
# tightened. With this many, `moment_estimate_weight` is halved.
_AMPLE_TOKENS = 2e5
# Tuned on the same data: both tolerances loosen as the number of rounds passes this. Leave-one-out
# EM need not raise the score, and on few tokens it might otherwise never converge.
_PATIENCE = 30
# Tuned on the same data: `moment_estimate_weight` is halved when the squared distance between the
# moments' topic and EM's is this many sampling variances.
_FAR_MOVE = 12.0

# The rows of `TopicPrior.masses`.
UNIFORM, CORPUS, TARGET, SHIFTED = range(4)


class EMBlock:
    """A block, tiled for the E-step. ``score_weight`` scales up the score of a sample of rows."""

    pseudo_tokens: Array = 0.0  # (N, K) added to each document's prior; from the texts' vectors

    def __init__(self, block: Block, score_weight: float = 1.0) -> None:
        self.counts, self.weights = block.values, np.array(block.weights, dtype=float)
        self.tiles, self.score_weight = cut(block.values), score_weight


class EMInput(NamedTuple):
    blocks: Rows  # of `EMBlock`
    smoothing_weights: Array  # (D,) each word's weight in the uniform source
    validation_word_weights: Array  # (D,) each word's weight in the leave-one-out score
    damping: Array  # (D,) multiplies each word's counts
    carried: CarriedCounts | None = None  # the expected counts of a stream's past rows


class TopicPrior(NamedTuple):
    """The Dirichlet prior on the topics' words, as the sum of its sources."""

    masses: Array  # (4, K) rows UNIFORM, CORPUS, TARGET and SHIFTED: each source's pseudo-counts
    smoothing_weights: Array
    word_totals: Array  # (D,) each word's tokens in the corpus
    row_size: float  # the mean tokens in a document
    target: Array  # (D, K), or (1, K) of zeros
    shift: Array  # (D,) 1 / (tokens that the targets expect + 1); see `_factors`
    given: Array  # (D, K) or (1, K): pseudo-counts whose mass is not learned

    @property
    def smoothing(self) -> float:
        return float(self.masses[UNIFORM, 0] / self.smoothing_weights.sum())

    @property
    def _factors(self) -> Array:
        """(D, 1) each word's shift: (its count + 1) / (the count that the targets expect + 1).

        The kernels assume the same add-one smoothing when they leave a token out.
        """
        return ((self.word_totals + 1) * self.shift)[:, None]

    @property
    def rates(self) -> Array:
        """(4, K) each source's multiplier: its mass, divided by the sum of its unscaled values."""
        sums = np.ones_like(self.masses) * [
            [self.smoothing_weights.sum()],
            [self.word_totals.sum()],
            [1],
            [1],
        ]
        if len(self.target) > 1:
            sums[SHIFTED] = self._factors[:, 0] @ self.target
        return ratio(self.masses, sums)

    def target_counts(self) -> Array:
        if len(self.target) == 1:
            return self.target
        rates = self.rates
        counts = np.column_stack([np.ones(len(self.word_totals)), self._factors]) @ rates[TARGET:]
        counts *= self.target
        return counts

    def counts(self) -> Array:
        """(D, K) all the pseudo-counts."""
        rates = self.rates
        counts = np.column_stack([self.smoothing_weights, self.word_totals]) @ rates[:TARGET]
        for part in (self.target_counts(), self.given):
            if len(part) > 1 or part.any():
                counts += part
        return counts


class TopicState(NamedTuple):
    prior: TopicPrior
    tokens: Array  # (K,) the real tokens of each topic
    totals: Array  # (K,) ``tokens`` plus the prior's pseudo-counts
    # (D, K): word_factors[w] * row_factors[n] is proportional to the last responsibilities of word
    # w in document n.
    word_factors: Array
    documents: Any  # a `_RowState` for each block
    counts: Array  # (D, K) the real tokens
    carried: Array  # (D, K), or (1, K) of zeros: the part of ``counts`` from a stream's past rows
    topics: Array  # (K, D) as the M-step left them, before any other penalty
    n_rounds: int = 0


class _RowState(NamedTuple):
    """What a block's documents keep from one round of EM to the next."""

    masks: Array  # (N, K) or (1, K): how far each row may use each topic, from 0 to 1
    assigned: Array  # (N, K) the tokens in each topic
    row_factors: Array  # (N, K) masks * (tokens + prior), as the last E-step used them
    previous: Array | None = None  # ``assigned`` of the round before

    def extrapolated(self) -> Array:
        """``assigned`` after a momentum step, rescaled to keep each row's number of tokens."""
        if self.previous is None:
            return self.assigned
        moved = (1 + _MOMENTUM) * self.assigned
        moved -= _MOMENTUM * self.previous
        np.maximum(moved, 0, out=moved)
        ones = np.ones(moved.shape[1])
        moved *= ratio(self.assigned @ ones, moved @ ones)[:, None]
        return moved


def _initial_row_state(
    parameters: Parameters, row_component_mask: Any, block: EMBlock, _: Any
) -> tuple[Any, Any]:
    """The block's (tokens by topic, tokens by word, total weight), and its first `_RowState`."""
    counts, weights = block.counts, block.weights
    assigned = assign_tokens(parameters, counts, _FIRST_ROUNDS, block.pseudo_tokens)
    masks = (
        np.ones((1, assigned.shape[1]))
        if row_component_mask is None
        else row_component_mask(counts)
    )
    row_factors = masks * (assigned + (parameters["doc_topic_prior"] + block.pseudo_tokens))
    return (weights @ assigned, weights @ counts, weights.sum()), _RowState(
        masks, assigned, row_factors
    )


def _e_step(tables: tuple[Any, ...], block: EMBlock, last: _RowState) -> tuple[Any, _RowState]:
    """The block's sums, and its next `_RowState`.

    The sums are the score, and the ``word_tokens``, ``exposure`` and ``by_source`` of
    `kernels.vectorized.count_tokens`.
    """
    (masks, assigned, row_factors, _), (topics, *_, by_topic) = last, tables
    masses, updated = (
        last.extrapolated() + (by_topic[-1] + block.pseudo_tokens),
        np.empty_like(assigned),
    )

    def work(places: Array) -> tuple[float, Array, Array, Array]:
        score, by_source = 0.0, np.zeros((4, topics.shape[1]))
        sums = np.zeros(topics.shape), np.full(topics.shape, 1e-300), by_source
        for part, tile in (block.tiles[place] for place in places):
            row_component_mask = masks[part] if len(masks) > 1 else masks
            rows = block.weights[part], masses[part], row_factors[part], row_component_mask
            tokens, probs = kernels().count_tokens(*tile, *rows, *tables, updated[part], *sums)
            score += block.score_weight * float(tokens @ np.log(probs))
        return score, *sums

    n_threads = max(min(useful_threads(block.counts.nnz), len(block.tiles)), 1)
    sums = run_all(work, np.array_split(range(len(block.tiles)), n_threads))
    masked = masses if masks.min(initial=1) == 1 else masks * masses
    return reduce(add, sums), _RowState(masks, updated, masked, assigned)


def _step(ratios: Array) -> Array:
    """The factor by which a fixed-point step multiplies a mass."""
    return np.clip(ratios, 1 / _LARGEST_STEP, _LARGEST_STEP) ** _STEP_POWER


def _min_uniform(word_totals: Array) -> float:
    """The least mass of the uniform source."""
    return SMOOTHING * float(np.minimum(word_totals, 1).sum())


def _target_masses(old: Array, explained: Array, own_rate: Array, row_size: float) -> Array:
    """(2, topics with a target) the next masses of the target and the shifted target.

    ``explained`` are the tokens that those two sources explain; ``own_rate`` is as in
    `_learn_masses`.
    """
    total, explained = old.sum(axis=0), explained + 1e-9
    excess = row_size * np.log(total / np.median(total))
    gains = explained.sum(axis=0) + _POOLING_ROWS[0] * np.maximum(-excess, 0)
    losses = total * own_rate + _POOLING_ROWS[1] * np.maximum(excess, 0)
    split = old * _step((explained / explained.sum(axis=0) * total / old) ** _SPLIT_POWER) + 1e-9
    return total * _step(gains / losses) * split / split.sum(axis=0)


def _learn_masses(
    state: TopicState, read: Array, scored: Array, tokens: Array, by_source: Array, smoothing: bool
) -> Array:
    """One fixed-point step on the prior's masses, to raise the leave-one-out score.

    At the optimum, a source explains as many tokens per pseudo-count as the topic's counts explain
    per count (``own_rate``). ``scored`` (K,) are the tokens under the validation weights, and
    ``by_source`` (4, K) the part of them that each source explains. The step is shortened to the
    share of all ``tokens`` that this round has ``read``, which is under 1 in a stream.
    """
    prior = state.prior
    masses, given, cap = (
        prior.masses.copy(),
        prior.given.sum(axis=0),
        MAX_TARGET_WEIGHT * tokens.mean(),
    )
    own_rate = np.maximum(scored - by_source.sum(axis=0), 1e-9 * scored.sum())
    own_rate /= np.maximum(tokens + given, own_rate)
    n_used = np.minimum(prior.word_totals, 1).sum()
    bias = _SCORE_BIAS / (1 + (tokens.mean() / n_used / _BIAS_FADE_TOKENS) ** 2)
    bias *= tokens / (tokens + given + masses.sum(axis=0))
    if smoothing:
        # Smoothing is compared with counts and targets together, since a target whose mass is
        # capped may explain more for its mass than the counts do.
        rest = tokens + given + masses[TARGET:].sum(axis=0)
        rest_rate = own_rate / (1 + bias) * (tokens + given) + by_source[TARGET:].sum(axis=0)
        rest_rate /= rest + 1e-300
        step = _step(ratio(by_source[:TARGET].sum(), masses[:TARGET].sum(axis=0) @ rest_rate))
        uniform = max(min(step * masses[UNIFORM, 0], cap), _min_uniform(prior.word_totals))
        least = _SHORT_DOCUMENT_COUNT * n_used / prior.row_size
        corpus = masses[CORPUS, 0] * _step(
            ratio(by_source[CORPUS].sum(), masses[CORPUS] @ rest_rate)
        )
        masses[:TARGET] = np.c_[[uniform, max(least, min(corpus, cap))]]
    if (active := masses[TARGET] > 0).any():
        # Targets get only half the correction for _SCORE_BIAS. The correction raises masses, and
        # too much mass does more harm in a target than in the smoothing.
        own_rate /= 1 + bias / 2
        new = _target_masses(
            masses[TARGET:, active], by_source[TARGET:, active], own_rate[active], prior.row_size
        )
        masses[TARGET:, active] = new / np.maximum(new.sum(axis=0) / cap, 1)
    step_size = np.full((4, 1), read.sum() / tokens.sum())
    step_size[TARGET:] *= _LATE_DECAY ** max(state.n_rounds - _FULL_STEPS, 0)
    return prior.masses * ratio(masses, prior.masses) ** step_size


def _with_targets(prior: TopicPrior, known: MStepPrior, tokens: Array, topics: Array) -> TopicPrior:
    """The prior for the next M-step. ``topics`` fill in what a target leaves unknown."""
    none = np.zeros((1, len(tokens)))
    given = sum((Simplex().complete(a.target, topics).T * a.masses for a in known.given), none)
    if known.learned is None:
        masses = prior.masses * (np.arange(4) < TARGET)[:, None]
        return prior._replace(masses=masses, target=none, given=given)
    free = ~has_target(known.learned)
    expected = prior.target @ tokens + tokens[free] @ topics[free]
    masses, totals = prior.masses.copy(), prior.masses[TARGET:].sum(axis=0)
    masses[TARGET:] *= ratio(np.clip(totals, *known.learned_bounds), totals)
    return prior._replace(masses=masses, shift=1 / (expected + 1), given=given)


def _initial_prior(
    word_totals: Array,
    smoothing_weights: Array,
    row_size: float,
    n_topics: int,
    smoothing: float | None,
    target: Array,
) -> TopicPrior:
    """The prior before any mass is learned. A ``smoothing`` of None is to be learned too."""
    masses, none = np.zeros((4, n_topics)), np.zeros((1, n_topics))
    if smoothing is None:
        masses[:TARGET] = _min_uniform(word_totals)
    else:
        masses[UNIFORM] = smoothing * smoothing_weights.sum()
    prior = TopicPrior(
        masses, smoothing_weights, word_totals, row_size, none, np.zeros_like(word_totals), none
    )
    if target is None:
        return prior
    targeted, unknown = has_target(target), np.isnan(target)
    masses[TARGET:, targeted] = _FIRST_SHARE * word_totals.sum() / n_topics
    # A word that a target lacks starts at the mean count of such words. The shift then adjusts it.
    filling = np.where(
        unknown,
        ratio(unknown @ word_totals, unknown.sum(axis=1))[:, None],
        ratio(~unknown @ word_totals, (~unknown).sum(axis=1))[:, None],
    )
    filled = Simplex().complete(target, normalize(filling)) * targeted[:, None]
    return prior._replace(target=np.array(filled.T, order="C"))


def posterior(counts: Array, prior: TopicPrior, alpha0: float) -> tuple[Parameters, Array, Array]:
    """The M-step: the posterior mean parameters, and each topic's tokens without and with prior."""
    whole, ones = prior.counts(), np.ones(len(counts))
    whole += counts
    tokens, totals = ones @ counts, ones @ whole
    whole *= 1 / totals
    return topic_parameters(whole.T, normalize(tokens + 1), alpha0), tokens, totals


def smoothed(parameters: Parameters, state: TopicState) -> Parameters:
    """``parameters``, with the prior of ``state`` added to their topics' expected counts."""
    counts = parameters.components.T * state.tokens
    return parameters.replace(components=posterior(counts, state.prior, 1.0)[0].components)


def _initial_state(
    em_input: EMInput, last: Round, known: MStepPrior, smoothing: float | None
) -> TopicState:
    parameters, topics = last.parameters, last.parameters.components
    first_shares = partial(_initial_row_state, parameters, known.row_component_mask)
    (tokens, word_totals, n_rows), documents = em_input.blocks.sweep(first_shares, None)
    row_size, past = word_totals.sum() / n_rows, em_input.carried
    carried = np.zeros((1, len(tokens))) if past is None else past.reassigned(topics)
    tokens, word_totals = tokens + carried.sum(axis=0), word_totals + carried.sum(axis=1)
    prior = _initial_prior(
        word_totals, em_input.smoothing_weights, row_size, len(tokens), smoothing, known.learned
    )
    if past is not None and past.masses is not None:
        is_set = (past.masses > 0) & (prior.masses > 0)
        is_set[:TARGET] &= smoothing is None
        prior.masses[is_set] = past.masses[is_set]
    if last.memory is not None:  # the smoothing of an earlier run
        prior.masses[:TARGET] = last.memory
    counts = topics.T * tokens
    prior = _with_targets(prior, known, tokens, topics)
    start, tokens, totals = posterior(counts, prior, 1.0)
    return TopicState(prior, tokens, totals, topics.T, documents, counts, carried, start.components)


def _squared_moves(topics: Array, after: TopicState) -> tuple[Array, Array]:
    """Each topic's chi-squared distance from ``topics``, and its mean under Poisson noise alone."""
    inverse = 1 / after.topics.T
    move = np.subtract(after.topics.T, topics.T)
    move *= move
    move *= inverse
    noise = np.einsum("wk,wk->k", after.counts, inverse) / after.totals
    return np.ones(len(move)) @ move * after.totals, noise


def moment_estimate_weight(start: Array, end: TopicState) -> Array:
    """(K,) the weight of the moments' topics ``start`` in their average with EM's topics ``end``.

    Averaging two noisy estimates lowers the error. The weight is at most a half, and falls as the
    two differ by more than their sampling noise, and as the corpus grows.
    """
    moves, noise = _squared_moves(start, end)
    moves *= (end.tokens / end.totals) ** 2  # ``start`` is unsmoothed, and so has more noise
    return 0.5 * ratio(noise, noise + moves / _FAR_MOVE) / (1 + end.tokens.sum() / _AMPLE_TOKENS)


def _has_converged(before: TopicState, after: TopicState) -> bool:
    widening = (after.n_rounds / _PATIENCE) ** 4
    strictness = min((after.tokens.sum() / _AMPLE_TOKENS) ** 2 + widening / 30, 1)
    step = np.abs(normalize(after.tokens + 1) - normalize(before.tokens + 1)).max()
    if after.n_rounds <= 2 or step > _WEIGHT_TOLERANCE * len(after.tokens) * (1 + widening):
        return False
    moves, noise = _squared_moves(before.topics, after)
    return bool(moves.sum() < _TOPIC_TOLERANCE * strictness * noise.sum())


def em_round(em_input: EMInput, last: Round, known: MStepPrior, smoothing: float | None) -> Round:
    """One round of EM. ``smoothing`` is the count added to each word, or None to learn it."""
    parameters, state = last.parameters, last.state
    alphas, topics = parameters["doc_topic_prior"].copy(), parameters.components
    if state is None:
        state = _initial_state(em_input, last, known, smoothing)
        topics = state.topics
    prior, dense = state.prior, partial(np.require, dtype=float, requirements=("C", "W"))
    word_factors = state.word_factors
    if topics is not state.topics:
        # A penalty has rescaled the topics, so each entry's own count is rescaled with them.
        word_factors = word_factors * ratio(topics, state.topics).T
    tables: tuple[Array, ...] = (
        dense(topics.T),
        dense(word_factors),
        prior.target,
        prior.word_totals,
        prior.shift,
    )
    tables += (em_input.validation_word_weights,)
    if last.state is not None:
        # With a document prior in proportion to the topics' tokens alone, a small topic would lose
        # tokens in every round, and on short texts die. So the smoothing's pseudo-counts count too.
        alphas = alphas.sum() * normalize(state.tokens + 1 + prior.masses[:TARGET].sum(axis=0))
    step = partial(_e_step, (*tables, np.vstack([prior.rates, state.totals, alphas])))
    (score, found, exposure, by_source), documents = em_input.blocks.sweep(step, state.documents)
    read, scored = np.ones(len(found)) @ found, em_input.validation_word_weights @ found
    if em_input.damping.min() < 1:
        found = found * em_input.damping[:, None]
    counts = found if em_input.carried is None else found + state.carried
    tokens = read + state.carried.sum(axis=0)
    # Not in the first round: its counts came from no E-step, so leaving entries out is inexact.
    if last.state is not None:
        masses = _learn_masses(state, read, scored, tokens, by_source, smoothing is None)
        prior = prior._replace(masses=masses)
    prior = _with_targets(prior, known, tokens, topics)
    parameters, tokens, totals = posterior(counts, prior, alphas.sum())
    learned = None
    if known.learned is not None:
        masses = prior.masses[TARGET:].sum(axis=0)
        means = ratio(prior.target_counts(), masses).T
        learned = PseudoObservations(np.where(np.isnan(known.learned), np.nan, means), masses)
    counted = counts, state.carried, parameters.components
    after = TopicState(
        prior, tokens, totals, found / exposure, documents, *counted, state.n_rounds + 1
    )
    return Round(
        parameters,
        score / (em_input.validation_word_weights @ prior.word_totals),
        after,
        prior.masses[:TARGET],
        learned,
        _has_converged(state, after),
    )


# The fields of `CarriedCounts` are stored by name. To change them, raise this, and keep reading the
# older versions.
_CARRIED_VERSION = 1


class CarriedCounts(NamedTuple):
    """EM's sufficient statistics for the rows of a stream that are no longer in memory."""

    counts: Array  # (D, K) each word's tokens in each topic, as they were last assigned
    masses: Array | None = None  # (4, K) of the prior that was learned with them

    def to_summary(self) -> Summary:
        return {"version": _CARRIED_VERSION} | self._asdict()

    @classmethod
    def from_summary(cls, summary: Summary) -> CarriedCounts:
        check_version(summary, _CARRIED_VERSION)
        return cls(summary["counts"], summary["masses"])

    def reassigned(self, topics: Array) -> Array:
        """The counts, with each old topic's given whole to the likeliest of ``topics``.

        Dividing them word by word would blur topics that overlap.
        """
        logs = np.log(0.99 * topics + 0.01 * topics.mean(axis=0) + 1e-300)
        return self.counts @ np.eye(len(topics))[np.argmax(logs @ self.counts, axis=0)]
