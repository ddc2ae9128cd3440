"""Files that are made once, whichever process asks first."""

import contextlib
import fcntl
import hashlib
import os
import uuid
from collections.abc import Callable
from pathlib import Path

from ._errors import Error
from ._paths import cache_folder
from ._progress import report_compiling

# Each file ends in the digest of the rest, which the dynamic loader ignores. So what a crash or a
# full disk has damaged is made again.
_DIGEST_BYTES = hashlib.sha256().digest_size


def _is_intact(path: Path) -> bool:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    return hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]


def _publish(path: Path, content: bytes) -> None:
    # The name is unique because some network file systems lock within one node only.
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content + hashlib.sha256(content).digest())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def locate_title(path: Path) -> Path:
    """The file that is locked while `path` is made also says what that is."""
    return path.with_suffix(".lock")


def fetch(key: object, suffix: str, title: str, make: Callable[[], bytes]) -> Path:
    """Returns the file for the `repr` of `key`. The lock ends with its process."""
    folder = cache_folder()
    path = folder / (hashlib.sha256(ascii(key).encode()).hexdigest() + suffix)
    try:
        if not _is_intact(path):
            folder.mkdir(parents=True, exist_ok=True)
            with report_compiling(title), locate_title(path).open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_intact(path):
                    _publish(path, make())
                    lock.truncate(0)
                    lock.write(title)
    except OSError as error:
        raise Error(f"cannot use the cache in {folder}; set ATTN_CACHE_DIR: {error}") from error
    # Trimming goes by this time. A cache may be read-only.
    with contextlib.suppress(OSError):
        os.utime(path)
    return path


def read(path: Path) -> bytes:
    return path.read_bytes()[:-_DIGEST_BYTES]
