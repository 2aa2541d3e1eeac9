"""Counts as people really have them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import load_corpus, load_texts
from benchmarks.planted import draw_counts, l1_error
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, TextVectorizer
from rtdm_sklearn.exceptions import DataWarning, IdentifiabilityWarning
from rtdm_sklearn.inspection import coherence_scorer
from rtdm_sklearn.regularizers import AntiCorrelation

from .helpers import matched_accuracy, quiet, warns_once


@pytest.mark.parametrize(
    ("n_topics", "method", "cause"),
    [
        (8, "moments", "stand out from the sampling noise"),
        (40, "likelihood", "support fewer"),
        (61, "likelihood", "exceeds n_features=60"),
    ],
)
def test_too_many_topics(counts, n_topics, method, cause):
    with warns_once(IdentifiabilityWarning, cause):
        model = LDA(n_topics).fit(counts.astype(np.float32))
    assert model.components_.shape == (n_topics, 60)
    assert_allclose(model.components_.sum(axis=1), 1)
    assert model.fit_method_ == method


def test_empty_and_short_rows(counts, topics):
    X = np.vstack([counts, *(draw_counts(1, topics, 1, length) for length in (0, 1, 2))])
    model = LDA(3).fit(X)
    shares = model.transform(X)
    assert shares.shape == (503, 3)
    assert_allclose(shares[500], model.doc_topic_prior_ / model.doc_topic_prior_.sum())
    assert model.score_samples(X)[500] == 0
    assert l1_error(topics, model.components_) < 0.08


def test_short_rows_inform_the_moments_that_they_can(topics):
    long, short = draw_counts(0, topics, 200, 10), draw_counts(1, topics, 19_800, 2)
    with warns_once(DataWarning, "99% of the documents"):
        model = LDA(3, refine_iter=0).fit(np.vstack([long, short]))
    assert l1_error(topics, model.components_) < l1_error(
        topics, LDA(3, refine_iter=0).fit(long).components_
    )


def test_no_document_of_three_tokens(topics):
    with warns_once(IdentifiabilityWarning, "no document has 3 tokens"):
        model = LDA(3).fit(draw_counts(0, topics, 5000, 2, [0.1, 0.1, 0.1]))
    assert l1_error(topics, model.components_) < 0.4


@pytest.mark.parametrize("form", [TfidfTransformer().fit_transform, lambda X: X / 50])
def test_fractional_counts(counts, topics, form):
    with warns_once(DataWarning, "expects counts"):
        model = LDA(3).fit(form(counts))
    assert l1_error(topics, model.components_) < 0.35
    truth = LDA(3).fit(counts).transform(counts).argmax(axis=1)
    assert matched_accuracy(truth, model.transform(form(counts))) > 0.85


def test_unseen_and_absent_words(counts):
    train, test = counts.copy(), counts.copy()
    train[:, 0], test[:, 0] = 0, 5
    model = LDA(3).fit(train)
    test[:, model.components_.argmax(axis=1)] = 0
    assert np.isfinite([model.score(test), coherence_scorer(model, test)]).all()
    assert_allclose(model.transform(test).sum(axis=1), 1)


@pytest.mark.parametrize("method", ["transform", "partial_fit", "score"])
def test_other_columns(counts, words, method):
    with pytest.raises(ValueError, match="61 features.*60 features"):
        getattr(LDA(3).fit(counts), method)(np.ones((2, 61)))
    frame = pd.DataFrame(counts, columns=words)
    with pytest.raises(ValueError, match="feature names"):
        getattr(LDA(3).fit(frame), method)(frame[words[::-1]])


@pytest.mark.parametrize("seed", range(20))
def test_a_dozen_tiny_documents(seed):
    groups = np.kron(np.eye(2), np.full(3, 1 / 3))
    X = np.random.default_rng(seed).multinomial(4, np.repeat(groups, 6, axis=0))
    with quiet():
        found = LDA(2, random_state=seed).fit(X).components_
    assert_allclose(np.sort(found[:, :3].sum(axis=1)), [0, 1], atol=0.15)


@pytest.mark.parametrize("refine_iter", [0, 10])
@pytest.mark.parametrize("extra", ["50 repeats", "1000 repeats", "86,000 tokens"])
def test_one_gross_row_changes_little(bbc, extra, refine_iter):
    row = np.zeros((1, 5000))
    if extra == "86,000 tokens":
        row += bbc.counts[np.flatnonzero(bbc.labels == "business")[:5]].sum(axis=0)
        row = np.round(row * 86_000 / row.sum())
    else:
        row[0, 1234] = int(extra.split()[0])
    clean = LDA(5, refine_iter=refine_iter).fit(bbc.counts)
    model = LDA(5, refine_iter=refine_iter).fit(sp.vstack([bbc.counts, sp.csr_array(row)]))
    assert l1_error(clean.components_, model.components_) < 0.05
    assert matched_accuracy(bbc.labels, model.transform(bbc.counts)) > 0.9


def test_duplicates_are_named(bbc):
    with warns_once(DataWarning, "duplicates"):
        LDA(5).fit(sp.vstack([bbc.counts, bbc.counts[[0] * 50]]))


@pytest.mark.parametrize("refine_iter", [0, 10])
@pytest.mark.parametrize("n_topics", [20, 50])
def test_no_junk_or_dead_topics(data, n_topics, refine_iter):
    corpus = load_corpus(data, "20newsgroups")
    with warns_once(DataWarning, "were damped"):
        model = LDA(n_topics, refine_iter=refine_iter).fit(corpus.counts)
    assert model.weights_.min() * n_topics > 0.05
    n_containing = (corpus.counts > 0).sum(axis=0)
    top = np.argsort(-model.components_, axis=1)[:, :10]
    assert np.median(n_containing[top], axis=1).min() > 50


@pytest.mark.parametrize("seed", range(4))
def test_no_topic_dies_on_a_few_short_texts(data, seed):
    texts = np.random.default_rng(seed).permutation(load_texts(data, "banking77"))[:800]
    model = LDA(25).fit(TextVectorizer().fit_transform(texts))
    assert model.weights_.min() * 25 > 0.05


def test_a_rare_topic_of_a_model_that_fits_survives(topics):
    model = LDA(3).fit(draw_counts(0, topics, 20_000, prior=[0.6, 0.39, 0.01]))
    assert l1_error(topics, model.components_) < 0.1


def test_alpha0_is_found(topics):
    X = draw_counts(0, topics, 3000, prior=[5 / 3] * 3)
    model = LDA(3, alpha0="auto").fit(X)
    assert model.doc_topic_prior_.sum() == pytest.approx(5, rel=0.25)
    assert l1_error(topics, model.components_) < 0.4 * l1_error(topics, LDA(3).fit(X).components_)
    assert GridSearchCV(LDA(3), {"alpha0": [1, 5, 25]}, cv=2).fit(X).best_params_ == {"alpha0": 5}


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_raw_text_is_pointed_to_text_topic_model(container):
    with pytest.raises(ValueError, match="TextTopicModel"):
        LDA(2).fit(container(["one text", "another text"]))


def test_a_frame_of_texts_is_not_read_as_its_column_names():
    with pytest.raises(ValueError, match="one column of texts"):
        TextTopicModel(CountVectorizer(), LDA(2)).fit(pd.DataFrame({"text": ["a b", "c d"]}))


def test_no_tokens_at_all():
    with pytest.raises(ValueError, match="no tokens"):
        LDA(2).fit(np.zeros((5, 4)))


@pytest.mark.parametrize("settings", [{}, {"regularizer": AntiCorrelation(), "lam": 1e3}])
def test_the_seed_does_not_change_a_fit(case, settings):
    kind, X, _ = case
    fits = (kind(3, random_state=seed, **settings).fit(X) for seed in (0, 1))
    assert_array_equal(*(fit.components_ for fit in fits))
