"""Sketched moments of documents, and the map from them to topics.

The moments are those of Anandkumar et al. (2012): means over pairs and triples of distinct token
positions. A document takes part in each order that it is long enough for.
"""

from __future__ import annotations

from operator import methodcaller
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
import scipy.sparse as sp

from ..._core import tensor
from ..._core.arrays import Array, ratio, row_sums
from ..._core.basis import keyed_noise, leading_spectrum
from ..._core.parameters import NotIdentified, Parameters
from ..._core.progress import Track, untracked
from ..._core.rows import Rows
from ..._core.traced import product
from .kernels import numba_is_running
from .positive import make_positive
from .tiles import Tiled, cut

# Tuned on the benchmark corpora: the counts added to every word of every topic, by default.
SMOOTHING = 0.05
# Tuned on planted data and bbc_news: the width of the smooth positive part, in standard errors.
_SOFTNESS = 0.25
# Fixed: the least root of a weight, which keeps a dead topic finite.
_SMALLEST_MASS = 1e-4
# Fixed, to bound memory: the numbers in one product over very many, mostly empty columns.
_WIDE_BLOCK = 1 << 24


def topic_parameters(topics: Array, weights: Array, alpha0: float) -> Parameters:
    return Parameters(
        {"components": topics, "weights": weights, "doc_topic_prior": alpha0 * weights}
    )


class Sketch(NamedTuple):
    """Sums over documents in a basis ``B``. They add over blocks, pseudo-rows and workers."""

    tokens: Array  # (3,) the weight behind each order
    first: Array  # (D,)
    second: Array  # (D, K) E2 B
    third: Array  # (K, K, K) E3(B, B, B)


class Documents:
    """A block of counts, each row standing for ``tokens`` tokens."""

    def __init__(self, counts: Array, tokens: Array) -> None:
        length = row_sums(counts)
        # Products visit one side in order and the other at random: let that be the smaller one.
        wide = sp.issparse(counts) and counts.shape[0] < counts.shape[1]
        if sp.issparse(counts) and numba_is_running():
            self._counts = Tiled(cut(counts), counts.shape)
        else:
            self._counts = counts.tocsc() if wide else counts
        shares = tokens * np.array([length > 0, length >= 2, length >= 3])
        arrangements = np.cumprod([length, length - 1, length - 2], axis=0)
        self._weights = ratio(shares, arrangements)
        self._tokens = shares.sum(axis=1)
        self._diagonals = (self._counts.T @ self._weights.T).T

    def totals(self) -> tuple[Array, Array]:
        return self._tokens, self._diagonals[0]

    def second(self, basis: Array) -> Array:
        return self._pull(self._counts @ basis, basis, 1, 1.0)

    def sketch(self, basis: Array) -> tuple[Sketch, Array]:
        """The sketch, and the term for repeated positions that `sketch_rows` removes from it."""
        projected = self._counts @ basis
        second = self._pull(projected, basis, 1, 1.0)
        third = tensor.cube_sum(projected, self._weights[2])
        return Sketch(*self.totals(), second, third), self._pull(projected, basis, 2, 2 / 3)

    def _pull(self, projected: Array, basis: Array, order: int, own: float) -> Array:
        total = self._counts.T @ (self._weights[order][:, None] * projected)
        total -= (own * self._diagonals[order])[:, None] * basis
        return total


def sketch_rows(rows: Rows, basis: Array) -> Sketch:
    sketch, repeats = rows.sum(methodcaller("sketch", basis))
    if repeats is None:  # only a stream's summary, which has none
        return sketch
    # The one D x K^3 product is done once, after the sum, and not for every block.
    return sketch._replace(third=sketch.third - tensor.paired_sum(basis, repeats))


def sketch_distributions(words: Array, tokens: Array, basis: Array) -> Sketch:
    """The sketch of infinitely long documents with word distributions ``words``. Differentiable."""
    projected = product(words, basis)
    return Sketch(
        np.full(3, tokens.sum()),
        anp.dot(tokens, words),
        product(words.T, tokens[:, None] * projected),
        tensor.cube_sum(projected, tokens),
    )


class Subspace(NamedTuple):
    """The leading eigenspace of the second moment, after scaling words by ``scale``."""

    scale: Array  # (D,)
    basis: Array  # (D, K)
    eigenvalues: Array
    sketch: Sketch


