"""Latent Dirichlet allocation, bound to the rows of one fit."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from ...exceptions import IdentifiabilityWarning
from ..arrays import Array, normalize, ratio
from ..protocols import Estimate, NotIdentified, Track, untracked
from ..rows import JoinedRows, Rows, add
from .concentration import choose_alpha0
from .inference import expected_counts, scores_and_tokens
from .moments import SMOOTHING, Documents, Frame, check_rank, decompose_sketch, find_frame, misfit
from .pseudo import PseudoCounts, PseudoDocuments
from .screening import Screening, tamed_block, tamed_documents, without_pseudo_documents

_LIKELIHOOD_ROUNDS = 200
# A topic with less than this share of an even split is dead.
_DEAD_SHARE = 0.01
_SLIVER_SHARE = 0.1
_CLEAR_GAIN = 0.025  # nats a token
_SAME_DIRECTION = 0.98  # a cosine


def _estimate(topics: Array, weights: Array, alpha0: float) -> Estimate:
    estimate = Estimate(np.ascontiguousarray(topics), weights, alpha0 * weights)
    return estimate.take(estimate.heaviest_first())


class TopicModel:
    """Implements `protocols.Model`.

    The likelihood reads ``rows``. The moments read them too, unless a stream passes its own
    ``documents``; its ``rows`` are then a sample that holds the share ``coverage`` of the data.
    """

    kind = "topics"

    def __init__(
        self,
        rows: Rows,
        screening: Screening,
        n_topics: int,
        alpha0: float | str,
        track: Track,
        documents: Rows | None = None,
        coverage: float = 1.0,
    ) -> None:
        self.rows, self.screening, self._track = rows, screening, track
        self._n_topics, self._alpha0, self._coverage = n_topics, alpha0, coverage
        self.documents = documents or rows.map(partial(tamed_documents, screening.limits))
        self.n_samples = screening.census.n_rows
        self.notes = list(screening.notes)
        self._n_words = len(screening.limits.frequencies)
        self._damping = np.ones(self._n_words)
        self._tokens, self._first = self.documents.sum(methodcaller("totals"))
        self.frame: Frame | None = None
        self.spectrum = np.empty(0)

    @cached_property
    def _blocks(self) -> Rows:
        return self.rows.map(partial(tamed_block, self.screening.limits))

    @cached_property
    def _mean(self) -> Array:
        return normalize(self._first + SMOOTHING)

    @property
    def _tokens_per_row(self) -> float:
        return float(self._tokens[0] / self.n_samples)

    def _find_frame(
        self, documents: Rows, pseudo: Documents | None = None, track: Track = untracked
    ) -> Frame:
        totals = self._tokens, self._first
        if documents is not self.documents:
            totals = documents.sum(methodcaller("totals"))
        if pseudo is not None:
            documents, totals = JoinedRows(documents, pseudo), add(totals, pseudo.totals())
        order = self.screening.column_order
        return find_frame(documents, totals, self._n_topics, order, self._damping, track)

    def _scores(self, estimates: list[Estimate], blocks: Rows | None = None) -> Array:
        """The real rows' log-likelihood per token under each estimate, in one pass."""
        return ratio(*(blocks or self._blocks).sum(partial(scores_and_tokens, estimates)))

    def _choose_alpha0(self, candidate: Callable[[float], Estimate], frame: Frame | None) -> float:
        if not isinstance(self._alpha0, str):
            return self._alpha0
        blocks = self._blocks.map(without_pseudo_documents)
        # With two topics, the misfit has too few terms to single a value out.
        exact = partial(misfit, frame) if frame and self._n_topics > 2 else None
        return choose_alpha0(
            lambda alpha0: self._scores([candidate(alpha0)], blocks)[0], exact, self.n_samples
        )

    def _decompose(self, frame: Frame, alpha0: float) -> Estimate:
        check_rank(frame, alpha0)
        return _estimate(*decompose_sketch(frame.sketch, frame.basis, alpha0)[:2], alpha0)

    def fit_moments(self) -> Estimate:
        if self._n_topics > self._n_words:
            raise NotIdentified(
                f"n_components={self._n_topics} exceeds n_features={self._n_words} "
                "(lower n_components, or keep more words)"
            )
        if self._tokens[2] == 0:
            raise NotIdentified("no document has 3 tokens (merge short documents)")
        # Only real rows choose alpha0 and the damping, so pseudo-rows change neither.
        census, real = self.screening.census, self.documents
        if census.n_endless and census.n_filled:
            real = self.rows.map(without_pseudo_documents)
            real = real.map(partial(tamed_documents, self.screening.limits))
        estimate = self._fit_documents(real)
        if self._damp_slivers(estimate):
            estimate = self._fit_documents(real)
        if real is self.documents:
            return estimate
        self.frame = self._find_frame(self.documents)
        return self._decompose(self.frame, estimate.dispersions.sum())

    def _fit_documents(self, documents: Rows) -> Estimate:
        self.frame = self._find_frame(documents, track=self._track)
        self.spectrum = self.frame.eigenvalues
        decompose = partial(self._decompose, self.frame)
        return decompose(self._choose_alpha0(decompose, self.frame))

    def _damp_slivers(self, estimate: Estimate) -> bool:
        """Turn the basis away from tiny topics, if other directions are waiting. True if it did.

        A signature or an encoded attachment is so unlike all else that a few copies outrank a
        broad theme. A rare topic of a model that fits has no such rival, and stays.
        """
        assert self.frame is not None
        size, eigenvalues = self._n_topics, self.frame.eigenvalues
        slivers = estimate.weights * size < _SLIVER_SHARE
        noise = max(-eigenvalues[-1], 0)
        rival = eigenvalues[size] if len(eigenvalues) > size else 0.0
        if not slivers.any() or rival <= max(0.7 * eigenvalues[size - 1], noise):
            return False
        owned = estimate.weights[slivers] @ estimate.components[slivers]
        share = owned / (estimate.weights @ estimate.components)
        self._damping = np.maximum(1 - 1.5 * share, 0.1)
        return True

    def fit_likelihood(self) -> Estimate:
        alpha0 = 1.0 if isinstance(self._alpha0, str) else self._alpha0
        noise = np.empty((self._n_topics, self._n_words))
        noise[:, self.screening.column_order] = np.random.RandomState(0).gamma(2, size=noise.shape)
        weights = np.full(self._n_topics, 1 / self._n_topics)
        estimate, state = Estimate(normalize(noise * self._mean), weights, alpha0 * weights), None
        for _ in self._track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            previous = estimate.components
            estimate, state = self.likelihood_step(estimate, state)
            if estimate.weights @ np.abs(estimate.components - previous).sum(axis=1) < 3e-4:
                break
        candidate = partial(_estimate, estimate.components, estimate.weights)
        return candidate(self._choose_alpha0(candidate, None))

    def pseudo_rows(
        self, plain: Estimate, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoDocuments:
        assert self.frame is not None
        frame_with = partial(self._find_frame, self.documents)
        return PseudoDocuments(self.frame, frame_with, plain, n_pseudo, self._tokens_per_row)

    def calibrate(self, estimate: Estimate) -> Estimate:
        return estimate

    def unit(self, gradient: Array, estimate: Estimate, n_pseudo: float) -> float:
        topics = estimate.components
        centred = gradient - np.sum(topics * gradient, axis=1, keepdims=True)
        spreads = np.sqrt(np.sum(topics * centred**2, axis=1))
        if not spreads.max() > 1e-10 * np.sqrt(np.sum(topics * gradient**2, axis=1)).max():
            return np.inf
        spread = np.sqrt(np.mean(spreads[spreads > 1e-10 * spreads.max()] ** 2))
        n_tokens = self._tokens_per_row * (self.n_samples + n_pseudo)
        return float(n_tokens / (self._n_topics * spread))

    def damage(self, plain: Estimate, estimate: Estimate) -> float:
        before, after = self._scores([plain, estimate])
        one_topic = self._first @ np.log(self._mean) / self._first.sum()
        # The plain fit owes this much of its likelihood to overfitting.
        flattered = self._n_topics * np.count_nonzero(self._first) / self._tokens[0] / 2
        return float((before - after) / (max(0.5 * (before - one_topic), 0.25) + flattered))

    def lost_component(self, plain: Estimate, components: Array) -> bool:
        # Sharpening a topic keeps its direction from the corpus; shrinking to a word does not.
        scale = (self._mean + 1 / self._n_words) ** -0.5
        centre = self._mean * (self._n_topics > 1)
        before, after = (plain.components - centre) * scale, (components - centre) * scale
        lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
        turned = np.sum(before * after, axis=1) < _SAME_DIRECTION * lengths
        return bool((turned & (components.max(axis=1) > 1.3 * plain.components.max(axis=1))).any())

    def likelihood_step(self, estimate: Estimate, state: Any) -> tuple[Estimate, Any]:
        own_share, assigned = state or (np.zeros(self._n_topics), None)
        step = partial(expected_counts, estimate, own_share)
        counts, assigned = self._blocks.sweep(step, assigned)
        junk = np.flatnonzero(self._damping < 0.5)  # or a sliver's words would head some topic
        counts[junk] *= self._damping[junk, None]
        tokens = np.ones(self._n_words) @ counts
        totals = tokens + SMOOTHING * self._n_words
        weights = normalize(tokens + 1)
        topics = ((counts + SMOOTHING) / totals).T
        return Estimate(topics, weights, estimate.dispersions.sum() * weights), (
            1 / totals,
            assigned,
        )

    def pseudo_counts(self, estimate: Estimate, n_pseudo: float) -> PseudoCounts:
        return PseudoCounts(estimate, self._tokens[0], n_pseudo * self._tokens_per_row)

    def second_start(self) -> Estimate | None:
        return None  # a random start takes hundreds of rounds

    def log_likelihood(self, estimate: Estimate) -> float:
        return float(self._scores([estimate])[0] * self._tokens[0])

    def temper(self, start: Estimate, refined: Estimate, credit: float) -> Estimate:
        """Move from the moments' answer only as far as the likelihood rises.

        The E-step is approximate, and its bias does not shrink with data. Where the model is
        right and the rows are many, the moments are the better estimate.
        """
        first, last = self._scores([start, refined])
        if last - first > _CLEAR_GAIN:
            return start.toward(refined, self._coverage)
        (middle,) = self._scores([start.toward(refined, 0.5)])
        bend = 2 * (2 * middle - first - last)
        slope = last - first + bend + credit / self._tokens[0]
        share = np.clip(slope / (2 * bend), 0, 1) if bend > 0 else float(slope > bend)
        return start.toward(refined, self._coverage * share)

    def review(self, estimate: Estimate) -> None:
        if any(isinstance(note, IdentifiabilityWarning) for note in self.notes):
            return
        dead = np.flatnonzero(estimate.weights * self._n_topics < _DEAD_SHARE).tolist()
        supported = self._n_topics
        if self.frame is not None:
            # Sampling noise spreads eigenvalues both ways, and only noise makes them negative.
            values = self.frame.eigenvalues
            supported = int(np.sum(values > -values[-1]))
        causes = [f"topics {dead} are dead (they hold almost no tokens)"] if dead else []
        if supported < self._n_topics:
            causes.append(f"only {max(supported, 1)} stand out from the sampling noise")
        if causes:
            self.notes.append(
                IdentifiabilityWarning(
                    f"The data support fewer than n_components={self._n_topics} topics: "
                    f"{', and '.join(causes)}. Lower n_components, add documents, or weaken "
                    "any regularizer."
                )
            )
