"""Continuity, consistency and openness of a mixture's protective rules."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.planted import draw_means, draw_points, l2_error, matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn.exceptions import DataWarning

from .helpers import quiet, warns_once

rng = np.random.default_rng
SPHERES = 10 * np.eye(3, 5)


def fitted(X, n_components=3, **arguments):
    with quiet():
        return GMM(n_components, **arguments).fit(X)


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize("n_outliers", [6, 7, 12, 30, 55])
def test_any_number_of_outliers(n_outliers, refine_iter):
    X, y = draw_points(0, SPHERES, 600)
    dirty = np.vstack([X, 100 * rng(0).normal(size=(n_outliers, 5))])
    with warns_once(DataWarning, f"{n_outliers} rows are outliers"):
        model = GMM(3, refine_iter=refine_iter).fit(dirty)
    assert adjusted_rand_score(y, model.predict(X)) == 1
    assert_array_equal(model.screening_["rows"], 600 + np.arange(n_outliers))
    assert not model.screening_["row_weights"].any()


def test_sentinels_of_many_sizes():
    X, _ = draw_points(0, SPHERES, 600)
    dirty = np.vstack([X, np.full((3, 5), -999), np.diag([1e4, 1e9, 1e20, 1e38, -1e9])])
    assert_allclose(fitted(dirty).means_, fitted(X).means_, atol=1e-8)


def test_screening_can_be_switched_off():
    X = np.vstack([draw_points(0, SPHERES, 600)[0], np.full(5, 600.0)])
    model = GMM(1, robust=False).fit(X)
    assert_allclose(model.means_[0], X.mean(axis=0))
    assert not len(model.screening_["rows"])
    with pytest.raises(ValueError, match="robust must be True or False"):
        GMM(1, robust="no").fit(X)


@given(st.integers(0, 2**31), st.integers(0, 12))
@example(21701728, 1)
def test_an_outlier_fades_out_without_a_jump(seed, n_others):
    X = draw_points(seed, SPHERES, 600, [0.5, 1, 2], [0.6, 0.3, 0.1])[0]
    X = np.vstack([X, 300 * rng(seed).normal(size=(n_others, 5))])
    direction = np.linalg.qr(rng(seed + 1).normal(size=(5, 1)))[0].T
    path = [fitted(np.vstack([X, far * direction])).means_ for far in np.geomspace(15, 60, 12)]
    assert max(map(l2_error, path, path[1:])) < 0.6
    assert l2_error(path[-1], fitted(X).means_) < 0.05


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize(("distance", "deviation"), [(1, 1), (4, 0.5), (10, 3), (1, 6)])
def test_the_rules_cost_little_and_the_error_keeps_falling(distance, deviation, refine_iter):
    errors = np.zeros((3, 2))
    for seed in range(4):
        means = draw_means(seed, 4, 8) * np.c_[[1, 1, 1, distance]]
        for row, n_rows in enumerate((2000, 10_000, 50_000)):
            X = draw_points(seed, means, n_rows, [1, 0.7, 1.5, deviation], [0.5, 0.3, 0.19, 0.01])[
                0
            ]
            models = (fitted(X, 4, robust=on, refine_iter=refine_iter) for on in (True, False))
            errors[row] += [l2_error(means, model.means_) for model in models]
    assert (errors[:, 0] < 1.1 * errors[:, 1]).all()
    assert (errors[1:, 0] < errors[:-1, 0]).all()


def test_a_far_cluster_among_outliers():
    means = np.vstack([SPHERES, np.full(5, 40)])
    X, y = draw_points(0, means, 1000, weights=[0.33, 0.33, 0.32, 0.02])
    with warns_once(DataWarning, "8 rows are outliers"):
        model = GMM(4).fit(np.vstack([X, 200 * rng(0).normal(size=(8, 5))]))
    assert adjusted_rand_score(y, model.predict(X)) == 1


def test_a_histogram_as_weights():
    bins = np.linspace(-5, 9, 141)
    density = (norm.pdf(bins, 0, 1) + norm.pdf(bins, 5, 0.5)) / 2
    model = GMM(2, refine_iter="auto")
    with warns_once(DataWarning, "sample_weight sums to 10"):
        model.fit(bins[:, None], sample_weight=density)
    model.fit(bins[:, None], sample_weight=100 * density)
    assert_allclose(model.covariances_[matching([[0], [5]], model.means_)], [1, 0.25], rtol=0.02)


@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_criteria_of_an_unrefined_fit_warn_where_they_mislead(criterion):
    Z = scale(load_wine().data)
    with warns_once(ConvergenceWarning, 'set refine_iter="auto"'):
        getattr(fitted(Z, 8, refine_iter=0), criterion)(Z)
    assert np.isfinite(getattr(fitted(Z, 8, refine_iter="auto"), criterion)(Z))
