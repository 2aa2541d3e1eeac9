"""Which words of raw texts are read, and that the form of a text changes nothing."""

import html
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks.datasets import load_texts
from benchmarks.texts import WORD_LISTS, dropped_shares
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, TextVectorizer, inspection, load, save, write_report
from rtdm_sklearn._text import tokens
from rtdm_sklearn.exceptions import DataWarning
from rtdm_sklearn.regularizers import Labels, SeedWords

from .helpers import quiet
from .test_raw_texts import LANGUAGES, sentences

ENGLISH, FRENCH = sentences(*LANGUAGES["English"]), sentences(*LANGUAGES["French"])
TOP_UPS = sentences("how do i my the", "top-up failed money", "card lost stolen")


def words_of(texts, **options):
    return set(TextVectorizer(**options).fit(texts).vocabulary_)


@pytest.mark.parametrize("path", sorted(WORD_LISTS.glob("*.txt")), ids=lambda path: path.stem)
def test_common_nouns_stay_and_function_words_go(path):
    nouns, function_words = dropped_shares(path)
    assert nouns <= 0.02
    assert function_words >= 0.9


@pytest.mark.parametrize("n_texts", [20, 99, 100, 101, 500])
def test_the_subject_of_most_texts_stays(n_texts):
    texts = sentences("the of and", "refund late parcel", "refund login error", n_texts=n_texts)
    assert "refund" in words_of([f"refund {text}" for text in texts])


def test_a_function_word_goes_only_from_its_own_language():
    english = sentences("the of and in was", "war army navy", "tax bill interest", n_texts=500)
    german = sentences("der die und das war nicht ist", "Recht Gericht", "Geld Bank", n_texts=20)
    german = [f"{text} und das war nicht" for text in german]
    vectorizer = TextVectorizer().fit(english + german)
    assert {"war", "bill", "interest", "recht"} <= set(vectorizer.vocabulary_)
    assert not {"the", "und", "nicht"} & set(vectorizer.vocabulary_)
    counts = vectorizer.transform(english + german)[:, vectorizer.vocabulary_["war"]].toarray()
    assert counts[:500].sum() == sum(text.split().count("war") for text in english)
    assert counts[500:].sum() == 0


def test_titles_with_one_function_word_each_are_read_in_their_language():
    joins = ("del", "para", "con", "sin", "por", "una", "las", "los")
    titles = [
        f"{a} {join} {b}" for a in ("precio", "venta") for join in joins for b in ("casa", "coche")
    ]
    assert not set(joins) & set(TextVectorizer().fit(titles).vocabulary_)


def test_a_few_words_that_look_german_stay_in_english_titles():
    words = ("war", "die", "hat", "fast")
    titles = [f"{word} {noun}" for word in words for noun in ("museum", "casting", "shop", "film")]
    assert set(words) <= set(TextVectorizer().fit(titles).vocabulary_)


def test_a_seed_is_always_kept():
    texts = [*TOP_UPS, "the zebra card"]
    seeds = SeedWords({"top-ups": ["top up"], "cards": ["card", "zebra"]})
    model = TextTopicModel(model=LDA(2, regularizer=seeds)).fit(texts)
    assert {"top up", "zebra"} <= set(model.vectorizer_.vocabulary_)
    assert inspection.document_table(model, ["Top up!"])["name"].tolist() == ["top-ups"]


@pytest.mark.parametrize("vectorizer", [None, CountVectorizer(stop_words="english")])
def test_the_user_has_the_last_word(vectorizer, tmp_path):
    model = TextTopicModel(vectorizer, LDA(2), keep_words=["My"], drop_words=["money"]).fit(TOP_UPS)
    table = pd.DataFrame(inspection.vocabulary(model, TOP_UPS)).set_index("word")
    assert table.loc[["my", "money", "the"], "kept"].tolist() == [True, False, False]
    assert table.loc["money", "reason"] == "drop_words"
    assert table.loc["card", "count"] == " ".join(TOP_UPS).count("card")
    assert set(table.index[table["kept"]]) == set(model.vectorizer_.vocabulary_)
    save(model, tmp_path / "model.rtdm")
    assert_allclose(load(tmp_path / "model.rtdm").transform(TOP_UPS), model.transform(TOP_UPS))
    write_report(model, TOP_UPS, tmp_path / "report.html", resamples=2)
    assert "<bdi>money</bdi>" in (tmp_path / "report.html").read_text("utf-8")


def test_a_dropped_phrase_leaves_its_words_elsewhere():
    texts = [f"{text} sent from my card" for text in TOP_UPS]
    found = TextVectorizer(drop_words=["sent from my card"]).fit_transform(texts)
    assert_array_equal(found.toarray(), TextVectorizer().fit_transform(TOP_UPS).toarray())


