"""A model's E-step over blocks of rows, and the statistics of a stream's rows that have left."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Array
from ..model import MomentModel
from ..parameters import Parameters
from ..rows import Block
from ..stream import Summary, check_version
from .sums import sum_pieces

Statistics = dict[str, Array]
_VERSION = 1


def statistics_under(model: MomentModel, posterior: Callable, block: Block) -> Statistics:
    def of_piece(X: Array, weights: Array) -> Statistics:
        return dict(model.sufficient_statistics(X, weights[:, None] * posterior(X)))

    return sum_pieces(model, of_piece, block)


def log_likelihood(model: MomentModel, parameters: Parameters, block: Block) -> float:
    return sum_pieces(model, lambda X, w: w @ model.log_likelihood(parameters, X), block)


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
    return {"version": _VERSION, "components": components, "sums": statistics}


def routed(carried: Summary | None, components: Array) -> Statistics | None:
    """The carried statistics, each old component's given whole to the nearest of ``components``."""
    if carried is None:
        return None
    check_version(carried, _VERSION)
    nearest = cdist(carried["components"], components, "sqeuclidean").argmin(axis=1)
    routes = np.eye(len(components))[:, nearest]
    return {name: np.tensordot(routes, sums, 1) for name, sums in carried["sums"].items()}
