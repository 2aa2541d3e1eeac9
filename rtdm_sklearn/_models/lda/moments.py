"""The moments of documents, projected onto a basis of the leading eigenvectors (a "sketch").

The moments are those of Anandkumar et al. (2012): means over pairs and triples of distinct token
positions. A document needs two tokens to enter the second moment, and three to enter the third.
"""

from __future__ import annotations

from operator import methodcaller
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
import scipy.sparse as sp
from autograd.tracer import getval

from ..._data.rows import Rows
from ..._linalg import tensor
from ..._linalg.arrays import Array, chunks, ratio, row_sums
from ..._linalg.autodiff import product
from ..._linalg.eigensolver import keyed_noise, leading_spectrum
from ..._protocol.parameters import Parameters
from ..._protocol.spaces import PSEUDO_LENGTH
from ..._utils.progress import Track, untracked
from .kernels import Tiled, cut, numba_is_running

# Fixed, to bound memory: the most elements in one temporary array when `word_spectrum` forms the
# whole second moment. Such an array has a row for every word, used or not.
_WIDE_BLOCK = 1 << 24


def topic_parameters(topics: Array, weights: Array, alpha0: float) -> Parameters:
    return Parameters(
        {"components": topics, "weights": weights, "doc_topic_prior": alpha0 * weights}
    )


class TopicSketch(NamedTuple):
    """Sums over documents in a basis ``B``. They add over blocks, pseudo-rows and workers."""

    tokens: Array  # (3,) the total weight of the documents in the first, second and third moment
    first: Array  # (D,)
    second: Array  # (D, K) E2 B
    third: Array  # (K, K, K) E3(B, B, B)


class Documents:
    """A block of counts, prepared for the moments, in which the rows weigh ``tokens`` (N,)."""

    def __init__(self, counts: Array, tokens: Array) -> None:
        length = row_sums(counts)
        # A sparse product reads one axis in order and the other at random. The format is chosen so
        # that the random access is along the shorter axis.
        wide = sp.issparse(counts) and counts.shape[0] < counts.shape[1]
        if sp.issparse(counts) and numba_is_running():
            self._counts = Tiled(cut(counts), counts.shape)
        else:
            self._counts = counts.tocsc() if wide else counts
        shares = tokens * np.array([length > 0, length >= 2, length >= 3])
        symmetric_outer = np.cumprod([length, length - 1, length - 2], axis=0)
        self._weights = ratio(shares, symmetric_outer)
        self._tokens = shares.sum(axis=1)
        self._diagonals = (self._counts.T @ self._weights.T).T

    def totals(self) -> tuple[Array, Array]:
        return self._tokens, self._diagonals[0]

    def second(self, basis: Array) -> Array:
        return self._pair_sum(self._counts @ basis, basis, 1, 1.0)

    def sketch(self, basis: Array) -> tuple[TopicSketch, Array]:
        """The sketch, and the correction for repeated positions that `sketch_rows` applies."""
        projected = self._counts @ basis
        second = self._pair_sum(projected, basis, 1, 1.0)
        third = tensor.cube_sum(projected, self._weights[2])
        return TopicSketch(*self.totals(), second, third), self._pair_sum(
            projected, basis, 2, 2 / 3
        )

    def _pair_sum(self, projected: Array, basis: Array, order: int, diagonal: float) -> Array:
        """The sum of ``w (c c' - diagonal * diag(c)) @ basis`` over rows c of weight w[order]."""
        total = self._counts.T @ (self._weights[order][:, None] * projected)
        repeats = diagonal * self._diagonals[order][:, None]
        for part in chunks(*basis.shape):  # no temporary as large as the basis
            total[part] -= repeats[part] * basis[part]
        return total


def sketch_rows(rows: Rows, basis: Array) -> TopicSketch:
    sketch, repeats = rows.sum(methodcaller("sketch", basis))
    if repeats is None:  # the only block is a stream's summary, which needs no correction
        return sketch
    # The one D x K^3 product is done once, after the sum, and not for every block.
    return sketch._replace(third=sketch.third - tensor.paired_sum(basis, repeats))


