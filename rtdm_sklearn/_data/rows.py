"""The data as blocks of rows, which are read only by summing a function over the blocks.

Every statistic in the package is such a sum, so the same functions serve arrays in memory, memory
maps, summaries of streams and dask clusters.
"""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from .._linalg.arrays import Array

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Block:
    """Validated float64 rows, dense or CSR, with their sample weights and any side data."""

    values: Array
    weights: Array
    # Side data: named arrays with one entry for each row, such as the texts' embedding vectors.
    side: Mapping[str, Array] = field(default_factory=dict)

    def take(self, rows: Any) -> Block:
        side = {name: own[rows] for name, own in self.side.items()}
        return Block(self.values[rows], self.weights[rows], side)

    def with_weights(self, weights: Array) -> Block:
        return Block(self.values, weights, self.side)


def add(left: Any, right: Any) -> Any:
    """Add numbers, arrays, or tuples or dicts of them. None counts as zero; lists concatenate."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return {name: add(left.get(name), right.get(name)) for name in left | right}
    if not isinstance(left, tuple):
        return left + right
    parts = [add(a, b) for a, b in zip(left, right, strict=True)]
    return left._make(parts) if hasattr(left, "_make") else tuple(parts)


def _stateless(function: Callable[[Any], T], block: Any, _: None) -> tuple[T, None]:
    """Adapts a function of one block to `Rows.sweep`, which also passes a state."""
    return function(block), None


class CachedByBlock:
    """Caches a function of a block's values, until that array of values is garbage-collected."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function, self._cache = function, dict[int, tuple[Any, Array]]()

    def __call__(self, values: Array) -> Array:
        results = self._cache
        if (key := id(values)) not in results:
            results[key] = weakref.ref(values, partial(results.pop, key)), self._function(values)
        return results[key][1].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedByBlock, (self._function,)


