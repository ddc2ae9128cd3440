"""The `tune` command: tries plans for each kernel and head size, and prints the fastest."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from . import BenchmarkError, plans, setting
from .binding import Program
from .cases import Case
from .compiler import Compiler, Job, write_program
from .contenders import prepare_attnc
from .plans import Plan
from .problem import Problem
from .timing import Call, Timer
from .variants import CAUSAL, FULL, Variant

# Stands for whichever plan the compiler's table has now.
CURRENT: Plan = ()
FINALISTS = 4

# Returns the seconds of libraries that take turns, or raises why not. A final takes longer.
Race = Callable[[Mapping[Plan, Path], bool], Mapping[Plan, float]]


@dataclass
class Outcome:
    winner: Plan | None = None
    # The winner's speed over that of the current plan.
    gain: float | None = None
    timed: int = 0
    refusals: dict[Plan, str] = field(default_factory=dict)
    failures: dict[Plan, str] = field(default_factory=dict)


def list_cases(kernel: str, head_size: int, variant: Variant = CAUSAL) -> list[Case]:
    """A short and a long case, which share their program."""
    if kernel == "decoding":
        return [Case("bf16", batch, 32, 8, 32768, head_size, suite="decoding") for batch in (1, 8)]
    heads = max(1, 2048 // head_size)
    case = Case("bf16", 8, heads, heads, 2048, head_size, FULL if kernel == "forward" else variant)
    # A plan applies to every kernel of a program, so the results are chosen to need only one kind.
    if kernel == "queryGradient":
        case = replace(case, direction="backward", gradients=("dq",))
    elif kernel == "keyGradients":
        case = replace(case, direction="backward")
    return [case, replace(case, batch=2, keys=8192)]


def prepare_race(cases: Sequence[Case], device: torch.device) -> Race:
    problems = [Problem(case, device) for case in cases]

    def race(libraries: Mapping[Plan, Path], final: bool) -> dict[Plan, float]:
        timer = Timer(device) if final else Timer(device, turn_seconds=0.01, max_rounds=3)
        with ExitStack() as stack:
            calls: dict[tuple[Plan, Case], Call] = {}
            for plan, library in libraries.items():
                program = stack.enter_context(Program(library, device))
                calls |= {(plan, each.case): prepare_attnc(program, each) for each in problems}
            timings = timer(calls, cold=cases[0].suite == "decoding")
        return {
            plan: statistics.geometric_mean(timings[plan, case].median for case in cases)
            for plan in libraries
        }

    return race


def name(plan: Plan) -> str:
    return "the current plan" if plan == CURRENT else plans.format_plan(plan)


def sweep(libraries: Mapping[Plan, Path | BenchmarkError], race: Race) -> Outcome:
    """Times each plan alone, and then the best few in turns, which is fairer."""
    outcome = Outcome()
    seconds: dict[Plan, float] = {}
    built: dict[Plan, Path] = {}
    for plan, library in libraries.items():
        if isinstance(library, BenchmarkError):
            outcome.refusals[plan] = str(library)
            continue
        built[plan] = library
        try:
            seconds |= race({plan: library}, False)
        except BenchmarkError as error:
            outcome.failures[plan] = str(error)
        except RuntimeError as error:
            # PyTorch reports a kernel's fault, after which the GPU is of no use to this process.
            raise BenchmarkError(f"{name(plan)} failed: {error}") from error
    ranking = sorted((plan for plan in seconds if plan != CURRENT), key=seconds.__getitem__)
    outcome.timed = len(ranking)
    if finalists := ranking[:FINALISTS]:
        final = race({plan: built[plan] for plan in seconds if plan in (*finalists, CURRENT)}, True)
        outcome.winner = min(finalists, key=final.__getitem__)
        outcome.gain = final[CURRENT] / final[outcome.winner] if CURRENT in final else None
    return outcome


def summarize(outcome: Outcome) -> str:
    best = name(outcome.winner) if outcome.winner else "no plan"
    gain = f" at {outcome.gain:.2f}x the current speed" if outcome.gain else ""
    lines = [f"{best}{gain}; {outcome.timed} timed, {len(outcome.refusals)} refused"]
    lines += [f"  {name(plan)} FAILED: {why}" for plan, why in outcome.failures.items()]
    if outcome.refusals and not outcome.winner:
        lines.append(f"  {next(iter(outcome.refusals.values()))}")
    return "\n".join(lines)


def tune(
    compiler: Compiler,
    hopper: bool,
    head_sizes: Sequence[int],
    kernels: Sequence[str],
    make_race: Callable[[Sequence[Case]], Race],
    variant: Variant = CAUSAL,
) -> None:
    winners: dict[int, dict[str, Plan]] = {size: {} for size in sorted(head_sizes)}
    failures = []
    for size, found in winners.items():
        for kernel in kernels:
            # First, so that a hang shows where it is.
            print(f"D={size} {kernel}: ", end="", flush=True)
            cases = list_cases(kernel, size, variant)
            program = write_program(cases[0])
            jobs = {CURRENT: Job(program)}
            for plan in plans.list_candidates(kernel, hopper):
                jobs[plan] = Job(program, (plans.make_flag(kernel, plan),))
            libraries = compiler.compile_all(list(jobs.values()))
            outcome = sweep({plan: libraries[job] for plan, job in jobs.items()}, make_race(cases))
            print(summarize(outcome), flush=True)
            if outcome.winner:
                found[kernel] = outcome.winner
            if outcome.failures or not outcome.winner:
                failures.append(f"D={size} {kernel}")

    if set(kernels) & set(plans.TABLE_KERNELS):
        print("\nRows for lib/Kernel/NVIDIA/Tilings.cpp, or for sm_90a Hopper/Backend.cpp:")
        print(*(plans.format_row(size, found) for size, found in winners.items()), sep="\n")
    if failures:
        raise BenchmarkError(f"a plan failed, or none was left, for {', '.join(failures)}")


def run(
    compiler: Compiler, head_sizes: Sequence[int], kernels: Sequence[str], variant: Variant
) -> None:
    if variant != CAUSAL and (others := [k for k in kernels if k not in plans.CAUSAL_KERNELS]):
        raise BenchmarkError(f"no variant uses the kernel '{others[0]}'")
    setting.configure_pytorch()
    device = setting.choose_device(compiler.target)
    if device.type != "cuda":
        raise BenchmarkError(f"plans are for GPUs, and '{compiler.target}' is none")
    if compiler.target == "cuda" and torch.cuda.get_device_capability(device) == (9, 0):
        compiler = replace(compiler, target="sm_90a")
    print("attnc {commit} for {target} on {device}".format_map(setting.describe(compiler, device)))
    hopper = compiler.target == "sm_90a"
    make_race = partial(prepare_race, device=device)
    tune(compiler, hopper, head_sizes, kernels, make_race, variant)
