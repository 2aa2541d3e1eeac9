"""The same data give the same model in any ordinary container, which is never changed."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA


def read_only(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


def read_only_csr(X):
    X = sp.csr_array(X.astype(float))
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    return X


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def repeated_entries(X):
    """Each count as that many ones, in a type too small for their sum."""
    rows, columns = (np.repeat(index, X[X > 0]) for index in np.nonzero(X))
    return sp.coo_array((np.ones(len(rows), np.int8), (rows, columns)), X.shape)


def untidy_csr(X):
    """Unsorted, repeated and explicitly zero entries."""
    halves = np.hstack([X // 2, X - X // 2]).astype(np.int8)[:, ::-1]
    columns = np.tile(np.arange(X.shape[1])[::-1], 2 * len(X))
    return sp.csr_array((halves.ravel(), columns, np.arange(len(X) + 1) * halves.shape[1]), X.shape)


CONTAINERS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "matrix": lambda X: sp.csr_matrix(X).todense(),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "read-only csr": read_only_csr,
    "int64 indices": wide_indices,
    "repeated entries": repeated_entries,
    "untidy csr": untidy_csr,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X).astype("int32[pyarrow]"),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(int, 0)),
    "pandas sparse ones": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(int, 1)),
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: pd.SparseDtype(int, 0), 1: "Float32"}),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csc_matrix": sp.csc_matrix,
    "sparse uint8": lambda X: sp.csr_matrix(X.astype(np.uint8)),
}
CONTAINERS |= {f: getattr(sp, f"{f}_array") for f in ("csr", "csc", "coo", "bsr", "lil", "dok")}
CONTAINERS |= {"dia": sp.dia_array}
CONTAINERS |= {t: lambda X, t=t: X.astype(t) for t in ("uint8", "int16", "float16", "f4", "object")}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning")
@pytest.mark.parametrize("kind", [LDA, GMM])
@pytest.mark.parametrize("name", CONTAINERS)
def test_container(counts, kind, name):
    counts = counts[:120].copy()
    counts[0, 0] = 200
    expected, X = kind(3, refine_iter=1).fit(counts * 1.0), CONTAINERS[name](counts)
    before = pickle.dumps(X.data if sp.issparse(X) and X.format != "dok" else np.array(X, object))
    model = kind(3, refine_iter=1).fit(X)
    assert_allclose(model.components_, expected.components_, rtol=1e-7, atol=1e-10)
    assert_allclose(model.transform(X), expected.transform(counts), atol=1e-7)
    assert_allclose(model.score_samples(X), expected.score_samples(counts), rtol=1e-7)
    after = pickle.dumps(X.data if sp.issparse(X) and X.format != "dok" else np.array(X, object))
    assert name == "dok" or before == after


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame])
def test_booleans(counts, container):
    expected = LDA(3).fit((counts > 0) * 1.0).components_
    assert_allclose(LDA(3).fit(container(counts > 0)).components_, expected)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.astype("Int64").mask(frame == 3),
        lambda frame: frame.mask(frame == 3).astype(pd.SparseDtype(float)),
        lambda frame: pl.DataFrame(frame.mask(frame == 3).rename(columns=str)),
        lambda frame: np.ma.masked_equal(frame.to_numpy(), 3),
    ],
)
def test_missing_values_are_never_read_as_zero(counts, spoil):
    with pytest.raises(ValueError, match="NaN|masked"):
        LDA(3).fit(spoil(pd.DataFrame(counts)))


def test_predict_proba_points_sparse_rows_to_transform(points):
    with pytest.raises(TypeError, match="Call transform"):
        GMM(3).fit(points).predict_proba(sp.csr_array(points))
