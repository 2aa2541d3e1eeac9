"""With nothing set, the fit is the best one that the package can give."""

import runpy
import warnings
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import poisson
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score, precision_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from benchmarks.datasets import load_answers, load_texts
from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics, matching
from benchmarks.scoreboard import classes, mixtures, paper, topics
from benchmarks.scoreboard.__main__ import moves
from benchmarks.scoreboard.case import Case
from benchmarks.tables import few_labels
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.base import MomentEstimator, MomentModel, Positive, Real, outer_sum
from rtdm_sklearn.regularizers import AntiCorrelation, Hierarchy, Labels, SeedWords, Sum, Transfer
from rtdm_sklearn.testing import check_model

from .helpers import quiet

rng = np.random.default_rng
CASES = {case.name: case for part in (topics, paper) for case in part.cases()}
shapes = pytest.mark.parametrize("shape", ["diag", "tied", "full"])


@pytest.mark.parametrize(
    "name",
    [
        "topics: ap, 50 rows, K=8, min_df=1",
        "topics: kos, 200 rows, K=8, min_df=2",
        "topics: stackoverflow, 300 rows, K=10, min_df=1",
        "topics: stackoverflow, 300 rows, K=10, fixed words",
        "topics: distant prior, 200 rows",
        "topics: distant prior, 800 rows",
        "paper: figure 5, the small corpus",
    ],
)
def test_a_row_of_the_scoreboard(data, name):
    with quiet():
        trials = np.array([CASES[name].trial(data, seed) for seed in range(3)])
    assert CASES[name].row(trials)["promise"] == "kept"


def test_the_scoreboard_sees_a_broken_promise_and_a_move():
    case = Case("a", "nats", "rival", None, behind_unrefined=0.005)
    good, bad = (case.row(np.array([[x, 1, 0], [x + 0.01, 1, 0]])) for x in (1.0, 0.9))
    assert (good["promise"], bad["promise"]) == ("kept", "broken")
    assert [line.split()[0] for line in moves([case], [bad], [good])] == ["WORSE"]
    assert not list(moves([case], [good], [good]))


@pytest.mark.parametrize("kind", [LDA, GMM, Classes])
def test_refinement_is_the_default(kind):
    assert kind().refine_iter == "auto"


def test_a_fixed_vocabulary_gives_unseen_words_their_due(bbc):
    train, test = bbc.counts[::44], bbc.counts[1::2]
    unseen, model = train.sum(axis=0) == 0, LDA(5).fit(train)
    expected = test[:, np.flatnonzero(unseen)].sum() / test.sum()
    assert model.weights_ @ model.components_ @ unseen == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("settings", [{}, {"lam": 1e3}, {"refine_iter": 3}])
@pytest.mark.filterwarnings("ignore:The pseudo-data were still improving after max_iter=15")
def test_the_loop_runs_and_refinement_keeps_the_penalty(case, settings):
    kind, X, _ = case
    penalty = AntiCorrelation()
    model = kind(3, regularizer=penalty, random_state=0, **settings)
    with quiet():
        fit = clone(model).fit(X)
        # Before EM, the loop takes at most 15 steps, as max_iter's documentation says.
        loop = clone(model).set_params(refine_iter=0, lam=fit.lam_, max_iter=15).fit(X)
        free = clone(model).set_params(regularizer=None).fit(X)
    assert fit.n_refine_iter_ > 0
    assert_allclose(fit.history_["loss"], loop.history_["loss"])
    won = penalty(loop.unregularized_components_) - penalty(loop.components_)
    assert won > 0
    with quiet():
        stronger = clone(model).set_params(lam=3 * fit.lam_).fit(X)
    assert penalty(stronger.components_) < penalty(fit.components_) < penalty(free.components_)


def test_only_a_target_goes_without_the_loop(counts, topics):
    prior = Transfer(topics)
    assert LDA(3, regularizer=prior).fit(counts).n_iter_ == 1
    assert LDA(3, regularizer=prior, lam=100.0).fit(counts).n_iter_ > 1
    both = Sum([("prior", prior), ("apart", AntiCorrelation())])
    assert LDA(3, regularizer=both).fit(counts).n_iter_ > 1


