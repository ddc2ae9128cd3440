"""Where the compiler, the runtime and the cache are."""

import functools
import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
IS_WHEEL = (PACKAGE / "lib").is_dir()
# By the variables that replace them.
NVIDIA_FILES = {"ATTN_PTXAS": "bin/ptxas", "ATTN_LIBDEVICE": "lib/compiler/libdevice.10.bc"}


@functools.cache
def prefix() -> Path:
    """Holds bin/ and lib/. A checkout uses its build folder."""
    return PACKAGE if IS_WHEEL else PACKAGE.parents[1] / os.environ.get("ATTN_BUILD_DIR", "build")


def tool_environment() -> dict[str, str]:
    # The compiler lowers StableHLO with jaxlib.
    environment = {"ATTN_PYTHON": sys.executable, **os.environ}
    for name, bundled in NVIDIA_FILES.items():
        if name in environment:
            environment[name] = str(Path(environment[name]).absolute())
        elif IS_WHEEL:
            environment[name] = str(PACKAGE / bundled)
    return environment


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("ATTN_CACHE_DIR") or Path(caches, "attnc")
    return Path(root, "programs").expanduser().absolute()
