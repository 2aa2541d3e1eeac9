"""Reading components, and their names, out of arrays, data frames and fitted models."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, converted
from .._unwrap import unwrap
from ._names import finite_array, string_labels

OWNER = "Transfer's prior"
# Fixed, to bound memory: the numbers in the covariances that are converted to a pipeline's input.
_MAX_CONVERTED = 25_000_000


class Prior(NamedTuple):
    components: Array
    feature_names: Any
    component_names: Sequence[str | None] | None
    # For means at the end of a pipeline: the same in its input's coordinates, and its steps that
    # learned new axes.
    as_input: Prior | None = None
    learned_axes: Sequence[str] = ()
    # A mixture's "weights" and "covariances", each with a first axis over the components.
    others: dict[str, Array] | None = None


def _mixture_parts(model: Any) -> dict[str, Array] | None:
    if not all(hasattr(model, name) for name in ("means_", "weights_", "covariances_")):
        return None
    covariances = finite_array(model.covariances_, OWNER)
    if getattr(model, "covariance_type", None) == "tied":
        covariances = np.tile(covariances, (len(model.weights_), 1, 1))
    return {"weights": finite_array(model.weights_, OWNER), "covariances": covariances}


def _undone(points: Array, steps: list[Any]) -> Array:
    for step in reversed(steps):
        # A step that cannot be undone, such as an imputer, may still keep the coordinates. If it
        # does not, the result fits no rows and is never chosen.
        with suppress(AttributeError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of missing feature names
            points = finite_array(step.inverse_transform(points), OWNER)
    return points


def _as_input(prior: Prior, steps: list[Any]) -> Prior:
    means, others = _undone(prior.components, steps), prior.others
    names = getattr(steps[0], "feature_names_in_", None)
    fits = names is not None and len(names) == means.shape[1]
    width = prior.components.shape[1]
    if others and means.shape[1] == width and len(means) * width**2 <= _MAX_CONVERTED:
        slopes = _undone(prior.components[0] + np.eye(width), steps) - means[0]
        matrices = converted(others["covariances"], 3, width)
        others = others | {"covariances": slopes.T @ matrices @ slopes}
    elif others:  # the directions that were dropped have no known spread
        others = {"weights": others["weights"]}
    return Prior(means, names if fits else None, prior.component_names, others=others)


def _of_model(model: Any) -> Prior:
    unwrapped = unwrap(model)
    model, names = unwrapped.estimator, unwrapped.feature_names
    for attribute in ("means_", "cluster_centers_", "components_"):
        if hasattr(model, attribute):
            components = finite_array(getattr(model, attribute), OWNER)
            prior = Prior(components, names, getattr(model, "_component_names", None) or None)
            prior = prior._replace(others=_mixture_parts(model))
            if attribute == "components_" or not unwrapped.steps:
                return prior
            axes = [type(step).__name__ for step in unwrapped.steps if hasattr(step, "components_")]
            return prior._replace(as_input=_as_input(prior, unwrapped.steps), learned_axes=axes)
    raise ValueError(
        f"{OWNER}, {type(model).__name__}, is not fitted, or has no components_, means_ or "
        "cluster_centers_. Fit it first, or pass an array."
    )


def read_prior(prior: Any) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if hasattr(prior, "get_params"):
        return _of_model(prior)
    components = finite_array(prior, OWNER, gaps=True)
    if components.ndim != 2 or components.size == 0:
        raise ValueError(
            f"{OWNER} has shape {components.shape}. It needs one row for each known component and "
            "one column for each feature; for a single component, pass [row]."
        )
    columns, index = getattr(prior, "columns", None), getattr(prior, "index", None)
    return Prior(components, string_labels(columns), string_labels(index))
