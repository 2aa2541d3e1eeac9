"""The choice between numba's loops and numpy's."""

from __future__ import annotations

import os
import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from sklearn.exceptions import EfficiencyWarning

from ...._data.threads import thread_limit
from . import vectorized

# Fixed: the entries that repay a thread.
_ENTRIES_PER_THREAD = 20_000


@cache
def _compiled_kernels() -> ModuleType | None:
    try:
        # With its compiler switched off, numba cannot run the vector code at all.
        if not find_spec("numba") or import_module("numba").config.DISABLE_JIT:
            return None
        return import_module(".compiled", __package__)
    except Exception as error:  # a numba that does not suit this numpy can raise anything
        message = (
            f"numba failed to load ({type(error).__name__}: {error}), so topic models use slower "
            "numpy code. Reinstall numba, or set RTDM_SKLEARN_NUMBA=0."
        )
        warnings.warn(message, EfficiencyWarning, stacklevel=2)
        return None


def kernels() -> ModuleType:
    if os.environ.get("RTDM_SKLEARN_NUMBA") == "0":
        return vectorized
    return _compiled_kernels() or vectorized


def numba_is_running() -> bool:
    """Whether its start, which takes longer than most plain fits, has been paid for."""
    return f"{__package__}.compiled" in sys.modules and kernels() is not vectorized


def useful_threads(n_entries: int) -> int:
    if n_entries < 2 * _ENTRIES_PER_THREAD or kernels() is vectorized:
        return 1
    return min(thread_limit(), n_entries // _ENTRIES_PER_THREAD)
