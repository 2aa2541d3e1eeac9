"""What the libraries around us really do."""

import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, inspection, load, save
from rtdm_sklearn.plot import SearchDisplay
from rtdm_sklearn.regularizers import SeedWords, Transfer

from .helpers import as_texts


@pytest.fixture
def texts(counts, words):
    return as_texts(counts, words)


def run(code, **environment):
    command = [sys.executable, "-W", "always", "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


FIT = """
    import numpy as np
    from rtdm_sklearn import RegularizedTensorLDA
    X = np.random.default_rng(0).poisson(2, (2000, 50))
    model = RegularizedTensorLDA(1).fit(X)
"""


def test_a_numba_that_cannot_be_imported(tmp_path):
    (tmp_path / "numba.py").write_text("raise SystemError('needs another numpy')")
    code = FIT + "    print(model.transform(X).sum(), model.transform(X).sum())"
    done = run(code, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    assert done.stdout.split() == ["2000.0"] * 2
    assert done.stderr.count("needs another numpy") == 1


def test_a_numba_that_is_switched_off():
    done = run(FIT + "    print(model.transform(X).sum())", NUMBA_DISABLE_JIT="1")
    assert done.stdout.split() == ["2000.0"]


def test_a_numba_with_nowhere_to_cache():
    code = """
    from numba.core import caching
    caching.CacheImpl._locator_classes = []
    """
    done = run(code + FIT + "    print(model.transform(X).sum(), model.transform(X).sum())")
    assert done.stdout.split() == ["2000.0"] * 2
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1


def test_a_thread_that_outlives_the_main_one():
    code = """
    import threading, threadpoolctl
    model.transform(X[:1])
    threadpoolctl.threadpool_limits(2)
    def late():
        threading.main_thread().join()
        print(model.transform(X).sum())
    threading.Thread(target=late).start()
    """
    assert run(FIT + code, OMP_NUM_THREADS="2").stdout.strip() == "2000.0"


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, 7])
@pytest.mark.parametrize("container", [list, iter, lambda rows: pd.Series(rows, dtype=object)])
def test_a_missing_text_is_named(texts, missing, container):
    model, rows = TextTopicModel(CountVectorizer(), LDA(3)).fit(texts), [*texts[:4], missing]
    for call in (model.fit, model.transform, lambda X: inspection.topic_summary(model, X)):
        with pytest.raises(ValueError, match="Row 4 of X"):
            call(container(rows))


@pytest.mark.parametrize("join", [TextTopicModel, make_pipeline])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["topic_summary", "top_documents", "coherence_scorer"])
def test_a_frame_of_texts_is_refused_by_tables(texts, join, frame, name):
    with pytest.raises(ValueError, match="one column of texts"):
        getattr(inspection, name)(join(CountVectorizer(), LDA(3)).fit(texts), frame({"w1": texts}))


def composites(texts):
    same, frozen = FunctionTransformer(list), FrozenEstimator(CountVectorizer().fit(texts))
    dense = FunctionTransformer(lambda X: X.toarray())
    for front in (
        [same, CountVectorizer()],
        [make_pipeline(same, CountVectorizer()), dense],
        [make_union(make_pipeline(same, CountVectorizer()))],
        [frozen],
    ):
        yield make_pipeline(*front, LDA(3)).fit(texts)
    columns = ColumnTransformer([("text", CountVectorizer(), "body")])
    yield make_pipeline(columns, LDA(3)).fit(pd.DataFrame({"body": texts, "year": 1}))
    yield make_pipeline(frozen, FrozenEstimator(LDA(3).fit(frozen.transform(texts))))
    yield FrozenEstimator(make_pipeline(CountVectorizer(), LDA(3)).fit(texts))
    yield TextTopicModel(frozen, LDA(3)).fit(texts)
    yield TextTopicModel(make_pipeline(same, CountVectorizer()), LDA(3)).fit(texts)


