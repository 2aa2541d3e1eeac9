"""Tables, and the export to pyLDAvis."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.planted import draw_counts, matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, edit, inspection, plot
from rtdm_sklearn.regularizers import DirichletSparsity, SeedWords


@pytest.fixture
def model(counts, topics, words):
    seeds = SeedWords({"last": [words[topics[2].argmax()]]})
    return LDA(3, regularizer=seeds, feature_names=words).fit(counts)


def test_one_numbering_and_one_set_of_names(model, counts):
    best = inspection.topic_summary(model, counts, 3)["words"]
    for table in (
        inspection.top_words(model),
        inspection.top_documents(model, counts),
        inspection.topic_summary(model, counts),
        inspection.word_changes(model),
    ):
        names = pd.DataFrame(table).groupby("topic")["name"].unique()
        assert names.map(list).tolist() == [["last"], [best[1]], [best[2]]]


def test_shared_words_are_hidden_and_rare_ones_not_favoured():
    words = ["the", "goal", "team", "offside", "vote", "law"]
    truth = np.array([[50, 30, 17, 1, 1, 1], [50, 1, 1, 0, 30, 18]]) / 100
    model = LDA(2, feature_names=words).fit(draw_counts(0, truth, 2000))
    for relevance, leading in (("auto", {"goal", "vote"}), (1, {"the"})):
        assert set(inspection.top_words(model, 1, relevance=relevance)["word"]) == leading
    assert "offside" in inspection.top_words(model, 1, relevance=0)["word"]
    alone = LDA(1, feature_names=words[::-1]).fit(draw_counts(0, truth, 2000)[:, ::-1])
    assert inspection.top_words(alone, 1)["word"].tolist() == ["the"]


def test_names_are_distinct_and_serve_an_edit(model, counts, points):
    names = inspection.topic_summary(model, counts)["name"]
    new = edit(model, counts, rename={names[1]: names[2]})
    renamed = inspection.topic_summary(new, counts)["name"]
    assert renamed[1] == names[2]
    assert renamed[2].startswith(f"{names[2]}, w")
    new = edit(model, counts, rename={"regularizedtensorlda2": "old"})
    assert new.get_feature_names_out().tolist() == ["last", "regularizedtensorlda1", "old"]
    assert inspection.top_words(LDA(2).fit(counts), 1)["name"].tolist() == ["topic 0", "topic 1"]
    new = edit(GMM(2).fit(points), points, rename={"cluster 0": "cluster 1"})
    assert inspection.cluster_summary(new, points)["name"].tolist() == [
        "cluster 1",
        "cluster 1 (2)",
    ]


@pytest.mark.parametrize("relevance", [1, 0.5, 0])
def test_top_words(model, words, relevance):
    topic = model.components_[1]
    lift = topic / (model.weights_ @ model.components_)
    order = np.argsort(-(topic**relevance) * lift ** (1 - relevance))[:4]
    table = pd.DataFrame(inspection.top_words(model, 4, relevance=relevance)).query("topic == 1")
    assert table["word"].tolist() == words[order].tolist()
    assert_allclose(table["probability"], topic[order])
    assert len(inspection.top_words(model, 1000)["word"]) == 180


def test_top_documents_prevalence_and_diversity(model, counts):
    shares, tops = model.transform(counts), np.argsort(-model.components_)[:, :10]
    assert_array_equal(inspection.top_documents(model, counts, 1)["document"], shares.argmax(0))
    summary = inspection.topic_summary(model, counts, relevance=1)
    assert_allclose(summary["prevalence"], shares.mean(axis=0))
    assert summary["diversity"][0] == len(set(tops[0]) - set(tops[1:].ravel())) / 10


def test_coherence_equals_gensims(model, topics, words):
    gensim = pytest.importorskip("gensim")
    X = draw_counts(1, topics, 300, 8)
    texts = [list(np.repeat(words, row)) for row in X]
    summary = inspection.topic_summary(model, X, relevance=1)
    peer = gensim.models.CoherenceModel(
        topics=[joined.split(", ") for joined in summary["words"]],
        texts=texts,
        dictionary=gensim.corpora.Dictionary(texts),
        coherence="c_npmi",
        window_size=100,
        processes=1,
    )
    assert_allclose(summary["coherence"], peer.get_coherence_per_topic(), atol=1e-9)
    assert inspection.coherence_scorer(model, X) == pytest.approx(peer.get_coherence())


def test_what_the_regularizer_changed(counts):
    model, plain = (
        LDA(3, refine_iter=0, regularizer=DirichletSparsity()).fit(counts),
        LDA(3, refine_iter=0).fit(counts),
    )
    effect = pd.DataFrame(inspection.regularizer_effect(model, counts))
    for column, fit in (("before", plain), ("after", model)):
        penalty = DirichletSparsity()(fit.components_)
        assert_allclose(effect[column], [penalty, fit.score(counts), fit.score(counts) / 50])
    change = pd.DataFrame(inspection.word_changes(model, 1)).query("topic == 0")["change"]
    difference = model.components_[0] - plain.components_[0]
    assert_allclose(change, [difference.max(), difference.min()])
    assert len(inspection.word_changes(plain)["word"]) == 0
    with pytest.raises(ValueError, match="without a regularizer"):
        inspection.regularizer_effect(plain, counts)


def test_wrapped_models(counts, words):
    texts = [" ".join(np.repeat(words, row)) for row in counts]
    pipeline = make_pipeline(CountVectorizer(), LDA(3))
    grid = {"regularizedtensorlda__n_components": [3]}
    counts, words = counts[:, counts.any(axis=0)], words[counts.any(axis=0)]  # as a vectorizer does
    expected = inspection.topic_summary(LDA(3, feature_names=words).fit(counts), counts)
    for wrapper in (
        pipeline,
        TextTopicModel(CountVectorizer(), LDA(3)),
        GridSearchCV(pipeline, grid, cv=2, scoring=inspection.coherence_scorer),
    ):
        summary = inspection.topic_summary(wrapper.fit(texts), iter(texts))
        assert_array_equal(summary["words"], expected["words"])
        assert_allclose(summary["coherence"], expected["coherence"])


def test_wrong_models(points):
    with pytest.raises(NotFittedError):
        inspection.top_words(LDA())
    with pytest.raises(TypeError, match="RegularizedTensorLDA"):
        inspection.top_words(GMM().fit(points))


def test_pyldavis_keeps_our_order_and_words_stay_text(counts, topics, words):
    pyldavis = pytest.importorskip("pyLDAvis")
    lightest = LDA(3).fit(counts).components_[2].argmax()
    words[lightest] = "</script><b>$x$"
    model = LDA(3, regularizer=SeedWords([[words[lightest]]]), feature_names=words).fit(counts)
    prepared = inspection.to_pyldavis(model.set_output(transform="pandas"), counts)
    assert prepared.topic_order == [1, 2, 3]
    # The planted topics, fitted to the corpus's word counts, give the shares independently.
    planted = topics[matching(model.components_, topics)]
    shares = np.linalg.lstsq(planted.T, counts.sum(axis=0) / counts.sum(), rcond=None)[0]
    assert_allclose(prepared.topic_coordinates["Freq"], 100 * shares, atol=1)
    totals = prepared.topic_info.query("Category == 'Default'")["Total"]
    assert totals.max() == pytest.approx(counts.sum(axis=0).max(), rel=0.03)
    assert words[lightest] in json.loads(prepared.to_json())["tinfo"]["Term"]
    assert "</script><b>" not in pyldavis.prepared_data_to_html(prepared)


def test_importing_the_package_imports_no_extra():
    extras = {"dask", "distributed", "matplotlib", "numba", "pyLDAvis"}
    program = f"import sys, rtdm_sklearn; print({extras} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_missing_extra_is_named(model, counts, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyLDAvis", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"rtdm_sklearn\[pyldavis\]"):
        inspection.to_pyldavis(model, counts)
    with pytest.raises(ImportError, match=r"rtdm_sklearn\[plot\]"):
        plot.TopicsDisplay.from_estimator(model)
