"""The variants' programs, references, FLOP counts and block masks agree with each other."""

from dataclasses import replace

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask

from benchmarks import flex, problem
from benchmarks.binding import Program
from benchmarks.cases import DIRECTIONS, Case
from benchmarks.compiler import Compiler, Job, write_program
from benchmarks.contenders import prepare_attnc
from benchmarks.problem import Problem, WrongResult, attend_plainly, make_inputs
from benchmarks.variants import CAUSAL, GPU_VARIANTS, make_variants
from harness.tools import BUILD

CPU = torch.device("cpu")
SPAN = 256


@pytest.fixture(params=make_variants(SPAN).values(), ids=lambda variant: variant.name)
def case(request):
    """The widest dilated branch is cut short in its second segment."""
    return Case("f32", 2, 4, 2, 5 * SPAN, head_size=16, variant=request.param, suite="variants")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_attnc_agrees_with_the_reference_in_chunks(case, direction, monkeypatch, tmp_path):
    case = replace(case, direction=direction)
    monkeypatch.setitem(problem.SCORES_AT_ONCE, "cpu", 300 * case.group * case.keys)
    compiler, posed = Compiler(BUILD, "cpu", tmp_path), Problem(case, CPU)
    with Program(compiler.compile(Job(write_program(case))), CPU) as program:
        results = prepare_attnc(program, posed)()
    for name in case.results:
        torch.testing.assert_close(results[name], posed.answers[name].float(), rtol=0, atol=1e-4)


def test_plain_causal_attention_fails_the_check_in_bf16(case):
    posed = Problem(replace(case, element="bf16"), CPU)
    plain = attend_plainly(replace(posed.case, variant=CAUSAL), posed.tensors)
    with pytest.raises(WrongResult):
        posed.check({"out": plain["out"]})


def test_flops_count_each_pair_as_often_as_the_softmax_does(case):
    inputs = make_inputs(case, CPU)
    inputs["q"].zero_()
    if "slopes" in inputs:
        inputs["slopes"].zero_()
    pairs = attend_plainly(case, inputs)["lse"].exp().round().sum().item()
    assert case.work == 4 * case.head_size * pairs


def test_the_block_mask_is_pytorchs_own_for_every_head(case):
    ours = flex.make_block_mask(case, make_inputs(case, CPU))
    theirs = create_block_mask(ours.mask_mod, case.batch, case.heads, case.keys, case.keys, CPU)
    assert ours.seq_lengths == theirs.seq_lengths
    for name in ("kv_num_blocks", "kv_indices", "q_num_blocks", "q_indices"):
        for field in (name, f"full_{name}"):
            expected = getattr(theirs, field)
            assert getattr(ours, field).is_contiguous()
            torch.testing.assert_close(getattr(ours, field).expand_as(expected), expected)


def test_documents_are_uneven_around_their_mean():
    rows = [GPU_VARIANTS["documents"].list_lengths(row, 4096) for row in range(4)]
    assert [(len(row), sum(row)) for row in rows] == [(4, 4096)] * 4
    assert len({length for row in rows for length in row}) == 16
