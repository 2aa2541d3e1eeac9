"""Every hand-written derivative against finite differences."""

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from autograd import grad

from rtdm_sklearn._backend import tensor
from rtdm_sklearn._backend.mixture.family import MixtureFamily
from rtdm_sklearn._backend.protocols import untracked
from rtdm_sklearn._backend.rows import Block, LocalRows
from rtdm_sklearn._backend.topics.family import TopicFamily
from rtdm_sklearn._backend.topics.simplex import make_positive, tilt
from rtdm_sklearn._backend.traced import product, section
from rtdm_sklearn.regularizers import Hierarchy


def check(function, point, step=1e-6, tolerance=1e-6):
    random = np.random.default_rng(1)
    mix = random.normal(size=np.shape(function(point)))

    def scalar(x):
        return anp.sum(mix * function(x))

    gradient = grad(scalar)(point)
    for direction in random.normal(size=(3, *point.shape)):
        slope = (scalar(point + step * direction) - scalar(point - step * direction)) / (2 * step)
        assert abs(slope) > 0
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=tolerance)


def draw(*shape):
    return np.random.default_rng(shape).random(shape) + 0.1


@pytest.mark.parametrize("values", [[1, 2, 3], [2, 2, 3], [1, 1, 1], [1, 1 + 1e-13, 5]])
def test_inverse_square_root_at_tied_eigenvalues_too(values):
    vectors = np.linalg.qr(draw(3, 3))[0]
    check(tensor.inverse_sqrt, (vectors * values) @ vectors.T)


@pytest.mark.parametrize("heights", [[1.0, 2, 3, 4], [1.0, 1, 1, 1]])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_decomposition_at_tied_eigenvalues_too(heights, noise):
    vectors = np.linalg.qr(draw(4, 4))[0]
    cube = tensor.cube_sum(vectors.T, np.array(heights)) + noise * draw(4, 4, 4)
    check(lambda t: tensor.decompose(t, vectors), cube, step=1e-4, tolerance=1e-5)


def test_small_primitives():
    check(lambda rows: tensor.cube_sum(rows, draw(7)), draw(7, 3))
    check(lambda x: product(product(draw(2, 3), x), x.T), draw(3, 4))
    check(lambda x: section(x, np.s_[1:, -1]), draw(3, 4))
    check(Hierarchy(draw(4, 4)), draw(3, 4))


@pytest.mark.parametrize(
    ("function", "arguments", "place"),
    [(tilt, [draw(3, 6), draw(6, 3).T], place) for place in range(2)]
    + [(make_positive, [draw(3, 6) - 0.4, draw(6), draw(3), draw(6) ** 2], p) for p in range(4)],
)
def test_fused_maps(function, arguments, place):
    check(lambda x: function(*arguments[:place], x, *arguments[place + 1 :]), arguments[place])


@pytest.mark.parametrize("kind", ["topics", "mixture"])
def test_a_whole_step_and_its_exactness_at_a_refresh(kind, counts, points):
    if kind == "topics":
        family, X = TopicFamily(3, 1.0, untracked), sp.csr_array(counts * 1.0)
    else:
        family, X = MixtureFamily(3, untracked), points
    model = family.on_rows(LocalRows([Block(X, np.ones(X.shape[0]))]))
    data = model.pseudo_rows(model.fit_moments(), 100, np.random.RandomState(0))
    variables = data.start + draw(*data.start.shape)
    exact = data.refresh(variables).components
    np.testing.assert_allclose(data.evaluate(variables)[1], exact, atol=1e-9)
    for output in (0, 1):
        check(lambda v, i=output: data.evaluate(v)[i], 1.1 * variables, step=1e-4, tolerance=1e-4)
