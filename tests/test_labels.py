"""A few labelled rows as knowledge."""

import autograd.numpy as anp
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.planted import draw_means, draw_points, draw_topics
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, inspection, load, save
from rtdm_sklearn.inspection import bootstrap
from rtdm_sklearn.regularizers import AntiCorrelation, Labels, Sum

from .helpers import as_texts, quiet

NAMES = np.array(["cat", "ant", "bee", "dog"], dtype=object)


def rows(kind, size=3, n_rows=300):
    if kind is GMM:
        return draw_points(0, draw_means(0, size, 6), n_rows)
    random = np.random.default_rng(0)
    classes = random.integers(size, size=n_rows)
    shares = 0.8 * np.eye(size)[classes] + 0.2 * random.dirichlet(np.ones(size), n_rows)
    return random.multinomial(40, shares @ draw_topics(0, size, 60)), classes


def few(labels, missing=None):
    return [label if row < 15 else missing for row, label in enumerate(labels)]


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize("kind", [LDA, GMM])
def test_classes_name_the_components(kind, refine_iter, tmp_path):
    X, y = rows(kind)
    model = kind(3, regularizer=Labels(), refine_iter=refine_iter, random_state=0)
    model.fit(X, few(NAMES[y]))
    assert (
        model.classes_.tolist() == model.get_feature_names_out().tolist() == ["ant", "bee", "cat"]
    )
    assert np.mean(model.predict(X) == NAMES[y]) > 0.97
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    assert np.mean(load(tmp_path / "model").partial_fit(X).predict(X) == NAMES[y]) > 0.97
    assert not hasattr(model.set_params(regularizer=None).fit(X, "ignored"), "classes_")
    assert hasattr(model, "predict") == (kind is GMM)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: few(y, -1),
        lambda y: few(y),
        lambda y: np.array(few(y, np.nan)),
        lambda y: pd.Series(few(y), dtype="Int64"),
        lambda y: pd.DataFrame({"y": pd.Categorical(few(y))}),
        lambda y: pl.Series(few(y.tolist())),
        lambda y: few(y.astype(str), -1),
        lambda y: np.array(few(y.astype(str), -1)),
        lambda y: pd.Series(few(y.astype(str)), dtype="string"),
    ],
)
def test_every_form_of_y(form):
    X, y = rows(GMM)
    model = GMM(3, covariance_type="tied", regularizer=Labels()).fit(X, form(5 * y))
    assert sorted(model.get_feature_names_out()) == ["0", "10", "5"]
    assert_array_equal(model.predict(X).astype(float), 5 * y)


@pytest.mark.parametrize("kind", [LDA, GMM])
def test_a_spare_component_finds_the_class_without_labels(kind):
    X, y = rows(kind, 4, 600)
    labels = np.where((np.arange(600) < 30) & (y < 3), y, -1)
    model = kind(4, regularizer=Labels(), refine_iter="auto").fit(X, labels)
    assert np.mean(model.transform(X).argmax(axis=1) == y) > 0.95
    assert set(model.predict(X)) == {0, 1, 2}
    if kind is GMM:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert model.predict_proba(X).shape == (600, 3)


def test_labels_choose_between_two_groupings():
    corners = np.array([[0, 0], [0, 6], [14, 0], [14, 6]])
    X, corner = draw_points(0, corners, 400)
    model = GMM(2, covariance_type="full", regularizer=Labels()).fit(X, few(corner % 2))
    assert np.mean(model.predict(X) == corner % 2) > 0.98


def test_columns_in_their_own_units():
    X, y = load_wine(return_X_y=True)
    model = GMM(3, covariance_type="full", regularizer=Labels())
    assert np.mean(model.fit_predict(X, np.where(np.arange(178) % 10, -1, y)) == y) > 0.93


def test_digits_beat_a_classifier():
    X, y = load_digits(return_X_y=True)
    labels = np.where(np.arange(len(y)) < 30, y, -1)
    model = GMM(10, covariance_type="full", regularizer=Labels()).fit(X[:900], labels[:900])
    rival = LogisticRegression(max_iter=2000).fit(X[:30], y[:30])
    assert np.mean(model.predict(X[900:]) == y[900:]) > rival.score(X[900:], y[900:])


