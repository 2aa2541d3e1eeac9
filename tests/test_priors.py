"""Earlier models whose columns or coordinates are not the new rows'."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.planted import draw_means, draw_points, l2_error
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import load, save
from rtdm_sklearn.exceptions import RegularizerWarning
from rtdm_sklearn.regularizers import Transfer

from .helpers import quiet, warns_once

TRUTH = 30 + draw_means(0, 4, 12)
OLD, NEW = (draw_points(seed, TRUTH, n)[0] for seed, n in [(0, 2000), (1, 40)])


def test_a_small_overlap_is_named(counts, topics, words):
    def fit(n_shared):
        names = [*words[np.argsort(-topics.min(axis=0))[:n_shared]]]
        names += [f"other{i}" for i in range(60 - n_shared)]
        prior = Transfer(pd.DataFrame(topics + 1e-3, columns=names))
        LDA(3, regularizer=prior, feature_names=words).fit(counts)

    with warns_once(RegularizerWarning, "shares only 3 of its 60 columns"):
        fit(3)
    with pytest.raises(ValueError, match="shares only 1 word"):
        fit(1)


def test_a_mixtures_prior_may_know_few_columns_but_not_miss_most(points, means):
    frame = pd.DataFrame(points, columns=list("abcde"))
    model = GMM(3, regularizer=Transfer(pd.DataFrame({"b": means[:, 1]})), refine_iter="auto")
    assert_allclose(model.fit(frame).means_, means, atol=0.3)
    with warns_once(RegularizerWarning, "shares only 1 of its 5 columns"):
        prior = pd.DataFrame(means, columns=list("AbCDE"))
        model.set_params(regularizer=Transfer(prior)).fit(frame)


@pytest.mark.parametrize(
    "steps", [[StandardScaler()], [PCA(5)], [SimpleImputer(), StandardScaler(), PCA(12)]]
)
def test_a_pipelines_means_are_converted_for_raw_rows(steps, tmp_path):
    prior = make_pipeline(*steps, KMeans(4, n_init=3, random_state=0)).fit(OLD)
    model = GMM(4, regularizer=Transfer(prior), refine_iter="auto").fit(NEW)
    assert l2_error(TRUTH, model.means_) < 0.5 * l2_error(TRUTH, GMM(4).fit(NEW).means_)
    assert (model.predict(OLD) == prior.predict(OLD)).mean() > 0.99
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").fit(NEW).means_, model.means_)


def test_rows_from_the_same_transformers_need_no_conversion():
    prior = make_pipeline(PCA(5), GMM(4)).fit(OLD)
    model = GMM(4, regularizer=Transfer(prior), refine_iter="auto").fit(prior[0].transform(NEW))
    assert (model.predict(prior[0].transform(OLD)) == prior.predict(OLD)).mean() > 0.99


def test_rows_from_a_new_pca_are_refused():
    prior = make_pipeline(PCA(5), GMM(4)).fit(OLD)
    again = make_pipeline(PCA(5), GMM(4, regularizer=Transfer(prior), refine_iter="auto"))
    with pytest.raises(ValueError, match="axes that PCA learned"):
        again.fit(NEW)
    with quiet():  # on the same rows, it is the same PCA
        assert np.mean(again.fit(OLD).predict(OLD) == prior.predict(OLD)) > 0.99
