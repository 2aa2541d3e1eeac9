"""Refinement to convergence, learned smoothing, and targets that the data weigh."""

import pickle

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import load_points
from benchmarks.knowledge import transfer
from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics, l1_error, l2_error
from benchmarks.protocol import held_out_nats
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn._fit import em as refine
from rtdm_sklearn._models.lda import kernels as choice
from rtdm_sklearn._models.lda.kernels import cut, vectorized
from rtdm_sklearn.exceptions import RegularizerWarning
from rtdm_sklearn.regularizers import AntiCorrelation, Penalty, SeedWords, Sum, Transfer

from .helpers import invariant_gap, quiet, warns_once


def test_refinement_reports_its_rounds(case):
    kind, X, _ = case
    plain, short, whole, long = (kind(3, refine_iter=n).fit(X) for n in (0, 1, "auto", 60))
    assert (plain.n_refine_iter_, short.n_refine_iter_, long.n_refine_iter_) == (0, 1, 60)
    assert 2 < whole.n_refine_iter_ < 60
    assert [m.converged_ for m in (plain, short, whole, long)] == [True, False, True, True]
    assert whole.score(X) == pytest.approx(long.score(X), rel=1e-4)


def test_auto_reaches_what_many_rounds_reach_on_real_data(data):
    X = load_points(data, "pendigits")[0][::4]
    short, whole, long = (GMM(10, refine_iter=n).fit(X).score(X) for n in (0, "auto", 300))
    assert whole > short + 0.5
    assert whole > long - 0.05


def test_auto_warns_if_it_gives_up(counts, monkeypatch):
    monkeypatch.setattr(refine, "MAX_ROUNDS", 2)
    with warns_once(ConvergenceWarning, "after 2 rounds"):
        assert not LDA(3, refine_iter="auto").fit(counts).converged_


def test_auto_needs_no_moments_for_a_mixture():
    truth = np.array([[0.0, 0], [8, 0], [0, 8]])
    model = GMM(3, refine_iter="auto").fit(draw_points(0, truth, 600)[0])  # warnings are errors
    assert l2_error(truth, model.means_) < 0.4


@pytest.mark.parametrize("value", ["all", -1, 2.5, True])
def test_bad_rounds_and_smoothing(counts, value):
    with pytest.raises(ValueError, match="refine_iter must be 'auto' or"):
        LDA(3, refine_iter=value).fit(counts)
    with pytest.raises(ValueError, match="topic_word_prior must be 'auto' or"):
        LDA(3, topic_word_prior=0 if value == 2.5 else value).fit(counts)


def test_a_set_smoothing_is_the_dirichlet_prior(counts):
    for refine_iter in (0, 2):
        model = LDA(1, topic_word_prior=7.0, refine_iter=refine_iter).fit(counts[:20])
        expected = (counts[:20].sum(axis=0) + 7) / (1000 + 7 * 60)
        assert_allclose(model.components_[0], expected, atol=1e-12 if refine_iter else 3e-3)
        assert model.topic_word_prior_ == pytest.approx(7)
    assert LDA(3, refine_iter=0).fit(counts).topic_word_prior_ == 0.05


def test_learned_smoothing_follows_the_planted_one():
    learned = [
        LDA(2, topic_word_prior="auto")
        .fit(draw_counts(0, draw_topics(0, 2, 1000, concentration), 150, prior=[0.1, 0.1]))
        .topic_word_prior_
        for concentration in (0.05, 0.3)
    ]
    assert_allclose(learned, [0.05, 0.3], rtol=0.7)
    assert learned[1] > 3 * learned[0]


def test_learned_smoothing_keeps_the_invariant(counts):
    model = LDA(3, refine_iter=0, regularizer=AntiCorrelation(), topic_word_prior="auto").fit(
        counts[:60]
    )
    assert invariant_gap(model, counts[:60]) < 1e-6


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize("knowledge", ["none", "prior", "seeds"])
def test_weights_equal_repeats(counts, topics, refine_iter, knowledge):
    regularizer = {"prior": Transfer(topics), "seeds": SeedWords([[topics[0].argmax()]])}
    model = LDA(3, regularizer=regularizer.get(knowledge), topic_word_prior="auto", max_iter=12)
    model.set_params(refine_iter=refine_iter, tol=10.0)
    X, weights = counts[:80], np.random.default_rng(0).integers(0, 4, 80)
    repeated = model.fit(np.repeat(X, weights, axis=0)).components_
    assert_allclose(model.fit(X, sample_weight=weights).components_, repeated, atol=1e-6)


