"""Each display draws the model's own numbers, on the axes that it is given."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import inspection, plot
from rtdm_sklearn.regularizers import AntiCorrelation, SeedWords, Transfer

from .helpers import quiet

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("n_axes", [0, 1, 3])
def test_topics_and_awkward_words(counts, topics, words, n_axes):
    awkward = [r"$\bad{$", "<b>&", "日本語", "мир", "_under"]
    words[np.argsort(-topics[0])[:5]] = awkward
    model = LDA(3, regularizer=SeedWords({"$5 or $": awkward}), feature_names=words).fit(counts)
    ax = plt.subplots(1, n_axes)[1] if n_axes else None
    display = plot.TopicsDisplay.from_estimator(model, relevance=1, ax=ax)
    assert n_axes == 0 or display.figure_ is np.ravel(ax)[0].figure
    first = display.axes_[0]
    assert_allclose(
        [bar.get_width() for bar in first.patches[:10]], -np.sort(-model.components_[0])[:10]
    )
    page = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(page, format="svg")
    for text in (r"$\bad{$", "&lt;b&gt;&amp;", "日本語", "$5 or $"):
        assert f">{text}</text>" in page.getvalue()


def test_trace(counts):
    model = LDA(3, regularizer=AntiCorrelation()).fit(counts)
    display = plot.TraceDisplay.from_estimator(model)
    assert_allclose(display.axes_[1].lines[0].get_ydata(), model.history_["penalty"])
    with pytest.raises(ValueError, match="no trace"):
        plot.TraceDisplay.from_estimator(LDA(3).fit(counts))


def test_mixture(points, means):
    model = GMM(3, regularizer=Transfer(means), feature_names=list("abcde")).fit(points)
    ax = plt.subplots()[1]
    plot.MixtureDisplay.from_estimator(model, points, features=["d", 1], ax=ax)
    assert_allclose(ax.collections[1].get_offsets(), model.pseudo_data_[:, [3, 1]])
    assert_allclose(ax.collections[-1].get_offsets(), model.means_[:, [3, 1]])
    flat = plot.MixtureDisplay.from_estimator(model, points).after
    deviation = np.sqrt(model.weights_ @ model.covariances_)  # the axes' unit
    assert np.linalg.norm(flat[0] - flat[1]) == pytest.approx(
        np.linalg.norm(model.means_[0] - model.means_[1]) / deviation
    )


def test_search(points, means):
    grid = {"regularizedtensorgmm__n_pseudo": [0, 9, "auto"], "regularizedtensorgmm__lam": [1, 50]}
    pipeline = make_pipeline(GMM(3, regularizer=Transfer(means), random_state=0))
    search = GridSearchCV(pipeline, grid, cv=2).fit(points)
    display = plot.SearchDisplay.from_estimator(search)
    assert_allclose(display.scores.T.ravel(), search.cv_results_["mean_test_score"])
    assert display.y_values == ["0", "9", "auto"]
    with pytest.raises(ValueError, match="did not vary tol"):
        plot.SearchDisplay.from_estimator(search, x="tol")


def test_the_spectrum_drops_after_the_planted_number(case):
    kind, X, _ = case
    with quiet():
        display = plot.SpectrumDisplay.from_estimator(kind(5).fit(X))
    sizes, values = display.ax_.lines[0].get_data()
    assert sizes[np.argmax(values[:-1] / values[1:])] == 3


@pytest.mark.parametrize("shape", ["spherical", "diag", "tied", "full"])
def test_clusters_are_coloured_ringed_and_summarised(points, labels, shape):
    model = GMM(3, covariance_type=shape).fit(points)
    display = plot.MixtureDisplay.from_estimator(model, points)
    colours = display.ax_.collections[0].get_facecolors()
    assert len(np.unique(np.c_[colours, model.predict(points)], axis=0)) == 3
    screen = display.ax_.transData.transform(display.points)
    for k, ellipse in enumerate(display.ax_.patches):
        inside = ellipse.contains_points(screen[model.predict(points) == k], radius=0)
        assert inside.mean() == pytest.approx(0.95, abs=0.04)
    table = inspection.cluster_summary(model, points, n_features=1)
    assert sorted(table["n_rows"]) == sorted(np.bincount(labels))
    assert table["spread"] == pytest.approx(np.ones(3), abs=0.1)
    scores = (model.means_[0] - points.mean(axis=0)) / points.std(axis=0)
    assert table["features"][0] == f"x{np.abs(scores).argmax()} {max(scores, key=abs):+.1f}"
