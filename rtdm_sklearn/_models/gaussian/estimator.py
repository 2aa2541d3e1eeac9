"""The Gaussian mixture's estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._estimator import MomentEstimator
from ..._linalg.arrays import Array
from ..._protocol.parameters import Parameters
from .model import MixtureModel
from .shapes import SHAPES, precision_factors
from .solver import MixtureSolver
from .stream import MixtureStreamer


class RegularizedTensorGMM(MomentEstimator):
    """A Gaussian mixture by tensor decomposition, regularized through pseudo-data.

    Parameters
    ----------
    n_components : int, default=1
        The number of clusters, at most 500.
    covariance_type : {"spherical", "diag", "tied", "full"}, default="spherical"
        The clusters' shape, as in scikit-learn. Moments assume spheres, so the others are fitted
        by likelihood, to convergence, whatever ``refine_iter`` is. Their covariances shrink
        towards each other by as much as predicts left-out rows best.
    regularizer : callable, optional
        Any ``R(A) -> scalar`` that autograd can differentiate, where ``A`` is shaped like
        ``components_``; smaller is better. See :mod:`rtdm_sklearn.regularizers`.
    n_pseudo : int, float or "auto", default="auto"
        How many real rows the pseudo-data weigh. An int is a count, whose influence fades as data
        grow. A float from 0 to 1 is a share of the training rows, and never fades. Zero gives the
        plain fit. "auto" is the weight that the data give a target, such as an earlier model;
        for other penalties, it is a quarter of the rows, at most 250.
    lam : float or "auto", default="auto"
        The penalty's weight: the paper's lambda. "auto" follows the data's evidence for a target.
        For other penalties, it takes a scale from their gradient, and backs off if that would
        wreck the fit. The "auto" rules may improve between releases.
    strength : float, default=1.0
        Multiplies ``lam``. With ``lam="auto"``, (0.1, 1, 10) is a grid that suits any data.
    feature_names : array-like of str, optional
        Names of the columns, for regularizers that use names. A data frame brings its own.
    max_iter : int, default=300
        The most steps of the pseudo-data loop.
    tol : float, default=1e-2
        The loop stops when ten steps gain less than this share of all that it has gained, or when
        four steps add under a fifth of this share to the components' squared move.
    refine_iter : int or "auto", default=0
        Rounds of EM after the decomposition, with the penalty kept. Zero is the paper's method.
        "auto" runs to convergence, for at most 500 rounds; use it on real data.
    robust : bool, default=True
        Whether to take the weight from far rows that are in no cluster. False keeps every row.
    reg_covar : float, default=0.0
        Added to each variance. Few rows and constant columns do not need it.
    means_init : array-like of shape (n_components, n_features), optional
        Means from which to fit by likelihood, in place of the moments. They set the order, and
        are then forgotten; to hold on to them, use `~rtdm_sklearn.regularizers.Transfer`.
    weights_init : array-like of shape (n_components,), optional
        The same, for the weights.
    random_state : int, RandomState instance or None, default=None
        Seeds the first pseudo-points, and `sample`. The plain fit is deterministic.
    verbose : int, default=0
        If positive, show a progress bar for each long phase.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Means. Those that the regularizer names come first, in its order, and the rest by their
        weight in the plain fit.
    means_ : ndarray of shape (n_components, n_features)
        The same array as ``components_``.
    weights_ : ndarray of shape (n_components,)
        Mixing weights. Pseudo-points have no part in them, nor in the covariances.
    covariances_ : ndarray
        Of shape (n_components,) if "spherical", (n_components, n_features) if "diag",
        (n_features, n_features) if "tied", and (n_components, n_features, n_features) if "full".
    precisions_, precisions_cholesky_ : ndarray
        Their inverses, and the upper triangular roots of those, in the same shape.
    covariance_type_ : str
        The shape that was fitted.
    pseudo_data_ : ndarray of shape (n_pseudo_rows, n_features)
        The pseudo-points. Unless refined, ``components_`` is the plain fit of the real rows and
        these, weighted by ones and ``pseudo_weights_``.
    pseudo_weights_ : ndarray of shape (n_pseudo_rows,)
        Their weights, which sum to ``n_pseudo_``.
    unregularized_components_ : ndarray of shape (n_components, n_features)
        The plain fit, unrefined, in the same row order.
    screening_ : dict of ndarray
        What ``robust`` changed. "rows" are the outliers among the rows of the last ``X``, and
        "row_weights" the share of its weight that each kept.
    spectrum_ : ndarray
        The leading eigenvalues of the covariance, a few more than the fit uses. Empty if the
        moments were not formed.
    fit_method_ : {"moments", "likelihood"}
        "likelihood" if the moments could not identify the model, and a warning gives the cause;
        also for other shapes than spheres, and from a given start.
    lam_ : float
        The penalty's weight as used, ``strength`` included; 0 for a plain fit.
    n_pseudo_ : float
        The number of rows that the pseudo-data stood for; 0 for a plain fit.
    history_ : dict of ndarray
        For each step of the loop: "loss", its terms "pseudo_cost" and "penalty" (not multiplied
        by ``lam_``), and whether the step was "refreshed" on the real rows. The answer is the
        refreshed step of least loss, or the start, or the last if the loop overshot a target.
        Empty arrays for a plain fit. A target that is weighed during refinement needs no loop,
        and leaves one entry. With ``lam`` and ``refine_iter`` both "auto", other penalties need
        none either, and leave an entry for each round.
    n_iter_ : int
        Steps of the loop; 1 for a plain fit.
    n_refine_iter_ : int
        Rounds of refinement, from the start that won.
    converged_ : bool
        Whether the loop stopped before ``max_iter``, and any refinement converged: its last two
        rounds each changed the score by under 0.0002 nats a row.
    classes_ : ndarray
        The classes of ``y``, only if the regularizer has read them.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The columns' names, if `fit` was given a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from rtdm_sklearn import RegularizedTensorGMM
    >>> from rtdm_sklearn.regularizers import Transfer
    >>> means = 6 * np.eye(3, 5)
    >>> random = np.random.default_rng(0)
    >>> X = means[random.integers(3, size=90)] + random.normal(size=(90, 5))
    >>> known = Transfer(means[[2]])  # one known mean: it becomes component 0
    >>> model = RegularizedTensorGMM(3, regularizer=known, random_state=0).fit(X)
    >>> model.predict(means[[2]]).tolist()
    [0]
    """

    _solver_type, _streamer_type = MixtureSolver, MixtureStreamer

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "spherical",
        regularizer: Any = None,
        n_pseudo: int | float | str = "auto",
        lam: float | str = "auto",
        strength: float = 1.0,
        feature_names: Any = None,
        max_iter: int = 300,
        tol: float = 1e-2,
        refine_iter: int | str = "auto",
        robust: bool = True,
        reg_covar: float = 0.0,
        means_init: ArrayLike | None = None,
        weights_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_components,
            regularizer=regularizer,
            n_pseudo=n_pseudo,
            lam=lam,
            strength=strength,
            feature_names=feature_names,
            max_iter=max_iter,
            tol=tol,
            refine_iter=refine_iter,
            random_state=random_state,
            verbose=verbose,
        )
        self.covariance_type = covariance_type
        self.robust = robust
        self.reg_covar = reg_covar
        self.means_init = means_init
        self.weights_init = weights_init

    def make_model(self) -> MixtureModel:
        start = self.means_init, self.weights_init
        return MixtureModel(
            self.n_components, self.robust, self.covariance_type, self.reg_covar, *start
        )

    def _parameters(self) -> Parameters:
        if self.covariance_type != (fitted := vars(self).get("covariance_type_", "spherical")):
            raise ValueError(
                f"covariance_type changed from {fitted!r} to {self.covariance_type!r} since the "
                "model was fitted. Set it back, or call fit."
            )
        return super()._parameters()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    @property
    def means_(self) -> Array:
        return self.components_

    @property
    def precisions_cholesky_(self) -> Array:
        check_is_fitted(self)
        return precision_factors(self.covariance_type, self._parameters()["covariances"])

    @property
    def precisions_(self) -> Array:
        factors = self.precisions_cholesky_
        return (
            factors @ factors.swapaxes(-1, -2) if self.covariance_type in SHAPES[2:] else factors**2
        )
