"""A case's random tensors, the right answers for them, and the check against those."""

from collections.abc import Mapping
from itertools import product

import torch

from . import BenchmarkError
from .cases import DTYPE_NAMES, GRADIENTS, Case
from .variants import FULL

Tensors = Mapping[str, torch.Tensor]

DTYPES = {element: getattr(torch, name) for element, name in DTYPE_NAMES.items()}
# Rounding an operand of the last product and then the result costs about a sixth of bf16's.
# f16 has room for probabilities that are subnormal, and f32 for the error of long sums.
TOLERANCES = {"f16": 2.0**-8, "bf16": 2.0**-6, "f32": 2.0**-16}
# lse is never rounded to 16 bits.
LSE_TOLERANCE = 2.0**-10
NOISE_TOLERANCE = 0.15
# Few enough that one wrong row stands out, and enough to even out the rounding.
ROWS_PER_CHECK = 64
# On a GPU, enough that launching the kernels takes less time than running them.
SCORES_AT_ONCE = {"cpu": 2**22, "cuda": 2**27}


class WrongResult(BenchmarkError):
    pass


def allocate(case: Case, name: str, device: torch.device) -> torch.Tensor:
    shape, dtype = case.shape_of(name), DTYPES[case.element_of(name)]
    order = (0, 2, 1, 3) if case.has_heads_innermost(name) else tuple(range(len(shape)))
    return torch.empty_permuted(shape, order, dtype=dtype, device=device)


def make_inputs(case: Case, device: torch.device) -> dict[str, torch.Tensor]:
    generator = torch.Generator(device).manual_seed(0)
    inputs = {
        name: allocate(case, name, device).normal_(generator=generator)
        for name in ("q", "k", "v", "dout")
    }
    inputs["q"] *= case.variant.spread
    for name, values in case.variant.fill_operands(case.batch, case.heads, case.keys).items():
        inputs[name] = torch.tensor(values, dtype=DTYPES[case.element_of(name)], device=device)
    return inputs


def cut(count: int, step: int) -> list[slice]:
    step = max(1, step)
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def attend_plainly(case: Case, inputs: Tensors) -> dict[str, torch.Tensor]:
    """Works in a wider type, on a few queries at a time so that memory stays linear."""
    wide = torch.float64 if case.element == "f32" else torch.float32
    device, backward = inputs["q"].device, case.direction == "backward"
    answers = {
        name: torch.zeros(case.shape_of(name), dtype=wide, device=device)
        for name in ("out", "lse", *(GRADIENTS if backward else ()))
    }
    variant = case.variant

    def count(part: slice, later_dimensions: int) -> torch.Tensor:
        indices = torch.arange(part.start, part.stop, dtype=torch.int32, device=device)
        return indices.view(-1, *[1] * later_dimensions)

    def multiply(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        """The rows of a group's heads are stacked, so that `right` is not repeated."""
        stacked = left.reshape(*right.shape[:2], -1, left.shape[-1])
        return (stacked @ right).view(*left.shape[:-1], -1)

    room = SCORES_AT_ONCE[device.type] // (case.group * case.keys)
    for batches, kv_heads in product(
        cut(case.batch, room // (case.queries * case.kv_heads)),
        cut(case.kv_heads, room // case.queries),
    ):
        whole = [inputs[name][batches, kv_heads].to(wide) for name in "kv"]
        heads = slice(kv_heads.start * case.group, kv_heads.stop * case.group)
        for rows in cut(case.queries, room):
            columns = slice(0, rows.stop if variant.is_causal else case.keys)
            own = batches, heads, rows
            q = inputs["q"][own].to(wide).requires_grad_(backward)
            k, v = (tensor[:, :, columns].requires_grad_(backward) for tensor in whole)
            indices = count(heads, 2), count(rows, 1), count(columns, 0)
            scores = variant.modify(inputs, multiply(q * case.head_size**-0.5, k.mT), *indices)
            if variant != FULL:
                allowed = variant.allows(inputs, count(batches, 3), *indices)
                scores = scores.where(torch.as_tensor(allowed, device=device), -torch.inf)
            if "sinks" in inputs:
                sinks = inputs["sinks"][indices[0]].to(wide).expand(*scores.shape[:-1], 1)
                scores = torch.cat([scores, sinks], -1)
            weights = scores.softmax(-1)
            out = multiply(weights[..., columns], v)
            answers["out"][own] = out.detach()
            # The largest weight is exp(largest score - lse). This spares a second exponential.
            answers["lse"][own] = scores.detach().amax(-1) - weights.detach().amax(-1).log()
            if backward:
                dq, dk, dv = torch.autograd.grad(out, (q, k, v), inputs["dout"][own].to(wide))
                answers["dq"][own] = dq
                answers["dk"][batches, kv_heads, columns] += dk
                answers["dv"][batches, kv_heads, columns] += dv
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
            self.tensors[name] = allocate(case, name, device).copy_(self.answers[name])

    def allocate(self, name: str) -> torch.Tensor:
        """It is full of NaN, so that an element that nobody writes fails the check."""
        return allocate(self.case, name, self.device).fill_(torch.nan)

    def check(self, results: Tensors, slack: float = 1) -> None:
        for name, result in results.items():
            if self.case.variant.attributes.dropout and name != "lse":
                self.check_noise(name, result.detach())
                continue
            tolerance = slack * TOLERANCES[self.case.element]
            tolerance = min(tolerance, LSE_TOLERANCE) if name == "lse" else tolerance
            error = find_error(result.detach(), self.answers[name])
            if not error <= tolerance:
                raise WrongResult(f"{name} is off by {error:.3g}, and {tolerance:.3g} is allowed")

    def check_noise(self, name: str, result: torch.Tensor) -> None:
        """Everyone drops other pairs. On random data, that adds noise of a known size."""
        dropout, answer = self.case.variant.attributes.dropout, self.answers[name]
        noise, expected = (result - answer).norm() / answer.norm(), (dropout / (1 - dropout)) ** 0.5
        if not abs(noise / expected - 1) <= NOISE_TOLERANCE:
            raise WrongResult(f"{name} is off by {noise:.3g}, where dropout gives {expected:.3g}")
