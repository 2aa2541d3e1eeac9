"""Maps onto word distributions, each with one fused derivative. They dominate a step's time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive

from ..arrays import Array

_MAX_TILT = 300.0


def _fused(function: Callable[..., tuple[Array, Callable[[Array], Any]]]) -> Callable[..., Array]:
    """An autograd primitive from a function that returns its value and its pull-back."""

    @primitive
    def traced(pull_backs: list[Any], *arguments: Array) -> Array:
        value, pull_back = function(*arguments)
        pull_backs.append(pull_back)
        return value

    def make_vjp(places: Any, _: Array, arguments: Any, __: Any) -> Callable[[Array], Any]:
        def vjp(g: Array) -> tuple[Array, ...]:
            gradients = arguments[0][0](g)
            return tuple(gradients[place - 1] for place in places)

        return vjp

    defvjp_argnums(traced, make_vjp)
    return lambda *arguments: traced([], *arguments)


def _row_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None]


@_fused
def tilt(reference: Array, offsets: Array) -> tuple[Array, Callable[[Array], Any]]:
    """Rows proportional to ``reference * exp(offsets)``; in one more column, their KL from it."""
    if max(offsets.max(), -offsets.min()) > _MAX_TILT:
        offsets = np.clip(offsets, -_MAX_TILT, _MAX_TILT)
    growth = np.exp(offsets)
    total = _row_dots(reference, growth)
    growth /= total
    result = np.empty((len(offsets), offsets.shape[1] + 1))
    tilted = np.multiply(reference, growth, out=result[:, :-1])
    mean_offset = _row_dots(tilted, offsets)
    result[:, -1:] = mean_offset - np.log(total)

    def pull_back(g: Array) -> tuple[Array, Array]:
        direct, divergence = g[:, :-1], g[:, -1:]
        slope = divergence * offsets
        slope += direct
        slope -= _row_dots(direct, tilted) + divergence * mean_offset
        return (slope - divergence) * growth, slope * tilted

    return result, pull_back


@_fused
def make_positive(
    raw: Array, widths: Array, weights: Array, mean: Array
) -> tuple[Array, Callable[[Array], Any]]:
    """Distributions near the rows of ``raw``, which average, under ``weights``, to about ``mean``.

    The positive part is smooth, with squared ``widths``: clipping would kill gradients. It adds
    mass to the noisiest words, which matching the mean takes back.
    """
    root = raw * raw
    root += widths
    np.sqrt(root, out=root)
    positive = raw + root
    sums = positive.sum(axis=1)
    average = (weights / sums) @ positive + 1e-30
    factor = mean / average
    totals = (positive @ factor)[:, None]
    topics = positive * factor
    topics /= totals

    def pull_back(g: Array) -> tuple[Array, ...]:
        slope = g - _row_dots(g, topics)
        slope /= totals
        by_factor = np.einsum("ij,ij->j", slope, positive)
        by_average = -by_factor * factor / average
        by_share = positive @ by_average
        slope *= factor
        slope += np.outer(weights / sums, by_average)
        slope -= (by_share * weights / sums**2)[:, None]
        slope /= root
        return slope * positive, slope.sum(axis=0) / 2, by_share / sums, by_factor / average

    return topics, pull_back
