"""Whole mixtures, gaps, sizes, and penalties on other parameters."""

import autograd.numpy as anp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.planted import matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import load, save
from rtdm_sklearn.regularizers import ClusterSizes, GaussianPrior, ParameterPenalty, Sum, Transfer

from .test_shapes import all_shapes, as_matrices, planted


@pytest.mark.parametrize(
    "earlier",
    [
        GMM(3, covariance_type="full"),
        GaussianMixture(3, random_state=0),
        make_pipeline(StandardScaler(), GaussianMixture(3, random_state=0)),
    ],
)
def test_a_whole_mixture_comes_through(earlier, tmp_path):
    X, y = load_iris(return_X_y=True)
    rows = np.random.default_rng(0).permutation(150)
    before = adjusted_rand_score(y, earlier.fit(X[rows[15:]]).predict(X))
    model = GMM(3, covariance_type="full", regularizer=Transfer(earlier)).fit(X[rows[:15]])
    assert adjusted_rand_score(y, model.predict(X)) > before - 0.05 > 0.8
    assert np.mean(model.predict(X) == earlier.predict(X)) > 0.95
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").fit(X[rows[:15]]).covariances_, model.covariances_)


@all_shapes
@pytest.mark.parametrize("earlier_shape", ["spherical", "diag", "tied", "full"])
def test_any_shape_informs_any_other(shape, earlier_shape):
    X = planted("spherical" if earlier_shape != "tied" else "tied", 3000)[0]
    earlier = GaussianMixture(3, covariance_type=earlier_shape, random_state=0).fit(X[30:])
    model = GMM(3, covariance_type=shape, refine_iter="auto")
    plain = model.fit(X[:30]).score(X)
    own = model.weights_[matching(earlier.means_, model.means_)]
    assert model.set_params(regularizer=Transfer(earlier)).fit(X[:30]).score(X) > plain
    assert np.abs(model.weights_ - earlier.weights_).sum() < np.abs(own - earlier.weights_).sum()


@pytest.mark.parametrize("arguments", [{}, {"refine_iter": "auto"}, {"covariance_type": "full"}])
def test_nan_is_unknown(arguments):
    X, _, means, _ = planted("spherical", 60)
    plain = GMM(3, **arguments).fit(X).means_
    plain = plain[matching(means, plain)]
    prior = np.where(np.eye(3, 4), means, np.nan)
    for regularizer in (Transfer(prior), GaussianPrior(0.05, mean=prior)):
        found = GMM(3, regularizer=regularizer, random_state=0, **arguments).fit(X).means_
        known = ~np.isnan(prior)
        assert np.abs(found - means)[known].sum() < 0.8 * np.abs(plain - means)[known].sum()
        assert_allclose(found[~known], plain[~known], atol=0.3)


def test_nan_in_a_topic(counts, topics):
    prior = np.where(np.arange(60) < 40, topics, np.nan)[::-1]
    prior[1] = np.nan
    found = LDA(3, regularizer=Transfer(prior), refine_iter="auto").fit(counts).components_
    assert np.abs(found - topics[::-1]).sum(axis=1).max() < 0.1


def test_a_sigma_for_each_entry_gives_the_conjugate_posterior():
    X = np.random.default_rng(0).normal(1, 1, (50, 3))
    sigma = np.array([0.05, 0.2, np.inf])
    model = GMM(1, regularizer=GaussianPrior(sigma, mean=0.8), refine_iter="auto").fit(X)
    precision = 50 / model.covariances_[0]
    expected = (precision * X.mean(axis=0) + 0.8 / sigma**2) / (precision + sigma**-2.0)
    assert_allclose(model.means_[0], expected, atol=0.02)
    with pytest.raises(ValueError, match="sigma must be positive"):
        GMM(1, regularizer=GaussianPrior([1, 0, 1])).fit(X)


@all_shapes
def test_known_sizes(shape):
    X, y, means, _ = planted(shape, 300)
    sizes = ClusterSizes({"small": 20, "large": 50, "middle": 30})
    model = GMM(3, covariance_type=shape, regularizer=sizes).fit(X)
    assert_allclose(model.weights_, [0.2, 0.5, 0.3], atol=0.002)
    assert matching(means, model.means_).tolist() == [1, 2, 0]
    assert model.get_feature_names_out().tolist() == ["small", "large", "middle"]
    both = Sum([("means", Transfer(means)), ("sizes", ClusterSizes([1, 1, 1], n_rows=300))])
    expected = (np.bincount(y) + 100) / 600
    assert_allclose(model.set_params(regularizer=both).fit(X).weights_, expected, atol=0.01)


@all_shapes
def test_an_own_penalty_on_covariances(shape):
    X = planted(shape, 300)[0]
    model = GMM(3, covariance_type=shape, refine_iter="auto")
    goal = 2 * model.fit(X).covariances_.mean(axis=0 if shape != "tied" else ())
    penalty = ParameterPenalty("covariances", lambda c: 1e4 * anp.sum((c - goal) ** 2))
    model.set_params(regularizer=penalty).fit(X)
    assert_allclose(model.covariances_, np.broadcast_to(goal, model.covariances_.shape), atol=0.02)
    assert np.linalg.eigvalsh(as_matrices(model, model.covariances_)).min() > 0
    assert np.abs(model.set_params(strength=0).fit(X).covariances_ - goal).max() > 0.5


def test_refusals(counts, points):
    with pytest.raises(ValueError, match=r"speaks of 'weights'.*\['components'\]"):
        LDA(3, regularizer=ClusterSizes([1, 1, 1])).fit(counts)
    with pytest.raises(ValueError, match="each of the 3 components"):
        GMM(3, regularizer=ClusterSizes([1, 1])).fit(points)
    with pytest.raises(ValueError, match="one real scalar"):
        GMM(3, regularizer=ParameterPenalty("weights", lambda w: w)).fit(points)
    with pytest.raises(ValueError, match="only NaN"):
        GMM(3, regularizer=Transfer(np.full((3, 5), np.nan))).fit(points)


def test_known_means_keep_heavy_tailed_classes():
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    known = [X[y == label][-30:].mean(axis=0) for label in (0, 1)]
    model = GMM(2, covariance_type="full", regularizer=Transfer(known))
    assert np.mean(model.fit_predict(X) == y) > 0.88


@pytest.mark.parametrize("error", [0, 0.1])
def test_known_means_do_not_cut_across_long_clusters(error):
    random, means = np.random.default_rng(0), np.array([[0.0, 0.0], [4, 2]])
    y = random.integers(2, size=1000)
    X = means[y] + random.normal(size=(1000, 2)) * [5, 0.3]
    model = GMM(2, covariance_type="full", regularizer=Transfer(means + error)).fit(X)
    assert np.mean(model.predict(X) == y) > 0.99


def test_known_means_keep_the_ridge_of_constant_columns():
    X, y = load_digits(return_X_y=True)
    known = [X[900:][y[900:] == digit].mean(axis=0) for digit in range(10)]
    plain, model = (GMM(10, covariance_type="full", regularizer=r) for r in (None, Transfer(known)))
    assert model.fit(X[:200]).score(X[200:900]) > plain.fit(X[:200]).score(X[200:900]) - 1
