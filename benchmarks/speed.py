"""The `speed` command: checks each case, and then times attnc beside its peers."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

import torch

import attnc

from . import BenchmarkError, flex, plot, reporting, setting
from .binding import Program
from .cases import Case, list_cpu_cases, list_gpu_cases, select
from .ceilings import Ceiling, prepare_copy, prepare_fma_peak
from .compiler import Compiler, Job, write_program
from .contenders import (
    Peer,
    bind_peer,
    find_peers,
    note_absence,
    prepare_attnc,
    prepare_peer,
    select_backend,
    use_package,
)
from .models import list_model_cases
from .problem import ROWS_PER_CHECK, TOLERANCES, Problem, make_inputs
from .results import ATTNC, EFFICIENT, FLEX, Measurement, Report
from .timing import FLUSH_BYTES, Call, Timer


@dataclass(frozen=True)
class Options:
    output: Path
    only: Sequence[str] = ()
    elements: Sequence[str] = ()
    threads: int | None = None
    deterministic: bool = False


def needs_flex(case: Case) -> bool:
    """Its compilation takes long, and on plain attention it is never the fastest."""
    return case.suite in ("variants", "models") and not case.is_plain


def compile_for_package(cases: Sequence[Case], device: torch.device) -> None:
    """First calls compile, and so they are made on all cores, at a small size."""

    def rehearse(case: Case) -> None:
        # The case itself will try again, and report why it fails.
        with suppress(attnc.Error):
            bind_peer(use_package, case, make_inputs(case, device))()

    small = {replace(case, batch=2, keys=32, query_count=None, model="") for case in cases}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(rehearse, small))


class Bench:
    def __init__(self, compiler: Compiler, cases: Sequence[Case], timer: Timer) -> None:
        self.timer, self.device = timer, timer.device
        self.peers: Mapping[str, Peer] = find_peers(self.device)
        jobs = [Job(write_program(case)) for case in cases if not case.eager]
        self.libraries = compiler.compile_all(jobs)
        compile_for_package([case for case in cases if case.eager], self.device)
        # Both interfaces of a case follow each other.
        self.pose = lru_cache(1)(partial(Problem, device=self.device))
        self.copy = prepare_copy(self.device) if any(case.decodes for case in cases) else None
        self.peak: Ceiling | None = None
        if self.device.type == "cpu" and any(case.suite == "grid" for case in cases):
            self.peak = prepare_fma_peak(torch.get_num_threads(), compiler.folder)

    def list_peers(self, case: Case) -> Mapping[str, Peer]:
        peers = {FLEX: flex.use_flex} if needs_flex(case) else {}
        if case.suite == "scaling" or not (case.is_plain or case.has_tensor_mask):
            return peers
        # The efficient back end is only ever the fastest where the others refuse, or hardly serve.
        slow = [EFFICIENT] if case.is_plain and case.element != "f32" else []
        return {name: peer for name, peer in self.peers.items() if name not in slow} | peers

    def prepare_attnc(self, measurement: Measurement, problem: Problem, stack: ExitStack) -> Call:
        if measurement.case.eager:
            return prepare_peer(use_package, problem, slack=1)
        library = self.libraries[Job(write_program(measurement.case))]
        if isinstance(library, BenchmarkError):
            raise library
        program = stack.enter_context(Program(library, self.device))
        call = prepare_attnc(program, problem)
        measurement.peak_bytes = program.read_statistics().peak_bytes
        return call

    def prepare(self, measurement: Measurement, stack: ExitStack) -> dict[str, Call]:
        """Returns the contenders whose results are right, and none unless attnc's are."""
        problem = self.pose(replace(measurement.case, eager=False))
        try:
            calls = {ATTNC: self.prepare_attnc(measurement, problem, stack)}
        except BenchmarkError as error:
            measurement.absences[ATTNC] = note_absence(error)
            return {}
        for name, peer in self.list_peers(problem.case).items():
            try:
                with select_backend(name):
                    calls[name] = prepare_peer(peer, problem)
            except BenchmarkError as error:
                measurement.absences[name] = note_absence(error)
        return calls

    def find_ceiling(self, case: Case) -> Ceiling | None:
        if case.decodes:
            return None if case.eager else self.copy
        return self.peak if case.suite == "grid" else None

    def measure(self, cases: Sequence[Case]) -> list[Measurement]:
        """All contenders of all these cases, which are of one kind, take turns."""
        measurements = {case: Measurement(case) for case in cases}
        ceiling = self.find_ceiling(cases[0])
        calls: dict[tuple[Case, str], Call] = {}
        with ExitStack() as stack:
            for case, measurement in measurements.items():
                prepared = self.prepare(measurement, stack)
                if prepared and ceiling:
                    prepared[ceiling.name] = ceiling.call
                calls |= {(case, name): call for name, call in prepared.items()}
            timings = self.timer(
                calls, cases[0].decodes, cases[0].eager, lambda key: select_backend(key[1])
            )
        for (case, name), timing in timings.items():
            measurements[case].timings[name] = timing
            if ceiling and name == ceiling.name:
                # A ceiling that was disturbed would flatter us.
                measurements[case].rates[name] = ceiling.work / timing.fastest
            else:
                measurements[case].rates[name] = case.work / timing.median
        return list(measurements.values())


