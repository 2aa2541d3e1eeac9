"""The training rows whose class is known."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .reservoir import stack
from .rows import Block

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
