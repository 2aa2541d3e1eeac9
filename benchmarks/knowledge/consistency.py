"""Correct seeds on planted topics: they must cost nothing, at any size."""

from __future__ import annotations

import numpy as np

from rtdm_sklearn import RegularizedTensorLDA
from rtdm_sklearn.regularizers import SeedWords

from ..planted import draw_counts, draw_topics, matching

_SHARES = np.array([0.1, 0.6, 0.3])


def trial(seed: int, size: int, topic: int, **settings: object) -> tuple[float, float]:
    """The topic's L1 error, without and with its three most distinctive words as seeds."""
    truth = draw_topics(seed, len(_SHARES), 60)
    X = draw_counts(seed, truth, size, prior=_SHARES)
    words = np.argsort(-truth[topic] * np.log(truth[topic] / (_SHARES @ truth) + 1e-300))[:3]
    model = RegularizedTensorLDA(len(truth), **settings)
    plain = model.fit(X).components_
    seeded = model.set_params(regularizer=SeedWords([words])).fit(X).components_
    own = plain[matching(truth, plain, "cityblock")[topic]]
    return np.abs(own - truth[topic]).sum(), np.abs(seeded[0] - truth[topic]).sum()
