"""The installed package, moved elsewhere, and examples/embedding built against it."""

import json
import re
import subprocess

import numpy as np
import pytest

from harness import reference
from harness.programs import Attention
from harness.tools import BUILD, ROOT, attempt, read_setting, save_inputs, succeed, tool

EXAMPLE = ROOT / "examples/embedding"


def configure(source, folder, *options):
    compilers = [f"CMAKE_{language}_COMPILER" for language in ("C", "CXX")]
    settings = [f"-D{name}={read_setting(name)}" for name in [*compilers, "MLIR_DIR"]]
    succeed("cmake", "-S", source, "-B", folder, "-GNinja", *settings, *options)


def install(folder):
    succeed("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def run(prefix, program, arguments, folder):
    output = folder / "output.npy"
    inputs = save_inputs(arguments, folder)
    succeed(prefix / "bin/attn-run", program, *inputs, f"--output={output}", cwd=folder)
    return np.load(output)


def attend(x):
    case = Attention(heads=4, kv_heads=4, queries=21, keys=21, head_size=16, mask="causal")
    return reference.forward(case, dict.fromkeys("qkv", x), np.float64, np.float64)["out"]


def test_the_example_on_the_package(tmp_path):
    prefix, built = install(tmp_path), tmp_path / "toy"
    for file in prefix.glob("lib*/cmake/Attn/*"):
        assert str(ROOT) not in file.read_text()
    configure(EXAMPLE, built, f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", built, "--parallel", "1")
    assert "attn" not in succeed("ldd", built / "toy-opt").stdout

    x = np.random.default_rng(0).standard_normal((1, 4, 21, 16), np.float32)
    rates = np.float32([0, 0.05, 0.1, 0.2])
    local = tmp_path / "local.mlir"
    succeed(built / "toy-opt", EXAMPLE / "model.mlir", "--toy-pipeline", "-o", local)
    assert "tensor<2xf32> {attn.sharding = #attn.sharding<@mesh, [{tp}]>" in local.read_text()
    faded = x * np.exp(-rates[:, None, None] * np.arange(21)[:, None])
    np.testing.assert_allclose(run(prefix, local, [x, rates], tmp_path), attend(faded), atol=2e-6)

    lowered = succeed(built / "toy-opt", local, "--toy-back-end").stdout
    assert not re.search(r"attn\.(start|wait|transfer|rank|local_sdpa)", lowered)
    # K and V travel together, and each of the ring's starts and waits has become its calls.
    starts, waits = (local.read_text().count(f"attn.{name} ") for name in ("start", "wait"))
    calls = [lowered.count(f"call @toy_{name}(") for name in ("open", "post_f32", "collect_f32")]
    assert calls == [starts, 2 * starts, 2 * waits] != [0, 0, 0]

    # Its few dialects and interfaces must be all that the passes need.
    for name in ("Partition/upstream", "Partition/variants", "Partition/stages"):
        options = ROOT / f"test/lit/{name}.mlir", "--split-input-file"
        options += ("--attn-shard-pipeline=raise decompose",)
        expected = succeed(tool("attn-opt"), *options).stdout
        assert succeed(built / "toy-opt", *options).stdout == expected

    library = tmp_path / "libmodel.so"
    said = succeed(built / "from-c", "cpu", library).stdout
    assert "model_main" in said
    assert "The result's rows are split along cp." in said
    np.testing.assert_allclose(run(prefix, library, [x], tmp_path), attend(x), atol=2e-6)
    refused = attempt(built / "from-c", "cpu,sm_1", library)
    assert (refused.returncode, "sm_1" in refused.stderr) == (1, True)


def test_the_runtime_alone_needs_no_mlir(tmp_path):
    prefix = install(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
        project(User C)
        find_package(Attn 0.1 REQUIRED COMPONENTS Runtime)
        add_executable(user user.c)
        target_link_libraries(user Attn::Runtime)""")
    (tmp_path / "user.c").write_text("""#include <attn/runtime.h>
        int main(void) { int count; return attn_gpu_count(&count); }""")
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"
    configure(tmp_path, tmp_path / "built", f"-DCMAKE_PREFIX_PATH={prefix}", hidden)
    succeed("cmake", "--build", tmp_path / "built")
    succeed(tmp_path / "built/user")

    for program in ("attn-run", "attn-compile"):
        assert str(prefix) in succeed("ldd", prefix / "bin" / program).stdout
    (tmp_path / "product.mlir").write_text("""!t = tensor<40x40xf32>
        func.func @main(%x: !t) -> !t {
          %y = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
          return %y : !t
        }""")
    x = np.arange(1600, dtype=np.float32).reshape(40, 40) % 7
    np.testing.assert_array_equal(run(prefix, "product.mlir", [x], tmp_path), x + x @ x)
    simulated = prefix / "bin/attn-gpu-sim", "--", prefix / "bin/attn-run", "product.mlir"
    done = succeed(*simulated, *save_inputs([x], tmp_path), "--output=gpu.npy", cwd=tmp_path)
    assert "running on the GPU" in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "gpu.npy"), x + x @ x)


@pytest.mark.slow
def test_the_pipeline_target_holds_the_compiler(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
        project(User CXX)
        find_package(Attn REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user Attn::Pipeline)""")
    (tmp_path / "user.cpp").write_text("""#include "attn/Pipeline/Compile.h"
        auto *volatile compile = mlir::attn::compileToLibrary;
        int main() { return !compile; }""")
    configure(tmp_path, tmp_path / "built", f"-DCMAKE_PREFIX_PATH={install(tmp_path)}")
    succeed("cmake", "--build", tmp_path / "built")
    succeed(tmp_path / "built/user")


def test_the_dialect_alone_needs_nothing_but_mlir(tmp_path):
    """The first test has linked these sources, so only the plan of the build is checked."""
    configure(EXAMPLE, tmp_path, f"-DATTN_CHECKOUT={ROOT}")
    assert not re.search("PTXAS|NCCL|BLAS|GTest|LLD_DIR", (tmp_path / "CMakeCache.txt").read_text())
    commands = succeed("ninja", "-C", tmp_path, "-t", "commands", "toy-opt").stdout
    folders = set(re.findall(rf" -c {ROOT}/(\w+/\w+)/", commands))
    libraries = {f"lib/{name}" for name in ("Analysis", "Dialect", "Documents", "Support")}
    assert folders == libraries | {"examples/embedding"}
    assert f"{ROOT}/runtime" not in commands


@pytest.mark.parametrize(("axis", "errors"), [("cp", []), ("tp", [2])])
def test_the_language_server_verifies(axis, errors):
    text = f"""attn.mesh @mesh <cp = 2>
    func.func @f(%x: tensor<4xf32>) {{
      %y = attn.shard %x <@mesh, [{{{axis}}}]> : tensor<4xf32>
      return
    }}"""
    document = {"uri": "file:///model.mlir", "languageId": "mlir", "version": 1, "text": text}
    requests = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps(request | {"jsonrpc": "2.0"}) for request in requests]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    received = subprocess.check_output(tool("attn-lsp-server"), input=sent.encode(), timeout=60)
    replies = [json.loads(body) for body in re.split(rb"Content-Length: \d+", received)[1:]]
    (found,) = (reply["params"]["diagnostics"] for reply in replies if "params" in reply)
    assert [each["range"]["start"]["line"] for each in found] == errors


@pytest.mark.parametrize("file", ["bin/attn-run", "bin/attn-compile", "lib/libattn_runtime.so"])
def test_no_library_is_sought_in_the_working_directory(file):
    listing = succeed("readelf", "--dynamic", BUILD / file).stdout
    assert "NEEDED" in listing
    assert not any("" in path.split(":") for path in re.findall(r"RUNPATH.*\[(.*)\]", listing))
