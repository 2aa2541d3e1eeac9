"""Topic models: no prior, earlier models, seed words and labels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn.regularizers import Labels, SeedWords, Transfer

from ..datasets import load_corpus, load_texts, on_words
from ..knowledge.seed_lists import TASKS
from ..protocol import held_out_nats
from ..tables import few_labels
from .case import NATS, RAND, Case, both, convergence, named_by, weight_drift

_TOPICS = {"kos": 8, "ap": 8, "20newsgroups": 10, "bbc_news": 5, "cohen_all": 10}
_SHORT = ("stackoverflow", "banking77")
_TEST_ROWS = 500
# The earlier corpus, the new one, and the number of topics.
_PAIRS = {
    "near prior": ("cohen_betablockers", "cohen_calciumchannelblockers", 5),
    "distant prior": ("cohen_betablockers", "cohen_opioids", 5),
    "scrambled prior": ("bbc_news", "bbc_news", 5),
    "same source, bbc_news": ("bbc_news", "bbc_news", 5),
    "same source, 20newsgroups": ("20newsgroups", "20newsgroups", 8),
}
_corpus = cache(load_corpus)


@cache
def _counts(data: Path, name: str, fixed: bool) -> sp.csr_array:
    if name not in _SHORT:
        return _corpus(data, name).counts
    words = CountVectorizer(stop_words="english", min_df=3 if fixed else 1)
    return sp.csr_array(words.fit_transform(load_texts(data, name)), dtype=float)


def split_counts(
    data: Path, name: str, seed: int, size: int, min_df: int
) -> tuple[sp.csr_array, sp.csr_array]:
    """With ``min_df``, the training rows choose the vocabulary, as they do in a vectorizer."""
    counts = _counts(data, name, min_df == 0)
    rows = np.random.default_rng(seed).permutation(counts.shape[0])
    train, test = counts[rows[:size]], counts[rows[-_TEST_ROWS * (6 if name in _SHORT else 1) :]]
    kept = np.flatnonzero((train > 0).sum(axis=0) >= min_df)
    return train[:, kept], test[:, kept]


def _nats(models: list[LDA], test: sp.csr_array) -> list[float]:
    return [held_out_nats(model.components_, test) for model in models]


def plain(name: str, size: int, min_df: int, n_topics: int, data: Path, seed: int) -> list[float]:
    train, test = split_counts(data, name, seed, size, min_df)
    # The rival's smoothing is the best on the test rows.
    totals = train.sum(axis=0)[None]
    frequencies = max(held_out_nats(totals + added, test) for added in (0.01, 0.2, 0.5, 1, 2))
    return [*_nats(both(LDA(n_topics), train), test), frequencies]


@cache
def prior_and_rows(data: Path, task: str, seed: int) -> tuple[np.ndarray, sp.csr_array]:
    old_name, new_name, n_topics = _PAIRS[task]
    old, new = _corpus(data, old_name), _corpus(data, new_name)
    random = np.random.default_rng(seed)
    rows, earlier = random.permutation(new.counts.shape[0]), on_words(old, new.words)
    if old_name == new_name:
        others, rows = np.array_split(rows, 2)
        earlier = earlier[others]
    prior = LDA(n_topics).fit(earlier).components_
    if task == "scrambled prior":
        prior = prior[:, random.permutation(prior.shape[1])]
    return prior, new.counts[rows]


def transfer(task: str, size: int, data: Path, seed: int) -> list[float]:
    prior, rows = prior_and_rows(data, task, seed)
    train, test = rows[:size], rows[800:][:_TEST_ROWS]
    ours = np.array(_nats(both(LDA(len(prior), regularizer=Transfer(prior)), train), test))
    if task.startswith("same"):
        return [*ours, held_out_nats(prior, test)]
    return [*(ours - _nats(both(LDA(len(prior)), train), test)), 0.0]


def split_classes(data: Path, task: str, seed: int, size: int) -> tuple[np.ndarray, ...]:
    name, lists = TASKS[task]
    corpus = _corpus(data, name)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(corpus.labels, [*lists])))
    codes = np.array([list(lists).index(label) for label in corpus.labels[rows]])
    counts = corpus.counts[rows]
    return counts[:size], codes[:size], counts[-_TEST_ROWS:], codes[-_TEST_ROWS:]


def knowledge(task: str, size: int, per_class: int, data: Path, seed: int) -> list[float]:
    """Accuracy with labels, or with seeds if ``per_class`` is zero."""
    train, classes, test, truth = split_classes(data, task, seed, size)
    name, lists = TASKS[task]
    words, places = _corpus(data, name).words, np.arange(len(lists))
    if per_class:
        fits = both(LDA(len(lists), regularizer=Labels()), train, few_labels(classes, per_class))
        found = [fit.predict(test) for fit in fits]
    else:
        # A list that is in no training row is refused, so its class gets an unseeded topic.
        unused = np.array([np.isin(words, own) @ train.sum(axis=0) == 0 for own in lists.values()])
        seeds = SeedWords([own for own, no in zip(lists.values(), unused, strict=True) if not no])
        fits = both(LDA(len(lists), regularizer=seeds, feature_names=words), train)
        places = np.argsort(unused, kind="stable")
        found = [places[fit.transform(test).argmax(axis=1)] for fit in fits]
    free = LDA(len(lists)).fit(train)
    names = named_by(classes, free.transform(train).argmax(axis=1), len(lists))
    return [np.mean(each == truth) for each in (*found, names[free.transform(test).argmax(axis=1)])]


def _drift(name: str, size: int, data: Path, seed: int) -> list[float]:
    return weight_drift(LDA(_TOPICS[name]), split_counts(data, name, seed, size, 2)[0])


def _plain_case(name: str, size: int, min_df: int, n_topics: int) -> Case:
    words = f"min_df={min_df}" if min_df else "fixed words"
    trial = partial(plain, name, size, min_df, n_topics)
    title = f"topics: {name}, {size} rows, K={n_topics}, {words}"
    return Case(title, "nats a token", "word frequencies", trial, NATS, NATS)


def cases() -> Iterator[Case]:
    for (name, n_topics), size, min_df in product(_TOPICS.items(), (50, 200), (0, 1, 2, 5)):
        yield _plain_case(name, size, min_df, n_topics)
    for name, size, min_df in product(_SHORT, (50, 300, 2000), (0, 1, 2, 5)):
        if (size, min_df) != (50, 5):  # that can leave no word at all
            yield _plain_case(name, size, min_df, 10)
    for name, size in {"kos": 2900, "ap": 1700, "20newsgroups": 15_000}.items():
        yield _plain_case(name, size, 1, 20)
    for task, size in product(_PAIRS, (50, 200, 800)):
        title, trial = f"topics: {task}, {size} rows", partial(transfer, task, size)
        if task.startswith("same"):
            yield Case(title, "nats a token", "the prior alone", trial, NATS, 0.01)
        else:
            yield Case(title, "nats a token gained", "no prior", trial, np.inf, 0.01, 0.02)
    for task, size, per_class in product(TASKS, (50, 1000), (0, 3)):
        title = f"topics: {'labels' if per_class else 'seeds'}, {task}, {size} rows"
        trial = partial(knowledge, task, size, per_class)
        yield Case(title, "accuracy", "no knowledge", trial, RAND, 0.0)
    for name, size in (("bbc_news", 200), ("bbc_news", 1700), ("kos", 1000)):
        yield convergence(f"{name}, {size} rows", partial(_drift, name, size))
