"""Measures attnc's kernels, and tunes them. See docs/benchmarks.md."""

import sys
from pathlib import Path

# What is measured is this checkout's package, and not one that is installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))


class BenchmarkError(Exception):
    """A failure that its message explains, without a traceback."""
