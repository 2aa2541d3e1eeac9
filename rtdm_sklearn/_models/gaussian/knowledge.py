"""What a regularizer says of a mixture's weights and covariances, in the M-step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad
from scipy.optimize import minimize

from ..._linalg.arrays import Array, convert_covariances, normalize, ratio
from ..._protocol.parameters import Parameters
from ..._protocol.prior import MStepPrior
from .shapes import as_shape, per_component, posterior, spheres

# Fixed: a budget for each M-step under a penalty.
_STEPS = 40
# Fixed: a share of the variance at which the nearest mean decides all but the closest cases.
_NARROW = 0.2


def known(
    prior: MStepPrior, name: str, masses: Array, n_axes: int = 1, width: int = 1
) -> tuple[Array, Array]:
    """A parameter's target, zero where there is none, and the rows that it weighs."""
    target = prior.other_targets.get(name)
    if target is None:
        return np.zeros((len(masses), *[1] * (n_axes - 1))), 0 * masses
    masses = masses * ~np.isnan(target).reshape(len(target), -1).any(axis=1)
    return convert_covariances(np.nan_to_num(target), n_axes, width), masses


def mixing_weights(prior: MStepPrior, counts: Array, masses: Array) -> Array:
    """A target only says how the components that have one share their rows."""
    target, masses = known(prior, "weights", masses)
    own, held = counts + 1e-9 * counts.sum(), masses > 0
    if not held.any():
        return normalize(own)
    # The least trusted components count most: one that the data reject has another share too.
    mass = held.sum() ** 2 / np.sum(1 / masses[held])
    share = held * mass / (mass + own @ held)
    return normalize(own + share * (ratio(target, target @ held) * (own @ held) - own))


def at_targets(shape: str, prior: MStepPrior, start: Parameters) -> Parameters:
    """``start``, with the covariances and weights of the targets."""
    own, ones = per_component(shape, start), np.ones(len(start.weights))
    target, held = known(prior, "covariances", ones, own.ndim, start.components.shape[1])
    own = own + 0.9 * held.reshape(-1, *[1] * (own.ndim - 1)) * (target - own)
    weights = mixing_weights(prior, start.weights, ones)
    return start.replace(
        weights=weights, covariances=as_shape(shape, own, weights, start.components.shape[1])
    )


def nearest_gate(means: Array, variance: float, X: Array) -> Array:
    """Each row's responsibilities under equal, narrow spheres at ``means``."""
    ones = np.ones(len(means))
    return posterior("spherical", spheres(means, normalize(ones), _NARROW * variance * ones), X)[0]


def _least(cost: Callable[[Array], tuple[Array, Array]], penalty: Callable, steps: Array) -> Array:
    """The parameter at which cost plus penalty is least. ``steps`` are its standard errors."""

    def loss(flat: Array) -> Array:
        nats, parameter = cost(anp.reshape(flat, steps.shape) * steps)
        return nats + penalty(parameter)

    options = {"maxiter": _STEPS, "ftol": 1e-15}
    found = minimize(
        value_and_grad(loss), np.zeros(steps.size), jac=True, method="L-BFGS-B", options=options
    )
    return cost(found.x.reshape(steps.shape) * steps)[1]


def _weights_cost(counts: Array, moves: Array) -> tuple[Array, Array]:
    weights = counts * anp.exp(30 * anp.tanh(moves / 30))
    weights = weights / anp.sum(weights)
    return -anp.dot(counts, anp.log(weights / normalize(counts))), weights


def _variances_cost(variances: Array, entries: Array, moves: Array) -> tuple[Array, Array]:
    moves = 30 * anp.tanh(moves / 30)
    return anp.sum(entries * (moves + anp.exp(-moves) - 1)) / 2, variances * anp.exp(moves)


def _matrices_cost(found: Array, start: Array, rows: Array, moves: Array) -> tuple[Array, Array]:
    """The moves make a triangular root, in units of the root ``start``."""
    identity = np.eye(start.shape[-1])
    logs = 10 * anp.tanh(moves * identity / 10)
    roots = anp.matmul(start, moves * np.tri(len(identity), k=-1) + identity * anp.exp(logs))
    nats = anp.sum(rows * (anp.matmul(anp.linalg.inv(roots), found) ** 2 + 2 * logs)) / 2
    return nats, anp.matmul(roots, anp.swapaxes(roots, -1, -2))


def penalized(
    shape: str, prior: MStepPrior, n_samples: float, found: Parameters, last: Parameters
) -> Parameters:
    """An M-step's answer, under the regularizer's penalties on the weights and covariances."""
    counts, covariances = n_samples * found.weights + 1e-9, found["covariances"]
    if penalty := prior.other_values.get("weights"):
        weights = _least(partial(_weights_cost, counts), penalty, (counts + 1) ** -0.5)
        found = found.replace(weights=weights)
    if penalty := prior.other_values.get("covariances"):
        rows = (
            counts.sum()
            if shape == "tied"
            else (counts + 1).reshape(-1, *[1] * (covariances.ndim - 1))
        )
        rows = rows * (found.components.shape[1] if shape == "spherical" else 1)
        cost = partial(_variances_cost, covariances, rows)
        if shape in ("tied", "full"):  # too slow to settle in one step, so it goes on from the last
            root, start = np.linalg.cholesky([covariances, last["covariances"]])
            cost = partial(_matrices_cost, root, start, rows)
        steps = np.ones_like(covariances) / np.sqrt(rows)
        found = found.replace(covariances=_least(cost, penalty, steps))
    return found
