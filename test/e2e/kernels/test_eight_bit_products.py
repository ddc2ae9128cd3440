"""Q, K and V in e4m3. Hopper and Blackwell multiply them as they are, and others widen them."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import pytest

from harness import reference
from harness.checks import decompose
from harness.expectations import expect
from harness.programs import Attention, split
from harness.serving import Batch
from harness.tools import CPU, SM_86, SM_90A, SM_100A, attempt, execute, tool

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

E4M3 = ml_dtypes.float8_e4m3fn
# Each weight is rounded to four bits, and Hopper's scores to 14.
WEIGHT_ERROR, SCORE_ERROR = 2.0**-4, 2.0**-10


@dataclass(frozen=True)
class EightBits(Batch):
    stored: str = "f8E4M3FN"
    scales: str = "head_scales"

    def draw(self):
        given, sequences = super().draw()
        for each in (given, *sequences):
            each["q"] = each["q"].astype(E4M3).astype(each["q"].dtype)
        return given | {"q": given["q"].astype(E4M3)}, sequences


def attend(device, batch, given, change=lambda program: program):
    program = change(batch.write(given))
    return execute(device, program, [given[name] for name in program.arguments])


def check(device, batch, change=lambda program: program):
    given, sequences = batch.draw()
    execution = attend(device, batch, given, change)
    is_native = device.target in ("sm_90a", "sm_100a")
    for index, own in enumerate(sequences):
        case = replace(batch.case, batch=1, queries=batch.queries[index], keys=batch.keys[index])
        out, lse = expect(reference.forward, case, own, device).values()
        entry, rows = batch.find_queries(index)
        actual, actual_lse = (each[entry, None, :, rows] for each in execution.results)
        if is_native:
            sizes = reference.forward(case, own | {"v": abs(own["v"])}, np.float64, np.float64)
            out.tolerance += WEIGHT_ERROR * sizes["out"].max(initial=0)
            lse.tolerance += SCORE_ERROR * abs(lse.exact[np.isfinite(lse.exact)]).max(initial=0)
            # The errors of the weights do not add up.
            error = np.linalg.norm(actual.astype(np.float64) - out.exact)
            assert error <= WEIGHT_ERROR / 2 * np.linalg.norm(out.exact)
        out.check("out", actual)
        lse.check("lse", actual_lse)
    return execution


def dense(case, queries=300, keys=400, **options):
    return EightBits(case, (queries,) * 2, (keys, keys - 77), page=None, **options)


CASES = {
    "64": dense(Attention("f16")),
    "128": dense(Attention(head_size=128, mask="causal, bottom_right")),
    "odd": dense(Attention(head_size=72, value_size=88, mask="window = [100, 20]")),
    "192": dense(Attention(head_size=192, value_size=128)),
    "unscaled": dense(Attention(), scales=None),
    "token scales": dense(Attention(), scales="token_scales"),
    "negative scale": dense(Attention(scale=-0.1)),
    "softcap": dense(Attention(softcap=3.0, sinks=True)),
    "bias": dense(Attention(bias="1hqk")),
    "pieces": dense(Attention(heads=8, kv_heads=2), queries=20, keys=1500),
    "ragged": EightBits(Attention(mask="causal, bottom_right"), (200, 0, 150), (260, 9, 150), 0),
    "paged": EightBits(Attention(mask="causal, bottom_right"), (200, 1, 90), (260, 300, 150), 16),
}


@pytest.mark.parametrize("batch", CASES.values(), ids=CASES)
def test_results(device, batch):
    check(device, batch)


def test_decomposition():
    check(CPU, CASES["64"], decompose)


def test_a_ring_sends_bytes(device):
    shardings = dict.fromkeys("qkv", split(rows="{x}"))
    case = Attention(mesh="x = 2", strategy="ring")
    execution = check(device, dense(case, 256, 512, shardings=shardings))
    assert execution.per_rank("bytes_received") == [2 * 256 * 2 * 64] * 2


@pytest.mark.quick
@pytest.mark.parametrize("chip", [SM_90A, SM_100A], ids=lambda chip: chip.target)
def test_retrieval_from_a_long_context(chip):
    """One key has half of the weight. In a short sum, the others' terms would vanish beside it."""
    keys = 2**15
    batch = EightBits(Attention(heads=1, scale=1.0), (64,), (keys,), page=None, scales=None)
    given = batch.draw()[0]
    given |= {name: np.zeros_like(given[name]) for name in "qk"} | {"v": np.ones_like(given["v"])}
    given["q"][..., 0], given["k"][..., -1, 0], given["v"][..., -1, :] = 1, 10, 2
    out = attend(chip.with_multiprocessors(1), batch, given).results[0]
    share = np.exp(10) / (np.exp(10) + keys - 1)
    np.testing.assert_allclose(np.float32(out), 1 + share, atol=0.04)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x400x64xf8E4M3FN", "x400x64xi8", "needs K and V of f8E4M3FN"),
        ("xf16", "xf32", "expects f16 or bf16 elements in out"),
    ],
)
def test_other_types_are_refused(old, new, message):
    ir = CASES["64"].write(CASES["64"].draw()[0]).ir
    assert message in attempt(tool("attn-opt"), input=ir.replace(old, new)).stderr
