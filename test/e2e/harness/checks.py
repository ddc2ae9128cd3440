"""Runs compiled programs, and compares them with the reference."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from harness import reference
from harness.dropout import with_kept_pairs
from harness.expectations import expect, expect_both_passes, plain_types
from harness.ir import DTYPES, Program, tensor_type
from harness.tools import execute, succeed, tool


def check_program(device, program, arguments, expectations):
    execution = execute(device, program, [arguments[name] for name in program.arguments])
    for name, actual in zip(program.results, execution.results, strict=True):
        expectations[name].check(name, actual)
    return execution


def decompose(program):
    """The same program in linalg. One with a mesh is partitioned first."""
    passes = ["--attn-shard-pipeline"] * bool(program.mesh) + ["--attn-decompose"]
    ir = succeed(tool("attn-opt"), *passes, input=program.ir).stdout
    left = ("sdpa", "attn.merge", "_backward", "weight_sums", "attn.variant")
    assert not [op for op in left if op in ir]
    return SimpleNamespace(ir=ir, arguments=program.arguments, results=program.results)


def check_forward(device, case, arguments=None):
    arguments = arguments or case.draw()
    expectations = expect(reference.forward, case, arguments, device)
    return check_program(device, case.forward(), arguments, expectations)


def check_backward(device, case, arguments=None):
    """Runs the backward op alone, on the `out` and `lse` of plain attention."""
    arguments = arguments or case.draw_for_backward()
    saved = reference.forward(case, with_kept_pairs(case, arguments), **plain_types(case))
    expectations = expect(reference.backward, case, arguments, device)
    return check_program(device, case.backward(), arguments | saved, expectations)


def check_both_passes(device, case):
    arguments = case.draw_for_backward()
    expectations = expect_both_passes(case, arguments, device)
    return check_program(device, case.both_passes(), arguments, expectations)


def check_all_results(device, case, arguments=None):
    """Checks both passes and lse, and returns the results by name."""
    arguments = arguments or case.draw_for_backward()
    program = case.both_passes(case.forward_results)
    expectations = expect_both_passes(case, arguments, device)
    execution = check_program(device, program, arguments, expectations)
    return dict(zip(program.results, execution.results, strict=True))


def check_lengths(device, case, lengths):
    for queries, keys in lengths:
        check_all_results(device, replace(case, queries=queries, keys=keys))


def count_by_kernel(check, chip, case):
    """Runs one of the checks above on a simulated GPU, and returns the simulator's statistics."""
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        check(chip.with_simulator_option(f"--stats={stats}"), case)
        return json.loads(stats.read_text())["kernels"]


def assert_nothing_travels(execution):
    for rank in execution.ranks:
        assert (rank["bytes_received"], rank["collectives"]) == (0, {})


def check_reshard(device, mesh, shardings, shape, element="i32", dynamic=False):
    """Takes an integer tensor through the shardings in turn, which must not change it."""
    types = {"x0": tensor_type(["?"] * len(shape) if dynamic else shape, element)}
    last = f"x{len(shardings) - 1}"
    program = Program(types, ["x0"], [], [last], mesh, {"x0": shardings[0], last: shardings[-1]})
    for step, sharding in enumerate(shardings[1:]):
        program.add_shard(f"x{step + 1}", f"x{step}", sharding)

    dtype = DTYPES[element]
    low, high = (0, 1) if element == "i1" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.random.default_rng(0).integers(low, high, shape, dtype, endpoint=True)
    execution = execute(device, program, [values])
    np.testing.assert_array_equal(execution.results[0], values, strict=True)
    return execution
