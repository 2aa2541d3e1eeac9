"""Texts on their way into a vectorizer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from numbers import Number
from typing import Any

import numpy as np


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, or the missing value of numpy or pandas."""
    if value is None or value is np.ma.masked:
        return True
    differs = value != value
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is value


def vectorize(method: Callable[[Any], Any], texts: Any) -> Any:
    """``method(texts)``, with an error that names the row if one is not a text."""
    shape = getattr(texts, "shape", ())
    if len(shape) == 2:  # iterating over a data frame would yield its column names
        raise ValueError(
            f"The vectorizer takes one text for each document, but X has shape {shape}. Pass the "
            "one column of texts; for a matrix of counts, use RegularizedTensorLDA."
        )
    latest: list[tuple[int, Any]] = []

    def watched() -> Iterator[Any]:
        for row, text in enumerate(texts):
            latest[:] = [(row, text)]
            yield text

    read_once = isinstance(texts, Iterator) or not isinstance(texts, Iterable)
    try:
        return method(watched() if read_once else texts)
    except (AttributeError, TypeError, ValueError) as error:
        # Only after a failure, since a vectorizer of the user's own may cope with such rows.
        for row, text in latest if read_once else enumerate(texts):
            if is_missing(text) or isinstance(text, Number):
                raise ValueError(
                    f"Row {row} of X (counted from 0) is {text!r}, not a text. Drop the rows with "
                    'missing texts, or fill them in with "".'
                ) from error
        raise
