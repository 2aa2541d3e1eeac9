"""A low-rank copy of the moments of documents that are no longer at hand."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.stream import Summary, check_version
from .census import Census
from .moments import Sketch, Subspace

# The keys below are stored in files. To change them, raise this and read the older ones too.
# Version 1 has two more, which are not read.
_VERSION = 2


class LowRankMoments(NamedTuple):
    """``E2 ~ F second F'`` and ``E3 ~ third(F, F, F)``. It answers like `moments.Documents`."""

    tokens: Array  # (3,)
    first: Array  # (D,)
    factor: Array  # (D, r)
    second_core: Array  # (r, r)
    third_core: Array  # (r, r, r)

    def totals(self) -> tuple[Array, Array]:
        return self.tokens, self.first

    def second(self, basis: Array) -> Array:
        return self.factor @ (self.second_core @ (self.factor.T @ basis))

    def sketch(self, basis: Array) -> tuple[Sketch, None]:
        third = tensor.transform(self.third_core, self.factor.T @ basis)
        return Sketch(self.tokens, self.first, self.second(basis), third), None


def to_summary(subspace: Subspace, census: Census) -> Summary:
    scale, basis, _, sketch = subspace
    return {
        "version": _VERSION,
        "moment_tokens": sketch.tokens,
        "first": sketch.first,
        "factor": basis / scale[:, None] ** 2,
        "second": basis.T @ sketch.second,
        "third": sketch.third,
        "n_rows": census.n_rows,
        "n_filled_rows": census.n_filled,
        "n_fractional_rows": census.n_fractional,
        "n_tokens": census.n_tokens,
        "smallest_counts": census.smallest,
        "document_frequencies": census.n_containing,
        "word_counts": census.singles,
    }


def from_summary(summary: Summary) -> tuple[LowRankMoments, Census]:
    check_version(summary, _VERSION)
    moments = (summary[name] for name in ("moment_tokens", "first", "factor", "second", "third"))
    return LowRankMoments(*moments), Census(
        n_rows=summary["n_rows"],
        n_filled=summary["n_filled_rows"],
        n_pseudo=0.0,  # only a batch fit sets pseudo-documents apart
        n_fractional=summary["n_fractional_rows"],
        n_tokens=summary["n_tokens"],
        smallest=summary["smallest_counts"],
        n_containing=summary["document_frequencies"],
        singles=summary["word_counts"],
    )
