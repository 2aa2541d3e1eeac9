"""The stages of a topic model's fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.arrays import Array, normalize, ratio
from ..._core.evidence import Pull
from ..._core.parameters import NotIdentified, Parameters
from ..._core.progress import Track, untracked
from ..._core.rows import JoinedRows, LocalRows, Rows, add
from ..._core.solver import MomentFit, Notes, Round, Solver
from ..._core.spaces import Scale
from ..._core.stream import Stream, Summary, summary_rank
from ...exceptions import IdentifiabilityWarning
from .collapsed import em_round, reordered, smoothed
from .concentration import choose_alpha0
from .data import Corpus
from .inference import scores_and_tokens, topic_tokens
from .moments import (
    SMOOTHING,
    Documents,
    Subspace,
    check_rank,
    find_subspace,
    misfit,
    topic_parameters,
)
from .pseudo import PseudoDocuments
from .screening import Screening, limited_documents, screen, without_pseudo_documents
from .summary import from_summary, to_summary
from .themes import narrowed, rehoused

if TYPE_CHECKING:
    from .model import TopicModel

# Fixed: EM from a random start ends after this many rounds, or at this mean L1 change.
_LIKELIHOOD_ROUNDS = 200
_SETTLED = 3e-4
# Fixed: a topic with less than this share of an even split is reported as dead.
_DEAD_SHARE = 0.01
# Tuned on 20newsgroups. A topic is tiny below this share of an even split. It has a rival if the
# next eigenvalue is this share of the last one used. Its words are then damped, by this slope on
# its share of them, down to this floor.
_TINY_SHARE = 0.1
_RIVAL_SHARE = 0.7
_DAMPING_SLOPE = 1.5
_DAMPING_FLOOR = 0.1
# Fixed: the rounds in which a learned smoothing settles.
_SMOOTHING_ROUNDS = 8
# Tuned on planted data and the benchmark corpora: nats a token past which refinement is kept whole.
_CLEAR_GAIN = 0.025
# Tuned on the benchmark corpora: a penalty may spend this share of the plain fit's lead over one
# topic, or this many nats a token.
_BUDGET_SHARE = 0.5
_BUDGET_NATS = 0.25


def _scores(blocks: Rows, candidates: list[Parameters]) -> Array:
    """The log-likelihood per token under each candidate, in one pass."""
    return ratio(*blocks.sum(partial(scores_and_tokens, candidates)))


def _corpus(rows: Rows, screening: Screening, documents: Rows | None = None) -> Corpus:
    documents = documents or rows.map(partial(limited_documents, screening.limits))
    tokens, first = documents.sum(methodcaller("totals"))
    return Corpus(
        rows=rows,
        n_samples=screening.statistics.n_rows,
        notes=screening.notes,
        screening=screening,
        documents=documents,
        tokens=tokens,
        first=first,
        damping=np.ones(len(first)),
    )


def _damping(subspace: Subspace, parameters: Parameters) -> Array | None:
    """What turns the basis away from tiny topics, if other directions are waiting.

    A signature or an encoded attachment is so unlike all else that a few copies outrank a broad
    theme. A rare topic of a model that fits has no such rival, and stays.
    """
    topics, weights, eigenvalues = parameters.components, parameters.weights, subspace.eigenvalues
    size = len(weights)
    tiny = weights * size < _TINY_SHARE
    noise = max(-eigenvalues[-1], 0)
    rival = eigenvalues[size] if len(eigenvalues) > size else 0.0
    if not tiny.any() or rival <= max(_RIVAL_SHARE * eigenvalues[size - 1], noise):
        return None
    share = weights[tiny] @ topics[tiny] / (weights @ topics)
    return np.maximum(1 - _DAMPING_SLOPE * share, _DAMPING_FLOOR)


@dataclass(frozen=True)
class TopicSolver(Solver[Corpus]):
    model: TopicModel

    def prepare(self, rows: Rows) -> Corpus:
        screening = screen(rows, self.model.n_components)
        if screening.statistics.n_filled + screening.statistics.n_pseudo == 0:
            raise ValueError(
                "X holds no tokens: every row with weight is empty. Check the vectorizer's "
                "vocabulary, min_df and stop words."
            )
        return _corpus(rows, screening)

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
        order = data.screening.column_order
        return find_subspace(documents, totals, self.model.n_components, order, data.damping, track)

    def _choose_alpha0(
        self, data: Corpus, candidate: Callable[[float], Parameters], subspace: Subspace | None
    ) -> float:
        if not isinstance(self.model.alpha0, str):
            return float(self.model.alpha0)
        blocks = data.blocks.map(without_pseudo_documents)
        # With two topics, the misfit has too few terms to single a value out.
        exact = partial(misfit, subspace) if subspace and self.model.n_components > 2 else None
        return choose_alpha0(
            lambda alpha0: _scores(blocks, [candidate(alpha0)])[0], exact, data.n_samples
        )

    def _decompose(self, subspace: Subspace, smoothing: float, alpha0: float) -> Parameters:
        check_rank(subspace, alpha0)
        model = replace(self.model, alpha0=alpha0, topic_word_prior=smoothing)
        return Parameters(model.recover(subspace.sketch._asdict(), subspace.basis)).sorted()

    def _fit_documents(self, data: Corpus, documents: Rows, alpha0: float | None) -> MomentFit:
        subspace = self._subspace(data, documents, track=self.track)
        decompose = partial(self._decompose, subspace, data.smoothing)
        found = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        try:
            return MomentFit(
                found, decompose(alpha0 or self._choose_alpha0(data, decompose, subspace))
            )
        except NotIdentified as cause:
            return MomentFit(found, None, str(cause))

    def _with_learned_smoothing(self, data: Corpus, plain: Parameters) -> MomentFit:
        assert data.subspace is not None
        blocks, last = data.blocks.map(without_pseudo_documents), Round(plain, 0.0)
        for _ in range(_SMOOTHING_ROUNDS):
            last = em_round(blocks, last, Pull(), None, data.em_damping)
        smoothing, alpha0 = last.state.prior.smoothing, plain["doc_topic_prior"].sum()
        return MomentFit(
            replace(data, smoothing=smoothing), self._decompose(data.subspace, smoothing, alpha0)
        )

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
        statistics, real = data.screening.statistics, data.documents
        if statistics.n_pseudo and statistics.n_filled:
            real = data.rows.map(without_pseudo_documents)
            real = real.map(partial(limited_documents, data.screening.limits))
        fit = self._fit_documents(data, real, None)
        if fit.parameters and (damping := _damping(fit.data.subspace, fit.parameters)) is not None:
            fit = self._fit_documents(replace(data, damping=damping), real, None)
        if fit.parameters and self.model.topic_word_prior == "auto" and statistics.n_filled:
            fit = self._with_learned_smoothing(fit.data, fit.parameters)
        if fit.parameters is None or real is data.documents:
            return fit
        alpha0 = fit.parameters["doc_topic_prior"].sum()
        return self._fit_documents(fit.data, data.documents, alpha0)

    def fit_likelihood(self, data: Corpus) -> Parameters:
        size, alpha0 = self.model.n_components, self.model.alpha0
        noise = np.empty((size, data.n_words))
        noise[:, data.screening.column_order] = np.random.RandomState(0).gamma(2, size=noise.shape)
        alpha0 = 1.0 if isinstance(alpha0, str) else alpha0
        found = topic_parameters(normalize(noise * data.mean), np.full(size, 1 / size), alpha0)
        # The smoothing is not learned here: topics that are still alike would ask for all of it.
        last = Round(found, 0.0)
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            previous = found.components
            last = em_round(data.blocks, last, Pull(), data.smoothing, data.em_damping)
            found = last.parameters
            if found.weights @ np.abs(found.components - previous).sum(axis=1) < _SETTLED:
                break
        found = found.sorted()
        candidate = partial(topic_parameters, found.components, found.weights)
        return candidate(self._choose_alpha0(data, candidate, None))

    def pseudo_rows(
        self, data: Corpus, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoDocuments:
        assert data.subspace is not None
        subspace_with = partial(self._subspace, data, data.documents)
        return PseudoDocuments(
            data.subspace, subspace_with, plain, n_pseudo, data.tokens_per_row, data.smoothing
        )

    def scale(self, data: Corpus, parameters: Parameters) -> Scale:
        return Scale(data.n_samples, data.tokens_per_row, data.mean)

    def log_likelihood(self, data: Corpus, parameters: Parameters) -> float:
        return float(_scores(data.blocks, [parameters])[0] * data.tokens[0])

    def likelihood_loss(self, data: Corpus, plain: Parameters, parameters: Parameters) -> float:
        before, after = _scores(data.blocks, [plain, parameters])
        one_topic = data.first @ np.log(data.mean) / data.first.sum()
        # The plain fit owes this much of its likelihood to overfitting.
        overfit = len(plain.weights) * np.count_nonzero(data.first) / data.tokens[0] / 2
        budget = max(_BUDGET_SHARE * (before - one_topic), _BUDGET_NATS) + overfit
        return float((before - after) / budget)

    def em_step(self, data: Corpus, last: Round, pull: Pull) -> Round:
        return em_round(data.blocks, last, pull, self.model.smoothing, data.em_damping)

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
        """Move from the moments' answer only as far as the likelihood rises.

        The E-step is approximate, and its bias does not shrink with data. Where the model is
        right and the rows are many, the moments are the better estimate.
        """
        start, refined = smoothed(start, last.state), last.parameters
        first, final = _scores(data.blocks, [start, refined])
        if final - first > _CLEAR_GAIN:
            return start.toward(refined, data.coverage)
        given = last.state.prior.given.sum(axis=0)
        (middle,) = _scores(data.blocks, [start.toward(refined, 0.5)])
        bend = 2 * (2 * middle - first - final)
        slope = final - first + bend + credit / data.tokens[0]
        share = np.clip(slope / (2 * bend), 0, 1) if bend > 0 else float(slope > bend)
        # A topic that is held elsewhere leaves the moments' other topics out of date.
        held = np.max(given / (given + last.state.tokens + 1))
        return start.toward(refined, data.coverage * max(share, held))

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

    def summarize(self, data: Corpus) -> Summary | None:
        return data.subspace and to_summary(data.subspace, data.screening.statistics)

    def fold(self, stream: Stream, rows: Rows) -> tuple[Summary, Rows, Notes]:
        moments, statistics = from_summary(stream.summary) if stream.summary else (None, None)
        screening = screen(rows, self.model.n_components, statistics)
        documents = rows.map(partial(limited_documents, screening.limits))
        rank = summary_rank(self.model.n_components, len(screening.column_order))
        documents = JoinedRows(documents, moments) if moments else documents
        totals = documents.sum(methodcaller("totals"))
        subspace = find_subspace(documents, totals, rank, screening.column_order)
        return to_summary(subspace, screening.statistics), rows, screening.notes

    def prepare_stream(self, stream: Stream) -> Corpus:
        sample = stream.sample()
        rows = LocalRows([sample])
        screening = screen(rows, self.model.n_components)
        if stream.summary is None:
            return _corpus(rows, screening)
        moments, statistics = from_summary(stream.summary)
        documents: Rows = LocalRows([moments])
        notes: Notes = ()  # these come from the rows as they arrive, not from their sample
        if stream.buffer is not None:
            fresh = screen(LocalRows([stream.buffer]), self.model.n_components, statistics)
            documents = JoinedRows(documents, limited_documents(fresh.limits, stream.buffer))
            notes = fresh.notes
        coverage = min(len(sample.weights) / sample.weights.sum(), 1.0)
        return replace(_corpus(rows, screening, documents), notes=notes, coverage=coverage)
