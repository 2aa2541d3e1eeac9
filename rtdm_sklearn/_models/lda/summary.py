"""A low-rank copy of the moments of documents that are no longer at hand."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import tensor
from ..._core.arrays import Array
from ..._core.stream import Summary, check_version
from .moments import Sketch, Subspace
from .screening import Statistics

# The keys below are stored in files. To change them, raise this and read the older ones too.
_VERSION = 1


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


def to_summary(subspace: Subspace, statistics: Statistics) -> Summary:
    scale, basis, _, sketch = subspace
    return {
        "version": _VERSION,
        "moment_tokens": sketch.tokens,
        "first": sketch.first,
        "factor": basis / scale[:, None] ** 2,
        "second": basis.T @ sketch.second,
        "third": sketch.third,
        "n_rows": statistics.n_rows,
        "n_filled_rows": statistics.n_filled,
        "n_fractional_rows": statistics.n_fractional,
        "n_tokens": statistics.n_tokens,
        "log_lengths": statistics.log_length,
        "smallest_counts": statistics.smallest,
        "document_frequencies": statistics.n_containing,
        "word_counts": statistics.singles,
        "word_repeats": statistics.doubles,
    }


def from_summary(summary: Summary) -> tuple[LowRankMoments, Statistics]:
    check_version(summary, _VERSION)
    moments = (summary[name] for name in ("moment_tokens", "first", "factor", "second", "third"))
    return LowRankMoments(*moments), Statistics(
        n_rows=summary["n_rows"],
        n_filled=summary["n_filled_rows"],
        n_pseudo=0.0,  # only a batch fit sets pseudo-documents apart
        n_fractional=summary["n_fractional_rows"],
        n_tokens=summary["n_tokens"],
        log_length=summary["log_lengths"],
        smallest=summary["smallest_counts"],
        n_containing=summary["document_frequencies"],
        singles=summary["word_counts"],
        doubles=summary["word_repeats"],
    )
