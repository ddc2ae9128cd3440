"""The project's speed targets, and a run's geometric means beside them."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from .cases import DIRECTIONS, Case
from .results import ATTNC, COPY, FA3, FLEX, FMA_PEAK, PEERS, Measurement, Report, name_rivals

GPU_RATIOS = {"forward": 1.0, "backward": 0.9}
CPU_RATIOS = {"f32": {"forward": 1.25, "backward": 1.25}, "bf16": {"forward": 1.25, "backward": 3}}
GPU_SHARE_OF_COPY = 0.8
CPU_SHARE_OF_PEAK = 0.75
SCALING_MARGIN = 0.1
FLEX_RATIO = 1.3
MODEL_RATIOS = {"forward": 1.15, "backward": 1.1}
MODEL_VARIANT_RATIO = 2
MODEL_SHARE_OF_COPY = 0.95


@dataclass(frozen=True)
class Mean:
    subject: str
    against: str
    value: float
    # How many cases went in, and how many the grid has.
    cases: int
    possible: int
    at_least: float | None = None
    at_most: float | None = None
    # Means of one subject with this set are alternatives: one of them has to meet its target.
    either: bool = False
    # The weakest case.
    least: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or math.inf)


def judge(mean: Mean, means: Sequence[Mean]) -> str:
    if mean.at_least is None and mean.at_most is None:
        return ""
    others = [each for each in means if each.either and each.subject == mean.subject]
    if mean.is_met:
        verdict = "met"
    elif mean.either and any(each.is_met for each in others):
        verdict = "met by the other"
    else:
        verdict = "missed"
    return verdict if mean.cases == mean.possible else f"{verdict}, on part of the grid"


def average(
    report: Report,
    subject: str,
    belongs: Callable[[Case], bool],
    others: Sequence[str],
    at_least: float | None = None,
    either: bool = False,
) -> Iterator[Mean]:
    compared = (each.compare(others) for each in report.measurements if belongs(each.case))
    if ratios := [ratio for ratio in compared if ratio is not None]:
        value, possible = statistics.geometric_mean(ratios), sum(map(belongs, report.grid))
        against, least = name_rivals(others), min(ratios)
        yield Mean(subject, against, value, len(ratios), possible, at_least, None, either, least)


def average_pass(report: Report, element: str, direction: str) -> Iterator[Mean]:
    def belongs(case: Case) -> bool:
        return (case.suite, case.element, case.direction) == ("grid", element, direction)

    subject = f"{element} {direction}"
    if not report.on_cpu:
        target = None if element == "f32" else GPU_RATIOS[direction]
        yield from average(report, subject, belongs, report.baselines, target)
        yield from average(report, subject, belongs, [FA3])
        return
    target, either = CPU_RATIOS.get(element, {}).get(direction), element == "f32"
    yield from average(report, subject, belongs, report.baselines, target, either)
    share = CPU_SHARE_OF_PEAK if either else None
    yield from average(report, subject, belongs, [FMA_PEAK], share, either)


def average_decoding(report: Report, element: str) -> Iterator[Mean]:
    def belongs(case: Case) -> bool:
        return (case.suite, case.element) == ("decoding", element)

    subject = f"{element} decoding"
    share = None if report.on_cpu else GPU_SHARE_OF_COPY
    yield from average(report, subject, belongs, [COPY], share)
    yield from average(report, subject, belongs, report.baselines)
    yield from average(report, subject, belongs, [FA3])


def average_variants(report: Report, element: str, direction: str) -> Iterator[Mean]:
    def belongs(name: str | None, case: Case) -> bool:
        in_pass = (case.suite, case.element, case.direction) == ("variants", element, direction)
        return in_pass and name in (None, case.variant.name)

    subject = f"{element} variants {direction}"
    yield from average(report, subject, partial(belongs, None), [FLEX], FLEX_RATIO)
    for name in dict.fromkeys(case.variant.name for case in report.grid):
        yield from average(report, f"{element} {name} {direction}", partial(belongs, name), [FLEX])


def classify_call(case: Case) -> str:
    if case.decodes:
        return "decoding"
    kind = "plain" if case.is_plain else "tensor masks" if case.has_tensor_mask else "variants"
    return f"{kind} {case.direction}"


def average_models(report: Report, element: str, eager: bool) -> Iterator[Mean]:
    def belongs(kind: str | None, case: Case) -> bool:
        is_of_run = (case.suite, case.element, case.eager) == ("models", element, eager)
        return is_of_run and kind in (None, classify_call(case))

    examples = {classify_call(case): case for case in report.grid if belongs(None, case)}
    for kind, case in sorted(examples.items()):
        subject, of_kind = f"{element} models, {kind}{', eager' * eager}", partial(belongs, kind)
        if case.decodes:
            yield from average(report, subject, of_kind, PEERS)
            yield from average(report, subject, of_kind, [COPY], MODEL_SHARE_OF_COPY)
        else:
            target = MODEL_RATIOS[case.direction] if case.is_plain else MODEL_VARIANT_RATIO
            yield from average(report, subject, of_kind, PEERS, target)


def compare_lengths(short: Measurement, long: Measurement) -> Iterator[Mean]:
    factor = long.case.keys / short.case.keys
    subject = f"{long.case.element} {long.case.direction}, {factor:g} times the length"
    speed = long.rates[ATTNC] / short.rates[ATTNC]
    yield Mean(subject, "its own FLOP/s", speed, 2, 2, at_least=1 - SCALING_MARGIN)
    assert short.peak_bytes
    assert long.peak_bytes
    memory = long.peak_bytes / short.peak_bytes / factor
    yield Mean(subject, "its own bytes per position", memory, 2, 2, at_most=1 + SCALING_MARGIN)


def list_means(report: Report) -> list[Mean]:
    means: list[Mean] = []
    elements = dict.fromkeys(case.element for case in report.grid)
    for element, direction in product(elements, DIRECTIONS):
        means += average_pass(report, element, direction)
    for element in elements:
        means += average_decoding(report, element)
    for direction in DIRECTIONS:
        pair = [
            each
            for each in report.measurements
            if (each.case.suite, each.case.direction) == ("scaling", direction) and each.rates
        ]
        if len(pair) == 2:
            means += compare_lengths(*pair)
    for element, direction in product(elements, DIRECTIONS):
        means += average_variants(report, element, direction)
    for element, eager in product(elements, (False, True)):
        means += average_models(report, element, eager)
    return means
