"""What a stream carries for covariances other than spheres."""

from __future__ import annotations

from functools import partial
from operator import sub
from typing import NamedTuple

import numpy as np

from ..._core.arrays import converted
from ..._core.rows import Block
from ..._core.stream import Stream, Summary
from .cells import Cells, Merging, lost_likelihood
from .data import Sample
from .points import Points
from .scatter import Clusters, Sums, expect
from .shapes import Density
from .shrinkage import Shrinkage
from .splitting import CELLS_PER_COMPONENT


class Carried(NamedTuple):
    cells: Clusters | None  # around the centre
    shrinkage: Shrinkage

    def tempered(self, chosen: Shrinkage, count: float) -> Shrinkage:
        """Only the rows at hand can be left out, so their choice counts by their share."""
        gone = 0.0 if self.cells is None else self.cells.counts.sum()
        return self.shrinkage.toward(chosen, np.sqrt(max(1 - gone / count, 0)))


def restore(before: Stream, data: Sample) -> Carried | None:
    if before.carried is None:
        return None
    cells = data.carried
    clusters = cells and Clusters(cells.counts, cells.means, before.carried["scatters"])
    return Carried(clusters, Shrinkage(*before.carried["shrinkage"]))


def _as_cells(clusters: Clusters) -> Cells:
    squares = converted(clusters.scatters, 2, clusters.means.shape[1]).sum(axis=1)
    return Cells(clusters.means, clusters.counts, np.maximum(squares, 0))


def _leaving(data: Sample, density: Density, held: Block) -> Clusters:
    """The rows that were at hand and are not ``held``."""
    screening, step = data.screening, partial(expect, density, None, None)
    kept = Points(screening.centre, screening.variance, screening.cut.clean(held))
    sums = Sums(*map(sub, screening.points.sweep(step, None)[0], step(kept, None)[0]))
    return sums.clusters(density.means)


def carry(
    data: Sample, density: Density, last: Clusters, shrinkage: Shrinkage, held: Block | None
) -> Summary:
    found = last if held is None else _leaving(data, density, held)
    found = Clusters(*(field[found.counts > 1e-9 * data.count] for field in found))
    if data.carried_shapes and (earlier := data.carried_shapes.cells):
        found = Clusters(*map(np.concatenate, zip(found, earlier, strict=True)))
    cells = _as_cells(found)
    merging = Merging(
        cells, partial(lost_likelihood, _as_cells(last).squares.sum() / data.count + data.floor)
    )
    merged = merging.down_to(CELLS_PER_COMPONENT * len(density.means))
    moves = found.means - merging.cells.means[merging.owners]
    members = np.equal.outer(np.flatnonzero(merging.alive), merging.owners)
    scatters = np.tensordot(
        members, found.scatters + found.times(found.counts, found.outer(moves)), 1
    )
    return merged.moved(data.centre).to_summary() | {
        "scatters": scatters,
        "shrinkage": list(shrinkage),
    }
