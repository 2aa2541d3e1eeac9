"""The pseudo-data of a Gaussian mixture: points that are added to the real rows' moments.

Each point belongs to one component of the plain (unregularized) fit, and costs its negative
log-density under that component. Under the whole mixture's density, the points of overlapping
components would drift to the common mode, and shrink the means even with no penalty.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval
from scipy.spatial.distance import cdist

from ..._data.rows import Block, JoinedRows, Rows, add
from ..._linalg.arrays import Array
from ..._protocol.model import MomentModel
from ..._protocol.parameters import NotIdentified, Parameters, match_components
from ..._protocol.solver import PseudoRows
from .data import MixtureData
from .moments import GaussianSubspace, find_subspace, signal_to_noise
from .points import Points
from .shapes import inverse_factors, spheres


class RealMoments(NamedTuple):
    """The real rows and their moments, as the pseudo-data loop needs them."""

    points: Rows  # blocks of `Points`, relative to ``centre``
    subspace: GaussianSubspace
    centre: Array
    radius: float  # pseudo-points stay within this distance of the centre


class PseudoPoints(PseudoRows):
    """A point near each plain mean. The variables are their offsets, in standard deviations."""

    def __init__(
        self, model: MomentModel, real: RealMoments, plain: Parameters, n_pseudo: float
    ) -> None:
        self._points, subspace, centre, self._radius = real
        self._centre = centre
        self.start, self._means = np.zeros_like(plain.components), plain.components - centre
        self._deviation = np.sqrt(plain.weights @ plain["covariances"])
        self._weights = n_pseudo * plain.weights
        self._model, self._basis, self._real = model, subspace.basis, subspace.sketch._asdict()
        self._begin(model, self._real, self._basis, self._means)

    def _centred(self, variables: Array) -> Array:
        """The pseudo-points that ``variables`` stand for, relative to the real rows' centre."""
        points = self._means + self._deviation * variables
        # Clip each point to the radius, or a far one would take a component for itself.
        squares = anp.maximum(anp.sum(points * points, axis=1, keepdims=True), self._radius**2)
        return points * (self._radius * squares**-0.5)

    def _pseudo_sums(self, variables: Array) -> dict[str, Array]:
        """The moment sums of the pseudo-points alone, in the current basis."""
        return dict(self._model.moments(self._centred(variables), self._weights, self._basis))

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        sums = add(self._real, self._pseudo_sums(variables))
        means = self._recover(self._model, sums, self._basis, warm=True).components
        return anp.sum(self._weights[:, None] / 2 * variables**2), means + self._centre

    def block(self, variables: Array) -> Block:
        return Block(self._centred(variables) + self._centre, self._weights)

    def moved_by(self, moves: Array) -> Array:
        return moves / self._deviation

    def refresh(self, variables: Array) -> Parameters:
        pseudo = Points(0 * self._centre, 1.0, Block(self._centred(variables), self._weights))
        subspace = find_subspace(JoinedRows(self._points, pseudo), self._basis.shape[1])
        signal_to_noise(subspace)
        joint = subspace.sketch._asdict()
        means, weights, _ = self._recover(self._model, joint, subspace.basis, warm=False).values()
        self._basis = subspace.basis
        self._real = {name: joint[name] - own for name, own in self._pseudo_sums(variables).items()}
        return spheres(means + self._centre, weights, np.full(len(means), self._deviation**2))


def _whitened(centre: Array, whitener: Array, block: Block) -> Points:
    return Points(centre, 0.0, block).in_basis(whitener)


def _max_squared_norm(points: Points) -> list[float]:
    return [points.norms[points.weights > 0].max(initial=0)]


class WhitenedPoints(PseudoRows):
    """Pseudo-points for a tied mixture, which is a spherical one after whitening.

    The rows are whitened by the covariance that EM found. EM's means are more accurate than the
    moments', so the result is EM's means, plus the shift that the pseudo-points cause in the
    moments' means.
    """

    def __init__(
        self, model: MomentModel, data: MixtureData, plain: Parameters, n_pseudo: float
    ) -> None:
        size, whitener = len(plain.weights), inverse_factors(plain["covariances"])
        self._plain, self._centre = plain, data.centre
        self._whitener, self._root = whitener, np.linalg.cholesky(plain["covariances"]).T
        points = data.rows.map(partial(_whitened, data.centre, whitener))
        subspace = find_subspace(points, size - 1)
        signal_to_noise(subspace)
        radius = float(np.sqrt(max(points.sum(_max_squared_norm))))
        means = (plain.components - data.centre) @ whitener
        real = RealMoments(points, subspace, 0 * data.centre, radius)
        unit_spheres = spheres(means, plain.weights, np.ones(size))
        self._spheres = PseudoPoints(model, real, unit_spheres, n_pseudo)
        self.start = self._spheres.start
        found = self._spheres.refresh(self.start).components
        self._spheres.commit(order := match_components(means, found))
        self._moments_means, self._order = found[order], order
        errors = np.linalg.norm(self._moments_means - means, axis=1)
        if np.any(errors > np.min(cdist(means, means) + np.diag([np.inf] * size), axis=1) / 2):
            raise NotIdentified("the moments and EM find different clusters")

    def _moved(self, means: Array) -> Array:
        """EM's means, plus the unwhitened shift of ``means`` from the moments' initial means."""
        return self._plain.components + anp.dot(means - self._moments_means, self._root)

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        cost, means = self._spheres.evaluate(variables)
        self._order, self._last = np.arange(len(self._order)), getval(means)
        return cost, self._moved(means)

    def refresh(self, variables: Array) -> Parameters:
        found = self._spheres.refresh(variables).components
        self._order = match_components(self._last, found)
        return self._plain.replace(components=self._moved(found[self._order]))

    def commit(self, order: Array = np.s_[:]) -> None:
        """Keeps the last decomposition, and puts EM's and the moments' means in ``order``."""
        self._spheres.commit(self._order[order])
        self._plain = self._plain.take(np.arange(len(self._order))[order])
        self._moments_means = self._moments_means[order]

    def block(self, variables: Array) -> Block:
        whitened = self._spheres.block(variables)
        return Block(whitened.values @ self._root + self._centre, whitened.weights)

    def moved_by(self, moves: Array) -> Array:
        return self._spheres.moved_by(moves @ self._whitener)
