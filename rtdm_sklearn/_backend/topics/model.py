"""Latent Dirichlet allocation, bound to the rows of one fit."""

from __future__ import annotations

from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from ...exceptions import IdentifiabilityWarning
from ..arrays import Array, normalize
from ..protocols import Estimate, NotIdentified, Track
from ..rows import Rows
from .inference import expected_counts, score_and_tokens
from .moments import SMOOTHING, Frame, check_rank, decompose_sketch, find_frame
from .pseudo import PseudoCounts, PseudoDocuments
from .screening import Screening, tamed_block, tamed_documents, without_pseudo_documents

_ALPHA0_RANGE = (0.03, 30.0)
_LIKELIHOOD_ROUNDS = 200
# A topic with less than this share of an even split is dead.
_DEAD_SHARE = 0.01
_SAME_DIRECTION = 0.93  # a cosine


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
        self._tokens, self._first = self.documents.sum(methodcaller("totals"))
        self.frame: Frame | None = None
        self._scores: dict[bytes, float] = {}

    @cached_property
    def _blocks(self) -> Rows:
        return self.rows.map(partial(tamed_block, self.screening.limits))

    @cached_property
    def _mean(self) -> Array:
        return normalize(self._first + SMOOTHING)

    @property
    def _tokens_per_row(self) -> float:
        return float(self._tokens[0] / self.n_samples)

    def _find_frame(self, documents: Rows) -> Frame:
        return find_frame(documents, self._n_topics, self.screening.column_order)

    def _score(self, estimate: Estimate, blocks: Rows | None = None) -> float:
        """The real rows' log-likelihood per token."""
        total, n_tokens = (blocks or self._blocks).sum(partial(score_and_tokens, estimate))
        return float(total / n_tokens) if n_tokens else 0.0

    def _best_alpha0(self, candidate: Any) -> float:
        blocks = self._blocks.map(without_pseudo_documents)

        def loss(log_alpha0: float) -> float:
            try:
                return -self._score(candidate(np.exp(log_alpha0)), blocks)
            except NotIdentified:
                return 1e3 + log_alpha0  # too large an alpha0 leaves nothing to whiten

        best = minimize_scalar(loss, bounds=np.log(_ALPHA0_RANGE), options={"xatol": 0.03})
        return float(np.exp(best.x))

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
        order = self.screening.column_order
        self.frame = frame = find_frame(self.documents, self._n_topics, order, self._track)
        if not isinstance(self._alpha0, str):
            return self._decompose(frame, self._alpha0)
        # Only real rows choose alpha0, so that it is the same with and without pseudo-rows.
        census = self.screening.census
        if census.n_endless and census.n_filled:
            real = self.rows.map(without_pseudo_documents)
            frame = self._find_frame(real.map(partial(tamed_documents, self.screening.limits)))
        return self._decompose(self.frame, self._best_alpha0(partial(self._decompose, frame)))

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
        return candidate(self._best_alpha0(candidate) if isinstance(self._alpha0, str) else alpha0)

    def pseudo_rows(
        self, plain: Estimate, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoDocuments:
        assert self.frame is not None
        return PseudoDocuments(
            self.documents, self.frame, self._find_frame, plain, n_pseudo, self._tokens_per_row
        )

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
        key = plain.components.tobytes()
        if key not in self._scores:
            self._scores = {key: self._score(plain)}
        score = self._scores[key]
        one_topic = self._first @ np.log(self._mean) / self._first.sum()
        return float((score - self._score(estimate)) / max(0.5 * (score - one_topic), 0.25))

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

    def temper(self, start: Estimate, refined: Estimate) -> Estimate:
        """Move from the moments' answer no further than their own error explains.

        The E-step is approximate, and its bias does not shrink with data. Where the model is
        right and the rows are many, the moments are the better estimate; on real text, what no
        K topics explain makes their error large, and the refinement stands whole.
        """
        assert self.frame is not None
        share = self._coverage * min(
            1.0, self._moment_error(start) / self._distance(start, refined)
        )
        return Estimate(*(a + share * (b - a) for a, b in zip(start, refined, strict=True)))

    def _distance(self, first: Estimate, second: Estimate) -> float:
        assert self.frame is not None
        gaps = (first.components - second.components) ** 2 @ self.frame.scale**2
        return float(first.weights @ gaps) + 1e-300

    def _moment_error(self, estimate: Estimate) -> float:
        """The expected `_distance` of the plain fit from the best K topics."""
        assert self.frame is not None
        scale, basis, values, _ = self.frame
        kept, alpha0 = values[: self._n_topics], estimate.dispersions.sum()
        own = (self._mean @ basis**2) / (self._tokens_per_row * kept)
        sampling = self._mean @ scale**2 / self._tokens[0] * np.sum(1 + own)
        unexplained = 0.0
        if len(values) > self._n_topics:
            unexplained = max(values[self._n_topics] - 1.5 * abs(values[-1]), 0)
        return float((alpha0 + 1) * (0.5 * sampling + unexplained**2 * np.sum(1 / kept)))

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
                    f"{', and '.join(causes)}. Lower n_components, or add documents."
                )
            )
