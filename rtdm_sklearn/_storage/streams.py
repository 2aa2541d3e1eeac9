"""The state of `partial_fit` as named arrays and numbers, with a version of its own."""

from __future__ import annotations

from typing import Any

from .._core.labelled import Labelled
from .._core.reservoir import Reservoir
from .._core.rows import Block
from .._core.stream import Stream, check_version

# Version 1 has no "carried", "stand_in" or "labelled".
_VERSION = 2


def _store_rows(block: Block | None) -> dict[str, Any] | None:
    return block and {"rows": block.values, "weights": block.weights}


def _restore_rows(stored: dict[str, Any] | None) -> Block | None:
    return None if stored is None else Block(stored["rows"], stored["weights"])


def store_stream(stream: Stream) -> dict[str, Any]:
    return {
        "version": _VERSION,
        "n_samples": stream.n_samples,
        "size": stream.size,
        "summary": stream.summary,
        "buffer": _store_rows(stream.buffer),
        "sample": _store_rows(stream.reservoir.block),
        "sample_priorities": stream.reservoir.priorities,
        "sample_threshold": stream.reservoir.threshold,
        "offered_weight": stream.reservoir.total_weight,
        "offered_rows": stream.reservoir.n_offered,
        "warm_start": stream.warm_start,
        "carried": stream.carried,
        "stand_in": _store_rows(stream.stand_in),
        "labelled": stream.labelled and stream.labelled._asdict(),
    }


def restore_stream(stored: dict[str, Any]) -> Stream:
    check_version(stored, _VERSION)
    reservoir = Reservoir(
        block=_restore_rows(stored["sample"]),
        priorities=stored["sample_priorities"],
        threshold=stored["sample_threshold"],
        total_weight=stored["offered_weight"],
        n_offered=stored["offered_rows"],
    )
    return Stream(
        summary=stored["summary"],
        buffer=_restore_rows(stored["buffer"]),
        reservoir=reservoir,
        n_samples=stored["n_samples"],
        size=stored["size"],
        warm_start=stored["warm_start"],
        carried=stored.get("carried"),
        stand_in=_restore_rows(stored.get("stand_in")),
        labelled=Labelled(**stored["labelled"]) if stored.get("labelled") else None,
    )
