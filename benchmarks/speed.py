"""The `speed` command: checks each case, and then times attnc beside its peers."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import torch

from . import BenchmarkError, flex, plot, reporting, setting
from .binding import Program
from .cases import Case, list_cpu_cases, list_gpu_cases, select
from .ceilings import Ceiling, prepare_copy, prepare_fma_peak
from .compiler import Compiler, Job, write_program
from .contenders import Peer, find_peers, note_absence, prepare_attnc, prepare_peer
from .problem import ROWS_PER_CHECK, TOLERANCES, Problem
from .results import ATTNC, FLEX, Measurement, Report
from .timing import FLUSH_BYTES, Call, Timer


@dataclass(frozen=True)
class Options:
    output: Path
    only: Sequence[str] = ()
    elements: Sequence[str] = ()
    threads: int | None = None
    deterministic: bool = False


class Bench:
    def __init__(self, compiler: Compiler, cases: Sequence[Case], timer: Timer) -> None:
        self.timer, self.device = timer, timer.device
        self.peers: Mapping[str, Peer] = find_peers(self.device)
        self.libraries = compiler.compile_all([Job(write_program(case)) for case in cases])
        self.ceilings: dict[str, Ceiling] = {}
        suites = {case.suite for case in cases}
        if "decoding" in suites:
            self.ceilings["decoding"] = prepare_copy(self.device)
        if "grid" in suites and self.device.type == "cpu":
            self.ceilings["grid"] = prepare_fma_peak(torch.get_num_threads(), compiler.folder)

    def list_peers(self, problem: Problem) -> Mapping[str, Peer]:
        if problem.case.suite == "variants":
            return {FLEX: flex.make_peer(problem.case, problem.tensors)}
        return {} if problem.case.suite == "scaling" else self.peers

    def prepare(self, measurement: Measurement, stack: ExitStack) -> dict[str, Call]:
        """Returns the contenders whose results are right, and none unless attnc's are."""
        case = measurement.case
        library = self.libraries[Job(write_program(case))]
        try:
            if isinstance(library, BenchmarkError):
                raise library
            problem = Problem(case, self.device)
            program = stack.enter_context(Program(library, self.device))
            calls: dict[str, Call] = {ATTNC: prepare_attnc(program, problem)}
        except BenchmarkError as error:
            measurement.absences[ATTNC] = note_absence(error)
            return {}
        measurement.peak_bytes = program.read_statistics().peak_bytes
        for name, peer in self.list_peers(problem).items():
            try:
                calls[name] = prepare_peer(peer, problem)
            except BenchmarkError as error:
                measurement.absences[name] = note_absence(error)
        return calls

    def measure(self, cases: Sequence[Case]) -> list[Measurement]:
        """All contenders of all these cases, which are of one suite, take turns."""
        measurements = {case: Measurement(case) for case in cases}
        ceiling = self.ceilings.get(cases[0].suite)
        calls: dict[tuple[Case, str], Call] = {}
        with ExitStack() as stack:
            for case, measurement in measurements.items():
                prepared = self.prepare(measurement, stack)
                if prepared and ceiling:
                    prepared[ceiling.name] = ceiling.call
                calls |= {(case, name): call for name, call in prepared.items()}
            timings = self.timer(calls, cold=cases[0].suite == "decoding")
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
            cases += list_gpu_cases(element)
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
    flex.precompile([case for case in cases if case.suite == "variants"], device, configure)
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
