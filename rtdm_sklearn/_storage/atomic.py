"""Writing a file so that a failure, or a kill, leaves the old one whole."""

from __future__ import annotations

import os
import secrets
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO


def _replace(target: Path, name: str, write: Callable[[IO[bytes]], object]) -> bool:
    """Write beside ``target``, then rename. False if another save of it swept the file away."""
    partial = target.with_name(name)
    file = partial.open("xb")
    try:
        with file:
            if target.exists():
                shutil.copymode(target, partial)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except FileNotFoundError:
        return False
    finally:
        partial.unlink(missing_ok=True)
    return True


def write_whole(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    target = path.resolve()  # through a link, not over it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {path} does not exist. Create it first.")
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"{path} is write-protected. Make it writable, or use another name.")
    mark = f".{zlib.crc32(os.fsencode(target.name)):08x}"
    while not _replace(target, f"{mark}.{secrets.token_hex(8)}.partial", write):
        pass
    for left_by_a_killed_save in target.parent.glob(f"{mark}.*.partial"):
        with suppress(OSError):
            left_by_a_killed_save.unlink()
