"""A vectorizer and a topic model that share their vocabulary."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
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
from ..._progress import progress_bar, untracked
from ..._protocol.penalty import for_encoder, for_text, requires_y
from ..._unwrap import names_out, peeled
from ..._vectors.encoder import Memory, check_encoder, check_widths, key_of
from ..._vectors.rows import EncodedTexts, check_vectors
from .estimator import RegularizedTensorLDA
from .vocabulary import default_vectorizer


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


def _strings(vectorizer: Any, texts: Any) -> list[str]:
    """The texts as the vectorizer reads them, from bytes or files too."""
    return [str(text) for text in map(getattr(peeled(vectorizer), "decode", str), texts)]


def _has_classes(text_model: TextTopicModel) -> bool:
    return hasattr(getattr(text_model, "model_", text_model._model), "predict")


class TextTopicModel(TransformerMixin, BaseEstimator):
    """Topics from raw texts, with the vocabulary handed to the model's regularizer.

    A ``Pipeline`` passes no names on from a ``CountVectorizer``, whose columns change with each
    fold of a search. This estimator does, so seeds and priors can be given as words. Seeds also go
    through the vectorizer's analyzer, so case, stems and phrases are read as in the texts.

    Parameters
    ----------
    vectorizer : transformer, optional
        Turns texts into counts and has ``get_feature_names_out``. By default, a ``CountVectorizer``
        that suits the texts' number and language, and skips function words, links and numbers.
    model : RegularizedTensorLDA, optional
        The topic model. Its ``feature_names`` are replaced by the vocabulary. By default, it is
        ``RegularizedTensorLDA("auto")``.
    encoder : str, path, callable or object with ``encode``, optional
        Turns a list of texts into vectors, which act as a prior on the documents' shares and the
        topics' words. A name or folder is that of a sentence-transformers model, and needs the
        ``encoder`` extra. See :doc:`/encoder`.

    Attributes
    ----------
    vectorizer_ : transformer
        The fitted clone of ``vectorizer``.
    model_ : RegularizedTensorLDA
        The fitted clone of ``model``.
    components_ : ndarray of shape (n_components, n_words)
        The topics of ``model_``.
    n_components_ : int
        Their number.
    word_vectors_ : ndarray of shape (n_words, n_dimensions)
        The vocabulary's vectors, if there is an encoder.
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

    _given: Mapping[bytes, Array] = MappingProxyType({})  # the vectors that were passed to `fit`

    def __init__(
        self,
        vectorizer: Any = None,
        model: RegularizedTensorLDA | None = None,
        *,
        encoder: Any = None,
    ) -> None:
        self.vectorizer = vectorizer
        self.model = model
        self.encoder = encoder

    @property
    def _model(self) -> RegularizedTensorLDA:
        return RegularizedTensorLDA("auto") if self.model is None else self.model

    def set_params(self, **parameters: Any) -> TextTopicModel:
        """Set parameters. Those of the default model can be set too, as ``model__alpha0``."""
        if any(name.startswith("model__") for name in parameters):
            parameters = {"model": self._model} | parameters
        return super().set_params(**parameters)

    def __sklearn_clone__(self) -> TextTopicModel:
        """Clones share the encoder, and what it has encoded."""
        bare = copy.copy(self)
        bare.encoder = None
        other = BaseEstimator.__sklearn_clone__(bare)
        other.encoder, vars(other)["_memory"] = self.encoder, self._shared_memory()
        return other

    def _shared_memory(self) -> Memory:
        return self.__dict__.setdefault("_memory", Memory())

    def _encode(self, texts: list[str], given: Mapping[bytes, Array]) -> Array:
        check_encoder(self.encoder)
        track = progress_bar if self._model.verbose else untracked
        return self._shared_memory().encode(self.encoder, texts, given, track)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def get_metadata_routing(self) -> Any:
        """This estimator's requests for ``sample_weight``; where it has made none, its model's."""
        request, inner = super().get_metadata_routing(), get_routing_for_object(self._model)
        for method in ("fit", "score"):
            if getattr(request, method).requests.get("sample_weight") is None:
                alias = getattr(inner, method).requests.get("sample_weight")
                getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request

    def _fit(self, texts: Any, y: Any, sample_weight: ArrayLike | None, vectors: Any) -> Any:
        if not (self.vectorizer is None or hasattr(self.vectorizer, "get_feature_names_out")):
            raise TypeError(
                "vectorizer must have get_feature_names_out, as CountVectorizer does; got "
                f"{self.vectorizer!r}. To give only a model, write TextTopicModel(model=...)."
            )
        if not isinstance(self._model, RegularizedTensorLDA):
            raise TypeError(f"model must be a RegularizedTensorLDA; got {self.model!r}.")
        check_encoder(self.encoder)
        model, has_vectors = clone(self._model), self.encoder is not None or vectors is not None
        labels = y if requires_y(model.regularizer) else None
        check_aligned(texts, y=labels, sample_weight=sample_weight, vectors=vectors)
        if isinstance(texts, Iterator) and (has_vectors or self.vectorizer is None):
            texts = list(texts)  # they are read twice
        vectorizer = (
            default_vectorizer(texts) if self.vectorizer is None else clone(self.vectorizer)
        )
        # A frozen vectorizer has no fit_transform.
        rows = vectorize(getattr(vectorizer, "fit_transform", vectorizer.transform), texts)
        if (names := names_out([vectorizer])) is None:
            raise TypeError(
                f"No step of the vectorizer names its columns: {vectorizer!r}. Use one that does, "
                "as CountVectorizer, or put the model in a plain Pipeline."
            )
        regularizer = for_text(model.regularizer, analyzer(vectorizer, names))
        fitted: dict[str, Any] = {"vectorizer_": vectorizer, "model_": model}
        if self.encoder is not None:
            regularizer = for_encoder(regularizer, partial(self._encode, given={}))
            fitted["word_vectors_"] = self._encode(list(map(str, names)), {})
        if has_vectors:
            strings = _strings(vectorizer, texts)
            if vectors is not None:
                vectors = check_vectors(vectors, len(strings), "vectors", "text")
                fitted["_given"] = dict(zip(map(key_of, strings), vectors, strict=True))
            found = self._encode(strings, {}) if vectors is None else vectors
            rows = EncodedTexts(rows, found, fitted.get("word_vectors_"))
            check_widths(found, fitted.get("word_vectors_", found))
        model.set_params(feature_names=names, regularizer=regularizer)
        model.set_output(transform="default").fit(rows, y, sample_weight)
        for name in ("word_vectors_", "_given"):
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)
        return rows

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, *, vectors: Any = None
    ) -> TextTopicModel:
        """Learn the vocabulary and the topics.

        Parameters
        ----------
        X : iterable of str
            The documents.
        y : array-like of shape (n_samples,), optional
            Their classes, for `~rtdm_sklearn.regularizers.Labels`. Otherwise it is ignored.
        sample_weight : array-like of shape (n_samples,), optional
            The documents' weights in the topic model.
        vectors : array-like of shape (n_samples, n_dimensions), optional
            The documents' vectors, if you have them already. The model remembers them, so that
            later calls on the same texts need none. Any encoder is then used for words alone.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, y, sample_weight, vectors)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, *, vectors: Any = None
    ) -> Any:
        """`fit`, then `transform`, reading the texts once."""
        rows = self._fit(X, y, sample_weight, vectors)
        return self.model_.transform(rows)

    def _counts(self, texts: Any) -> Any:
        check_is_fitted(self)
        return vectorize(self.vectorizer_.transform, texts)

    def _rows(self, texts: Any, vectors: Any = None) -> Any:
        """The texts as ``model_`` takes them."""
        check_is_fitted(self)
        if not hasattr(self.model_, "mean_vector_"):
            if vectors is not None:
                raise ValueError("The model was fitted without vectors, and so cannot use any.")
            return self._counts(texts)
        check_aligned(texts, vectors=vectors)
        texts = list(texts) if isinstance(texts, Iterator) else texts
        counts, strings = self._counts(texts), _strings(self.vectorizer_, texts)
        if vectors is None:
            vectors = self._encode(strings, self._given)
        else:
            vectors = check_vectors(vectors, len(strings), "vectors", "text")
        return EncodedTexts(counts, vectors, getattr(self, "word_vectors_", None))

    @property
    def n_components_(self) -> int:
        return len(self.model_.components_)

    @property
    def components_(self) -> Array:
        return self.model_.components_

    def transform(self, X: Any, *, vectors: Any = None) -> Any:
        """Each text's topic shares. ``vectors`` are as in `fit`."""
        rows = self._rows(X, vectors)
        return self.model_.transform(rows)

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    @available_if(_has_classes)
    def predict(self, X: Any, *, vectors: Any = None) -> Array:
        """Each text's class; see `RegularizedTensorLDA.predict`."""
        rows = self._rows(X, vectors)
        return self.model_.predict(rows)

    @available_if(_has_classes)
    def predict_proba(self, X: Any, *, vectors: Any = None) -> Array:
        """Each text's probability of each of ``classes_``. It is good for ranking texts to read."""
        rows = self._rows(X, vectors)
        return self.model_.predict_proba(rows)

    def score_samples(self, X: Any) -> Array:
        """Each text's log-likelihood; see `RegularizedTensorLDA.score_samples`.

        It does not use the text's vector, which has seen the very words that are predicted.
        """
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
