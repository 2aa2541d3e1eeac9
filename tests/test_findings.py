"""A finding knows its fit: the rows, weights and labels, and the same fit without the prior."""

import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from benchmarks import findings
from benchmarks.datasets import load_labels, load_texts
from benchmarks.planted import draw_answers, draw_profiles
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, edit, inspection, plot, write_report
from rtdm_sklearn.inspection import bootstrap, group_shares, prevalence_effects
from rtdm_sklearn.regularizers import (
    AntiCorrelation,
    ClusterSizes,
    Labels,
    SeedWords,
    Sum,
    Transfer,
)

from .helpers import quiet

rng = np.random.default_rng


@pytest.fixture(scope="module")
def openings(data):
    labels = load_labels(data, "bbc_news")
    rows = rng(0).permutation(np.flatnonzero(np.isin(labels, ["business", "politics", "tech"])))
    texts = load_texts(data, "bbc_news")
    return [" ".join(texts[row].split()[:25]) for row in rows[:340]], labels[rows[:340]]


def text_model(size, **settings):
    return TextTopicModel(CountVectorizer(stop_words="english", min_df=2), LDA(size, **settings))


def test_an_effect_on_a_few_short_texts(openings):
    texts, labels = openings
    groups = rng(1).random(340) < np.where(labels == "politics", 0.75, 0.38)
    truth = np.mean(labels[groups] == "politics") - np.mean(labels[~groups] == "politics")
    with quiet():
        model = text_model(3).fit(texts)
    topic = model.transform(texts)[labels == "politics"].mean(axis=0).argmax()
    table = prevalence_effects(model, texts, {"group": groups}, resamples=30, random_state=0)
    assert table["estimate"][topic] == pytest.approx(truth, abs=0.08)
    assert 0 < table["low"][topic] < truth < table["high"][topic] <= 1


def test_only_favoured_words_are_distinctive(openings):
    with quiet():
        model = text_model(8).fit(openings[0])
    table = inspection.distinctive_features(model, openings[0], 40, resamples=5, random_state=0)
    assert table["fold_change"].min() > 1
    assert set(table["topic"]) == set(range(8))


def test_a_phrase_seeds_its_own_documents(data):
    texts = load_texts(data, "bbc_news")[::2]
    seeds = SeedWords({"rates": ["Bank of England"]})
    with quiet():
        words = inspection.top_words(text_model(10, regularizer=seeds).fit(texts), 20)["word"][:20]
    assert {"bank", "rates"} <= set(words)
    assert not {"rugby", "wales", "game"} & set(words)


@pytest.mark.parametrize("regularizer", ["overlap", "seeds", "transfer"])
def test_a_prior_of_no_strength_is_credited_with_nothing(bbc, regularizer):
    X = bbc.counts[::5]
    regularizer = {
        "overlap": AntiCorrelation(),
        "seeds": SeedWords([["film"]]),
        "transfer": Transfer(LDA(5).fit(bbc.counts[1::5]).components_),
    }[regularizer]
    with quiet():
        model = LDA(5, regularizer=regularizer, strength=1e-9, feature_names=bbc.words).fit(X)
        plain = LDA(5).fit(X)
    table = inspection.regularizer_effect(model, X)
    assert table["before"][2] == pytest.approx(-np.log(plain.perplexity(X)), abs=1e-4)
    assert abs(table["change"][2]) < 0.003
    display = plot.TopicsDisplay.from_estimator(model)
    assert_allclose(display.before, display.after, atol=1e-3)


@pytest.fixture(scope="module")
def survey():
    X, groups, _ = findings.planted(0, 12)
    weights = np.where(X[:, X.sum(axis=0).argmax()] > 1, 5.5, 0.5)
    return LDA(3).fit(X, sample_weight=weights), X, groups, weights


