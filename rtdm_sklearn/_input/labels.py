"""From ``y`` to the labelled rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.labelled import Labelled, thinned
from .._core.reservoir import stack
from .._core.rows import Block
from .blocks import Source
from .reading import is_dask
from .texts import is_missing


def _column(y: Any) -> Array:
    # As objects, or a list of strings would turn its -1 and NaN into strings too.
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must hold one class for each row; it has shape {values.shape}.")
    return values


def known_labels(y: Any, n_rows: float) -> tuple[Array, Array]:
    """The positions of the labelled rows, and their classes."""
    values = _column(y)
    if np.isnan(n_rows):
        raise ValueError("Labels needs the number of rows. Call compute_chunk_sizes() on X first.")
    if len(values) != n_rows:
        raise ValueError(
            f"y has {len(values)} entries, but X has {n_rows} rows. Give one for each row, with "
            "-1, None or NaN where the class is unknown."
        )
    if values.dtype.kind in "biuf":
        positions = np.flatnonzero((values != -1) & ~np.isnan(values))
        return positions, values[positions]
    positions = np.flatnonzero([not (is_missing(v) or v in (-1, "-1")) for v in values])
    labels = values[positions].tolist()
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("y mixes strings and numbers as classes. Use one kind, as y.astype(str).")
    return positions, np.array(
        labels, dtype=object if labels and isinstance(labels[0], str) else None
    )


def _picked(source: Source, positions: Array) -> list[Block]:
    start = 0

    def pick(block: Block) -> list[Block]:
        nonlocal start
        start, first = start + len(block.weights), start
        rows = positions[(positions >= first) & (positions < start)] - first
        return [Block(block.values[rows], block.weights[rows])]

    return source.rows.sum(pick)


def read_labelled(
    X: Any, y: Any, sample_weight: Any, source: Source, read: Callable[[Any, Any], Source]
) -> Labelled | None:
    """``source`` holds the rows, and ``read`` makes one like it."""
    if y is None:
        return None
    if is_dask(X):
        X = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
    n_rows = X.shape[0] if is_dask(X) else source.rows.sum(lambda block: len(block.weights)) or 0
    positions, labels = known_labels(y, n_rows)
    weights = np.broadcast_to(1.0 if sample_weight is None else np.asarray(sample_weight), n_rows)
    positions, labels = (each[weights[positions] > 0] for each in (positions, labels))
    if not len(positions):
        return None
    classes, codes = np.unique(labels, return_inverse=True)
    kept = thinned(codes)
    positions = positions[kept]
    if is_dask(X):
        blocks = read(X[positions], weights[positions]).rows.sum(lambda block: [block])
    else:
        blocks = _picked(source, positions)
    return Labelled(*stack(*blocks), codes[kept], classes)


def checked(labelled: Labelled | None, y: Any, n_components: int) -> Labelled:
    if labelled is None:
        raise ValueError(
            "The regularizer requires y to be passed, with at least one label, but "
            f"{'y is None' if y is None else 'y has no label on a row with weight'}. Call "
            "fit(X, y), with -1, None or NaN only where the class is unknown."
        )
    if len(labelled.classes) > n_components:
        raise ValueError(
            f"y has {len(labelled.classes)} classes but n_components={n_components}. "
            "Raise n_components, or merge classes."
        )
    return labelled
