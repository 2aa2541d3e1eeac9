"""Chooses a Gaussian mixture's covariance type and number of components by BIC."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ..._data.hashing import count_distinct
from ..._data.rows import Rows
from ..._fit.selection import SAMPLE_ROWS, Candidate, Search, Sizes
from .data import MixtureData
from .model import MixtureModel
from .solver import MixtureSolver

# Fixed, as documented: with more features than this, "auto" does not try "tied" or "full", which
# would cost as much as hundreds of spherical fits.
_MAX_MATRIX_FEATURES = 200
# Fixed: with this many times the least number of distinct rows, a matrix needs little shrinkage.
_LARGEST_MARGIN = 3.0


def _is_candidate(shape: str, size: int, data: MixtureData, n_distinct: Callable[[], int]) -> bool:
    """Whether to try this shape. A covariance matrix needs more distinct rows than it has columns.

    Copies of a row defeat the leave-one-out estimate of the shrinkage, so they need a margin.
    """
    if shape in ("spherical", "diag"):
        return True
    n_rows, n_features = data.count, len(data.centre)
    if n_features > _MAX_MATRIX_FEATURES:
        return False
    n_needed = n_features + size if shape == "tied" else size * (n_features + 1)
    margin = min(n_rows / n_distinct(), _LARGEST_MARGIN)
    return min(n_rows, n_distinct()) > max(margin, 1) * n_needed


def select_mixture(
    model: MixtureModel, shapes: Sequence[str], rows: Rows, sizes: Sizes
) -> Candidate:
    """The candidate of least BIC among these ``shapes``, which come simplest first."""
    most = sizes.most

    @cache
    def data_of(is_spherical: bool, size: int) -> MixtureData:
        if size < most and not (largest := data_of(is_spherical, most)).screening.has_far_rows:
            return largest  # no far rows, so the screening does not depend on the size
        shape = "spherical" if is_spherical else "diag"  # "tied" and "full" screen as "diag" does
        return MixtureSolver(replace(model, n_components=size, covariance_type=shape)).prepare(rows)

    @cache
    def n_distinct() -> int:
        return count_distinct(rows, SAMPLE_ROWS)

    @cache
    def candidates(size: int) -> list[Candidate]:
        found = []
        for shape in shapes:
            data = data_of(shape == "spherical", size)
            if len(shapes) > 1:
                if not _is_candidate(shape, size, data, n_distinct):
                    continue
                data = replace(data, columns=data_of(False, size).columns)
            solver = MixtureSolver(replace(model, n_components=size, covariance_type=shape))
            found.append(Candidate(solver, data))
        return found

    # BICs are comparable only on the same rows, so all use those kept at the largest size.
    first = data_of(shapes[0] == "spherical", most)
    if len(shapes) == 1:
        return Search(candidates, first.rows).least_bic(sizes)
    kept = data_of(False, most).rows
    best = Search(candidates, kept.map(first.screening.rule.downweight)).least_bic(sizes)
    if not first.screening.has_far_rows or best.solver.model.covariance_type == "spherical":
        return best
    # A non-spherical shape won, but on rows without the spherical model's outliers. Which rows
    # those are depends on the columns' units, so search the other shapes again with those rows put
    # back.
    return Search(lambda size: candidates(size)[1:], kept).least_bic(sizes)
