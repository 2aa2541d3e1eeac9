"""The stages of a topic model's fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.arrays import Array, normalize, ramp
from ..._core.basis import keyed_noise
from ..._core.evidence import Pull
from ..._core.parameters import NotIdentified, Parameters
from ..._core.progress import Track, untracked
from ..._core.result import Result
from ..._core.rows import Block, JoinedRows, Rows, add
from ..._core.solver import MomentFit, Notes, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Folded, Stream, Summary, Update
from ...exceptions import IdentifiabilityWarning
from . import streams
from .census import take_census, without_pseudo_documents
from .collapsed import TARGET, em_round, reordered, smoothed, worth_keeping
from .comparison import scores, surely_gains
from .concentration import choose_alpha0
from .damping import damping_notes, word_damping
from .data import Corpus, corpus
from .inference import topic_tokens
from .kernels import kernels
from .moments import SMOOTHING, Documents, Subspace, find_subspace, topic_parameters
from .pseudo import PseudoDocuments
from .rare_words import with_good_turing
from .recovery import check_rank, decompose_sketch, misfit
from .screening import screen
from .summary import to_summary
from .themes import narrowed, rehoused

if TYPE_CHECKING:
    from .model import TopicModel

# Fixed: EM from a random start ends after this many rounds, or at this mean L1 change.
_LIKELIHOOD_ROUNDS = 200
_SETTLED = 3e-4
# Fixed: a topic with less than this share of an even split is reported as dead.
_DEAD_SHARE = 0.01
# Fixed: the most refits for tiny topics, and the rounds in which a learned smoothing settles.
_DAMPING_ROUNDS = 2
_SMOOTHING_ROUNDS = 8
# Tuned on planted data and the benchmark corpora: nats a token past which refinement is kept whole.
_CLEAR_GAIN = 0.025
# Tuned on the benchmark corpora: a penalty may spend this many nats a token, or twice that share
# of the plain fit's lead over one topic.
_BUDGET = 0.25
# Fixed: the tokens that repay numba's start even in a plain fit.
_MANY_TOKENS = 1e7


def _token_shares(data: Corpus, parameters: Parameters) -> Array:
    """The topics' shares of all the tokens, those of lightened documents included."""
    if not data.removed.row_tokens and data.at_hand is None:
        return parameters.weights
    rest = data.screened.map(methodcaller("remainder")).sum(partial(topic_tokens, parameters))
    return normalize(parameters.weights * data.tokens[0] + rest)


def _sorted(data: Corpus, parameters: Parameters) -> Parameters:
    shares = _token_shares(data, parameters)
    return parameters.take(parameters.replace(weights=shares).heaviest_first())


