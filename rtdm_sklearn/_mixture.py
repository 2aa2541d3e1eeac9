"""What the estimator of a mixture has beside any other: predictions and criteria."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from ._data.rows import Block
from ._data.training import TRANSFORMED, Digest, refuse_lost_weights
from ._fit.em import EMRun
from ._linalg.arrays import Array, normalize
from ._protocol.model import log_likelihood, shares
from ._protocol.penalty import requires_y
from ._protocol.solver import Round

# Fixed: the rounds of EM that show whether an unrefined fit is far from a maximum.
_PROBING_ROUNDS = 4


def _is_mixture(estimator: Any) -> bool:
    return bool(estimator.make_model().is_mixture)


def _predicts(estimator: Any) -> bool:
    has_classes = hasattr(estimator, "classes_") or requires_y(estimator.regularizer)
    return has_classes or _is_mixture(estimator)


def _class_shares(
    posterior: Callable[[Block], Array],
    of_classes: Callable[[Array], Array],
    codes: Array,
    block: Block,
) -> Array:
    places = np.flatnonzero(codes >= 0)
    found = posterior(block)[:, places]
    lost = np.flatnonzero(found.sum(axis=1) < 1e-60)  # they underflowed beside a spare component
    if len(lost):
        found[lost] = of_classes(block.values[lost])
    return normalize(found @ np.eye(codes.max() + 1)[codes[places]])


def _likeliest(probabilities: Callable[[Block], Array], labels: Array, block: Block) -> Array:
    return labels[probabilities(block).argmax(axis=1)]


class MixtureMixin:
    """For `MomentEstimator` alone. Each method is there only if the model is a mixture."""

    def _outcomes(self: Any) -> tuple[Callable[[Block], Array], Array]:
        """From a block to its probabilities; and the classes, or components, that those are of."""
        if hasattr(self, "classes_"):
            codes = self._component_classes
            own = partial(
                shares, self.make_model(), self._parameters().take(np.flatnonzero(codes >= 0))
            )
            return partial(_class_shares, self._by_rows("posterior"), own, codes), self.classes_
        if requires_y(self.regularizer):
            raise ValueError("The model has seen no label yet. Fit it with a y that has some.")
        return self._by_rows("posterior"), np.arange(len(self.weights_))

    @available_if(_predicts)
    def predict(self: Any, X: Any) -> Any:
        """Each row's most probable component; with ``classes_``, its most probable class.

        A topic model has this only with `~rtdm_sklearn.regularizers.Labels`. It gives the class
        whose topic has the largest share. Between two classes, it also weighs the words of their
        labelled rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray or dask array of shape (n_samples,)
            Rows of ``components_``, or entries of ``classes_``.
        """
        source = self._read(X)
        probabilities, labels = self._outcomes()
        return source.apply(partial(_likeliest, probabilities, labels), (), labels.dtype.type)

    @available_if(_predicts)
    def predict_proba(self: Any, X: Any) -> Any:
        """The same as ``transform``, but unaffected by ``set_output``.

        With ``classes_``, there is one column for each of them, and none for spare components.
        A topic model has this only then; see `predict`. Its probabilities take all classes for
        equally common, so use them to rank rows. Without classes, sparse rows must go to
        ``transform``.
        """
        # scikit-learn's checks take whatever gives probabilities of sparse rows for a classifier.
        if sp.issparse(X) and not hasattr(self, "classes_"):
            raise TypeError(
                "predict_proba does not take a sparse matrix. Call transform, which does, and "
                "gives the same numbers."
            )
        source = self._read(X)
        probabilities, labels = self._outcomes()
        return source.apply(probabilities, labels.shape, float)

    @available_if(_is_mixture)
    def fit_predict(
        self: Any, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """``fit``, then `predict` on the same rows."""
        return self.fit(X, y, sample_weight).predict(X)

    def _criterion(self: Any, X: Any, sample_weight: Any, price: Callable[[float], float]) -> float:
        source, model = self._read(X, sample_weight), self.make_model()
        given, training = source.rows.sum(Digest.of), self._stream.digest
        if sample_weight is None:
            refuse_lost_weights(training, given, TRANSFORMED)
        is_screened = len(self.screening_.get("rows", ())) and training is not None
        if is_screened and training.has_data_of(given, TRANSFORMED):
            # The rows that the fit left out would drown out all the others.
            source = source._replace(rows=self._solver_type(model).prepare(source.rows).rows)
        (total, n_rows), parameters = self._weighted_total(source), self._parameters()
        cost, solver = model.count_parameters(parameters) * price(n_rows), self._solver_type(model)
        is_refined = self.n_refine_iter_ and self.converged_
        if self.fit_method_ == "moments" and solver.has_em and not is_refined:
            run = EMRun(solver, solver.prepare(source.rows), Round(parameters))
            reached = run.run(_PROBING_ROUNDS).closed().parameters
            gain = 2 * (source.rows.sum(partial(log_likelihood, model, reached)) - total)
            if gain > cost / len(parameters.weights):
                message = (
                    "This fit is not refined to the likelihood's maximum: a few rounds would lower "
                    f"the criterion by {gain:.0f}, more than a component costs. To compare values "
                    'of n_components, set refine_iter="auto".'
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return float(cost - 2 * total)

    @available_if(_is_mixture)
    def bic(self: Any, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on ``X``. Lower is better.

        Criteria assume a maximum of the likelihood, so this warns if an unrefined fit is far from
        one. The rows of a weighted fit need their ``sample_weight``, which counts copies. Outliers
        that the fit left out are left out here too.
        """
        return self._criterion(X, sample_weight, np.log)

    @available_if(_is_mixture)
    def aic(self: Any, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on ``X``. Lower is better. It warns as `bic` does."""
        return self._criterion(X, sample_weight, lambda _: 2.0)
