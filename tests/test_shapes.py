"""Diagonal, tied and full covariances, against scikit-learn and planted truth."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.planted import matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import load, save
from rtdm_sklearn._models.gaussian.expectation import Influence, left_out
from rtdm_sklearn.exceptions import DataWarning
from rtdm_sklearn.regularizers import AntiCorrelation, GaussianPrior

from .helpers import quiet, warns_once

SHAPES = ["diag", "tied", "full"]
shapes = pytest.mark.parametrize("shape", SHAPES)
all_shapes = pytest.mark.parametrize("shape", ["spherical", *SHAPES])


def planted(shape, n_rows, seed=0, width=4):
    """Rows, their clusters, and the true means and full covariances."""
    random = np.random.default_rng(5)
    roots = 0.6 * random.normal(size=(3, width, width)) + np.eye(width)
    if shape == "tied":
        roots[:] = roots[0]
    elif shape != "full":
        roots = random.uniform(0.5, 2, (3, width if shape == "diag" else 1, 1)) * np.eye(width)
    random, means = np.random.default_rng(seed), 9 * np.eye(3, width)
    y = random.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    X = means[y] + np.einsum("nij,nj->ni", roots[y], random.normal(size=(n_rows, width)))
    return X, y, means, roots @ roots.swapaxes(1, 2)


def as_matrices(model, values):
    size, width = model.means_.shape
    if model.covariance_type in ("tied", "full"):
        return np.broadcast_to(values, (size, width, width))
    return values.reshape(size, -1, 1) * np.eye(width)


@all_shapes
def test_many_rows_give_scikit_learns_answer_and_the_truth(shape):
    X, _, means, covariances = planted(shape, 20_000)
    model = GMM(3, covariance_type=shape, refine_iter="auto").fit(X)
    peer = GaussianMixture(3, covariance_type=shape, means_init=model.means_, tol=1e-6).fit(X)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        ours, theirs = getattr(model, name), getattr(peer, name)
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())
    assert_allclose([model.bic(X), model.aic(X)], [peer.bic(X), peer.aic(X)], atol=5)
    found = as_matrices(model, model.covariances_)[matching(means, model.means_)]
    assert_allclose(found, covariances, atol=0.05 * covariances.max())
    assert model.converged_


@all_shapes
def test_densities_precisions_and_samples(shape):
    X = planted("full", 300, width=3)[0]  # as many features as components
    model = GMM(3, covariance_type=shape, refine_iter="auto", random_state=0).fit(X)
    matrices = as_matrices(model, model.covariances_)
    parts = zip(model.weights_, model.means_, matrices, strict=True)
    joint = np.column_stack([w * multivariate_normal(m, c).pdf(X) for w, m, c in parts])
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)))
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1)[:, None], atol=1e-12)
    assert_allclose(as_matrices(model, model.precisions_), np.linalg.inv(matrices), atol=1e-9)
    drawn, labels = model.sample(30_000)
    assert_allclose([np.cov(drawn[labels == k].T) for k in range(3)], matrices, atol=0.3)


def test_the_left_out_distance_against_a_refit():
    X = np.random.default_rng(0).normal(size=(12, 3))
    scatter, rest = 11 * np.cov(X.T), X[1:]
    first = X[0] - X.mean(axis=0)
    distance = first @ np.linalg.solve(scatter / 11, first)
    found, along, overall = left_out(distance, 1.0, Influence(12, 11, 1 / 11))
    expected = multivariate_normal(rest.mean(axis=0), np.cov(rest.T)).logpdf(X[0])
    height = np.linalg.slogdet(2 * np.pi * scatter / 11)[1] + np.log(along * overall**3)
    assert -(found + height) / 2 == pytest.approx(expected)


@shapes
@pytest.mark.parametrize("n_rows", [40, 200])
def test_few_rows_and_constant_columns_need_no_ridge(shape, n_rows):
    X = np.random.default_rng(0).permutation(load_digits().data)
    train, test = X[:n_rows], X[1000:]
    score = GMM(3, covariance_type=shape).fit(train).score(test)
    peer = GaussianMixture(3, covariance_type=shape, random_state=0)
    assert score > peer.fit(train).score(test) + 100
    assert score > peer.set_params(reg_covar=1).fit(train).score(test)


@shapes
def test_columns_of_very_different_units(shape):
    X, y, _, _ = planted(shape, 1000)
    units = np.array([1, 1, 1, 1e-4])
    model = GMM(3, covariance_type=shape)
    expected = model.fit(X).score(X) - np.log(units).sum()
    assert model.fit(X * units).score(X * units) == pytest.approx(expected, abs=0.01)
    assert adjusted_rand_score(y, model.predict(X * units)) > 0.98


@shapes
def test_containers_weights_and_files(shape, tmp_path):
    X = planted(shape, 400)[0]
    weights = np.arange(400) % 3
    model = GMM(3, covariance_type=shape).fit(X, sample_weight=weights)
    for other, own in (
        (np.repeat(X, weights, axis=0), None),
        (sp.csr_array(X), weights),
        (da.from_array(X, (150, 4)), weights),
        (X[::-1] + 1e6, weights[::-1]),
    ):
        again = GMM(3, covariance_type=shape).fit(other, sample_weight=own)
        assert_allclose(again.covariances_, model.covariances_, atol=1e-6)
    save(model.partial_fit(X), tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.precisions_, model.precisions_)
        assert_allclose(copy.partial_fit(X).covariances_, model.covariances_, atol=0.3)


@shapes
def test_a_stream_ends_near_the_batch_fit(shape):
    X, y, _, _ = planted(shape, 6000)
    X, model = X[np.argsort(y == 2, kind="stable")], GMM(3, covariance_type=shape)
    with quiet():
        for chunk in np.split(X, 6):
            model.partial_fit(chunk)
    batch = GMM(3, covariance_type=shape).fit(X)
    score, before = batch.score(X), batch.covariances_
    assert model.score(X) > score - 0.01
    assert_allclose(batch.partial_fit(X[:1]).covariances_, before, atol=0.02)


@shapes
def test_a_penalty_is_kept_and_sentinels_are_not(shape):
    X = planted(shape, 200)[0]
    plain = GMM(3, covariance_type=shape).fit(X)
    for penalty in (GaussianPrior(0.3, mean=X.mean(axis=0)), AntiCorrelation()):
        with quiet():
            model = GMM(3, covariance_type=shape, regularizer=penalty).fit(X)
        assert penalty(model.means_) < penalty(plain.means_) - 0.02 * abs(penalty(plain.means_))
    with warns_once(DataWarning, "1 rows are outliers"):
        dirty = GMM(3, covariance_type=shape).fit(np.vstack([X, np.full(4, -999)]))
    assert_allclose(dirty.covariances_, plain.covariances_, atol=1e-6)


@all_shapes
def test_a_given_start_and_ridge(shape):
    X, y, means, _ = planted(shape, 500)
    order = [2, 0, 1]
    model = GMM(3, covariance_type=shape, means_init=means[order] + 1).fit(X)
    assert np.mean(np.take(order, model.predict(X)) == y) > 0.98
    sized = GMM(3, covariance_type=shape, weights_init=[0.2, 0.5, 0.3]).fit(X)
    assert_allclose(sized.weights_, np.bincount(y)[order] / 500, atol=0.01)
    before = as_matrices(model, model.covariances_)
    added = as_matrices(model, model.set_params(reg_covar=1.0).fit(X).covariances_) - before
    assert_allclose(np.diagonal(added, axis1=1, axis2=2), 1, atol=0.35)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"reg_covar": -1}, "reg_covar"),
        ({"means_init": np.ones((2, 4))}, r"means_init .* \(3, 4\)"),
        ({"weights_init": [0.5, 0.5, 0.5]}, "sum to 1"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        GMM(3, **arguments).fit(load_iris().data)


def test_limits_and_changes_of_shape():
    wide = sp.random_array((50, 20_000), density=1e-3, random_state=0).tocsr()
    with pytest.raises(ValueError, match="GB of memory.*'diag'"):
        GMM(2, covariance_type="tied").fit(wide)
    with quiet():
        model = GMM(2, covariance_type="diag").fit(wide)
    with pytest.raises(ValueError, match="changed from 'diag' to 'spherical'"):
        model.set_params(covariance_type="spherical").predict(wide)


@pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning")
@parametrize_with_checks([GMM(2, covariance_type=shape) for shape in SHAPES])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_large_fit_does_not_depend_on_the_order_chunks_or_copies_of_its_rows():
    random = np.random.default_rng(0)
    X = random.uniform(size=(24_000, 2))  # it has no clusters, so the start decides the fit
    weights = 1 + (np.arange(len(X)) < 500)
    copies = random.permutation(np.repeat(X, weights, axis=0))
    model = GMM(5, covariance_type="diag", refine_iter=20)
    expected = model.fit(X, sample_weight=weights).means_
    for rows in (copies, da.from_array(copies[::-1], (7000, 2))):
        assert_allclose(model.fit(rows).means_, expected, atol=1e-6)
