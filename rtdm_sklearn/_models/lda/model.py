"""Latent Dirichlet allocation in the terms of the public protocol."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, row_sums
from ..._core.decomposer import Decomposer
from ..._core.model import MomentModel
from ..._core.progress import Track
from ..._core.rows import LocalRows
from ..._core.spaces import Simplex
from ..._input.arguments import check_auto_or_real, check_flag
from .inference import log_likelihoods, topic_shares
from .moments import SMOOTHING, Documents, Sketch, sketch_rows, topic_parameters
from .recovery import decompose_sketch
from .sampling import draw_documents
from .solver import TopicSolver


@dataclass(frozen=True)
class TopicModel(MomentModel):
    """Parameters: "components" (K, D), "weights" (K,) and "doc_topic_prior" (K,)."""

    alpha0: float | str = 1.0
    topic_word_prior: float | str | None = None
    robust: bool = True
    n_tokens: int = 50  # the length of a sampled document

    space = Simplex()
    accepts_sparse = True

    def check_settings(self) -> None:
        check_flag(self.robust, "robust")
        check_auto_or_real(self.alpha0, "alpha0", positive=True)
        if self.topic_word_prior is not None:
            check_auto_or_real(self.topic_word_prior, "topic_word_prior", positive=True)

    @property
    def smoothing(self) -> float | None:
        """The counts added to each word of each topic, if the user has set them."""
        prior = self.topic_word_prior
        return None if prior is None or isinstance(prior, str) else float(prior)

    def row_weights(self, X: Array) -> Array:
        return row_sums(X)

    def moments(self, X: Array, weights: Array, basis: Array) -> Mapping[str, Array]:
        # Never traced: the solver's own pseudo-documents need no terms for repeated positions.
        return sketch_rows(LocalRows([Documents(sp.csr_array(X), weights)]), basis)._asdict()

    def recover(
        self, sums: Mapping[str, Array], basis: Array, decompose: Decomposer | None = None
    ) -> Mapping[str, Array]:
        # The basis has just K columns, so the decomposition needs no leading eigenspace.
        alpha0, smoothing = float(self.alpha0), self.smoothing or SMOOTHING
        topics, weights, _ = decompose_sketch(Sketch(**sums), basis, alpha0, smoothing=smoothing)
        return topic_parameters(topics, weights, alpha0)

    def log_likelihood(self, params: Mapping[str, Array], X: Array) -> Array:
        return log_likelihoods(params, X)

    def posterior(self, params: Mapping[str, Array], X: Array) -> Array:
        return topic_shares(params, X)

    def sample(
        self, params: Mapping[str, Array], n_samples: int, random: np.random.RandomState
    ) -> tuple[Array, Array]:
        return draw_documents(params, n_samples, self.n_tokens, random)

    def _solver(self, track: Track) -> TopicSolver:
        return TopicSolver(self, track)
