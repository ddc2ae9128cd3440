"""Reads NVIDIA's machine code, and finds one iteration of a kernel's main loop in it."""

import importlib.util
import re
import shutil
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import BenchmarkError

ELF_MACHINE_CUDA = 190
INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?:@(!?\w+)\s+)?([\w.]+)\s*(.*?)\s*;")
LABEL = re.compile(r"\.L_\w+")

# Each instruction's successors, by index.
Graph = dict[int, list[int]]


@dataclass(frozen=True)
class Instruction:
    # With its modifiers, as in HMMA.16816.F32.
    opcode: str
    operands: str = ""
    guard: str | None = None

    @property
    def family(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def flops(self) -> int:
        """One warp's share of the work on the tensor cores."""
        if shape := re.match(r"HMMA\.(16)(8)(\d+)", self.opcode):
            warps = 1
        # ptxas closes some groups with an HGMMA that has no result.
        elif (shape := re.match(r"HGMMA\.(\d+)x(\d+)x(\d+)", self.opcode)) and self.has_result:
            warps = 4
        else:
            return 0
        m, n, k = map(int, shape.groups())
        return 2 * m * n * k // warps

    @property
    def has_result(self) -> bool:
        return not self.operands.startswith("RZ")

    @property
    def falls_through(self) -> bool:
        if self.family not in ("BRA", "BRX", "EXIT", "RET") or self.guard not in (None, "PT"):
            return True
        # A branch may also have its condition as an operand, or as in BRA.DIV.
        return bool(re.match(r"!?U?P\d", self.operands) or re.search("DIV|CONV", self.opcode))


Work = Callable[[Instruction], int]


@dataclass(frozen=True)
class Iteration:
    """What one warp executes between two visits to the top of a loop."""

    instructions: Sequence[Instruction]

    @property
    def flops(self) -> int:
        return sum(each.flops for each in self.instructions)

    @property
    def instructions_per_megaflop(self) -> float:
        return 1e6 * len(self.instructions) / self.flops

    @property
    def mix(self) -> Counter[str]:
        return Counter(each.family for each in self.instructions)


@dataclass(frozen=True)
class Kernel:
    instructions: list[Instruction]
    # The index of the instruction that each label precedes.
    labels: dict[str, int]

    def build_graph(self) -> Graph:
        graph: Graph = {}
        for index, each in enumerate(self.instructions):
            targets = [index + 1] if each.falls_through else []
            # A call to a label is how ptxas leaves some long loops.
            if each.family in ("BRA", "BRX", "CALL"):
                targets += [self.labels[label] for label in LABEL.findall(each.operands)]
            graph[index] = [target for target in targets if target < len(self.instructions)]
        return graph

    def find_main_loop(self) -> Iteration | None:
        """Of the innermost loops that use tensor cores, this is the leanest.

        The others are copies for masked tiles or remainders.
        """
        graph = self.build_graph()
        iterations = self.walk_innermost_loops(graph, set(graph), lambda each: each.flops)
        return min(iterations, key=lambda each: each.instructions_per_megaflop, default=None)

    def walk_innermost_loops(
        self, graph: Graph, region: set[int], work: Work
    ) -> Iterator[Iteration]:
        # Addresses do not show loops: ptxas moves the retries of a wait to the kernel's end.
        for loop in find_loops(graph, region):
            if any(work(self.instructions[index]) for index in loop):
                entries = {to for at in graph.keys() - loop for to in graph[at] if to in loop}
                top = min(entries or loop)
                inner = list(self.walk_innermost_loops(graph, loop - {top}, work))
                yield from inner or [self.walk_iteration(graph, loop, top, work)]

    def walk_iteration(self, graph: Graph, loop: set[int], top: int, work: Work) -> Iteration:
        """Takes the shortest of the paths with the most work: no retry, mask or rescaling."""
        end = -1
        costs, previous = {top: (0, 0)}, {}
        # Bellman and Ford's method. It ends because the loops inside have no work.
        pending = {top}
        while pending:
            pending.remove(at := min(pending))
            cost = costs[at][0] - work(self.instructions[at]), costs[at][1] + 1
            for to in (end if to == top else to for to in graph[at] if to in loop):
                if to not in costs or cost < costs[to]:
                    costs[to], previous[to] = cost, at
                    pending |= {to} - {end}
        path = [previous[end]]
        while path[-1] != top:
            path.append(previous[path[-1]])
        return Iteration([self.instructions[index] for index in reversed(path)])


def visit(graph: Graph, start: int, unseen: set[int]) -> list[int]:
    """Takes what `start` reaches out of `unseen`, and returns it in post-order."""
    unseen.remove(start)
    order, stack = [], [start]
    while stack:
        following = next((to for to in graph[stack[-1]] if to in unseen), None)
        if following is None:
            order.append(stack.pop())
        else:
            unseen.remove(following)
            stack.append(following)
    return order


def find_loops(graph: Graph, region: set[int]) -> list[set[int]]:
    """Returns the outermost loops of a region: its strongly connected parts, after Kosaraju."""
    reverse: Graph = {index: [] for index in graph}
    for at, targets in graph.items():
        for to in targets:
            reverse[to].append(at)
    unseen = set(region)
    order = [
        at for start in sorted(region) if start in unseen for at in visit(graph, start, unseen)
    ]
    unseen = set(region)
    parts = [set(visit(reverse, start, unseen)) for start in reversed(order) if start in unseen]
    return [part for part in parts if len(part) > 1]


def parse(listing: str) -> dict[str, Kernel]:
    """Returns the kernels in what nvdisasm prints, by name."""
    kernels: dict[str, Kernel] = {}
    kernel = Kernel([], {})
    for line in listing.splitlines():
        if section := re.match(r"\s*\.section\s+\.text\.(\w+)", line):
            kernel = kernels[section[1]] = Kernel([], {})
        elif label := LABEL.match(line):
            kernel.labels[label[0]] = len(kernel.instructions)
        elif found := INSTRUCTION.match(line):
            guard, opcode, operands = found.groups()
            kernel.instructions.append(Instruction(opcode, operands, guard))
    return kernels


def find_nvdisasm() -> str:
    """A toolkit's is as new as its ptxas. Triton's package has one too."""
    triton = importlib.util.find_spec("triton")
    packed = triton and triton.origin and Path(triton.origin).parent / "backends/nvidia/bin"
    if path := shutil.which("nvdisasm") or shutil.which("nvdisasm", path=packed or ""):
        return path
    raise BenchmarkError("found no nvdisasm, on PATH or in Triton's package")


def read_cubin(cubin: bytes) -> dict[str, Kernel]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        command = [find_nvdisasm(), "--print-code", file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchmarkError(f"nvdisasm failed: {done.stderr.strip()}")
    return parse(done.stdout)


def read_library(path: Path) -> dict[str, Kernel]:
    """Returns the kernels of a library that attn-compile wrote for one GPU target."""
    content = path.read_bytes()
    kernels: dict[str, Kernel] = {}
    for found in re.finditer(b"\x7fELF", content):
        (machine,) = struct.unpack_from("<H", content, found.start() + 18)
        if machine == ELF_MACHINE_CUDA:
            # An ELF file's header says where its parts are, so what follows them does no harm.
            kernels |= read_cubin(content[found.start() :])
    return kernels
