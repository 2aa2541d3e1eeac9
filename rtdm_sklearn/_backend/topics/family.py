"""Topic models from rows or from a stream. Implements `stream.Family`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import methodcaller

from ..protocols import Track
from ..rows import JoinedRows, LocalRows, Rows
from ..stream import Stream, summary_rank
from .model import TopicModel
from .moments import find_frame
from .screening import Census, screen, tamed_documents
from .summary import TopicSummary

Record = tuple[TopicSummary, Census]


@dataclass(frozen=True)
class TopicFamily:
    n_components: int
    alpha0: float | str
    track: Track

    def on_rows(self, rows: Rows) -> TopicModel:
        screening = screen(rows, self.n_components)
        if screening.census.n_filled + screening.census.n_endless == 0:
            raise ValueError(
                "X holds no tokens: every row with weight is empty. Check the vectorizer's "
                "vocabulary, min_df and stop words."
            )
        return TopicModel(rows, screening, self.n_components, self.alpha0, self.track)

    def summarize(self, model: TopicModel) -> Record | None:
        return model.frame and (TopicSummary.of(model.frame), model.screening.census)

    def fold(self, stream: Stream, rows: Rows) -> tuple[Record, Rows, list[Warning]]:
        summary, census = stream.summary or (None, None)
        screening = screen(rows, self.n_components, census)
        documents = rows.map(partial(tamed_documents, screening.limits))
        rank = summary_rank(self.n_components, len(screening.column_order))
        documents = JoinedRows(documents, summary) if summary else documents
        totals = documents.sum(methodcaller("totals"))
        frame = find_frame(documents, totals, rank, screening.column_order)
        return (TopicSummary.of(frame), screening.census), rows, screening.notes

    def on_stream(self, stream: Stream) -> TopicModel:
        summary, census = stream.summary or (None, None)
        sample = stream.sample()
        rows = LocalRows([sample])
        screening = screen(rows, self.n_components)
        if summary is None:
            return TopicModel(rows, screening, self.n_components, self.alpha0, self.track)
        # Warnings come from the rows as they arrive, not from their sample.
        documents: Rows = LocalRows([summary])
        notes = []
        if stream.buffer is not None:
            fresh = screen(LocalRows([stream.buffer]), self.n_components, census)
            documents = JoinedRows(documents, tamed_documents(fresh.limits, stream.buffer))
            notes = fresh.notes
        coverage = min(len(sample.weights) / sample.weights.sum(), 1.0)
        screening = screening._replace(notes=notes)
        return TopicModel(
            rows, screening, self.n_components, self.alpha0, self.track, documents, coverage
        )
