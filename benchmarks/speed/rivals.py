"""Each rival's whole curve of quality against time, at the best of its settings.

A rival yields its topics, and the seconds that it has spent, after more and more work. Neither
converting the counts to its format nor reading its topics out is timed.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..datasets import load_corpus
from ..isolation import isolated
from ..peers import Timed, bags_of_words, token_lists, tomotopy_counts
from ..protocol import coherence, held_out_nats, split
from ..report import Report, Row, timed

CORPORA = {"kos": 20, "ap": 20, "bbc_news": 5, "20newsgroups": 20}
SPLITS = range(3)
_TUNING_SPLIT = 100
_SWEEPS_APART = 2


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


class Rival(NamedTuple):
    curve: Callable[..., Iterator[Timed]]
    steps: Sequence[int]  # sweeps, rounds or passes
    trial_steps: int  # those at which its settings are compared
    grid: dict[str, Sequence[Any]]

    def settings(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, row, strict=True)) for row in product(*self.grid.values())]


_SWEEPS = (10, 20, 30, 40, 60, 80, 100, 140, 200, 300, 400, 500)
_ADDED = (0.05, 0.1, 0.2)
RIVALS = {
    "tomotopy": Rival(tomotopy_curve, _SWEEPS, 100, {"eta": _ADDED}),
    "topica": Rival(
        topica_curve, (10, 20, 40, 80, 160), 40, {"beta": _ADDED, "alpha_sum": (1.0, 4.0)}
    ),
    "scikit-learn NMF": Rival(nmf_curve, (5, 10, 20, 30, 60), 20, {"added": _ADDED}),
    "scikit-learn LDA": Rival(
        sklearn_curve, (1, 2, 4, 8), 2, {"topic_word_prior": (0.05, 0.2), "batch_size": (128, 512)}
    ),
    "gensim": Rival(gensim_curve, (2, 8), 2, {"eta": (0.05, 0.2), "chunksize": (256, 2000)}),
}


def measure_curve(
    data: Path, corpus: str, n_topics: int, seed: int, rival: str, steps: Any, settings: Any
) -> list[Row]:
    train, test = split(load_corpus(data, corpus).counts, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each fit is cut short on purpose
        points = list(RIVALS[rival].curve(train, n_topics, seed, steps, **settings))
    return [
        {"corpus": corpus, "library": rival, "split": seed, "steps": step}
        | {"seconds": f"{seconds:.3f}", "nats": f"{held_out_nats(topics, test):.4f}"}
        | {"coherence": f"{coherence(topics, train):.4f}"}
        for step, (topics, seconds) in zip(steps, points, strict=True)
    ]


def best_settings(data: Path, corpus: str, name: str) -> dict[str, Any]:
    rival = RIVALS[name]
    trial = partial(measure_curve, data, corpus, CORPORA[corpus], _TUNING_SPLIT, name)
    return max(rival.settings(), key=lambda s: float(trial([rival.trial_steps], s)[0]["nats"]))


def run(report: Report) -> None:
    chosen, points = [], []
    for corpus, n_topics in CORPORA.items():
        chosen.append({"corpus": corpus})
        for name, rival in RIVALS.items():
            settings = isolated(best_settings, report.data, corpus, name)
            chosen[-1][name] = ", ".join(f"{key}={value}" for key, value in settings.items())
            for seed in SPLITS:
                case = report.data, corpus, n_topics, seed, name, rival.steps, settings
                points += isolated(measure_curve, *case)
        report.table("rival_settings", chosen)
        report.table("rival_curves", points)
