"""From whatever a user calls an encoder to vectors, with no text encoded twice."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from .._linalg.arrays import Array
from .._optional import require
from .._progress import Track
from .rows import check_vectors

# Fixed: the texts in one call of the encoder; and, as documented, the fewest that are remembered.
_BATCH = 256
_REMEMBERED = 100_000


def key_of(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


@lru_cache(maxsize=2)
def _pretrained(name: str) -> Any:
    library = require("sentence_transformers", "encoder", f"The encoder {name!r}")
    try:
        return library.SentenceTransformer(name)
    except Exception as error:  # the hub's client, and each model's loader, raise their own kinds
        raise OSError(
            f"The encoder {name!r} could not be fetched or opened ({type(error).__name__}). Check "
            "the name and the network, or give the folder of a sentence-transformers model."
        ) from error


def check_encoder(encoder: Any) -> None:
    is_named = isinstance(encoder, str | os.PathLike)
    if not (encoder is None or is_named or callable(encoder) or hasattr(encoder, "encode")):
        raise TypeError(
            "encoder must be a model's name or folder, an object with encode, or a function from "
            f"a list of texts to vectors; got {type(encoder).__name__}. Pass vectors that you "
            "have already to fit, as in fit(texts, vectors=vectors)."
        )


def encoder_name(encoder: Any) -> str | None:
    """What a saved file can hold of an encoder. It holds no code."""
    return os.fspath(encoder) if isinstance(encoder, str | os.PathLike) else None


def _function(encoder: Any) -> Callable[[list[str]], Any]:
    if encoder is None:
        raise ValueError(
            "The model was fitted on vectors, but has no encoder for these texts; a saved file "
            "holds only an encoder's name. Use set_params(encoder=...), or pass their vectors, as "
            "in transform(texts, vectors=vectors)."
        )
    if isinstance(encoder, str | os.PathLike):
        encoder = _pretrained(os.fspath(encoder))
    return getattr(encoder, "encode", encoder)


class Memory:
    """The vectors that encoders have given. A model's clones share it; a pickle leaves it out."""

    def __init__(self) -> None:
        self._shelves: dict[Any, tuple[Any, dict[bytes, Array]]] = {}
        self._limit, self._lock = _REMEMBERED, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, ()

    def encode(
        self, encoder: Any, texts: Sequence[str], given: Mapping[bytes, Array], track: Track
    ) -> Array:
        """``given`` are vectors that came from the user, by `key_of` their texts."""
        with self._lock:
            # The encoder is kept beside its vectors, so that no other object can take its id.
            name = encoder if isinstance(encoder, str | os.PathLike) else id(encoder)
            known = self._shelves.setdefault(name, (encoder, {}))[1]
            keys = list(map(key_of, texts))
            pairs = dict(zip(keys, texts, strict=True)).items()
            new = [(key, text) for key, text in pairs if key not in given and key not in known]
            for first in track(range(0, len(new), _BATCH), "encoding") if new else ():
                new_keys, batch = zip(*new[first : first + _BATCH], strict=True)
                found = _function(encoder)(list(batch))
                found = check_vectors(found, len(batch), "The encoder's vectors", "text")
                known.update(zip(new_keys, found, strict=True))
            rows = [given[key] if key in given else known[key] for key in keys]
            self._limit = max(self._limit, 2 * len(keys))
            for key in list(islice(known, max(len(known) - self._limit, 0))):
                del known[key]
        check_widths(*rows)
        return np.array(rows)


def check_widths(*arrays: Array) -> None:
    if len(widths := sorted({array.shape[-1] for array in arrays})) > 1:
        raise ValueError(
            f"The vectors differ in width: {widths}. Those of all texts, words and descriptions "
            "must come from one encoder."
        )
