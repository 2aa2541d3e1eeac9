"""A saved file holds no training row, unless it is asked to."""

import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.planted import (
    draw_answers,
    draw_counts,
    draw_means,
    draw_points,
    draw_profiles,
    draw_topics,
)
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import edit, load, save
from rtdm_sklearn.inspection import bootstrap
from rtdm_sklearn.regularizers import Labels, Transfer

from .helpers import quiet, relative_gap


def stored_arrays(path):
    with zipfile.ZipFile(path) as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if name.endswith("npy")]


def n_values_found(arrays, X):
    numbers = np.sort(np.concatenate([np.ravel(array) for array in arrays]).astype(float))
    values = X[X != 0]
    return np.sum(
        np.searchsorted(numbers, values + 1e-11) > np.searchsorted(numbers, values - 1e-11)
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["spherical", "diag", "tied", "full", "topics"]),
    st.lists(st.sampled_from([15, 40, 300, 700]), min_size=1, max_size=3),
    st.booleans(),
    st.booleans(),
)
def test_no_training_value_is_saved(tmp_path_factory, kind, sizes, is_labelled, begins_with_fit):
    X, y = draw_points(0, draw_means(0, 3, 6), sum(sizes))
    X[7] += 40  # an outlier is the row that a summary is likeliest to keep
    model = LDA(3) if kind == "topics" else GMM(3, covariance_type=kind)
    X, y = np.abs(X) + 1 if kind == "topics" else X, np.where(np.arange(len(X)) % 3, -1, y)
    model.set_params(regularizer=Labels() if is_labelled else None)
    with quiet():
        for place, rows in enumerate(np.split(np.arange(len(X)), np.cumsum(sizes)[:-1])):
            (model.fit if begins_with_fit and not place else model.partial_fit)(X[rows], y[rows])
        model = edit(model, X, merge=[[0, 1]]) if not is_labelled else model
    path = tmp_path_factory.mktemp("models") / "model"
    save(model, path)
    assert n_values_found(stored_arrays(path), X) == 0
    if is_labelled or not begins_with_fit:
        save(model, path, keep_rows=True)
        assert n_values_found(stored_arrays(path), X) > 0


def test_a_pickled_prior_passes_no_rows_on(points):
    prior = Transfer(GMM(3).partial_fit(points[:100]))
    assert points[5].tobytes() in pickle.dumps(prior.prior)
    assert points[5].tobytes() not in pickle.dumps(GMM(3, regularizer=prior).fit(points[100:]))


def streams():
    sizes = (3,) * 8
    answers, points = (
        draw_answers(0, draw_profiles(0, 3, sizes), sizes, 3000),
        draw_points(0, draw_means(0, 3, 6), 3000),
    )
    yield LDA(3), draw_counts(0, draw_topics(0, 3, 60), 3000), None
    yield Classes(3), *answers
    for shape in ("spherical", "diag", "tied", "full"):
        yield GMM(3, covariance_type=shape), *points
    yield GMM(3, regularizer=Labels()), *points
    yield Classes(3, regularizer=Labels()), *answers


@pytest.mark.parametrize("first", [100, 2100])
@pytest.mark.parametrize(("model", "X", "y"), list(streams()))
def test_a_stream_goes_on_without_its_rows(model, X, y, first, tmp_path):
    model = type(model)(**model.get_params(deep=False))
    with quiet():
        for rows in np.array_split(np.arange(first), -(-first // 1000)):
            model.partial_fit(X[rows], None if y is None else np.where(rows < 60, y[rows], -1))
        save(model, tmp_path / "model")
        loaded = load(tmp_path / "model")
        for each in (model, loaded):
            each.partial_fit(X[first:2500]).partial_fit(X[2500:])
    assert relative_gap(model.components_, loaded.components_) < 0.05
    if hasattr(model, "classes_"):
        assert np.mean(loaded.predict(X) == model.predict(X)) > 0.95


def test_a_loaded_model_asks_for_its_labels(points, labels, tmp_path):
    y = np.where(np.arange(len(points)) < 30, labels, -1)
    save(GMM(3, regularizer=Labels()).fit(points, y), tmp_path / "model")
    with pytest.raises(ValueError, match="saved without its rows"):
        bootstrap(load(tmp_path / "model"), points, n_resamples=2)
    assert bootstrap(load(tmp_path / "model"), points, n_resamples=2, y=y).stability.min() > 0.9