def test_a_faint_penalty_gives_the_fit_without_it(bbc):
    faint = LDA(5, regularizer=AntiCorrelation(), strength=1e-9).fit(bbc.counts[::4])
    assert faint.score(bbc.counts[1::4]) == pytest.approx(
        LDA(5).fit(bbc.counts[::4]).score(bbc.counts[1::4]), abs=0.5
    )


def test_crowd_labels(data):
    X, labels = load_answers(data, "crowd_rte")
    assert adjusted_rand_score(labels, Classes(2).fit_predict(X)) > 0.7


@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_one_class_is_the_column_frequencies(data, refine_iter):
    X = load_answers(data, "election")[0]
    counted = [column.value_counts(normalize=True).sort_index() for _, column in X.items()]
    model = Classes(1, refine_iter=refine_iter).fit(X)
    assert_allclose(model.components_[0], np.concatenate(counted), atol=2e-3)


def test_a_small_table_keeps_its_classes_apart():
    X, truth = classes.small_table(11)
    found, fixed = (Classes(3, category_prior=p).fit_predict(X) for p in ("auto", 1))
    assert adjusted_rand_score(truth, found) > adjusted_rand_score(truth, fixed) - 0.1 > 0.5


@pytest.mark.parametrize("n_classes", [3, 8])
def test_converged_classes_stay_where_they_are(data, n_classes):
    X = load_answers(data, "election")[0]
    fit = Classes(n_classes).fit(X)
    longer = Classes(n_classes, refine_iter=10 * fit.n_refine_iter_).fit(X)
    assert fit.converged_
    order = matching(fit.components_, longer.components_)
    assert_allclose(fit.weights_, longer.weights_[order], atol=0.005)


def test_classes_are_as_likely_as_the_best_of_many_random_starts(data):
    X = load_answers(data, "election")[0]
    fit = Classes(8).fit(X)
    rows, model, totals = fit.encode(X).rows, fit.make_model(), []
    for seed in range(8):
        shares = rng(seed).dirichlet(np.ones(8), len(X))
        for _ in range(300):
            found = model.maximize(model.sufficient_statistics(rows, shares))
            shares = model.posterior(found, rows)
        totals.append(model.log_likelihood(found, rows).sum())
    assert fit.score(X) * len(X) > max(totals) - 1


def test_heavy_tails_take_no_component():
    X, truth = mixtures.skewed_columns(1)
    with quiet():
        robust, pure = (
            GMM(2, covariance_type="spherical", robust=flag).fit(X) for flag in (True, False)
        )
    assert adjusted_rand_score(truth, robust.predict(X)) > 0.7
    assert pure.score(X) > robust.score(X)


