"""Pseudo-points for the moments, and for the M-step.

Each point belongs to one component of the plain fit and costs its negative log-density under
that component. Under the whole mixture's density, the points of overlapping components would
drift to the common mode, and shrink the means even with no penalty.
"""

from __future__ import annotations

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from ..arrays import Array
from ..protocols import Estimate
from ..pseudo_data import follow
from ..rows import Block, JoinedRows, Rows, add
from .moments import Frame, decompose_sketch, find_frame, signal_to_noise, sketch_points
from .points import Points, Sketch

_USUAL_ROWS = 32


class PseudoPoints:
    """Points near the plain means. The variables are offsets in standard deviations."""

    def __init__(
        self,
        points: Rows,
        frame: Frame,
        centre: Array,
        radius: float,
        plain: Estimate,
        n_pseudo: float,
        random: np.random.RandomState,
    ) -> None:
        self._points, self._centre, self._radius = points, centre, radius
        n_components, n_features = plain.components.shape
        n_pairs = int(min(n_pseudo, max(_USUAL_ROWS, 4 * n_components)) // (2 * n_components))
        # Opposite pairs leave each mean where it was.
        noise = random.standard_normal((n_pairs * n_components, n_features))
        self.start = np.vstack([noise, -noise]) if n_pairs else np.zeros_like(plain.components)
        copies = len(self.start) // n_components
        self._means = np.tile(plain.components - centre, (copies, 1))
        self._deviation = np.sqrt(plain.weights @ plain.dispersions)
        self._weights = np.tile(n_pseudo / copies * plain.weights, copies)
        self._basis, self._real = frame.basis, frame.sketch
        means, _, _, rotation = decompose_sketch(frame.sketch, frame.basis)
        self._rotation = self._latest = rotation[:, follow(plain.components - centre, means)]

    def _centred(self, variables: Array) -> Array:
        points = self._means + self._deviation * variables
        # A point is held within reach of the real rows: a far one would own a component.
        squares = anp.sum(points * points, axis=1, keepdims=True)
        return points * (self._radius / anp.sqrt(anp.maximum(squares, self._radius**2)))

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        sketch = add(
            self._real, sketch_points(self._centred(variables), self._weights, self._basis)
        )
        means, _, _, rotation = decompose_sketch(sketch, self._basis, self._rotation)
        self._latest = getval(rotation)
        return anp.dot(self._weights, anp.sum(variables**2, axis=1)) / 2, means + self._centre

    def commit(self) -> None:
        self._rotation = self._latest

    def block(self, variables: Array) -> Block:
        return Block(self._centred(variables) + self._centre, self._weights)

    def refresh(self, variables: Array) -> Estimate:
        centred = self._centred(variables)
        pseudo = Points(np.zeros_like(self._centre), 1.0, Block(centred, self._weights))
        frame = find_frame(JoinedRows(self._points, pseudo), self._basis.shape[1])
        signal_to_noise(frame)
        own = sketch_points(centred, self._weights, frame.basis)
        self._basis = frame.basis
        self._real = Sketch(*(a - b for a, b in zip(frame.sketch, own, strict=True)))
        means, weights, _, self._rotation = decompose_sketch(frame.sketch, frame.basis)
        return Estimate(means + self._centre, weights, np.full(len(means), self._deviation**2))

    def reorder(self, order: Array) -> None:
        self._rotation = self._rotation[:, order]


class PseudoMeans:
    """One point for each component, averaged into that component's mean."""

    def __init__(self, estimate: Estimate, n_samples: float, n_pseudo: float) -> None:
        self._means = estimate.components
        self._weight = n_pseudo / len(self._means)
        share = self._weight / (self._weight + n_samples * estimate.weights)
        self._reach = (share * np.sqrt(estimate.dispersions))[:, None]
        self.start = np.zeros_like(self._means)
        self.origin = self._means / np.sqrt(estimate.dispersions)[:, None]

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        return self._weight / 2 * anp.sum(variables**2), self._means + self._reach * variables

    def commit(self) -> None:
        """Nothing here is warm-started."""
