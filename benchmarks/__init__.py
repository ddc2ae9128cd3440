"""Measures attnc's kernels, and tunes them. See docs/benchmarks.md."""


class BenchmarkError(Exception):
    """A failure that its message explains, without a traceback."""