def test_the_default_vectorizer_can_be_searched():
    search = GridSearchCV(TextTopicModel(), {"vectorizer__min_df": [1, 2]}, cv=2).fit(ENGLISH)
    assert search.best_estimator_.vectorizer_.min_df_ in (1, 2)


FORMS = [
    lambda text: f'<div class="post"><p>{html.escape(text)}</p><br/></div><!-- hidden note -->',
    lambda text: "&nbsp;".join(f'<span style="color: black">{w}</span>' for w in text.split()),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.translate({code: code + 0xFEE0 for code in range(0x21, 0x7F)}),
    str.upper,
    str,
]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_the_form_and_the_order_of_the_texts_change_nothing(random):
    changed = [random.choice(FORMS)(text) for text in random.sample(FRENCH, len(FRENCH))]
    plain, found = TextTopicModel().fit(FRENCH), TextTopicModel().fit(changed)
    assert found.vectorizer_.vocabulary_ == plain.vectorizer_.vocabulary_
    assert_allclose(found.components_, plain.components_, atol=1e-6)


def test_plain_texts_keep_their_angle_brackets():
    terms = TextVectorizer().fit(ENGLISH).build_analyzer()
    assert terms("left < right and List<String> x > size") == [
        "left",
        "right",
        "list",
        "string",
        "size",
    ]


@pytest.mark.parametrize(("name", "step"), [("bbc_news", 4), ("stackoverflow", 10)])
def test_neither_copies_nor_order_change_the_topics(data, name, step):
    texts = load_texts(data, name)[::step]
    plain = TextTopicModel().fit(texts)
    shuffled = TextTopicModel().fit(np.random.default_rng(0).permutation(texts))
    assert_allclose(shuffled.components_, plain.components_, atol=1e-4)
    tripled = TextTopicModel().fit(texts * 3)
    assert abs(tripled.n_components_ - plain.n_components_) <= 1
    table = pd.DataFrame(inspection.top_documents(tripled, texts * 3))
    assert not table.duplicated(["topic", "text"]).any()


@pytest.mark.parametrize("n_texts", [39, 59, 99, 199, 999])
def test_one_more_text_changes_only_rare_words(data, n_texts):
    texts = load_texts(data, "bbc_news")[::2][: n_texts + 1]
    terms = TextVectorizer().fit(texts).build_analyzer()
    holders = pd.Series([term for text in texts for term in set(terms(text))]).value_counts()
    assert all(holders[word] <= 5 for word in words_of(texts[:-1]) ^ words_of(texts))


@pytest.mark.filterwarnings("error::rtdm_sklearn.exceptions.IdentifiabilityWarning")
def test_banking_has_a_topic_of_top_ups_and_its_own_size_is_not_warned_of(data):
    texts = load_texts(data, "banking77")[::3]
    model = TextTopicModel().fit(texts)
    assert any(name.startswith("top") for name in model.get_feature_names_out())
    TextTopicModel(model=LDA(model.n_components_)).fit(texts)


JAPANESE = [
    f"{first}は{second}が{third}です"
    for theme in (["猫", "犬", "うさぎ", "鳥"], ["電車", "飛行機", "自転車", "地下鉄"])
    for first in theme
    for second in theme
    for third in theme
]


def test_japanese_with_a_segmenter():
    pytest.importorskip("icu4py", reason="the segmenter extra needs Python 3.11")
    model = TextTopicModel(model=LDA(2)).fit(JAPANESE)
    assert {"猫", "うさぎ"} <= set(model.vectorizer_.vocabulary_)
    assert nmi(np.arange(128) // 64, model.transform(JAPANESE).argmax(axis=1)) == 1


def test_without_a_segmenter_unread_texts_are_warned_of(monkeypatch):
    monkeypatch.setattr(tokens, "has_segmenter", lambda: False)
    with pytest.warns(DataWarning, match="64 texts in Chinese or Japanese.*segmenter"):
        TextVectorizer().fit(JAPANESE)


def test_equal_texts_are_named_as_the_cause():
    with pytest.raises(ValueError, match="200 texts, of which 1 are distinct"):
        TextTopicModel().fit(["the same text"] * 200)


def test_a_pyarrow_column_and_the_names_of_the_columns():
    column = pa.chunked_array([ENGLISH])
    model = TextTopicModel().set_output(transform="pandas").fit(column)
    shares = model.transform(column)
    assert list(shares) == inspection.topic_summary(model, column)["name"].tolist()
    assert_allclose(shares, model.transform(ENGLISH))
    assert inspection.top_documents(model, column)["text"][0] in ENGLISH


def test_labels_can_be_scored_by_roc_auc():
    model = TextTopicModel(model=LDA(2, regularizer=Labels()))
    with quiet():
        scores = cross_val_score(model, ENGLISH, np.arange(200) % 2, scoring="roc_auc", cv=2)
    assert scores.min() > 0.99
