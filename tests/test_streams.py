"""partial_fit, and memory maps."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics, l2_error
from benchmarks.protocol import held_out_nats
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.regularizers import SeedWords, Transfer

from .helpers import quiet, relative_gap


def stream(model, X, size, weights=None):
    with quiet():  # early chunks cannot identify the model
        for start in range(0, X.shape[0], size):
            part = slice(start, start + size)
            model.partial_fit(X[part], sample_weight=None if weights is None else weights[part])
    return model


def test_real_text_sorted_by_label(bbc):
    rows = np.argsort(bbc.labels, kind="stable")
    train, test = bbc.counts[np.delete(rows, np.s_[::5])], bbc.counts[rows[::5]]
    streamed = stream(LDA(5), train, -(-train.shape[0] // 12))
    batch = held_out_nats(LDA(5).fit(train).components_, test)
    assert held_out_nats(streamed.components_, test) > batch - 0.05


@pytest.mark.parametrize("width", [10, 300])
@pytest.mark.parametrize("refine_iter", [0, 5])
def test_clusters_one_after_another(width, refine_iter):
    truth = draw_means(0, 6, width)
    X, y = draw_points(0, truth, 3000)
    model = stream(GMM(6, refine_iter=refine_iter), X[np.argsort(y)], 250)
    assert adjusted_rand_score(y, model.predict(X)) > 0.99
    assert relative_gap(truth, model.means_) < 0.03
    assert_allclose(model.covariances_, 1, atol=0.15)
    assert_allclose(model.weights_, 1 / 6, atol=0.04)


def test_tiny_and_empty_chunks(case):
    kind, X, _ = case
    model = kind(3).partial_fit(X[:0])
    for start in range(8):
        stream(model, X[start : start + 1], 1)
        assert np.isfinite(model.score(X))
    before = stream(model, X[8:], 37).components_
    assert_array_equal(model.partial_fit(X[:0]).components_, before)
    assert relative_gap(kind(3).fit(X).components_, before) < 0.02


def test_a_chunk_of_empty_documents_changes_nothing(counts):
    model = LDA(3).partial_fit(0 * counts).partial_fit(counts).partial_fit(0 * counts)
    assert_array_equal(model.components_, LDA(3).partial_fit(counts).components_)


def test_weights_and_going_on_from_fit(case):
    kind, X, _ = case
    weights = np.arange(len(X)) % 3
    batch = kind(3).fit(X, sample_weight=weights)
    assert relative_gap(batch.components_, stream(kind(3), X, 100, weights).components_) < 0.01
    model = kind(3).fit(X[:200])
    first = model.components_
    model.partial_fit(X[200:])
    whole = kind(3).fit(X).components_
    assert relative_gap(whole, model.components_) < 0.5 * relative_gap(whole, first)
    assert np.linalg.norm(model.components_ - first) == pytest.approx(
        l2_error(first, model.components_)
    )


def test_the_prior_acts_but_does_not_compound(case):
    kind, X, truth = case
    prior = Transfer(0.8 * truth + 0.2 * np.roll(truth, 1, axis=0))
    batch = kind(3, regularizer=prior, n_pseudo=50, random_state=0).fit(X)
    model = stream(kind(3, regularizer=prior, n_pseudo=50, random_state=0), X, 100)
    gains = [prior(m.unregularized_components_) - prior(m.components_) for m in (batch, model)]
    assert gains[0] > 0.1
    assert gains[1] == pytest.approx(gains[0], rel=0.1)
    assert relative_gap(batch.unregularized_components_, model.unregularized_components_) < 0.01


def test_seeds_in_a_stream_and_after_they_change(counts, topics):
    tops = [[int(column)] for column in topics.argmax(axis=1)]
    model = stream(LDA(3, regularizer=SeedWords(tops)), counts[:400], 200)
    assert_array_equal(np.argmax(model.components_ @ topics.T, axis=1), [0, 1, 2])
    model.set_params(regularizer__seeds=tops[:0:-1]).partial_fit(counts[400:])
    assert_array_equal(np.argmax(model.components_ @ topics.T, axis=1), [2, 1, 0])


def test_memory_does_not_grow(case):
    kind, X, _ = case
    model, sizes = kind(3), []
    for _ in range(30):
        sizes.append(len(pickle.dumps(model.partial_fit(X))))
    assert sizes[-1] < 1.05 * sizes[4]


def test_changing_n_components_is_refused(counts):
    with pytest.raises(ValueError, match="from 3 to 4"):
        LDA(3).partial_fit(counts).set_params(n_components=4).partial_fit(counts)


@pytest.mark.parametrize("kind", [LDA, GMM])
def test_a_memory_map_is_never_copied_whole(kind, tmp_path):
    if kind is LDA:
        X = draw_counts(0, draw_topics(0, 3, 150), 60_000).astype(np.int32)
    else:
        X = draw_points(0, draw_means(0, 3, 150), 60_000)[0].astype(np.float32)
    np.save(tmp_path / "rows.npy", X)
    expected = kind(3, refine_iter=1).fit(X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    model = kind(3, refine_iter=1).fit(mapped)
    score = model.score(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert_allclose(model.components_, expected.components_, atol=1e-9)
    assert score == pytest.approx(expected.score(X))
