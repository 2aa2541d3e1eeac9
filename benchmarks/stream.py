"""Ten million generated documents, never all in memory. Needs 3 GB in the temporary folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from rtdm_sklearn import RegularizedTensorLDA

from .isolation import added_memory, isolated, megabytes
from .peers import bags_of_words
from .planted import draw_sparse_counts, l1_error, sparse_topics
from .protocol import held_out_nats
from .report import Report, Row, main, timed

_WORDS, _TOPICS, _LENGTH, _BLOCK, _MILLION = 50_000, 20, 100, 25_000, 40
_PEER_BATCH = 2000
# Topics, documents seen, seconds, peak megabytes, and passes.
Outcome = tuple[np.ndarray, int, float, float, Any]


def write_block(folder: Path, number: int) -> None:
    X = draw_sparse_counts(number + 1, _BLOCK, _WORDS, _TOPICS, _LENGTH)
    np.savez(folder / f"{number}.npz", X.data.astype("u1"), X.indices.astype("u2"), X.indptr)


def read_block(folder: Path, number: int) -> sp.csr_array:
    with np.load(folder / f"{number}.npz") as file:
        data, indices, indptr = (file[name] for name in file.files)
    return sp.csr_array((data, indices.astype("i4"), indptr.astype("i4")), (_BLOCK, _WORDS))


@contextmanager
def _on_cluster(folder: Path, n_blocks: int, n_workers: int) -> Iterator[tuple[Any, Any, Any]]:
    """The blocks as a dask array, a client, and a record of the tasks that it runs."""
    import dask
    import dask.array as da
    from distributed import Client, get_task_stream

    meta = sp.csr_array((0, 0), dtype="u1")
    blocks = [dask.delayed(read_block)(folder, number) for number in range(n_blocks)]
    X = da.concatenate([da.from_delayed(block, (_BLOCK, _WORDS), meta=meta) for block in blocks])
    # Dask's default hands freed memory back at once, and each temporary array then pays again.
    keep = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in keep.items()})
    with Client(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) as client:
        client.run(megabytes)  # imports the package
        with get_task_stream() as tasks:
            yield X, client, tasks


def _block_terms(tasks: Any) -> list[dict[str, Any]]:
    """One task for each block in each pass."""
    return [task for task in tasks.data if str(task["key"]).startswith("_term")]


def by_dask(folder: Path, n_blocks: int, n_workers: int) -> Outcome:
    with _on_cluster(folder, n_blocks, n_workers) as (X, client, tasks):
        model, seconds = timed(lambda: RegularizedTensorLDA(_TOPICS, refine_iter=0).fit(X))
        memory = megabytes() + sum(client.run(megabytes).values())
    passes = len(_block_terms(tasks)) / n_blocks
    return model.components_, n_blocks * _BLOCK, seconds, memory, f"{passes:g}"


def traffic(folder: Path, n_blocks: int) -> Row:
    with _on_cluster(folder, n_blocks, 2) as (X, client, tasks):
        added = added_memory(lambda: RegularizedTensorLDA(_TOPICS, refine_iter=0).fit(X))[1]
        sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    terms = _block_terms(tasks)
    return {
        "documents": f"{n_blocks * _BLOCK:,}",
        "passes": f"{len(terms) / n_blocks:g}",
        "terms, MB a block": f"{sum(task['nbytes'] for task in terms) / n_blocks / 1e6:.0f}",
        "sent by workers, MB a block": f"{sum(sent.values()) / n_blocks / 1e6:.0f}",
        "added to the client, MB": f"{added:.0f}",
    }


def by_partial_fit(folder: Path, n_blocks: int) -> Outcome:
    model, start = RegularizedTensorLDA(_TOPICS, refine_iter=0), perf_counter()
    for number in range(0, n_blocks, 8):
        model.partial_fit(sp.vstack([read_block(folder, number + i) for i in range(8)]))
    return model.components_, n_blocks * _BLOCK, perf_counter() - start, megabytes(), 1


def _batches(folder: Path) -> Iterator[sp.csr_array]:
    for number in count():
        block = read_block(folder, number % (10 * _MILLION)).astype(float)
        yield from (block[start : start + _PEER_BATCH] for start in range(0, _BLOCK, _PEER_BATCH))


def by_peer(folder: Path, library: str, budget: float) -> Outcome:
    """Online LDA, until ``budget`` seconds are spent. Converting formats is not timed."""
    from gensim.models import LdaModel
    from sklearn.decomposition import LatentDirichletAllocation

    if library == "gensim":
        words = {column: str(column) for column in range(_WORDS)}
        model = LdaModel(None, _TOPICS, words, alpha="symmetric", eval_every=None, random_state=0)
        convert, update = bags_of_words, model.update
    else:
        settings = {"batch_size": _PEER_BATCH, "total_samples": 1e7, "random_state": 0}
        model = LatentDirichletAllocation(_TOPICS, **settings)
        convert, update = sp.csr_matrix, model.partial_fit
    spent = seen = 0
    for batch in map(convert, _batches(folder)):
        spent, seen = spent + timed(lambda batch=batch: update(batch))[1], seen + _PEER_BATCH
        if spent >= budget:
            break
    topics = model.get_topics() if library == "gensim" else model.components_
    return topics / topics.sum(axis=1, keepdims=True), seen, spent, megabytes(), "-"


def run(report: Report) -> None:
    truth = sparse_topics(_WORDS, _TOPICS)
    test = draw_sparse_counts(0, 2000, _WORDS, _TOPICS, _LENGTH).astype(float)
    rows: list[Row] = []

    def record(method: str, outcome: Outcome) -> float:
        topics, seen, seconds, memory, passes = outcome
        row = {"method": method, "documents": f"{seen:,}", "passes": passes}
        row |= {"seconds": f"{seconds:.0f}", "peak MB": f"{memory:.0f}"}
        row |= {"nats": f"{held_out_nats(topics, test):.3f}"}
        rows.append(row | {"L1 error": f"{l1_error(truth, topics):.3f}"})
        print(*rows[-1].values(), flush=True)  # the whole table is most of an hour away
        return seconds

    with TemporaryDirectory() as name:
        folder = Path(name)
        report.each(write_block, [(folder, number) for number in range(10 * _MILLION)])
        record("partial_fit", isolated(by_partial_fit, folder, _MILLION))
        for millions, n_workers in ((1, 1), (1, 2), (10, 2)):
            outcome = isolated(by_dask, folder, millions * _MILLION, n_workers)
            budget = record(f"fit on dask, n_workers={n_workers}", outcome)
        peers = ("scikit-learn", "gensim")  # side by side, on a core each
        outcomes = report.each(by_peer, [(folder, peer, budget) for peer in peers])
        for peer, outcome in zip(peers, outcomes, strict=True):
            record(f"{peer}, online", outcome)
    report.table("stream", rows)


def run_traffic(report: Report) -> None:
    sizes = (_MILLION // 4, _MILLION)
    with TemporaryDirectory() as name:
        report.each(write_block, [(Path(name), number) for number in range(max(sizes))])
        report.table("traffic", [isolated(traffic, Path(name), size) for size in sizes])


if __name__ == "__main__":
    main(__doc__, {"stream": run, "traffic": run_traffic})
