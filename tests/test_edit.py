"""Editing a fitted model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

from benchmarks.planted import draw_counts, draw_topics, l1_error
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, edit, inspection, load, save

from .helpers import as_texts, quiet


def test_merging_and_splitting_undo_each_other():
    topics = draw_topics(0, 4, 80)
    X = draw_counts(0, topics, 1500, prior=[0.1] * 4)
    model = LDA(4, alpha0=0.4).fit(X)
    before = pickle.dumps(model)
    merged = edit(model, X, merge=[[1, 3]], rename={3: "both"})
    assert_array_equal(merged.components_[[0, 2]], model.components_[[0, 2]])
    assert merged.weights_[1] == pytest.approx(model.weights_[[1, 3]].sum(), abs=0.02)
    again = edit(merged, X, split="both")
    assert again.get_feature_names_out()[[1, 3]].tolist() == ["both 1", "both 2"]
    assert l1_error(topics, again.components_) < 0.1
    assert pickle.dumps(model) == before


def test_every_edit_on_real_text(bbc, tmp_path):
    X = bbc.counts[::2]
    model = LDA(6, refine_iter=5, feature_names=bbc.words).fit(X)
    word = model.components_[2].argmax()
    seeds = {"air travel": ["airline", "airlines", "flights", "passengers"]}
    new = edit(model, X, drop=1, ban={2: [bbc.words[word]]}, add=seeds, rename={0: "<first>"})
    assert_array_equal(new.components_[[0, 2, 3, 4]], model.components_[[0, 3, 4, 5]])
    assert "airline" in inspection.top_words(new, 20, relevance=0.6)["word"][-20:]
    save(new, tmp_path / "model")
    with quiet():
        later = load(tmp_path / "model").partial_fit(bbc.counts[1:200:2])
    for each in (new, later):
        assert each.get_feature_names_out()[[0, 5]].tolist() == ["<first>", "air travel"]
        assert np.sum(each.components_[1] > each.components_[1, word]) > 100
        assert cosine_similarity(model.components_[[1]], each.components_).max() < 0.8


@pytest.mark.parametrize("wrap", [TextTopicModel, make_pipeline])
def test_wrappers_keep_their_kind_and_read_words(wrap, counts, words):
    texts = as_texts(counts, words)
    model = wrap(CountVectorizer(), LDA(3)).fit(texts)
    top = inspection.top_words(model, 1)["word"][0]
    new = edit(model, texts, ban=[top.upper()], rename={1: "named"})
    assert type(new) is type(model)
    assert top not in inspection.top_words(new, 50)["word"]
    assert inspection.top_words(model, 1)["word"][0] == top
    assert inspection.topic_summary(new, texts)["name"][1] == "named"


def test_a_renaming_changes_nothing_else(points):
    model = GMM(3).fit(points)
    new = edit(model, points, rename={2: "small"})
    assert_allclose(new.transform(points), model.transform(points))
    assert new.partial_fit(points).get_feature_names_out()[2] == "small"
    with pytest.raises(TypeError, match="RegularizedTensorLDA"):
        edit(model, points, drop=0)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"drop": 3}, "no topic 3"),
        ({"split": "sport"}, "no topic 'sport'"),
        ({"merge": [0, 1]}, "lists of two topics"),
        ({"merge": [[0, 1]], "drop": 1}, "more than once"),
        ({"drop": [0, 1, 2]}, "every topic"),
        ({"rename": {0: "a", 1: "a"}}, "named 'a'"),
        ({"add": {"new": ["nothing"]}}, "no known word"),
    ],
)
def test_bad_edits(counts, words, edits, message):
    with pytest.raises(ValueError, match=message):
        edit(LDA(3, feature_names=words).fit(counts), counts, **edits)
