"""A mixture of spherical Gaussians, bound to the rows of one fit."""

from __future__ import annotations

from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ...exceptions import IdentifiabilityWarning
from ..arrays import Array, normalize
from ..protocols import Estimate, NotIdentified, Track
from ..rows import Rows
from .density import Statistics, expect, maximize
from .moments import Frame, decompose_sketch, find_frame, signal_to_noise
from .points import Screening
from .pseudo import PseudoMeans, PseudoPoints
from .splitting import split_and_merge

_CALIBRATION_ROUNDS = 10
_LIKELIHOOD_ROUNDS = 100
# In units of the largest eigenvalue that noise alone would give.
_WEAK_SIGNAL = 2.0
_CLEAR_SIGNAL = 3.0
# Rows per component below which third moments are noisy, and a second start is cheap.
_FEW_ROWS = 100.5
# Features per component from which a start within the basis costs only a few rounds of EM.
_MANY_FEATURES = 10


def count_parameters(n_components: int, n_features: int) -> int:
    return n_components * (n_features + 2) - 1


class MixtureModel:
    """Implements `protocols.Model`.

    The likelihood reads the screened points. The moments read them too, unless a stream passes
    its own ``moments``; the screened points are then a weighted sample of it.
    """

    kind = "mixture"

    def __init__(
        self, screening: Screening, n_components: int, track: Track, moments: Rows | None = None
    ) -> None:
        self.screening, self._n_components, self._track = screening, n_components, track
        self.rows, self._points, self._centre = screening.rows, screening.points, screening.centre
        self.moments = moments or screening.points
        self.n_samples = screening.n_rows
        self.notes = screening.notes
        self.frame: Frame | None = None
        self.spectrum = np.empty(0)
        self._has_clear_signal = True
        self._count, _, square = self._points.sum(methodcaller("totals"))
        self._variance = square / self._count / len(self._centre)
        # Rows equal but for rounding have no scale of their own to take a floor from.
        rounding = 1e-24 * np.mean(self._centre**2)
        self._floor = max(1e-10 * self._variance, rounding) or 1e-12

    def _centred(self, estimate: Estimate) -> Estimate:
        return estimate._replace(components=estimate.components - self._centre)

    def _expect(self, estimate: Estimate, with_sums: bool = False) -> Statistics:
        return self._points.sum(partial(expect, self._centred(estimate), with_sums))

    def _maximize(self, estimate: Estimate, statistics: Statistics) -> Estimate:
        result = maximize(self._centred(estimate), statistics, self._floor)
        if statistics.sums is None:
            return result._replace(components=estimate.components)
        return result._replace(components=result.components + self._centre)

    def fit_moments(self) -> Estimate:
        size, n_features = self._n_components, len(self._centre)
        if size > n_features:
            raise NotIdentified(
                f"n_components={size} exceeds n_features={n_features} (moments need a feature "
                "for each component)"
            )
        self.frame = frame = find_frame(self.moments, size - 1, self._track)
        self.spectrum = frame.eigenvalues
        signal = signal_to_noise(frame)
        means, weights, noise, _ = decompose_sketch(frame.sketch, frame.basis)
        variances = np.full(size, max(noise, 1e-3 * self._variance, self._floor))
        estimate = self.calibrate(Estimate(means + self._centre, weights, variances))
        self._has_clear_signal = size == 1 or signal[0] > _CLEAR_SIGNAL
        # Noise hides lost rank. With no clear direction at all, no fit can be told from another.
        if size > 1 and self._has_clear_signal and signal[-1] < _WEAK_SIGNAL:
            gain = self.log_likelihood(self._by_likelihood) - self.log_likelihood(estimate)
            if gain > count_parameters(size, n_features) / 4:
                raise NotIdentified(
                    f"only {np.sum(signal >= _WEAK_SIGNAL)} directions stand out from the noise, "
                    f"where n_components={size} needs {size - 1} (the means lie in a line or "
                    "plane, or there are too many components or too few rows)"
                )
        return estimate.take(estimate.heaviest_first())

    def _from_cells(self, means: Array, counts: Array, squares: float) -> Estimate:
        variances = np.full(len(means), max(squares / self._count / means.shape[1], self._floor))
        return Estimate(means + self._centre, normalize(counts + 1e-9 * self._count), variances)

    @cached_property
    def _by_likelihood(self) -> Estimate:
        cells = split_and_merge(self._points, len(self._centre), self._n_components)
        estimate = self._from_cells(*cells)
        previous = -np.inf
        for _ in self._track(range(_LIKELIHOOD_ROUNDS), "likelihood"):
            statistics = self._expect(estimate, with_sums=True)
            estimate = self._maximize(estimate, statistics)
            if statistics.log_likelihood - previous < 1e-4 * self._count:
                break
            previous = statistics.log_likelihood
        return estimate.take(estimate.heaviest_first())

    def fit_likelihood(self) -> Estimate:
        return self._by_likelihood

    def pseudo_rows(
        self, plain: Estimate, n_pseudo: float, random: np.random.RandomState
    ) -> PseudoPoints:
        assert self.frame is not None
        radius = self.screening.radius
        return PseudoPoints(self.moments, self.frame, self._centre, radius, plain, n_pseudo, random)

    def calibrate(self, estimate: Estimate) -> Estimate:
        for _ in range(_CALIBRATION_ROUNDS):
            before, estimate = estimate, self._maximize(estimate, self._expect(estimate))
            change = np.abs(np.log(estimate.dispersions / before.dispersions)) @ estimate.weights
            if change + np.abs(estimate.weights - before.weights).sum() < 0.02:
                break
        return estimate

    def unit(self, gradient: Array, estimate: Estimate, n_pseudo: float) -> float:
        deviation = np.sqrt(estimate.weights @ estimate.dispersions)
        pull = deviation * np.linalg.norm(gradient, axis=1).max()
        return float((self.n_samples + n_pseudo) / (self._n_components * pull)) if pull else np.inf

    def damage(self, plain: Estimate, estimate: Estimate) -> float:
        n_features = len(self._centre)
        score = self.log_likelihood(plain) / self._count
        lost = score - self.log_likelihood(estimate) / self._count
        one_blob = -n_features / 2 * np.log(2 * np.pi * np.e * max(self._variance, self._floor))
        # The plain fit owes this much of its likelihood to overfitting.
        flattered = count_parameters(self._n_components, n_features) / self._count
        return float(lost / (max(0.25 * (score - one_blob), 0.25) + flattered))

    def lost_component(self, plain: Estimate, components: Array) -> bool:
        moves = np.mean((components - plain.components) ** 2, axis=1)
        return bool((moves > plain.weights @ plain.dispersions).any())  # out of its own cluster

    def likelihood_step(self, estimate: Estimate, state: Any) -> tuple[Estimate, Any]:
        return self._maximize(estimate, self._expect(estimate, with_sums=True)), None

    def pseudo_counts(self, estimate: Estimate, n_pseudo: float) -> PseudoMeans:
        return PseudoMeans(estimate, self.n_samples, n_pseudo)

    def second_start(self) -> Estimate | None:
        size, n_features = self._n_components, len(self._centre)
        if self._count <= _FEW_ROWS * size:
            return self._by_likelihood
        if self.frame is None or size == 1 or n_features < _MANY_FEATURES * size:
            return None
        basis = self.frame.basis
        coordinates = self._points.map(methodcaller("within", basis))
        means, counts, _ = split_and_merge(coordinates, basis.shape[1], size)
        squares = self._count * n_features * self._variance - counts @ np.sum(means**2, axis=1)
        return self._from_cells(means @ basis.T, counts, squares)

    def log_likelihood(self, estimate: Estimate) -> float:
        return self._expect(estimate).log_likelihood

    def temper(self, start: Estimate, refined: Estimate, credit: float) -> Estimate:
        return refined  # the E-step is exact

    def review(self, estimate: Estimate) -> None:
        means, weights, variances = estimate
        # Components nearer than two deviations form a single bump; the lighter one is spare.
        close = cdist(means, means, "sqeuclidean") < 4 * np.minimum.outer(variances, variances)
        ranks = np.argsort(estimate.heaviest_first())
        spare = (close & np.greater.outer(ranks, ranks)).any(axis=1) & self._has_clear_signal
        empty = weights * self._count < min(1.5, 0.1 * self._count / len(means))
        dead = np.flatnonzero(spare | empty).tolist()
        if not dead:
            return
        message = (
            f"The data support fewer than n_components={len(means)} clusters: components {dead} "
            "are dead (they hold almost no rows, or repeat another). Lower n_components, remove "
            "outliers, or set refine_iter."
        )
        self.notes.append(IdentifiabilityWarning(message))
