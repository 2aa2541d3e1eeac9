"""Seeds that cost nothing where they are not needed, and say when they have failed."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.datasets import load_corpus
from benchmarks.knowledge import consistency
from benchmarks.planted import draw_counts, draw_topics
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, load, save
from rtdm_sklearn.exceptions import RegularizerWarning
from rtdm_sklearn.inspection import seed_summary, top_words
from rtdm_sklearn.regularizers import SeedWords, Sum, Transfer

from .helpers import quiet, warns_once

RECIPES = [{}, {"refine_iter": "auto"}, {"n_pseudo": 1.0, "refine_iter": 10}]
TEXTS = 6 * [
    "Blair elected in the elections as voters back Blair",
    "the Bank of England warns economies of rates",
    "election voters elected Blair",
    "Bank of England rates and economy",
]


@pytest.mark.parametrize("settings", RECIPES)
@pytest.mark.parametrize("topic", [0, 1])
def test_correct_seeds_cost_nothing_on_planted_topics(settings, topic):
    plain, seeded = np.mean([consistency.trial(s, 2000, topic, **settings) for s in range(5)], 0)
    assert seeded < 1.1 * plain


@pytest.mark.parametrize("settings", RECIPES)
def test_a_seeds_probability_never_falls(counts, topics, settings):
    ninth = np.argsort(-topics[0])[8]
    model = LDA(3, regularizer=SeedWords([[ninth]]), **settings)
    with quiet():
        rows = [model.set_params(strength=s).fit(counts).components_[0] for s in (0, 1, 10, 100)]
    assert (np.diff(np.array(rows)[:, ninth]) > -1e-4).all()
    assert rows[-1][ninth] > rows[0][ninth]


@pytest.mark.parametrize("settings", RECIPES[1:])
def test_a_rare_theme_gets_a_topic_of_its_size(bbc, settings):
    seeds = SeedWords({"air": ["airline", "airlines", "flights", "passengers"]})
    model = LDA(10, regularizer=seeds, feature_names=bbc.words, **settings).fit(bbc.counts)
    table = seed_summary(model, bbc.counts)
    assert table["coverage"] == np.mean(bbc.counts @ np.isin(bbc.words, seeds.seeds["air"]) > 0)
    assert 0.005 < model.weights_[0] < 0.04
    assert 0.005 < table["prevalence"][0] < 0.04
    assert table["found"].all()
    assert {"airline", "airlines"} <= set(top_words(model, 10)["word"][:10])


def test_one_list_for_a_broad_class_keeps_the_whole_class(bbc):
    seeds = SeedWords([["match", "coach"]])
    model = LDA(5, regularizer=seeds, feature_names=bbc.words, refine_iter="auto")
    found = model.fit_transform(bbc.counts[::3]).argmax(axis=1) == 0
    assert np.mean(found == (bbc.labels[::3] == "sport")) > 0.97


def test_a_theme_that_is_not_there_is_warned_of():
    truth = draw_topics(0, 3, 200) * 0.98 + 0.02 / 200
    junk = np.argsort(truth.max(axis=0))[:3]  # background words, alike in every topic
    X = draw_counts(0, truth, 1000)
    with warns_once(RegularizerWarning, "['junk'] were not found"):
        model = LDA(3, regularizer=SeedWords({"junk": junk}), refine_iter="auto").fit(X)
    assert not seed_summary(model, X)["found"][0]


def test_lists_that_repeat_each_other_or_win_no_row_are_named(bbc):
    lists = {"films": ["film", "actor"], "movies": ["film", "actor"], "sport": ["match"]}
    with warns_once(RegularizerWarning, "'films' and 'movies' are nearly the same"):
        LDA(3, regularizer=SeedWords(lists), feature_names=bbc.words, refine_iter="auto").fit(
            bbc.counts[::4]
        )
    truth = draw_topics(0, 3, 60)
    X = draw_counts(0, truth, 500, 200, prior=[0.2, 10, 10])
    seeds = SeedWords({"trace": [np.argmax(truth[0] - 5 * truth[1:].sum(axis=0))]})
    with pytest.warns(RegularizerWarning, match=r"\['trace'\] are the largest in no row"):
        LDA(3, regularizer=seeds, alpha0=20.2).fit(X)


def test_marker_lists_on_single_cells_are_distinct_or_warned_of(data, recwarn):
    cells = load_corpus(data, "pbmc_facs")
    X, labels = cells.counts[::4], cells.labels[::4]
    rates = np.array([X[labels == label].sum(axis=0) + 1 for label in np.unique(labels)])
    rates /= rates.sum(axis=1, keepdims=True)
    markers = np.argsort(-rates * np.log(rates / rates.mean(axis=0)), axis=1)[:, :4]
    model = LDA(10, regularizer=SeedWords(markers), refine_iter="auto").fit(X)
    idle = sorted(set(range(10)) - set(model.transform(X).argmax(axis=1)))
    said = " ".join(str(warning.message) for warning in recwarn)
    assert ("largest in no row" in said) == bool(idle)
    assert not idle or str(idle) in said


def test_seeds_in_no_row(counts, topics):
    X, top = np.c_[counts, np.zeros(len(counts))], topics[0].argmax()
    with pytest.raises(ValueError, match="no known word: 60 are in no row"):
        LDA(3, regularizer=SeedWords([[60]])).fit(X)
    with warns_once(RegularizerWarning, "in no row, and steer nothing: 60"):
        model = LDA(3, regularizer=SeedWords([[top, 60]])).fit(X)
    assert np.abs(model.components_[0, :60] - topics[0]).sum() < 0.1
    with warns_once(RegularizerWarning, "in no row"):  # a later chunk may have it
        LDA(3, regularizer=SeedWords([[60]])).partial_fit(X)


def stemmed(text):
    return [word.removesuffix("ies").removesuffix("y") for word in text.lower().split()]


@pytest.mark.parametrize(
    ("vectorizer", "seed", "terms"),
    [
        (CountVectorizer(), "Blair", {"blair"}),
        (CountVectorizer(), "Elect*", {"elected", "election", "elections"}),
        (CountVectorizer(ngram_range=(1, 2)), "elect*", {"elected", "election", "elections"}),
        (CountVectorizer(stop_words="english"), "Bank of England", {"bank", "england"}),
        (
            CountVectorizer(stop_words="english", ngram_range=(1, 2)),
            "Bank of England",
            {"bank england"},
        ),
        (CountVectorizer(ngram_range=(1, 2)), "Bank of England", {"bank of", "of england"}),
        (CountVectorizer(analyzer=stemmed), "economy", {"econom"}),
        (
            make_pipeline(FunctionTransformer(np.char.upper), CountVectorizer(lowercase=False)),
            "blair",
            {"BLAIR"},
        ),
    ],
)
def test_seeds_go_through_the_analyzer(vectorizer, seed, terms):
    if hasattr(vectorizer, "steps"):
        vectorizer[0].set_params(feature_names_out=lambda *_: None)
    seeds = SeedWords({"theme": [seed]})
    model = TextTopicModel(vectorizer, LDA(2, regularizer=Sum([("seeds", seeds)]))).fit(TEXTS)
    listed = seed_summary(model, TEXTS)["seeds"][0].split(", ")
    assert {each.rsplit(" (")[0] for each in listed} == terms
    assert seeds.seeds == {"theme": [seed]}


def test_bans_trim_a_wildcard_and_the_model_can_be_saved(tmp_path):
    seeds = SeedWords({"votes": ["elect*"]}, banned=["Elections"])
    model = TextTopicModel(CountVectorizer(), LDA(2, regularizer=seeds)).fit(TEXTS)
    save(model, tmp_path / "model")
    assert "elections" not in seed_summary(load(tmp_path / "model"), TEXTS)["seeds"][0]
    with warns_once(RegularizerWarning, "'zebra*'"):
        clone(model).set_params(
            model__regularizer__seeds=[["blair", "zebra*"]], model__regularizer__banned=None
        ).fit(TEXTS)


@pytest.mark.parametrize("refine_iter", [0, "auto"])
@pytest.mark.parametrize("seeds_first", [False, True])
def test_a_prior_and_seeds_get_places_of_their_own(bbc, refine_iter, seeds_first):
    old = LDA(5, refine_iter="auto", feature_names=bbc.words).fit(bbc.counts[::2])
    parts = [("old", Transfer(old)), ("new", SeedWords({"music": ["music", "band", "album"]}))]
    both = Sum(parts[::-1] if seeds_first else parts)
    model = LDA(6, regularizer=both, feature_names=bbc.words, refine_iter=refine_iter)
    model.fit(bbc.counts[1::4])
    place = 0 if seeds_first else 5
    assert model.get_feature_names_out()[place] == "music"
    assert bbc.words[model.components_[place].argmax()] in {"music", "band", "album"}
    assert seed_summary(model, bbc.counts)["topic"].tolist() == [place]
    overlaps = np.sqrt(np.delete(model.components_, place, 0) * old.components_).sum(axis=1)
    assert overlaps.min() > 0.9


def test_parts_that_give_one_name_share_its_place(counts, topics):
    tops = topics.argmax(axis=1)
    parts = [("a", SeedWords({"x": [tops[0]], "y": [tops[1]]})), ("b", SeedWords({"y": [tops[1]]}))]
    names = LDA(3, regularizer=Sum(parts)).fit(counts).get_feature_names_out()
    assert names.tolist() == ["x", "y", "regularizedtensorlda2"]


def test_the_summary_needs_seeds(counts):
    with pytest.raises(ValueError, match="without SeedWords"):
        seed_summary(LDA(3).fit(counts), counts)
