"""Where the compiler, the runtime and the cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
IS_WHEEL = (PACKAGE / "lib").is_dir()

# Holds bin/ and lib/. A checkout uses its build folder.
PREFIX = PACKAGE if IS_WHEEL else PACKAGE.parents[1] / os.environ.get("ATTN_BUILD_DIR", "build")


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("ATTN_CACHE_DIR") or Path(caches, "attnc")
    return Path(root, "programs").expanduser().absolute()
