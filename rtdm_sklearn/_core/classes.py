"""From the components' shares of a row to its class."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .arrays import Array, normalize
from .generic.sums import map_rows
from .model import MomentModel
from .parameters import Parameters
from .rows import Block


def class_shares(model: MomentModel, parameters: Parameters, places: Array, block: Block) -> Array:
    shares = map_rows(model, partial(model.posterior, parameters), block)[:, places]
    lost = np.flatnonzero(shares.sum(axis=1) < 1e-60)  # they underflowed beside a spare component
    if len(lost):
        rows = Block(block.values[lost], block.weights[lost])
        shares[lost] = map_rows(model, partial(model.posterior, parameters.take(places)), rows)
    return normalize(shares)


def likeliest(shares: Callable[[Block], Array], labels: Array, block: Block) -> Array:
    return labels[shares(block).argmax(axis=1)]