def test_words_are_found_in_any_composite(texts, counts, words):
    used = counts.any(axis=0)  # a vectorizer has no column for the other words
    expected = inspection.top_words(LDA(3, feature_names=words[used]).fit(counts[:, used]))["word"]
    for model in composites(texts):
        assert_array_equal(inspection.top_words(model)["word"], expected)
        again = LDA(3, regularizer=Transfer(model), feature_names=words, max_iter=200).fit(counts)
        assert_array_equal(inspection.top_words(again, 1)["word"], expected[::10])


def test_xarray(case):
    kind, X, _ = case
    expected = kind(3).fit(X).components_
    for array in (xr.DataArray(X), xr.DataArray(X).chunk(200)):
        assert_allclose(kind(3).fit(array).components_, expected, atol=1e-9)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_seeds_and_counts_give_their_names(frame, counts, topics, words, tmp_path):
    tops = words[np.argsort(-topics)]
    seeds = frame({"b": [tops[2, 0], None], "a": list(tops[0, :2])})
    X = frame(dict(zip(words, counts.T, strict=True)))
    save(LDA(3, regularizer=SeedWords(seeds)).fit(X), tmp_path / "model")
    model = load(tmp_path / "model").fit(X)
    assert model.get_feature_names_out()[:2].tolist() == ["b", "a"]
    assert inspection.top_words(model, 1)["word"][:2].tolist() == [tops[2, 0], tops[0, 0]]


@pytest.mark.parametrize("alias", [True, "counts"])
def test_the_inner_models_requests_are_routed(texts, alias):
    weights = {"sample_weight" if alias is True else alias: np.arange(len(texts)) < 200}
    with sklearn.config_context(enable_metadata_routing=True):
        inner = LDA(3).set_fit_request(sample_weight=alias)
        model = make_pipeline(TextTopicModel(CountVectorizer(), inner)).fit(texts, **weights)[0]
    expected = LDA(3).fit(model.vectorizer_.transform(texts[:200]))
    assert_allclose(model.components_, expected.components_, atol=1e-9)


@pytest.mark.parametrize("method", ["transform", "fit_transform"])
def test_frames_are_not_made_of_dask_arrays(counts, method):
    model = LDA(3).set_output(transform="pandas").fit(counts)
    with pytest.raises(ValueError, match="set_output"):
        getattr(model, method)(da.from_array(counts))


def test_signed_hashing_is_told_the_remedy(texts):
    with pytest.raises(ValueError, match="alternate_sign=False"):
        LDA(3).fit(HashingVectorizer().transform(texts))


def test_save_respects_protection_and_sweeps_up(counts, tmp_path):
    path = tmp_path / "model.rtdm"
    kill = f"""
    import os, rtdm_sklearn
    os.fsync = lambda _: os._exit(0)
    rtdm_sklearn.save(model, {str(path)!r})
    """
    run(FIT + kill)
    assert [file.suffix for file in tmp_path.iterdir()] == [".partial"]
    model = LDA(3).fit(counts)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: save(model, path), range(20)))
    assert list(tmp_path.iterdir()) == [path]
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        save(LDA(2).fit(counts), path)
    assert_array_equal(load(path).components_, model.components_)


def test_pyldavis_data_can_be_pickled(counts):
    prepared = inspection.to_pyldavis(LDA(3).fit(counts), counts)
    assert pickle.loads(pickle.dumps(prepared)).to_json() == prepared.to_json()


@pytest.mark.parametrize("x", [None, "n_components"])
def test_a_search_of_one_parameter_is_drawn(counts, x):
    search = GridSearchCV(LDA(), {"n_components": [2, 3]}, cv=2).fit(counts)
    display = SearchDisplay.from_estimator(search, x=x)
    assert_array_equal(display.scores, [search.cv_results_["mean_test_score"]])


def test_a_pair_in_every_document_has_no_coherence():
    X = np.random.default_rng(0).integers(1, 5, (20, 2))
    assert inspection.coherence_scorer(LDA(1).fit(X), X) == 0
