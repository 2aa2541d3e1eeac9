"""The optimisation trace."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.arrays import Array
from ..inspection._fitted import Fitted
from ._axes import ACCENT, AFTER, several_axes


class TraceDisplay:
    """The loss of the pseudo-data loop and its two terms, step by step.

    Dots mark refreshed steps, whose values are exact; the line between them is an approximation.

    Parameters
    ----------
    history : dict of ndarray
        An estimator's ``history_``.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        Of the loss, the penalty and the pseudo-data's cost.
    figure_ : matplotlib Figure
        The figure.
    """

    def __init__(self, *, history: dict[str, Array]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> TraceDisplay:
        """Plot a regularized fit. ``ax`` is one axes to split, or three."""
        history = Fitted(estimator).estimator.history_
        if len(history["loss"]) == 0:
            raise ValueError(
                "A plain fit has no trace. Fit with a regularizer, and n_pseudo and lam above 0."
            )
        return cls(history=history).plot(ax)

    def plot(self, ax: Any = None) -> TraceDisplay:
        """Draw on ``ax``, or on a new figure."""
        self.axes_ = several_axes(ax, 3, 3, (3.2, 2.8))
        exact = self.history["refreshed"]
        steps = np.arange(1, len(exact) + 1)
        titles = {"loss": "loss", "penalty": "penalty", "pseudo_cost": "cost of the pseudo-data"}
        for axes, (key, title) in zip(self.axes_, titles.items(), strict=True):
            axes.plot(steps, self.history[key], color=AFTER)
            axes.plot(steps[exact], self.history[key][exact], "o", color=ACCENT, label="refreshed")
            axes.set(xlabel="step", ylabel=title)
        self.axes_[0].legend(frameon=False)
        self.figure_ = self.axes_[0].figure
        return self
