"""A million generated documents: in memory, on dask, and as a stream."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any

import numpy as np
import scipy.sparse as sp

from rtdm_sklearn import RegularizedTensorLDA

from .isolation import isolated, megabytes
from .planted import draw_sparse_counts, l1_error, sparse_topics
from .protocol import held_out_nats
from .report import Report, main, timed

_WORDS, _TOPICS, _LENGTH, _BLOCK, _MILLION = 10_000, 20, 100, 25_000, 40
# Topics, seconds, seconds of all processors, and peak megabytes.
Outcome = tuple[np.ndarray, float, float, float]


def write_block(folder: Path, number: int) -> None:
    X = draw_sparse_counts(number + 1, _BLOCK, _WORDS, _TOPICS, _LENGTH)
    np.savez(folder / f"{number}.npz", X.data.astype("u1"), X.indices.astype("u2"), X.indptr)


def read_block(folder: Path, number: int) -> sp.csr_array:
    with np.load(folder / f"{number}.npz") as file:
        data, indices, indptr = (file[name] for name in file.files)
    return sp.csr_array((data, indices.astype("i4"), indptr.astype("i4")), (_BLOCK, _WORDS))


def _fitted(X: Any, **settings: Any) -> Outcome:
    start = process_time()
    model, seconds = timed(lambda: RegularizedTensorLDA(_TOPICS, **settings).fit(X))
    return model.components_, seconds, process_time() - start, megabytes()


def _warm_up() -> None:
    RegularizedTensorLDA(2).fit(draw_sparse_counts(0, 300, 50, 2, 30))


def in_memory(folder: Path) -> Outcome:
    _warm_up()
    return _fitted(sp.vstack([read_block(folder, number) for number in range(_MILLION)]))


def by_dask(folder: Path, refine_iter: int | str) -> Outcome:
    import dask
    import dask.array as da
    from distributed import Client

    meta = sp.csr_array((0, 0), dtype="u1")
    blocks = [dask.delayed(read_block)(folder, number) for number in range(_MILLION)]
    X = da.concatenate([da.from_delayed(block, (_BLOCK, _WORDS), meta=meta) for block in blocks])
    # Dask's default hands freed memory back at once, and each temporary array then pays again.
    keep = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in keep.items()})
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:

        def on_workers(function: Callable[[], float]) -> float:
            return sum(client.run(function).values())

        _warm_up()
        client.run(_warm_up)
        start = on_workers(_processor_seconds)
        *found, spent, memory = _fitted(X, refine_iter=refine_iter)
        return (
            *found,
            spent + on_workers(_processor_seconds) - start,
            memory + on_workers(megabytes),
        )


def _processor_seconds() -> float:
    return process_time()


def by_partial_fit(folder: Path) -> Outcome:
    _warm_up()
    model, start, spent = RegularizedTensorLDA(_TOPICS), perf_counter(), process_time()
    for number in range(0, _MILLION, 4):
        model.partial_fit(sp.vstack([read_block(folder, number + i) for i in range(4)]))
    times = perf_counter() - start, process_time() - spent
    return model.components_, *times, megabytes()


def run(report: Report) -> None:
    truth = sparse_topics(_WORDS, _TOPICS)
    test = draw_sparse_counts(0, 2000, _WORDS, _TOPICS, _LENGTH).astype(float)
    with TemporaryDirectory() as name:
        folder = Path(name)
        report.each(write_block, [(folder, number) for number in range(_MILLION)])
        outcomes = {
            "fit, in memory": isolated(in_memory, folder),
            "fit, two dask workers": isolated(by_dask, folder, "auto"),
            "the same, unrefined": isolated(by_dask, folder, 0),
            "partial_fit": isolated(by_partial_fit, folder),
        }
    first = outcomes["fit, in memory"][0]
    rows = [
        {"method": method, "seconds": f"{seconds:.0f}"}
        | {"CPU seconds": f"{spent:.0f}", "peak MB": f"{memory:.0f}"}
        | {"nats": f"{held_out_nats(topics, test):.3f}"}
        | {"L1 error": f"{l1_error(truth, topics):.3f}"}
        | {"L1 from the first": f"{l1_error(first, topics):.1g}"}
        for method, (topics, seconds, spent, memory) in outcomes.items()
    ]
    report.table("stream", rows)


PARTS = {"stream": run}

if __name__ == "__main__":
    main(__doc__, PARTS)
