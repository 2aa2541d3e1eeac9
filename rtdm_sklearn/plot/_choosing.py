"""The evidence for each number of components, side by side."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..inspection._choosing import compare_n_components
from ._axes import ACCENT, AFTER, several_axes

_TITLES = {
    "log_likelihood": "held-out log-likelihood",
    "coherence": "coherence",
    "stability": "stability",
}


class NComponentsDisplay:
    """Held-out likelihood, coherence and stability against the number of components.

    Parameters
    ----------
    table : mapping of arrays
        From `~rtdm_sklearn.inspection.compare_n_components`.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        One for each measure.
    figure_ : matplotlib Figure
        The figure.
    """

    def __init__(self, table: Any) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, n_components: Iterable[int], *, ax: Any = None, **options: Any
    ) -> NComponentsDisplay:
        """Plot `~rtdm_sklearn.inspection.compare_n_components`, which gets the ``options``."""
        return cls(compare_n_components(estimator, X, n_components, **options)).plot(ax)

    def plot(self, ax: Any = None) -> NComponentsDisplay:
        """Draw on ``ax`` (one axes to split, or one for each measure), or on a new figure."""
        keys, sizes = [key for key in _TITLES if key in self.table], self.table["n_components"]
        self.axes_ = several_axes(ax, len(keys), 3, (3.2, 2.9))
        for axes, key in zip(self.axes_, keys, strict=True):
            axes.plot(sizes, self.table[key], "o-", color=AFTER, label="mean")
            axes.set_title(_TITLES[key], fontsize="medium")
            axes.set_xlabel("n_components")
            axes.locator_params(axis="x", integer=True)
            axes.spines[["top", "right"]].set_visible(False)
        last = self.axes_[-1]
        last.plot(sizes, self.table["least_stability"], "o--", color=ACCENT, label="least")
        last.set_ylim(0, 1.03)
        last.legend(frameon=False, fontsize="small")
        self.figure_ = last.figure
        return self
