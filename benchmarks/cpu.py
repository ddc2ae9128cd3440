"""Times every kind of call that real models make on a CPU, beside the fastest peer for each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from typing import Any

import ml_dtypes
import torch

import attnc

from . import BenchmarkError, ceilings, engines, flex, setting
from .binding import Program
from .cases import Case, select
from .compiler import Compiler, Job, write_program
from .contenders import (
    BACKENDS,
    Peer,
    Refusal,
    note_absence,
    prepare_attnc,
    prepare_peer,
    use_package,
    use_pytorch,
)
from .models import Model
from .problem import Problem, WrongResult
from .results import PYTORCH
from .tables import format_table
from .timing import Call, Timer
from .variants import FULL, Bias, CausalTensor, Documents, Padding, Window

PEERS: dict[str, Peer] = {
    PYTORCH: partial(use_pytorch, BACKENDS[PYTORCH]),
    "OpenVINO": engines.use_openvino,
    "ONNX Runtime": engines.use_onnx_runtime,
}
# Short calls are timed in a row for so long, as a model makes them.
ROW_SECONDS = 0.004
# A cache of so many bytes is beyond the processor's own.
LARGE_CACHE_BYTES = 128 * 2**20
TYPES = "f32", "bf16", "f16"

LLAMA = Model("Llama-3-8B", 32, 8, 128)
SMOL = Model("SmolLM2-135M", 9, 3, 64)
QWEN = Model("Qwen-2.5-0.5B", 14, 2, 64)
PHI = Model("Phi-3-mini", 32, 32, 96)
GEMMA = Model("Gemma-3-1B", 4, 1, 256)
GPT2 = Model("GPT-2", 12, 12, 64)
BERT = Model("BERT", 12, 12, 64, FULL)
VIT = Model("ViT-B", 12, 12, 64, FULL)
MINILM = Model("MiniLM", 12, 12, 32, FULL)
WHISPER = Model("Whisper-base", 8, 8, 64, FULL)
DIFFUSION = Model("SD-1.5", 8, 8, 40, FULL)
T5 = Model("T5-base", 12, 12, 64, Bias())


def in_types(cases: list[Case], *elements: str) -> Iterator[Case]:
    for case in cases:
        for element in elements or TYPES[:2]:
            yield replace(case, element=element, model=f"{case.model} {element}")


def list_cases() -> dict[str, list[Case]]:
    return {
        "long prefill": [
            *in_types(LLAMA.infer(4, 1, 2048), *TYPES),
            *in_types(SMOL.infer(1, 1, 4096) + GEMMA.infer(1, 1, 2048) + WHISPER.infer(1, 1, 1500)),
            *in_types(DIFFUSION.infer(2, 1, 4096) + QWEN.infer(7, 1, 16384)),
        ],
        "short sequences": [
            *in_types(VIT.infer(1, 8, 197), *TYPES),
            *in_types(MINILM.infer(1, 32, 24) + MINILM.infer(1, 16, 128) + SMOL.infer(1, 1, 16)),
            *in_types(BERT.infer(1, 1, 50) + DIFFUSION.infer(1, 2, 77, queries=4096)),
        ],
        "masks and biases": [
            *in_types(BERT.infer(1, 8, 384, Padding()), *TYPES),
            *in_types(SMOL.infer(1, 2, 1024, CausalTensor()) + T5.infer(1, 2, 512)),
            *in_types(GPT2.infer(1, 4, 100, CausalTensor())),
        ],
        "decoding": [
            *in_types(LLAMA.extend(1, 4, 8192, 1), *TYPES),
            *in_types(GPT2.extend(1, 1, 512, 1) + SMOL.extend(1, 1, 1000, 1)),
            *in_types(PHI.extend(1, 4, 4096, 1) + LLAMA.extend(1, 1, 4096, 24)),
        ],
        "training": [
            replace(case, direction="backward")
            for case in (
                *in_types(SMOL.infer(1, 2, 1024) + BERT.infer(1, 4, 256, Padding())),
                *in_types(VIT.infer(1, 4, 197) + LLAMA.infer(4, 1, 1024)),
            )
        ],
        "variants": list(
            in_types(GEMMA.infer(1, 1, 4096, Window(512)) + SMOL.infer(1, 1, 4096, Documents(600)))
        ),
    }


@dataclass(frozen=True)
class Measurement:
    case: Case
    # By interface, and by peer.
    ours: dict[str, float]
    theirs: dict[str, float]
    # The fraction of the ceiling that the call from PyTorch reaches, if it has one.
    efficiency: float | None

    def get_ratio(self, interface: str = PYTORCH) -> float:
        return min(self.theirs.values()) / self.ours[interface]

    def format(self) -> list[str]:
        peer = min(self.theirs, key=self.theirs.__getitem__)
        share = "" if self.efficiency is None else f"{self.efficiency:.0%}"
        times = (f"{each * 1e3:.3g}" for each in (*self.ours.values(), self.theirs[peer]))
        return [str(self.case), peer, *times, f"{self.get_ratio():.2f}x", share]


def prepare_numpy(library: Any, problem: Problem) -> Call:
    def to_numpy(tensor: torch.Tensor) -> Any:
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return tensor.numpy()

    arrays = [to_numpy(problem.tensors[name]) for name in problem.case.arguments]
    return partial(attnc.load(library), *arrays)


def repeat(call: Call) -> tuple[Call, int]:
    call()
    start = time.perf_counter()
    call()
    count = max(1, int(ROW_SECONDS / (time.perf_counter() - start)))

    def call_in_a_row() -> None:
        for _ in range(count):
            call()

    return call_in_a_row, count


def measure(
    case: Case, compiler: Compiler, ceiling: ceilings.Ceiling | None, notes: list[str]
) -> Measurement:
    """Adds to `notes` why a peer is absent."""
    problem = Problem(case, torch.device("cpu"))
    library = compiler.compile(Job(write_program(case)))
    calls: dict[tuple[str, str], Call] = {}
    with ExitStack() as stack:
        program = stack.enter_context(Program(library, problem.device))
        calls["ours", PYTORCH] = prepare_peer(use_package, problem, slack=1)
        calls["ours", "NumPy"] = prepare_numpy(library, problem)
        calls["ours", "C"] = prepare_attnc(program, problem)
        is_variant = not (case.is_plain or case.has_tensor_mask)
        for name, peer in ({"FlexAttention": flex.use_flex} if is_variant else PEERS).items():
            try:
                calls["theirs", name] = prepare_peer(peer, problem)
            except (Refusal, WrongResult) as error:
                if (note := f"Left out: {name} {note_absence(error).kind}: {error}") not in notes:
                    notes.append(note)
        if ceiling:
            calls["ceiling", ""] = ceiling.call
        rows = {key: repeat(call) for key, call in calls.items()}
        timer = Timer(problem.device, min_rounds=5, patience_seconds=1)
        timings = timer({key: call for key, (call, _) in rows.items()}, cold=False)
    ours, theirs = (
        {key[1]: each.median / rows[key][1] for key, each in timings.items() if key[0] == side}
        for side in ("ours", "theirs")
    )
    efficiency = None
    if ceiling:
        seconds = timings["ceiling", ""].median / rows["ceiling", ""][1]
        efficiency = case.work / ours[PYTORCH] / (ceiling.work / seconds)
    return Measurement(case, ours, theirs, efficiency)


def summarise(kind: str, measurements: Sequence[Measurement]) -> list[str]:
    means = (
        geometric_mean(each.get_ratio(interface) for each in measurements)
        for interface in measurements[0].ours
    )
    weakest = min(measurements, key=Measurement.get_ratio)
    shares = [each.efficiency for each in measurements if each.efficiency]
    return [
        kind,
        *(f"{mean:.2f}x" for mean in means),
        f"{geometric_mean(shares):.0%}" if shares else "",
        f"{weakest.get_ratio():.2f}x: {weakest.case}",
    ]


def run(compiler: Compiler, only: Sequence[str], threads: int | None) -> None:
    setting.configure_pytorch(threads)
    threads = torch.get_num_threads()
    kinds = list_cases()
    chosen = select([case for cases in kinds.values() for case in cases], only)
    peaks = ceilings.prepare_peaks(threads, compiler.folder)
    reading = ceilings.prepare_reading(threads, compiler.folder)

    def find_ceiling(case: Case) -> ceilings.Ceiling | None:
        if case.decodes:
            return reading if case.work >= LARGE_CACHE_BYTES else None
        return peaks[case.element] if case in kinds["long prefill"] else None

    measured: dict[str, list[Measurement]] = {}
    notes: list[str] = []
    print("Case | fastest peer | ms from PyTorch, NumPy, C | peer's ms | ratio | of the ceiling")
    for kind, cases in kinds.items():
        for case in filter(chosen.__contains__, cases):
            try:
                measurement = measure(case, compiler, find_ceiling(case), notes)
            except BenchmarkError as error:
                raise BenchmarkError(f"{case}: {error}") from error
            measured.setdefault(kind, []).append(measurement)
            print(" | ".join(measurement.format()), flush=True)
    print("", *notes, sep="\n")
    print(f"\nOver the fastest peer, on {setting.describe_cpu()['device']}\n")
    header = ["Kind", "From PyTorch", "NumPy", "C", "Of the ceiling", "Weakest case"]
    print(format_table(header, [summarise(*each) for each in measured.items()]))
    means = [
        geometric_mean(map(Measurement.get_ratio, each))
        for kind, each in measured.items()
        if kind != "variants"
    ]
    if means:
        print(f"\nThe geometric mean of the kinds but variants: {geometric_mean(means):.2f}x")
