"""A model's E-step over blocks of rows, and the statistics of a stream's rows that have left."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from .._data.rows import Block
from .._linalg.arrays import Array, normalize
from .._protocol.model import MomentModel, log_likelihood, shares, sum_pieces
from .._protocol.parameters import Parameters
from .._protocol.stream import Summary, check_version

Statistics = dict[str, Array]
_CARRIED_VERSION = 1


def statistics_under(model: MomentModel, posterior: Callable, block: Block) -> Statistics:
    def of_piece(X: Array, weights: Array) -> Statistics:
        return dict(model.sufficient_statistics(X, weights[:, None] * posterior(X)))

    return sum_pieces(model, of_piece, block)


def expect(model: MomentModel, parameters: Parameters, block: Block) -> tuple[float, Statistics]:
    """The block's log-likelihood, and its statistics."""
    if not model._supplies("log_joint"):
        statistics = statistics_under(model, partial(model.posterior, parameters), block)
        return log_likelihood(model, parameters, block), statistics

    def of_piece(X: Array, weights: Array) -> tuple[float, Statistics]:
        joint = np.ascontiguousarray(model.log_joint(parameters, X).T)  # numpy reduces rows slowly
        peaks = joint.max(axis=0)
        shares = np.exp(joint - peaks)
        totals = shares.sum(axis=0)
        statistics = model.sufficient_statistics(X, (shares * (weights / totals)).T)
        return weights @ (peaks + np.log(totals)), dict(statistics)

    return sum_pieces(model, of_piece, block)


def to_carried(components: Array, statistics: Statistics) -> Summary:
    return {"version": _CARRIED_VERSION, "components": components, "sums": statistics}


def routed(carried: Summary | None, components: Array) -> Statistics | None:
    """The carried statistics, each old component's given whole to the nearest of ``components``."""
    if carried is None:
        return None
    check_version(carried, _CARRIED_VERSION)
    nearest = cdist(carried["components"], components, "sqeuclidean").argmin(axis=1)
    routes = np.eye(len(components))[:, nearest]
    return {name: np.tensordot(routes, sums, 1) for name, sums in carried["sums"].items()}


def without(model: MomentModel, parameters: Parameters, spare: int, X: Array) -> Array:
    """The rows' shares if the component ``spare`` were gone."""
    found = np.maximum(model.posterior(parameters, X), 1e-300)
    found[:, spare] = 0
    return normalize(found)


def removal_costs(model: MomentModel, parameters: Parameters, block: Block) -> Array:
    """(K,) the nats that the rows lose if one component goes, and the others stay."""
    found = shares(model, parameters, block.values)
    gained = np.log1p(-np.minimum(parameters.weights, 1 - 1e-12))
    return block.weights @ (gained - np.log(np.maximum(1 - found, 1e-12)))


def stretch(share: Callable[[Array], Array], mean: Array, direction: Array, block: Block) -> Array:
    """The scatter matrix of one component's rows, times ``direction``."""
    X, weights = block
    terms = weights * share(X) * (X @ direction - mean @ direction)
    return X.T @ terms - terms.sum() * mean
