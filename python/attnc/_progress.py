"""Says what is being compiled, since a first call would otherwise stall without a word."""

import contextlib
import logging
import shutil
import sys
import time
from collections.abc import Iterator

_logger = logging.getLogger("attnc")
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def report_compiling(title: str) -> Iterator[None]:
    """A terminal gets a line that vanishes again, unless the logger's level is set."""
    is_shown = _logger.level == logging.NOTSET and not _logger.isEnabledFor(logging.INFO)
    terminal = sys.stderr if is_shown and sys.stderr and sys.stderr.isatty() else None
    _logger.info("compiling %s", title)
    if terminal:
        line = f"attnc: compiling {title}"[: shutil.get_terminal_size().columns - 1]
        print(line, end="", file=terminal, flush=True)
    start = time.perf_counter()
    try:
        yield
    finally:
        if terminal:
            print(_CLEAR_LINE, end="", file=terminal, flush=True)
    _logger.info("compiled %s in %.1f s", title, time.perf_counter() - start)