class Rows(ABC):
    """A data set as a sequence of blocks, which may be in memory, on disk or on a cluster."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any]) -> Rows:
        """The same rows, with each block replaced by ``function(block)``."""

    @abstractmethod
    def sweep(self, function: Callable[[Any, Any], tuple[T, Any]], states: Any) -> tuple[T, Any]:
        """A sum over the blocks, with a state for each block that carries over between passes.

        ``function(block, state)`` gives a term of the sum and the block's next state. Pass None
        for ``states`` at first, and afterwards what the last call returned.
        """

    def threaded(self) -> Rows:
        """The same rows, with blocks processed on parallel threads where that is supported."""
        return self

    def sum(self, function: Callable[[Any], T]) -> T:
        """One pass: the sum of ``function(block)``, in a fixed order."""
        return self.sweep(partial(_stateless, function), None)[0]

    def count(self) -> int:
        """The number of rows."""
        return self.sum(lambda block: len(block.weights)) or 0

    def sum_and_take(self, function: Callable[[Block], T], rows: Array) -> tuple[T, list[Block]]:
        """In one pass, `sum` and the rows at the sorted positions ``rows``, block by block."""
        end = 0

        def visit(block: Block) -> tuple[T, list[Block]]:
            nonlocal end
            start, end = end, end + len(block.weights)
            return function(block), [block.take(rows[(rows >= start) & (rows < end)] - start)]

        return self.sum(visit)


class LocalRows(Rows):
    """Blocks in this process. With ``load``, each is built from its item on demand, not kept."""

    def __init__(
        self, items: Sequence[Any], load: Callable[[Any], Any] | None = None, mapper: Any = map
    ) -> None:
        self._items, self._load, self._mapper = items, load, mapper

    def threaded(self) -> Rows:
        return LocalRows(self._items, self._load, in_order)

    def map(self, function: Callable[[Any], Any]) -> Rows:
        load = self._load
        if load is None:
            return LocalRows(list(self._mapper(function, self._items)), None, self._mapper)
        return LocalRows(self._items, lambda item: function(load(item)), self._mapper)

    def sweep(self, function: Callable[[Any, Any], tuple[T, Any]], states: Any) -> tuple[T, Any]:
        def visit(index: int) -> tuple[T, Any]:
            item, state = self._items[index], states[index] if states else None
            return function(self._load(item) if self._load else item, state)

        total: Any = None
        next_states = []
        for term, state in self._mapper(visit, range(len(self._items))):
            total = add(total, term)
            next_states.append(state)
        return total, next_states


class JoinedRows(Rows):
    """``rows``, followed by one extra block."""

    def __init__(self, rows: Rows, block: Any) -> None:
        self._rows, self._block = rows, block

    def map(self, function: Callable[[Any], Any]) -> Rows:
        return JoinedRows(self._rows.map(function), function(self._block))

    def sweep(self, function: Callable[[Any, Any], tuple[T, Any]], states: Any) -> tuple[T, Any]:
        first, last = states or (None, None)
        total, first = self._rows.sweep(function, first)
        term, last = function(self._block, last)
        return add(total, term), (first, last)


@dataclass(frozen=True)
class DownweightedRows:
    """The rows whose weight was reduced, as outliers for example, and by how much.

    Adding the records of consecutive blocks offsets the row numbers, so they index the whole data.
    """

    n_rows: int = 0
    rows: Array = field(default_factory=lambda: np.empty(0, np.intp))
    kept: Array = field(default_factory=lambda: np.empty(0))  # fraction of each weight left
    lost_weight: float = 0.0

    @classmethod
    def of(cls, weights: Array, kept: Array) -> DownweightedRows:
        rows = np.flatnonzero((kept < 1) & (weights > 0))
        return cls(len(weights), rows, kept[rows], float(weights @ (1 - kept)))

    def __add__(self, later: DownweightedRows) -> DownweightedRows:
        return DownweightedRows(
            self.n_rows + later.n_rows,
            np.r_[self.rows, self.n_rows + later.rows],
            np.r_[self.kept, later.kept],
            self.lost_weight + later.lost_weight,
        )

    def as_attribute(self) -> dict[str, Array]:
        return {"rows": self.rows, "row_weights": self.kept}


def stack(*blocks: Block | None) -> Block:
    """Concatenate blocks, dropping rows of weight zero. At least one block must not be None."""
    parts = [block for block in blocks if block is not None]
    weights = np.concatenate([block.weights for block in parts])
    values = [block.values for block in parts]
    if any(sp.issparse(part) for part in values):
        joined = sp.vstack([sp.csr_array(part) for part in values], format="csr")
    else:
        joined = np.vstack(values)
    side = {name: np.concatenate([block.side[name] for block in parts]) for name in parts[0].side}
    return Block(joined, weights, side).take(np.flatnonzero(weights))


def _list_if_has_side_data(block: Block) -> list[Block] | None:
    return [block] if block.side else None


def block_with_side(rows: Rows) -> Block | None:
    """The block with `Block.side` arrays, or None. Data that have them are always one block."""
    return next(iter(rows.sum(_list_if_has_side_data) or ()), None)


@cache
def _threadpools() -> ThreadpoolController:
    return ThreadpoolController()


def thread_limit() -> int:
    """The threads allowed by ``threadpool_limits``, joblib or variables like OMP_NUM_THREADS."""
    return int(min((pool.num_threads for pool in _threadpools().lib_controllers), default=1))


def run_all(function: Callable[[Any], T], parts: Sequence[Any]) -> list[T]:
    """Apply ``function`` to all the parts in parallel, with one thread for each."""
    if len(parts) <= 1:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(len(parts) - 1) as executor:
        futures: list[Future[T]] = []
        with suppress(RuntimeError):  # threads cannot start during interpreter shutdown
            for part in parts[:-1]:
                futures.append(executor.submit(function, part))
        rest = [function(part) for part in parts[len(futures) :]]
        return [future.result() for future in futures] + rest


def in_order(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """A threaded ``map`` that keeps the order. Parallel calls get one BLAS thread each."""
    size = thread_limit() if len(items) > 1 else 1
    for first in range(0, len(items), size):
        if len(group := items[first : first + size]) == 1:
            yield function(group[0])
            continue
        with _threadpools().limit(limits=1):
            results = run_all(function, group)
        yield from results
