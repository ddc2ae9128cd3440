"""A profile's counts, against the simulator that executes and against arithmetic."""

import json
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from harness.ir import Program, tensor_type
from harness.profile import profile, profile_ranks
from harness.programs import Attention, DynamicAttention, on_qkv, split
from harness.tools import (
    ROOT,
    SM_80,
    SM_90A,
    attempt,
    compile_library,
    execute,
    succeed,
    tool,
)

# Of `mma.m16n8k16`, which is the unit of the statistics.
FLOPS_PER_OPERATION = 2 * 16 * 8 * 16
FEW_MULTIPROCESSORS = 3
GROUPED = DynamicAttention(heads=4, kv_heads=2, queries=300, keys=333, mask="causal")
RING = Attention(
    queries=600,
    keys=600,
    mask="causal",
    strategy="ring",
    mesh="cp = 3",
    shardings=on_qkv(split(rows="{cp} zigzag")),
)
PROBLEMS = {
    "causal": GROUPED,
    "decoding": replace(GROUPED, queries=3, keys=700, mask="causal, bottom_right"),
    "documents": replace(GROUPED, queries=700, keys=700, heads=2, segments=True),
    "ring of documents": replace(RING, segments=True),
    "window": replace(GROUPED, mask="causal, window = [70, 0]", sinks=True),
    "tensor mask": replace(GROUPED, mask="", allow="b1qk", dropout=0.1),
    "bias": replace(GROUPED, bias="1hqk", softcap=30.0),
    "key lengths": replace(GROUPED, batch=3, heads=2, key_lengths=True),
    "where": replace(GROUPED, mask="", where=lambda b, h, i, j: i - j < 100),
    "dilated": replace(GROUPED, keys=300, mask="causal, dilated = [[64, 1], [256, 2]]"),
    "odd head size": replace(GROUPED, head_size=100, value_size=100),
    "wide heads": replace(GROUPED, head_size=256, value_size=256, heads=2),
    "f32": replace(GROUPED, element="f32", heads=2),
    "all to all": replace(RING, heads=3, kv_heads=3, strategy="all_to_all"),
}
QUICK_PROBLEMS = list(PROBLEMS)[:4]


def check_against_execution(device, program, arrays, folder, element="bf16"):
    """The profile gets only the integers, and zeros for the rest."""
    device = device.with_multiprocessors(FEW_MULTIPROCESSORS)
    stats = folder / "stats.json"
    execution = execute(device.with_simulator_option(f"--stats={stats}"), program, arrays)
    # One in TF32 has half the depth.
    flops_per_operation = FLOPS_PER_OPERATION // (2 if element == "f32" else 1)
    executed = Counter()
    for name, kernel in json.loads(stats.read_text())["kernels"].items():
        executed[name, "launches"] = kernel["launches"]
        executed[name, "flops"] = kernel["tensor_core_operations"] * flops_per_operation
        executed[name, "sectors"] = kernel["global_sectors"]

    arguments = [each if each.dtype.kind in "bi" else each.shape for each in arrays]
    ranks = profile_ranks(program.ir, arguments, device, FEW_MULTIPROCESSORS)
    counted = Counter()
    for activity in (each for rank in ranks for each in rank.activities if each.kind == "kernel"):
        counted[activity.name, "launches"] += 1
        counted[activity.name, "flops"] += activity.tensor_flops
        counted[activity.name, "sectors"] += activity.global_sectors
    assert dict(counted) == dict(executed)

    for rank, payload in zip(ranks, execution.per_rank("bytes_received"), strict=True):
        # The payload leaves out the word by which each peer says that it is in the same call.
        assert rank.bytes_received == payload + 8 * (len(ranks) - 1)
    return ranks


@pytest.mark.parametrize("simulator", [SM_90A, SM_80], ids=lambda device: device.target)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.quick if name in QUICK_PROBLEMS else pytest.mark.slow)
        for name in PROBLEMS
    ],
)
def test_counts_are_those_of_an_execution(name, simulator, tmp_path):
    problem = PROBLEMS[name]
    program, arrays = problem.both_passes(), problem.draw_for_backward()
    check_against_execution(
        simulator, program, [arrays[n] for n in program.arguments], tmp_path, problem.element
    )


def make_layer(rows, width):
    """A product, and each row of it over its sum."""
    x, w = tensor_type((rows, width), "bf16"), tensor_type((width, width), "bf16")
    y, sums = tensor_type((rows, width), "f32"), tensor_type((rows,), "f32")
    body = f"""
    %zero = arith.constant 0.0 : f32
    %e0 = tensor.empty() : {y}
    %z0 = linalg.fill ins(%zero : f32) outs(%e0 : {y}) -> {y}
    %p = linalg.matmul ins(%x, %w : {x}, {w}) outs(%z0 : {y}) -> {y}
    %e1 = tensor.empty() : {sums}
    %z1 = linalg.fill ins(%zero : f32) outs(%e1 : {sums}) -> {sums}
    %s = linalg.reduce {{arith.addf}} ins(%p : {y}) outs(%z1 : {sums}) dimensions = [1]
    %b = linalg.broadcast ins(%s : {sums}) outs(%e0 : {y}) dimensions = [1]
    %y = linalg.div ins(%p, %b : {y}, {y}) outs(%e0 : {y}) -> {y}"""
    return Program({"x": x, "w": w, "y": y}, ["x", "w"], body.splitlines(), ["y"])


