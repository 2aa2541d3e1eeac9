"""Pseudo-points for the moments.

Each point belongs to one component of the plain fit and costs its negative log-density under
that component. Under the whole mixture's density, the points of overlapping components would
drift to the common mode, and shrink the means even with no penalty.
"""

from __future__ import annotations

import numpy as np

from ..._core.arrays import Array, row_dots
from ..._core.descent import PseudoRows
from ..._core.parameters import Parameters
from ..._core.pseudo_data import follow
from ..._core.rows import Block, JoinedRows, add
from ..._core.traced import Linearized
from .data import Sample
from .moments import (
    centralize,
    decompose_sketch,
    find_subspace,
    influence,
    recover,
    signal_to_noise,
    sketch_points,
)
from .points import Points, Sketch
from .shapes import spheres

# Tuned on the paper's tasks: this many points, or so many for each component if that is more, did
# what 300 did.
_USUAL_ROWS = 32
_ROWS_EACH = 4


class PseudoPoints(PseudoRows):
    """Points near the plain means. The variables are offsets in standard deviations."""

    def __init__(
        self, data: Sample, plain: Parameters, n_pseudo: float, random: np.random.RandomState
    ) -> None:
        subspace, centre = data.subspace, data.centre
        assert subspace is not None
        self._points, self._centre, self._radius = data.moments, centre, data.screening.radius
        n_components, n_features = plain.components.shape
        n_pairs = int(
            min(n_pseudo, max(_USUAL_ROWS, _ROWS_EACH * n_components)) // (2 * n_components)
        )
        # Opposite pairs leave each mean where it was.
        noise = random.standard_normal((n_pairs * n_components, n_features))
        self.start = np.vstack([noise, -noise]) if n_pairs else np.zeros_like(plain.components)
        copies = len(self.start) // n_components
        self._means = np.tile(plain.components - centre, (copies, 1))
        self._deviation = np.sqrt(plain.weights @ plain["covariances"])
        self._weights = np.tile(n_pseudo / copies * plain.weights, copies)
        self._basis, self._real = subspace.basis, subspace.sketch
        means, _, _, rotation = decompose_sketch(subspace.sketch, subspace.basis)
        self._rotation = self._latest = rotation[:, follow(plain.components - centre, means)]

    def _centred(self, variables: Array) -> Linearized:
        points = self._means + self._deviation * variables
        # A point is held within reach of the real rows: a far one would own a component.
        squares = np.maximum(row_dots(points, points), self._radius**2)
        kept, held = self._radius / np.sqrt(squares), squares > self._radius**2

        def pull_back(g: Array) -> Array:
            return self._deviation * kept * (g - held * row_dots(g, points) / squares * points)

        return kept * points, pull_back

    def linearize(self, variables: Array) -> Linearized:
        (points, to_variables), basis, weights = (
            self._centred(variables),
            self._basis,
            self._weights,
        )
        sketch = add(self._real, sketch_points(points, weights, basis))
        central = centralize(sketch, basis)
        (means, _, _, self._latest), to_moments = recover(
            central, basis, sketch.count, self._rotation
        )

        def pull_back(g: tuple[float, Array]) -> tuple[Array]:
            by_points = influence(points, central, basis, to_moments(g[1])) / sketch.count
            return (weights[:, None] * (to_variables(by_points) + g[0] * variables),)

        return (weights @ row_dots(variables, variables)[:, 0] / 2, means + self._centre), pull_back

    def commit(self) -> None:
        self._rotation = self._latest

    def block(self, variables: Array) -> Block:
        return Block(self._centred(variables)[0] + self._centre, self._weights)

    def moved_by(self, moves: Array) -> Array:
        return self.start + np.tile(moves, (len(self.start) // len(moves), 1)) / self._deviation

    def refresh(self, variables: Array) -> Parameters:
        centred = self._centred(variables)[0]
        pseudo = Points(np.zeros_like(self._centre), 1.0, Block(centred, self._weights))
        subspace = find_subspace(JoinedRows(self._points, pseudo), self._basis.shape[1])
        signal_to_noise(subspace)
        own = sketch_points(centred, self._weights, subspace.basis)
        self._basis = subspace.basis
        self._real = Sketch(*(a - b for a, b in zip(subspace.sketch, own, strict=True)))
        means, weights, _, self._rotation = decompose_sketch(subspace.sketch, subspace.basis)
        return spheres(means + self._centre, weights, np.full(len(means), self._deviation**2))

    def reorder(self, order: Array) -> None:
        self._rotation = self._rotation[:, order]
