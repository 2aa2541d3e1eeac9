"""A mixture's side of `partial_fit`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import sub

import numpy as np

from ..._core.arrays import Array, ratio
from ..._core.rows import Block, JoinedRows, LocalRows, Rows
from ..._core.stream import Folded, Stream, Summary, Update, summary_rank
from .cells import Cells, Merging, lost_likelihood
from .data import Sample, sample
from .em import State
from .expectation import Clusters, EStep, Sums
from .moments import find_subspace
from .points import Points
from .screening import Cut, Screening, screen
from .shapes import Density
from .shrinkage import Shrinkage
from .splitting import CELLS_PER_COMPONENT
from .summary import CentralMoments


def _carried(update: Update) -> Clusters | None:
    before, previous = update.before, update.previous
    if before.carried is not None:
        means, counts, squares = Cells.from_summary(before.carried)
        scatters = before.carried.get("scatters", squares / means.shape[1])  # spheres store none
        return Clusters(counts, means, scatters) if len(counts) else None
    held = before.held()
    gone = before.n_samples - (0 if held is None else held.weights.sum())
    if previous is None or gone < 1e-9 * before.n_samples:
        return None
    counts = gone * previous.weights
    return Clusters(counts, previous.components, counts * previous["covariances"])


def _screen(update: Update, n_components: int, leeway: float) -> Screening:
    """Outliers are judged against all that was seen, not against the chunk alone."""
    carried = _carried(update)
    return screen(update.at_hand(), n_components, leeway, carried and carried.cells())


def _is_outlier(cut: Cut, block: Block) -> Array:
    return cut.kept(block) < 0.5


def _inliers(screening: Screening, block: Block) -> Points:
    weights = block.weights * ~_is_outlier(screening.cut, block)
    return Points(screening.centre, screening.variance, Block(block.values, weights))


def fold(update: Update, rows: Rows, n_components: int, leeway: float) -> Folded:
    screening, summary = _screen(update, n_components, leeway), update.before.summary
    centre, points = screening.centre, rows.map(partial(_inliers, screening))
    if summary is not None:
        points = JoinedRows(points, CentralMoments.from_summary(summary).around(centre))
    subspace = find_subspace(points, summary_rank(n_components, len(centre)))
    summary = CentralMoments.of(subspace, points, centre).to_summary()
    return Folded(summary, set_aside=partial(_is_outlier, screening.cut))


def prepare(update: Update, after: Stream, n_components: int, leeway: float) -> Sample:
    screening = _screen(update, n_components, leeway)
    rows = LocalRows([screening.cut.clean(after.sample())])
    data = sample(screening, update.chunk, _carried(update))
    chosen = (update.before.carried or {}).get("shrinkage")
    data = replace(
        data, rows=rows, n_samples=after.n_samples, shrinkage=chosen and Shrinkage(*chosen)
    )
    if after.summary is None:
        return data
    moments: Rows = LocalRows([CentralMoments.from_summary(after.summary).around(data.centre)])
    if after.buffer is not None:
        moments = JoinedRows(moments, _inliers(screening, after.buffer))
    return replace(data, moments=moments)


def _leaving(data: Sample, step: EStep, held: Block | None) -> Clusters:
    """The rows that were at hand and are not ``held``."""
    screening = data.screening
    sums = screening.points.sweep(step, None)[0]
    if held is not None:
        kept = Points(screening.centre, screening.variance, screening.cut.clean(held))
        sums = Sums(*map(sub, sums, step(kept, None)[0]))
    return sums.clusters(step.density.means)


def carry(data: Sample, density: Density, state: State | None, held: Block | None) -> Summary:
    """The carried cells, with new ones for the rows that leave."""
    found = state.clusters if state and held is None else None
    found = found or _leaving(data, EStep(density), held)
    found = Clusters(*(field[found.counts > 1e-9 * data.count] for field in found))
    if data.carried:
        found = Clusters(*map(np.concatenate, zip(found, data.carried, strict=True)))
    cells = found.cells()
    usual = ratio(cells.squares.sum(), cells.counts.sum()) + data.floor
    merging = Merging(cells, partial(lost_likelihood, usual))
    merged = merging.down_to(CELLS_PER_COMPONENT * len(density.means))
    summary = merged.moved(data.centre).to_summary()
    if state is None or density.shape == "spherical":
        return summary
    moves = found.means - merging.cells.means[merging.owners]
    members = np.equal.outer(np.flatnonzero(merging.alive), merging.owners)
    scatters = found.scatters + found.times(found.counts, found.outer(moves))
    return summary | {
        "scatters": np.tensordot(members, scatters, 1),
        "shrinkage": list(state.shrinkage),
    }
