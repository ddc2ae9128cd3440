"""The commands that pip puts on the path. Each becomes the program of its name in the package."""

import os
import signal
import sys
from pathlib import Path

from ._paths import prefix, tool_environment


def main() -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = prefix() / "bin" / Path(sys.argv[0]).name
    os.execve(program, [program.name, *sys.argv[1:]], tool_environment())
