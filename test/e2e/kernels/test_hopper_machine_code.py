"""What ptxas makes of the kernels of sm_90a."""

import functools
import re
import tempfile
from pathlib import Path

import pytest

from benchmarks import sass
from harness.checks import check_backward, check_forward, count_by_kernel
from harness.programs import Attention, DynamicAttention
from harness.tools import SM_90A, assemble

FORWARD, KEYS, QUERIES = (
    "attention_forward",
    "attention_backward_keys",
    "attention_backward_queries",
)


def kernel_case(kernel, element, head_size, mask, deterministic=False):
    sizes = {"queries": 512, "keys": 512, "head_size": head_size}
    case = DynamicAttention(element, mask=mask, deterministic=deterministic, **sizes)
    name = f"{kernel}-{element}-{head_size}-{mask or 'full'}{'-deterministic' * deterministic}"
    return pytest.param(kernel, case, id=name.removeprefix("attention_"))


KINDS = [("f16", ""), ("bf16", "causal")]
FORWARD_CASES = [
    kernel_case(FORWARD, element, head_size, mask)
    for element, mask in KINDS
    for head_size in (64, 128, 256)
]
BACKWARD_CASES = [
    kernel_case(kernel, element, head_size, mask, deterministic)
    for element, mask in KINDS
    for head_size in (64, 128)
    for kernel, deterministic in [(KEYS, False), (KEYS, True), (QUERIES, True)]
]
each_kernel = pytest.mark.parametrize(("kernel", "case"), FORWARD_CASES + BACKWARD_CASES)


@functools.cache
def assemble_ir(ir):
    with tempfile.TemporaryDirectory() as folder:
        report = assemble(Path(folder), ir, "sm_90a")
        return report, sass.read_cubin(Path(folder, "a.cubin").read_bytes())


def assemble_kernel(kernel, case):
    """Returns what ptxas says about the kernel's program, and the kernel's machine code."""
    report, kernels = assemble_ir((case.forward() if kernel == FORWARD else case.backward()).ir)
    return report, kernels[kernel]


@each_kernel
def test_products_and_copies_are_asynchronous(kernel, case):
    report, code = assemble_kernel(kernel, case)
    assert "Potential Performance Loss" not in report, report
    families = {each.family for each in code.instructions}
    assert "UTMALDG" in families
    assert not families & {"HMMA", "LDGSTS"}
    in_loop = code.find_main_loop().mix
    assert "HGMMA" in in_loop
    assert ("UBLKRED" in families) == (kernel == KEYS and not case.deterministic)


@each_kernel
def test_no_registers_spill(kernel, case):
    report, _ = assemble_kernel(kernel, case)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


@pytest.mark.parametrize(
    ("kernel", "case"),
    [
        *FORWARD_CASES,
        *BACKWARD_CASES,
        pytest.param(FORWARD, Attention(head_size=1), id="forward-tiny"),
        pytest.param(KEYS, Attention(head_size=1, gradients=("dv",)), id="backward_keys-tiny"),
    ],
)
def test_block_starts_with_the_registers_that_it_shares_out(kernel, case):
    """With fewer, the consumers' `setmaxnreg` would wait for ever."""
    report, code = assemble_kernel(kernel, case)
    at_launch = int(re.search(rf"function '{kernel}'.*?Used (\d+) registers", report, re.S)[1])
    producer, consumer = sorted(
        int(each.operands.split()[-1], 16)
        for each in code.instructions
        if each.family == "USETMAXREG"
    )
    consumers = 512 // at_launch - 1
    assert consumers in (2, 3)
    assert producer + consumers * consumer <= (1 + consumers) * at_launch


@pytest.mark.parametrize(("kernel", "case"), FORWARD_CASES)
def test_softmax_overlaps_with_the_product_before(kernel, case):
    _, code = assemble_kernel(kernel, case)
    loop = code.find_main_loop().instructions
    waits = [index for index, each in enumerate(loop) if each.opcode.startswith("WARPGROUP.DEPBAR")]
    assert [loop[index].operands for index in waits] == ["gsb0, 0x1", "gsb0, 0x0"]
    scores_ready, output_ready = waits
    overlaps = [
        scores_ready < index < output_ready
        for index, each in enumerate(loop)
        if each.opcode == "MUFU.EX2"
    ]
    # ptxas moves the last few below the second wait.
    assert sum(overlaps) > 0.9 * len(overlaps)


@each_kernel
def test_no_bank_conflicts(kernel, case):
    check = check_forward if kernel == FORWARD else check_backward
    counts = count_by_kernel(check, SM_90A, case)[kernel]
    assert counts["tensor_core_operations"]
    assert counts["shared_accesses"]
    assert [access for access in counts["shared_accesses"] if access["conflicts"]] == []
