"""Each method's fit of one draw, and what is measured of it."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi

from rtdm_sklearn import RegularizedTensorLDA, TextTopicModel
from rtdm_sklearn.inspection import top_words
from rtdm_sklearn.regularizers import Descriptions

from ..protocol import coherence, held_out_nats
from ..report import timed
from .texts import Draw, Setting, class_names, draw, vectorizer

Scores = dict[str, float]


def _of_words(lists: list[list[str]], drawn: Draw) -> Scores:
    """NPMI over all the texts of the pool; and the share of the words that are distinct."""
    words = sorted({word for own in lists for word in own})
    counts = vectorizer().set_params(vocabulary=words).transform(drawn.pool)
    topics = np.array([np.isin(words, own) for own in lists], float)
    distinct = len(words) / sum(map(len, lists))
    return {"coherence": coherence(topics, sp.csr_array(counts)), "distinct": distinct}


def _model(drawn: Draw, encoder: Any, **options: Any) -> TextTopicModel:
    topics = RegularizedTensorLDA(len(set(drawn.labels)), **options)
    return TextTopicModel(vectorizer(), topics, encoder=encoder)


def ours(drawn: Draw, encoder: Any) -> Scores:
    _model(drawn, encoder).fit(drawn.texts)  # so that the timed fit finds every vector cached
    model = _model(drawn, encoder)
    shares, seconds = timed(lambda: model.fit_transform(drawn.texts))
    new = sp.csr_array(model.vectorizer_.transform(drawn.new_texts), dtype=float)
    lists = top_words(model)["word"].reshape(-1, 10).tolist()
    return _of_words(lists, drawn) | {
        "nmi": nmi(drawn.labels, shares.argmax(axis=1)),
        "new": nmi(drawn.new_labels, model.transform(drawn.new_texts).argmax(axis=1)),
        "nats": held_out_nats(model.components_, new),
        "seconds": seconds,
    }


def shuffled(drawn: Draw) -> Scores:
    keys = list(drawn.vectors)
    order = np.random.default_rng(0).permutation(len(keys))
    wrong = {key: drawn.vectors[keys[place]] for key, place in zip(keys, order, strict=True)}
    return ours(drawn, lambda texts: [wrong[text] for text in texts])


def k_means(drawn: Draw) -> Scores:
    search = KMeans(len(set(drawn.labels)), n_init=10, random_state=0)
    found, seconds = timed(lambda: search.fit_predict(drawn.encode(drawn.texts)))
    return {"nmi": nmi(drawn.labels, found), "seconds": seconds}


def bertopic(drawn: Draw, with_k_means: bool) -> Scores:
    from bertopic import BERTopic
    from umap import UMAP

    # BERTopic's own UMAP, with a seed. Its vectorizer sees a topic as one text, so max_df must go.
    model = BERTopic(
        umap_model=UMAP(15, 5, metric="cosine", min_dist=0.0, random_state=0, n_jobs=1),
        hdbscan_model=KMeans(len(set(drawn.labels)), n_init=10, random_state=0)
        if with_k_means
        else None,
        vectorizer_model=vectorizer().set_params(max_df=1.0),
    )
    found, seconds = timed(lambda: model.fit_transform(drawn.texts, drawn.encode(drawn.texts))[0])
    lists = [[word for word, _ in own if word] for k, own in model.get_topics().items() if k >= 0]
    words = _of_words(lists, drawn) if lists else {}
    return words | {"nmi": nmi(drawn.labels, found), "seconds": seconds}


def described(drawn: Draw) -> Scores:
    """Accuracy from the classes' names alone."""
    classes, truth = np.unique(drawn.labels, return_inverse=True)
    names = class_names(classes)
    model = _model(drawn, drawn.encode, regularizer=Descriptions(names))
    nearest = np.argmax(drawn.encode(drawn.texts) @ drawn.encode(names).T, axis=1)
    found = model.fit_transform(drawn.texts).argmax(axis=1)
    return {"ours": np.mean(found == truth), "cosine": np.mean(nearest == truth)}


@cache
def warm_up(data: Path) -> None:
    """Compile our kernels and UMAP's, once in each process."""
    drawn = draw(data, Setting("stackoverflow", "whole", 300), 100)
    ours(drawn, drawn.encode)
    bertopic(drawn, with_k_means=False)
