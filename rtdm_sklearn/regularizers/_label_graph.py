"""Extends a few labels to all points, by label spreading on a nearest-neighbour graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._data.labels import Labelled
from .._linalg.arrays import Array, normalize, ramp, ratio, row_projections
from .._protocol.penalty import Context

# Fixed, to bound time: about this many rows are sampled for the graph, besides the labelled ones.
_GRAPH_ROWS = 8000
# Tuned on planted data and pendigits: the fewest cells into which `_prototypes` merges the graph.
_FEWEST_PROTOTYPES = 300
# Tuned on iris, wine, breast cancer and digits: the nearest neighbours of each node of the graph.
_NEIGHBOURS = 8
# Tuned on the same: LabelSpreading's alpha, the share of a node's label that its neighbours give.
_SPREADING_ALPHA = 0.9
# Tuned on raw wine and breast cancer. `_column_scaling` measures how evenly the variance is spread
# over the columns, from 0 (one column has it all) to 1 (all are equal). Above 0.25 the columns keep
# their units, below 0.08 they are standardised, and in between they are partly standardised.
_STANDARDIZE_RANGE = (0.25, 0.08)
# Fixed: each class's mean becomes a prior for its component, worth this many times its rows.
_TARGET_WEIGHT_FACTOR = 1e4
# Fixed: if the labels are not spread, that prior is worth this many times the labelled rows.
_UNSPREAD_WEIGHT_FACTOR = 5.0


def _row_hashes(X: Array) -> Array:
    """A pseudo-random number from 0 to 1 for each row, which depends only on its values."""
    return np.round(np.frexp(row_projections(X))[0] * 4099 % 1, 7)


def _subsample(share: float, X: Array, weights: Array) -> list[Array]:
    """About ``share`` of the rows, chosen by their hashes. Rows of weight above 1 are likelier."""
    return [X[np.flatnonzero((weights > 0) & (_row_hashes(X) <= share * np.maximum(weights, 1)))]]


def _nodes(context: Context, labelled: Labelled) -> tuple[Array, Array]:
    """The graph's nodes, which are distinct rows, and each node's labels as shares of the classes.

    The nodes are sorted by hash, so that the input's order is irrelevant.
    """
    blocks = [labelled.X, *context.sum_rows(partial(_subsample, _GRAPH_ROWS / context.n_samples))]
    sparse = any(map(sp.issparse, blocks))
    rows = sp.vstack(list(map(sp.csr_array, blocks)), format="csr") if sparse else np.vstack(blocks)
    hashes = row_projections(rows)
    keys = np.round(ratio(hashes - hashes.min(), np.ptp(hashes)), 11)
    _, first, node_of_row = np.unique(keys, return_index=True, return_inverse=True)
    labels = np.zeros((len(first), len(labelled.classes)))
    np.add.at(labels, (node_of_row[: len(labelled.codes)], labelled.codes), labelled.sample_weight)
    return rows[first], ratio(labels, labels.sum(axis=1, keepdims=True))


def _column_scaling(nodes: Array) -> Array:
    """A diagonal matrix that standardises the columns, the more so if a few dominate distances."""
    size = nodes.shape[1]
    if sp.issparse(nodes):
        variances = mean_variance_axis(sp.csr_matrix(nodes), axis=0)[1]
    else:
        variances = nodes.var(axis=0)
    variances = ratio(variances, variances.max())
    n_effective = ratio(variances.sum() ** 2, variances @ variances)
    power = ramp((n_effective - 1) / max(size - 1, 1), *_STANDARDIZE_RANGE)
    return sp.diags_array((variances + 1e-14) ** (-power / 2))


def _spread(index: NearestNeighbors, nodes: Array, labels: Array) -> Array:
    """Each node's class by label spreading, as a one-hot row. Labelled nodes keep their labels.

    Each class's score is divided by its number of labels, so that more labels give no advantage.
    Classes that tie share the node.
    """
    distances, nearest = index.kneighbors(n_neighbors=min(_NEIGHBOURS, len(labels) - 1))
    closeness = np.exp(-2 * ratio(distances, distances[:, -1:]) ** 2)
    bounds = np.arange(len(labels) + 1) * nearest.shape[1]
    graph = sp.csr_array((closeness.ravel(), nearest.ravel(), bounds), (len(labels),) * 2)
    known = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    # The kernel returns the precomputed graph, so the features passed to fit are dummies.
    spreading = LabelSpreading(lambda *_: graph + graph.T, alpha=_SPREADING_ALPHA, max_iter=1000)
    spreading.fit(np.zeros((len(known), 1)), known)
    scores = np.zeros_like(labels)
    scores[:, spreading.classes_] = spreading.label_distributions_
    scores = ratio(scores, labels.sum(axis=0))
    # A part of the graph that no label reaches takes the scores of the nearest nodes that have any.
    reached, unreached = np.flatnonzero(scores.any(axis=1)), np.flatnonzero(~scores.any(axis=1))
    if len(unreached):
        scores[unreached] = scores[
            reached[pairwise_distances_argmin(nodes[unreached], nodes[reached])]
        ]
    likeliest = normalize(scores >= (1 - 1e-9) * scores.max(axis=1, keepdims=True))
    return np.where(known[:, None] >= 0, labels, likeliest)


def _prototypes(nodes: Array, shares: Array, count: int) -> tuple[Array, Array]:
    """Split the nodes into ``count`` Voronoi cells, and average each class's nodes in each."""
    if count >= len(shares):
        return nodes, shares
    cells = pairwise_distances_argmin(nodes, nodes[np.arange(count) * len(shares) // count])
    codes = np.unique(cells * shares.shape[1] + shares.argmax(axis=1), return_inverse=True)[1]
    means = sp.csr_array((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes)))))
    return means @ nodes, means @ shares


