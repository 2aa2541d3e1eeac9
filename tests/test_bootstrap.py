"""Error bars, effects, distinctive features, and the choice of a size."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import findings
from benchmarks.planted import draw_counts, matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, inspection, plot
from rtdm_sklearn.exceptions import DataWarning
from rtdm_sklearn.inspection import _bootstrap, bootstrap, group_shares, prevalence_effects
from rtdm_sklearn.regularizers import Labels

from .helpers import as_texts, quiet, warns_once


@pytest.mark.parametrize("length", [12, 100, "mixture"])
def test_intervals_cover_the_truth(length):
    trials = pd.DataFrame([findings.trial(seed, length, 0, 15) for seed in range(100, 108)]).mean()
    assert 0.88 < trials["components"] < 0.995
    assert min(trials["weights"], trials["effects"]) > 0.8
    assert trials["false effects"] < 0.15
    assert abs(trials["bias"]) < 0.02


def test_one_gaussian_has_the_textbook_interval():
    X = np.random.default_rng(0).normal(0, 2, (400, 3))
    found = bootstrap(GMM(1).fit(X), X, n_resamples=150, random_state=0)
    assert_allclose(found.components_high - found.components_low, 2 * 1.96 * 2 / 20, rtol=0.2)


def test_processes_dask_and_forgotten_refits_change_nothing(counts, monkeypatch, capsys):
    model, covariates = LDA(3).fit(counts), {"row": np.arange(500)}
    options = {"n_resamples": 3, "random_state": 0}
    kept = bootstrap(model, counts, **options)
    on_dask = bootstrap(model, da.from_array(counts), verbose=True, **options)
    assert "3/3" in capsys.readouterr().err
    assert_allclose(on_dask.components_low, kept.components_low, atol=1e-9)
    monkeypatch.setattr(_bootstrap, "_KEPT_NUMBERS", 0)
    again = bootstrap(model, counts, n_jobs=2, **options)
    assert again._kept is None
    ends = (
        prevalence_effects(model, counts, covariates, resamples=r)["low"] for r in (kept, again)
    )
    assert_allclose(*ends)


def test_stability_tells_topics_from_accidents(counts, topics):
    with quiet():
        model = LDA(6).fit(counts)
    stability = bootstrap(model, counts, n_resamples=8, random_state=0).summary()["stability"]
    real = bootstrap(LDA(3).fit(counts), counts, n_resamples=8, random_state=0).stability
    assert stability.min() < 0.9 < 0.95 < real.min()


def test_labels_are_found_again():
    X, y = load_iris(return_X_y=True)
    model = GMM(3, covariance_type="tied", regularizer=Labels())
    model.fit(X, np.where(np.arange(150) % 8, -1, y))
    assert bootstrap(model, X, n_resamples=4, random_state=0).stability.min() > 0.85
    with pytest.raises(ValueError, match="not those that the model was fitted on"):
        bootstrap(model, X[60:], n_resamples=2)


@pytest.fixture(scope="module")
def study():
    X, groups, truth = findings.planted(0, 12)
    model = LDA(3).fit(X)
    return model, X, groups, bootstrap(model, X, n_resamples=8, random_state=0), truth


def test_groups_numbers_and_dates_agree(study):
    model, X, groups, resamples, truth = study
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(groups * 365.25, "D")
    forms = {
        "c": [groups, groups == 1, days, pd.Series(days).dt.tz_localize("UTC")],
        "c[b]": [np.array(["a", "b"])[groups]],
        "c[a]": [pd.Categorical(np.array(["z", "a"])[groups], ["z", "unused", "a"])],
    }
    expected = group_shares(model, X, groups, resamples=resamples)["estimate"].reshape(3, 2)
    assert_allclose(expected[matching(truth, model.components_)].T, findings._SHARES, atol=0.04)
    for term, columns in forms.items():
        for column in columns:
            table = prevalence_effects(model, X, pd.DataFrame({"c": column}), resamples=resamples)
            assert set(table["term"]) == {term}
            assert_allclose(table["estimate"], expected[:, 1] - expected[:, 0])
    table = prevalence_effects(
        model, X, pl.DataFrame({"c": days.date.tolist()}), resamples=resamples
    )
    assert_allclose(table["estimate"], expected[:, 1] - expected[:, 0], rtol=1e-3)


def test_empty_texts_do_not_dilute_a_group(study):
    model, X, groups, resamples, _ = study
    padded = np.vstack([X, 0 * X]), {"c": np.r_[groups, np.ones_like(groups)]}
    expected = prevalence_effects(model, X, {"c": groups}, resamples=resamples)["estimate"]
    assert_allclose(prevalence_effects(model, *padded, resamples=2)["estimate"], expected)


def test_awkward_covariates_are_named(study):
    model, X, groups, resamples, _ = study

    def effects(**columns):
        return prevalence_effects(model, X, columns, resamples=resamples)

    rows = np.arange(len(X))
    with warns_once(DataWarning, "10 rows were left out, as 'age' is missing"):
        assert np.isfinite(effects(age=np.where(rows < 10, np.nan, rows))["low"]).all()
    with warns_once(
        DataWarning, "Rare levels of 'site' were left out, with under 5 rows each: 'x'"
    ):
        assert set(effects(site=np.where(rows < 2, "x", groups.astype(str)))["term"]) == {"site[1]"}
    for message, columns in {
        "'a', 'c' are collinear": {"a": groups, "b": rows, "c": 2 * groups + 1},
        "is constant over the rows": {"a": ["same"] * len(X)},
        "identifier": {"a": rows.astype(str)},
        "a row for each": {"a": rows[1:]},
        "Only 0 rows": {"a": [None] * len(X)},
    }.items():
        with pytest.raises(ValueError, match=message):
            effects(**columns)
    with pytest.raises(ValueError, match="another model"):
        prevalence_effects(LDA(2).fit(X), X, {"a": groups}, resamples=resamples)


def test_housekeeping_words_give_way(topics, words):
    truth = 0.6 * topics + 0.4 * (np.arange(60) == topics.sum(axis=0).argmin())
    X, common = draw_counts(0, truth, 1000), words[topics.sum(axis=0).argmin()]
    model = LDA(3, feature_names=words).fit(X)
    by_probability = inspection.topic_summary(model, X, relevance=1)["words"]
    assert all(top.startswith(f"{common},") for top in by_probability)
    assert not any(top.startswith(common) for top in inspection.topic_summary(model, X)["words"])
    assert not any(
        common in top.split(", ")
        for top in inspection.topic_summary(model, X, 3, relevance=0.2)["words"]
    )
    assert common not in plot.TopicsDisplay.from_estimator(model, n_words=3, relevance=0.2).words
    table = inspection.distinctive_features(model, X, 3, resamples=10, random_state=0)
    assert common not in table["feature"]
    truth = truth[matching(model.components_, truth)]
    columns = [list(words).index(word) for word in table["feature"]]
    true_folds = (truth / ((truth.sum(axis=0) - truth) / 2))[table["topic"], columns]
    assert (true_folds > 3).all()
    assert (table["low"] > 1).all()
    modest = true_folds < 30  # beyond that, smoothing decides
    assert_allclose(table["fold_change"][modest], true_folds[modest], rtol=0.5)


def test_the_planted_size_stands_out(counts, words):
    model = TextTopicModel(CountVectorizer(), LDA())
    display = plot.NComponentsDisplay.from_estimator(
        model, as_texts(counts, words), [2, 3, 8], n_resamples=3, random_state=0
    )
    table = display.table
    assert table["log_likelihood"].argmax() == 1
    assert table["stability"][1] > table["stability"][2]
    assert table["n_dead"][1] == 0
    assert_allclose(display.axes_[1].lines[0].get_ydata(), table["coherence"])


def test_a_dead_topic_earns_no_coherence(counts):
    X = np.pad(counts, (0, 10))
    X[-2:, -10:] = 1
    with quiet():
        model = LDA(4).fit(X)
    model.components_[3] = np.where(np.arange(70) < 60, 1e-9, 0.1)  # always together, and very rare
    model.weights_ = np.array([0.333, 0.333, 0.333, 0.001])
    scores = inspection.topic_summary(model, X, relevance=1)["coherence"]
    assert scores[3] > 0.9
    assert inspection.coherence_scorer(model, X) == pytest.approx(scores[:3].sum() / 4)


def test_the_plots_draw_the_tables(study):
    model, X, groups, resamples, _ = study
    labels = np.array(["$a$", "b"])[groups]
    for kind, given in ((plot.EffectsDisplay, {"c": labels}), (plot.GroupSharesDisplay, labels)):
        display = kind.from_estimator(model, X, given, resamples=resamples)
        display.figure_.canvas.draw()
        ends = np.concatenate([axes.collections[0].get_segments() for axes in display.axes_])
        assert_allclose(
            ends[:, :, 0].T, 100 * np.array([display.table["low"], display.table["high"]])
        )
