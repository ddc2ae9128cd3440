"""Reads the examples of the manual."""

import os
import re
import shlex
import sys
from pathlib import Path

from harness.tools import ROOT, succeed

TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]


def read_blocks(page):
    """Returns the language and the text of each fenced block. `py` marks a fragment."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S)


def read_python(page):
    return "\n".join(text for language, text in read_blocks(page) if language == "python")


def follow_tutorial(folder, tools, **environment):
    (_, model), *steps = read_blocks(TUTORIAL)
    (folder / "model.mlir").write_text(model)
    script = [text if kind == "sh" else f"python -c {shlex.quote(text)}" for kind, text in steps]
    settings = {
        "PATH": f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
    succeed("bash", "-euc", "\n".join(script), cwd=folder, env=os.environ | settings | environment)
    assert (folder / "sixteen.npy").exists()
