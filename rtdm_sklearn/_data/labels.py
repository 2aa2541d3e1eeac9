"""Reads ``y``, and extracts the training rows that have a class label."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._linalg.arrays import Array
from .rows import Block, Rows, stack
from .tables import is_dask, read_one_column, warn_of_case

T = TypeVar("T")

# Fixed, as documented: labelled rows are subsampled to about this many.
MAX_LABELLED = 20_000
# What astype(str) makes of a missing value.
_NAN_TEXTS = ("nan", "<NA>")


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
        Each row's index in ``classes``.
    classes : ndarray
        The classes, sorted.
    positions : ndarray of shape (n_labelled,) or None
        Each row's index among the training rows, if that is known.
    """

    X: Array
    sample_weight: Array
    codes: Array
    classes: Array
    positions: Array | None = None

    @property
    def block(self) -> Block:
        return Block(self.X, self.sample_weight)


def joined(earlier: Labelled | None, later: Labelled | None) -> Labelled | None:
    """Concatenate the labelled rows of two calls of ``partial_fit``, subsampled if too many."""
    if earlier is None or later is None:
        return earlier or later
    if (earlier.classes.dtype.kind in "OU") != (later.classes.dtype.kind in "OU"):
        raise ValueError("y mixes strings and numbers between calls. Use one kind of class.")
    labels = np.concatenate([part.classes[part.codes] for part in (earlier, later)])
    classes, codes = np.unique(labels, return_inverse=True)
    kept = thinned(codes)
    block = stack(earlier.block, later.block).take(kept)
    positions = None
    if earlier.positions is not None and later.positions is not None:
        positions = np.r_[earlier.positions, later.positions][kept]
    return Labelled(block.values, block.weights, codes[kept], classes, positions)


def class_name(label: Any) -> str:
    """A class label as text. 1.0 is named "1", since integer labels with NaN are held as floats."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def known_labels(y: Any, X: Any, n_rows: int) -> tuple[Array, Array]:
    """The positions of the labelled rows, and their classes."""
    column = read_one_column(y, "y", X, n_rows)
    values = column.values.tolist() if column.values.dtype.kind in "biuf" else column.categories
    is_minus_one = np.array([str(value) in ("-1", "-1.0") for value in values], bool)
    is_class = ~is_minus_one & np.array([str(value) not in _NAN_TEXTS for value in values], bool)
    known = is_class[column.codes]
    used = np.unique(column.codes[known])
    classes = [values[code] for code in used]
    if len({isinstance(label, str) for label in classes}) > 1:
        raise ValueError("y mixes strings and numbers as classes. Use one kind, as y.astype(str).")
    if classes == [1] and 0 < is_minus_one[column.codes].sum() < n_rows - known.sum():
        raise ValueError(
            "y holds 1, -1 and missing values, but -1 marks an unlabelled row. If -1 is a class, "
            "recode it as 0; if not, use one mark for all unlabelled rows."
        )
    warn_of_case(["y"], [classes])
    labels = np.array(classes, object if any(isinstance(c, str) for c in classes) else None)
    return column.rows[known], labels[np.searchsorted(used, column.codes[known])]


def sum_and_read_labelled(
    function: Callable[[Block], T], rows: Rows, X: Any, y: Any, sample_weight: Any
) -> tuple[T, Labelled | None]:
    """The sum of ``function`` over ``rows``, and from the same pass the labelled rows, if any.

    ``rows`` is ``X`` already validated. On a cluster, a pass for the labels alone would be slow.
    """
    if y is None:
        return rows.sum(function), None
    n_rows = rows.count()
    positions, labels = known_labels(y, None if is_dask(X) else X, n_rows)
    weights = np.broadcast_to(1.0 if sample_weight is None else np.asarray(sample_weight), n_rows)
    positions, labels = (each[weights[positions] > 0] for each in (positions, labels))
    if not len(positions):
        return rows.sum(function), None
    classes, codes = np.unique(labels, return_inverse=True)
    kept = thinned(codes)
    total, blocks = rows.sum_and_take(function, positions[kept])
    block = stack(*blocks)
    return total, Labelled(block.values, block.weights, codes[kept], classes, positions[kept])


def synthetic_labelled_rows(drawn: Block, proba: Array, classes: Array, counts: Array) -> Labelled:
    """Replace labelled rows that were not saved by rows ``drawn`` from the model.

    ``proba`` holds each row's class probabilities, with a last column for components that have no
    class. Class c takes up to ``counts[c]`` rows, from those whose likeliest class is c and the row
    with the highest probability of c.
    """
    is_likeliest = proba >= np.minimum(proba.max(axis=1, keepdims=True), proba.max(axis=0))
    rows = [np.flatnonzero(own)[:count] for own, count in zip(is_likeliest.T, counts, strict=False)]
    codes = np.repeat(np.arange(len(classes)), list(map(len, rows)))
    return Labelled(drawn.values[np.concatenate(rows)], np.ones(len(codes)), codes, classes)


def component_classes(
    labelled: Labelled, names: Sequence[str | None], shares: Callable[[Block], Array]
) -> Array:
    """For each component, the index of its class, or -1 if it has none.

    If every class has a component of its name, they are matched by name. Otherwise the Hungarian
    algorithm matches them by ``shares``, the labelled rows' posterior component probabilities.
    """
    wanted = [class_name(label) for label in labelled.classes]
    if set(wanted) <= set(names):
        indices = np.array([names.index(name) for name in wanted])
    else:
        members = np.eye(len(wanted))[:, labelled.codes] * labelled.sample_weight
        indices = linear_sum_assignment(-members @ shares(labelled.block))[1]
    classes = np.full(len(names), -1)
    classes[indices] = np.arange(len(indices))
    return classes


def checked(labelled: Labelled | None, y: Any, n_components: int) -> Labelled:
    """``labelled``, after checking that it has labels, and no more classes than components."""
    if labelled is None:
        raise ValueError(
            "The regularizer requires y to be passed, with at least one label, but "
            f"{'y is None' if y is None else 'y has no label on a row with weight'}. Call "
            "fit(X, y), with -1, None or NaN only where the class is unknown."
        )
    if len(labelled.classes) > n_components:
        raise ValueError(
            f"y has {len(labelled.classes)} classes but n_components={n_components}. "
            "Raise n_components, or merge classes. cross_val_predict treats -1 as a class when it "
            "asks for probabilities; the manual's page on knowledge shows what to do instead."
        )
    return labelled