def _memberships(index: NearestNeighbors, scaling: Array, shares: Array, X: Array) -> Array:
    """Each row's soft label: the distance-weighted mean over its three nearest prototypes."""
    distances, nearest = index.kneighbors(X @ scaling, min(3, len(shares)))
    closeness = normalize(1 / (distances**2 + 1e-6 * distances[:, -1:] ** 2 + 1e-150))
    return np.einsum("nj,njc->nc", closeness, shares[nearest])


def _class_sums(members: Callable, X: Array, weights: Array) -> tuple[Array, Array]:
    """Each class's weighted sum of rows and total weight, under the soft labels ``members``."""
    shares = members(X).T * weights
    return shares @ X, shares.sum(axis=1)


def spread_over_points(context: Context) -> tuple[Array, Array, Callable | None]:
    """Each class's target mean, its weight in rows, and any function for `Penalty.members`."""
    labelled = context.labelled
    assert labelled is not None
    own = np.eye(len(labelled.classes))[:, labelled.codes] * labelled.sample_weight
    sums, counts = own @ labelled.X, own.sum(axis=1)
    # With more components than classes, do not spread: the graph would give the rows of an
    # unlabelled cluster to the nearest class.
    if len(own) < len(context.components) or len(own) == 1:
        return sums / counts[:, None], _UNSPREAD_WEIGHT_FACTOR * counts, None
    nodes, labels = _nodes(context, labelled)
    nodes = nodes @ (scaling := _column_scaling(nodes))
    index = NearestNeighbors(algorithm="brute").fit(nodes)
    shares = _spread(index, nodes, labels) if len(labels) > 1 else labels
    # With this many prototypes, labelling all rows costs about as much as building the graph.
    count = max(int(_GRAPH_ROWS**2 / context.n_samples), _FEWEST_PROTOTYPES)
    nodes, shares = _prototypes(nodes, shares, count)
    members = partial(_memberships, index.fit(nodes), scaling, shares)
    found, sizes = context.sum_rows(partial(_class_sums, members))
    sizes = sizes + 1e-6 * counts  # the rows that partial_fit keeps may lack a class
    return (found + 1e-6 * sums) / sizes[:, None], _TARGET_WEIGHT_FACTOR * (sizes + counts), members