def list_grid(options: Options, device: torch.device) -> list[Case]:
    cases: list[Case] = []
    if device.type == "cpu":
        for element in options.elements or ("f32", "bf16"):
            cases += list_cpu_cases(element, torch.get_num_threads())
    else:
        for element in options.elements or ("bf16",):
            cases += [*list_model_cases(element), *list_gpu_cases(element)]
    return [replace(case, deterministic=options.deterministic) for case in dict.fromkeys(cases)]


def describe_method(options: Options, timer: Timer) -> dict[str, str]:
    on_cpu = timer.device.type == "cpu"
    tolerances = ", ".join(f"{name} {value:.2g}" for name, value in TOLERANCES.items())
    return {
        "check": f"every {ROWS_PER_CHECK} rows against plain attention in a wider type, "
        f"to a relative error of {tolerances}",
        "timing": f"the median call, by {'the wall clock' if on_cpu else 'CUDA events'}, of "
        f"{timer.min_rounds} to {timer.max_rounds} alternating turns of "
        f"{timer.turn_seconds * 1e3:g} ms or one call",
        "eager": "attnc is called from PyTorch, and a turn's calls are timed as one",
        "ceilings": "the fastest call, in the same turns",
        "FLOPs": "two matrix products forward and five backward, halved under a causal mask; "
        "a variant counts the pairs that it allows, once for each branch that holds them",
        FLEX: "torch.compile in its default mode, with static shapes and torch.tanh; "
        "its block mask is built beforehand, and attnc has none",
        "decoding": f"the bytes of K and V, after reading {FLUSH_BYTES >> 20} MiB to flush the "
        "caches; the copy counts bytes read and written",
        "targets": f"set for {'a CPU without bf16 matrix units' if on_cpu else 'an H100'}",
        "deterministic": "yes" if options.deterministic else "no",
    }


def run(compiler: Compiler, options: Options) -> None:
    configure = partial(setting.configure_pytorch, options.threads, options.deterministic)
    configure()
    device = setting.choose_device(compiler.target)
    grid, timer = list_grid(options, device), Timer(device)
    cases = select(grid, options.only)
    facts = setting.describe(compiler, device), describe_method(options, timer)
    report = Report(device.type == "cpu", *facts, grid)
    options.output.mkdir(parents=True, exist_ok=True)
    markdown, data, picture = (options.output / f"speed.{end}" for end in ("md", "json", "png"))
    print(f"{report.title}: {len(cases)} cases", flush=True)

    bench = Bench(compiler, cases, timer)
    flex.precompile([case for case in cases if needs_flex(case)], device, configure)
    # The two lengths of a scaling row are each other's rivals.
    for _, rivals in groupby(cases, lambda c: c.direction if c.suite == "scaling" else c):
        together = list(rivals)
        try:
            measurements = bench.measure(together)
        except RuntimeError as error:
            # PyTorch reports a kernel's fault, after which the GPU is of no use to this process.
            raise BenchmarkError(f"{together[0]}: {error}") from error
        for measurement in measurements:
            report.measurements.append(measurement)
            print(reporting.format_progress(report, measurement), flush=True)
        # A run that is cut short leaves what it has, and no plot of an earlier run.
        picture.unlink(missing_ok=True)
        markdown.write_text(reporting.format_markdown(report))
        data.write_text(reporting.format_json(report))
    plot.draw(report, picture)
    print(f"\n{reporting.format_means(report)}\n\nWrote {markdown}, {data.name} and {picture.name}")
    if failed := [each.case for each in report.measurements if ATTNC in each.absences]:
        raise BenchmarkError(f"attnc failed {len(failed)} of the cases, first {failed[0]}")
