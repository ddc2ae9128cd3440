"""Measures attnc's kernels, and tunes them. See docs/benchmarks.md."""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import BenchmarkError
from .cases import ELEMENT_BYTES, HEAD_SIZES
from .compiler import Compiler
from .plans import CAUSAL_KERNELS, KERNELS, TABLE_HEAD_SIZES
from .variants import CAUSAL, GPU_VARIANTS

ROOT = Path(__file__).resolve().parents[1]


# Each command imports its own module, since PyTorch and Triton take seconds to load.
def run_speed(options: argparse.Namespace, folder: Path) -> None:
    import torch

    from . import speed

    target = options.target or ("cuda" if torch.cuda.is_available() else "cpu")
    output = options.output or options.build / "benchmarks" / target
    speed.run(
        Compiler(options.build, target, folder),
        speed.Options(
            output, options.only, options.element, options.threads, options.deterministic
        ),
    )


def run_cpu(options: argparse.Namespace, folder: Path) -> None:
    from . import cpu

    cpu.run(Compiler(options.build, "cpu", folder), options.only, options.threads)


def run_instructions(options: argparse.Namespace, folder: Path) -> None:
    from . import instructions

    targets = options.target or ("sm_80", "sm_90", "sm_90a")
    compilers = [Compiler(options.build, target, folder) for target in targets]
    instructions.run(compilers, options.head_size or HEAD_SIZES, options.only, options.mix)


def run_blackwell(options: argparse.Namespace, folder: Path) -> None:
    from . import blackwell

    blackwell.run(Compiler(options.build, "sm_100a", folder), options.only)


def run_profile(options: argparse.Namespace, folder: Path) -> None:
    from . import profile

    profile.run(Compiler(options.build, options.target, folder), options.only, options.output)


def run_traffic(options: argparse.Namespace, folder: Path) -> None:
    from . import traffic

    traffic.run(Compiler(options.build, "cpu", folder))


def run_overlap(options: argparse.Namespace, folder: Path) -> None:
    from . import overlap

    overlap.run(Compiler(options.build, "cpu", folder))


def run_tune(options: argparse.Namespace, folder: Path) -> None:
    from . import tuner

    compiler = Compiler(options.build, options.target, folder)
    kernels = options.kernel or (CAUSAL_KERNELS if options.variant else KERNELS)
    variant = GPU_VARIANTS.get(options.variant, CAUSAL)
    tuner.run(compiler, options.head_size or TABLE_HEAD_SIZES, kernels, variant)


def run_overhead(options: argparse.Namespace, folder: Path) -> None:
    from . import overhead

    overhead.run(options.device)


def run_generation(options: argparse.Namespace, folder: Path) -> None:
    from . import generation

    generation.run()


def run_exported(options: argparse.Namespace, folder: Path) -> None:
    from . import exported

    exported.run()


def run_serving(options: argparse.Namespace, folder: Path) -> None:
    from . import serving

    serving.run(options.device)


def run_functions(options: argparse.Namespace, folder: Path) -> None:
    from . import functions

    functions.run(options.device)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    speed = commands.add_parser("speed", help="time attnc beside its peers")
    cpu = commands.add_parser("cpu", help="time models' calls beside the peers on the CPU")
    counts = commands.add_parser("instructions", help="count main-loop instructions, without a GPU")
    blackwell = commands.add_parser("blackwell", help="count what bounds sm_100a, without a GPU")
    profile = commands.add_parser("profile", help="profile the calls of models, without a GPU")
    sent = commands.add_parser("traffic", help="count the bytes between ranks, without a GPU")
    overlap = commands.add_parser("overlap", help="time two CPU ranks on a slow link")
    tune = commands.add_parser("tune", help="find the fastest plans on this GPU")
    overhead = commands.add_parser("overhead", help="time a cached call from PyTorch, on the host")
    generation = commands.add_parser("generation", help="time models beside Hugging Face's")
    exported = commands.add_parser("exported", help="time from_torch and attnc.jax, on the CPU")
    serving = commands.add_parser("serving", help="time an engine's steps beside the peers")
    functions = commands.add_parser("functions", help="time flex_attention beside PyTorch's")

    build = ROOT / os.environ.get("ATTN_BUILD_DIR", "build")
    runs = {
        speed: run_speed,
        cpu: run_cpu,
        counts: run_instructions,
        blackwell: run_blackwell,
        profile: run_profile,
        sent: run_traffic,
        overlap: run_overlap,
        tune: run_tune,
        overhead: run_overhead,
        generation: run_generation,
        exported: run_exported,
        serving: run_serving,
        functions: run_functions,
    }
    for command, run in runs.items():
        command.set_defaults(run=run)
        command.add_argument(
            "--build", type=Path, default=build, help="default: ATTN_BUILD_DIR, or build"
        )
    for command in (speed, cpu, counts, blackwell, profile):
        command.add_argument(
            "--only",
            action="append",
            default=[],
            metavar="WORDS",
            help="the cases with all of these words, such as D=128,causal,forward; may be repeated",
        )
    for command in (speed, cpu):
        command.add_argument(
            "--threads", type=positive, help="for both sides on the CPU; default: PyTorch's choice"
        )
    for command in (counts, tune):
        command.add_argument("--head-size", type=positive, nargs="+", metavar="D")

    add = speed.add_argument
    add("--target", help="as for attn-compile; default: cuda if there is a GPU, and else cpu")
    add("--element", nargs="+", default=[], choices=ELEMENT_BYTES)
    add("--deterministic", action="store_true", help="ask everyone for the same bits on every run")
    add("--output", type=Path, metavar="FOLDER", help="default: benchmarks/TARGET in the build")
    counts.add_argument("--target", nargs="+", help="default: sm_80 sm_90 sm_90a")
    counts.add_argument("--mix", action="store_true", help="also count each opcode")
    profile.add_argument("--target", default="sm_90a", help="default: sm_90a")
    profile.add_argument("--output", type=Path, metavar="FILE", help="writes every launch as JSON")
    tune.add_argument("--target", default="cuda", help="as for attn-compile; default: cuda")
    tune.add_argument("--kernel", nargs="+", choices=KERNELS)
    tune.add_argument("--variant", choices=GPU_VARIANTS, help="in place of the causal mask")
    for command in (overhead, serving, functions):
        command.add_argument(
            "--device", choices=["cpu", "cuda"], help="default: cuda if there is one"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    options.build = options.build.resolve()
    try:
        if not (options.build / "bin/attn-compile").exists():
            raise BenchmarkError(f"there is no bin/attn-compile in {options.build}; see --build")
        os.environ["ATTN_BUILD_DIR"] = str(options.build)
        with tempfile.TemporaryDirectory(prefix="attnc-benchmarks-") as folder:
            options.run(options, Path(folder))
    except (BenchmarkError, OSError) as error:
        print(f"benchmarks: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
