"""scikit-learn's contracts: estimator checks, searches and pipelines."""

import autograd.numpy as anp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from benchmarks.planted import draw_counts, draw_topics
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel
from rtdm_sklearn.regularizers import AntiCorrelation, GaussianPrior, SeedWords, Transfer

from .helpers import as_texts

# Loops are cut short where the protocol is under test, not convergence.
pytestmark = pytest.mark.filterwarnings(
    "ignore::rtdm_sklearn.exceptions.RTDMWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
ESTIMATORS = [
    LDA(),
    GMM(),
    GMM(3, refine_iter=3),
    LDA(2, regularizer=AntiCorrelation(), refine_iter=2, max_iter=8),
    GMM(2, regularizer=GaussianPrior(), max_iter=8),
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [LDA(2), GMM(2)], ids=["topics", "mixture"])
@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_checks_that_check_estimator_leaves_out(estimator, name):
    getattr(estimator_checks, name)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("good", [True, False])
def test_search_finds_the_topics_takes_a_good_prior_and_refuses_a_bad_one(good):
    truth = draw_topics(0, 3, 100)
    prior = truth if good else draw_topics(1, 3, 100)
    grid = {"n_components": [2, 3, 5], "n_pseudo": [0, 50], "lam": [1e4, "auto"]}
    search = GridSearchCV(LDA(regularizer=Transfer(prior), max_iter=20), grid, cv=3)
    search.fit(draw_counts(0, truth, 150, 40))
    assert search.best_params_["n_components"] == 3
    assert search.best_params_["n_pseudo"] == (50 if good else 0)


def test_search_over_a_regularizers_parameter_behind_a_scaler(points):
    model = GMM(regularizer=GaussianPrior(), max_iter=20, random_state=0)
    pipeline = make_pipeline(StandardScaler(), model)
    step = "regularizedtensorgmm__"
    grid = {f"{step}n_components": [2, 3], f"{step}regularizer__sigma": [0.01, 3.0]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(points)
    assert list(search.best_params_.values()) == [3, 3.0]


def test_a_lambda_in_parallel_gives_the_serial_result(counts, words):
    model = make_pipeline(CountVectorizer(), LDA(3, regularizer=lambda A: anp.sum(A**2)))
    grid = {"regularizedtensorlda__n_pseudo": [0, 50]}
    serial, parallel = (
        GridSearchCV(model, grid, cv=2, n_jobs=n).fit(as_texts(counts, words)).cv_results_
        for n in (1, 2)
    )
    assert np.ptp(serial["mean_test_score"]) > 0
    assert_allclose(serial["mean_test_score"], parallel["mean_test_score"])


def test_seeds_follow_the_vocabulary_of_each_fold(counts, topics, words):
    seeds = dict(zip("cab", words[topics.argmax(axis=1), None].tolist(), strict=True))
    text = TextTopicModel(CountVectorizer(min_df=3), LDA(3, regularizer=SeedWords(seeds)))
    pipeline = make_pipeline(text).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"texttopicmodel__model__strength": [0.1, 1]}, cv=2)
    search.fit(texts := as_texts(counts, words))
    shares = search.transform([" ".join(seeds[name] * 9) for name in "abc"])
    assert isinstance(shares, pd.DataFrame)
    assert shares.idxmax(axis=1).tolist() == ["a", "b", "c"]
    assert not hasattr(text, "model_")
    assert text.fit(iter(texts)).perplexity(texts) < 30


def test_weights_are_routed(counts):
    with sklearn.config_context(enable_metadata_routing=True):
        model = LDA(3).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        weights = np.arange(len(counts)) < 200
        pipeline = make_pipeline(model).fit(counts, sample_weight=weights)
        score = pipeline.score(counts, sample_weight=weights)
    assert score == pytest.approx(LDA(3).fit(counts[:200]).score(counts[:200]))
