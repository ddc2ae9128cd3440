"""Lists and trims the cache of compiled programs."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from ._cache import locate_title
from ._paths import cache_folder

__all__ = ["Entry", "entries", "trim"]

_NAME = re.compile(r"[0-9a-f]{64}\.(so|report|mlir)")


class Entry(NamedTuple):
    """A file of the cache. `size` is in bytes, and `last_used` as `time.time` gives it."""

    path: Path
    title: str
    size: int
    last_used: float


def entries() -> list[Entry]:
    """Returns them with the most recently used first."""
    found = []
    for path in cache_folder().glob("*"):
        # Another process may be trimming.
        with contextlib.suppress(FileNotFoundError):
            if _NAME.fullmatch(path.name):
                status, record = path.stat(), locate_title(path)
                title = record.read_text(errors="replace") if record.exists() else ""
                found.append(Entry(path, title or path.name, status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: -entry.last_used)


def trim(size: int) -> list[Entry]:
    """Deletes the least recently used until `size` bytes suffice, and returns those."""
    if size < 0:
        raise ValueError(f"size must not be negative, but is {size}")
    deleted = []
    for entry in entries():
        size -= entry.size
        if size < 0:
            entry.path.unlink(missing_ok=True)
            locate_title(entry.path).unlink(missing_ok=True)
            deleted.append(entry)
    return deleted
