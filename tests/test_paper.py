"""Small, seeded versions of the paper's claims and of the learning curves."""

import numpy as np
import pytest

from benchmarks.knowledge import mixtures, seed_lists, seeds, themes
from benchmarks.paper import anticorrelation, gaussian_prior, mesh, sparsity, theorem, transfer
from benchmarks.paper.claims import NEGLIGIBLE
from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA
from rtdm_sklearn._data.rows import LocalRows
from rtdm_sklearn._fit.adam import Adam
from rtdm_sklearn.regularizers import AntiCorrelation

pytestmark = [
    pytest.mark.filterwarnings("ignore::rtdm_sklearn.exceptions.RTDMWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def test_figure_1():
    errors, gains, _ = np.array([gaussian_prior.trial(seed, 0.5) for seed in range(10)]).T
    assert np.sum(errors < 0.97) >= 9
    assert np.sum(gains > 0) >= 9


def test_figure_2():
    plain, default, euclidean, control = transfer.trial(transfer.planted_pair(0), 0, 100)
    assert max(default, euclidean) < 0.7 * plain
    assert control == pytest.approx(plain, rel=0.02)
    assert np.ptp(transfer.trial(transfer.planted_pair(0), 0, 10_000)) < 0.01


def test_figure_3():
    few, many = (anticorrelation.trial(0, n_pseudo, [1e2, 1e6, 1e7]) for n_pseudo in (3, 30))
    assert many[2] < few[2] < 0.9 * few[0]
    assert abs(many[2] - many[1]) < 0.1 * (1 - many[2])


def test_figure_4(data):
    factor, cost = mesh.trial(data, "cohen_betablockers", 0, "auto")
    assert factor > 4
    assert cost < 0.25


def test_figure_5():
    assert np.median([sparsity.trial(seed, sparsity.NOISE, "auto") for seed in range(7)]) < 0.6
    assert sparsity.trial(0, sparsity.NOISE, NEGLIGIBLE) == pytest.approx(1, abs=0.01)
    assert np.median([sparsity.small_trial(seed, "auto", 0) for seed in range(7)]) < 0.65


@pytest.mark.parametrize("kind", ["topics", "mixture"])
def test_theorem_1(kind):
    sizes = (1000, 30_000)
    assert -1.3 < theorem.slope(sizes, theorem.trial(kind, 0, theorem.LAM, sizes)) < -0.8


@pytest.mark.parametrize("n_pseudo", [5, 500])
def test_with_a_negligible_penalty_the_pseudo_points_are_the_plain_means(points, n_pseudo):
    settings = {"n_pseudo": n_pseudo, "lam": NEGLIGIBLE, "refine_iter": 0}
    model = RegularizedTensorGMM(3, regularizer=AntiCorrelation(), **settings).fit(points)
    np.testing.assert_allclose(model.pseudo_data_, model.unregularized_components_, atol=1e-6)


def test_appendix_c_a_step_reads_no_real_row(counts, monkeypatch):
    step, n_steps = Adam.step, []

    def blind_step(self):
        with monkeypatch.context() as patch:
            patch.setattr(LocalRows, "sweep", None)
            n_steps.append(step(self))

    monkeypatch.setattr(Adam, "step", blind_step)
    models = [
        RegularizedTensorLDA(3, regularizer=AntiCorrelation(), n_pseudo=n).fit(counts)
        for n in (30, 3000)
    ]
    assert len(n_steps) >= 20
    assert models[0].pseudo_data_.shape == models[1].pseudo_data_.shape


def test_seeds_beat_the_simple_rival(data):
    accuracies = seeds.trial(data, "newsgroups A", 0, 200, peers=False)
    assert accuracies["ours"] > accuracies["spread and EM"] + 0.02


def test_a_rare_theme_is_found_and_measured(data):
    words = seed_lists.NEWSGROUPS_B["sci.crypt"]
    ours, search, prevalence = themes.trial(data, "sci.crypt", words, 0.05, 0)
    assert ours > search + 0.05
    assert 1 / 1.5 < prevalence < 1.5


def test_known_means_beat_the_simple_rivals(data):
    scores = mixtures.trial(data, "pendigits", 10, 0, 50)
    for rival in ("started", "pasted", "Bayesian"):
        assert (np.array(scores["ours"]) > scores[rival]).all()
