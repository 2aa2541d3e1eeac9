"""Each rival's whole curve of quality against time, at the best of its settings.

A rival yields its topics, and the seconds that it has spent, after more and more work. Neither
converting the counts to its format nor reading its topics out is timed.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..datasets import load_corpus
from ..peers import Timed, bags_of_words, token_lists, tomotopy_counts
from ..protocol import coherence, held_out_nats, split
from ..report import timed

CORPORA = {"kos": 20, "ap": 20, "bbc_news": 5, "20newsgroups": 20}
SPLITS = range(3)
_TUNING_SPLIT = 100
_SWEEPS_APART = 2
_LEAST_GAIN = 5e-4  # in nats a token, for which a setting moves


class Curve(NamedTuple):
    seconds: np.ndarray
    nats: np.ndarray
    coherence: np.ndarray

    def seconds_to(self, nats: float) -> float:
        """Infinite, if the curve never gets there."""
        best = np.maximum.accumulate(self.nats)
        return float(np.exp(np.interp(nats, best, np.log(self.seconds), right=np.inf)))


def tomotopy_curve(
    counts: sp.csr_array, n_topics: int, seed: int, steps: Sequence[int], **settings: Any
) -> Iterator[Timed]:
    """Gibbs sampling, with the topics averaged over the later half of the sweeps."""
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, seed=seed, **settings)
    for tokens in token_lists(counts):
        model.add_doc(tokens)
    sums, seconds = dict.fromkeys(steps, 0.0), 0.0
    for sweep in range(_SWEEPS_APART, max(steps) + 1, _SWEEPS_APART):
        seconds += timed(partial(model.train, _SWEEPS_APART, workers=1))[1]
        found = tomotopy_counts(model, counts.shape[1])
        for step in (step for step in steps if step / 2 < sweep <= step):
            sums[step] += found
        if sweep in steps:
            yield sums.pop(sweep), seconds


def topica_curve(
    counts: sp.csr_array, n_topics: int, seed: int, steps: Sequence[int], **settings: Any
) -> Iterator[Timed]:
    """Collapsed variational Bayes. It cannot go on from a fit, so each point is a new one."""
    import topica

    corpus = topica.Corpus.from_documents(token_lists(counts))
    for step in steps:
        model = topica.LDA(n_topics, sampler="cvb0", seed=seed, **settings)
        fit = partial(model.fit, corpus, iters=step, keep_theta_draws=False, progress=False)
        seconds = timed(fit)[1]
        topics = np.empty((n_topics, counts.shape[1]))
        topics[:, [int(word) for word in model.vocabulary]] = model.topic_word
        yield topics, seconds


def nmf_curve(
    counts: sp.csr_array, n_topics: int, seed: int, steps: Sequence[int], added: float
) -> Iterator[Timed]:
    """NMF under the Kullback-Leibler loss, with ``added`` counts for each word of a topic."""
    from sklearn.decomposition import non_negative_factorization

    W, H, seconds = None, None, 0.0
    settings = {"solver": "mu", "beta_loss": "kullback-leibler", "tol": 0, "random_state": seed}
    for more in np.diff([0, *steps]):
        start = {"init": "nndsvda" if W is None else "custom", "max_iter": more}
        fit = partial(non_negative_factorization, counts, W, H, n_topics, **start, **settings)
        (W, H, _), spent = timed(fit)
        seconds += spent
        yield W.sum(axis=0)[:, None] * H + added, seconds


def sklearn_curve(
    counts: sp.csr_array, n_topics: int, seed: int, steps: Sequence[int], **settings: Any
) -> Iterator[Timed]:
    """Online variational Bayes, a pass at a time. It rises sooner than the batch form."""
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        n_topics, total_samples=counts.shape[0], random_state=seed, **settings
    )
    seconds = 0.0
    for done in range(1, max(steps) + 1):
        seconds += timed(partial(model.partial_fit, counts))[1]
        if done in steps:
            yield model.components_.copy(), seconds


def gensim_curve(
    counts: sp.csr_array, n_topics: int, seed: int, steps: Sequence[int], **settings: Any
) -> Iterator[Timed]:
    """Online variational Bayes. A further call would count the rows twice, so each is a new fit."""
    from gensim.models import LdaModel

    corpus, words = bags_of_words(counts), {i: str(i) for i in range(counts.shape[1])}
    settings |= {"alpha": "auto", "eval_every": None, "random_state": seed}
    for step in steps:
        model, seconds = timed(partial(LdaModel, corpus, n_topics, words, passes=step, **settings))
        yield model.get_topics(), seconds


class Setting(NamedTuple):
    first: Any
    factor: int  # of one move, up or down
    largest: float = np.inf  # that the library takes


class Rival(NamedTuple):
    curve: Callable[..., Iterator[Timed]]
    steps: Sequence[int]  # sweeps, rounds or passes
    trial_steps: int  # those at which its settings are compared
    settings: dict[str, Setting]
    splits: Sequence[int] = SPLITS[:1]  # one is enough for those that are far behind


_SWEEPS = (10, 20, 30, 40, 60, 80, 100, 140, 200, 300, 400, 500)
_ROUNDS = (10, 20, 40, 80, 160)
_PRIOR, _BATCH = Setting(0.2, 2), Setting(256, 4)
RIVALS = {
    "tomotopy": Rival(tomotopy_curve, _SWEEPS, 100, {"eta": _PRIOR}, SPLITS),
    "topica": Rival(
        topica_curve, _ROUNDS, 40, {"beta": _PRIOR, "alpha_sum": Setting(1.0, 4)}, SPLITS
    ),
    "scikit-learn NMF": Rival(nmf_curve, (5, 10, 20, 30, 60), 20, {"added": Setting(0.1, 2)}),
    "scikit-learn LDA": Rival(
        sklearn_curve,
        (1, 2, 4, 8),
        2,
        {"topic_word_prior": Setting(0.2, 2, 1.0), "batch_size": _BATCH},
    ),
    "gensim": Rival(gensim_curve, (2, 8), 2, {"eta": _PRIOR, "chunksize": _BATCH}),
}


def measure_curve(
    data: Path, corpus: str, n_topics: int, seed: int, rival: str, steps: Any, settings: Any
) -> Curve:
    train, test = split(load_corpus(data, corpus).counts, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each fit is cut short on purpose
        points = list(RIVALS[rival].curve(train, n_topics, seed, steps, **settings))
    found = [(time, held_out_nats(A, test), coherence(A, train)) for A, time in points]
    return Curve(*np.transpose(found))


def best_settings(data: Path, corpus: str, name: str) -> dict[str, Any]:
    """Each setting in turn moves for as long as that helps, so that none ends at a grid's edge."""
    rival = RIVALS[name]
    trial = partial(measure_curve, data, corpus, CORPORA[corpus], _TUNING_SPLIT, name)
    best = {key: setting.first for key, setting in rival.settings.items()}
    record = trial([rival.trial_steps], best).nats[0]
    for key, (first, factor, largest) in rival.settings.items():
        for move in (factor, 1 / factor):
            while value := type(first)(min(best[key] * move, largest)):
                nats = trial([rival.trial_steps], best | {key: value}).nats[0]
                if not nats > record + _LEAST_GAIN:
                    break
                best[key], record = value, nats
            if best[key] != first:
                break
    return best
