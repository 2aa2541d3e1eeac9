"""From sketched moments to topics. Each map returns its hand-written pull-back too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.parameters import NotIdentified
from ..._core.traced import Linearized
from .moments import SMOOTHING, Sketch, Subspace
from .positive import make_positive

# Tuned on planted data and bbc_news: the width of the smooth positive part, in standard errors.
_SOFTNESS = 0.25
# Fixed: the least root of a weight, which keeps a dead topic finite.
_SMALLEST_MASS = 1e-4


class Reduced(NamedTuple):
    """The three moments within a basis, or gradients by them."""

    mean: Array  # (K,)
    second: Array  # (K, K)
    third: Array  # (K, K, K)


def reduced(sketch: Sketch, basis: Array) -> Reduced:
    sums = sketch.first @ basis, basis.T @ sketch.second, sketch.third
    return Reduced(*(total / tokens for total, tokens in zip(sums, sketch.tokens, strict=True)))


def _centred(moments: Reduced, share: float) -> Array:
    return moments.second - share * np.outer(moments.mean, moments.mean)


def check_rank(subspace: Subspace, alpha0: float) -> None:
    """Raise `NotIdentified` unless the second moment can be whitened."""
    moments = reduced(subspace.sketch, subspace.basis)
    values = np.linalg.eigvalsh(_centred(moments, alpha0 / (alpha0 + 1)))
    rank = int(np.sum(values > tensor.RANK_TOLERANCE * abs(subspace.eigenvalues).max()))
    if rank < len(values):
        raise NotIdentified(
            f"the second moment has rank {rank}, so the data support fewer than "
            f"n_components={len(values)} topics (lower n_components, or add documents)"
        )


def whiten(moments: Reduced, alpha0: float) -> tuple[Array, Array]:
    """The whitening matrix, within the basis, and the whitened third moment."""
    share = alpha0 / (alpha0 + 1)
    whitener = tensor.inverse_sqrt(_centred(moments, share))
    shift = _centred(moments, 2 / 3 * share)
    third = moments.third - tensor.arrangements(shift, alpha0 / (alpha0 + 2) * moments.mean)
    return whitener, tensor.transform(third, whitener)


def misfit(subspace: Subspace, alpha0: float) -> float:
    """The share of the whitened tensor that no K topics explain: zero, if the model is right."""
    check_rank(subspace, alpha0)
    whitened = whiten(reduced(subspace.sketch, subspace.basis), alpha0)[1]
    turned = tensor.transform(whitened, tensor.decompose(whitened, tensor.search(whitened)))
    return float(1 - np.sum(np.einsum("iii->i", turned) ** 2) / np.sum(turned**2))


def find_directions(moments: Reduced, alpha0: float, start: Array | None) -> Linearized:
    """`tensor.diagonalize`, with a pull-back to the `Reduced` moments."""
    found, to_moments = tensor.diagonalize(*whiten(moments, alpha0), start)
    mean, share, scale = moments.mean, alpha0 / (alpha0 + 1), -3 * alpha0 / (alpha0 + 2)

    def pull_back(g: Array) -> Reduced:
        by_second, by_third = to_moments(g)
        by_shift = scale * (by_third @ mean)
        by_mean = scale * by_third.reshape(len(mean), -1) @ _centred(moments, 2 / 3 * share).ravel()
        by_mean -= 2 * share * (by_second + 2 / 3 * by_shift) @ mean
        return Reduced(by_mean, by_second + by_shift, by_third)

    return found, pull_back


class Spanned(NamedTuple):
    """The word moments, as combinations of some rows of D numbers."""

    rows: Sequence[Array]  # in groups, so that fixed ones need no copy; R in all
    sums: Array  # (R,) of each row
    first: Array  # (R,) gives the mean
    second: Array  # (R, K) gives the second moment times the basis


def _combined(factors: Array, groups: Sequence[Array]) -> Array:
    parts = np.split(factors, np.cumsum([len(rows) for rows in groups])[:-1])
    total = parts[0].T @ groups[0]
    for part, rows in zip(parts[1:], groups[1:], strict=True):
        total += part.T @ rows
    return total


def recover(
    words: Spanned, directions: Array, pull: Array, n_tokens: float, smoothing: Array
) -> Linearized:
    """Topics and their weights. ``pull`` is the mean in the basis, times alpha0 / (alpha0 + 1).

    The pull-back goes from the topics to the last group of rows, ``words.second``, ``directions``
    and ``pull``.
    """
    n_topics, mean = directions.shape[1], _combined(words.first, words.rows)
    # Row k of M2 B Q V is topic k times the root of its weight, up to sign.
    central = words.second - np.outer(words.first, pull)
    signed = words.sums @ central @ directions
    mass = np.where(signed < 0, -1, 1) * np.maximum(np.abs(signed), _SMALLEST_MASS)
    factors, weights = central @ directions / mass, mass**2 / (mass @ mass)
    # Both the width and the added counts shrink as data grow, or the error would stall.
    softness = _SOFTNESS**2 * n_topics / n_tokens
    positive, to_raw = make_positive(
        _combined(factors, words.rows), softness * mean + 1e-40, weights, mean
    )
    added = np.broadcast_to(smoothing * n_topics / n_tokens, len(mean))
    topics, kept = positive + added, 1 / (1 + added.sum())
    topics *= kept

    def pull_back(g: Array) -> tuple[Array, ...]:
        by_raw, by_width, by_weight, by_mean = to_raw(g)
        by_factor = kept * np.vstack([rows @ by_raw.T for rows in words.rows])
        by_mass = 2 * kept * weights * (by_weight - by_weight @ weights)
        by_mass = (by_mass - np.sum(by_factor * factors, axis=0)) * (mass == signed)
        by_product = (by_factor + np.outer(words.sums, by_mass)) / mass
        by_central, last = by_product @ directions.T, slice(-len(words.rows[-1]), None)
        by_rows = kept * factors[last] @ by_raw
        by_rows += np.outer(kept * words.first[last], by_mean + softness * by_width)
        return by_rows, by_central, central.T @ by_product, -words.first @ by_central

    return (topics, weights), pull_back


def decompose_sketch(
    sketch: Sketch, basis: Array, alpha0: float, smoothing: Array = SMOOTHING
) -> tuple[Array, Array, Array]:
    """Topics, weights and the tensor's eigenvectors."""
    moments, size = reduced(sketch, basis), basis.shape[1]
    directions, rotation = find_directions(moments, alpha0, None)[0]
    rows, places = np.vstack([sketch.second.T, sketch.first]), np.eye(size + 1)
    first, second = places[-1] / sketch.tokens[0], places[:, :-1] / sketch.tokens[1]
    words, pull = (
        Spanned([rows], rows.sum(axis=1), first, second),
        alpha0 / (alpha0 + 1) * moments.mean,
    )
    return *recover(words, directions, pull, sketch.tokens[0], smoothing)[0], rotation
