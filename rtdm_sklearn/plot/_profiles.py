"""The classes' answers, as a picture."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.arguments import check_count
from .._linalg.arrays import Array
from .._models.latent_class.estimator import RegularizedTensorLatentClass
from ..inspection._clusters import class_profiles
from ..inspection._fitted import Fitted
from ._axes import LITERAL, one_axes, shortened, wrapped


class ProfilesDisplay:
    """A grid of each latent class's probability of each answer.

    Parameters
    ----------
    names : ndarray of str of shape (n_classes,)
        The classes' names.
    weights : ndarray of shape (n_classes,)
        Their shares of the rows.
    columns, categories : ndarray of shape (n_categories,)
        The column and the category of each answer.
    probabilities : ndarray of shape (n_classes, n_categories)
        Each class's probabilities.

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
        names: Array,
        weights: Array,
        columns: Array,
        categories: Array,
        probabilities: Array,
    ) -> None:
        self.names, self.weights, self.probabilities = names, weights, probabilities
        self.columns, self.categories = columns, categories

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, n_columns: int = 8, ax: Any = None
    ) -> ProfilesDisplay:
        """Plot the ``n_columns`` columns whose answers say most about the class."""
        fitted, table = Fitted(estimator, RegularizedTensorLatentClass), class_profiles(estimator)
        components, weights = fitted.estimator.components_, fitted.estimator.weights_
        space, width = fitted.estimator.make_model().space, components.shape[1]
        information = space.sums(
            weights @ (components * np.log(components / (weights @ components)))
        )
        ranks = np.argsort(np.argsort(-information, kind="stable"))
        shown = space.repeated(ranks) < check_count(n_columns, "n_columns", 1)
        return cls(
            names=fitted.titles,
            weights=weights,
            columns=table["column"][:width][shown],
            categories=table["category"][:width][shown],
            probabilities=components[:, shown],
        ).plot(ax)

    def plot(self, ax: Any = None) -> ProfilesDisplay:
        """Draw on ``ax``, or on a new figure."""
        n_classes, n_answers = self.probabilities.shape
        self.ax_ = axes = one_axes(ax)
        self.figure_ = axes.figure
        if ax is None:
            self.figure_.set_size_inches(3.5 + 1.1 * n_classes, 1.2 + 0.22 * n_answers)
        axes.imshow(self.probabilities.T, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (place, answer), value in np.ndenumerate(self.probabilities):
            colour = "white" if value > 0.6 else "black"
            axes.text(place, answer, f"{value:.0%}", color=colour, ha="center", va="center", size=8)
        for first in np.flatnonzero(self.columns[1:] != self.columns[:-1]):
            axes.axhline(first + 0.5, color="black", linewidth=0.6)
        pairs = zip(self.columns, self.categories, strict=True)
        answers = [f"{shortened(column)} = {shortened(str(value))}" for column, value in pairs]
        titles = [
            f"{wrapped(name)}\n{w:.0%} of rows"
            for name, w in zip(self.names, self.weights, strict=True)
        ]
        axes.set_yticks(range(n_answers), answers, size="small", **LITERAL)
        axes.set_xticks(range(n_classes), titles, size="small", **LITERAL)
        axes.xaxis.tick_top()
        return self
