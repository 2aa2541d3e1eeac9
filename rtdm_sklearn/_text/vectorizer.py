"""`TextVectorizer`, the default vectorizer of `TextTopicModel`."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.arguments import check_count, check_real
from .._data.reading import vectorize
from .._linalg.arrays import Array
from ..exceptions import DataWarning
from . import tokens
from .cleaning import cleaned
from .languages import FunctionWords, function_words, language_of
from .usage import sample_by_hash

# Fixed: the sample from which languages are detected, as (texts, characters read from each).
_SAMPLE = (1000, 2000)
# Tuned on stackoverflow and banking77: min_df="auto" is 2 only if the vocabulary then keeps enough
# tokens. Either of these is enough: (fraction of all tokens, mean tokens per text).
_MIN_TOKENS_KEPT = (2 / 3, 10)


def listed_words(given: Any, name: str) -> list[str]:
    if given is None:
        return []
    found = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if isinstance(given, str) or not all(isinstance(w, str) and w.strip() for w in found):
        raise ValueError(
            f'{name} must be a list of words or phrases, as in ["top up"]; got {given!r}.'
        )
    return [*map(str, found)]


class _Analyzer:
    """Turns a cleaned text into terms: tokenises it, drops unwanted words, and forms n-grams."""

    def __init__(self, owner: TextVectorizer, segment: bool, known: FunctionWords) -> None:
        self._lowercase, self._ngram_range = owner.lowercase, owner.ngram_range
        self._split: tokens.Tokenizer = partial(tokens.words, segment=segment)
        if owner.tokenizer is not None or owner.token_pattern is not None:
            pattern = CountVectorizer(tokenizer=owner.tokenizer, token_pattern=owner.token_pattern)
            self._split = pattern.build_tokenizer()
        self.kept, self.dropped = (
            {self.as_term(word) for word in listed_words(getattr(owner, name), name)}
            for name in ("keep_words", "drop_words")
        )
        if both := sorted(self.kept & self.dropped):
            raise ValueError(
                f"{both} are in drop_words, but also in keep_words. Take them out of one or the "
                "other."
            )
        named = self.kept | self.dropped
        self._phrases = tokens.phrase_finder(w for w in named if self._split(w) != [w])
        self.known = known
        self._unwanted = {
            code: {"", *own, *self.dropped} - self.kept for code, own in known.items()
        }

    def as_term(self, word: str) -> str:
        return tokens.as_phrase(self.cased(cleaned(word)))

    def cased(self, text: str) -> str:
        return text.lower() if self._lowercase else text

    def parts(self, text: str) -> list[str]:
        """Split a cleaned text at the phrases to keep or drop, which get the odd indices."""
        return self._phrases.split(self.cased(text)) if self._phrases else [self.cased(text)]

    def tokens(self, text: str) -> list[str]:
        if self._phrases is None:
            return self._split(self.cased(text))
        parts = enumerate(self.parts(text))
        return [
            t
            for i, part in parts
            for t in ([tokens.as_phrase(part)] if i % 2 else self._split(part))
        ]

    def language(self, found: list[str]) -> str:
        return language_of(found if self._lowercase else [*map(str.lower, found)], self.known)

    def terms(self, text: str) -> list[str]:
        found = self.tokens(text)
        unwanted = self._unwanted[self.language(found)]
        if not self._lowercase:
            unwanted = {t for t in found if t in unwanted or t.lower() in unwanted} - self.kept
        found = list(filterfalse(unwanted.__contains__, found))
        shortest, longest = self._ngram_range
        if longest == 1:
            return found
        runs = (
            (n, start) for n in range(shortest, longest + 1) for start in range(len(found) - n + 1)
        )
        return [" ".join(found[start : start + n]) for n, start in runs]


def _as_text_count(value: Any, name: str, n_texts: int) -> float:
    """``min_df`` or ``max_df`` as a number of texts. A float is a fraction of ``n_texts``."""
    if isinstance(value, Integral):
        return check_count(value, name, 0)
    if check_real(value, name) > 1:
        raise ValueError(f"{name} must be a count of texts, or a share from 0 to 1; got {value!r}.")
    return value * n_texts


class TextVectorizer(TransformerMixin, BaseEstimator):
    """Convert raw texts to word counts, with stop lists that leave content words in.

    It removes HTML and normalises Unicode. It then drops links, numbers, single letters, rare
    words, and the function words (articles, pronouns and the like) of each text's own language.
    This is the default vectorizer of `TextTopicModel`. :doc:`/texts` describes each step.

    Parameters
    ----------
    keep_words, drop_words : list of str, optional
        Words or phrases that are always kept, or always dropped. A kept phrase is one term.
    stop_words : "auto", "english", list of str or None, default="auto"
        "auto" drops the function words of each text's language. Any other value gives the words
        to drop from all texts instead, as in ``CountVectorizer``.
    min_df : "auto", int or float, default="auto"
        The minimum number or fraction of distinct texts that must contain a word. "auto" is 2, or 1
        if 2 would keep both fewer than two thirds of the tokens and fewer than 10 tokens per text.
    max_df : int or float, default=1.0
        The maximum number or fraction of distinct texts that may contain a word.
    max_features : int or None, default=20000
        The maximum size of the vocabulary. The words that occur in the most texts are kept.
    segment : "auto" or bool, default="auto"
        Whether to split scripts that have no spaces into words, which needs the ``segmenter``
        extra. "auto" does so if that is installed. Thai, Lao, Tibetan, Burmese and Khmer need True.
    ngram_range, lowercase, token_pattern, tokenizer, binary, input, encoding, decode_error
        As in ``CountVectorizer``.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column, in sorted order.
    function_words_ : dict
        Maps the ISO 639-1 code of each detected language, the main one first, to a dict of its
        function words. Their values are the probability of that language in a text with that word.
    min_df_ : float
        The number of distinct texts that had to contain a word.
    too_common_ : list of str
        The words that ``max_df`` dropped.
    segment_ : bool
        Whether scripts without spaces are split into words.

    Examples
    --------
    >>> from rtdm_sklearn import TextVectorizer
    >>> texts = ["How do I <b>top up</b>?", "My top-up failed", "The card failed"]
    >>> TextVectorizer(keep_words=["top up"]).fit(texts).get_feature_names_out().tolist()
    ['failed', 'top up']
    """

    def __init__(
        self,
        *,
        keep_words: Iterable[str] | None = None,
        drop_words: Iterable[str] | None = None,
        stop_words: str | Iterable[str] | None = "auto",
        min_df: float | str = "auto",
        max_df: float = 1.0,
        max_features: int | None = 20_000,
        segment: bool | str = "auto",
        ngram_range: tuple[int, int] = (1, 1),
        lowercase: bool = True,
        token_pattern: str | None = None,
        tokenizer: Callable[[str], list[str]] | None = None,
        binary: bool = False,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
    ) -> None:
        self.keep_words = keep_words
        self.drop_words = drop_words
        self.stop_words = stop_words
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.segment = segment
        self.ngram_range = ngram_range
        self.lowercase = lowercase
        self.token_pattern = token_pattern
        self.tokenizer = tokenizer
        self.binary = binary
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _decoder(self) -> Callable[[Any], str]:
        """A function from one input (a string, bytes or a file) to its cleaned text."""
        options = {name: getattr(self, name) for name in ("input", "encoding", "decode_error")}
        decode = CountVectorizer(**options).decode
        return lambda text: cleaned(decode(text))

    def decode(self, text: Any) -> str:
        """One text as a string, without HTML markup and in Unicode normal form NFKC."""
        return self._decoder()(text)

    def _decoded(self, X: Any) -> list[str]:
        """All the texts of ``X``, as cleaned strings."""
        if isinstance(X, str | bytes):
            raise ValueError("X is a single string. Pass a list of texts, as in [X].")
        return vectorize(lambda texts: list(map(self._decoder(), texts)), X)

    def _analyzer(self) -> _Analyzer:
        check_is_fitted(self)
        return _Analyzer(self, self.segment_, self.function_words_)

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """A function from one text to its terms, before rare ones are dropped."""
        terms, decode = self._analyzer().terms, self._decoder()
        return lambda text: terms(decode(text))

    def _check_arguments(self) -> None:
        if self.segment not in ("auto", True, False):
            raise ValueError(f'segment must be "auto", True or False; got {self.segment!r}.')
        if self.max_features is not None:
            check_count(self.max_features, "max_features", 1)
        shortest, longest = self.ngram_range
        check_count(
            longest, "The end of ngram_range", check_count(shortest, "The start of ngram_range", 1)
        )

    def _resolve_segment(self, sample: Sequence[str]) -> bool:
        """Whether to split scripts without spaces into words, given ``segment`` and the texts."""
        joined, has_tokenizer = "".join(sample), self.tokenizer or self.token_pattern
        is_thai = len(tokens.THAI_AND_KIN.findall(joined)) > len(joined) / 4
        if is_thai and not (has_tokenizer or self.segment is True):
            raise ValueError(
                "These texts are in a script that has no spaces between words, such as Thai. "
                "Install the segmenter extra and pass TextVectorizer(segment=True), or pass "
                "TextVectorizer(tokenizer=your_segmenter)."
            )
        if self.segment != "auto":
            return bool(self.segment)
        # Segment only if the texts need it, or a saved model would require the extra needlessly.
        return bool(tokens.CHINESE_OR_JAPANESE.search(joined)) and tokens.has_segmenter()

    def _function_words(self, sample: Sequence[str], segment: bool) -> FunctionWords:
        given = self.stop_words
        if isinstance(given, str) and given == "auto":
            analyzer = _Analyzer(self, segment, {})
            return function_words([{*map(str.lower, analyzer.tokens(t))} - {""} for t in sample])
        given = ENGLISH_STOP_WORDS if isinstance(given, str) and given == "english" else given
        return {"all": dict.fromkeys(sorted(listed_words(given, "stop_words")), 1.0)}

    def _resolve_min_df(self, n_containing: Array, totals: Array, n_texts: int) -> float:
        if not (isinstance(self.min_df, str) and self.min_df == "auto"):
            return _as_text_count(self.min_df, "min_df", n_texts)
        enough = min(_MIN_TOKENS_KEPT[0] * totals.sum(), _MIN_TOKENS_KEPT[1] * n_texts)
        return 2 if totals[n_containing >= 2].sum() >= enough else 1

    def _counts(self, texts: Sequence[str], analyzer: _Analyzer) -> tuple[Any, Array]:
        """The count matrix of all terms, before rare or common ones are dropped, and the terms."""
        counter = CountVectorizer(analyzer=analyzer.terms)
        if not any(map(analyzer.terms, texts)):
            raise ValueError(
                "The texts hold no words but function words, numbers, links and drop_words. Check "
                "that X is the column of texts, or list the words that matter in keep_words."
                + _NO_SEGMENTER
                * bool(tokens.CHINESE_OR_JAPANESE.search("".join(texts)))
            )
        return counter.fit_transform(texts), counter.get_feature_names_out()

    def fit(self, X: Any, y: Any = None) -> TextVectorizer:
        """Learn the languages and the vocabulary of the texts ``X``."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`, reading the texts once."""
        self._check_arguments()
        # Duplicate texts count once, and the sample is chosen by hash, so row order has no effect.
        indices: dict[str, int] = {}
        rows = [indices.setdefault(text, len(indices)) for text in self._decoded(X)]
        texts = list(indices)
        if len(texts) < 2:
            raise ValueError(
                f"X holds {len(rows)} texts, of which {len(texts)} are distinct, and topics need "
                "texts that differ. Check that X is the column of texts."
            )
        sample = [text[: _SAMPLE[1]] for text in sample_by_hash(texts, _SAMPLE[0])]
        segment = self._resolve_segment(sample)
        analyzer = _Analyzer(self, segment, self._function_words(sample, segment))
        counts, terms = self._counts(texts, analyzer)

        n_containing = np.bincount(counts.indices, minlength=len(terms))
        totals = np.bincount(counts.indices, counts.data, len(terms))
        min_df = self._resolve_min_df(n_containing, totals, len(texts))
        is_named = np.array([term in analyzer.kept for term in terms])
        is_common = (n_containing > _as_text_count(self.max_df, "max_df", len(texts))) & ~is_named
        kept = np.flatnonzero((n_containing >= min_df) & ~is_common)
        kept = kept[np.argsort(-n_containing[kept], kind="stable")[: self.max_features]]
        kept = np.union1d(kept, np.flatnonzero(is_named))
        if not len(kept):
            raise ValueError(
                f"No word is in as many texts as min_df={self.min_df!r} asks, and in as few as "
                f"max_df={self.max_df!r} allows. Lower the first, or raise the second."
            )
        counts = counts[:, kept]
        self._warn_of_unsegmented(texts, counts, segment)
        self.vocabulary_ = {str(term): index for index, term in enumerate(terms[kept])}
        self.function_words_, self.segment_, self.min_df_ = analyzer.known, segment, min_df
        self.too_common_ = [*map(str, terms[is_common])]
        return self._format_counts(counts[rows])

    def _warn_of_unsegmented(self, texts: Sequence[str], counts: Any, segment: bool) -> None:
        empty = () if segment or self.tokenizer else np.flatnonzero(np.diff(counts.indptr) == 0)
        if n_unread := sum(
            bool(tokens.CHINESE_OR_JAPANESE.search(texts[int(row)])) for row in empty
        ):
            message = f"{n_unread} texts in Chinese or Japanese are left with no term."
            warnings.warn(message + _NO_SEGMENTER, DataWarning, stacklevel=3)

    def _format_counts(self, counts: Any) -> Any:
        counts = sp.csr_matrix(counts.sign() if self.binary else counts)
        counts.sort_indices()
        return counts

    def transform(self, X: Any) -> Any:
        """A sparse matrix of counts, with a row for each text and a column for each term."""
        counter = CountVectorizer(analyzer=self._analyzer().terms, vocabulary=self.vocabulary_)
        texts = self._decoded(X)
        counts = counter.transform(texts)
        self._warn_of_unsegmented(texts, counts, self.segment_)
        return self._format_counts(counts)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The terms, in the order of the columns. ``input_features`` is ignored."""
        check_is_fitted(self)
        return np.array(list(self.vocabulary_), dtype=object)

    def _drop_reasons(self, X: Any) -> Iterator[tuple[str, str]]:
        """Yield each token of the texts with the reason why it is dropped, or "" if it is kept."""
        analyzer, too_common = self._analyzer(), set(self.too_common_)
        for text in self._decoded(X):
            if not (self.tokenizer or self.token_pattern):
                for part in analyzer.parts(text)[::2]:
                    yield from tokens.skipped(part)
            terms, found = analyzer.terms(text), analyzer.tokens(text)
            for word in (Counter(filter(None, found)) - Counter(terms)).elements():
                yield word, "drop_words" if word in analyzer.dropped else "function word"
            for term in terms:
                is_kept = term in self.vocabulary_
                yield term, "" if is_kept else "max_df" if term in too_common else "rare"


_NO_SEGMENTER = (
    " Without a segmenter, words of one character and words in hiragana are not read. Install "
    "rtdm_sklearn[segmenter], and fit again."
)
