"""One versioned file for a fitted model, with no pickle in it. See ``doc/saving.rst``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .archive import read_archive, write_archive
from .codec import MODELS, Decoder, Encoder


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Save a fitted model. If this fails, a file already at ``path`` stays as it was.

    Built-in regularizers are saved with the model. Your own callable is not: the loaded model
    transforms and scores, and asks for the callable again before it is refitted.

    Parameters
    ----------
    model : RegularizedTensorLDA, RegularizedTensorGMM or TextTopicModel
        The model. After ``partial_fit`` it holds a sample of the rows, and so does the file.
    path : str or path-like
        The file to write. The name is used as it is; ``.rtdm`` is the usual suffix.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from rtdm_sklearn import RegularizedTensorGMM, load, save
    >>> model = RegularizedTensorGMM().fit([[0.0, 1.0], [2.0, 5.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "model.rtdm"))
    ...     load(pathlib.Path(folder, "model.rtdm")).means_
    array([[1., 3.]])
    """
    if type(model) not in MODELS:
        raise TypeError(
            f"save(model, path) takes one of {[kind.__name__ for kind in MODELS]}, not "
            f"{type(model).__name__}. For a search, save its best_estimator_; for a pipeline or a "
            "subclass, use joblib."
        )
    check_is_fitted(model)
    encoder = Encoder()
    write_archive(Path(path), encoder.encode(model), encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save`, in this or any earlier release. No code in it is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    RegularizedTensorLDA, RegularizedTensorGMM or TextTopicModel
        The fitted model.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, oversized, or of a newer format.
    """
    tree, arrays = read_archive(Path(path))
    try:
        model = Decoder(arrays).decode(tree)
        if type(model) not in MODELS:
            raise TypeError(f"it holds a {type(model).__name__}")
        check_is_fitted(model)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{os.fspath(path)} is damaged: it does not describe a model ({error!r}). Restore it "
            "from a copy, or fit and save the model again."
        ) from error
    return model
