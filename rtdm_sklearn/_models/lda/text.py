"""A vectorizer and a topic model that share their vocabulary."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._data.reading import vectorize
from ..._data.tables import check_aligned
from ..._linalg.arrays import Array
from ..._protocol.penalty import for_text, requires_y
from ..._unwrap import names_out, peeled
from .estimator import RegularizedTensorLDA


def _terms(vectorizer: Any, names: Array, vocabulary: frozenset[str], phrase: str) -> list[str]:
    """The terms that stand for a word or phrase: of those in the vocabulary, the longest."""
    if phrase in vocabulary:
        return [phrase]
    if hasattr(vectorizer, "build_analyzer"):
        reader = copy.copy(vectorizer)
        reader.input = "content"  # a seed is never a file's name
        found = reader.build_analyzer()(phrase)
    elif hasattr(vectorizer, "steps") or hasattr(vectorizer, "transformer_list"):
        found = names[vectorizer.transform([phrase]).nonzero()[1]]
    else:
        return []
    known = [str(term) for term in dict.fromkeys(found) if term in vocabulary]
    longest = max((term.count(" ") for term in known), default=0)
    return [term for term in known if term.count(" ") == longest]


def analyzer(vectorizer: Any, names: Array) -> Callable[[str], list[str]]:
    return partial(_terms, peeled(vectorizer), names, frozenset(names))


class TextTopicModel(TransformerMixin, BaseEstimator):
    """Topics from raw texts, with the vocabulary handed to the model's regularizer.

    A ``Pipeline`` passes no names on from a ``CountVectorizer``, whose columns change with each
    fold of a search. This estimator does, so seeds and priors can be given as words. Seeds also go
    through the vectorizer's analyzer, so case, stems and phrases are read as in the texts.

    Parameters
    ----------
    vectorizer : transformer
        Turns texts into counts and has ``get_feature_names_out``, like ``CountVectorizer``.
    model : RegularizedTensorLDA
        The topic model. Its ``feature_names`` are replaced by the vocabulary.

    Attributes
    ----------
    vectorizer_ : transformer
        The fitted clone of ``vectorizer``.
    model_ : RegularizedTensorLDA
        The fitted clone of ``model``.
    components_ : ndarray of shape (n_components, n_words)
        The topics of ``model_``.
    classes_ : ndarray
        Its classes, if it has any.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from rtdm_sklearn import RegularizedTensorLDA, TextTopicModel
    >>> from rtdm_sklearn.regularizers import SeedWords
    >>> texts = ["goal team match goal", "vote law party vote", "team match win", "law party tax"]
    >>> seeds = SeedWords({"sport": ["goal"], "politics": ["vote"]})
    >>> topics = RegularizedTensorLDA(2, regularizer=seeds)
    >>> model = TextTopicModel(CountVectorizer(), topics).fit(texts * 5)
    >>> names = model.get_feature_names_out()
    >>> names[model.transform(["a tax law", "the team"]).argmax(axis=1)].tolist()
    ['politics', 'sport']
    """

    def __init__(self, vectorizer: Any, model: RegularizedTensorLDA) -> None:
        self.vectorizer = vectorizer
        self.model = model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def get_metadata_routing(self) -> Any:
        """This estimator's requests for ``sample_weight``; where it has made none, its model's."""
        request, inner = super().get_metadata_routing(), get_routing_for_object(self.model)
        for method in ("fit", "score"):
            if getattr(request, method).requests.get("sample_weight") is None:
                alias = getattr(inner, method).requests.get("sample_weight")
                getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request

    def _fit(self, texts: Any, y: Any, sample_weight: ArrayLike | None) -> Any:
        if not hasattr(self.vectorizer, "get_feature_names_out"):
            raise TypeError(
                "vectorizer must have get_feature_names_out, as CountVectorizer does; got "
                f"{self.vectorizer!r}."
            )
        if not isinstance(self.model, RegularizedTensorLDA):
            raise TypeError(f"model must be a RegularizedTensorLDA; got {self.model!r}.")
        labels = y if requires_y(self.model.regularizer) else None
        check_aligned(texts, y=labels, sample_weight=sample_weight)
        vectorizer = clone(self.vectorizer)
        # A frozen vectorizer has no fit_transform.
        counts = vectorize(getattr(vectorizer, "fit_transform", vectorizer.transform), texts)
        model, names = clone(self.model), names_out([vectorizer])
        if names is None:
            raise TypeError(
                f"No step of the vectorizer names its columns: {vectorizer!r}. Use one that does, "
                "as CountVectorizer, or put the model in a plain Pipeline."
            )
        regularizer = for_text(model.regularizer, analyzer(vectorizer, names))
        model.set_params(feature_names=names, regularizer=regularizer)
        model.set_output(transform="default").fit(counts, y, sample_weight)
        self.__dict__.update(vectorizer_=vectorizer, model_=model)
        return counts

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> TextTopicModel:
        """Learn the vocabulary and the topics.

        Parameters
        ----------
        X : iterable of str
            The documents.
        y : array-like of shape (n_samples,), optional
            Their classes, for `~rtdm_sklearn.regularizers.Labels`. Otherwise it is ignored.
        sample_weight : array-like of shape (n_samples,), optional
            The documents' weights in the topic model.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """`fit`, then `transform`, reading the texts once."""
        counts = self._fit(X, y, sample_weight)
        return self.model_.transform(counts)

    def _counts(self, texts: Any) -> Any:
        check_is_fitted(self)
        return vectorize(self.vectorizer_.transform, texts)

    @property
    def components_(self) -> Array:
        return self.model_.components_

    def transform(self, X: Any) -> Any:
        """Each text's topic shares; see `RegularizedTensorLDA.transform`."""
        counts = self._counts(X)
        return self.model_.transform(counts)

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    @available_if(lambda self: hasattr(getattr(self, "model_", self.model), "predict"))
    def predict(self, X: Any) -> Array:
        """Each text's class; see `RegularizedTensorLDA.predict`."""
        counts = self._counts(X)
        return self.model_.predict(counts)

    def score_samples(self, X: Any) -> Array:
        """Each text's log-likelihood; see `RegularizedTensorLDA.score_samples`."""
        counts = self._counts(X)
        return self.model_.score_samples(counts)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Mean log-likelihood. Do not use it to tune the vectorizer: fewer words score higher."""
        counts = self._counts(X)
        return self.model_.score(counts, sample_weight=sample_weight)

    def perplexity(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Perplexity per token; see `RegularizedTensorLDA.perplexity`."""
        counts = self._counts(X)
        return self.model_.perplexity(counts, sample_weight)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The topics' names. ``input_features`` is ignored."""
        check_is_fitted(self)
        return self.model_.get_feature_names_out()
