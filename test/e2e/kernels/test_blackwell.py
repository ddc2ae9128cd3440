"""What is particular to the kernels of sm_100a. The usual tests run on them too."""

import functools
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import blackwell, sass
from benchmarks.compiler import Compiler
from harness.checks import check_backward, check_both_passes, check_forward, count_by_kernel
from harness.programs import MASKS, Attention, DynamicAttention
from harness.tools import BUILD, SM_100A, assemble, attempt, simulated, succeed, tool

pytestmark = pytest.mark.devices(SM_100A)

FORWARD, KEYS = "attention_forward", "attention_backward_keys"
each_way_to_dq = pytest.mark.parametrize("deterministic", [False, True], ids=["summed", "alone"])


@each_way_to_dq
@pytest.mark.parametrize(
    ("element", "head_size", "value_size"),
    [("f16", 1, 1), ("bf16", 96, 72), ("f16", 128, 40), ("bf16", 192, 128), ("f16", 136, 24)],
)
def test_head_sizes(device, element, head_size, value_size, deterministic):
    sizes = {"queries": 301, "keys": 375, "head_size": head_size, "value_size": value_size}
    case = Attention(element, mask="causal, bottom_right", dlse=True, **sizes)
    check_both_passes(device, replace(case, deterministic=deterministic))


@pytest.mark.parametrize("gradients", [("dq",), ("dk",), ("dv",), ("dq", "dk")], ids="-".join)
def test_some_gradients(device, gradients):
    check_backward(device, Attention(keys=403, queries=300, head_size=128, gradients=gradients))


@each_way_to_dq
@pytest.mark.parametrize("multiprocessors", [1, 148])
@pytest.mark.parametrize(("queries", "keys"), [(800, 130), (130, 800)])
@pytest.mark.parametrize("mask", MASKS)
def test_blocks_share_out_the_tiles(device, mask, queries, keys, multiprocessors, deterministic):
    """Under the masks, blocks with nothing to visit lie between the others."""
    case = DynamicAttention(batch=2, queries=queries, keys=keys, head_size=16, mask=mask)
    device = device.with_multiprocessors(multiprocessors)
    check_both_passes(device, replace(case, deterministic=deterministic))


def test_outputs_are_rescaled(device):
    """Each tile of keys has far larger scores than the one visited before."""
    case = Attention(queries=300, keys=700, head_size=128)
    arguments = case.draw()
    arguments["q"] = abs(arguments["q"])
    for tile in range(6):
        arguments["k"][:, :, 128 * tile : 128 * tile + 128] -= tile
    check_forward(device, case, arguments)


def test_sm_103a():
    check_both_passes(simulated("sm_103", target="sm_103a"), Attention(mask="causal"))


@pytest.mark.parametrize(("choice", "is_own"), [(None, False), ("0", False), ("1", True)])
def test_the_kernels_must_be_asked_for(monkeypatch, tmp_path, choice, is_own):
    monkeypatch.delenv("ATTN_BLACKWELL", raising=False)
    if choice:
        monkeypatch.setenv("ATTN_BLACKWELL", choice)
    ir = Attention().forward().ir
    options = "-", "--target=cuda", "--emit=ptx", "-o", tmp_path / "a.ptx"
    said = succeed(
        *simulated("sm_100", 1).launcher, tool("attn-compile"), *options, input=ir
    ).stderr
    assert ("tcgen05" in (tmp_path / "a.ptx").read_text()) == is_own
    assert said.count("ATTN_BLACKWELL") == (choice is None)
    script = f"import attnc; [attnc.compile({ir!r} + ' ' * n, target='cuda') for n in range(2)]"
    said = succeed(*SM_100A.launcher, sys.executable, "-c", script).stderr
    assert said.count("ATTN_BLACKWELL") == (choice is None)


@pytest.mark.quick
def test_the_check_for_users():
    command = sys.executable, "-m", "attnc", "check", "--only", "forward, float16"
    lines = succeed(*SM_100A.launcher, *command, "--no-times").stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:-1]] == [["ok", "sm_100:"], ["ok", "sm_100a:"]]
    done = attempt(*SM_100A.launcher, *command, "--no-times", "--target", "sm_90a")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Failed: sm_90a")
    assert re.search(r"ok +cpu: .* PyTorch [\d.]+ ms", succeed(*command, "--target", "cpu").stdout)


@functools.cache
def assemble_ir(ir):
    """Returns what ptxas says, and the machine code."""
    with tempfile.TemporaryDirectory() as folder:
        report = assemble(Path(folder), ir, "sm_100a")
        return report, sass.read_cubin(Path(folder, "a.cubin").read_bytes())


def assemble_case(case, is_forward):
    return assemble_ir((case.forward() if is_forward else case.backward()).ir)


WIDE = DynamicAttention(head_size=128, mask="causal")
CASES = {
    "64": DynamicAttention("f16"),
    "128": WIDE,
    "192": DynamicAttention(head_size=192, value_size=128, mask="causal"),
    "deterministic": DynamicAttention(head_size=128, deterministic=True),
}
VARIANTS = {
    "key_lengths": True,
    "segments": True,
    "sinks": True,
    "softcap": 30.0,
    "dropout": 0.1,
    "bias": "bhqk",
    "allow": "b1qk",
}


@pytest.mark.parametrize("is_forward", [True, False], ids=["forward", "backward"])
@pytest.mark.parametrize("size", ["64", "128", "192"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_do_not_spill(variant, size, is_forward):
    report, _ = assemble_case(replace(CASES[size], **{variant: VARIANTS[variant]}), is_forward)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


@pytest.mark.quick
@pytest.mark.parametrize("is_forward", [True, False], ids=["forward", "backward"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_machine_code(case, is_forward):
    report, kernels = assemble_case(case, is_forward)
    assert not re.search("warning|Performance Loss", report), report
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
    code = kernels[FORWARD if is_forward else KEYS]
    families = {each.family for each in code.instructions}
    assert {"UTCHMMA", "UTMALDG", "LDTM", "STTM"} <= families
    assert not families & {"HMMA", "LDGSTS"}
    # With fewer at the launch, `setmaxnreg` would wait for ever.
    name = FORWARD if is_forward else KEYS
    at_launch = int(re.search(rf"function '{name}'.*?Used (\d+) registers", report, re.S)[1])
    assert at_launch == (168 if case.deterministic and not is_forward else 128)


@pytest.mark.parametrize(("kernel", "check"), [(FORWARD, check_forward), (KEYS, check_backward)])
def test_no_bank_conflicts(kernel, check):
    case = Attention(heads=4, kv_heads=4, queries=512, keys=512, head_size=128)
    accesses = count_by_kernel(check, SM_100A, case)[kernel]["shared_accesses"]
    assert {access["conflicts"] for access in accesses} == {0}


@pytest.mark.quick
@pytest.mark.parametrize("case", blackwell.list_cases()[1::2], ids=lambda case: case.direction)
def test_counts(case, tmp_path):
    count = blackwell.count(Compiler(BUILD, "sm_100a", tmp_path), case)
    assert count.instructions < count.tritons
    assert min(count.ceilings.values()) >= 0.8, count.ceilings
