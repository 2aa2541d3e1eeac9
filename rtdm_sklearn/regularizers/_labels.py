"""Components named and steered by a few labelled rows."""

from __future__ import annotations

import autograd.numpy as anp
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from .._core.arrays import Array, normalize
from .._core.labelled import class_name
from .._core.penalty import Context, Penalty, assign
from .._core.traced import section
from ._label_answers import spread_over_answers
from ._label_graph import spread_over_points
from ._label_texts import spread_over_texts


def _confirmed(context: Context) -> Array | None:
    X, weights, codes, classes = context.labelled
    if context.space.of_words:
        return None
    own = np.eye(len(classes))[:, codes] * weights
    likelihoods = context.transform(X) / context.weights + 1e-30
    places = assign(-own @ normalize(likelihoods))[: len(classes)]
    frequencies = np.full(len(context.weights), own.sum() / len(classes))
    frequencies[places] = own.sum(axis=1)
    chances = normalize(likelihoods * frequencies)
    surprise = -weights @ np.log(chances[np.arange(len(codes)), places[codes]])
    expected = -weights @ np.sum(chances * np.log(chances), axis=1)
    return places if surprise < 2 * expected + 6 else None


class Labels(BaseEstimator):
    """Give each class of ``y`` a component, from a few labelled rows.

    Pass ``fit(X, y)``, with -1, None or NaN for the rows whose class is unknown. Classes may be
    strings or numbers. The labels are first spread over the other rows: through their nearest
    neighbours for a mixture, and through shared words or answers for topics and latent classes.
    Each class's component is then held to its rows.

    The estimator gains ``classes_``, its first components are named by class, and ``predict``
    returns classes. Spare components stay free. The model keeps its labelled rows for
    ``partial_fit``, so a saved one holds data. Past 20,000 labelled rows, they are thinned.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from rtdm_sklearn import RegularizedTensorGMM
    >>> from rtdm_sklearn.regularizers import Labels
    >>> iris = load_iris()
    >>> species = iris.target_names[iris.target]
    >>> y = np.where(np.arange(150) % 10 == 0, species, None)
    >>> model = RegularizedTensorGMM(3, covariance_type="full", regularizer=Labels())
    >>> bool(np.mean(model.fit(iris.data, y).predict(iris.data) == species) > 0.9)
    True
    """

    requires_y = True

    def __call__(self, components: Array) -> Array:
        """Refuses, since there are no labels outside a fit."""
        raise TypeError("Labels reads y, so it works only as an estimator's regularizer.")

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        if context.labelled is None:
            raise ValueError(
                "Labels found no y. A regularizer that holds it needs requires_y=True."
            )
        topics, others = context.space.nonnegative, {}
        spread = spread_over_answers if topics else spread_over_points
        if (places := _confirmed(context)) is not None:
            target, members = context.components[places], None
            weight = np.bincount(context.labelled.codes, context.labelled.sample_weight)
            others = {
                name: context._plain.take(places)[name]
                for name in context._others
                if not context._plain.axes(name) == ()
            }
        else:
            target, weight, members = (spread_over_texts if context.space.of_words else spread)(
                context
            )
        corner = 1e-18 * np.var(np.r_[target, context.components], axis=0).sum() + 1e-300

        def value(A: Array) -> Array:
            own = section(A, np.s_[: len(target), :])
            if topics:
                return -anp.sum(target * anp.log(own + 1e-100))
            return anp.sqrt(anp.sum((own - target) ** 2) + corner)

        def match_cost(A: Array) -> Array:
            if topics:  # against the corpus, or a lone class would claim the broadest topic
                return (context.weights @ context.components - target) @ np.log(A + 1e-100).T
            return cdist(target, A, "sqeuclidean")

        return Penalty(
            value,
            match_cost=match_cost,
            component_names=[class_name(label) for label in context.labelled.classes],
            target=target,
            target_weight=weight,
            members=members,
            other_targets=others,
        )
