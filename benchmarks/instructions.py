"""The `instructions` command: what our main loops issue for each FLOP, beside Triton's."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from . import BenchmarkError, sass, triton_attention
from .cases import HEAD_SIZES, Case, in_every_mode, select
from .compiler import Compiler, Job, write_program
from .tables import format_table


@dataclass(frozen=True)
class Count:
    target: str
    case: Case
    kernel: str
    ours: sass.Iteration
    # There is no Triton kernel that packs heads, or for unusual head sizes.
    theirs: sass.Iteration | None

    @property
    def labels(self) -> list[str]:
        kernel = self.kernel.removeprefix("attention_")
        return [self.target, f"D={self.case.head_size} {self.case.variant.name}", kernel]


@functools.cache
def count_triton(case: Case, capability: int) -> sass.Iteration | None:
    if case.head_size not in HEAD_SIZES:
        return None
    cubin = triton_attention.compile_kernel(case, capability).asm["cubin"]
    (kernel,) = sass.read_cubin(cubin).values()
    return kernel.find_main_loop()


def count(compiler: Compiler, cases: Sequence[Case]) -> Iterator[Count]:
    chip = re.fullmatch(r"sm_(\d+)a?", compiler.target)
    if not chip:
        raise BenchmarkError(f"'{compiler.target}' is no architecture such as sm_90a")
    jobs = [Job(write_program(case)) for case in cases]
    libraries = compiler.compile_all(jobs)
    for case, job in zip(cases, jobs, strict=True):
        if isinstance(library := libraries[job], BenchmarkError):
            raise library
        loops = {name: each.find_main_loop() for name, each in sass.read_library(library).items()}
        if not any(loops.values()):
            raise BenchmarkError(f"no loop uses tensor cores in {case} for {compiler.target}")
        for name, loop in sorted(loops.items()):
            if loop:
                packs_heads = name in ("attention_decode", "attention_chunk")
                theirs = None if packs_heads else count_triton(case, int(chip[1]))
                yield Count(compiler.target, case, name, loop, theirs)


def format_counts(counts: Sequence[Count]) -> str:
    def format_row(each: Count) -> list[str]:
        ours = each.ours.instructions_per_megaflop
        sizes = [str(len(each.ours.instructions)), f"{each.ours.flops / 1e6:.2f}", f"{ours:.0f}"]
        if not each.theirs:
            return [*each.labels, *sizes, "", ""]
        theirs = each.theirs.instructions_per_megaflop
        return [*each.labels, *sizes, f"{theirs:.0f}", f"{ours / theirs:.2f}"]

    header = ["Target", "Case", "Kernel", "Instructions", "MFLOP", "Per MFLOP", "Triton's", "Ratio"]
    return format_table(header, list(map(format_row, counts)), left=3)


def format_mix(each: Count) -> str:
    loops = {"attnc": each.ours} | ({"Triton": each.theirs} if each.theirs else {})
    columns = [
        Counter({name: 1e6 * times / loop.flops for name, times in loop.mix.items()})
        for loop in loops.values()
    ]
    rows = [
        [name, str(each.ours.mix[name]), *(f"{column[name]:.1f}" for column in columns)]
        for name, _ in sum(columns[1:], columns[0]).most_common()
    ]
    header = ["Opcode", "In attnc's iteration", *(f"{name} per MFLOP" for name in loops)]
    return f"{', '.join(each.labels)}\n\n{format_table(header, rows)}\n"


def run(
    compilers: Sequence[Compiler], head_sizes: Sequence[int], only: Sequence[str], mix: bool
) -> None:
    shapes = [Case("bf16", 4, 16, 16, 4096, size) for size in head_sizes]
    cases = select([case for shape in shapes for case in in_every_mode(shape)], only)
    counts = [each for compiler in compilers for each in count(compiler, cases)]
    if mix:
        print(*map(format_mix, counts), sep="\n")
    print("One warp's main-loop iteration in bf16. These are static counts, and not speeds.\n")
    print(format_counts(counts))
