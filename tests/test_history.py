"""Findings on old and new rows: batches, formulas, outcomes, dates and names."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from benchmarks import findings
from benchmarks import trends as planted_trends
from benchmarks.planted import draw_counts, draw_topics, matching
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, edit, inspection, load, plot, save, write_report
from rtdm_sklearn.exceptions import DataWarning, IdentifiabilityWarning, RegularizerWarning
from rtdm_sklearn.regularizers import Transfer

from .helpers import quiet

FEW = {"resamples": 10, "random_state": 0}


@pytest.fixture(scope="module")
def speeches(data):
    table = pd.read_csv(data / "sotu" / "table.csv.gz").iloc[::3]
    model = TextTopicModel(model=LDA(10)).fit(table["text"])
    X = model.vectorizer_.transform(table["text"])
    return (
        table,
        model.model_,
        X,
        inspection.bootstrap(model.model_, X, n_resamples=10, random_state=0),
    )


def test_history_is_found_and_shuffled_years_are_not(speeches):
    table, model, X, found = speeches
    curves = pd.DataFrame(inspection.trends(model, X, table["year"], resamples=found))
    assert planted_trends.changing(curves).sum() >= 7
    assert_allclose(curves.groupby("time")["estimate"].sum(), 1, atol=1e-6)
    years, n_changing, n_slopes = table.groupby("address")["year"].first(), 0, 0
    for seed in range(30):  # the topics of one shuffle err together, so a rate needs many
        shuffled = table["address"].map(
            years.sample(frac=1, random_state=seed).set_axis(years.index)
        )
        curves = pd.DataFrame(inspection.trends(model, X, shuffled, resamples=found))
        slopes = inspection.prevalence_effects(model, X, shuffled, resamples=found)
        n_changing += planted_trends.changing(curves).sum()
        n_slopes += np.sum(slopes["low"] * slopes["high"] > 0)
    assert n_changing <= 30 and n_slopes <= 30  # a tenth of the 300


def test_batches_are_allowed_for_as_if_they_had_been_named():
    X, times, _ = planted_trends.planted(0, "flat", 2000, batch=20)
    model = LDA(4).fit(X)

    def errors(times, **told):
        options = {"resamples": 40, "random_state": 0} | told
        return inspection.prevalence_effects(model, X, {"t": times}, **options)["std_error"].mean()

    assert errors(times) == pytest.approx(errors(times, sampled_units=times), rel=0.2)
    assert errors(times) > 1.5 * errors(times + 1e-9 * np.arange(2000))


@pytest.mark.parametrize("kind", [12, "mixture", "classes"])
def test_new_rows_with_other_shares(kind):
    X, _, truth = findings.planted(0, kind)
    new, groups, _ = findings.planted(0, kind, draw=1)
    model = {12: LDA, **findings._MODELS}[kind](3).fit(X)
    may, june = (
        inspection.group_shares(model, new[groups == each], np.zeros(750), **FEW) for each in (0, 1)
    )
    change = (june["estimate"] - may["estimate"])[matching(truth, model.components_)]
    assert_allclose(change, [-0.2, 0.15, 0.05], atol=0.07)
    assert (june["high"] - june["low"] > 0.02).all() and set(june["n_rows"]) == {750}
    with pytest.raises(ValueError, match="not those that the model was fitted on"):
        inspection.bootstrap(model, new)


def page(path, *arguments, **options):
    write_report(*arguments, path / "report.html", resamples=3, **options)
    text = re.sub(r"</?bdi>", "", (path / "report.html").read_text(encoding="utf-8"))
    return " ".join(text.split())


@pytest.mark.parametrize("kind", [12, "mixture", "classes"])
def test_a_report_on_new_rows(kind, tmp_path):
    model = {12: LDA, **findings._MODELS}[kind](3).fit(findings.planted(0, kind)[0])
    new, groups, _ = findings.planted(0, kind, draw=1)
    text = page(tmp_path, model, new, metadata={"month": np.array(["May", "June"])[groups]})
    assert "held fixed. The intervals" in text and "Shares by month" in text


def test_the_report_says_how_it_resampled_and_keeps_nested_groups(counts, tmp_path):
    rows, model = np.arange(500), LDA(3).fit(counts)
    metadata = pd.DataFrame({"president": (rows // 100).astype(str), "address": rows // 10})
    metadata["party"] = np.where(rows < 200, "A", "B")
    text = page(tmp_path, model, counts, metadata=metadata, groups="address")
    assert "each of the 50 values of address" in text
    assert "Shares by party" in text and "Shares by president" in text
    assert "one of the 50 values of address" in page(tmp_path, model, counts, metadata=metadata)


DAYS = pd.Timestamp("2021-03-15") + pd.to_timedelta(np.arange(500), "D")


@pytest.mark.parametrize(
    "times",
    [
        DAYS.strftime("%Y/%m/%d"),
        [f"{day.year}.{day.month}.{day.day}" for day in DAYS],
        DAYS.as_unit("s").astype(np.int64),
        DAYS.as_unit("ms").astype(np.int64),
        DAYS[0] + pd.to_timedelta(np.arange(500) // 20, "us"),
    ],
)
def test_times_as_they_come(counts, times, tmp_path):
    model, metadata = LDA(3).fit(counts), pd.DataFrame({"created_at": times})
    assert inspection.trends(model, counts, metadata, **FEW)["time"][0] == DAYS[0]
    assert "Trends over created_at" in page(tmp_path, model, counts, metadata=metadata)


def test_ambiguous_times_are_named(counts, tmp_path):
    metadata = pd.DataFrame(
        {"a": DAYS.strftime("%d/%m/%Y"), "b": DAYS.as_unit("s").astype(np.int64)}
    )
    text = page(tmp_path, LDA(3).fit(counts), counts, metadata=metadata)
    assert "dayfirst=True" in text and "If it holds Unix times" in text


def test_a_formula_equals_least_squares_on_its_own_columns(points):
    random, model = np.random.default_rng(0), GMM(3).fit(points)
    age, is_b = random.uniform(20, 80, 600), random.random(600) < 0.5
    table = {"age": age, "home town": np.where(is_b, "B", "A"), "unused": np.full(600, np.nan)}
    found = inspection.prevalence_effects(
        model, points, table, formula="~ age * `home town`", **FEW
    )
    by_hand = {"age": age, "b": 1.0 * is_b, "both": age * is_b}
    expected = inspection.prevalence_effects(model, points, by_hand, **FEW)
    assert found["term"][:3].tolist() == ["age", "home town[B]", "age:home town[B]"]
    assert_allclose(found["estimate"], expected["estimate"], atol=1e-10)
    matrix = np.column_stack([*by_hand.values(), np.ones(600)])
    slopes = np.linalg.lstsq(matrix, model.transform(points), rcond=None)[0][:3]
    assert_allclose(found["estimate"], slopes.T.ravel(), rtol=0.05, atol=1e-3)
    assert set(found["n_rows"]) == {600} and (found["std_error"] > 0).all()
    spline = inspection.prevalence_effects(model, points, table, formula="bs(age, df=4)", **FEW)
    assert len(spline["term"]) == 12


@pytest.mark.parametrize("formula", ["y ~ age", "height", "age +* 2", "1", "np.log(age - age)", 3])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_bad_formula_is_named(points, formula):
    with pytest.raises(ValueError, match="formula"):
        inspection.prevalence_effects(
            GMM(3).fit(points), points, {"age": points[:, 0]}, formula=formula
        )


def test_a_name_is_never_run_as_code(points):
    name = "__import__('os').abort() + `x`: [a]"
    table = inspection.prevalence_effects(GMM(3).fit(points), points, {name: points[:, 0]}, **FEW)
    assert set(table["term"]) == {name}


def test_outcomes_are_corrected_for_uncertain_assignment():
    random = np.random.default_rng(0)
    classes = random.random(4000) < 0.4
    X = random.normal(size=(4000, 2)) + 1.3 * classes[:, None]
    y = {"pay": 10 * classes + random.normal(size=4000)}
    y["vote"] = np.where(random.random(4000) < np.where(classes, 0.9, 0.2), "yes", "no")
    model = GMM(2, covariance_type="tied").fit(X)
    table = inspection.outcomes(model, X, y, **FEW)
    truth = np.array([0, 10, 0.8, 0.2, 0.1, 0.9])
    assert ((table["low"] <= truth + 0.02) & (truth - 0.02 <= table["high"])).all()
    naive = np.diff([y["pay"][model.predict(X) == k].mean() for k in (0, 1)])
    assert naive < 7 < 9 < np.diff(table["estimate"][:2])


def test_outcomes_of_topics(topics):
    random = np.random.default_rng(0)
    main = random.integers(3, size=1500)
    X = random.multinomial(6, topics[main])
    model = LDA(3).fit(X)
    table = inspection.outcomes(model, X, main + random.normal(size=1500), **FEW)
    assert_allclose(table["estimate"][matching(topics, model.components_)], [0, 1, 2], atol=0.15)


def test_names_follow_their_words_or_are_withdrawn(topics, counts, words):
    named = edit(LDA(3, feature_names=words).fit(counts), counts, rename=dict(enumerate("abc")))
    others = np.vstack([named.components_[[2, 0]], draw_topics(5, 1, 60)])
    new, transfer = (
        draw_counts(1, others, 800),
        LDA(3, regularizer=Transfer(named), feature_names=words),
    )
    for model, category in ((clone(named), DataWarning), (transfer, RegularizerWarning)):
        with pytest.warns(category, match=r"\['b'\] were withdrawn"):
            names = model.fit(new).get_feature_names_out().tolist()
        assert names[::2] == ["a", "c"] and names[1] != "b"
        assert_allclose(model.components_[::2], named.components_[::2], atol=0.03)


def test_stability_does_not_apply_to_an_added_topic(counts, tmp_path):
    model = LDA(3).fit(counts)
    rare = np.argsort(counts.sum(axis=0))[10:13].tolist()
    with quiet():
        added = edit(model, counts, add={"noise": rare})
        stability = inspection.bootstrap(added, counts, n_resamples=3, random_state=0).stability
        assert "does not apply" in page(tmp_path, added, counts)
    assert np.isnan(stability[3]) and stability[:3].min() > 0.7


@pytest.mark.parametrize("seeded", [False, True])
def test_a_split_into_three(seeded, tmp_path):
    truth = draw_topics(0, 4, 80)
    X = draw_counts(0, truth, 1500)
    texts = [" ".join(f"w{column}" for column in np.repeat(range(80), row)) for row in X]
    whole = edit(TextTopicModel(model=LDA(4)).fit(texts), texts, merge=[[0, 1, 2]])
    tops = inspection.top_words(TextTopicModel(model=LDA(4)).fit(texts), 2)["word"].reshape(4, 2)
    into = {name: list(own) for name, own in zip("abc", tops, strict=False)} if seeded else 3
    save(edit(whole, texts, split={0: into}), tmp_path / "model")
    parts = load(tmp_path / "model")
    assert len(parts.edits_) == 3 and parts.n_components_ == 4
    assert set(inspection.top_words(parts, 1)["word"]) == set(tops[:, 0])
    assert seeded == (parts.get_feature_names_out()[[0, 2, 3]].tolist() == ["a", "b", "c"])
    assert_allclose(clone(parts).fit(texts).components_, parts.components_, atol=1e-6)
    with pytest.raises(ValueError, match="two or more parts"):
        edit(whole, texts, split={0: 1})


def test_a_split_is_judged_by_its_themes_and_not_by_its_commonest_word():
    truth = 0.5 * draw_topics(0, 2, 40) + 0.5 * np.eye(40)[0]
    X = np.random.default_rng(0).multinomial(6, truth[np.arange(113) % 2])
    assert edit(LDA(1).fit(X), X, split=0).n_components == 2
    with pytest.warns(IdentifiabilityWarning, match="no distinct subjects"):
        edit(LDA(1).fit(X[::2]), X[::2], split=0)


def test_plots_of_some_components_on_one_scale():
    X, times, _ = planted_trends.planted(0, "peak", 600)
    model = LDA(4).fit(X)
    table = inspection.trends(model, X, times.round(1), n_points=11, observed=True, **FEW)
    shares = model.transform(X)[times.round(1) == 0.5].mean(axis=0)
    assert_allclose(table["observed"][5::11], shares, atol=0.05)
    display = plot.TrendsDisplay(table).plot(components=[2, "topic 0"], sharey=True)
    assert [axes.get_title() for axes in display.axes_] == ["topic 2", "topic 0"]
    assert display.axes_[0].get_ylim() == display.axes_[1].get_ylim()
    assert_array_equal(
        display.axes_[1].collections[-1].get_offsets()[:, 1], 100 * table["observed"][:11]
    )
    for kind in (plot.EffectsDisplay, plot.GroupSharesDisplay):
        drawn = kind.from_estimator(model, X, times > 0.5, components=1, sharex=True, **FEW)
        assert len(drawn.axes_) == 1
        with pytest.raises(ValueError, match="no component 9"):
            drawn.plot(components=[9])


def test_a_seeded_split_outlasts_rows_without_its_seeds():
    X = draw_counts(0, draw_topics(0, 2, 40), 300)
    seeds = LDA(2).fit(X).components_.argmax(axis=1)
    parts = edit(LDA(1).fit(X), X, split={0: {"a": [seeds[0]], "b": [seeds[1]]}})
    without = X * (np.arange(40) != seeds[0])
    with pytest.warns(DataWarning, match="holds no use of the seeds"):
        assert clone(parts).fit(without).get_feature_names_out().tolist() == ["a", "b"]


def test_limits_never_close_an_interval():
    X, times, _ = planted_trends.planted(0, "step", 400)
    model, table = LDA(4).fit(X), {"year": 1900 + 100 * times, "odd": np.arange(400) % 2 == 1}
    effects = inspection.prevalence_effects(model, X, table, formula="odd * year", **FEW)
    assert abs(effects["estimate"]).max() > 1 and (effects["high"] > effects["low"]).all()
    is_early = model.transform(X)[:, 0] < 0.02
    found = inspection.outcomes(model, X, is_early, **FEW)
    assert found["estimate"][0] == 0 and found["high"][0] > found["std_error"][0]
