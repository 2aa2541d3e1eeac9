"""The spaces in which components lie, with their distances, noise models and pseudo-counts.

An *observation* is the unit in which data are counted: a token, an answer or a point.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import autograd.numpy as anp
import numpy as np

from .._linalg.arrays import Array, ratio, row_dots, row_sums
from .._linalg.autodiff import MAX_TILT, Linearized, tilt, with_pull_back
from .parameters import Parameters

# Derived: the tokens in a pseudo-document. At this length, drawing tokens without replacement is
# the same as with it, so the document's moments are those of its word distribution.
PSEUDO_LENGTH = 1e12
# Tuned on the benchmark corpora: the count that additive smoothing gives each word of each topic.
SMOOTHING = 0.05
# Derived: enough bisection steps to find a fraction to within 1e-9.
_BISECTIONS = 32


class Scale(NamedTuple):
    """The amount of real data, and its mean and noise level."""

    n_samples: float
    row_size: float  # the mean number of observations in a row; see `Space.row_sizes`
    mean: Array  # (D,) the rows' mean, in the units of a component
    variances: Array | None = None  # (K,) for `Real`: a component's variance in one column
    # Whether the likelihood is defined at given components. It is not at a negative rate, say.
    allows: Callable[[Array], bool] = lambda components: True
    # (D,) for `Real`: each column's scale. Its variance is ``variances`` times the square of this.
    units: Array = 1.0


class MStepLoss(ABC):
    """The log-likelihood that the rows lose if the components leave the result of an M-step.

    The variables are the components' offsets, in units of their standard errors. So for small moves
    the loss is half their sum of squares, which suits a quasi-Newton method.
    """

    @abstractmethod
    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        """The nats lost, and the components (K, D). autograd traces it."""

    @abstractmethod
    def variables_at(self, components: Array) -> Array:
        """The inverse of `evaluate`."""


@dataclass(frozen=True)
class Space(ABC):
    """The set in which a model's components lie."""

    # Whether rows and components are never negative. Such rows are held as CSR.
    nonnegative: ClassVar[bool]
    # Whether each component is a single distribution over all the columns.
    of_words: ClassVar[bool] = False

    @property
    def n_distributions(self) -> int:
        """The number of probability distributions that make up one component."""
        return int(self.of_words)

    @abstractmethod
    def row_sizes(self, X: Array) -> Array:
        """The number of observations in each row."""

    @abstractmethod
    def feature_scales(self, mean: Array) -> Array:
        """What to multiply the columns by, so that their noise is about equal."""

    def precision(self, scale: Scale) -> Array:
        """(D,) weights on a component's squared errors, which make their variances about equal."""
        return self.feature_scales(scale.mean) ** 2

    @abstractmethod
    def unit(self, gradient: Array, parameters: Parameters, scale: Scale, n_pseudo: float) -> float:
        """The ``lam`` that moves a component by about one observation's standard deviation.

        It is infinite if the penalty's ``gradient`` is zero. See `Context.unit`.
        """

    @abstractmethod
    def m_step_loss(self, components: Array, counts: Array, scale: Scale) -> MStepLoss:
        """For an M-step that gave ``components``, from ``counts`` (K,) observations."""

    @abstractmethod
    def pseudo_rows(self, components: Array, masses: Array) -> tuple[Array, Array]:
        """Rows and weights that hold ``masses`` observations at each of ``components``."""

    @abstractmethod
    def complete(self, target: Array, components: Array) -> Array:
        """``target``, with its unknown (NaN) entries filled in from ``components``."""

    @abstractmethod
    def noise(self, components: Array, scale: Scale) -> Array:
        """The variance of each entry of a component, as estimated from one observation."""

    @abstractmethod
    def separation(self, first: Array, second: Array, scale: Scale) -> Array:
        """For each pair of components, the symmetric KL divergence of one observation."""

    @abstractmethod
    def best_shares(self, start: Array, end: Array, truth: Array) -> Array:
        """For each row, the fraction of the way from ``start`` to ``end`` nearest to ``truth``."""


