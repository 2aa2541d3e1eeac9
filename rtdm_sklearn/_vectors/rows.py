"""Rows that have a vector each, beside their counts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.blocks import Source
from .._data.reading import in_memory
from .._data.rows import Block, LocalRows
from .._data.tables import is_dask
from .._linalg.arrays import Array, row_dots


@dataclass(frozen=True)
class EncodedTexts:
    """What a text model with an encoder hands to its topic model, in place of counts."""

    counts: Any
    vectors: Array  # (N, E) of length 1
    word_vectors: Array | None  # (D, E)


class EncodedBlock(Block):
    vectors: Array  # (N, E) measured from the training rows' mean, and of length 1
    mean: Array  # (E,)
    raw: Array  # (N, E) as the encoder gave them


def own_if_encoded(block: Block) -> Any:
    return block if isinstance(block, EncodedBlock) else None


def unit(vectors: Array) -> Array:
    """Rows of length 1. Those that are zero but for rounding stay as short as they are."""
    return vectors / np.maximum(np.sqrt(row_dots(vectors, vectors)), 1e-5)


def check_vectors(given: Any, n_rows: int, owner: str, each: str) -> Array:
    """Single precision, and of length 1."""
    try:
        vectors = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{owner} must be dense rows of numbers, all of one width ({error})."
        ) from error
    if vectors.ndim != 2 or len(vectors) != n_rows or vectors.shape[1] < 2:
        raise ValueError(
            f"{owner} must have one row for each of the {n_rows} {each}s, and two columns or "
            f"more, but the shape is {vectors.shape}."
        )
    sizes = np.abs(vectors).max(axis=1, keepdims=True)
    if not np.isfinite(sizes).all():
        raise ValueError(
            f"{owner} hold NaN or infinity, in row {np.argmin(np.isfinite(sizes))}. Encode that "
            f"{each} again, or leave it out."
        )
    return unit((vectors / np.where(sizes > 0, sizes, 1)).astype(np.float32))


def with_vectors(source: Source, texts: EncodedTexts, mean: Array | None) -> Source:
    """The counts of ``source`` as one `EncodedBlock`. With no ``mean``, they are training rows."""
    block = EncodedBlock(*in_memory(texts.counts, source))
    if mean is None:
        mean = (block.weights / (block.weights.sum() or 1)).astype(np.float32) @ texts.vectors
    if texts.vectors.shape[1] != len(mean):
        raise ValueError(
            f"The vectors have {texts.vectors.shape[1]} columns, but the model was fitted on "
            f"vectors of {len(mean)}. Use the encoder of the fit."
        )
    block.vectors, block.mean, block.raw = unit(texts.vectors - mean), mean, texts.vectors

    def apply(function: Callable[[Block], Array], *_: Any) -> Array:
        return function(block)

    return Source(LocalRows([block]), apply)


def whole_block(X: Any, source: Source) -> Block:
    """All the rows in memory, with any vectors."""
    return (not is_dask(X) and source.rows.sum(own_if_encoded)) or in_memory(X, source)
