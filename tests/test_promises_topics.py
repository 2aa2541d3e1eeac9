"""Continuity, consistency and openness of a topic model's protective rules."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.datasets import load_corpus
from benchmarks.planted import l1_error, matching
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.exceptions import DataWarning
from rtdm_sklearn.regularizers import DirichletSparsity, SeedWords, Transfer

from .helpers import quiet, warns_once

rng = np.random.default_rng


def documents(random, topics, prior, n_rows, length):
    return random.multinomial(length, random.dirichlet(prior, n_rows) @ topics)


def uneven(seed, n_rows, share=0.01, spread=0.7):
    """Five sparse topics, the last of them rare, in documents of unequal length."""
    random = rng(seed)
    topics = random.dirichlet([0.02] * 500, 5)
    lengths = np.ceil(100 * random.lognormal(0, spread, n_rows)).astype(int)
    prior = 0.1 * np.r_[[(1 - share) / 4] * 4, share]
    return documents(random, topics, prior, n_rows, lengths).astype(float), topics


def gaps(first, second):
    return np.abs(first - second[matching(first, second, "cityblock")]).sum(axis=1)


def fitted(X, n_topics=5, **arguments):
    with quiet():
        return LDA(n_topics, **{"alpha0": 0.1} | arguments).fit(X)


@given(st.integers(0, 2**31), st.sampled_from([0, 5]))
def test_a_tiny_change_is_a_tiny_change(seed, refine_iter):
    X = uneven(seed, 1000, share=0.03)[0]
    X[0, X.sum(axis=0).argmin()] += 200  # a burst, so that the cap is at work
    before = fitted(X, refine_iter=refine_iter).components_
    cell = tuple(rng(seed).integers(X.shape))
    for added, tolerance in ((1e-9, 1e-6), (1, 0.02)):
        changed = X.copy()
        changed[cell] += added
        assert gaps(before, fitted(changed, refine_iter=refine_iter).components_).max() < tolerance
    wider = fitted(np.c_[X, np.zeros(1000)], refine_iter=refine_iter).components_
    assert gaps(before, wider[:, :-1]).max() < 0.002


@pytest.mark.parametrize(("name", "n_topics"), [("bbc_news", 20), ("kos", 10), ("ap", 50)])
def test_one_token_or_one_column_in_real_text(data, name, n_topics):
    X = load_corpus(data, name).counts
    before = fitted(X, n_topics, alpha0=1.0).components_
    token = sp.csr_array(([1], ([0], [0])), X.shape)
    for changed in (X + token, sp.hstack([X, sp.csr_array((X.shape[0], 1))])):
        after = fitted(changed, n_topics, alpha0=1.0).components_
        assert gaps(before, after[:, : X.shape[1]]).max() < 0.02


@pytest.mark.parametrize("spread", [0, 1])
def test_the_rules_cost_little_and_the_error_keeps_falling(spread):
    errors = np.zeros((3, 2, 5))
    for seed in range(3):
        for row, n_rows in enumerate((1000, 4000, 16_000)):
            X, topics = uneven(seed, n_rows, spread=spread)
            X = sp.csr_array(X)
            errors[row] += [gaps(topics, fitted(X, robust=on).components_) for on in (True, False)]
    assert (errors[:, 0].mean(axis=1) < 1.1 * errors[:, 1].mean(axis=1)).all()
    assert (errors[1:, 0] < 0.8 * errors[:-1, 0]).all()


def test_the_cap_spares_a_rare_topic_of_long_documents():
    random = rng(0)
    topics = random.dirichlet([0.02] * 500, 5)
    X = documents(random, topics, 0.1 * np.r_[[0.245] * 4, 0.02], 2000, 300)
    assert gaps(topics, LDA(5, alpha0=0.1).fit(X).components_).max() < 0.06


def test_a_capped_burst_is_on_record(counts):
    X = counts.copy()
    X[7, column := counts.sum(axis=0).argmin()] += 500
    record = LDA(3).fit(X).screening_
    assert record["rows"].tolist() == [7]
    assert record["capped_tokens"].argmax() == column
    assert LDA(3).fit(X).components_[:, column].max() < 0.01
    with quiet():
        unscreened = LDA(3, robust=False, refine_iter=0).fit(X)
    assert unscreened.components_[:, column].max() > 0.5
    assert not len(unscreened.screening_["rows"])
    assert not unscreened.screening_["capped_tokens"].any()


def test_damped_words_are_named_and_can_be_kept():
    random = rng(0)
    topics = random.dirichlet([0.05] * 1000, 30)
    topics[:, :20], topics[-1] = 0, np.arange(1000) < 20
    topics /= topics.sum(axis=1, keepdims=True)
    common = documents(random, topics[:-1], [0.03] * 29, 4000, 80)
    X = np.vstack([common, random.multinomial(80, topics[-1], 20)])
    names = [f"rare{j}" if j < 20 else f"word{j}" for j in range(1000)]
    with warns_once(DataWarning, "were damped: rare"):
        model = LDA(20, feature_names=names).fit(X)
    assert_array_equal(np.flatnonzero(model.screening_["word_damping"] < 0.5), np.arange(20))
    assert LDA(20, robust=False).fit(X).components_[:, :20].sum(axis=1).max() > 0.9


@pytest.mark.parametrize("refine_iter", [0, 10])
def test_weights_are_shares_of_all_tokens(refine_iter):
    random = rng(0)
    topics = random.dirichlet([0.05] * 200, 4)
    short = documents(random, topics[:2], [0.5] * 2, 2000, 20)
    X = np.vstack([short, documents(random, topics[2:], [0.5] * 2, 20, 5000)])
    with warns_once(DataWarning, "20 were lightened"):
        model = LDA(4, refine_iter=refine_iter).fit(X)
    long = matching(topics, model.components_)[2:]
    assert model.weights_[long].sum() == pytest.approx(100 / 140, abs=0.03)
    assert sorted(long) == [0, 1]
    assert_array_equal(model.screening_["rows"], np.arange(2000, 2020))


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize("knowledge", [None, "seeds", "prior", "sparsity"])
def test_unused_hash_buckets_take_nothing(counts, topics, knowledge, refine_iter):
    width = 2**20 if knowledge is None else 2**14
    buckets = rng(0).choice(width, 60, replace=False)
    hashing = sp.csr_array((np.ones(60), (np.arange(60), buckets)), (60, width))

    def perplexity(mapping, places):
        regularizer = {
            "seeds": SeedWords([[int(places[topics[0].argmax()])]]),
            "prior": Transfer(topics @ mapping),
            "sparsity": DirichletSparsity(),
        }.get(knowledge)
        X = sp.csr_array(counts) @ mapping
        return LDA(3, regularizer=regularizer, refine_iter=refine_iter).fit(X).perplexity(X)

    assert_allclose(perplexity(hashing, buckets), perplexity(np.eye(60), np.arange(60)), rtol=0.01)


def test_signed_hashing_is_told_the_remedy(counts):
    with pytest.raises(ValueError, match="alternate_sign=False"):
        LDA(3).fit(counts * np.where(np.arange(60) % 2, 1, -1))


def test_fractional_values_have_no_cliff(counts, topics):
    noise = rng(0).random(counts.shape) * (counts > 0)
    errors = [
        l1_error(topics, fitted(counts + a * noise, 3, alpha0=1.0).components_)
        for a in (0, 1e-4, 1e-2)
    ]
    assert_allclose(errors, errors[0], rtol=0.02)
