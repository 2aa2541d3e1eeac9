"""The package with one thing changed: a heuristic switched off, or a tuned constant scaled."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

from .constants import tuned_constants

_PACKAGE = "rtdm_sklearn."


class Variant(NamedTuple):
    """``changes`` maps "module:name" or "module:Class.name" to the value that replaces it."""

    title: str
    changes: dict[str, Any]

    def is_reached(self, names_used: set[str]) -> bool:
        """Whether a fit that used these names (see `names_used_by`) can notice the changes."""
        for module, _, name in (target.partition(":") for target in self.changes):
            holders = [each.__name__ for each in _holders(module, name)] or [_PACKAGE + module]
            if any(f"{holder}:{name.split('.')[-1]}" in names_used for holder in holders):
                return True
        return False

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for target, value in self.changes.items():
                module, _, name = target.partition(":")
                for holder in _holders(module, name):
                    stack.enter_context(mock.patch.object(holder, name, value))
                if "." in name:
                    stack.enter_context(mock.patch(f"{_PACKAGE}{module}.{name}", value))
            yield


def _holders(module: str, name: str) -> list[Any]:
    """The module that defines the global ``name``, and those that import it from there."""
    if "." in name:
        return []
    value = getattr(import_module(_PACKAGE + module), name)
    if name.startswith("_"):
        return [sys.modules[_PACKAGE + module]]
    ours = [each for title, each in sys.modules.items() if title.startswith(_PACKAGE)]
    return [each for each in ours if vars(each).get(name) is value]


def names_used_by(function: Callable[[], object]) -> set[str]:
    """As "module:name", the package's functions that a call runs, and the names in them."""
    seen = {}

    def record(frame: FrameType, event: str, _: object) -> None:
        seen[frame.f_code] = frame.f_globals.get("__name__", "")

    sys.settrace(record)
    try:
        function()
    finally:
        sys.settrace(None)
    ours = [(code, module) for code, module in seen.items() if module.startswith(_PACKAGE)]
    return {f"{module}:{name}" for code, module in ours for name in (code.co_name, *code.co_names)}


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(_scaled(each, factor) for each in value)
    return max(round(value * factor), 1) if isinstance(value, int) else value * factor


def scaled_constants() -> Iterator[Variant]:
    for module, name in tuned_constants():
        value = getattr(import_module(_PACKAGE + module), name)
        for word, factor in (("halved", 0.5), ("doubled", 2.0)):
            yield Variant(f"{module}:{name} {word}", {f"{module}:{name}": _scaled(value, factor)})
