"""Everyday tables with known classes, and splits of them."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from .datasets import load_points

# The training sizes of each. The last is two thirds of all rows.
SIZES = {
    "iris": (100,),
    "wine": (118,),
    "breast cancer": (100, 379),
    "digits": (100, 400, 1198),
    "pendigits": (100, 400, 2000, 7328),
    "mnist5k": (100, 400, 3333),
}


@cache
def load_table(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Wine and breast cancer mix units, so they are standardised."""
    if name == "pendigits":
        return load_points(data, name)
    if name == "mnist5k":
        X, y = load_points(data, name)
        return PCA(30, random_state=0).fit_transform(X / 255), y
    X, y = getattr(datasets, f"load_{name.replace(' ', '_')}")(return_X_y=True)
    return scale(X) if name in ("wine", "breast cancer") else X, y


def split_table(data: Path, name: str, seed: int, size: int) -> tuple[np.ndarray, ...]:
    """Training rows and classes, then those of the third that is held out."""
    X, y = load_table(data, name)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [SIZES[name][-1]])
    return X[train[:size]], y[train[:size]], X[test], y[test]


def few_labels(classes: np.ndarray, per_class: int) -> np.ndarray:
    """Codes for the first rows of each class, and -1 for the others."""
    y = np.full(len(classes), -1)
    for label in np.unique(classes):
        y[np.flatnonzero(classes == label)[:per_class]] = label
    return y
