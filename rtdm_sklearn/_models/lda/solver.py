"""The stages of a topic model's fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize_scalar

from ..._data.rows import JoinedRows, Rows, add
from ..._linalg import tensor
from ..._linalg.arrays import Array, normalize, ratio
from ..._linalg.eigensolver import keyed_noise
from ..._protocol.model import Decomposer, recover
from ..._protocol.parameters import NotIdentified, Parameters
from ..._protocol.prior import NO_PRIOR, MStepPrior
from ..._protocol.solver import Description, InitialFit, Round, Solver, Start, WarmStart, Warnings
from ..._protocol.spaces import SMOOTHING, Scale
from ..._utils.progress import Track, untracked
from ...exceptions import IdentifiabilityWarning
from .corpus import Corpus, corpus
from .damping import damping_warnings, word_damping
from .em import em_round
from .inference import topic_tokens
from .kernels import kernels
from .model import TopicModel
from .moments import (
    Documents,
    TopicSubspace,
    dirichlet_moments,
    find_subspace,
    topic_parameters,
)
from .polish import after_em, scores, with_reestimated_weights
from .pseudo import PseudoDocuments
from .screening import corpus_stats, screen, without_pseudo_documents
from .size import spectral_gap

# Fixed: EM from a random start ends after this many rounds, or once the topics' weighted mean L1
# change is below the tolerance.
_LIKELIHOOD_ROUNDS = 200
_L1_TOLERANCE = 3e-4
# Fixed: a topic whose weight is below this times 1 / K is reported as dead.
_DEAD_SHARE = 0.01
# Fixed: the most refits of the moments with boilerplate words damped; see `damping`.
_DAMPING_ROUNDS = 2
# Fixed: the rounds of EM that learn the smoothing count, for topic_word_prior="auto".
_SMOOTHING_ROUNDS = 8
# Fixed: above this many tokens, numba saves more time than it takes to load, even for the moments.
_NUMBA_TOKENS = 1e7


def _token_shares(data: Corpus, parameters: Parameters) -> Array:
    """The topics' shares of all the tokens, with giant documents back at their full weight."""
    if not data.removed.row_tokens and data.rows_in_memory is None:
        return parameters.weights
    rest = data.screened.map(methodcaller("remainder")).sum(partial(topic_tokens, parameters))
    return normalize(parameters.weights * data.tokens[0] + rest)


def _sorted(data: Corpus, parameters: Parameters) -> Parameters:
    """The topics in order of decreasing `_token_shares`."""
    shares = _token_shares(data, parameters)
    return parameters.take(parameters.replace(weights=shares).heaviest_first())


def _reassign_displaced_topics(plain: Parameters, components: Array, prior_share: Array) -> Array:
    """``components``, where a plain topic that a target replaced may take another topic's place.

    Otherwise a narrow target would inherit the documents of the broad topic that it replaced. Of
    that topic and those without a target, the one dropped has the least weight times KL divergence
    from its nearest other. ``prior_share`` (K,) is the targets' share of each topic's mass.
    """
    old, topics = plain.components, components.copy()
    free = (old == components).all(axis=1)
    for place in np.argsort(-prior_share * plain.weights)[: np.count_nonzero(prior_share)]:
        if not free.any():
            break
        rows = np.r_[place, np.flatnonzero(free)]
        logs = np.log(0.9 * topics + 0.1 * plain.weights @ old)
        divergences = np.sum(old[rows] * np.log(old[rows]), axis=1)[:, None] - old[rows] @ logs.T
        divergences[0, place] *= prior_share[place]
        divergences[np.arange(1, len(rows)), rows[1:]] = np.inf
        dropped = rows[np.argmin(plain.weights[rows] * divergences.min(axis=1))]
        if dropped != place:
            topics[dropped], free[dropped] = old[place], False
    return topics


def _unsupported_topic_warnings(data: Corpus, parameters: Parameters) -> Warnings:
    size, values = len(parameters.weights), data.spectrum
    dead = np.flatnonzero(parameters.weights * size < _DEAD_SHARE).tolist()
    causes = [f"topics {dead} are dead (they hold almost no tokens)"] if dead else []
    # Warn only at a clear gap. Real text has none, and EM can find topics below its noise level.
    if (supported := spectral_gap(values)) and supported < size:
        causes.append(f"only {supported} stand out from the sampling noise")
    message = (
        f"The data support fewer than n_components={size} topics: {', and '.join(causes)}. "
        "Lower n_components, add documents, or weaken any regularizer."
    )
    return (IdentifiabilityWarning(message),) if causes else ()


