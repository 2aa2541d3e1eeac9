"""Every hand-written derivative against finite differences."""

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse as sp
from autograd import grad

from rtdm_sklearn._data.rows import Block, LocalRows
from rtdm_sklearn._linalg import tensor
from rtdm_sklearn._linalg.autodiff import pad_leading_zero, product, take_slices, tilt
from rtdm_sklearn._models.gaussian.model import MixtureModel
from rtdm_sklearn._models.gaussian.solver import MixtureSolver
from rtdm_sklearn._models.lda.model import TopicModel, make_positive
from rtdm_sklearn._models.lda.solver import TopicSolver
from rtdm_sklearn._protocol.simplices import Simplices
from rtdm_sklearn._protocol.spaces import Positive, Real, Scale, Simplex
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


def test_leading_projector_with_ties_on_both_sides():
    vectors = np.linalg.qr(draw(4, 4))[0]
    check(lambda m: tensor.leading_projector(m + m.T, 2), (vectors * [1, 1, 3, 3]) @ vectors.T)


def test_small_primitives():
    check(lambda x: tensor.outer_sum(x, x[:, :2] ** 2, anp.exp(x)), draw(7, 3))
    check(lambda rows: tensor.cube_sum(rows, draw(7)), draw(7, 3))
    check(lambda x: product(product(draw(2, 3), x), x.T), draw(3, 4))
    check(lambda x: take_slices(x, np.s_[1:, -1]), draw(3, 4))
    check(lambda weights: tensor.cube_sum(draw(7, 3), weights), draw(7))
    check(tensor.sum_axis_placements, draw(3, 3, 3))
    check(pad_leading_zero, draw(2, 3))
    check(Hierarchy(draw(4, 4)), draw(3, 4))


@pytest.mark.parametrize("output", [0, 1])
def test_tilt(output):
    check(lambda x: tilt(draw(3, 6), x)[output], draw(6, 3).T)
    check(lambda x: tilt(x, draw(6, 3).T)[output], draw(3, 6))


@pytest.mark.parametrize("place", range(4))
def test_make_positive(place):
    arguments, function = [draw(3, 6) - 0.4, draw(6), draw(3), draw(6) ** 2], make_positive
    check(lambda x: function(*arguments[:place], x, *arguments[place + 1 :]), arguments[place])


@pytest.mark.parametrize("space", [Simplex(), Simplices((2, 4)), Real(), Positive()])
@pytest.mark.parametrize("output", [0, 1])
def test_the_loss_of_an_m_step(space, output):
    loss = space.m_step_loss(draw(3, 6), 50 * draw(3), Scale(50, 2.0, draw(6), draw(3)))
    check(lambda x: loss.evaluate(x)[output], draw(6, 3).T)


@pytest.mark.parametrize("kind", ["topics", "mixture"])
def test_a_whole_step_and_its_exactness_at_a_refresh(kind, counts, points):
    if kind == "topics":
        solver, X = TopicSolver(TopicModel(3)), sp.csr_array(counts * 1.0)
    else:
        solver, X = MixtureSolver(MixtureModel(3)), points
    real, plain, _ = solver.initial_fit(solver.prepare(LocalRows([Block(X, np.ones(X.shape[0]))])))
    data = solver.pseudo_rows(real, plain, 100, np.random.RandomState(0))
    variables = data.start + draw(*data.start.shape)
    check(lambda v: data.evaluate(v)[1], variables, step=1e-4, tolerance=1e-4)
    exact = data.refresh(variables).components
    data.commit()
    np.testing.assert_allclose(data.evaluate(variables)[1], exact, atol=1e-9)
    for output in (0, 1):
        check(lambda v, i=output: data.evaluate(v)[i], 1.1 * variables, step=1e-4, tolerance=1e-4)


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("widest", [1.0, 1.12, 1.2, 2.0])
def test_a_mixtures_step_with_unequal_variances_and_far_points(means, n_components, widest):
    """The widths span the ramp over which the variances' slope comes to be believed."""
    random = np.random.default_rng(0)
    X = np.vstack(
        [m + w * random.normal(size=(200, 5)) for m, w in zip(means, (1, 1, widest), strict=True)]
    )
    solver = MixtureSolver(MixtureModel(n_components))
    real, plain, _ = solver.initial_fit(solver.prepare(LocalRows([Block(X, np.ones(len(X)))])))
    data = solver.pseudo_rows(real, plain, 6, np.random.RandomState(0))
    for reach in (0.3, 30):
        variables = data.start + reach * np.eye(*data.start.shape)
        check(lambda v: data.evaluate(v)[1], variables, step=1e-4, tolerance=1e-4)
