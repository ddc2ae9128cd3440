"""What the compiler needs for many layers and for large constants."""

import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import attnc
from examples.gpt2.model import Generator, Layout
from harness.tools import attempt, compile_in, succeed, tool

# A child's peak would start from that of this process, so a small one starts the compiler.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)
sys.exit(status != 0)
"""


@dataclass
class Usage:
    seconds: float
    bytes: int


def measure(source, target="cpu"):
    command = tool("attn-compile"), source, f"--target={target}", "-o", source.with_suffix(".so")
    seconds, peak = succeed(sys.executable, "-S", "-c", MEASURE, *command).stdout.split()
    return Usage(float(seconds), int(peak))


def measure_gpt2(folder, layers, layout):
    def weights(text):
        return [(*each.split(":"), None) for each in text.split()]

    layer = "gain1:e bias1:e wq:ehd bq:hd wk:ehd bk:hd wv:ehd bv:hd wo:hde bo:e "
    layer += "gain2:e bias2:e up:ef up_bias:f down:fe down_bias:e"
    sizes = {"n_embd": 1024, "n_head": 16, "n_inner": None, "vocab_size": 999, "n_positions": 1024}
    model = SimpleNamespace(
        layout=layout,
        config=SimpleNamespace(**sizes, layer_norm_epsilon=1e-5),
        layers=[weights(layer)] * layers,
        others=weights("words:words places:places gain:e bias:e head:words"),
    )
    (folder / "model.mlir").write_text(Generator.write_ir(model))
    return measure(folder / "model.mlir")


def test_memory_for_each_layer(tmp_path):
    few, many = (measure_gpt2(tmp_path, layers, Layout(tp=8, cp=2)) for layers in (2, 26))
    assert (many.bytes - few.bytes) / 24 < (1e9 - few.bytes) / 124


@pytest.mark.timed
@pytest.mark.parametrize("stages", [0, 2])
def test_ten_times_the_layers(tmp_path, stages):
    few, many = (
        measure_gpt2(tmp_path, layers, Layout(tp=8, cp=2, stages=(layers // 2,) * stages))
        for layers in (30, 300)
    )
    assert many.seconds < 12 * few.seconds
    assert many.bytes < 12 * few.bytes


@pytest.mark.slow
def test_126_layers(tmp_path):
    assert measure_gpt2(tmp_path, 126, Layout(tp=8, cp=2)).bytes < 1e9


def test_the_stack_does_not_grow_with_each_call(tmp_path):
    steps = "\n".join(
        f"%x{n + 1} = linalg.matmul ins(%x{n}, %w : !t, !t) outs(%w : !t) -> !t" for n in range(999)
    )
    ir = f"""!t = tensor<1x1xf32>
    func.func @main(%x0: !t, %w: !t) -> !t {{
      {steps}
      return %x999 : !t
    }}"""
    compile_in(tmp_path, ir, "--target=cpu", "-o", "libmodel.so")
    program, results = attnc.load(tmp_path / "libmodel.so"), []
    one = np.ones((1, 1), np.float32)
    usual = threading.stack_size(256 * 1024)
    thread = threading.Thread(target=lambda: results.append(program(one, one).item()))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert results == [1000]


def write_constant(path, values, form):
    """The program returns the constant, reshaped."""
    element = {"float32": "f32", "int16": "i16", "bool": "i1"}[values.dtype.name]
    type_ = f"tensor<{'x'.join(map(str, values.shape))}x{element}>"
    flat = f"tensor<{values.size}x{element}>"
    data = np.packbits(values, bitorder="little") if element == "i1" else values
    literal, resources = f'dense<"0x{data.tobytes().hex()}">', ""
    if form == "list":
        literal = f"dense<{values.tolist()}>".lower().replace("], ", "],\n")
    if form.startswith("resource"):
        literal = "dense_resource<weights>"
        blob = f'weights: "0x04000000{values.tobytes().hex()}"'
        resources = f"{{-# dialect_resources: {{ builtin: {{ {blob} }} }} #-}}"
    path.write_text(f"""func.func @main() -> {flat} {{
      %c = arith.constant {literal} : {type_}
      %y = tensor.collapse_shape %c [[0, 1]] : {type_} into {flat}
      return %y : {flat}
    }}
    {resources}""")
    if form.endswith("bytecode"):
        succeed(tool("attn-opt"), path, "--emit-bytecode", "-o", path.with_suffix(".mlirbc"))
        return path.with_suffix(".mlirbc")
    return path


@pytest.mark.quick
@pytest.mark.parametrize("form", ["hex", "list", "resource", "bytecode", "resource-bytecode"])
def test_memory_for_a_constant(tmp_path, form):
    """The library is for two targets, and holds the data once."""
    rows = 2048 if form == "list" else 8192
    values = np.random.default_rng(0).integers(-99, 99, (rows, 2048)).astype(np.float32)
    small = measure(write_constant(tmp_path / "small.mlir", values[:1], form), "cpu,sm_86")
    large = measure(write_constant(tmp_path / "large.mlir", values, form), "cpu,sm_86")
    assert large.bytes - small.bytes < 2.5 * values.nbytes
    assert (tmp_path / "large.so").stat().st_size < 1.1 * values.nbytes
    np.testing.assert_array_equal(attnc.load(tmp_path / "large.so")(), values.ravel())


@pytest.mark.quick
@pytest.mark.parametrize("form", ["hex", "list", "resource"])
@pytest.mark.parametrize("dtype", [np.int16, np.bool_])
def test_long_literals_of_other_types(tmp_path, form, dtype):
    values = np.random.default_rng(0).integers(-1, 2, (1001, 301)).astype(dtype)
    # Whole pieces of a list are then one number.
    values[:900] = 1
    measure(write_constant(tmp_path / "model.mlir", values, form))
    np.testing.assert_array_equal(attnc.load(tmp_path / "model.so")(), values.ravel())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("form", "old", "new", "error"),
    [
        ("hex", "0x0000", "0x", "model.mlir:2:12: error: 159998 bytes of data do not fit"),
        ("hex", "0x0000", "0x00zz", "model.mlir:2:"),
        ("resource", "0x040000000000", "0x04000000", "model.mlir:2:12: error"),
        ("list", "0.0],\n[0.0, ", "0.0, 0.0],\n[", "model.mlir:2:12: error: the list of elements"),
        ("list", "0.0],\n[", "0.0, ", "model.mlir:2:12: error: the list of elements"),
        ("list", "0.0],\n[", "true],\n[", "model.mlir:2:12: error"),
        ("list", "collapse_shape", "collapse", "model.mlir:202:12: error"),
    ],
)
def test_a_wrong_long_literal(tmp_path, form, old, new, error):
    source = write_constant(tmp_path / "model.mlir", np.zeros((200, 200), np.float32), form)
    source.write_text(source.read_text().replace(old, new, 1))
    done = attempt(tool("attn-compile"), source, "--target=cpu", "-o", tmp_path / "model.so")
    assert done.returncode == 1
    assert error in done.stderr[:1000]
