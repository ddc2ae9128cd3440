"""Runs attn-compile --explain, and reads its page."""

import json
import re
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from harness.programs import Small, on_qkv, split
from harness.tools import compile_in


def on_sequence(layout="", ranks=3, **fields):
    """A case whose Q, K and V have their rows split over one axis."""
    return Small(mesh=f"cp = {ranks}", shardings=on_qkv(split(rows=f"{{cp}} {layout}")), **fields)


def report(ir, form, *options):
    with tempfile.TemporaryDirectory() as folder:
        compile_in(Path(folder), ir, f"--explain={form}", *options, "-o", "report")
        return Path(folder, "report").read_text(encoding="utf-8")


def explain(program, *options):
    """The JSON of @main."""
    print(program.ir)
    (function,) = json.loads(report(program.ir, "json", *options))["functions"]
    return function


def per_rank(entry, field):
    return [rank[field] for rank in entry["ranks"]]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def read_mask(self):
        """The rank of each cell of the first mask, or -1."""
        found = re.search(r"viewBox='0 0 (\d+) (\d+)'[^>]*><g id(.*?)</g>", self.source, re.S)
        grid = np.full((int(found[2]), int(found[1])), -1)
        for path, rank in re.findall(r" d='(.*?)'><title>rank (\d+)", found[3]):
            for rectangle in re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", path):
                column, row, width, height = map(int, rectangle)
                grid[row : row + height, column : column + width] = int(rank)
        return grid
