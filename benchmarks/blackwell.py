"""What a step of the Blackwell kernels asks of each unit of a multiprocessor, by count."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import BenchmarkError, sass, triton_attention
from .cases import Case, in_every_mode, select
from .compiler import Compiler, Job, write_program
from .tables import format_table

# Of one multiprocessor, in a cycle.
FLOPS, EXPONENTIALS, SHARED_BYTES = 8192, 16, 128
SIZE = LANES = 128
# TMA writes two panels in a step. An instruction reads 16 columns of one for each descriptor.
FETCHED_BYTES, DESCRIBED_BYTES = 2 * LANES * SIZE * 2, LANES * 16 * 2
CONSUMER_WARPS, GROUP_WARPS, WARP = 8, 4, 32
# What the loop of some role has in each step.
MARKS = "UTCHMMA", "UTCBAR", "UTMALDG", "MUFU.EX2", "REDG", "VOTE"
# The cycles of shared memory for one instruction of a warp.
SHARED_CYCLES = {"LDS": 1, "STS": 1, "STSM": 4}


@dataclass(frozen=True)
class Step:
    name: str
    products: int


STEPS = {
    "forward": Step("attention_forward", products=4),
    "backward": Step("attention_backward_keys", products=5),
}


@dataclass(frozen=True)
class Count:
    case: Case
    # The share of the tensor cores' peak that each unit allows.
    ceilings: dict[str, float]
    # Of all warps, for a million FLOPs.
    instructions: float
    tritons: float


def list_loops(kernel: sass.Kernel) -> list[sass.Iteration]:
    graph = kernel.build_graph()
    return list(
        kernel.walk_innermost_loops(graph, set(graph), lambda each: each.opcode.startswith(MARKS))
    )


def count_triton(case: Case) -> float:
    """All its warps run one loop."""
    compiled = triton_attention.compile_kernel(case, 100)
    (kernel,) = sass.read_cubin(compiled.asm["cubin"]).values()
    length = min(len(each.instructions) for each in list_loops(kernel) if each.mix["UTCHMMA"])
    rows, columns, warps, _ = triton_attention.choose_plan(case, tma=True)
    flops = (2 if case.direction == "forward" else 5) * 2 * rows * columns * SIZE
    return float(1e6 * length * warps / flops)


def count(compiler: Compiler, case: Case) -> Count:
    step = STEPS[case.direction]
    loops = list_loops(sass.read_library(compiler.compile(Job(write_program(case))))[step.name])
    (consumer,) = (each for each in loops if each.mix["F2FP"])

    def count_warps(loop: sass.Iteration) -> int:
        is_alone = loop.mix["UTCHMMA"] or loop.mix["UTMALDG"]
        return CONSUMER_WARPS if loop is consumer else 1 if is_alone else GROUP_WARPS

    flops = step.products * 2 * LANES**2 * SIZE
    accesses = sum(consumer.mix[name] * cycles for name, cycles in SHARED_CYCLES.items())
    products = [each for loop in loops for each in loop.instructions if each.family == "UTCHMMA"]
    if len(products) != step.products * SIZE // 16:
        raise BenchmarkError(f"{case}: the loops have {len(products)} products, not a step's")
    described = sum(each.operands.count("gdesc") for each in products) * DESCRIBED_BYTES
    cycles = {
        "exponentials": consumer.mix["MUFU"] * CONSUMER_WARPS * WARP / EXPONENTIALS,
        # Of a scheduler, as if one had both lone warps.
        "issue slots": sum(len(each.instructions) * -(-count_warps(each) // 4) for each in loops),
        "shared memory": (described + FETCHED_BYTES) / SHARED_BYTES + accesses * CONSUMER_WARPS,
    }
    ceilings = {unit: flops / FLOPS / each for unit, each in cycles.items()}
    total = sum(len(each.instructions) * count_warps(each) for each in loops)
    return Count(case, ceilings, 1e6 * total / flops, count_triton(case))


def list_cases() -> list[Case]:
    return list(in_every_mode(Case("bf16", 4, 16, 16, 4096, SIZE)))


def run(compiler: Compiler, only: Sequence[str]) -> None:
    counts = [count(compiler, case) for case in select(list_cases(), only)]
    rows = [
        [
            f"{each.case.variant.name} {each.case.direction}",
            *(f"{share:.0%}" for share in each.ceilings.values()),
            *(f"{number:.0f}" for number in (each.instructions, each.tritons)),
        ]
        for each in counts
    ]
    print(f"{compiler.target} at head size {SIZE}, by count: the share of the tensor cores' peak")
    print("that each unit allows, and the instructions of all warps for a million FLOPs.\n")
    print(format_table(["Case", *counts[0].ceilings, "Instructions", "Triton's"], rows))
