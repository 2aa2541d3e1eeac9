"""The quick scoreboard's tasks for topic models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.metrics import normalized_mutual_info_score as nmi

from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, inspection
from rtdm_sklearn.regularizers import (
    Descriptions,
    DirichletSparsity,
    Labels,
    SeedWords,
    Transfer,
)

from ..datasets import load_corpus, load_labels, load_texts
from ..encoder import texts as encoded
from ..knowledge.seed_lists import TASKS, THEMES
from ..paper import sparsity, transfer
from ..planted import draw_counts, draw_topics, l1_error, l2_error
from ..protocol import held_out_nats
from ..scoreboard.topics import prior_and_rows, split_classes, split_counts
from ..tables import few_labels
from .problem import NATS, SHARE, Problem, Task

_corpus, _texts = cache(load_corpus), cache(load_texts)


def _plain(name: str, size: int, min_df: int, n_topics: int, data: Path, seed: int) -> Problem:
    train, test = split_counts(data, name, seed, size, min_df)
    return Problem(LDA(n_topics), (train,), lambda fit: held_out_nats(fit.components_, test))


def _sorted_stream(data: Path, seed: int) -> Problem:
    corpus = _corpus(data, "bbc_news")
    train, test = np.split(
        np.random.default_rng(seed).permutation(len(corpus.labels))[:1500], [1200]
    )
    X, test = corpus.counts[np.sort(train)], corpus.counts[test]
    return Problem(LDA(5), (X,), lambda fit: held_out_nats(fit.components_, test), 4)


def _planted(flaw: str, n_rows: int, data: Path, seed: int) -> Problem:
    """The score is minus the log of the error, so that a change is a share of the error."""
    truth = draw_topics(seed, 5, 300)
    X = draw_counts(seed, truth, n_rows)
    if flaw == "a burst":
        X[0, np.argmin(X.sum(axis=0))] += 500
    elif flaw == "a giant":
        X[0] = draw_counts(seed, draw_topics(seed + 1, 1, 300), 1, 20_000)
    return Problem(LDA(5), (X,), lambda fit: -np.log(l1_error(truth, fit.components_)))


def _alpha0(alpha0: float, data: Path, seed: int) -> Problem:
    truth = draw_topics(seed, 4, 100)
    X = draw_counts(seed, truth, 3000, 30, np.full(4, alpha0 / 4))
    return Problem(LDA(4, alpha0="auto"), (X,), lambda f: -np.log(l1_error(truth, f.components_)))


def _planted_size(size: int, data: Path, seed: int) -> Problem:
    X = draw_counts(seed, draw_topics(seed, size, 500), 60 * size)
    return Problem(LDA("auto"), (X,), lambda fit: -abs(np.log(fit.n_components_ / size)))


def _transfer(task: str, size: int, data: Path, seed: int) -> Problem:
    prior, rows = prior_and_rows(data, task, seed)
    model, test = LDA(len(prior), regularizer=Transfer(prior)), rows[800:1300]
    return Problem(model, (rows[:size],), lambda fit: held_out_nats(fit.components_, test))


def _short_transfer(name: str, size: int, data: Path, seed: int) -> Problem:
    rows, test = split_counts(data, name, seed, 4000 + size, 3)
    model = LDA(20, regularizer=Transfer(LDA(20).fit(rows[:4000]).components_))
    return Problem(model, (rows[4000:],), lambda fit: held_out_nats(fit.components_, test))


def _planted_transfer(data: Path, seed: int) -> Problem:
    truth, prior = transfer.planted_pair(seed)
    model, X = LDA(4, regularizer=Transfer(prior), n_pseudo=30), draw_counts(seed, truth, 100, 20)
    return Problem(model, (X,), lambda fit: -np.log(l2_error(truth, fit.components_)))


def _sparsity(data: Path, seed: int) -> Problem:
    truth, X = sparsity.small_problem(seed)
    model = LDA(4, regularizer=DirichletSparsity())
    return Problem(model, (X,), lambda fit: -np.log(l2_error(truth, fit.components_)))


def _knowledge(task: str, size: int, per_class: int, data: Path, seed: int) -> Problem:
    """Labels, or seed words if ``per_class`` is zero."""
    train, classes, test, truth = split_classes(data, task, seed, size)
    name, lists = TASKS[task]
    known = Labels() if per_class else SeedWords([*lists.values()])
    model = LDA(len(lists), regularizer=known, feature_names=_corpus(data, name).words)
    inputs = (train, few_labels(classes, per_class)) if per_class else (train,)
    return Problem(model, inputs, lambda fit: np.mean(fit.transform(test).argmax(axis=1) == truth))


def _rare_theme(place: int, data: Path, seed: int) -> Problem:
    corpus = _corpus(data, "20newsgroups")
    group, words = [*next(iter(THEMES.values())).items()][place]
    rows = np.random.default_rng(seed).permutation(len(corpus.labels))[:1500]
    model = LDA(10, regularizer=SeedWords([words]), feature_names=corpus.words)
    X, truth = corpus.counts[rows], corpus.labels[rows] == group
    return Problem(model, (X,), lambda fit: average_precision_score(truth, fit.transform(X)[:, 0]))


def _screening(name: str, data: Path, seed: int) -> Problem:
    corpus = _corpus(data, name)
    rows = np.random.default_rng(seed).permutation(len(corpus.labels))[:1000]
    X, y = corpus.counts[rows], np.unique(corpus.labels[rows], return_inverse=True)[1]
    model, inputs = LDA(2, regularizer=Labels()), (X, few_labels(y, 10))
    return Problem(model, inputs, lambda fit: roc_auc_score(y, fit.predict_proba(X)[:, 1]))


def _raw(name: str, size: int, is_chosen: bool, data: Path, seed: int) -> Problem:
    """NMI of the topics at the true K or, if K is chosen, of the themes."""
    texts, labels = _texts(data, name), load_labels(data, name)
    rows = np.random.default_rng(seed).permutation(len(texts))[:size]
    texts, labels = [texts[row][:1000] for row in rows], labels[rows]

    def score(fit: TextTopicModel) -> float:
        groups = inspection.themes(fit)["theme"] if is_chosen else np.arange(fit.n_components_)
        return nmi(labels, np.argmax(fit.transform(texts) @ np.eye(max(groups) + 1)[groups], 1))

    return Problem(
        TextTopicModel(None, LDA("auto" if is_chosen else len({*labels}))), (texts,), score
    )


def _encoder(setting: encoded.Setting, measure: str, data: Path, seed: int) -> Problem:
    drawn = encoded.draw(data, setting, seed)
    classes, truth = np.unique(drawn.labels, return_inverse=True)
    known = Descriptions(encoded.class_names(classes)) if measure == "descriptions" else None
    topics = LDA(len(classes), regularizer=known)

    def score(fit: TextTopicModel) -> float:
        if measure == "nats":
            return held_out_nats(fit.components_, 1.0 * fit.vectorizer_.transform(drawn.new_texts))
        found = fit.transform(drawn.texts).argmax(axis=1)
        return np.mean(found == truth) if known else nmi(truth, found)

    model = TextTopicModel(encoded.vectorizer(), topics, encoder=lambda texts: drawn.encode(texts))
    return Problem(model, (drawn.texts,), score)


def tasks() -> Iterator[Task]:
    for case in [
        ("kos", 50, 1, 8),
        ("kos", 200, 5, 8),
        ("kos", 2900, 1, 20),
        ("ap", 200, 0, 8),
        ("ap", 1700, 1, 20),
        ("bbc_news", 50, 2, 5),
        ("bbc_news", 1700, 1, 5),
        ("20newsgroups", 200, 2, 10),
        ("20newsgroups", 5000, 1, 20),
        ("cohen_all", 50, 5, 10),
        ("cohen_all", 200, 1, 10),
        ("stackoverflow", 50, 2, 10),
        ("stackoverflow", 300, 0, 10),
        ("stackoverflow", 2000, 5, 10),
        ("banking77", 300, 1, 10),
        ("banking77", 2000, 2, 10),
    ]:
        yield (task := Task("{}, {} rows, min_df={}".format(*case), partial(_plain, *case), NATS))
        if case[1] in (200, 2900, 5000):
            yield task.unrefined()
    yield Task("bbc_news, a sorted stream", _sorted_stream, NATS)
    for flaw, n_rows in [("clean", 200), ("clean", 5000), ("a burst", 500), ("a giant", 500)]:
        yield Task(f"planted topics, {flaw}, {n_rows} rows", partial(_planted, flaw, n_rows), SHARE)
    for alpha0 in (0.2, 5.0):
        yield Task(f"planted alpha0={alpha0}", partial(_alpha0, alpha0), SHARE)
    for size in (5, 15):
        yield Task(f"planted topics, K={size} chosen", partial(_planted_size, size), SHARE)
    for case in [
        ("near prior", 50),
        ("near prior", 800),
        ("distant prior", 200),
        ("scrambled prior", 50),
        ("same source, bbc_news", 200),
        ("same source, 20newsgroups", 50),
    ]:
        yield (task := Task("{}, {} rows".format(*case), partial(_transfer, *case), NATS))
        if case[0] in ("near prior", "distant prior"):
            yield task.unrefined()
    for case in [("banking77", 800), ("stackoverflow", 3000)]:
        yield Task("same source, {}, {} rows".format(*case), partial(_short_transfer, *case), NATS)
    for task in (
        Task("planted prior", _planted_transfer, SHARE),
        Task("sparsity", _sparsity, SHARE),
    ):
        yield from (task, task.unrefined())
    for name, size in [("newsgroups A", 50), ("newsgroups B", 1000), ("bbc_news", 100)]:
        for kind, per_class in (("seeds", 0), ("labels", 3)):
            draw = partial(_knowledge, name, size, per_class)
            yield Task(f"{kind}, {name}, {size} rows", draw, SHARE)
    for place in range(3):
        yield Task(f"seeds, rare theme {place}", partial(_rare_theme, place), SHARE)
    for name in ("cohen_betablockers", "cohen_calciumchannelblockers"):
        yield Task(f"screening, {name}", partial(_screening, name), SHARE)
    for name, size in [("bbc_news", 300), ("20newsgroups", 1000), ("stackoverflow", 300)]:
        for how, is_chosen in (("true K", False), ("K chosen", True)):
            yield Task(f"raw {name}, {how}", partial(_raw, name, size, is_chosen), SHARE)
    for setting in [
        encoded.Setting("stackoverflow", "whole", 300),
        encoded.Setting("bbc_news", "short", 300),
        encoded.Setting("20newsgroups", "short", 1000),
    ]:
        for measure in ("NMI", "nats", "descriptions"):
            draw, name = partial(_encoder, setting, measure), setting.corpus
            yield Task(f"encoder, {name}, {measure}", draw, NATS if measure == "nats" else SHARE)