@dataclass(frozen=True)
class Simplex(Space):
    """Rows are counts, and each component is a distribution over the columns.

    A pseudo-row is a distribution too. Its cost is its number of tokens times its Kullback-Leibler
    divergence from its initial value.
    """

    nonnegative = True
    of_words: ClassVar[bool] = True

    def row_sizes(self, X: Array) -> Array:
        return row_sums(X)

    def totals(self, components: Array) -> Array:
        """For each entry, the sum of the distribution that it belongs to. Differentiable."""
        return anp.sum(components, axis=-1, keepdims=True)

    def tilted_rows(self, components: Array, offsets: Array, scale: Scale) -> tuple[Array, Array]:
        """Pseudo-rows proportional to ``components * exp(offsets)``, and the cost of each."""
        rows, divergences = tilt(components, offsets)
        return PSEUDO_LENGTH * rows, scale.row_size * divergences

    def feature_scales(self, mean: Array) -> Array:
        # One over a Poisson count's standard deviation. Adding 1 / D bounds it for rare columns.
        return 1 / np.sqrt(mean + 1 / len(mean))

    def unit(self, gradient: Array, parameters: Parameters, scale: Scale, n_pseudo: float) -> float:
        rows = parameters.components
        centred = gradient - np.sum(rows * gradient, axis=1, keepdims=True)
        spreads = np.sqrt(np.sum(rows * centred**2, axis=1))
        if not spreads.max() > 1e-10 * np.sqrt(np.sum(rows * gradient**2, axis=1)).max():
            return np.inf
        spread = np.sqrt(np.mean(spreads[spreads > 1e-10 * spreads.max()] ** 2))
        return float(scale.row_size * (scale.n_samples + n_pseudo) / (len(rows) * spread))

    def _answer_shares(self, scale: Scale) -> Array:
        """The share of all observations in each column's block. A simplex is a single block."""
        return 1.0

    def m_step_loss(self, components: Array, counts: Array, scale: Scale) -> MStepLoss:
        return _CountLoss(self, components, counts[:, None] * self._answer_shares(scale))

    def pseudo_rows(self, components: Array, masses: Array) -> tuple[Array, Array]:
        return PSEUDO_LENGTH * components, masses / PSEUDO_LENGTH

    def complete(self, target: Array, components: Array) -> Array:
        # A partial target gives only the proportions among its known entries. So rescale those to
        # the total probability that the component gives the same columns.
        unknown, known = np.isnan(target), np.nan_to_num(target)
        factors = ratio(self.totals(components * ~unknown), self.totals(known))
        return np.where(unknown, components, known * factors)

    def noise(self, components: Array, scale: Scale) -> Array:
        return components

    def separation(self, first: Array, second: Array, scale: Scale) -> Array:
        # ``second`` may be an extrapolation with negative entries, so floor it before the
        # logarithm.
        logs = np.log((np.maximum(second, 1e-3 * first) + 1e-30) / (first + 1e-30))
        return np.sum((second - first) * logs, axis=1)

    def best_shares(self, start: Array, end: Array, truth: Array) -> Array:
        # Minimise KL(truth || start + share * move), by bisection on the sign of its derivative.
        shares, move = np.full((len(start), 1), 0.5), end - start
        for step in 0.5 ** np.arange(2, _BISECTIONS):
            shares += step * np.sign(row_dots(truth, move / (start + shares * move)))
        return shares[:, 0]


