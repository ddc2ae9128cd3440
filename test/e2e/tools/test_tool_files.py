"""The tools replace only their own files, and leave nothing behind when a signal ends them."""

import os
import signal
import subprocess
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import attnc
from harness.tools import HANG_SECONDS, attempt, simulated, succeed, tool

pytestmark = pytest.mark.quick


def write_program(element="f32", op="arith.negf"):
    return f"""func.func @main(%x: tensor<3x{element}>) -> tensor<3x{element}> {{
  %y = {op} %x : tensor<3x{element}>
  return %y : tensor<3x{element}>
}}
"""


RUN = "attn-run model.mlir --target=cpu --input=x.npy"
# Each writes the file `out.h`.
COMMANDS = {
    "text": "attn-opt model.mlir -o out.h",
    "generic": "attn-opt model.mlir --mlir-print-op-generic --mlir-print-debuginfo -o out.h",
    "no-module": "attn-opt model.mlir --no-implicit-module -o out.h",
    "bytecode": "attn-opt model.mlir --emit-bytecode -o out.h",
    "header": "attn-compile model.mlir --target=cpu -o out.so",
    "ptx": "attn-compile model.mlir --target=sm_86 --emit=ptx -o out.h",
    "report": "attn-compile model.mlir --explain -o out.h",
    "json": "attn-compile model.mlir --explain=json -o out.h",
    "html": "attn-compile model.mlir --explain=html -o out.h",
    "result": f"{RUN} --output=out.h",
    "statistics": f"{RUN} --output=y.npy --stats=out.h",
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(write_program())
    np.save("x.npy", np.ones(3, np.float32))


def split(command):
    name, *words = command.split()
    return tool(name), *words


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(command, cause, **options):
    before = snapshot()
    done = attempt(*split(command), **options)
    assert (done.returncode, snapshot()) == (1, before)
    assert "error" in done.stderr
    assert cause in done.stderr


@each_command
def test_an_empty_file_or_an_earlier_output_is_replaced_and_keeps_its_mode(command):
    out = Path("out.h")
    out.touch()
    for mode, op in [(0o600, "math.exp"), (0o754, "arith.negf")]:
        Path("model.mlir").write_text(write_program(op=op))
        out.chmod(mode)
        earlier = out.stat()
        succeed(*split(command))
        assert out.stat().st_ino != earlier.st_ino
        assert out.stat().st_size > 0
        assert out.stat().st_mode == earlier.st_mode


@each_command
def test_a_file_that_someone_wrote_stays(command):
    Path("out.h").write_text(write_program() + "// Written by hand.\n\n")
    assert_refused(command, "out.h: this file is no earlier output")


@pytest.mark.parametrize(
    ("command", "original"),
    [
        (f"{RUN} --output=out", "x.npy"),
        ("attn-compile model.mlir --target=cpu -o out", tool("../lib/libattn_runtime.so")),
        ("attn-opt model.mlir -o out", "model.mlir"),
    ],
)
def test_a_file_of_the_right_format_from_elsewhere_stays(command, original):
    Path("out").write_bytes(Path(original).read_bytes())
    assert_refused(command, "out: this file is no earlier output")


@pytest.mark.parametrize("kind", ["text", "header", "report", "result", "statistics"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_the_program_stays_under_any_name(kind, link):
    link(Path("out.h"), "model.mlir")
    assert_refused(COMMANDS[kind], "out.h: this is an input")


def test_an_earlier_output_stays_while_it_is_an_input():
    succeed(*split(f"{RUN} --output=y.npy"))
    assert_refused("attn-run model.mlir --input=y.npy --output=./y.npy", "this is an input")
    succeed(*split("attn-opt model.mlir -o printed.mlir"))
    assert_refused("attn-opt printed.mlir -o printed.mlir", "this is an input")
    with Path("printed.mlir").open() as source:
        assert_refused("attn-opt -o printed.mlir", "this is an input", stdin=source)


def test_one_file_cannot_be_two_outputs():
    Path("out.h").symlink_to("out.so")
    assert_refused(COMMANDS["header"], "given for two outputs")
    Path("y.npy").touch()
    Path("twin").hardlink_to("y.npy")
    assert_refused(f"{RUN} --output=y.npy --stats=twin", "given for two outputs")


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_the_package_s_bf16_results_are_read(element):
    x = np.array([1.5, -3e38, 1e-30], ml_dtypes.bfloat16)
    np.save("x.npy", attnc.compile(write_program("bf16"), target="cpu")(x))
    Path("model.mlir").write_text(write_program(element))
    succeed(*split(f"{RUN} --output=y.npy"))
    np.testing.assert_array_equal(np.load("y.npy"), x.astype(np.float32))


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start(*command, **options):
    """With default handlers, which a shell's background job would not have."""
    return subprocess.Popen(["env", "--default-signal", *command], **options)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "command",
    [
        "attn-opt model.mlir --attn-shard-pipeline=all-functions --attn-buffer-pipeline"
        " --attn-kernel-pipeline=target=sm_86 -o out",
        "attn-compile model.mlir --target=sm_86 -o out.so",
        "attn-run model.mlir --target=sm_86 --input=x.npy --output=y.npy",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_signal_ends_all_children(command, number, tmp_path):
    Path("ptxas").write_text("#!/bin/sh\nsleep 3600 &\necho $PPID $$ $! >started\nwait\n")
    Path("ptxas").chmod(0o755)
    Path("started").touch()
    before = snapshot().keys()
    environment = os.environ | {"ATTN_PTXAS": "./ptxas", "TMPDIR": str(tmp_path)}
    with start(*simulated("sm_86", 1).launcher, *split(command), env=environment) as process:
        wait_until(lambda: Path("started").read_text() or process.poll() is not None)
        # The tool is the simulator's only child.
        os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), number)
    assert process.returncode == 128 + number
    wait_until(lambda: not any(map(is_running, Path("started").read_text().split())))
    assert snapshot().keys() == before


def test_a_signal_while_files_are_written():
    """Nothing reads the pipe, so the tool waits there with its other output half done."""
    os.mkfifo("pipe")
    before = snapshot()
    with start(*split(f"{RUN} --output=y.npy --stats=pipe")) as process:
        wait_until(lambda: snapshot() != before or process.poll() is not None)
        process.terminate()
    assert (process.returncode, snapshot()) == (-signal.SIGTERM, before)
