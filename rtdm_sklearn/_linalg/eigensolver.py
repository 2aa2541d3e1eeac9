"""Leading eigenvectors of a symmetric operator, in a fixed number of passes over the data."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._utils.progress import Track, untracked
from .arrays import Array

# Tuned on the benchmark corpora: the number of block Krylov passes. With this and the oversampling
# below, the log-likelihood was within 0.002 nats per token of that from an exact eigensolver.
N_PASSES = 4
# Tuned on the same: a block has this many more columns than the rank.
_OVERSAMPLING = 10
# Fixed: a matrix with up to this many rows is formed in one pass and decomposed exactly.
_DENSE_SIZE = 200
# Fixed: the lowest scale of the frequencies in `keyed_noise`, in radians per unit of log(key). It
# is high enough that keys which differ by a few percent get unrelated noise.
_MIN_FREQUENCY = 60


class Spectrum(NamedTuple):
    # All the eigenvalue estimates, largest first. There can be more of them than of `vectors`.
    values: Array
    vectors: Array  # (size, rank)


def keyed_noise(keys: Array, width: int) -> Array:
    """Pseudo-random noise in [-1, 1], of shape (len(keys), width), from one positive key per row.

    Each entry is ``cos(frequency * log(key) + phase)``. If each key is a statistic of one column of
    the data, then reordering the columns only reorders the noise, and a tiny change to the data
    changes it only slightly. Noise from a seeded generator would depend on the columns' order.
    """
    logs = np.log(keys)
    order = np.argsort(np.round(logs, 7), kind="stable")
    rounded = np.round(logs[order], 7)
    # Add 0, 1, 2, ... to the logs of tied keys, so that they get different noise.
    logs[order] += np.arange(len(logs)) - np.searchsorted(rounded, rounded)
    frequencies, phases = np.random.default_rng(0).random((2, width))
    angles = np.outer(logs, (0.1 + frequencies) * max(width, _MIN_FREQUENCY)) + 2 * np.pi * phases
    return np.cos(angles, out=angles)


def _orthonormal(block: Array, floor: float) -> Array:
    """An orthonormal basis of ``block``'s columns, without singular values below ``floor``."""
    values, vectors = np.linalg.eigh(block.T @ block)
    kept = values > max(floor**2, 1e-13 * values.max(initial=0))
    return block @ (vectors[:, kept] / np.sqrt(values[kept]))


def _dense_spectrum(matrix: Array, rank: int) -> Spectrum:
    values, vectors = np.linalg.eigh(matrix)
    return Spectrum(values[::-1], vectors[:, ::-1][:, :rank])


def leading_spectrum(
    multiply: Callable[[Array], Array],
    size: int,
    rank: int,
    start: Callable[[int], Array] | None = None,
    track: Track = untracked,
    whole: Callable[[], Array] | None = None,
) -> Spectrum:
    """The ``rank`` algebraically largest eigenpairs, by block Krylov iteration.

    ``multiply(block)`` applies the symmetric operator, and is called `N_PASSES` times. A small
    operator is instead formed as a dense matrix, by ``whole()`` if given, or else by one call of
    ``multiply``. ``start(width)`` gives the first block. The default has a fixed seed, so that
    equal data give equal answers.
    """
    width = rank + _OVERSAMPLING
    # Solve exactly if the matrix is small, or no larger than the Krylov basis would be.
    if size <= max(_DENSE_SIZE, N_PASSES * width):
        (matrix,) = [whole() if whole else multiply(np.eye(size)) for _ in track(range(1), "basis")]
        return _dense_spectrum(matrix, rank)
    block = start(width) if start else np.random.default_rng(0).random((size, width)) - 0.5
    block = _orthonormal(block, 0)
    basis = np.empty((N_PASSES * width, size))
    projected = np.zeros((len(basis), len(basis)))
    used = 0
    for index in track(range(N_PASSES), "basis"):
        if block.shape[1] == 0:  # the Krylov space has stopped growing
            continue
        first, used = used, used + block.shape[1]
        basis[first:used] = block.T
        image = multiply(block)
        overlap = basis[:used] @ image
        projected[first:used, :used] = overlap.T
        if index + 1 < N_PASSES:
            floor = 1e-7 * float(np.abs(overlap).max())
            image -= basis[:used].T @ overlap
            block = _orthonormal(image, floor)
        del image  # free it before the next pass, to lower the peak memory
    # Rayleigh-Ritz step. Only the lower triangle of `projected` is filled, and `eigh` reads that.
    values, vectors = _dense_spectrum(projected[:used, :used], rank)
    return Spectrum(values, basis[:used].T @ vectors)
