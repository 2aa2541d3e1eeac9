"""Measurements in a fresh process, so that one's memory and warm caches never serve another."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from .report import ignore_fit_warnings

T = TypeVar("T")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CORES = os.cpu_count() or 1


def isolated(
    function: Callable[..., T], *arguments: Any, threads: int = 1, numba: bool = True
) -> T:
    variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
    variables["RTDM_SKLEARN_NUMBA"] = str(int(numba))
    executor = ProcessPoolExecutor(1, get_context("spawn"), ignore_fit_warnings)
    with mock.patch.dict(os.environ, variables), executor:
        return executor.submit(function, *arguments).result()


def megabytes(field: str = "VmHWM") -> float:
    """This process's peak resident memory; with "VmRSS", its present. Needs Linux."""
    return (
        int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 976.5625
    )


def added_memory(function: Callable[[], T]) -> tuple[T, float]:
    """The result, and the most megabytes that the process gained meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    return function(), megabytes() - before
