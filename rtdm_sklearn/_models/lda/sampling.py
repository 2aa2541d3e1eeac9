"""Documents drawn from a topic model."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, Sparse


def draw_documents(
    parameters: Mapping[str, Array], n_documents: int, n_tokens: int, random: np.random.RandomState
) -> tuple[Sparse, Array]:
    """Counts and topic shares, in time that follows the smaller of tokens and words."""
    # The newer generator's Dirichlet stays finite under a tiny prior.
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
