"""`python -m attnc cache` lists the cache, and trims it."""

import argparse
from datetime import datetime

from . import cache
from ._paths import cache_folder

_MIB = 2**20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m attnc")
    command = parser.add_subparsers(required=True).add_parser("cache", help="list what is compiled")
    command.add_argument(
        "--trim", type=float, metavar="MIB", help="first delete the least recently used beyond this"
    )
    limit = parser.parse_args().trim
    if limit is not None:
        if not 0 <= limit < float("inf"):
            command.error(f"--trim takes a size of 0 or more, but got {limit}")
        print(f"Deleted {len(cache.trim(int(limit * _MIB)))} files")
    entries = cache.entries()
    for entry in entries:
        used = datetime.fromtimestamp(entry.last_used).astimezone()
        print(f"{used:%Y-%m-%d %H:%M} {entry.size / _MIB:8.2f} MiB  {entry.title}")
    print(f"{sum(entry.size for entry in entries) / _MIB:.2f} MiB in {cache_folder()}")


if __name__ == "__main__":
    main()
