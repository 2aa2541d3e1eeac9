"""Dask arrays, on two worker processes that these tests start."""

import os
import signal
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn._data.dask import DaskRows
from rtdm_sklearn.regularizers import SeedWords, Transfer

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


def start_cluster():
    return distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)


@pytest.fixture(scope="module")
def client():
    with start_cluster() as cluster, distributed.Client(cluster) as client:
        yield client


def only_on_workers(block, client_process):
    assert block.size <= 1 or os.getpid() != client_process
    return block


@pytest.mark.parametrize("blocks", [np.asarray, sp.csr_array])
@pytest.mark.usefixtures("client")
def test_workers_give_the_in_memory_answer(case, blocks):
    kind, X, truth = case
    regularizer = (
        SeedWords([[int(truth[1].argmax())]]) if kind is LDA else Transfer(truth[:2] + 0.3)
    )
    weights = 1.0 + np.arange(len(X)) % 2
    lazy = da.from_array(X, chunks=((200, 0, len(X) - 200), 3 if kind is GMM else 40))
    lazy = lazy.map_blocks(only_on_workers, os.getpid(), meta=X).map_blocks(blocks)
    local, remote = (
        kind(3, regularizer=regularizer, refine_iter=2, random_state=0).fit(Z, None, weights)
        for Z in (X, lazy)
    )
    assert_allclose(remote.components_, local.components_, atol=1e-6)
    assert remote.score(lazy) == pytest.approx(local.score(X))
    for method in ["transform", "score_samples"] + ["predict"] * (kind is GMM):
        result = getattr(remote, method)(lazy)
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), getattr(local, method)(X), atol=1e-5)


@pytest.mark.usefixtures("client")
def test_unknown_row_counts(case):
    kind, X, _ = case
    lazy, kept = da.from_array(X, chunks=(130, -1)), X[:, 0] <= np.median(X[:, 0])
    kept[:130], kept[300:] = False, True
    lazy = lazy[da.from_array(kept, chunks=130)]
    assert np.isnan(lazy.shape[0])
    model = kind(3).fit(lazy)
    assert_allclose(model.components_, kind(3).fit(X[kept]).components_, atol=1e-9)
    assert_allclose(model.transform(lazy).compute(), model.transform(X[kept]), atol=1e-9)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-1, "Negative")])
def test_a_bad_value_in_one_block(counts, value, message):
    X = counts.astype(float)
    X[444, 50] = value
    with pytest.raises(ValueError, match=f"{message}.*column 50"):
        LDA(3).fit(da.from_array(X, chunks=(100, 40)))


def test_losing_a_worker_does_not_change_the_answer(counts, monkeypatch):
    with start_cluster() as cluster, distributed.Client(cluster) as client:
        sweep, calls, stopped = DaskRows.sweep, [], []

        def stop_one_midway(self, function, states):
            calls.append(states)
            if len(calls) == 3:  # the workers now hold the states of the first round
                held = client.has_what()
                stopped.append(max(held, key=lambda address: len(held[address])))
                assert held[stopped[0]]
                os.kill(client.run(os.getpid)[stopped[0]], signal.SIGKILL)
                while stopped[0] in client.has_what():  # or a peer waits out a timeout on it
                    time.sleep(0.05)
            return sweep(self, function, states)

        monkeypatch.setattr(DaskRows, "sweep", stop_one_midway)
        model = LDA(3, refine_iter=4).fit(da.from_array(counts, chunks=(50, -1)))
        client.wait_for_workers(
            2, timeout=60
        )  # a replacement that is still starting would stall the close
    assert len(calls) == 1 + 4  # the first shares, then the rounds
    assert_allclose(model.components_, LDA(3, refine_iter=4).fit(counts).components_, atol=1e-9)
