"""The public protocol: the package's models, the manual's, and one with nothing optional."""

import runpy
from pathlib import Path
from typing import ClassVar

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from autograd.tracer import getval
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.model_selection import GridSearchCV

from benchmarks.planted import draw_means, draw_points, draw_topics, l1_error, l2_error
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import load, save
from rtdm_sklearn.base import MomentEstimator, MomentModel, Real, outer_sum
from rtdm_sklearn.exceptions import IdentifiabilityWarning
from rtdm_sklearn.regularizers import DirichletSparsity, GaussianPrior, SeedWords, Sum, Transfer
from rtdm_sklearn.testing import check_model

from .helpers import matched_accuracy, relative_gap, warns_once

EXAMPLE = Path(__file__).parents[1] / "doc" / "examples" / "own_model.py"
example = runpy.run_path(str(EXAMPLE))
Multinomials, MultinomialMixture = example["Multinomials"], example["MultinomialMixture"]
WEIGHTS = np.array([0.5, 0.3, 0.2])
TOPICS = {"components": draw_topics(0, 3, 300), "weights": WEIGHTS}
MEANS = {"components": draw_means(0, 3, 6), "weights": WEIGHTS}


class UnitSpheres(MomentModel):
    """Only the required members."""

    space = Real()

    def moments(self, X, weights, basis):
        weighted = weights[:, None] * X
        return {
            "rows": weights.sum(),
            "first": anp.sum(weighted, axis=0),
            "second": anp.dot(X.T, weighted),
            "third": outer_sum(weighted, X, X),
        }

    def recover(self, sums, basis, decompose):
        mean, noise = sums["first"] / sums["rows"], np.eye(len(basis))
        skew = sum(anp.einsum(f"{pair}->ijk", noise, mean) for pair in ("ij,k", "ik,j", "jk,i"))
        second, third = sums["second"] / sums["rows"] - noise, sums["third"] / sums["rows"] - skew
        weights, means = decompose(second, third)
        return {"components": means, "weights": weights / anp.sum(weights)}

    def log_likelihood(self, params, X):
        squares = ((X[:, None] - params["components"]) ** 2).sum(axis=2)
        return logsumexp(np.log(params["weights"]) - squares / 2, axis=1)

    def sample(self, params, n_samples, random):
        return draw_points(
            random.randint(99), params["components"], n_samples, 1, params["weights"]
        )


class Spheres(MomentEstimator):
    def make_model(self):
        return UnitSpheres(self.n_components)


def estimator_of(model):
    return type("Own", (MomentEstimator,), {"make_model": lambda self: model(self.n_components)})()


@pytest.mark.parametrize(
    ("estimator", "planted"),
    [
        (LDA(), TOPICS | {"doc_topic_prior": WEIGHTS}),
        (GMM(), MEANS | {"covariances": [0.5, 1, 2]}),
        (MultinomialMixture(), TOPICS),
        (Spheres(), MEANS),
    ],
    ids=["topics", "mixture", "example", "bare"],
)
def test_the_contract(estimator, planted):
    check_model(estimator, planted)


class ReturnsMeans(UnitSpheres):
    def moments(self, X, weights, basis):
        return {k: v / weights.sum() for k, v in super().moments(X, weights, basis).items()}


class Biased(UnitSpheres):
    def recover(self, sums, basis, decompose):
        found = super().recover(sums, basis, decompose)
        return found | {"components": 1.3 * found["components"]}


class CutsTheGradient(UnitSpheres):
    def moments(self, X, weights, basis):
        sums = super().moments(X, weights, basis)
        return sums | {"third": getval(sums["third"])}


class IgnoresWeights(UnitSpheres):
    def moments(self, X, weights, basis):
        return super().moments(X, np.ones(len(weights)), basis)


class WrongSign(UnitSpheres):
    def log_likelihood(self, params, X):
        return -super().log_likelihood(params, X)


class WeighsByLength(Multinomials):
    def moments(self, X, weights, basis):
        return super().moments(X, weights * X.sum(axis=1), basis)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ReturnsMeans, "does not add"),
        (Biased, "components are off"),
        (CutsTheGradient, "finite difference"),
        (IgnoresWeights, "weights equal repeats"),
        (WrongSign, "prefers wrong"),
        (WeighsByLength, "row_weights"),
    ],
)
def test_the_contract_catches_faults(model, message):
    with pytest.raises(AssertionError, match=message):
        check_model(estimator_of(model), TOPICS if model is WeighsByLength else MEANS)