@dataclass(frozen=True)
class TopicSolver(Solver[Corpus]):
    model: TopicModel

    def prepare(self, rows: Rows) -> Corpus:
        census = rows.threaded().sum(take_census)
        if census.n_filled + census.n_pseudo == 0:
            raise ValueError(
                "X holds no tokens: every row with weight is empty. Check the vectorizer's "
                "vocabulary, min_df and stop words."
            )
        if census.n_tokens > _MANY_TOKENS:
            kernels()  # the moments' products then run in numba
        size = self.model.n_components
        return corpus(rows, screen(rows.threaded(), census, size, self.model.robust), size)

    def _subspace(
        self,
        data: Corpus,
        documents: Rows,
        pseudo: Documents | None = None,
        track: Track = untracked,
    ) -> Subspace:
        totals = data.tokens, data.first
        if documents is not data.documents:
            totals = documents.sum(methodcaller("totals"))
        if pseudo is not None:
            documents, totals = JoinedRows(documents, pseudo), add(totals, pseudo.totals())
        size, (_, limits, keys, _) = self.model.n_components, data.screening
        return find_subspace(documents, totals, size, keys, limits.ridge, data.damping, track)

    def _choose_alpha0(
        self, data: Corpus, candidate: Callable[[float], Parameters], subspace: Subspace | None
    ) -> float:
        if not isinstance(self.model.alpha0, str):
            return float(self.model.alpha0)
        blocks = data.blocks.map(without_pseudo_documents)
        # With two topics, the misfit has too few terms to single a value out.
        exact = partial(misfit, subspace) if subspace and self.model.n_components > 2 else None
        return choose_alpha0(
            lambda alpha0: scores(data, [candidate(alpha0)], blocks)[0], exact, data.n_samples
        )

    def _decompose(self, subspace: Subspace, smoothing: Array, alpha0: float) -> Parameters:
        check_rank(subspace, alpha0)
        topics, weights, _ = decompose_sketch(subspace.sketch, subspace.basis, alpha0, smoothing)
        return topic_parameters(topics, weights, alpha0).sorted()

    def _fit_documents(self, data: Corpus, documents: Rows, alpha0: float | None) -> MomentFit:
        subspace = self._subspace(data, documents, track=self.track)
        decompose = partial(self._decompose, subspace, data.smoothing * data.spread)
        found = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        try:
            return MomentFit(
                found, decompose(alpha0 or self._choose_alpha0(data, decompose, subspace))
            )
        except NotIdentified as cause:
            return MomentFit(found, None, str(cause))

    def _with_learned_smoothing(self, data: Corpus, plain: Parameters) -> MomentFit:
        assert data.subspace is not None
        evidence, last = data.evidence(data.blocks.map(without_pseudo_documents)), Round(plain, 0.0)
        for _ in range(_SMOOTHING_ROUNDS):
            last = em_round(evidence, last, Pull(), None)
        smoothing, alpha0 = last.state.prior.smoothing, plain["doc_topic_prior"].sum()
        found = self._decompose(data.subspace, smoothing * data.spread, alpha0)
        return MomentFit(replace(data, smoothing=smoothing), found)

    def fit_moments(self, data: Corpus) -> MomentFit:
        data = replace(data, smoothing=self.model.smoothing or SMOOTHING)
        if self.model.n_components > data.n_words:
            cause = (
                f"n_components={self.model.n_components} exceeds n_features={data.n_words} "
                "(lower n_components, or keep more words)"
            )
            return MomentFit(data, None, cause)
        if data.tokens[2] == 0:
            return MomentFit(data, None, "no document has 3 tokens (merge short documents)")
        # Only real rows choose alpha0, the damping and the smoothing, so pseudo-rows change none.
        census, real = data.screening.census, data.documents
        if census.n_pseudo and census.n_filled and data.at_hand is None:
            real = data.screening.apply(data.rows.map(without_pseudo_documents))
            real = real.map(methodcaller("documents"))
        fit = self._fit_documents(data, real, None)
        for _ in range(_DAMPING_ROUNDS * self.model.robust):
            damping = fit.parameters and word_damping(fit.data, fit.parameters)
            if damping is None or (damping == fit.data.damping).all():
                break
            fit = self._fit_documents(replace(data, damping=damping), real, None)
        if fit.parameters and self.model.topic_word_prior == "auto" and census.n_filled:
            fit = self._with_learned_smoothing(fit.data, fit.parameters)
        if fit.parameters and real is not data.documents:
            alpha0 = fit.parameters["doc_topic_prior"].sum()
            fit = self._fit_documents(fit.data, data.documents, alpha0)
        return fit._replace(parameters=fit.parameters and _sorted(data, fit.parameters))

    def fit_likelihood(self, data: Corpus) -> Parameters:
        size, alpha0 = self.model.n_components, self.model.alpha0
        noise = np.exp(keyed_noise(data.screening.column_keys + 1e-300, size)).T
        alpha0 = 1.0 if isinstance(alpha0, str) else alpha0
        found = topic_parameters(normalize(noise * data.mean), np.full(size, 1 / size), alpha0)
        # The smoothing is not learned here: topics that are still alike would ask for all of it.
        last, evidence = Round(found, 0.0), replace(data, at_hand=None, carried=None).evidence()
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            previous = found.components
            last = em_round(evidence, last, Pull(), data.smoothing)
            found = last.parameters
            if found.weights @ np.abs(found.components - previous).sum(axis=1) < _SETTLED:
                break
        found = _sorted(data, found)
        candidate = partial(topic_parameters, found.components, found.weights)
        return candidate(self._choose_alpha0(data, candidate, None))

    def pseudo_rows(
        self, data: Corpus, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoDocuments:
        assert data.subspace is not None
        kernels()  # the answer is scored in numba anyway, so the refreshes may as well gain
        subspace_with = partial(self._subspace, data, data.documents)
        smoothing = data.smoothing * data.spread
        return PseudoDocuments(
            data.subspace, subspace_with, plain, n_pseudo, data.tokens_per_row, smoothing
        )

    def scale(self, data: Corpus, parameters: Parameters) -> Scale:
        return Scale(data.n_samples, data.tokens_per_row, data.mean)

    def log_likelihood(self, data: Corpus, parameters: Parameters) -> float:
        return float(scores(data, [parameters])[0] * data.tokens[0])

    def likelihood_loss(self, data: Corpus, plain: Parameters, parameters: Parameters) -> float:
        before, after = scores(data, [plain, parameters])
        one_topic = data.first @ np.log(data.mean) / data.first.sum()
        # The plain fit owes this much of its likelihood to overfitting.
        overfit = len(plain.weights) * np.count_nonzero(data.first) / data.tokens[0] / 2
        budget = _BUDGET * max(2 * (before - one_topic), 1) + overfit
        return float((before - after) / budget)

    def em_step(self, data: Corpus, last: Round, pull: Pull) -> Round:
        return em_round(data.evidence(), last, pull, self.model.smoothing)

    def narrowed(self, data: Corpus, target: Array, masses: Array, members: Callable) -> Array:
        return narrowed(data, target, masses, members)

    def restart(self, last: Round, order: Array) -> Round:
        return reordered(last, order)

    def start_at(
        self, data: Corpus, plain: Parameters, components: Array, held: Array
    ) -> Parameters:
        topics = rehoused(plain, components, held)
        moved = np.minimum(np.abs(topics - plain.components).sum(axis=1), 1)
        topics += 0.01 * moved[:, None] * (data.mean - topics)  # a target may lack words in use
        weights = normalize(plain.weights + moved * (1 / len(topics) - plain.weights))
        return topic_parameters(topics, weights, plain["doc_topic_prior"].sum())

    def reweigh(self, data: Corpus, parameters: Parameters, plain: Parameters | None) -> Parameters:
        tokens = data.blocks.sum(partial(topic_tokens, parameters)) + 1
        if plain is not None:
            tokens *= plain.weights / (data.blocks.sum(partial(topic_tokens, plain)) + 1)
        alpha0 = parameters["doc_topic_prior"].sum()
        return topic_parameters(parameters.components, normalize(tokens), alpha0)

    def attributes(self, data: Corpus, state: Any) -> dict[str, Any]:
        return {"topic_word_prior": data.smoothing if state is None else state.prior.smoothing}

    def line_search(
        self, data: Corpus, start: Parameters, last: Round, credit: float
    ) -> Parameters:
        end = self._likeliest(data, start, last, credit)
        prior, tokens = last.state.prior, last.state.tokens + 1e-9
        given, learned = prior.given.sum(axis=0), prior.masses[TARGET:].sum(axis=0)
        # The start knows nothing of a target.
        kept = (tokens / (tokens + given + learned)) ** 2 * worth_keeping(
            start.components, last.state
        )
        topics = end.components + kept[:, None] * (start.components - end.components)
        end = end.replace(components=topics)
        if self.model.smoothing is not None:
            return end
        return with_good_turing(data, end, tokens / (tokens + given))

    def _likeliest(self, data: Corpus, start: Parameters, last: Round, credit: float) -> Parameters:
        """Move from the moments' answer only as far as the likelihood rises.

        The E-step is approximate, and its bias does not shrink with data. Where the model is
        right and the rows are many, the moments are the better estimate.
        """
        start, refined = smoothed(start, last.state), last.parameters
        if surely_gains(data, start, refined, _CLEAR_GAIN):
            return refined
        first, final = scores(data, [start, refined])
        clear = ramp(final - first, 0.8 * _CLEAR_GAIN, _CLEAR_GAIN)
        if clear == 1:
            return refined
        given = last.state.prior.given.sum(axis=0)
        (middle,) = scores(data, [start.toward(refined, 0.5)])
        bend = 2 * (2 * middle - first - final)
        slope = final - first + bend + credit / data.tokens[0]
        share = np.clip(slope / (2 * bend), 0, 1) if bend > 0 else float(slope > bend)
        # A topic that is held elsewhere leaves the moments' other topics out of date.
        held = np.max(given / (given + last.state.tokens + 1))
        return start.toward(refined, max(share, held, clear))

    def review(self, data: Corpus, parameters: Parameters, by_moments: bool) -> Notes:
        if not by_moments:  # that has had its warning
            return ()
        assert data.subspace is not None
        size, values = len(parameters.weights), data.subspace.eigenvalues
        dead = np.flatnonzero(parameters.weights * size < _DEAD_SHARE).tolist()
        causes = [f"topics {dead} are dead (they hold almost no tokens)"] if dead else []
        # Sampling noise spreads eigenvalues both ways, and only noise makes them negative.
        if (supported := int(np.sum(values > -values[-1]))) < size:
            causes.append(f"only {max(supported, 1)} stand out from the sampling noise")
        message = (
            f"The data support fewer than n_components={size} topics: {', and '.join(causes)}. "
            "Lower n_components, add documents, or weaken any regularizer."
        )
        return (IdentifiabilityWarning(message),) if causes else ()

    def reported(self, data: Corpus, parameters: Parameters) -> Parameters:
        return parameters.replace(weights=_token_shares(data, parameters))

    def screened(self, data: Corpus, names: Array | None) -> tuple[dict[str, Array], Notes]:
        removed = data.removed
        record = {"capped_tokens": removed.capped_tokens, "word_damping": data.damping}
        notes = removed.notes(data.tokens[0]) + damping_notes(data.damping, data.first, names)
        return removed.rows.as_attribute() | record, notes

    def summarize(self, data: Corpus) -> Summary | None:
        return data.subspace and to_summary(data.subspace, data.screening.census)

    def fold(self, update: Update, rows: Rows) -> Folded:
        return streams.fold(update.before, rows, self.model.n_components, self.model.robust)

    def prepare_stream(self, update: Update, after: Stream) -> Corpus:
        return streams.prepare(update, after, self.model.n_components, self.model.robust)

    def carry(self, result: Result, held: Block | None) -> Summary | None:
        if result.state is None:
            return None
        alpha0 = result.parameters["doc_topic_prior"].sum()
        return streams.carry(result.data, result.state, alpha0, held).to_summary()
