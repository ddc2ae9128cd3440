"""Calls a Python function in a process that attn-gpu-sim runs."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sim_cuda import CallError, run_kernel

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("ATTN_BUILD_DIR", "build")
TOOL = BUILD / "bin" / "attn-gpu-sim"
CLANG = shutil.which("clang-22") or "clang"


@dataclass
class Run:
    status: int
    stderr: str
    # What the function returned, or the CallError that ended it.
    outcome: Any
    kernels: dict[str, Any]

    @property
    def result(self) -> Any:
        assert (self.status, self.stderr) == (0, ""), self.stderr
        assert not isinstance(self.outcome, CallError), self.outcome
        return self.outcome

    @property
    def error(self) -> str:
        """The first error. The program itself exits with 0, so the tool made the run fail."""
        assert self.status == 1
        assert self.stderr.startswith("attn-gpu-sim: error: "), self.stderr
        return self.stderr.splitlines()[0]


def simulate(
    function: Callable[..., Any], *arguments: Any, options: Sequence[str] = (), **keywords: Any
) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        if not any(option.startswith("--profile") for option in options):
            options = [f"--stats={stats}", *options]
        done = subprocess.run(
            [TOOL, *options, "--", sys.executable, __file__],
            input=pickle.dumps((function, arguments, keywords)),
            capture_output=True,
            timeout=120,
            check=False,
        )
        kernels = json.loads(stats.read_text())["kernels"] if stats.exists() else {}
    outcome = pickle.loads(done.stdout) if done.stdout else None
    return Run(done.returncode, done.stderr.decode(), outcome, kernels)


def make_ptx(body: str, target: str = "sm_80", version: str = "8.8") -> str:
    """Wraps the body in a kernel `test` with one array of 32-bit words, which is at %data.

    %t is the thread's index and %own the address of its word. %base is the address of dynamic
    shared memory, and %slot that of the thread's word there. %r0 is stored to %own at the end.
    """
    return f""".version {version}
.target {target}
.address_size 64
.extern .shared .align 16 .b8 memory[];
.visible .entry test(.param .u64 data) {{
.reg .pred %p<4>;
.reg .b16 %h<4>;
.reg .b32 %r<8>, %t, %base, %slot;
.reg .b64 %rd<4>, %data, %own;
ld.param.u64 %data, [data];
mov.u32 %t, %tid.x;
mad.wide.u32 %own, %t, 4, %data;
mov.u32 %base, memory;
mad.lo.u32 %slot, %t, 4, %base;
mov.b32 %r0, 0;
{body}
st.global.u32 [%own], %r0;
ret;
}}
"""


def run_body(
    body: str,
    threads: int = 32,
    words: int = 1024,
    shared: int = 4096,
    target: str = "sm_80",
    options: Sequence[str] = (),
    **launch: Any,
) -> Run:
    """Runs make_ptx(body) on the words 0, 1, 2 and so on. The result is each thread's word."""
    data = np.arange(words, dtype=np.uint32)
    run = simulate(
        run_kernel,
        make_ptx(body, target),
        "test",
        [data],
        threads=threads,
        shared=shared,
        options=[f"--arch={target.rstrip('a')}", *options],
        **launch,
    )
    if isinstance(run.outcome, list):
        run.outcome = run.outcome[0][:threads].tolist()
    return run


def line_of(text: str, body: str) -> int:
    """The line of make_ptx(body) on which `text` first appears."""
    ptx = make_ptx(body)
    return ptx[: ptx.index(text)].count("\n") + 1


def main() -> None:
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*arguments, **keywords)
    except CallError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    main()
