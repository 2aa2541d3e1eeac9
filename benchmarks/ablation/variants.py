"""The package with one thing changed: a heuristic switched off, or a tuned constant scaled."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any, NamedTuple
from unittest import mock

from .constants import tuned_constants

_PACKAGE = "rtdm_sklearn."


class Variant(NamedTuple):
    """``changes`` maps "module:name" to the value that replaces it."""

    title: str
    changes: dict[str, Any]

    def _places(self) -> Iterator[tuple[ModuleType, str, Any]]:
        """Each name to replace: in the module that defines it, and in those that import it."""
        for target, value in self.changes.items():
            title, _, name = target.partition(":")
            home = import_module(_PACKAGE + title)
            ours = [own for key, own in sys.modules.items() if key.startswith(_PACKAGE)]
            for module in [home] if name.startswith("_") else ours:
                if name in vars(module) and getattr(module, name) is getattr(home, name):
                    yield module, name, value

    def is_reached(self, names_used: set[str]) -> bool:
        """Whether a fit that used these names (see `names_used_by`) can notice the changes."""
        return any(f"{module.__name__}:{name}" in names_used for module, name, _ in self._places())

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for place in list(self._places()):
                stack.enter_context(mock.patch.object(*place))
            yield


def names_used_by(function: Callable[[], object]) -> set[str]:
    """As "module:name", the names on every line of the package that a call runs."""
    lines = set()

    def record(frame: FrameType, *_: object) -> Any:
        if not (module := frame.f_globals.get("__name__", "")).startswith(_PACKAGE):
            return None
        lines.add((module, frame.f_code.co_filename, frame.f_lineno or 0))
        return record

    sys.settrace(record)
    try:
        function()
    finally:
        sys.settrace(None)
    return {
        f"{module}:{name}"
        for module, path, number in lines
        for name in re.findall(r"\w+", linecache.getline(path, number))
    }


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(_scaled(each, factor) for each in value)
    return max(round(value * factor), 1) if isinstance(value, int) else value * factor


def scaled_constants() -> Iterator[Variant]:
    for module, name in tuned_constants():
        value = getattr(import_module(_PACKAGE + module), name)
        for word, factor in (("halved", 0.5), ("doubled", 2.0)):
            yield Variant(f"{module}:{name} {word}", {f"{module}:{name}": _scaled(value, factor)})