def test_learned_smoothing_helps_on_few_real_rows(bbc):
    train, test = bbc.counts[::44], bbc.counts[1::4]
    plain, fixed, learned = (
        held_out_nats(LDA(5, **settings).fit(train).components_, test)
        for settings in ({"refine_iter": 0}, {"refine_iter": 10, "topic_word_prior": 0.05}, {})
    )
    assert learned > max(plain, fixed) + 0.05


@pytest.mark.parametrize("kernels", [vectorized, choice.kernels()])
def test_the_score_is_that_of_leaving_each_entry_out(kernels):
    X = sp.csr_array(np.random.default_rng(0).poisson(0.7, (12, 9)).astype(float))
    seen, lengths = X.sum(axis=0), X.sum(axis=1)
    expected = sum(
        count * np.log((seen[word] - count + 0.3) / (seen.sum() - count + 0.3 * 9))
        for word, count in zip(X.indices, X.data, strict=True)
    )
    ((_, tile),), ones = cut(X), np.ones((12, 1))
    rows = np.ones(12), lengths[:, None] + 1, ones, ones[:1]
    total, found = seen.sum() + 0.3 * 9, np.zeros((9, 1))
    words = (seen[:, None] + 0.3) / total, np.ones((9, 1)), np.zeros((1, 1)), seen, np.zeros(9)
    words += (np.ones(9),)
    by_topic = np.array([[0.3], [0], [0], [0], [total], [1]])
    sums = np.zeros((12, 1)), found, np.zeros((9, 1)), np.zeros((4, 1))
    tokens, chances = kernels.count_tokens(*tile, *rows, *words, by_topic, *sums)
    score = tokens @ np.log(chances)
    assert score == pytest.approx(expected)
    assert_allclose(found[:, 0], seen)


def test_numba_equals_numpy_with_targets(bbc, monkeypatch):
    old = LDA(3).fit(bbc.counts[1::9]).components_
    both = Sum([("old", Transfer(old)), ("new", SeedWords({"music": ["music", "band"]}))])
    model = LDA(5, regularizer=both, feature_names=bbc.words, refine_iter=4)
    with quiet():
        compiled = model.fit(bbc.counts[::9]).components_
        monkeypatch.setenv("RTDM_SKLEARN_NUMBA", "0")
        assert_allclose(model.fit(bbc.counts[::9]).components_, compiled, atol=1e-8)


@pytest.mark.parametrize("n_rows", [5, 80])
def test_a_mixtures_evidence_finds_the_rows_behind_a_prior(n_rows):
    truth = draw_means(0, 4, 60)
    prior = truth + np.random.default_rng(0).standard_normal(truth.shape) / np.sqrt(n_rows)
    X = draw_points(0, truth, 80)[0]
    model = GMM(4, regularizer=Transfer(prior), refine_iter="auto").fit(X)
    assert 0.5 < np.median(model.pseudo_weights_) / n_rows < 2
    plain = GMM(4, refine_iter="auto").fit(X).means_
    assert l2_error(truth, model.means_) < min(l2_error(truth, plain), l2_error(truth, prior))


@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_a_good_prior_helps_and_a_wrong_one_costs_little(case, refine_iter):
    kind, X, truth = case
    wrong = draw_topics(9, 3, 60) if kind is LDA else draw_means(9, 3, 5)
    plain = kind(3, refine_iter=refine_iter).fit(X[:100])
    with quiet():
        good, bad = (
            kind(3, regularizer=Transfer(prior), refine_iter=refine_iter, random_state=0).fit(
                X[:100]
            )
            for prior in (truth, wrong)
        )
    assert l2_error(truth, good.components_) < 0.4 * l2_error(truth, plain.components_)
    assert l2_error(truth, bad.components_) < 1.1 * l2_error(truth, plain.components_)
    assert good.n_pseudo_ > 100 > 10 * bad.n_pseudo_
    if refine_iter == 0:
        assert invariant_gap(good, X[:100]) < 1e-6


