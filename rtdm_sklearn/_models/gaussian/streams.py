"""A mixture's side of `partial_fit`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import sub

import numpy as np

from ..._core.arrays import Array
from ..._core.parameters import Parameters
from ..._core.rows import Block, JoinedRows, LocalRows, Rows
from ..._core.stream import Folded, Stream, Update, summary_rank
from .cells import Cells, Merging, lost_likelihood
from .data import Sample, sample
from .density import Statistics, cluster_means, expect
from .moments import find_subspace
from .points import Points
from .screening import Cut, Screening, screen
from .splitting import CELLS_PER_COMPONENT
from .summary import CentralMoments


def _carried(update: Update) -> Cells | None:
    before, previous = update.before, update.previous
    if before.carried is not None:
        cells = Cells.from_summary(before.carried)
        return cells if len(cells.counts) else None
    held = before.held()
    gone = before.n_samples - (0 if held is None else held.weights.sum())
    if previous is None or gone < 1e-9 * before.n_samples:
        return None
    counts, n_features = gone * previous.weights, previous.components.shape[1]
    return Cells(previous.components, counts, counts * n_features * previous["covariances"])


def _screen(update: Update, n_components: int, leeway: float) -> Screening:
    """Outliers are judged against all that was seen, not against the chunk alone."""
    return screen(update.at_hand(), n_components, leeway, _carried(update))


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
    data = replace(data, rows=rows, n_samples=after.n_samples)
    if after.summary is None:
        return data
    moments: Rows = LocalRows([CentralMoments.from_summary(after.summary).around(data.centre)])
    if after.buffer is not None:
        moments = JoinedRows(moments, _inliers(screening, after.buffer))
    return replace(data, moments=moments)


def carry(data: Sample, parameters: Parameters, held: Block | None) -> Cells:
    """The carried cells, with new ones for the rows that were at hand and are not ``held``."""
    screening, centred = data.screening, data.centred(parameters)
    statistics = screening.points.sum(partial(expect, centred, True))
    noise = 1e-9 * statistics.counts.sum()
    if held is not None:
        kept = Points(screening.centre, screening.variance, screening.cut.clean(held))
        staying = expect(centred, True, kept)
        statistics = Statistics(*map(sub, statistics, staying))
    means, counts = cluster_means(centred.components, statistics), statistics.counts
    squares = statistics.squares - counts * np.sum((means - centred.components) ** 2, axis=1)
    cells = Cells(means, counts, np.maximum(squares, 0)).take(counts > noise).joined(data.carried)
    usual = len(data.centre) * parameters.weights @ parameters["covariances"]
    merging = Merging(cells, partial(lost_likelihood, usual))
    return merging.down_to(CELLS_PER_COMPONENT * len(means)).moved(data.centre)