def test_weights_are_used_or_refused(survey, tmp_path):
    model, X, groups, weights = survey
    calls = [
        lambda **given: group_shares(model, X, groups, resamples=2, **given),
        lambda **given: inspection.topic_summary(model, X, **given),
        lambda **given: bootstrap(model, X, n_resamples=2, **given),
        lambda **given: edit(model, X, drop=0, **given),
        lambda **given: write_report(model, X, tmp_path / "page", resamples=2, **given),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="fitted on these rows with sample_weight"):
            call()
    shares, summary, resamples, *_ = (call(sample_weight=weights) for call in calls)
    assert_allclose(shares["estimate"].reshape(3, 2).mean(axis=1), model.weights_, atol=0.03)
    assert_allclose(summary["prevalence"], model.weights_, atol=0.03)
    assert_array_equal(
        group_shares(model, X, groups, resamples=resamples)["estimate"], shares["estimate"]
    )


def test_other_rows_are_refused(survey):
    model, X, groups, weights = survey
    other = findings.planted(1, 12)[0]
    for rows, given in ((other, weights), (X, weights[::-1]), (X[:700], weights[:700])):
        with pytest.raises(ValueError, match="not those that the model was fitted on"):
            edit(model, rows, drop=0, sample_weight=given)
    resamples = bootstrap(model, X[::-1], n_resamples=2, sample_weight=weights[::-1])
    with pytest.raises(ValueError, match="same order"):
        group_shares(model, X, groups, resamples=resamples)
    assert_allclose(edit(model, other, ban=[0]).weights_, model.weights_)


