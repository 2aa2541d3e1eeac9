"""Latent Dirichlet allocation as a `MomentModel`: its moments, likelihood and sampler."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import autograd.numpy as anp
import numpy as np
import scipy.sparse as sp
from autograd.tracer import getval

from ..._data.arguments import check_auto_or_real, check_flag
from ..._data.rows import LocalRows
from ..._linalg.arrays import SOFT_CLIP_WIDTH, Array, Sparse, normalize, row_dots, row_sums
from ..._linalg.autodiff import Linearized, with_pull_back
from ..._protocol.model import Decomposer, MomentModel
from ..._protocol.parameters import Parameters
from ..._protocol.spaces import SMOOTHING, Simplex
from .inference import log_likelihoods, topic_shares
from .moments import (
    Documents,
    TopicSketch,
    dense_sketch,
    dirichlet_moments,
    sketch_rows,
    topic_parameters,
)

# Fixed: a floor on the square root of a topic's weight, to avoid division by zero.
_SMALLEST_ROOT = 1e-4
# The extra parameters of a model that was fitted with text vectors; see `guided`.
VECTOR_PARAMETERS = ("centres", "vector_weights")


@dataclass(frozen=True)
class TopicModel(MomentModel):
    """Parameters: "components" (K, D), "weights" (K,) and "doc_topic_prior" (K,)."""

    alpha0: float | str = 1.0
    topic_word_prior: float | str | None = None
    robust: bool = True
    n_tokens: int = 50  # the length of a sampled document
    smoothing_weights: Array = 1.0  # (D,) multiplies the smoothing count of each word

    space = Simplex()
    accepts_sparse = True
    is_mixture = False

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

    def _merged(self, parts: Parameters) -> Parameters:
        """One topic: the weighted mean of ``parts``, with the sum of their document priors."""
        shared = Parameters({name: parts[name] for name in ("components", "weights")})
        prior = parts["doc_topic_prior"].sum(keepdims=True)
        of_vectors = {
            name: normalize(parts.weights)[None] @ parts[name]
            for name in VECTOR_PARAMETERS
            if name in parts
        }
        return super()._merged(shared).replace(doc_topic_prior=prior, **of_vectors)

    def row_weights(self, X: Array) -> Array:
        return row_sums(X)

    def moments(self, X: Array, weights: Array, basis: Array) -> Mapping[str, Array]:
        if sp.issparse(X):
            return sketch_rows(LocalRows([Documents(X, weights)]), basis)._asdict()
        return dense_sketch(X, weights, basis)._asdict()

    def recover(
        self, sums: Mapping[str, Array], basis: Array, decompose: Decomposer
    ) -> Mapping[str, Array]:
        sketch, size = TopicSketch(**sums), self.n_components
        alpha0 = 1.0 if isinstance(self.alpha0, str) else float(self.alpha0)
        mean, second, third = dirichlet_moments(sketch, basis, alpha0)
        # Each row is a topic times the square root of its weight, up to its sign.
        rows = decompose.unscaled(second, third)
        signed = anp.sum(rows, axis=1)
        roots = np.where(getval(signed) < 0, -1, 1) * anp.maximum(anp.abs(signed), _SMALLEST_ROOT)
        weights = roots**2 / anp.sum(roots**2)
        # The widths and the added counts both shrink as 1 / tokens, so that their bias vanishes.
        one_count = size / getval(sketch.tokens[0])
        widths = SOFT_CLIP_WIDTH**2 * one_count * mean + 1e-40
        topics = make_positive(rows * (1 / roots)[:, None], widths, weights, mean)
        added = (
            one_count
            * (self.smoothing or SMOOTHING)
            * self.smoothing_weights
            * np.ones(topics.shape[1])
        )
        return topic_parameters((topics + added) * (1 / (1 + added.sum())), weights, alpha0)

    def log_likelihood(self, params: Mapping[str, Array], X: Array) -> Array:
        return log_likelihoods(params, X)

    def posterior(self, params: Mapping[str, Array], X: Array) -> Array:
        return topic_shares(params, X)

    def sample(
        self, params: Mapping[str, Array], n_samples: int, random: np.random.RandomState
    ) -> tuple[Array, Array]:
        return draw_documents(params, n_samples, self.n_tokens, random)


def draw_documents(
    parameters: Mapping[str, Array], n_documents: int, n_tokens: int, random: np.random.RandomState
) -> tuple[Sparse, Array]:
    """Draw counts and topic shares. A document costs O(min(n_tokens, n_words))."""
    # Unlike that of RandomState, the Dirichlet of Generator stays finite under a tiny prior.
    generator = np.random.default_rng(random.randint(2**31 - 1))
    topics = parameters["components"]
    n_words = topics.shape[1]
    shares = generator.dirichlet(parameters["doc_topic_prior"], n_documents)
    if n_tokens >= n_words:
        return sp.csr_array(generator.multinomial(n_tokens, shares @ topics)), shares
    sizes = generator.multinomial(n_tokens, shares).T
    rows = np.concatenate([np.repeat(np.arange(n_documents), size) for size in sizes])
    words = np.concatenate(
        [
            generator.choice(n_words, s.sum(), p=topic)
            for s, topic in zip(sizes, topics, strict=True)
        ]
    )
    ones = np.ones(len(words), dtype=np.int64)
    return sp.csr_array((ones, (rows, words)), shape=(n_documents, n_words)), shares


@with_pull_back
def make_positive(raw: Array, widths: Array, weights: Array, mean: Array) -> Linearized:
    """Turn the rows of ``raw`` into distributions whose weighted average is about ``mean``.

    Clipping at zero would leave no gradient, so x becomes ``(x + sqrt(x**2 + widths)) / 2``. That
    adds mass to the noisiest words, so the columns are then rescaled to match ``mean``. Returns the
    topics and their vector-Jacobian product, ``pull_back``.
    """
    root = raw * raw
    root += widths
    np.sqrt(root, out=root)
    positive = raw + root
    sums = positive @ np.ones(len(mean))
    average = (weights / sums) @ positive + 1e-30
    factor = mean / average
    totals = (positive @ factor)[:, None]
    topics = positive * factor
    topics *= 1 / totals

    def pull_back(g: Array) -> tuple[Array, ...]:
        slope = g - row_dots(g, topics)
        slope *= 1 / totals
        by_factor = np.einsum("ij,ij->j", slope, positive)
        by_average = -by_factor * factor / average
        by_share = positive @ by_average
        slope *= factor
        by_row = np.column_stack([weights / sums, -by_share * weights / sums**2])
        slope += by_row @ np.array([by_average, np.ones(len(mean))])
        slope /= root
        by_width = np.full(len(slope), 0.5) @ slope
        slope *= positive
        return slope, by_width, by_share / sums, by_factor / average

    return topics, pull_back
