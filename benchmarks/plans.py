"""The plans that the tuner tries, and their form in a backend's table of tilings."""

from collections.abc import Mapping
from itertools import product

# Rows, columns, warps and, on Hopper, stages.
Plan = tuple[int, ...]

CAUSAL_KERNELS = ("causalForward", "keyGradients", "queryGradient")
# The columns of a table, in order.
TABLE_KERNELS = ("forward", *CAUSAL_KERNELS)
KERNELS = (*TABLE_KERNELS, "decoding")
TABLE_HEAD_SIZES = (64, 128, 192, 256)

ROWS_PER_WARP = 16


def list_candidates(kernel: str, hopper: bool) -> list[Plan]:
    """The compiler refuses those that do not fit the chip."""
    if kernel == "decoding":
        sizes = product((1, 2, 4), (16, 32, 64, 128, 256))
        return [(ROWS_PER_WARP * warps, columns, warps) for warps, columns in sizes]
    if hopper:
        # The backward kernels hold two tiles of scores, and so only narrower ones fit.
        widths = range(32, 129, 16) if "Gradient" in kernel else range(64, 257, 16)
        return [
            (ROWS_PER_WARP * warps, columns, warps, stages)
            for warps, columns, stages in product((8, 12), widths, (1, 2, 3, 4))
        ]
    return [
        (ROWS_PER_WARP * warps * tiles, columns, warps)
        for warps, tiles, columns in product((4, 8), (1, 2), (16, 32, 48, 64, 96, 128))
    ]


def make_flag(kernel: str, plan: Plan) -> str:
    return f"--{'decoding-plan' if kernel == 'decoding' else 'plan'}={','.join(map(str, plan))}"


def format_plan(plan: Plan) -> str:
    return f"{{{', '.join(map(str, plan))}}}"


def format_row(head_size: int, winners: Mapping[str, Plan]) -> str:
    """A kernel without a winner leaves a gap that does not compile."""
    cells = (format_plan(winners[k]) if k in winners else f"/*{k}*/" for k in TABLE_KERNELS)
    return f"    {{{head_size}, {', '.join(cells)}}},"
