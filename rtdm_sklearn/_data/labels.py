"""From ``y`` to the training rows whose class is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._linalg.arrays import Array
from .blocks import Source
from .reading import is_dask, is_missing
from .rows import Block, stack

# Fixed, as documented: more labelled rows than this are thinned.
MAX_LABELLED = 20_000


def thinned(codes: Array) -> Array:
    """The positions of at most about `MAX_LABELLED` rows, evenly spaced within each class."""
    step = -(-len(codes) // MAX_LABELLED)
    return np.sort(np.concatenate([np.flatnonzero(codes == c)[::step] for c in np.unique(codes)]))


class Labelled(NamedTuple):
    """The labelled rows of a fit.

    Attributes
    ----------
    X : ndarray or sparse array of shape (n_labelled, n_features)
        The rows.
    sample_weight : ndarray of shape (n_labelled,)
        Their weights, all positive.
    codes : ndarray of shape (n_labelled,)
        Each row's place in ``classes``.
    classes : ndarray
        The classes, sorted.
    """

    X: Array
    sample_weight: Array
    codes: Array
    classes: Array


def joined(earlier: Labelled | None, later: Labelled | None) -> Labelled | None:
    if earlier is None or later is None:
        return earlier or later
    if (earlier.classes.dtype.kind in "OU") != (later.classes.dtype.kind in "OU"):
        raise ValueError("y mixes strings and numbers between calls. Use one kind of class.")
    labels = np.concatenate([part.classes[part.codes] for part in (earlier, later)])
    classes, codes = np.unique(labels, return_inverse=True)
    (values, weights), kept = stack(Block(*earlier[:2]), Block(*later[:2])), thinned(codes)
    return Labelled(values[kept], weights[kept], codes[kept], classes)


def class_name(label: Any) -> str:
    """Whole numbers become floats beside NaN, and are still named as whole numbers."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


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
