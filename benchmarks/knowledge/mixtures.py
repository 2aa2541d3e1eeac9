"""Known means: held-out likelihood and agreement with the classes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from rtdm_sklearn import RegularizedTensorGMM
from rtdm_sklearn.regularizers import Transfer

from ..datasets import load_points
from ..planted import matching
from ..report import Row

_SIZES = (50, 100, 200, 500)
_ROWS_BEHIND_A_MEAN = 20


def trial(data: Path, name: str, n_known: int, seed: int, size: int) -> Row:
    X, y = load_points(data, name)
    random = np.random.default_rng(seed)
    test, train, earlier = np.split(random.permutation(len(y)), [2000, 2000 + _SIZES[-1]])
    train = X[train[:size]]
    digits = random.permutation(10)[:n_known]
    known = np.array([X[earlier[y[earlier] == d][:_ROWS_BEHIND_A_MEAN]].mean(0) for d in digits])

    spherical = {"n_components": 10, "covariance_type": "spherical", "random_state": seed}
    starts = KMeans(10, random_state=seed).fit(train).cluster_centers_
    starts[matching(known, starts)] = known
    started, pasted = (GaussianMixture(means_init=starts, **spherical).fit(train) for _ in range(2))
    pasted.means_[matching(known, pasted.means_)] = known
    ours = {"regularizer": Transfer(known), "random_state": seed}
    models = {
        "ours": RegularizedTensorGMM(10, **ours).fit(train),
        "started": started,
        "pasted": pasted,
        "Bayesian": BayesianGaussianMixture(**spherical).fit(train),
        "plain fit": RegularizedTensorGMM(10).fit(train),
        "ours, unrefined": RegularizedTensorGMM(10, refine_iter=0, **ours).fit(train),
    }
    nearest = adjusted_rand_score(y[test], pairwise_distances_argmin(X[test], known))
    return {
        method: (model.score(X[test]), adjusted_rand_score(y[test], model.predict(X[test])))
        for method, model in models.items()
    } | {"nearest known mean": (np.nan, nearest)}
