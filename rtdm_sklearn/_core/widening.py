"""A stream's state on more columns, all of them empty in the rows seen so far."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from .arrays import Array
from .model import MomentModel
from .parameters import Parameters
from .rows import Block
from .stream import Stream, Summary

# Fixed: what the last answer gives a new column. It is only a start, but must not be impossible.
_UNSEEN = 1e-6
# The arrays of a generic summary, and of carried statistics, that run over the columns.
_OWN_AXES = {"first": (0,), "basis": (0,), "dual": (0,), "components": (1,)}


def widened(
    model: MomentModel, stream: Stream, previous: Parameters, places: Array, width: int
) -> tuple[Stream, Parameters]:
    """``places`` says where each old column now is."""
    move = sp.csr_array(
        (np.ones(len(places)), (np.arange(len(places)), places)), (len(places), width)
    )

    def along(axes: tuple[int, ...], array: Array) -> Array:
        for axis in axes:
            array = np.moveaxis(array, axis, -1)
            moved = array.reshape(-1, len(places)) @ move
            array = np.moveaxis(moved.reshape(*array.shape[:-1], width), -1, axis)
        return array

    def named(axes: Any, arrays: Summary) -> Summary:
        return {name: along(axes.get(name, ()), array) for name, array in arrays.items()}

    def summary(old: Summary | None) -> Summary | None:
        return old and named(_OWN_AXES, old) | {"sums": named(model.feature_axes, old["sums"])}

    def rows(old: Block | None) -> Block | None:
        return old and Block(old.values @ move, old.weights)

    components = along((1,), previous.components) + _UNSEEN * (1 - move.sum(axis=0))
    labelled = stream.labelled
    return stream._replace(
        summary=summary(stream.summary),
        carried=summary(stream.carried),
        buffer=rows(stream.buffer),
        stand_in=rows(stream.stand_in),
        reservoir=stream.reservoir._replace(block=rows(stream.reservoir.block)),
        labelled=labelled and labelled._replace(X=labelled.X @ move),
        warm_start=None,
    ), previous.replace(components=components)
