"""Latent classes on numbers beside categories, and what is read from them."""

import autograd.numpy as anp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as rand

from benchmarks.mixed_tables import planted
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import edit, inspection, load, plot, save
from rtdm_sklearn.regularizers import Labels, Transfer

from .helpers import quiet

TABLE, TRUTH = planted(0, 900)


@pytest.fixture(scope="module")
def model():
    return Classes(3).fit(TABLE)


def test_columns_are_read_as_they_come_and_can_be_overruled(model):
    numbers = [name for name, kind in model.column_kinds_.items() if kind == "number"]
    assert numbers == ["height", "income", "spent"]
    assert rand(TRUTH, model.predict(TABLE)) > 0.8
    assert (
        Classes(3, column_kinds={"visits": "number"}).fit(TABLE).column_kinds_["visits"] == "number"
    )
    with pytest.raises(ValueError, match="'serial'.*identifier"):
        Classes(3).fit(TABLE.assign(serial=np.arange(900)))
    with pytest.raises(ValueError, match="'blank'"):
        Classes(3).fit(TABLE.assign(blank=np.nan))


def test_units_and_containers_do_not_matter(model):
    other = TABLE.assign(height=TABLE["height"] / 1000 + 5)
    found = Classes(3).fit(pl.from_arrow(pa.Table.from_pandas(other)))
    assert_allclose(found.transform(other), model.transform(TABLE), atol=1e-5)
    gain = np.log(1000) * TABLE["height"].notna().mean()
    assert found.score(other) == pytest.approx(model.score(TABLE) + gain)


def test_the_density_of_a_number_integrates_to_one(model):
    rows = TABLE.iloc[:0].reindex(range(40_000)).assign(height=np.linspace(-200, 600, 40_000))
    assert np.exp(model.score_samples(rows)).sum() * 0.02 == pytest.approx(1, abs=0.01)
    assert_allclose(model.transform(rows.assign(height=np.nan)[:1])[0], model.weights_)


def test_impute(model):
    filled = model.impute(TABLE.assign(height=np.nan))
    assert filled.notna().all(axis=None)
    assert_array_equal(filled["income"][TABLE["income"].notna()], TABLE["income"].dropna())
    assert (filled["height"] - TABLE["height"]).std() < 0.75 * TABLE["height"].std()


@pytest.mark.parametrize("way", ["callable", "transfer", "labels", "weights", "stream", "dask"])
def test_everything_else_still_works(way, model, tmp_path):
    fits = {
        "callable": lambda: Classes(3, regularizer=lambda A: anp.sum(A**2)).fit(TABLE),
        "transfer": lambda: Classes(3, regularizer=Transfer(model)).fit(planted(1, 60)[0]),
        "labels": lambda: Classes(3, regularizer=Labels()).fit(
            TABLE, np.where(TABLE.index < 20, TRUTH, -1)
        ),
        "weights": lambda: Classes(3).fit(TABLE, None, np.arange(900) % 3),
        "stream": lambda: (
            Classes(3).partial_fit(TABLE[:10]).partial_fit(TABLE[10:400]).partial_fit(TABLE[400:])
        ),
        "dask": lambda: Classes(3).fit(dd.from_pandas(TABLE, npartitions=3)),
    }
    save(found := fits[way](), tmp_path / "model.rtdm")
    rows = TABLE[TABLE["visits"].fillna(0) < 4]  # the 60 rows under a prior have no other
    assert rand(TRUTH[rows.index], found.predict(rows)) > 0.75
    assert_array_equal(load(tmp_path / "model.rtdm").score_samples(rows), found.score_samples(rows))


def test_profiles_are_in_the_columns_units_and_their_intervals_hold_the_truth(model):
    table = pd.DataFrame(inspection.class_profiles(model, TABLE, resamples=30, random_state=0))
    heights = table[table["column"] == "height"].sort_values("mean")
    assert_allclose(heights[["mean", "sd"]], [[160, 6], [172, 6], [184, 6]], atol=1)
    assert ((heights["low"] < [160, 172, 184]) & (heights["high"] > [160, 172, 184])).all()
    assert_allclose(heights["high"] - heights["low"], 4 * 6 / np.sqrt(270), rtol=0.5)
    answers = table.dropna(subset="probability")
    assert answers["probability"].between(answers["low"], answers["high"]).all()
    display = plot.ProfilesDisplay.from_estimator(model, TABLE, resamples=3)
    assert "height, mean" in [label.get_text() for label in display.ax_.get_yticklabels()]


def test_local_dependence_finds_the_planted_pair_alone():
    tables = [planted(seed, 600, dependence=0.3)[0] for seed in range(5)]
    found = [pd.DataFrame(inspection.local_dependence(Classes(3).fit(X), X)) for X in tables]
    assert all(
        own.loc[0, ["column", "other", "flagged"]].tolist() == ["q0", "q1", True] for own in found
    )
    assert np.mean([own["flagged"][1:] for own in found]) < 0.07


def test_local_dependence_with_one_class_is_pearsons_test(points):
    from scipy.stats import chi2_contingency

    X = TABLE[["q0", "q1"]].dropna()
    with quiet():  # two columns are too few for the moments
        found = inspection.local_dependence(Classes(1).fit(X), X)
    assert found["residual"] * 4 == pytest.approx(
        chi2_contingency(pd.crosstab(X["q0"], X["q1"]))[0], rel=0.03
    )
    points[:, 4] += (
        points[:, 3] - GMM(3).fit(points).impute(np.where(np.arange(5) == 3, np.nan, points))[:, 3]
    )
    found = inspection.local_dependence(GMM(3, covariance_type="diag").fit(points), points)
    assert (found["column"][0], found["other"][0], found["flagged"][0]) == ("x3", "x4", True)


def test_renaming_and_merging(model, points):
    for old, X in ((model, TABLE), (GMM(3, covariance_type="full").fit(points), points)):
        new = edit(old, X, rename={0: "first"}, merge=[[1, 2]])
        assert new.get_feature_names_out()[0] == "first"
        assert_allclose(new.weights_ @ new.components_, old.weights_ @ old.components_)
        assert np.mean(new.predict(X) == np.minimum(old.predict(X), 1)) > 0.93
        assert "topic" not in inspection.document_table(new, X)


def test_raters():
    random, accuracies = np.random.default_rng(0), np.array([0.9, 0.8, 0.7, 0.6, 0.4])
    labels, truth = np.array(["cat", "cow", "dog"]), random.integers(3, size=1500)
    errors = (random.random((1500, 5)) > accuracies) * random.integers(1, 3, (1500, 5))
    table = pd.DataFrame(labels[(truth[:, None] + errors) % 3], columns=list("abcde"))
    model = Classes(3, raters=True).fit(table)
    assert np.mean(model.predict(table) == labels[truth]) > 0.9
    assert_allclose(inspection.rater_summary(model)["accuracy"], accuracies, atol=0.04)
    later = pd.DataFrame({"new": ["cow", None, "cat"], "a": [None, "dog", "dog"]})
    assert model.predict(later).tolist() == ["cow", "dog", "dog"]
