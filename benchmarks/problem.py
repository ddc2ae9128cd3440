"""A case's random tensors, the right answers for them, and the check against those."""

from collections.abc import Mapping
from itertools import product

import torch

from . import BenchmarkError
from .cases import GRADIENTS, Case
from .variants import FULL

Tensors = Mapping[str, torch.Tensor]

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "i32": torch.int32}
# Rounding an operand of the last product and then the result costs about a sixth of bf16's.
# f16 has room for probabilities that are subnormal, and f32 for the error of long sums.
TOLERANCES = {"f16": 2.0**-8, "bf16": 2.0**-6, "f32": 2.0**-16}
# lse is never rounded to 16 bits.
LSE_TOLERANCE = 2.0**-10
# Few enough that one wrong row stands out, and enough to even out the rounding.
ROWS_PER_CHECK = 64
# On a GPU, enough that launching the kernels takes less time than running them.
SCORES_AT_ONCE = {"cpu": 2**22, "cuda": 2**25}


class WrongResult(BenchmarkError):
    pass


def make_inputs(case: Case, device: torch.device) -> dict[str, torch.Tensor]:
    generator, dtype = torch.Generator(device).manual_seed(0), DTYPES[case.element]
    inputs = {
        name: torch.randn(case.shape_of(name), generator=generator, dtype=dtype, device=device)
        for name in ("q", "k", "v", "dout")
    }
    inputs["q"] *= case.variant.spread
    for name, values in case.variant.fill_operands(case.batch, case.heads, case.keys).items():
        inputs[name] = torch.tensor(values, dtype=DTYPES[case.element_of(name)], device=device)
    return inputs


def attend_plainly(case: Case, inputs: Tensors) -> dict[str, torch.Tensor]:
    """Works in a wider type, on a few queries at a time so that memory stays linear."""
    wide = torch.float64 if case.element == "f32" else torch.float32
    device, backward = inputs["q"].device, case.direction == "backward"
    answers = {
        name: torch.zeros(case.shape_of(name), dtype=wide, device=device)
        for name in ("out", "lse", *(GRADIENTS if backward else ()))
    }
    variant = case.variant
    positions = torch.arange(case.keys, dtype=torch.int32, device=device)
    all_heads = torch.arange(case.heads, dtype=torch.int32, device=device)
    step = max(1, SCORES_AT_ONCE[device.type] // (case.group * case.keys))
    for batch, kv_head in product(range(case.batch), range(case.kv_heads)):
        whole = [inputs[name][batch, kv_head].to(wide) for name in "kv"]
        heads = slice(kv_head * case.group, (kv_head + 1) * case.group)
        for first in range(0, case.queries, step):
            rows = slice(first, min(first + step, case.queries))
            columns = slice(rows.stop if variant.is_causal else None)
            q = inputs["q"][batch, heads, rows].to(wide).requires_grad_(backward)
            k, v = (tensor[columns].requires_grad_(backward) for tensor in whole)
            indices = all_heads[heads, None, None], positions[rows, None], positions[columns]
            scores = variant.modify(inputs, (q * case.head_size**-0.5) @ k.T, *indices)
            if variant != FULL:
                scores = scores.where(variant.allows(inputs, batch, *indices), -torch.inf)
            weights = scores.softmax(-1)
            out = weights @ v
            answers["out"][batch, heads, rows] = out.detach()
            # The largest weight is exp(largest score - lse). This spares a second exponential.
            lse = scores.detach().amax(-1) - weights.detach().amax(-1).log()
            answers["lse"][batch, heads, rows] = lse
            if backward:
                dout = inputs["dout"][batch, heads, rows].to(wide)
                dq, dk, dv = torch.autograd.grad(out, (q, k, v), dout)
                answers["dq"][batch, heads, rows] = dq
                answers["dk"][batch, kv_head, columns] += dk
                answers["dv"][batch, kv_head, columns] += dv
    return answers


def find_error(result: torch.Tensor, answer: torch.Tensor) -> float:
    """Returns the largest relative error, in norm, of any run of rows of one head."""

    def sum_squares(tensor: torch.Tensor) -> torch.Tensor:
        rows = tensor.reshape(*answer.shape[:3], -1).square().sum(-1)
        rows = torch.nn.functional.pad(rows, (0, -answer.shape[2] % ROWS_PER_CHECK))
        return rows.reshape(-1, ROWS_PER_CHECK).sum(-1)

    sizes = sum_squares(answer)
    # Rows that happen to be small carry the rounding errors of ordinary ones.
    return float((sum_squares(result - answer) / sizes.maximum(sizes.mean())).max().sqrt())


class Problem:
    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.device = case, device
        self.tensors = make_inputs(case, device)
        self.answers = attend_plainly(case, self.tensors)
        for name in ("out", "lse"):
            self.tensors[name] = self.answers[name].to(DTYPES[case.element_of(name)])

    def allocate(self, name: str) -> torch.Tensor:
        """It is full of NaN, so that an element that nobody writes fails the check."""
        dtype = DTYPES[self.case.element_of(name)]
        return torch.full(self.case.shape_of(name), torch.nan, dtype=dtype, device=self.device)

    def check(self, results: Tensors, slack: float = 1) -> None:
        for name, result in results.items():
            tolerance = slack * TOLERANCES[self.case.element]
            tolerance = min(tolerance, LSE_TOLERANCE) if name == "lse" else tolerance
            error = find_error(result.detach(), self.answers[name])
            if not error <= tolerance:
                raise WrongResult(f"{name} is off by {error:.3g}, and {tolerance:.3g} is allowed")
