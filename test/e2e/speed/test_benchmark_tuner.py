"""The tuner's choice of plans, by a made-up clock, and its checks."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from benchmarks import BenchmarkError, plans, tuner
from benchmarks.compiler import Compiler, Job, write_program
from benchmarks.problem import WrongResult
from benchmarks.variants import CAUSAL, FULL, GPU_VARIANTS
from harness.tools import BUILD

CPU = torch.device("cpu")


def tune_with(seconds, capsys, hopper=True, kernels=plans.KERNELS, variant=CAUSAL):
    """A library is the flag that it was compiled with, and the clock is a function of the plan."""

    def compile_all(jobs):
        refused = {job for job in jobs if any(",256," in flag for flag in job.flags)}
        return {job: BenchmarkError("too large") if job in refused else job.flags for job in jobs}

    def make_race(cases):
        def race(libraries, final):
            option = "--decoding-plan" if cases[0].suite == "decoding" else "--plan"
            for plan, flags in libraries.items():
                assert flags == ((f"{option}={','.join(map(str, plan))}",) if plan else ())
            return {plan: seconds(cases[0], plan, final) if plan else 3 for plan in libraries}

        return race

    compiler = SimpleNamespace(compile_all=compile_all)
    tuner.tune(compiler, hopper, [128, 64], kernels, make_race, variant)
    return capsys.readouterr().out


def test_the_tuner_prints_the_fastest_plans_as_rows(capsys):
    def seconds(case, plan, final):
        if case.suite == "decoding":
            return 1 + math.dist(plan, (16, 128, 1))
        if case.direction == "backward":
            return 1 + math.dist(plan, (128, 64, 8, len(case.gradients)))
        return 1 + math.dist(plan, (192, case.head_size if case.variant == CAUSAL else 256, 12, 2))

    printed = tune_with(seconds, capsys)
    assert "D=64 decoding: {16, 128, 1} at 3.00x the current speed; 12 timed, 3 refused" in printed
    assert printed.splitlines()[-2:] == [
        "    {64, {192, 240, 12, 2}, {192, 64, 12, 2}, {128, 64, 8, 3}, {128, 64, 8, 1}},",
        "    {128, {192, 240, 12, 2}, {192, 128, 12, 2}, {128, 64, 8, 3}, {128, 64, 8, 1}},",
    ]


def test_a_variant_takes_the_place_of_the_causal_mask(capsys):
    timed = set()

    def seconds(case, plan, final):
        timed.add((case.variant.name, case.direction))
        return 1

    tune_with(seconds, capsys, kernels=plans.CAUSAL_KERNELS, variant=GPU_VARIANTS["alibi"])
    assert timed == {("alibi", "forward"), ("alibi", "backward")}


def test_the_final_overrules_a_lucky_first_timing(capsys):
    def seconds(case, plan, final):
        return {(64, 32, 4): 2 if final else 0.1, (128, 64, 4): 1}.get(plan, 5)

    printed = tune_with(seconds, capsys, hopper=False, kernels=["forward"])
    assert "{64, {128, 64, 4}, /*causalForward*/," in printed


def test_a_wrong_plan_never_wins_and_fails_the_tuner(capsys):
    def seconds(case, plan, final):
        if plan == (64, 16, 4):
            raise WrongResult("out is off")
        return sum(plan)

    with pytest.raises(BenchmarkError, match="D=64 forward, D=128 forward"):
        tune_with(seconds, capsys, hopper=False, kernels=["forward"])
    printed = capsys.readouterr().out
    assert "{64, 16, 4} FAILED: out is off" in printed
    assert "    {64, {64, 32, 4}," in printed


@pytest.mark.parametrize("kernel", ["causalForward", "keyGradients", "queryGradient"])
def test_a_race_checks_before_it_times(kernel, tmp_path):
    real = tuner.list_cases(kernel, 256)
    cases = [replace(case, batch=1, keys=case.keys // 64) for case in real]
    compiler, program = Compiler(BUILD, "cpu", tmp_path), write_program(cases[0])
    unmasked = write_program(replace(cases[0], variant=FULL))
    race = tuner.prepare_race(cases, CPU)
    assert set(race({(1,): compiler.compile(Job(program))}, False)) == {(1,)}
    with pytest.raises(WrongResult):
        race({(2,): compiler.compile(Job(unmasked))}, False)