def test_rows_are_known_behind_an_inexact_transformer(counts):
    with quiet(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = make_pipeline(NMF(4, random_state=0), GMM(3)).fit(counts[:250])
        assert bootstrap(model, counts[:250], n_resamples=2).stability.min() > 0
        with pytest.raises(ValueError, match="not those"):
            bootstrap(model, counts[250:], n_resamples=2)


@pytest.fixture(scope="module")
def patterns():
    sizes = (2,) * 6
    X, classes = draw_answers(0, draw_profiles(3, 2, sizes), sizes, 1500)
    distinct, first, copies = np.unique(X, axis=0, return_index=True, return_counts=True)
    return X, distinct, copies, classes[first]


def widths(resamples):
    return resamples.weights_high - resamples.weights_low


def test_copies_equal_repeats(patterns):
    X, distinct, copies, _ = patterns
    counted, repeated = Classes(2).fit(distinct, sample_weight=copies), Classes(2).fit(X)
    assert counted.bic(distinct, sample_weight=copies) == pytest.approx(repeated.bic(X))
    assert counted.aic(X) == pytest.approx(repeated.aic(X))
    with pytest.raises(ValueError, match="sample_weight"):
        counted.bic(distinct)
    first = bootstrap(counted, distinct, n_resamples=80, sample_weight=copies, random_state=0)
    second = bootstrap(repeated, X, n_resamples=80, random_state=1)
    assert_allclose(widths(first), widths(second), rtol=0.3)


def test_sampling_weights_have_no_scale(points):
    def found(weights, **kind):
        model = GMM(3).fit(points, sample_weight=weights)
        options = {"n_resamples": 10, "random_state": 0, "sample_weight": weights}
        return widths(bootstrap(model, points, **options, **kind))

    weights = rng(0).uniform(0.5, 1.5, len(points))
    assert_allclose(found(1e5 * weights), found(weights), rtol=0.02)
    whole = np.rint(1e5 * weights)
    with pytest.raises(ValueError, match="weight_kind"):
        found(whole)
    assert_allclose(found(whole, weight_kind="sampling"), found(weights), rtol=0.02)
    assert (found(whole, weight_kind="copies") < found(weights) / 100).all()


def test_rows_of_a_group_count_once(points):
    X, groups = np.repeat(points[:150], 6, axis=0), np.repeat(np.arange(150), 6)
    options = {"n_resamples": 30, "random_state": 0}
    alone = bootstrap(GMM(3).fit(points[:150]), points[:150], **options)
    model = GMM(3).fit(X)
    assert_allclose(widths(bootstrap(model, X, groups=groups, **options)), widths(alone), rtol=0.05)
    with pytest.raises(ValueError, match="resampling needs 5"):
        bootstrap(model, X, groups=groups % 2)


@pytest.mark.parametrize(("kind", "sampling"), [("classes", "survey"), (12, "clusters")])
def test_intervals_cover_under_complex_sampling(kind, sampling):
    trials = [findings.trial(seed, kind, "auto", 15, sampling) for seed in range(100, 108)]
    assert pd.DataFrame(trials).mean()[["components", "weights", "effects"]].min() > 0.8


def test_bic_leaves_out_what_the_fit_did():
    clean = scale(load_wine().data)
    X = clean.copy()
    X[0, 0] = 100
    for size in (2, 3, 4):
        with quiet():
            model = GMM(size, covariance_type="diag").fit(X)
        assert model.bic(X) == pytest.approx(model.bic(clean[1:]), rel=1e-6)


@pytest.mark.parametrize("shape", ["spherical", "diag", "tied", "full"])
@pytest.mark.parametrize("seed", range(4))
def test_one_row_is_never_a_cluster(shape, seed):
    X = rng(seed).lognormal(size=(200, 8))
    with quiet():
        means = GMM(5, covariance_type=shape).fit(X).means_
    assert np.abs(means[:, None] - X).max(axis=2).min() > 0.01


def test_labels_stay_with_their_rows(patterns):
    _, distinct, copies, classes = patterns
    X, weights = np.vstack([distinct, distinct]), np.r_[copies, np.ones(len(copies))]
    y = np.r_[np.full(len(copies), -1), classes]  # the light copy of each pattern is labelled
    with quiet():
        model = Classes(2, regularizer=Labels()).fit(X, y, weights)
    options = {"n_resamples": 3, "random_state": 0, "sample_weight": weights}
    assert_array_equal(bootstrap(model, X, **options)._y == None, y == -1)  # noqa: E711
    options["sample_weight"] = weights[::-1]
    with pytest.raises(ValueError, match="Call bootstrap with y"):
        bootstrap(model, X[::-1], **options)
    assert bootstrap(model, X[::-1], y=y[::-1], **options).stability.min() > 0.7


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_any_backend_serves_and_leaves_the_warnings_on(points, backend):
    model, filters = GMM(3).fit(points), list(warnings.filters)
    with joblib.parallel_config(backend):
        found = bootstrap(model, points, n_resamples=6, n_jobs=2, random_state=0)
    assert warnings.filters == filters
    assert_allclose(
        found.stability, bootstrap(model, points, n_resamples=6, random_state=0).stability
    )


@pytest.mark.parametrize(
    "regularizer",
    [
        Sum([("labels", Labels()), ("overlap", AntiCorrelation())], weights=[0, 1e-6]),
        Sum([("sizes", ClusterSizes({"a": 1, "b": 1, "c": 1})), ("labels", Labels())]),
    ],
)
def test_a_sum_with_labels_predicts_classes(points, labels, regularizer):
    y = np.where(np.arange(len(points)) < 30, labels + 5, -1)
    with quiet():
        model = GMM(3, regularizer=clone(regularizer)).fit(points, y)
    assert np.mean(model.predict(points) == labels + 5) > 0.95
    assert_allclose(
        model.predict_proba(sp.csr_array(points)), model.predict_proba(points), atol=1e-9
    )


def test_a_report_fits_no_identifier_and_says_what_it_shows(counts, tmp_path):
    rows, path, model = np.arange(500), tmp_path / "page.html", LDA(3).fit(counts)
    metadata = {"number": rng(0).permutation(500), "user_id": rows // 5, "year": 1500 + rows}
    metadata |= {"email": [f"user{row}@example.org" for row in rows]}

    def page(**given):
        write_report(model, counts, path, resamples=2, **given)
        return path.read_text("utf-8")

    whole = page(metadata=metadata)
    for name in ("number", "user_id", "email"):
        assert f"{name} is not fitted. It looks like an identifier." in whole
    assert whole.count("per unit") == 1
    assert "per unit" not in page(metadata=metadata, covariates=[])
    hidden = page(covariates={"year": metadata["year"]})
    assert "per unit" in hidden
    assert "example.org" not in hidden
    with pytest.raises(ValueError, match="covariates names \\['age'\\]"):
        page(metadata=metadata, covariates=["age"])
