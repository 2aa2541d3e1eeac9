"""Reading components, and their names, out of arrays, data frames and fitted models."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._core.arrays import Array
from .._unwrap import unwrap
from ._names import finite_array, string_labels

OWNER = "Transfer's prior"


class Prior(NamedTuple):
    components: Array
    feature_names: Any
    component_names: Sequence[str | None] | None
    # For means at the end of a pipeline: the same in its input's coordinates, and its steps that
    # learned new axes.
    as_input: Prior | None = None
    learned_axes: Sequence[str] = ()


def _as_input(prior: Prior, steps: list[Any]) -> Prior:
    means = prior.components
    for step in reversed(steps):
        # A step that cannot be undone, such as an imputer, may still keep the coordinates. If it
        # does not, the result fits no rows and is never chosen.
        with suppress(AttributeError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of missing feature names
            means = finite_array(step.inverse_transform(means), OWNER)
    names = getattr(steps[0], "feature_names_in_", None)
    fits = names is not None and len(names) == means.shape[1]
    return Prior(means, names if fits else None, prior.component_names)


def _of_model(model: Any) -> Prior:
    unwrapped = unwrap(model)
    model, names = unwrapped.estimator, unwrapped.feature_names
    for attribute in ("means_", "cluster_centers_", "components_"):
        if hasattr(model, attribute):
            components = finite_array(getattr(model, attribute), OWNER)
            prior = Prior(components, names, getattr(model, "_component_names", None) or None)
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
    components = finite_array(prior, OWNER)
    if components.ndim != 2 or components.size == 0:
        raise ValueError(
            f"{OWNER} has shape {components.shape}. It needs one row for each known component and "
            "one column for each feature; for a single component, pass [row]."
        )
    columns, index = getattr(prior, "columns", None), getattr(prior, "index", None)
    return Prior(components, string_labels(columns), string_labels(index))
