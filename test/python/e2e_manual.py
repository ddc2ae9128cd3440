"""Reads the examples of the manual."""

import re

from e2e_tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]


def read_blocks(page):
    """Returns the language and the text of each fenced block. `py` marks a fragment."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S)


def read_python(page):
    return "\n".join(text for language, text in read_blocks(page) if language == "python")
