"""`python -m attnc` lists the cache, and checks the kernels on this machine."""

import argparse
import sys
from datetime import datetime

from . import _self_check, cache
from ._paths import cache_folder

_MIB = 2**20


def list_cache(options: argparse.Namespace) -> None:
    if (limit := options.trim) is not None:
        if not 0 <= limit < float("inf"):
            raise ValueError(f"--trim takes a size of 0 or more, but got {limit}")
        print(f"Deleted {len(cache.trim(int(limit * _MIB)))} files")
    entries = cache.entries()
    for entry in entries:
        used = datetime.fromtimestamp(entry.last_used).astimezone()
        print(f"{used:%Y-%m-%d %H:%M} {entry.size / _MIB:8.2f} MiB  {entry.title}")
    print(f"{sum(entry.size for entry in entries) / _MIB:.2f} MiB in {cache_folder()}")


def check(options: argparse.Namespace) -> None:
    targets = options.target or _self_check.list_targets()
    sys.exit(not _self_check.check(targets, options.only, times=not options.no_times))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m attnc")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("cache", help="list what is compiled")
    command.set_defaults(run=list_cache, parser=command)
    command.add_argument(
        "--trim", type=float, metavar="MIB", help="first delete the least recently used beyond this"
    )
    command = commands.add_parser("check", help="check each family of kernels, and time it")
    command.set_defaults(run=check, parser=command)
    command.add_argument("--target", nargs="+", help="default: all that the first GPU can run")
    command.add_argument("--only", nargs="+", default=[], help="the cases that have these words")
    command.add_argument("--no-times", action="store_true", help="only check the results")
    options = parser.parse_args()
    try:
        options.run(options)
    except ValueError as error:
        options.parser.error(str(error))


if __name__ == "__main__":
    main()
