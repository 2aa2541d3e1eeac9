"""Reading components, and their names, out of arrays, data frames and fitted models."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._core.arrays import Array
from .._unwrap import unwrap
from ._names import finite_array, string_labels

OWNER = "Transfer's prior"


class Prior(NamedTuple):
    components: Array
    feature_names: Any
    component_names: list[str] | None


def _of_model(model: Any) -> Prior:
    unwrapped = unwrap(model)
    model, names = unwrapped.estimator, unwrapped.feature_names
    for attribute in ("means_", "cluster_centers_", "components_"):
        if hasattr(model, attribute):
            components = finite_array(getattr(model, attribute), OWNER)
            return Prior(components, names, getattr(model, "_component_names", None) or None)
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