@dataclass(frozen=True)
class Real(Space):
    """Rows are real vectors, and each component is a point in the same space, such as a mean.

    A pseudo-row is a point too. Its cost is half its squared distance from its initial value, in
    standard deviations within a component.
    """

    nonnegative = False

    def row_sizes(self, X: Array) -> Array:
        sizes = np.ones(X.shape[0])
        if isinstance(X, np.ndarray):  # a row that is all NaN is not an observation
            rows = np.flatnonzero(np.isnan(X[:, 0]))
            sizes[rows] = ~np.isnan(X[rows]).all(axis=1)
        return sizes

    def feature_scales(self, mean: Array) -> Array:
        return np.ones(len(mean))

    def precision(self, scale: Scale) -> Array:
        return super().precision(scale) / scale.units**2

    def unit(self, gradient: Array, parameters: Parameters, scale: Scale, n_pseudo: float) -> float:
        deviation = np.sqrt(parameters.weights @ scale.variances)
        pull = deviation * np.linalg.norm(gradient * scale.units, axis=1).max()
        return float((scale.n_samples + n_pseudo) / (len(gradient) * pull)) if pull else np.inf

    def m_step_loss(self, components: Array, counts: Array, scale: Scale) -> MStepLoss:
        return _MeanLoss(components, np.sqrt(self.noise(components, scale) / (counts[:, None] + 1)))

    def pseudo_rows(self, components: Array, masses: Array) -> tuple[Array, Array]:
        return components, masses

    def complete(self, target: Array, components: Array) -> Array:
        return np.where(np.isnan(target), components, target)

    def noise(self, components: Array, scale: Scale) -> Array:
        assert scale.variances is not None
        return np.broadcast_to(scale.variances[:, None] * scale.units**2, components.shape)

    def separation(self, first: Array, second: Array, scale: Scale) -> Array:
        return np.sum(((first - second) / scale.units) ** 2, axis=1) / scale.variances

    def best_shares(self, start: Array, end: Array, truth: Array) -> Array:
        move = end - start
        return np.clip(ratio(row_dots(truth - start, move), row_dots(move, move))[:, 0], 1e-9, 1)


@dataclass(frozen=True)
class Positive(Real):
    """Rows are counts or sizes, and each component is a row of positive rates.

    It acts like `Real`, but during EM a penalty changes a rate multiplicatively, so the rate stays
    positive.
    """

    def m_step_loss(self, components: Array, counts: Array, scale: Scale) -> MStepLoss:
        return _RateLoss(components, np.sqrt(self.noise(components, scale) / (counts[:, None] + 1)))


class _CountLoss(MStepLoss):
    """For distributions: each is tilted by ``exp(offsets)``, and loses its token count times KL."""

    def __init__(self, space: Simplex, rows: Array, tokens: Array) -> None:
        self._totals, self._rows = space.totals, rows / space.totals(rows)
        self._tokens, self._counts = tokens, tokens * self._rows
        self._errors = 1 / np.sqrt(self._counts + 0.1)  # bounded for entries that were never seen

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        return _count_loss(variables, self)

    def linearized(self, variables: Array) -> Linearized:
        offsets = np.clip(self._errors * variables, -MAX_TILT, MAX_TILT)
        rows = np.exp(offsets)
        rows *= self._rows
        totals = self._totals(rows)
        rows /= totals
        lost = np.sum(self._counts * np.log(totals)) - np.vdot(self._counts, offsets)

        def pull_back(g: tuple[float, Array]) -> tuple[Array]:
            g_lost, g_rows = g
            gradient = g_rows + (g_lost * self._tokens - self._totals(g_rows * rows))
            gradient *= rows
            gradient -= g_lost * self._counts
            gradient *= self._errors
            return (gradient,)

        return (lost, rows), pull_back

    def variables_at(self, components: Array) -> Array:
        return np.log((components + 1e-300) / (self._rows + 1e-300)) / self._errors


@with_pull_back
def _count_loss(variables: Array, loss: _CountLoss) -> Linearized:
    """`_CountLoss.evaluate` as one primitive. autograd's own rules take twice as long."""
    return loss.linearized(variables)


class _MeanLoss(MStepLoss):
    """For Gaussian means with standard ``errors``: half the squared move, in those units."""

    def __init__(self, means: Array, errors: Array) -> None:
        self._means, self._errors = means, errors

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        return anp.sum(variables**2) / 2, self._means + self._errors * variables

    def variables_at(self, components: Array) -> Array:
        return ratio(components - self._means, self._errors)


class _RateLoss(_MeanLoss):
    """`_MeanLoss` on a logarithmic scale, so that the rates stay positive."""

    def evaluate(self, variables: Array) -> tuple[Array, Array]:
        logs = anp.clip(
            variables * self._errors / (self._means + self._errors), -MAX_TILT, MAX_TILT
        )
        return anp.sum(variables**2) / 2, self._means * anp.exp(logs)

    def variables_at(self, components: Array) -> Array:
        logs = np.log((components + 1e-300) / (self._means + 1e-300))
        return logs * (self._means + self._errors) / self._errors
