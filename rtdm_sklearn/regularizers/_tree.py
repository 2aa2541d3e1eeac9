"""Closeness (one over the distance) between names in a forest, with no D x D array."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Sparse

# Fixed: this many pairs take about 1 GB to list.
MAX_PAIRS = 30_000_000
Path = tuple[str, ...]


def _ancestry(paths: Sequence[Sequence[Path]]) -> tuple[list[Sparse], Array]:
    """``levels[a][name, node]`` marks nodes ``a`` steps above a name; and which nodes are roots."""
    nodes: dict[Path, int] = {}
    links = [
        (len(path) - depth, name, nodes.setdefault(path[:depth], len(nodes)))
        for name, own in enumerate(paths)
        for path in own
        for depth in range(1, len(path) + 1)
    ]
    steps, names, ancestors = np.unique(np.array(links), axis=0).T
    levels = [
        sp.csr_array((np.ones(at.sum()), (names[at], ancestors[at])), (len(paths), len(nodes)))
        for at in (steps == step for step in range(steps.max() + 1))
    ]
    return levels, np.array([len(path) == 1 for path in nodes])


def _listed_pairs(
    levels: list[Sparse], several: Array, closeness: Callable[[int], float]
) -> Sparse:
    """Pairs in which a name has several paths. Taking the nearest is not linear, so list them."""
    own = [sp.diags_array(several.astype(float)) @ level for level in levels]
    total = sp.csr_array((len(several), len(several)))
    for a, upper in enumerate(own):
        for b, lower in enumerate(levels):
            if closeness(a + b) == 0:
                continue
            if total.nnz + upper.sum(axis=0) @ lower.sum(axis=0) > MAX_PAIRS:
                raise ValueError(
                    f"The names with several paths form more than {MAX_PAIRS:,} related pairs. Set "
                    "max_distance (4 is a good start), or keep one path for each name."
                )
            total = total.maximum(closeness(a + b) * (upper @ lower.T).sign())
    total = total.maximum(total.T)
    return total - sp.diags_array(total.diagonal())


def tree_closeness(
    paths: Sequence[Sequence[Path]], max_distance: float
) -> Callable[[Array], Array]:
    """Multiplies (D, K) arrays by the closeness matrix, whose diagonal is zero."""

    def closeness(distance: int) -> float:
        return 1 / max(distance, 1) if distance <= max_distance else 0.0

    levels, is_root = _ancestry(paths)
    n_paths = np.array([len(own) for own in paths])
    listed = _listed_pairs(levels, n_paths > 1, closeness)

    # Names with one path meet at every common ancestor. Each meeting adds its closeness and takes
    # back that of the next one up, so that only the lowest counts.
    single = (n_paths == 1).astype(float)
    gather = sp.hstack([sp.diags_array(single) @ level for level in levels], format="csc")
    used = np.flatnonzero(np.diff(gather.indptr))
    steps, nodes = np.divmod(used, len(is_root))
    at_node = sp.csr_array(
        (np.ones(len(used)), (np.arange(len(used)), nodes)), (len(used), len(is_root))
    )
    meetings = (at_node @ at_node.T).tocoo()
    distances = steps[meetings.row] + steps[meetings.col]
    table = np.array([closeness(distance) for distance in range(2 * len(levels) + 2)])
    meetings.data = table[distances] - table[distances + 2] * ~is_root[nodes[meetings.row]]
    gather, meetings = gather[:, used].tocsr(), meetings.tocsr()
    return lambda A: listed @ A + gather @ (meetings @ (gather.T @ A)) - single[:, None] * A