@dataclass(frozen=True)
class TopicSolver(Solver[Corpus]):
    model: TopicModel

    # The most rounds of EM in a refit from an earlier model. Measured on the sotu corpus: further
    # rounds let topics drift into one another.
    warm_rounds: ClassVar[int | None] = 15

    def prepare(self, rows: Rows) -> Corpus:
        stats = rows.threaded().sum(corpus_stats)
        if stats.n_nonempty + stats.n_pseudo == 0:
            raise ValueError(
                "X holds no tokens: every row with weight is empty. Check the vectorizer's "
                "vocabulary, min_df and stop words."
            )
        if stats.n_tokens > _NUMBA_TOKENS:
            kernels()  # the moments' products then run in numba
        size = self.model.n_components
        return corpus(rows, screen(rows.threaded(), stats, size, self.model.robust), size)

    def _subspace(
        self,
        data: Corpus,
        documents: Rows,
        pseudo: Documents | None = None,
        track: Track = untracked,
    ) -> TopicSubspace:
        """The second moment's leading eigenspace, for ``documents`` plus any ``pseudo`` ones."""
        totals = data.tokens, data.first
        if documents is not data.documents:
            totals = documents.sum(methodcaller("totals"))
        if pseudo is not None:
            documents, totals = JoinedRows(documents, pseudo), add(totals, pseudo.totals())
        size, (_, limits, keys, *_) = self.model.n_components, data.screening
        return find_subspace(documents, totals, size, keys, limits.ridge, data.damping, track)

    def _choose_alpha0(
        self, data: Corpus, candidate: Callable[[float], Parameters], subspace: TopicSubspace | None
    ) -> float:
        if not isinstance(self.model.alpha0, str):
            return float(self.model.alpha0)
        blocks = data.blocks.map(without_pseudo_documents)
        size = self.model.n_components
        # With two topics, the tensor has too few entries for `misfit` to determine alpha0.
        misfit_of = partial(misfit, subspace, size) if subspace and size > 2 else None
        return choose_alpha0(lambda alpha0: scores(data, [candidate(alpha0)], blocks)[0], misfit_of)

    def _resolved_model(self, data: Corpus, alpha0: float) -> TopicModel:
        """The model, with the values chosen from the data in place of "auto"."""
        return replace(
            self.model,
            alpha0=alpha0,
            topic_word_prior=data.smoothing,
            smoothing_weights=data.smoothing_weights,
        )

    def _decompose(self, data: Corpus, subspace: TopicSubspace, alpha0: float) -> Parameters:
        """The topics that the moments give at this ``alpha0``, heaviest first."""
        model = self._resolved_model(data, alpha0)
        return recover(model, subspace.sketch._asdict(), subspace.basis).sorted()

    def _fit_documents(self, data: Corpus, documents: Rows, alpha0: float | None) -> InitialFit:
        """Find the subspace of ``documents`` and decompose it. If ``alpha0`` is None, choose it."""
        subspace = self._subspace(data, documents, track=self.track)
        decompose = partial(self._decompose, data, subspace)
        found = replace(data, subspace=subspace, spectrum=subspace.eigenvalues)
        try:
            return InitialFit(
                found, decompose(alpha0 or self._choose_alpha0(data, decompose, subspace))
            )
        except NotIdentified as cause:
            return InitialFit(found, None, str(cause))

    def _with_learned_smoothing(self, data: Corpus, plain: Parameters) -> InitialFit:
        """The decomposition again, with the smoothing count that a few rounds of EM learn."""
        assert data.subspace is not None
        em_input, last = data.em_input(data.blocks.map(without_pseudo_documents)), Round(plain, 0.0)
        for _ in range(_SMOOTHING_ROUNDS):
            last = em_round(em_input, last, NO_PRIOR, None)
        smoothing, alpha0 = last.state.prior.smoothing, plain["doc_topic_prior"].sum()
        smoother = replace(data, smoothing=smoothing)
        return InitialFit(smoother, self._decompose(smoother, data.subspace, alpha0))

    def initial_fit(self, data: Corpus) -> InitialFit:
        fit = self._fit_moments(data)
        if fit.parameters is None:
            return fit._replace(parameters=self._fit_likelihood(fit.data))
        return fit._replace(data=replace(fit.data, has_moments=True))

    def resume(self, data: Corpus, start: WarmStart) -> Corpus:
        damping = start.screening.get("word_damping", data.damping)
        return replace(data, damping=damping, spectrum=start.spectrum)

    def _fit_moments(self, data: Corpus) -> InitialFit:
        """The decomposition, after choosing alpha0, the word damping and the smoothing."""
        data = replace(data, smoothing=self.model.smoothing or SMOOTHING)
        if self.model.n_components > data.n_words:
            cause = (
                f"n_components={self.model.n_components} exceeds n_features={data.n_words} "
                "(lower n_components, or keep more words)"
            )
            return InitialFit(data, None, cause)
        if data.tokens[2] == 0:
            return InitialFit(data, None, "no document has 3 tokens (merge short documents)")
        # Only real rows choose alpha0, the damping and the smoothing, so pseudo-rows change none.
        stats, real = data.screening.stats, data.documents
        if stats.n_pseudo and stats.n_nonempty and data.rows_in_memory is None:
            real = data.screening.apply(data.rows.map(without_pseudo_documents))
            real = real.map(methodcaller("documents"))
        fit = self._fit_documents(data, real, None)
        for _ in range(_DAMPING_ROUNDS * self.model.robust):
            damping = fit.parameters and word_damping(fit.data, fit.parameters)
            if damping is None or (damping == fit.data.damping).all():
                break
            fit = self._fit_documents(replace(data, damping=damping), real, None)
        if fit.parameters and self.model.topic_word_prior == "auto" and stats.n_nonempty:
            fit = self._with_learned_smoothing(fit.data, fit.parameters)
        if fit.parameters and real is not data.documents:
            alpha0 = fit.parameters["doc_topic_prior"].sum()
            fit = self._fit_documents(fit.data, data.documents, alpha0)
        return fit._replace(parameters=fit.parameters and _sorted(data, fit.parameters))

    def _fit_likelihood(self, data: Corpus) -> Parameters:
        """EM from a random start: the fallback when the moments do not identify the topics."""
        size, alpha0 = self.model.n_components, self.model.alpha0
        noise = np.exp(keyed_noise(data.screening.column_keys + 1e-300, size)).T
        alpha0 = 1.0 if isinstance(alpha0, str) else alpha0
        found = topic_parameters(normalize(noise * data.mean), np.full(size, 1 / size), alpha0)
        # The smoothing is not learned here: while the topics are still alike, it would grow to its
        # cap.
        last, em_input = (
            Round(found, 0.0),
            replace(data, rows_in_memory=None, carried=None).em_input(),
        )
        for _ in self.track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            previous = found.components
            last = em_round(em_input, last, NO_PRIOR, data.smoothing)
            found = last.parameters
            if found.weights @ np.abs(found.components - previous).sum(axis=1) < _L1_TOLERANCE:
                break
        found = _sorted(data, found)
        candidate = partial(topic_parameters, found.components, found.weights)
        return candidate(self._choose_alpha0(data, candidate, None))

    def pseudo_rows(
        self, data: Corpus, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoDocuments:
        assert data.subspace is not None
        kernels()  # scoring will load numba anyway, so load it now to speed up the refreshes too
        subspace_with = partial(self._subspace, data, data.documents)
        model = self._resolved_model(data, plain["doc_topic_prior"].sum())
        return PseudoDocuments(
            model, data.subspace, subspace_with, plain, n_pseudo, data.tokens_per_row
        )

    def scale(self, data: Corpus, parameters: Parameters) -> Scale:
        return Scale(data.n_samples, data.tokens_per_row, data.mean)

    def em_step(self, data: Corpus, last: Round, prior: MStepPrior) -> Round:
        return em_round(data.em_input(), last, prior, self.model.smoothing)

    def starts(self, data: Corpus, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        if plain is None or prior.is_empty:
            return []
        prior_share = ratio(prior.masses, prior.masses + data.tokens[0] * plain.weights)
        with_targets = prior.replaced_by_targets(self.model.space, plain.components)
        topics = _reassign_displaced_topics(plain, with_targets, prior_share)
        moved = np.minimum(np.abs(topics - plain.components).sum(axis=1), 1)
        topics += 0.01 * moved[:, None] * (data.mean - topics)  # a target may lack words in use
        weights = normalize(plain.weights + moved * (1 / len(topics) - plain.weights))
        return [Start(topic_parameters(topics, weights, plain["doc_topic_prior"].sum()))]

    def postprocess(
        self, data: Corpus, before: Parameters | None, after: Round, prior: MStepPrior
    ) -> Parameters:
        if after.state is None:  # EM has not run: this is the result of the pseudo-data loop
            return (
                after.parameters
                if prior.is_empty
                else with_reestimated_weights(data, after.parameters, before)
            )
        found = after_em(data, before, after, self.model.smoothing is None)
        # transform applies no row mask, so the weights of a masked fit are estimated without it.
        return (
            found
            if prior.row_component_mask is None
            else with_reestimated_weights(data, found, None)
        )

    def describe(self, data: Corpus, answer: Round, names: Array | None) -> Description:
        parameters, removed, state = answer.parameters, data.removed, answer.state
        record = {"capped_tokens": removed.capped_tokens, "word_damping": data.damping}
        attributes = {
            "screening": removed.rows.as_attribute() | record,
            "topic_word_prior": data.smoothing if state is None else state.prior.smoothing,
        }
        found = removed.warnings(data.tokens[0]) + damping_warnings(data.damping, data.first, names)
        if data.has_moments:  # otherwise the failure of the moments has its own warning
            found += _unsupported_topic_warnings(data, parameters)
            found += data.screening.short_document_warnings * (state is None)
        return Description(
            parameters.replace(weights=_token_shares(data, parameters)), attributes, found
        )


# Fixed: the bounds of alpha0, from documents of one topic each to documents that mix all topics.
_ALPHA0_RANGE = (0.03, 30.0)
# Tuned on planted data: a smaller difference in log-likelihood per token is too small to trust.
_SCORE_TOLERANCE = 1e-3
# Tuned on the same data: above this alpha0, the likelihood is so biased that `choose_alpha0`
# prefers the value of least `misfit`, which is otherwise too noisy.
_LARGE_ALPHA0 = 2.0


def _minimum(loss: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """The alpha0 between ``low`` and ``high`` that minimises ``loss``, searched on a log scale."""

    def on_log_scale(log_alpha0: float) -> float:
        try:
            return loss(np.exp(log_alpha0))
        except NotIdentified:
            # too large an alpha0 leaves M2 with too few positive eigenvalues
            return 1e3 + log_alpha0

    best = minimize_scalar(on_log_scale, bounds=np.log([low, high]), options={"xatol": tolerance})
    return float(np.exp(best.x))


def misfit(subspace: TopicSubspace, size: int, alpha0: float) -> float:
    """The off-diagonal share of the whitened tensor's squared norm: zero if the model is right."""
    _, second, third = dirichlet_moments(subspace.sketch, subspace.basis, alpha0)
    decompose = Decomposer(subspace.basis, size)
    decompose.unscaled(second, third)
    rotated = tensor.transform(third, decompose._directions)
    return float(1 - np.sum(np.einsum("iii->i", rotated) ** 2) / np.sum(rotated**2))


def choose_alpha0(
    score: Callable[[float], float], misfit: Callable[[float], float] | None
) -> float:
    """The alpha0 of highest ``score``, or a nearby one of least ``misfit`` if that scores as well.

    The score (the likelihood) is reliable on any data, but biased, most of all when documents mix
    many topics. The misfit has no bias if the data follow the model, but is noisy, and means little
    if they do not.
    """
    likeliest = _minimum(lambda alpha0: -score(alpha0), *_ALPHA0_RANGE, 0.05)
    if misfit is None or likeliest < _LARGE_ALPHA0:
        return likeliest
    moved = _minimum(misfit, likeliest / 2, likeliest * 2, 0.005)
    return moved if score(moved) > score(likeliest) - _SCORE_TOLERANCE else likeliest
