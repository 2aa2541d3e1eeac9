"""Tables so large that a mixture starts from its fit to a sample of the rows."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn._data.hashing import count_distinct, distinct_sample
from rtdm_sklearn._data.rows import Block, LocalRows


def blocks_of(X, n_blocks):
    return LocalRows([Block(part, np.ones(len(part))) for part in np.array_split(X, n_blocks)])


@pytest.mark.parametrize("seed", range(5))
def test_a_repeated_row_keeps_its_share_of_a_sample(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(20_000, 3))
    X[:8000], X[8000:9000] = X[0], X[8000]
    sample = distinct_sample(blocks_of(X, 1), 1000)
    heaviest = np.argsort(-sample.weights)[:2]
    assert_array_equal(sample.values[heaviest], X[[0, 8000]])
    assert_allclose(sample.weights[heaviest] / sample.weights.sum(), [0.4, 0.05], atol=0.001)
    assert 1000 <= len(sample.weights) <= 1002
    shuffled = distinct_sample(blocks_of(random.permutation(X), 7), 1000)
    assert_array_equal(shuffled.values, sample.values)
    assert_array_equal(shuffled.weights, sample.weights)


def test_a_sample_of_few_distinct_rows_is_the_whole_table():
    X = np.random.default_rng(0).poisson(1, (5000, 2)).astype(float)
    sample = distinct_sample(blocks_of(X, 3), 1000)
    rows, copies = np.unique(X, axis=0, return_counts=True)
    order = np.lexsort(sample.values.T[::-1])
    assert_array_equal(sample.values[order], rows)
    assert_array_equal(sample.weights[order], copies)
    assert [count_distinct(blocks_of(X, 3), most) for most in (5, 1000)] == [5, len(rows)]


@pytest.mark.parametrize("seed", range(4))
def test_a_cluster_of_identical_rows_is_found(seed):
    X, y = make_blobs(100_000, 5, centers=3, random_state=seed)
    X *= [1, 10, 100, 1, 1]
    X[:40_000], y[:40_000] = X[-1] + [5, 50, 0, 0, 0], 3
    assert adjusted_rand_score(y, GMM(4).fit_predict(X)) > 0.99


@pytest.mark.parametrize("gap_share", [0, 0.02])
def test_the_form_of_a_large_table_does_not_change_its_clusters(gap_share):
    # Seven components for twelve clusters: the likelihood has many local maxima.
    random = np.random.default_rng(0)
    X = make_blobs(45_000, 6, centers=12, cluster_std=np.linspace(1, 3, 12), random_state=0)[0]
    X = X @ random.normal(size=(6, 6))
    X[random.random(X.shape) < gap_share] = np.nan
    model = GMM(7, covariance_type="full")
    expected, order = model.fit_predict(X), random.permutation(len(X))
    forms = {
        "units": X * 10 ** random.uniform(-2, 2, 6) + random.normal(size=6),
        "columns": X[:, ::-1],
        "dask": da.from_array(X, (10_000, 6)),
    } | ({} if gap_share else {"sparse": sp.csr_array(X)})
    for name, form in forms.items():
        assert adjusted_rand_score(expected, np.asarray(model.fit_predict(form))) > 0.999, name
    assert adjusted_rand_score(expected[order], model.fit_predict(X[order])) > 0.999
