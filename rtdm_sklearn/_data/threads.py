"""Threads for the compiled kernels, within whatever limit the user has set for BLAS."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def thread_limit() -> int:
    """Follows ``threadpool_limits``, joblib's workers and the usual environment variables."""
    return int(min((pool.num_threads for pool in _pools().lib_controllers), default=1))


def run_all(function: Callable[[Any], T], parts: Sequence[Any]) -> list[T]:
    """``function`` of each part, on a thread each."""
    if len(parts) <= 1:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(len(parts) - 1) as executor:
        futures: list[Future[T]] = []
        with suppress(RuntimeError):  # no thread starts once the main one has ended
            for part in parts[:-1]:
                futures.append(executor.submit(function, part))
        rest = [function(part) for part in parts[len(futures) :]]
        return [future.result() for future in futures] + rest


def in_order(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """``function`` of each item, a few at a time. Each has one thread, and no more."""
    size = thread_limit() if len(items) > 1 else 1
    for first in range(0, len(items), size):
        if len(group := items[first : first + size]) == 1:
            yield function(group[0])
            continue
        with _pools().limit(limits=1):
            results = run_all(function, group)
        yield from results
