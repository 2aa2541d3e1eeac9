"""Components that a few labelled rows name and guide."""

from __future__ import annotations

import autograd.numpy as anp
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from .._data.labels import Labelled, class_name
from .._linalg.arrays import Array, normalize
from .._linalg.autodiff import take_slices
from .._protocol.parameters import assign
from .._protocol.penalty import Context, Penalty
from .._vectors.rows import unit
from ._descriptions import anchor_penalty
from ._label_graph import spread_over_points
from ._naive_bayes import spread_over_answers, spread_over_texts
from ._seed_review import seed_influence

# Fixed: (factor, nats). The plain fit agrees with the labels only if their log-loss is below
# factor * its expected value + nats. A calibrated fit fails that about once in 300 times.
_LOG_LOSS_LIMIT = (2.0, 6.0)
# Fixed: to agree with the labels, the plain fit must also have this accuracy on the labelled rows.
_MIN_ACCURACY = 0.75


def _agreeing_components(context: Context, labelled: Labelled) -> Array | None:
    """Each class's component in the plain fit, or None if that fit disagrees with the labels.

    Label spreading assumes classes of equal size, and so inflates a rare one. If the plain fit has
    already found the classes, its estimate of their sizes is better.
    """
    X, weights, codes, classes, _ = labelled
    own, of_words = np.eye(len(classes))[:, codes] * weights, context.space.of_words
    # People label about as many rows of each class, whatever its size. So divide out the fitted
    # weights, and use the labels' own frequencies as the prior.
    likelihoods = context.transform(X) / (1 if of_words else context.weights) + 1e-30
    places = assign(-own @ normalize(likelihoods))[: len(classes)]
    frequencies = np.full(len(context.weights), own.sum() / len(classes))
    frequencies[places] = own.sum(axis=1)
    posteriors = normalize(likelihoods * frequencies)
    if weights @ (posteriors.argmax(axis=1) == places[codes]) < _MIN_ACCURACY * weights.sum():
        return None
    # Topic shares are not class probabilities, so a log-loss test does not apply. Test instead
    # whether the data identify the topics without help.
    if of_words:
        return places if seed_influence(context) < 0.5 else None
    log_loss = -weights @ np.log(posteriors[np.arange(len(codes)), places[codes]])
    expected = -weights @ np.sum(posteriors * np.log(posteriors), axis=1)
    return places if log_loss < _LOG_LOSS_LIMIT[0] * expected + _LOG_LOSS_LIMIT[1] else None


class Labels(BaseEstimator):
    """Give each class of ``y`` a component, from a few labelled rows.

    Pass ``fit(X, y)``, with -1, None or NaN for the rows whose class is unknown. Classes may be
    strings or numbers. If the unsupervised fit already agrees with the labels, it is kept, and its
    components are named after the classes. Otherwise the labels are extended to the other rows: by
    label spreading for a mixture, and by naive Bayes for topics and latent classes. Each class's
    component is then pulled towards the mean of its rows.

    The estimator gains ``classes_``, its first components are named by class, and ``predict``
    returns classes. Any further components are not constrained. The model keeps its labelled rows
    for ``partial_fit``, though `~rtdm_sklearn.save` leaves them out. More than 20,000 labelled rows
    are subsampled.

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
        """Raise TypeError, since there are no labels outside a fit."""
        raise TypeError("Labels reads y, so it works only as an estimator's regularizer.")

    def bind(self, context: Context) -> Penalty:
        """The penalty for one fit. The estimator calls this after the plain fit."""
        if context.labelled is None and context.is_partial:
            return Penalty(lambda A: 0.0 * anp.sum(A), auto_lam=0.0)  # no chunk has had a label yet
        if context.labelled is None:
            raise ValueError(
                "Labels found no y. A regularizer that wraps Labels must set requires_y=True."
            )
        names = [class_name(label) for label in context.labelled.classes]
        if "centres" in context.parameters and (block := context._block_with_side):
            _, weights, codes, _, rows = context.labelled
            own = np.eye(len(names))[:, codes] * weights
            return anchor_penalty(context, block, unit(own @ block.side["vectors"][rows]), names)
        topics, others = context.space.nonnegative, {}
        if (places := _agreeing_components(context, context.labelled)) is not None:
            plain, members = context.parameters.take(places), None
            target, weight = plain.components, context.n_samples * plain.weights
            others = {
                name: plain[name]
                for name in ("weights", "covariances")
                if name in plain and plain.axes(name)
            }
        else:
            spread = spread_over_answers if topics else spread_over_points
            target, weight, members = (spread_over_texts if context.space.of_words else spread)(
                context
            )
        # This keeps the Euclidean norm differentiable at zero, at any scale of the data.
        epsilon = 1e-18 * np.var(np.r_[target, context.components], axis=0).sum() + 1e-300

        def value(A: Array) -> Array:
            own = take_slices(A, np.s_[: len(target), :])
            if topics:
                return -anp.sum(target * anp.log(own + 1e-100))
            return anp.sqrt(anp.sum((own - target) ** 2) + epsilon)

        def match_cost(A: Array) -> Array:
            if topics:  # relative to the corpus, or a single class would match the broadest topic
                return (context.weights @ context.components - target) @ np.log(A + 1e-100).T
            return cdist(target, A, "sqeuclidean")

        return Penalty(
            value,
            match_cost=match_cost,
            component_names=names,
            target=target,
            target_weight=weight,
            members=members,
            other_targets=others,
        )
