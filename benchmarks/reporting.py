"""Writes a report as Markdown and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import product

from .cases import Suite
from .results import ATTNC, CEILINGS, CONTENDERS, FLEX, PEERS, Measurement, Report, name_rivals
from .tables import format_table
from .targets import Mean, judge, list_means

HEADINGS: dict[Suite, str] = {
    "grid": "Forward and backward",
    "decoding": "Decoding",
    "scaling": "Ten times the length",
    "variants": "Variants",
    "models": "Models",
}


def list_names(measurements: Sequence[Measurement]) -> list[str]:
    present = {name for each in measurements for name in (*each.rates, *each.absences)}
    return [name for name in (*CONTENDERS, *CEILINGS) if name in present]


def format_rate(report: Report, measurement: Measurement, name: str) -> str:
    if name in measurement.rates:
        return f"{measurement.rates[name] / report.get_unit(measurement.case)[1]:.1f}"
    return measurement.absences[name].kind if name in measurement.absences else ""


def format_progress(report: Report, measurement: Measurement) -> str:
    rates = (f"{n} {format_rate(report, measurement, n)}" for n in list_names([measurement]))
    failure = measurement.absences.get(ATTNC)
    ending = f": {failure.reason}" if failure else f" {report.get_unit(measurement.case)[0]}"
    return f"{measurement.case!s:<68} {', '.join(rates)}{ending}"


def format_measurements(report: Report, measurements: Sequence[Measurement]) -> str:
    def format_row(each: Measurement) -> list[str]:
        ratios = (each.compare(others) for others in comparisons.values())
        return [
            str(each.case),
            *(format_rate(report, each, name) for name in names),
            *(f"{ratio:.2f}" if ratio else "" for ratio in ratios),
            f"{each.timings[ATTNC].median * 1e3:.3f}" if ATTNC in each.timings else "",
            f"{each.peak_bytes / 2**20:.1f}" if each.peak_bytes else "",
        ]

    names = list_names(measurements)
    rivals = [PEERS] if measurements[0].case.suite == "models" else [report.baselines, (FLEX,)]
    comparisons = {
        f"over {name_rivals(others)}": others
        for others in (*rivals, *((name,) for name in CEILINGS))
        if set(others) & set(names)
    }
    header = ["Case", *names, *comparisons, "attnc ms", "attnc MiB"]
    return format_table(header, list(map(format_row, measurements)))


def format_means(report: Report) -> str:
    def format_row(mean: Mean) -> list[str]:
        bounds = {"at least": mean.at_least, "at most": mean.at_most}
        target = ", ".join(f"{words} {bound:.2f}" for words, bound in bounds.items() if bound)
        count = f"{mean.cases} of {mean.possible}"
        values = f"{mean.value:.2f}", f"{mean.least:.2f}" if mean.least else ""
        return [mean.subject, mean.against, count, *values, target, judge(mean, means)]

    means = list_means(report)
    header = ["attnc", "Over", "Cases", "Geometric mean", "Weakest", "Target", "Verdict"]
    return format_table(header, list(map(format_row, means)), left=2)


def format_markdown(report: Report) -> str:
    def format_list(entries: dict[str, str]) -> str:
        return "\n".join(f"- {name}: {text}" for name, text in entries.items())

    parts = [f"# {report.title}", format_means(report)]
    for (suite, heading), decodes in product(HEADINGS.items(), (False, True)):
        part = suite, decodes
        if chosen := [m for m in report.measurements if (m.case.suite, m.case.decodes) == part]:
            unit, _ = report.get_unit(chosen[0].case)
            parts += [f"## {heading}, in {unit}", format_measurements(report, chosen)]
    absences = {
        f"{name}, {each.case}": f"{absence.kind}: {absence.reason}"
        for each in report.measurements
        for name, absence in each.absences.items()
    }
    lists = {"Not timed": absences, "Setting": report.setting, "Method": report.method}
    for heading, entries in lists.items():
        parts += [f"## {heading}", format_list(entries)] if entries else []
    return "\n\n".join(parts) + "\n"


def format_json(report: Report) -> str:
    def describe(measurement: Measurement) -> dict[str, object]:
        case = measurement.case
        described = {each.name: getattr(case, each.name) for each in fields(case)}
        derived = {"variant": case.variant.name, "queries": case.queries, "work": case.work}
        return {"name": str(case), **asdict(measurement), "case": described | derived}

    means = list_means(report)
    content = {
        "setting": report.setting,
        "method": report.method,
        "means": [asdict(mean) | {"verdict": judge(mean, means)} for mean in means],
        "measurements": list(map(describe, report.measurements)),
    }
    return json.dumps(content, indent=1) + "\n"
