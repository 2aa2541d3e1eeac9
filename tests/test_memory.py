"""Memory follows the non-zeros and the size of the model, never rows times columns."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA

pytestmark = pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning")


def sparse_rows(n_rows, n_columns, years=False):
    random = np.random.default_rng(0)
    columns = random.integers(1, n_columns, (n_rows, 5))
    columns[:, 1] = 1 + np.arange(n_rows) % 3
    values = random.integers(1, 4, columns.shape) + 5.0 * (np.arange(5) == 1)
    if years:
        columns[:, 0], values[:, 0] = 0, random.integers(2000, 2003, n_rows)
    places = np.repeat(np.arange(n_rows), 5), columns.ravel()
    return sp.csr_array((values.ravel(), places), (n_rows, n_columns))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@pytest.mark.parametrize("refine_iter", [0, 2])
def test_a_column_of_years(refine_iter):
    X, model = sparse_rows(50_000, 50_000, years=True), GMM(3, refine_iter=refine_iter)
    assert peak_megabytes(lambda: model.fit(X).predict(X)) < 150


def test_that_centring_is_exact():
    X = sparse_rows(600, 30, years=True)
    X.data[X.indices == 0] += 1e9
    assert_allclose(GMM(3).fit(X).means_, GMM(3).fit(X.toarray()).means_, rtol=1e-12, atol=1e-5)


@pytest.mark.parametrize("kind", [LDA, GMM])
def test_going_on_from_a_wide_fit(kind):
    X = sparse_rows(1000, 200_000)
    model = kind(3).fit(X)
    assert peak_megabytes(lambda: model.partial_fit(X[:10]).partial_fit(X)) < 600
