"""Lighter versions of two autograd operations, whose own derivatives cost more than the work."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from autograd.extend import defvjp, primitive

from .arrays import Array


@primitive
def product(left: Array, right: Array) -> Array:
    """The product of two matrices."""
    return left @ right


defvjp(
    product,
    lambda _, left, right: lambda g: g @ right.T,
    lambda _, left, right: lambda g: left.T @ g,
)


@primitive
def section(matrix: Array, index: tuple[slice, ...]) -> Array:
    """``matrix[index]``."""
    return matrix[index]


def _section_vjp(_: Array, matrix: Array, index: tuple[slice, ...]) -> Callable[[Array], Array]:
    def vjp(g: Array) -> Array:
        whole = np.zeros_like(matrix)
        whole[index] = g
        return whole

    return vjp


defvjp(section, _section_vjp)
