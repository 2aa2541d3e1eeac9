"""Mixtures from rows or from a stream. Implements `stream.Family`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from ..protocols import Track
from ..rows import JoinedRows, LocalRows, Rows
from ..stream import Stream, summary_rank
from .model import MixtureModel
from .moments import find_frame
from .points import Points, screen
from .summary import MixtureSummary


@dataclass(frozen=True)
class MixtureFamily:
    n_components: int
    track: Track

    def on_rows(self, rows: Rows) -> MixtureModel:
        return MixtureModel(screen(rows), self.n_components, self.track)

    def summarize(self, model: MixtureModel) -> MixtureSummary | None:
        return model.frame and MixtureSummary.of(model.frame, model.moments, model.screening.centre)

    def fold(self, stream: Stream, rows: Rows) -> tuple[MixtureSummary, Rows, list[Warning]]:
        # Outliers are judged against all that was seen, not against the chunk alone.
        held = stream.reservoir.sample()
        screening = screen(rows if held is None else JoinedRows(rows, held))
        centre, rows = screening.centre, rows.map(screening.clean)
        points = rows.map(partial(Points, centre, screening.variance))
        if stream.summary is not None:
            points = JoinedRows(points, stream.summary.around(centre))
        frame = find_frame(points, summary_rank(self.n_components, len(centre)))
        return MixtureSummary.of(frame, points, centre), rows, screening.notes

    def on_stream(self, stream: Stream) -> MixtureModel:
        screening = screen(LocalRows([stream.sample()]))
        if stream.summary is None:
            return MixtureModel(screening, self.n_components, self.track)
        moments: Rows = LocalRows([stream.summary.around(screening.centre)])
        if stream.buffer is not None:
            waiting = Points(screening.centre, screening.variance, screening.clean(stream.buffer))
            moments = JoinedRows(moments, waiting)
        return MixtureModel(screening, self.n_components, self.track, moments)