def test_a_bare_model_takes_a_prior_and_a_search(means, points, labels):
    plain = Spheres(3).fit(points[:40])
    model = Spheres(3, regularizer=Transfer(means), random_state=0)
    search = GridSearchCV(model, {"n_pseudo": [0, 100]}, cv=2).fit(points[:40])
    assert search.best_params_ == {"n_pseudo": 100}
    error = np.linalg.norm(search.best_estimator_.components_ - means)
    assert error < 0.5 * l2_error(means, plain.components_)
    assert matched_accuracy(labels, search.transform(sp.csr_array(points))) > 0.98


def test_a_negligible_penalty_changes_next_to_nothing(points):
    model = Spheres(3, regularizer=GaussianPrior(), lam=1e-9, random_state=0).fit(points)
    assert relative_gap(model.unregularized_components_, model.components_) < 0.01


@pytest.mark.parametrize("kind", [Spheres, MultinomialMixture])
def test_dask_gives_the_in_memory_answer(kind):
    da = pytest.importorskip("dask.array")
    planted = MEANS if kind is Spheres else TOPICS
    model = kind(3, regularizer=Transfer(planted["components"]), random_state=0)
    X = model.make_model().sample(planted, 400, np.random.RandomState(0))[0]
    expected, shares = model.fit(X).components_, model.transform(X)
    lazy = da.from_array(X, chunks=(150, -1))
    assert_allclose(model.fit(lazy).components_, expected, atol=1e-5)
    assert_allclose(model.transform(lazy).compute(), shares, atol=1e-4)


def test_what_a_bare_model_lacks_is_named(points):
    with pytest.raises(ValueError, match="no EM step"):
        Spheres(3, refine_iter=1).fit(points)
    with pytest.raises(ValueError, match="rank.*sufficient_statistics"):
        Spheres(6).fit(points)
    with pytest.raises(ValueError, match="second_moment"):
        Spheres(2).fit(np.ones((3, 100_000)))


def test_parameters_of_other_shapes_follow_their_components(points, means):
    class WithDistances(UnitSpheres):
        component_axes: ClassVar = {"products": (0, 1), "shared": ()}

        def recover(self, sums, basis, decompose):
            found = super().recover(sums, basis, decompose)
            products = anp.dot(found["components"], found["components"].T)
            return found | {"products": products, "shared": np.arange(5.0)}

    model = estimator_of(WithDistances).set_params(
        n_components=3, regularizer=Transfer(means[::-1])
    )
    model.fit(points)
    assert_allclose(model.products_, model.components_ @ model.components_.T)
    assert_array_equal(model.shared_, np.arange(5))


def test_a_users_class_loads_only_on_their_word(points, tmp_path):
    save(model := Spheres(3).fit(points), path := tmp_path / "own.rtdm")
    for trusted in ([], [MultinomialMixture]):
        with pytest.raises(ValueError, match=r"trusted=\[Spheres\]"):
            load(path, trusted=trusted)
    with pytest.raises(TypeError, match="classes"):
        load(path, trusted=["Spheres"])
    assert load(path, trusted=[Spheres]).score(points) == model.score(points)


def test_the_example_shows_that_knowledge_helps(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    plain, *others = (float(line.split()[-5]) for line in capsys.readouterr().out.splitlines())
    assert len(others) == 2
    assert min(others) > plain


def test_the_example_falls_back_on_its_em_step():
    X = np.random.default_rng(0).multinomial(2, np.kron(np.eye(2), [0.5, 0.5]).repeat(200, axis=0))
    with warns_once(IdentifiabilityWarning, "fitted by likelihood"):
        model = MultinomialMixture(2).fit(X)
    assert l1_error(np.kron(np.eye(2), [0.5, 0.5]), model.components_) < 0.15


def test_the_example_on_real_text_with_built_in_regularizers(bbc):
    seeds = SeedWords({"sport": ["match", "coach"], "film": ["film", "actor"]})
    both = Sum([("seeds", seeds), ("sparse", DirichletSparsity())])
    model = MultinomialMixture(5, regularizer=both, feature_names=bbc.words, refine_iter=5)
    shares = model.fit_transform(bbc.counts[::3])
    assert matched_accuracy(bbc.labels[::3], shares) > 0.85
    assert shares[bbc.labels[::3] == "sport", 0].mean() > 0.9
