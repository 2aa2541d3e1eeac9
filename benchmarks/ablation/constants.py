"""Lists the package's tuned constants: those under a comment that begins with "Tuned"."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import rtdm_sklearn


def tuned_constants(
    package: Path = Path(rtdm_sklearn.__file__).parent,
) -> Iterator[tuple[str, str]]:
    """Each constant's module, relative to the package, and its name."""
    for path in sorted(package.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        parts = path.relative_to(package).with_suffix("").parts
        module, lines = ".".join(parts).removesuffix(".__init__"), source.splitlines()
        for statement in ast.parse(source).body:
            if not isinstance(statement, ast.Assign):
                continue
            paragraph = "\n".join(lines[: statement.lineno]).rpartition("\n\n")[2]
            origins = re.findall(r"^# (Derived|Tuned|Fixed)", paragraph, re.MULTILINE)
            if origins[-1:] == ["Tuned"]:
                names = (n.id for n in ast.walk(statement.targets[0]) if isinstance(n, ast.Name))
                yield from ((module, name) for name in names)
