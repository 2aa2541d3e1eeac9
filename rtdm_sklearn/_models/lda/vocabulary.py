"""The vectorizer of a text model that is given none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from ..._data.reading import vectorize

_HAN, _KATAKANA, _HIRAGANA = "\u3400-\u9fff", "\u30a1-\u30fa\u30fc", "\u3040-\u309f"
# Accents and vowel signs, which Python does not count as parts of a word.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
_SPACELESS = _HAN + _KATAKANA + _HIRAGANA
_LINK = r"(?:https?://|www\.)[!-~]+|[a-z0-9._+-]{1,64}@[a-z0-9-]+\.[a-z0-9.-]+"
_IN_WORD = f"[^\\W_{_SPACELESS}]"
_WORD = f"[^\\W\\d_{_SPACELESS}](?:{_IN_WORD}+|[{_MARKS}])+"
# Links, and whatever begins with a digit, match outside the group. They give the empty term,
# which is a stop word.
_SKIPPED = f"{_LINK}|\\d{_IN_WORD}*"
_SPACED = f"{_SKIPPED}|({_WORD})"
# Chinese and Japanese are read as overlapping pairs of characters, which needs a look ahead.
_PAIRED = f"{_SKIPPED}|(?=([{_HAN}]{{2}}|[{_KATAKANA}]{{2,}}|{_WORD}))(?:[{_HAN}]|\\1)"
_UNREADABLE = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]")
# What apostrophes leave behind, and function words that scikit-learn's list lacks.
_MORE_ENGLISH = (
    "aren couldn did didn does doesn doing don hadn hasn haven having isn just ll mr mrs ms said "
    "say says shall shouldn ve wasn weren won wouldn"
)
# Fixed: the texts, and the characters of each, that show the languages.
_SAMPLE = (1000, 2000)
# Tuned on translated manual pages and four English corpora: a language is there if its function
# words take this share of the tokens, apart from the commonest few, which may be names or jargon.
_LEAST_SHARE = 0.005
_CHANCE_WORDS = 4
# Tuned on the English corpora: a word must be in one more text for each so many tokens, up to 5.
_TOKENS_PER_TEXT = 20_000
# Fixed: a word of over half the texts names no topic, once there are this many; and the most words.
_MANY_TEXTS = 100
_MOST_WORDS = 20_000


def _function_words(seen: Counter[str]) -> set[str]:
    """Those of English, and of each language that explains much of the rest."""
    found, n_tokens = {*ENGLISH_STOP_WORDS, *_MORE_ENGLISH.split()}, seen.total()
    lists = [stopwordsiso.stopwords(code) for code in sorted(stopwordsiso.langs()) if code != "en"]
    while True:
        # Short Latin words are often abbreviations, so they show no language.
        shown = [
            sorted(seen[word] for word in seen.keys() & words - found if len(word.encode()) > 2)
            for words in lists
        ]
        tokens = [sum(counts[:-_CHANCE_WORDS]) for counts in shown]
        best = tokens.index(max(tokens))
        if tokens[best] <= _LEAST_SHARE * n_tokens:
            return found
        found |= lists[best]


def default_vectorizer(texts: Any) -> CountVectorizer:
    """Plain settings, chosen for these texts."""
    step, decode = len(texts) // _SAMPLE[0] + 1, CountVectorizer().decode
    whole: Sequence[str] = vectorize(lambda rows: [decode(text)[:] for text in rows], texts)[::step]
    sample = "\n".join(text[: _SAMPLE[1]] for text in whole).lower()
    if len(_UNREADABLE.findall(sample)) > len(sample) / 4:
        raise ValueError(
            "These texts are in a script that has no spaces between words, such as Thai. Pass a "
            "vectorizer that can split them, as in CountVectorizer(tokenizer=your_segmenter), or "
            'CountVectorizer(analyzer="char_wb", ngram_range=(3, 3)).'
        )
    pattern = _PAIRED if re.search(f"[{_SPACELESS}]", sample) else _SPACED
    terms = re.compile(pattern).findall
    seen = Counter(terms(sample))
    n_tokens = seen.total() * step * sum(map(len, whole)) / max(len(sample), 1)
    stop_words = {"", *(word for word in _function_words(seen) if terms(word.lower()) == [word])}
    return CountVectorizer(
        token_pattern=pattern,
        stop_words=sorted(stop_words | ({w for s in stop_words for w in terms(s)})),
        min_df=int(min(1 + n_tokens // _TOKENS_PER_TEXT, 5, max(len(texts) // 20, 1))),
        max_df=0.5 if len(texts) >= _MANY_TEXTS else 1.0,
        max_features=_MOST_WORDS,
    )