def find_subspace(
    rows: Rows,
    totals: tuple[Array, Array],
    rank: int,
    keys: Array,
    ridge: float,
    damping: Array = 1.0,
    track: Track = untracked,
) -> Subspace:
    """``keys`` describe the columns, and ``ridge`` is added to their frequencies."""
    tokens, first = totals
    mean = ratio(first, tokens[0])
    scale = damping / np.sqrt(mean + ridge)
    # Empty columns would only dilute the iteration.
    n_used = np.count_nonzero(first)
    used: Any = np.flatnonzero(first) if rank <= n_used < len(first) else slice(None)
    scales = scale[used, None]

    def widened(block: Array) -> Array:
        if len(block) == len(first):
            return scales * block
        wide = np.zeros((len(first), block.shape[1]))
        wide[used] = scales * block
        return wide

    def multiply(block: Array) -> Array:
        image = rows.sum(methodcaller("second", widened(block)))[used]
        image *= ratio(scales, tokens[1])
        return image

    def whole() -> Array:
        identity = np.eye(len(scales))
        parts = np.array_split(identity, -(-len(first) * len(scales) // _WIDE_BLOCK), axis=1)
        return np.hstack([multiply(part) for part in parts])

    def start(width: int) -> Array:
        # One token can change a rare word's key a lot, so such words have little say.
        return (
            keyed_noise(keys[used] + 1e-300, width) * ((mean / (mean + 2 * ridge)) ** 2)[used, None]
        )

    eigenvalues, vectors = leading_spectrum(multiply, len(scales), rank, start, track, whole)
    basis = widened(vectors)
    return Subspace(scale, basis, eigenvalues, sketch_rows(rows, basis))


def _second_in_basis(sketch: Sketch, basis: Array) -> tuple[Array, Array]:
    mean = anp.dot(sketch.first, basis) / sketch.tokens[0]
    return mean, product(basis.T, sketch.second) / sketch.tokens[1]


def check_rank(subspace: Subspace, alpha0: float) -> None:
    """Raise `NotIdentified` unless the second moment can be whitened."""
    mean, raw = _second_in_basis(subspace.sketch, subspace.basis)
    values = np.linalg.eigvalsh(raw - alpha0 / (alpha0 + 1) * np.outer(mean, mean))
    rank = int(np.sum(values > tensor.RANK_TOLERANCE * abs(subspace.eigenvalues).max()))
    if rank < len(values):
        raise NotIdentified(
            f"the second moment has rank {rank}, so the data support fewer than "
            f"n_components={len(values)} topics (lower n_components, or add documents)"
        )


def whiten(sketch: Sketch, basis: Array, alpha0: float) -> tuple[Array, Array]:
    """The whitening matrix, within the basis, and the whitened third moment."""
    mean, raw = _second_in_basis(sketch, basis)
    whitener = tensor.inverse_sqrt(raw - alpha0 / (alpha0 + 1) * anp.outer(mean, mean))
    shift = raw - 2 * alpha0 / (3 * (alpha0 + 1)) * anp.outer(mean, mean)
    third = sketch.third / sketch.tokens[2] - tensor.arrangements(
        shift, alpha0 / (alpha0 + 2) * mean
    )
    return whitener, tensor.transform(third, whitener)


def misfit(subspace: Subspace, alpha0: float) -> float:
    """The share of the whitened tensor that no K topics explain: zero, if the model is right."""
    check_rank(subspace, alpha0)
    whitened = whiten(subspace.sketch, subspace.basis, alpha0)[1]
    turned = tensor.transform(whitened, tensor.decompose(whitened, tensor.search(whitened)))
    return float(1 - np.sum(np.einsum("iii->i", turned) ** 2) / np.sum(turned**2))


def recover(
    sketch: Sketch, basis: Array, directions: Array, alpha0: float, smoothing: Array
) -> tuple[Array, Array]:
    """Topics and their weights, given the whitener times the tensor's eigenvectors."""
    n_tokens, n_topics = sketch.tokens[0], directions.shape[1]
    mean = sketch.first / n_tokens
    shift = alpha0 / (alpha0 + 1) * anp.dot(anp.dot(mean, basis), directions)
    # Row k of M2 B Q V is topic k times the root of its weight, up to sign.
    mass = (
        anp.dot(anp.dot(np.ones(len(basis)), sketch.second), directions) / sketch.tokens[1] - shift
    )
    mass = np.where(mass < 0, -1, 1) * anp.maximum(anp.abs(mass), _SMALLEST_MASS)
    topics = product((directions / (mass * sketch.tokens[1])).T, sketch.second.T)
    topics = topics - product((shift / mass)[:, None], anp.reshape(mean, (1, -1)))
    weights = mass**2 / anp.sum(mass**2)
    # Both the width and the added counts shrink as data grow, or the error would stall.
    topics = make_positive(topics, _SOFTNESS**2 * n_topics / n_tokens * mean + 1e-40, weights, mean)
    added = np.broadcast_to(smoothing * n_topics / n_tokens, len(basis))
    return (topics + added) * (1 / (1 + added.sum())), weights


def decompose_sketch(
    sketch: Sketch,
    basis: Array,
    alpha0: float,
    start: Array | None = None,
    smoothing: Array = SMOOTHING,
) -> tuple[Array, Array, Array]:
    """Topics, weights and the tensor's eigenvectors. Differentiable, given a ``start``."""
    whitener, whitened = whiten(sketch, basis, alpha0)
    rotation = tensor.decompose(whitened, tensor.search(whitened) if start is None else start)
    return *recover(sketch, basis, anp.dot(whitener, rotation), alpha0, smoothing), rotation
