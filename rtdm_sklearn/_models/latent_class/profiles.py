"""The classes' answers, as a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ...inspection._fitted import Fitted
from .estimator import RegularizedTensorLatentClass


def class_profiles(model: Any) -> dict[str, Array]:
    """Each latent class's probability of each answer.

    Parameters
    ----------
    model : estimator
        A fitted `~rtdm_sklearn.RegularizedTensorLatentClass`.

    Returns
    -------
    dict of ndarray
        "topic" (the class's number, as in every table), "name", its "weight", the "column" and the
        "category", its "probability" in the class, and its "overall" probability in all classes.
    """
    fitted = Fitted(model, RegularizedTensorLatentClass)
    found = fitted.estimator
    n_classes, n_categories = found.components_.shape
    columns = np.repeat(found.columns_, [len(values) for values in found.categories_])
    return fitted.keys(n_categories) | {
        "weight": np.repeat(found.weights_, n_categories),
        "column": np.tile(columns, n_classes),
        "category": np.tile(np.concatenate(found.categories_), n_classes),
        "probability": found.components_.flatten(),
        "overall": np.tile(found.weights_ @ found.components_, n_classes),
    }