def test_texts_pipelines_searches_and_sums(words):
    X, y = rows(LDA)
    both = Sum([("apart", AntiCorrelation()), ("labels", Labels())])
    model = TextTopicModel(CountVectorizer(), LDA(3, regularizer=both, refine_iter="auto"))
    texts = as_texts(X, words)
    assert np.mean(model.fit(texts, few(NAMES[y])).predict(texts) == NAMES[y]) > 0.97
    assert model.classes_.tolist() == ["ant", "bee", "cat"]
    X, y = rows(GMM)
    labels = np.where(np.arange(300) % 10 == 0, NAMES[y], None)
    pipeline = make_pipeline(StandardScaler(), GMM(3, regularizer=Labels(), random_state=0))
    grid = {"regularizedtensorgmm__covariance_type": ["diag", "full"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, labels)
    assert_array_equal(search.predict(X), NAMES[y])
    assert search.classes_.tolist() == inspection.cluster_summary(search, X)["name"].tolist()


@pytest.mark.parametrize("kind", [LDA, GMM])
def test_weights_dask_and_streams(kind):
    X, y = rows(kind)
    labels, weights = np.array(few(y, -1)), 1 + np.arange(300) % 2
    model = kind(3, regularizer=Labels(), refine_iter=5)
    expected = model.fit(np.repeat(X, weights, axis=0), np.repeat(labels, weights)).components_
    for form in (X, da.from_array(X, (110, -1))):
        assert_allclose(model.fit(form, labels, weights).components_, expected, atol=1e-6)
    assert_array_equal(model.predict(form).compute(), model.predict(X))
    stream = kind(3, regularizer=Labels(), refine_iter=5)
    with quiet():
        stream.partial_fit(X[:100], np.where(labels == 0, -1, labels)[:100])
    stream.partial_fit(X[100:200]).partial_fit(X[200:], y[200:])
    assert np.mean(stream.predict(X) == y) > 0.97


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        ([0, 1], "a row for each of the 300 rows"),
        ([-1] * 300, "no label"),
        ([None] * 300, "no label"),
        (np.arange(300) % 4, "4 classes but n_components=3"),
        (["a", 1] * 150, "mixes strings and numbers"),
        (np.zeros((300, 2)), "must be one column"),
    ],
)
def test_a_bad_y_is_named_and_changes_nothing(y, message):
    X, good = rows(GMM)
    model = GMM(3, covariance_type="diag", regularizer=Labels()).fit(X, good)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert_array_equal(model.predict(X), good)


def test_intervals_after_a_stream_has_seen_its_labelled_rows_twice(points, labels):
    y = np.where(np.arange(len(points)) < 30, labels, -1)
    model = GMM(3, regularizer=Labels(), refine_iter=3)
    model.partial_fit(points, y).partial_fit(points, y)
    assert bootstrap(model, points, n_resamples=2, random_state=0).stability.min() > 0.9


def test_labels_are_read_in_the_first_pass_over_a_dask_array(points):
    def n_reads(regularizer):
        reads = []
        lazy = da.from_array(points, chunks=(200, -1))
        lazy = lazy.map_blocks(lambda block: reads.append(1) or block, meta=points)
        GMM(3, regularizer=regularizer, n_pseudo=0).fit(lazy, np.arange(len(points)) % 50 // 47 - 1)
        return len(reads)

    def unlabelled(means):
        return anp.sum(means**2)

    def labelled(means):
        return unlabelled(means)

    labelled.requires_y = True
    assert n_reads(labelled) == n_reads(unlabelled) > 0


def test_a_group_that_no_label_reaches_joins_the_nearest_class_alone():
    # Without labels, the two near groups would share a cluster.
    centres = np.repeat([[0.0, 0.0], [12.0, 0.0], [-10.0, 40.0]], 100, axis=0)
    X, y = centres + np.random.default_rng(0).normal(size=centres.shape), np.full(300, -1)
    y[:3], y[100:103] = 0, 1
    model = GMM(2, covariance_type="diag", regularizer=Labels()).fit(X, y)
    assert_allclose(model.means_, [[-5, 20], [12, 0]], atol=0.5)
    assert_array_equal(model.predict(X), np.repeat([0, 1, 0], 100))
