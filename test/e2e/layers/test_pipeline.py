"""Stages and micro-batches."""

import numpy as np
import pytest

from harness.checks import check_both_passes, check_forward
from harness.explain import Page, explain, per_rank, report
from harness.programs import STRATEGIES, Small, on_qkv, split
from harness.tools import CPU, SM_86, execute
from harness.upstream import Snippet, product
from harness.variants import ALL_FEATURES

pytestmark = pytest.mark.devices(CPU, SM_86)

WIDTH, BATCH = 64, 12


def on(stage, splits="[?, ?]"):
    return f"{splits} on {{pp = {stage}}}"


def make_layers(stages, mesh, micro_batches=1, batch=BATCH, **shardings):
    """Four residual layers. Their weights are annotated with nothing but their stages."""
    names = ["x", "h0", "h1", "h2", "y"]
    body = "".join(
        product(f"p{n}", "bi,io->bo", f"{names[n]} w{n}")
        + f"%t{n} = math.tanh %p{n} : !x\n%{names[n + 1]} = arith.addf %{names[n]}, %t{n} : !x\n"
        for n in range(4)
    )

    def reference(x, w0, w1, w2, w3):
        for weight in (w0, w1, w2, w3):
            x = x + np.tanh(x @ weight)
        return x

    types = [f"{name}={batch}x{WIDTH}xf64" for name in [*names, "p0", "p1", "p2", "p3"]]
    types += [f"w{n}={WIDTH}x{WIDTH}xf64" for n in range(4)]
    placed = {f"w{n}": on(stage) for n, stage in enumerate(stages)}
    placed["x"] = on(stages[0], "[{micro}, {}]")
    machine = f"attn.micro_batches = {micro_batches}"
    return Snippet(" ".join(types), body, reference, mesh, placed | shardings, machine=machine)


def run(snippet, device):
    """Sums in another order would grow from layer to layer, so the weights are small."""
    random = np.random.default_rng(0)
    x = random.standard_normal([int(extent) for extent in snippet.extents["x"]])
    weights = random.standard_normal((4, WIDTH, WIDTH)) / WIDTH
    execution = execute(device, snippet, [x, *weights])
    expected = snippet.reference(x, *weights)
    np.testing.assert_allclose(execution.results[0], expected, rtol=0, atol=1e-14)
    assert per_rank(explain(snippet), "bytes_received") == execution.per_rank("bytes_received")
    return execution


ACTIVATION, WEIGHT = 8 * BATCH * WIDTH, 8 * WIDTH * WIDTH


@pytest.mark.parametrize("micro_batches", [1, 3, 5, 16])
def test_one_activation_crosses_between_stages(device, micro_batches):
    execution = run(make_layers([0, 0, 0, 1], "pp = 2", micro_batches), device)
    assert execution.per_rank("bytes_received") == [0, ACTIVATION]
    filled = {1: 1, 3: 3, 5: 4, 16: 12}[micro_batches]
    assert execution.per_rank("collectives") == [{"send_recv": filled}] * 2
    for peak, layers in zip(execution.per_rank("peak_bytes"), [3, 1], strict=True):
        assert layers * WEIGHT < peak < (layers + 1) * WEIGHT


def test_a_stage_may_be_empty_or_come_twice(device):
    execution = run(make_layers([3, 0, 3, 1], "pp = 4", 2), device)
    assert execution.per_rank("bytes_received") == [ACTIVATION, ACTIVATION, 0, ACTIVATION]
    assert execution.per_rank("peak_bytes")[2] == 0


def test_a_result_without_a_stage_reaches_all(device):
    execution = run(make_layers([0, 0, 1, 1], "pp = 3", 2, y="[{micro}, {}]"), device)
    assert execution.per_rank("bytes_received") == [ACTIVATION] * 3


def test_stages_beside_other_axes(device):
    """The stages have different collectives, which must not wait for each other."""
    shardings = {
        "x": on(0, "[{dp, micro}, {}]"),
        "w0": on(0, "[{}, {tp}]"),
        "w1": on(0, "[{}, {tp}]"),
        "w3": on(1, "[{tp}, {}]"),
    }
    snippet = make_layers([0, 0, 1, 1], "dp = 2, pp = 2, tp = 2", 2, batch=7, **shardings)
    first, _, second, *_ = run(snippet, device).per_rank("collectives")
    assert first.keys() - second.keys()


@pytest.mark.parametrize(
    ("stages", "micro_batches", "idle"),
    [
        ([0, 0, 1, 1], 1, [1 / 2] * 2),
        ([0, 0, 1, 1], 4, [1 / 5] * 2),
        ([0, 1, 2, 3], 6, [3 / 9] * 4),
        ([0, 0, 0, 1], 4, [1 / 13, 9 / 13]),
    ],
)
def test_explain_gives_the_idle_share(stages, micro_batches, idle):
    snippet = make_layers(stages, f"pp = {len(idle)}", micro_batches)
    snippet.machine += ", attn.flops = 1.0"
    pipeline = explain(snippet)["pipeline"]
    assert (pipeline["axis"], pipeline["micro_batches"]) == ("pp", micro_batches)
    assert [stage["idle_share"] for stage in pipeline["stages"]] == pytest.approx(idle)
    for text in (report(snippet.ir, "text"), Page(report(snippet.ir, "html")).text):
        assert f"{idle[-1]:.0%}" in text


def test_a_loop_over_stages_with_a_scalar_and_constants(device):
    body = """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %table = arith.constant dense<[1.0, 2.0, 3.0]> : !w
        %zero = arith.constant dense<0.0> : !y
        %y = scf.for %step = %c0 to %c3 step %c1 iter_args(%sum = %zero) -> !y {
          %row = tensor.extract_slice %x[%step, 0] [1, 3] [1, 1] : !x to !w
          %first = arith.mulf %row, %table : !w
          %second = arith.mulf %first, %w : !w
          %next = linalg.reduce { arith.addf } ins(%second : !w) outs(%sum : !y) dimensions = [0]
          scf.yield %next : !y
        }"""
    shardings = {"x": on(0), "w": on(1, "[?]")}
    snippet = Snippet(
        "x=3x3 w=3 y=", body, lambda x, w: (x * [1, 2, 3] * w).sum(), "pp = 2", shardings
    )
    assert snippet.check(device).per_rank("bytes_received") == [4, 3 * 12]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_attention_on_one_stage(device, strategy):
    sharding = split(rows="{cp} zigzag")
    shardings = on_qkv(on(1, sharding)) | {"dout": on(0, sharding), "dq": on(0, sharding)}
    case = Small(mesh="pp = 2, cp = 2", shardings=shardings, strategy=strategy)
    execution = check_both_passes(device, case)
    assert device.is_gpu or execution.per_rank("scores_computed")[:2] == [0, 0]


def test_micro_batches_keep_global_coordinates(device):
    case = Small(
        batch=5,
        queries=20,
        keys=20,
        dynamic=("batch",),
        mesh="dp = 2",
        machine="attn.micro_batches = 2",
        shardings={"q": split(batch="{dp, micro}")},
        **ALL_FEATURES,
    )
    check_forward(device, case)
