"""A stream ends near the batch fit, and keeps its labels."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics, l1_error, matching
from benchmarks.protocol import held_out_nats, split
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.regularizers import AntiCorrelation, Transfer

pytestmark = pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning")
rng = np.random.default_rng


def streamed(model, X, n_chunks):
    for rows in np.array_split(np.arange(X.shape[0]), n_chunks):
        model.partial_fit(X[rows])
    return model


@pytest.mark.parametrize("regularizer", [None, AntiCorrelation()])
@pytest.mark.parametrize("seed", range(4))
def test_labels_follow_the_answer(seed, regularizer):
    random = rng(seed)
    means = 1.5 * random.normal(size=(8, 10))
    X = means[random.integers(8, size=4000)]
    X = X + random.normal(size=(4000, 10)) * random.uniform(0.4, 2, 10)
    model = GMM(8, refine_iter=40, regularizer=regularizer, strength=0.1, random_state=0)
    answers = [model.partial_fit(chunk).means_ for chunk in np.split(X, 8)]
    for before, after in pairwise(answers):
        assert matching(before, after).tolist() == list(range(8))
    assert model.score(X) > clone(model).fit(X).score(X) - 0.05


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize(("share", "start"), [(0.1, "partial_fit"), (0.1, "fit"), (0.004, "fit")])
def test_a_late_far_cluster_is_found(share, start, refine_iter):
    means = np.eye(4, 10) * [[6], [6], [6], [30]]
    model = GMM(4, refine_iter=refine_iter)
    getattr(model, start)(draw_points(0, means[:3], 100_000)[0])
    X, y = draw_points(1, means, 40 * 256, weights=[(1 - share) / 3] * 3 + [share])
    streamed(model, X, 40)
    assert adjusted_rand_score(y, model.predict(X)) > 0.99
    late = matching(means, model.means_)[3]
    assert model.weights_[late] == pytest.approx(np.sum(y == 3) / 110_240, rel=0.05)


def test_the_sample_does_not_draw_the_datas_own_random_numbers():
    random = rng(0)
    X = 6 * np.eye(3, 5)[random.choice(3, 50_000, p=[0.6, 0.3, 0.1])]
    model = GMM(3).partial_fit(X + random.normal(size=X.shape))
    assert_allclose(model.weights_, [0.6, 0.3, 0.1], atol=0.01)
    held = model.predict(model._state.stream.sample().values)
    assert_allclose(np.bincount(held) / len(held), [0.6, 0.3, 0.1], atol=0.05)


@settings(max_examples=8)
@given(st.integers(0, 2**31), st.sampled_from([0.0005, 0.01]), st.booleans())
@example(0, 0.01, True)
@example(816, 0.01, False)
def test_rare_clusters_unequal_spreads_and_drift(seed, share, drifts):
    means = draw_means(seed, 4, 10)
    X, y = draw_points(seed, means, 100_000, [1, 0.6, 1.5, 1], [0.5, 0.3, 0.2 - share, share])
    X[:, 0] += drifts * np.linspace(0, 2, len(X))
    model = streamed(GMM(4, refine_iter=40), X, 4)
    # A stream keeps the shape of its first large chunk, in which the drift hardly shows.
    batch = GMM(4, refine_iter=40, covariance_type=model.covariance_type_).fit(X)
    assert model.score(X) > batch.score(X) - 0.002
    if adjusted_rand_score(y, batch.predict(X)) > 0.999:
        order = matching(batch.means_, model.means_)
        assert_allclose(model.covariances_[order], batch.covariances_, rtol=0.1)
        assert_allclose(model.weights_[order], batch.weights_, rtol=0.1)


@settings(max_examples=3)
@given(st.integers(0, 2**31), st.sampled_from([0, 10]))
def test_a_late_topic_in_documents_of_unequal_length(seed, refine_iter):
    topics, lengths = draw_topics(seed, 4, 300), rng(seed).integers(10, 150, 3000)
    early = draw_counts(seed, topics[:3], 3000, lengths)
    X = np.vstack([early, draw_counts(seed + 1, topics, 3000, lengths, [0.3, 0.3, 0.3, 0.1])])
    model = LDA(4, refine_iter=refine_iter)
    batch = l1_error(topics, clone(model).fit(X).components_)
    assert l1_error(topics, streamed(model, X, 12).components_) < 1.25 * batch


@pytest.mark.parametrize("regularized", [False, True])
def test_one_more_row_keeps_a_refinement(bbc, regularized):
    X = bbc.counts[::2]
    prior = Transfer(LDA(10).fit(bbc.counts[1::2])) if regularized else None
    model = LDA(10, refine_iter=10, regularizer=prior).fit(X)
    before, perplexity = model.components_, model.perplexity(X)
    model.partial_fit(X[:1])
    assert np.abs(model.components_ - before).sum(axis=1).max() < 0.02
    assert model.perplexity(X) == pytest.approx(perplexity, rel=0.002)


@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_one_more_row_keeps_a_mixture(refine_iter):
    X = draw_points(0, draw_means(0, 5, 8, 1.5), 3000)[0] * np.linspace(0.5, 2, 8)
    model = GMM(5, refine_iter=refine_iter).fit(X)
    before = model.predict(X)
    assert np.mean(model.partial_fit(X[:1]).predict(X) == before) > 0.99


@pytest.mark.parametrize("by_label", [False, True])
def test_a_refined_stream_of_real_text(bbc, by_label):
    train, test = split(bbc.counts)
    if by_label:
        train = train[np.argsort(LDA(5).fit_transform(train).argmax(axis=1), kind="stable")]
    batch = held_out_nats(LDA(10, refine_iter=10).fit(train).components_, test)
    model = streamed(LDA(10, refine_iter=10), train, 6)
    assert held_out_nats(model.components_, test) > batch - 0.05