def dense_sketch(counts: Array, tokens: Array, basis: Array) -> TopicSketch:
    """The sketch of a few dense rows, in a form that autograd can trace."""
    length = anp.sum(counts, axis=1)
    sizes = getval(length)
    is_pseudo = (sizes > PSEUDO_LENGTH / 2).all()  # then repeated positions are negligible
    shares, weights, draws = tokens * np.array([sizes > 0, sizes >= 2, sizes >= 3]), [], 1.0
    for order, share in enumerate(shares):
        draws = draws * anp.where(share > 0, length - order, 1.0)
        weights.append(share / draws)
    projected = product(counts, basis)
    second = product(counts.T, weights[1][:, None] * projected)
    third = tensor.cube_sum(projected, weights[2])
    if not is_pseudo:
        second = second - anp.dot(weights[1], counts)[:, None] * basis
        repeats = product(counts.T, weights[2][:, None] * projected)
        repeats = repeats - 2 / 3 * anp.dot(weights[2], counts)[:, None] * basis
        third = third - tensor.sum_axis_placements(tensor.outer_sum(basis, basis, repeats))
    return TopicSketch(shares.sum(axis=1), anp.dot(weights[0], counts), second, third)


def dirichlet_moments(sketch: TopicSketch, basis: Array, alpha0: float) -> tuple[Array, ...]:
    """The mean, ``M2 @ basis`` and ``M3(basis, basis, basis)``, up to constant factors."""
    tokens, share = getval(sketch.tokens), alpha0 / (alpha0 + 1)
    mean, second = sketch.first * (1 / tokens[0]), sketch.second * (1 / tokens[1])
    centre = anp.dot(mean, basis)
    shift = product(basis.T, second) - 2 / 3 * share * centre[:, None] * centre
    third = sketch.third * (1 / tokens[2]) - tensor.symmetric_outer(
        shift, alpha0 / (alpha0 + 2) * centre
    )
    return mean, second - product(mean[:, None], share * centre[None]), third


class TopicSubspace(NamedTuple):
    """The leading eigenspace of the second moment, after scaling words by ``scale``."""

    scale: Array  # (D,)
    basis: Array  # (D, K)
    eigenvalues: Array
    sketch: TopicSketch


def word_spectrum(
    rows: Rows,
    totals: tuple[Array, Array],
    rank: int,
    keys: Array,
    ridge: float,
    damping: Array = 1.0,
    track: Track = untracked,
) -> tuple[Array, Array, Array]:
    """The eigenvalues, basis and scale of a `TopicSubspace`.

    Each word is scaled by ``damping / sqrt(frequency + ridge)``, which evens out the noise of
    common and rare words. ``keys`` (D,) seed the eigensolver's start; see `keyed_noise`.
    """
    tokens, first = totals
    mean = ratio(first, tokens[0])
    scale = damping / np.sqrt(mean + ridge)
    # Empty columns hold no information, so the eigensolver runs without them.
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

    def dense_matrix() -> Array:
        identity = np.eye(len(scales))
        parts = np.array_split(identity, -(-len(first) * len(scales) // _WIDE_BLOCK), axis=1)
        return np.hstack([multiply(part) for part in parts])

    def start(width: int) -> Array:
        # One token can change a rare word's key a lot, so rare words get small starting values.
        return (
            keyed_noise(keys[used] + 1e-300, width) * ((mean / (mean + 2 * ridge)) ** 2)[used, None]
        )

    eigenvalues, vectors = leading_spectrum(multiply, len(scales), rank, start, track, dense_matrix)
    return eigenvalues, widened(vectors), scale


def find_subspace(rows: Rows, *arguments: Any) -> TopicSubspace:
    """``arguments`` are those of `word_spectrum`."""
    eigenvalues, basis, scale = word_spectrum(rows, *arguments)
    return TopicSubspace(scale, basis, eigenvalues, sketch_rows(rows, basis))
