"""Draws a report as bars: a panel for each kind of case, and a group for each size."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .cases import Case
from .reporting import list_names
from .results import (
    ATTNC,
    CEILINGS,
    CUDNN,
    EFFICIENT,
    FA3,
    FLASH,
    FLEX,
    PYTORCH,
    Measurement,
    Report,
)

COLORS = {
    ATTNC: "#0072b2",
    PYTORCH: "#e69f00",
    FLASH: "#e69f00",
    CUDNN: "#009e73",
    EFFICIENT: "#56b4e9",
    FA3: "#cc79a7",
    FLEX: "#d55e00",
}
DECODING_LABEL = "keys, batch \N{MULTIPLICATION SIGN} K/V heads, head size"
PANELS_PER_ROW = 4
PANEL_INCHES = (4.2, 2.7)


def place(case: Case) -> tuple[str, str]:
    """Returns the title of the case's panel, and the label of its bars."""
    length = f"{case.keys / 1024:g}k"
    if case.suite == "models":
        kind = "decoding" if case.decodes else case.direction
        title = f"{case.element} {case.model} {kind}{', eager' * case.eager}"
        return title, f"{case.keys}\n{case.variant.name}"
    if case.suite == "decoding":
        label = f"{length}\n{case.batch}\N{MULTIPLICATION SIGN}{case.kv_heads}\nD{case.head_size}"
        return f"{case.element} decoding, groups of {case.group}", label
    if case.suite == "scaling":
        return f"{case.element} ten times the length", f"{length}\n{case.direction}"
    if case.suite == "variants":
        title = f"{case.element} {case.variant.name} {case.direction}"
        return title, f"{length}\nD{case.head_size}"
    grouped = " grouped" if case.group > 1 else ""
    return (
        f"{case.element} D={case.head_size}{grouped} {case.variant.name} {case.direction}",
        length,
    )


def draw_panel(axes: Axes, report: Report, measurements: Sequence[Measurement]) -> None:
    unit, scale = report.get_unit(measurements[0].case)
    names = [name for name in list_names(measurements) if name not in CEILINGS]
    width = 0.8 / len(names)
    for position, each in enumerate(measurements):
        for index, name in enumerate(names):
            x = position - 0.4 + (index + 0.5) * width
            if name in each.rates:
                axes.bar(x, each.rates[name] / scale, width, color=COLORS[name])
            elif name in each.absences:
                text = f" {each.absences[name].kind}"
                axes.text(x, 0, text, color=COLORS[name], rotation=90, ha="center", va="bottom")
        for name in each.rates.keys() & CEILINGS:
            axes.hlines(each.rates[name] / scale, position - 0.45, position + 0.45, color="black")
    axes.set_xticks(range(len(measurements)), [place(each.case)[1] for each in measurements])
    axes.set(xlim=(-0.6, len(measurements) - 0.4), ylabel=unit, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    decoding = measurements[0].case.suite == "decoding"
    axes.set_xlabel(DECODING_LABEL if decoding else "length")


def draw(report: Report, path: Path) -> None:
    panels: dict[str, list[Measurement]] = defaultdict(list)
    for each in sorted(report.measurements, key=lambda each: each.case.suite != "grid"):
        panels[place(each.case)[0]].append(each)
    columns = min(len(panels), PANELS_PER_ROW)
    rows = math.ceil(len(panels) / columns)
    size = PANEL_INCHES[0] * max(columns, 2), PANEL_INCHES[1] * rows + 0.8
    figure = Figure(size, layout="constrained")
    first_with_unit: dict[str, Axes] = {}
    for index, (title, measurements) in enumerate(panels.items(), 1):
        unit, _ = report.get_unit(measurements[0].case)
        axes = figure.add_subplot(rows, columns, index, sharey=first_with_unit.get(unit))
        first_with_unit.setdefault(unit, axes)
        axes.set_title(title, fontsize="medium")
        draw_panel(axes, report, measurements)

    names = list_names(report.measurements)
    keys: list[Patch | Line2D] = [Patch(color=COLORS[n], label=n) for n in names if n in COLORS]
    if ceilings := [name for name in names if name in CEILINGS]:
        keys.append(Line2D([], [], color="black", label=" or ".join(ceilings)))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.suptitle(report.title)
    figure.savefig(path, dpi=100)