def test_skewed_rows_leave_no_component_dead():
    X = scale(rng(1).lognormal(size=(5000, 3)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = GMM(2).fit(X)
    assert model.weights_.min() > 0.02
    assert not [each for each in caught if "dead" in str(each.message)]


def test_one_gaussian_is_the_mean_whatever_the_tails():
    X = rng(0).gamma(2, size=(2000, 3))
    assert_allclose(GMM(covariance_type="full").fit(X).means_[0], X.mean(axis=0), rtol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_full_covariances_reach_the_planted_optimum(seed):
    X, means = mixtures.stretched_clusters(seed)
    best = GaussianMixture(4, means_init=means, tol=1e-5, random_state=0).fit(X).score(X)
    assert GMM(4, covariance_type="full").fit(X).score(X) > best - 0.02


def test_breast_cancer_splits_by_diagnosis():
    X, y = load_breast_cancer(return_X_y=True)
    with quiet():
        assert adjusted_rand_score(y, GMM(2, covariance_type="full").fit_predict(scale(X))) > 0.65


@shapes
@pytest.mark.parametrize("unit", [1e-8, 1e3, 1e8])
@pytest.mark.parametrize("column", [0, 3])
def test_clear_clusters_are_found_in_any_units(shape, unit, column):
    X, y = draw_points(0, 12 * np.eye(3, 4, -1), 600)  # only the first two columns tell them apart
    X[:, column] *= unit
    with quiet():
        assert adjusted_rand_score(y, GMM(3, covariance_type=shape).fit_predict(X)) == 1


@shapes
def test_refine_iter_acts_on_every_shape(shape):
    X = mixtures.stretched_clusters(0)[0]
    model = GMM(4, covariance_type=shape, refine_iter=2).fit(X)
    assert (model.n_refine_iter_, model.converged_) == (2, False)


@pytest.mark.parametrize("shape", ["spherical", "full"])
def test_labels_do_not_inflate_a_rare_cluster(shape):
    X, truth = mixtures.rare_cluster(0, 0.02)
    model = GMM(2, covariance_type=shape, regularizer=Labels()).fit(X, few_labels(truth, 10))
    assert model.weights_[1] == pytest.approx(truth.mean(), abs=0.005)
    assert precision_score(truth, model.predict(X)) > 0.88


def test_labels_do_not_inflate_a_rare_topic():
    truth = rng(0).choice(3, 2000, p=[0.6, 0.37, 0.03])
    shares = 0.3 * rng(1).dirichlet([0.3] * 3, 2000) + 0.7 * np.eye(3)[truth]
    X = rng(2).multinomial(50, shares @ draw_topics(0, 3, 200))
    model = LDA(3, regularizer=Labels()).fit(X, few_labels(truth, 10))
    assert np.mean(model.predict(X) == truth) > 0.99


@pytest.mark.parametrize("n_topics", [6, 10])
def test_a_real_story_is_not_damped(data, bbc, n_topics):
    texts = load_texts(data, "bbc_news")
    story = [text for text in texts if text.count("Kenteris") > 1]
    others = [text for text, label in zip(texts, bbc.labels, strict=True) if label != "sport"]
    words = CountVectorizer(stop_words="english", min_df=5, max_df=0.5)
    X = words.fit_transform(others + story)
    with quiet():
        model, undamped = (LDA(n_topics, robust=robust).fit(X) for robust in (True, False))
    column = words.vocabulary_["kenteris"]
    assert model.screening_["word_damping"][column] > 0.9
    found, expected = (fit.components_[:, column].max() for fit in (model, undamped))
    assert found > 0.9 * expected


@pytest.mark.parametrize(
    "slow", [np.linalg.norm, lambda A: np.linalg.norm(A[0] - A[1]), lambda A: np.dot(A, A.T).sum()]
)
def test_a_penalty_that_numpy_would_trace_entry_by_entry_is_refused(slow):
    X = sp.csr_array(draw_counts(0, draw_topics(0, 3, 1500), 600))
    with pytest.raises(ValueError, match="autograd.numpy"):
        LDA(3, regularizer=slow).fit(X)


def test_a_penalty_may_read_many_single_entries(counts):
    def some_words(A):
        return sum(A[k % 3, j] for k in range(40) for j in range(30))

    model = LDA(3, regularizer=some_words, max_iter=3, tol=1e9, refine_iter=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(counts)
    assert some_words(model.components_) < some_words(model.unregularized_components_)


@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_n_pseudo_bounds_any_strength(counts, refine_iter):
    model = LDA(3, regularizer=lambda A: anp.sum(A[:, :20]), n_pseudo=5, refine_iter=refine_iter)
    model.set_params(strength=1e4).fit(counts)
    assert 0.9 < model.components_[:, :20].sum() / model.unregularized_components_[:, :20].sum() < 1


def test_no_warning_advises_the_refinement_that_is_on(data):
    X = CountVectorizer(stop_words="english", min_df=4).fit_transform(
        load_texts(data, "stackoverflow")[::66]
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        LDA(8, regularizer=SeedWords([[0], [1]])).fit(X)
    assert not [each for each in caught if "refine_iter" in str(each.message)]


class Poissons(MomentModel):
    space = Real()

    def moments(self, X, weights, basis):
        weighted, eye = weights[:, None] * X, np.eye(X.shape[1])
        first, second = anp.sum(weighted, axis=0), anp.dot(weighted.T, X)
        twice = eye[:, :, None] * second[:, None, :]
        twice = twice + anp.transpose(twice, (0, 2, 1)) + anp.transpose(twice, (2, 0, 1))
        third = outer_sum(weighted, X, X) - twice + 2 * eye[:, :, None] * eye * first
        return {"rows": weights.sum(), "second": second - eye * first, "third": third}

    def recover(self, sums, basis, decompose):
        weights, rates = decompose(sums["second"] / sums["rows"], sums["third"] / sums["rows"])
        rates = (rates + anp.sqrt(rates**2 + 1e-3)) / 2
        return {"components": rates, "weights": weights / anp.sum(weights)}

    def log_likelihood(self, params, X):
        joint = poisson.logpmf(X[:, None], params["components"]).sum(axis=2)
        return logsumexp(joint + np.log(params["weights"]), axis=1)

    def sample(self, params, n_samples, random):
        labels = random.choice(len(params["weights"]), n_samples, p=params["weights"])
        return random.poisson(params["components"][labels]).astype(float), labels

    def sufficient_statistics(self, X, responsibilities):
        return {"sums": responsibilities.T @ X, "rows": responsibilities.sum(axis=0)}

    def maximize(self, statistics):
        rows = statistics["rows"] + 1e-9
        return {
            "components": statistics["sums"] / rows[:, None] + 1e-9,
            "weights": rows / rows.sum(),
        }


def estimator_of(model):
    class Estimator(MomentEstimator):
        def make_model(self):
            return model(self.n_components)

    return Estimator


RATES = {"components": np.abs(draw_means(0, 3, 6)) + 0.1, "weights": np.array([0.5, 0.3, 0.2])}


@pytest.mark.parametrize("space", [Real(), Positive()])
@pytest.mark.parametrize("refine_iter", [0, "auto"])
def test_a_penalty_keeps_rates_positive(space, refine_iter):
    kind = estimator_of(type("Rates", (Poissons,), {"space": space}))
    X = Poissons(3).sample(RATES, 500, np.random.RandomState(0))[0]
    model = kind(3, regularizer=anp.sum, strength=30, refine_iter=refine_iter, random_state=0)
    with quiet():
        model.fit(X)
    assert model.components_.min() > 0
    assert (
        model.components_.sum() < 0.99 * kind(3, refine_iter=refine_iter).fit(X).components_.sum()
    )
    assert np.isfinite(model.score(X))


def test_check_model_finds_a_wrong_m_step():
    class Doubled(Poissons):
        def maximize(self, statistics):
            found = super().maximize(statistics)
            return found | {"components": 2 * found["components"]}

    check_model(estimator_of(Poissons)(), RATES)
    with pytest.raises(AssertionError, match="sufficient_statistics and maximize"):
        check_model(estimator_of(Doubled)(), RATES)


def test_a_mixture_of_ones_own_predicts_and_has_criteria():
    X, truth = Poissons(3).sample(RATES, 2000, np.random.RandomState(0))
    with quiet():
        fits = [estimator_of(Poissons)(size).fit(X) for size in (2, 3, 4)]
    assert np.argmin([fit.bic(X) for fit in fits]) == 1
    assert fits[1].aic(X) == pytest.approx(2 * 20 - 2 * len(X) * fits[1].score(X))
    assert adjusted_rand_score(truth, fits[1].predict(X)) > 0.8
    assert_allclose(fits[1].predict_proba(X), fits[1].transform(X))
    assert not any(hasattr(LDA(), name) for name in ("predict", "predict_proba", "bic"))


@pytest.mark.parametrize("name", ["moments", "recover"])
def test_the_loop_differentiates_the_models_own_methods(case, name, monkeypatch):
    kind, X, _ = case
    model, traced = type(kind().make_model()), []
    method = getattr(model, name)

    def spy(self, first, *others):
        traced.append("Box" in repr(type(first["third"] if name == "recover" else first)))
        return method(self, first, *others)

    monkeypatch.setattr(model, name, spy)
    fit = kind(3, regularizer=AntiCorrelation(), random_state=0).fit(X)
    assert sum(traced) >= fit.n_iter_ > 1


def test_the_quickstart_runs(capsys):
    with quiet():
        runpy.run_path(str(Path(__file__).parents[1] / "doc" / "examples" / "quickstart.py"))
    assert "Guided mixture" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(3))
def test_a_penalty_starves_no_topic(seed):
    truth = draw_topics(seed, 2, 8, 0.3)  # they hardly use the two words that the tree joins
    X, names = draw_counts(seed, truth, 310, 10), [f"w{column}" for column in range(8)]
    tree = Hierarchy.from_paths({"w0": "A.1", "w1": "A.2"})
    with quiet():
        model = LDA(2, regularizer=tree, feature_names=names).fit(X)
    assert model.weights_.min() > 0.2
    # Hierarchy may cost 0.2 nats a token, and a document has ten.
    assert model.score(X) > LDA(2).fit(X).score(X) - 0.2 * 10
