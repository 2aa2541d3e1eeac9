"""A bounded, weighted sample of all the rows seen (priority sampling, Duffield et al. 2007)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .arrays import Array
from .rows import Block

# Fixed: sets these draws apart from any with which a user may have made the rows.
_TAG = 0x5A3C_91E7_D204_6BF8


def stack(*blocks: Block | None) -> Block:
    """A copy of the blocks as one, without the rows of weight zero. One must be given."""
    parts = [block for block in blocks if block is not None]
    weights = np.concatenate([block.weights for block in parts])
    values = [block.values for block in parts]
    if any(sp.issparse(part) for part in values):
        joined = sp.vstack([sp.csr_array(part) for part in values], format="csr")
    else:
        joined = np.vstack(values)
    kept = np.flatnonzero(weights)
    return Block(joined[kept], weights[kept])


class Reservoir(NamedTuple):
    block: Block | None = None
    priorities: Array = np.empty(0)
    threshold: float = 0.0  # the highest priority turned away
    total_weight: float = 0.0
    n_offered: int = 0

    def offer(self, block: Block, size: int) -> Reservoir:
        draws = 1 - np.random.default_rng([_TAG, self.n_offered]).random(len(block.weights))
        offered = block.weights / draws
        entering = np.flatnonzero(offered > self.threshold)
        joined = stack(self.block, Block(block.values[entering], block.weights[entering]))
        priorities = np.concatenate([self.priorities, offered[entering]])
        order = np.argsort(-priorities)
        kept = np.sort(order[:size])
        return Reservoir(
            Block(joined.values[kept], joined.weights[kept]),
            priorities[kept],
            float(priorities[order[size]]) if len(order) > size else self.threshold,
            self.total_weight + float(block.weights.sum()),
            self.n_offered + len(draws),
        )

    def sample(self) -> Block | None:
        """The rows held, weighted to stand for all that were offered."""
        if self.block is None or len(self.priorities) == 0:
            return None
        weights = np.maximum(self.block.weights, self.threshold)
        return Block(self.block.values, weights * (self.total_weight / weights.sum()))
