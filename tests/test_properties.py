"""Symmetries that every fit must have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy.stats import special_ortho_group

from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.regularizers import AntiCorrelation, Transfer

from .helpers import invariant_gap, relative_gap

pytestmark = pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning")
seeds = st.integers(0, 2**31)
both = pytest.mark.parametrize("kind", [LDA, GMM])


def planted(kind, seed, width=30):
    if kind is LDA:
        truth = draw_topics(seed, 3, width)
        return draw_counts(seed, truth, 150, 30), truth
    truth = draw_means(seed, 3, width)
    return draw_points(seed, truth, 150)[0], truth


@both
@given(seeds, st.sampled_from([30, 300]), st.sampled_from([0, 3]))
def test_order_of_rows_and_columns(kind, seed, width, refine_iter):
    X, _ = planted(kind, seed, width)
    rows, columns = (np.random.default_rng(seed).permutation(size) for size in X.shape)
    model = kind(3, refine_iter=refine_iter)
    expected = model.fit(X).components_
    assert relative_gap(expected, model.fit(X[rows]).components_) < 1e-7
    assert relative_gap(expected[:, columns], model.fit(X[:, columns]).components_) < 1e-4


@both
@given(seeds, st.sampled_from([None, AntiCorrelation()]), st.sampled_from([0, 3]))
def test_weights_equal_repeats(kind, seed, regularizer, refine_iter):
    X, _ = planted(kind, seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(X))
    model = kind(3, regularizer=regularizer, refine_iter=refine_iter, random_state=0)
    expected = model.fit(np.repeat(X, weights, axis=0))._parameters().values()
    for found, wanted in zip(
        model.fit(X, None, weights)._parameters().values(), expected, strict=True
    ):
        assert_allclose(found, wanted, rtol=1e-6, atol=1e-9)


@given(seeds, st.floats(-6, 6), st.floats(-1e4, 1e4), st.sampled_from([0, 3]))
def test_mixtures_shift_scale_and_rotate(seed, exponent, shift, refine_iter):
    X, _ = planted(GMM, seed, 6)
    turn = 10**exponent * special_ortho_group.rvs(6, random_state=seed)
    plain, moved = (GMM(3, refine_iter=refine_iter).fit(Z) for Z in (X, (X + shift) @ turn))
    assert relative_gap((plain.means_ + shift) @ turn, moved.means_) < 1e-6
    assert_allclose(np.sort(moved.covariances_), np.sort(plain.covariances_) * 100**exponent, 1e-6)


@both
@pytest.mark.parametrize("regularizer", [None, AntiCorrelation()])
@pytest.mark.parametrize("n_components", [1, 2, 4])
@given(
    arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 9)),
    st.sampled_from([0, 2]),
)
def test_outputs_are_finite_and_on_the_simplex(kind, regularizer, n_components, X, refine_iter):
    X[0, 0] += 1
    model = kind(n_components, regularizer=regularizer, refine_iter=refine_iter, random_state=0)
    shares = model.fit_transform(X)
    assert np.isfinite(model.score_samples(X)).all()
    for rows in [shares, model.weights_[None]] + [model.components_] * (kind is LDA):
        assert rows.min() >= 0
        assert_allclose(rows.sum(axis=1), 1)


@both
@given(seeds, st.sampled_from([1, 20, 0.5, 1000]), st.sampled_from([0.1, 1, 10]))
def test_the_invariant(kind, seed, n_pseudo, strength):
    X, truth = planted(kind, seed)
    prior = Transfer(0.7 * truth + 0.3 * planted(kind, seed + 1)[1])
    model = kind(
        3, refine_iter=0, regularizer=prior, n_pseudo=n_pseudo, strength=strength, random_state=0
    ).fit(X)
    assert model.fit_method_ == "moments"
    assert invariant_gap(model, X) < 1e-3
