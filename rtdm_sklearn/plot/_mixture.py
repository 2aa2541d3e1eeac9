"""A mixture in two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._models.gaussian.estimator import RegularizedTensorGMM
from ..inspection._fitted import Fitted
from ..regularizers._names import Columns
from ._axes import ACCENT, AFTER, BEFORE, LITERAL, one_axes


def _plane(model: RegularizedTensorGMM) -> Array:
    """Two directions: those in which the means differ most, then the first features."""
    means = model.means_ - model.weights_ @ model.means_
    spanning = np.vstack([means, 1e-6 * (np.abs(means).max() or 1) * np.eye(2, means.shape[1])])
    return np.linalg.svd(spanning, full_matrices=False)[2][:2].T


class MixtureDisplay:
    """Rows, pseudo-points, and the means before and after, as in the paper's Figure 1.

    Parameters
    ----------
    points, pseudo_points, before, after : ndarray of shape (n, 2)
        The rows, the pseudo-points, and the plain and final means.
    names : ndarray of str
        What to write beside each mean.
    axis_labels : sequence of two str
        What the coordinates are.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.
    """

    def __init__(
        self,
        *,
        points: Array,
        pseudo_points: Array,
        before: Array,
        after: Array,
        names: Array,
        axis_labels: Sequence[str],
    ) -> None:
        self.points, self.pseudo_points = points, pseudo_points
        self.before, self.after = before, after
        self.names, self.axis_labels = names, axis_labels

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, features: Sequence[int | str] | None = None, ax: Any = None
    ) -> MixtureDisplay:
        """Plot a fitted mixture over ``X``: on two ``features``, or where the means differ most."""
        fitted = Fitted(estimator, RegularizedTensorGMM)
        model, n_features = fitted.estimator, len(fitted.words)
        if n_features < 2:
            raise ValueError("MixtureDisplay needs two features or more. For one, use a histogram.")
        if features is None and n_features > 2:
            plane, labels = _plane(model), ["first axis of the means", "second axis of the means"]
        else:
            finder = Columns(n_features, fitted.words, "MixtureDisplay")
            columns = finder.match([0, 1] if features is None else list(features))[1]
            if len(columns) != 2:
                raise ValueError(f"features must be two known names or positions; got {features}.")
            plane = np.equal.outer(np.arange(n_features), columns).astype(float)
            labels = list(fitted.words[columns])
        named = dict(enumerate(model._component_names))
        return cls(
            points=fitted.rows(X) @ plane,
            pseudo_points=model.pseudo_data_ @ plane,
            before=model.unregularized_components_ @ plane,
            after=model.means_ @ plane,
            names=np.array([named.get(i) or str(i) for i in range(len(fitted.names))]),
            axis_labels=labels,
        ).plot(ax)

    def plot(self, ax: Any = None) -> MixtureDisplay:
        """Draw on ``ax``, or on a new figure."""
        self.ax_ = ax = one_axes(ax)
        ax.scatter(*self.points.T, s=8, color=BEFORE, linewidths=0, label="rows")
        if len(self.pseudo_points):
            ax.scatter(*self.pseudo_points.T, s=22, marker="x", color=ACCENT, label="pseudo-points")
        if not np.array_equal(self.before, self.after):
            ax.plot(*np.stack([self.before.T, self.after.T], axis=1), color="black", linewidth=0.7)
            style = {"facecolors": "white", "edgecolors": "black", "zorder": 3}
            ax.scatter(*self.before.T, s=45, label="plain means", **style)
        ax.scatter(*self.after.T, s=70, marker="s", color=AFTER, zorder=4, label="means")
        for name, mean in zip(self.names, self.after, strict=True):
            ax.annotate(name, mean, (7, 5), textcoords="offset points", zorder=5, **LITERAL)
        ax.set_xlabel(self.axis_labels[0], **LITERAL)
        ax.set_ylabel(self.axis_labels[1], **LITERAL)
        ax.legend(fontsize="small")
        self.figure_ = ax.figure
        return self