def test_one_wrong_row_does_not_spoil_the_others(topics):
    prior = np.vstack([topics[:2], draw_topics(9, 1, 60)])
    X = draw_counts(0, topics, 60)
    plain = LDA(3, refine_iter="auto").fit(X).components_
    model = LDA(3, regularizer=Transfer(prior), refine_iter="auto").fit(X)
    assert l1_error(topics[:2], model.components_) < 0.5 * l1_error(topics[:2], plain)
    assert model.pseudo_weights_[2] < 0.05 * model.pseudo_weights_[:2].min()
    assert l1_error(topics, model.components_) < l1_error(topics, plain)


def test_a_rejected_prior_is_warned_of_and_can_be_forced(points, means):
    with warns_once(RegularizerWarning, "next to no effect"):
        model = GMM(3, regularizer=Transfer(means + 3), refine_iter="auto").fit(points)
    assert l2_error(means, model.means_) < 0.4
    assert model.set_params(n_pseudo=60).fit(points).means_.mean() > means.mean() + 0.2


def test_strength_scales_the_evidence(counts, topics):
    prior = Transfer(0.9 * topics + 0.1 * np.roll(topics, 1, axis=0))
    gaps = [
        prior(LDA(3, regularizer=prior, **settings).fit(counts).components_)
        for refine_iter in (0, "auto")
        for settings in ({"strength": s, "refine_iter": refine_iter} for s in (0.1, 1, 10))
    ]
    assert (np.diff(np.reshape(gaps, (2, 3))) < 0).all()


class Towards:
    def __init__(self, point, **more):
        self.point, self.more = point, more

    def bind(self, context):
        known, point = ~np.isnan(self.point), np.nan_to_num(self.point)
        more = {"target": [self.point]} | self.more
        return Penalty(lambda A: anp.sum(known * (A[0] - point) ** 2), **more)


@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_a_users_penalty_can_ask_for_the_evidence(points, means, refine_iter):
    known = np.r_[means[2, :4], np.nan]
    model = GMM(3, regularizer=Towards(known), refine_iter=refine_iter, random_state=0)
    model.fit(points[:45])
    errors = [
        np.linalg.norm(A[0, :4] - known[:4])
        for A in (model.means_, model.unregularized_components_)
    ]
    assert errors[0] < 0.5 * errors[1]
    assert abs(model.means_[0, 4] - means[2, 4]) < 1


@pytest.mark.parametrize("more", [{"target": np.ones((1, 4))}, {"target_weight": [1, 2]}])
def test_a_malformed_target_is_named(points, means, more):
    with pytest.raises(ValueError, match=f"The {next(iter(more))} of"):
        GMM(3, regularizer=Towards(means[0], **more)).fit(points)


def test_the_manuals_way_to_order_rows():
    def rising(A):
        return anp.sum(anp.maximum(0, A[:-1, 2] - A[1:, 2]) ** 2)

    class InOrder:
        def bind(self, context):
            return Penalty(rising, match_cost=lambda A: -np.outer(np.arange(len(A)), A[:, 2]))

    with quiet():
        model = GMM(3, regularizer=InOrder(), refine_iter="auto").fit(load_iris().data)
    assert (np.diff(model.means_[:, 2]) > 1).all()


def test_transfer_on_real_text_needs_no_search(data):
    prior, rows = transfer.prior_and_rows(data, "near reviews", 0)
    train, test = rows[:100], rows[800:]
    scrambled = prior[:, np.random.default_rng(0).permutation(prior.shape[1])]
    with quiet():
        own = transfer.refined(train, 5)
        good, bad = (transfer.ours(p, train, refine_iter="auto") for p in (prior, scrambled))
    plain = held_out_nats(own, test)
    assert held_out_nats(good.components_, test) > max(plain, held_out_nats(prior, test)) + 0.05
    assert held_out_nats(bad.components_, test) > plain - 0.02


def test_daily_transfer_keeps_a_constant_size(points):
    model, sizes = GMM(3).fit(points), []
    for _ in range(6):
        model = GMM(3, regularizer=Transfer(model), refine_iter=3).fit(points)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes[1:]) < 1.01 * sizes[1]