def test_generic_kernels_and_cublas(tmp_path):
    rows, width = 200, 72
    arrays = [np.ones(shape, np.float32) for shape in [(rows, width), (width, width)]]
    (rank,) = check_against_execution(SM_80, make_layer(rows, width), arrays, tmp_path)
    (cublas,) = rank.named("cublas")
    assert cublas.tensor_flops == 2 * rows * width * width
    assert cublas.bytes_read == 2 * (rows + width) * width
    assert cublas.bytes_written == 4 * rows * width


@pytest.mark.quick
@pytest.mark.parametrize("simulator", [SM_90A, SM_80], ids=lambda device: device.target)
def test_full_size_touches_each_tensor_once(simulator):
    problem = replace(GROUPED, queries=8192, keys=8192, mask="", head_size=128, value_size=128)
    (kernel,) = profile(problem, device=simulator).named("attention")
    q, k, lse = (int(np.prod(problem.shape_of(name))) for name in ("q", "k", "lse"))
    assert kernel.tensor_flops == 4 * q * problem.keys
    # A persistent kernel also updates its counter.
    counter = 32 * (kernel.work_items > kernel.blocks)
    assert kernel.bytes_read == 2 * (q + 2 * k) + counter
    assert kernel.bytes_written == 2 * q + 4 * lse + counter


def test_one_rank_counts_as_it_does_among_all():
    problem = PROBLEMS["ring of documents"]
    program, arrays = problem.both_passes(), problem.draw_for_backward()
    arguments = [arrays[name] for name in program.arguments]

    def list_counts(rank):
        return sorted(
            (each.name, each.work_items, each.tensor_flops, each.global_sectors, each.bytes_sent)
            for each in rank.activities
        )

    (alone,) = profile_ranks(program.ir, arguments, rank=1)
    assert alone.device == 1
    assert list_counts(alone) == list_counts(profile_ranks(program.ir, arguments)[1])


def test_a_ring_sends_while_it_computes():
    rank = profile(replace(RING, queries=12288, keys=12288), rank=2)
    messages = [each for each in rank.named("nccl") if each.bytes_sent > 1000]
    kernels = rank.named(("attention_forward", "attention_chunk"))

    def overlap(*both):
        return max(each.modelled_start for each in both) < min(
            each.modelled_start + each.modelled_seconds for each in both
        )

    assert {each.stream for each in messages}.isdisjoint(each.stream for each in kernels)
    assert any(overlap(message, kernel) for message in messages for kernel in kernels)
    assert not any(overlap(*pair) for pair in pairwise(kernels))
    # The second kernel reads what the first messages bring.
    assert not overlap(messages[0], kernels[1])


def test_large_tensors_take_no_memory_on_the_host():
    problem = replace(GROUPED, batch=64, queries=1, keys=16384, mask="")
    shapes = [f"--shape={'x'.join(map(str, problem.shape_of(name)))}" for name in "qkv"]
    library = compile_library(problem.forward().ir, "sm_80")
    # A process of its own sees the peak of this child alone.
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = tool("attn-gpu-sim"), "--profile", "--", tool("attn-run"), library, *shapes
    *table, kibibytes = succeed(sys.executable, "-c", measure, *command).stdout.splitlines()
    assert float(table[2].split()[4]) >= 512
    assert int(kibibytes) < 128 * 1024
    assert table[-1] == "* Modelled at the rates of an H100, and not measured."


SHAPES = ["--shape=1x4x300x64", "--shape=1x2x300x64", "--shape=1x2x300x64"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("problem", "simulator", "options", "message"),
    [
        (GROUPED, [], SHAPES, "--shape needs a GPU target under attn-gpu-sim --profile"),
        (GROUPED, ["--profile"], [], "argument 0 has shape [?, 4, ?, 64], and so needs extents"),
        (GROUPED, ["--profile"], ["--shape=1x4x"], "--shape=1x4x: expected extents such as"),
        (GROUPED, ["--profile"], ["--shape=1x5x9x64"], "the shape is [1, 5, 9, 64], but"),
        (GROUPED, ["--profile"], 2 * SHAPES, "--input or --shape was given 6 times"),
        (GROUPED, ["--profile"], [*SHAPES, "--output=out.npy"], "computes no results"),
        (RING, ["--profile"], [], "a GPU for each rank; give attn-gpu-sim --devices=3"),
    ],
)
def test_refusals(problem, simulator, options, message, tmp_path):
    library = compile_library(problem.forward().ir, "sm_80")
    command = tool("attn-gpu-sim"), *simulator, "--", tool("attn-run"), library, *options
    done = attempt(*command, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert message in done.stderr


def test_the_benchmark_profiles_a_model(tmp_path):
    output = tmp_path / "profile.json"
    command = "-m", "benchmarks", "profile", "--only=BERT-base,S=384", f"--output={output}"
    _, _, row, *_ = succeed(sys.executable, *command, cwd=ROOT).stdout.splitlines()
    ((case, counts),) = json.loads(output.read_text()).items()
    name, launches, _, products, *_ = (cell.strip() for cell in row.split("|")[1:])
    assert (name, int(launches)) == (case, counts["launches"])
    assert 1 <= float(products) < 2
