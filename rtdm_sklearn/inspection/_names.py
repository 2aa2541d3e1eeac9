"""What a reader is told: the components' names, and the nouns of each kind of model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from .._models.gaussian.estimator import RegularizedTensorGMM
from .._models.latent_class.estimator import RegularizedTensorLatentClass
from .._models.lda.estimator import RegularizedTensorLDA

# Fixed, as documented: the words of a name, and the most that it may take to differ from another.
_NAME_WORDS = (3, 5)


class Nouns(NamedTuple):
    one: str
    many: str
    row: str

    @property
    def key(self) -> str:
        """The column of a table that numbers the components."""
        return self.one if self.one in ("cluster", "class") else "topic"


def nouns_of(estimator: Any) -> Nouns:
    if isinstance(estimator, RegularizedTensorLDA):
        return Nouns("topic", "topics", "document")
    if isinstance(estimator, RegularizedTensorGMM):
        return Nouns("cluster", "clusters", "row")
    if isinstance(estimator, RegularizedTensorLatentClass):
        return Nouns("class", "classes", "row")
    return Nouns("component", "components", "row")


def _unrepeated(terms: Iterable[Any]) -> Iterator[str]:
    """Without any term that shares a word with an earlier one, as "united" and "united states"."""
    seen: set[str] = set()
    for term in map(str, terms):
        if (parts := set(term.split())) and not parts & seen:
            seen |= parts
            yield term


def _candidates(plain: str, ranking: Iterable[Any]) -> Iterator[str]:
    fewest, most = _NAME_WORDS
    if words := list(islice(_unrepeated(ranking), most)):
        yield from (", ".join(words[:size]) for size in range(fewest, most + 1))
    yield plain
    yield from (f"{plain} ({number})" for number in count(2))


def distinct_names(
    given: Sequence[str | None], noun: str, rankings: Sequence[Iterable[Any]]
) -> list[str]:
    """Each component's given name; or its best words, if it has any; or its number."""
    names, taken = list[str](), set(given)
    for k, (name, ranking) in enumerate(zip(given, rankings, strict=True)):
        if not name or name in names:
            found = _candidates(f"{noun} {k}", ranking) if not name else _candidates(name, ())
            name = next(each for each in found if each not in taken)
        names.append(name)
        taken.add(name)
    return names
