"""Gaussian mixtures on rows with gaps."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from benchmarks.gaps import blanked
from benchmarks.planted import matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import load, plot, save
from rtdm_sklearn.regularizers import GaussianPrior, Labels, Transfer

SHAPES = ["spherical", "diag", "tied", "full"]


def covariances_of(model):
    own, (size, width) = model.covariances_, model.means_.shape
    if model.covariance_type in ("spherical", "diag"):
        return own.reshape(size, -1, 1) * np.eye(width)
    return np.broadcast_to(own, (size, width, width))


@pytest.fixture
def holed(points):
    return blanked(points, 0.25, 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_scores_shares_and_fillings_are_those_of_the_observed_cells(shape, holed):
    model = GMM(3, covariance_type=shape).fit(holed)
    for row in holed[:25]:
        seen, joint, fillings = ~np.isnan(row), [], []
        for weight, mean, spread in zip(
            model.weights_, model.means_, covariances_of(model), strict=True
        ):
            own = spread[np.ix_(seen, seen)]
            joint.append(np.log(weight) + multivariate_normal(mean[seen], own).logpdf(row[seen]))
            fillings.append(mean + spread[:, seen] @ np.linalg.solve(own, (row - mean)[seen]))
        assert_allclose(model.score_samples([row]), logsumexp(joint))
        assert_allclose(model.predict_proba([row])[0], softmax(joint), atol=1e-9)
        assert_allclose(model.impute([row])[0], softmax(joint) @ fillings, atol=1e-8)
    assert_allclose(model.predict_proba([[np.nan] * 5])[0], model.weights_)


def test_gaps_that_depend_on_another_column_leave_the_mean_right():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    X[X[:, 0] > 0.3, 1] = np.nan
    model = GMM(covariance_type="full").fit(X)
    assert np.nanmean(X[:, 1]) < -0.4
    assert_allclose(model.means_, 0, atol=0.08)
    assert_allclose(model.covariances_[0], [[1, 0.8], [0.8, 1]], atol=0.1)


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_streams_dask_and_files(shape, holed, means, tmp_path):
    def fitted(*arguments):
        return GMM(3, covariance_type=shape).fit(*arguments)

    weights, whole = np.arange(600) % 3, fitted(holed)
    assert_allclose(
        fitted(holed, None, weights).means_, fitted(holed.repeat(weights, 0)).means_, atol=1e-4
    )
    assert_allclose(fitted(da.from_array(holed, (200, -1))).means_, whole.means_, atol=1e-4)
    save(fitted(holed[:300]), tmp_path / "model.rtdm")
    stream = load(tmp_path / "model.rtdm").partial_fit(holed[300:])
    assert_allclose(stream.means_[matching(means, stream.means_)], means, atol=0.4)


@pytest.mark.parametrize("kind", ["transfer", "prior", "labels"])
def test_regularizers(kind, holed, means, labels):
    regularizer = {"transfer": Transfer(means), "prior": GaussianPrior(10), "labels": Labels()}[
        kind
    ]
    model = GMM(3, regularizer=regularizer).fit(holed, np.where(np.arange(600) < 20, labels, -1))
    assert adjusted_rand_score(labels, model.predict(holed)) > 0.9


def test_a_frame_keeps_its_labels_and_an_empty_column_is_named(holed):
    frame = pd.DataFrame(holed, np.arange(600)[::-1], list("abcde")).astype({"b": "Float64"})
    model = GMM(3).fit(frame)
    filled = model.impute(frame)
    assert filled.notna().all(axis=None)
    assert_array_equal(filled.where(frame.notna()).astype(float), frame.astype(float))
    with pytest.raises(ValueError, match="'c'"):
        model.fit(frame.assign(c=np.nan))


@pytest.mark.parametrize("shape", ["diag", "full"])
def test_the_picture_does_not_depend_on_the_units(shape, holed, labels):
    X = np.c_[holed, 1e4 * np.random.default_rng(0).normal(size=600)]
    points = plot.MixtureDisplay.from_estimator(GMM(3, covariance_type=shape).fit(X), X).points
    centres = np.array([points[labels == k].mean(axis=0) for k in range(3)])
    assert (
        np.mean(np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1) == labels) > 0.95
    )
