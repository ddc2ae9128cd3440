"""Times attnc.torch.flex_attention beside PyTorch's compiled one, on the same Python functions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as theirs

from attnc.torch import flex_attention

from . import BenchmarkError
from .tables import format_table
from .timing import Timer

HEADS, SIZE = 8, 64
# An image and a video of 4,096 tokens each. A GPU takes four times as many rows and frames.
WIDTH, SIDE, BLOCK = 64, 16, 128

# A title, a score_mod and a mask_mod.
Case = tuple[str, Any, Any]


def list_cases(length: int) -> Iterator[Case]:
    prefixes = torch.tensor([length // 5])
    yield "prefix-LM", None, lambda b, h, i, j: (j < prefixes[b]) | (j <= i)

    # A shared prompt, and seven branches that do not see each other.
    branch = length // 8 + 3
    ends = (torch.arange(length) // branch + 1) * branch
    ends[:branch] = length
    yield "prefix tree", None, lambda b, h, i, j: (j <= i) & (i < ends[j])

    def in_image(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return ((i // WIDTH - j // WIDTH).abs() <= 6) & ((i % WIDTH - j % WIDTH).abs() <= 6)

    def in_video(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        rows, columns = i // SIDE % SIDE - j // SIDE % SIDE, i % SIDE - j % SIDE
        frames = i // SIDE**2 - j // SIDE**2
        return (frames.abs() <= 2) & (rows.abs() <= 3) & (columns.abs() <= 3)

    yield "2-D neighbourhood", None, in_image
    yield "3-D neighbourhood", None, in_video

    table = torch.randn(HEADS, 2 * length)
    yield "relative bias", lambda score, b, h, i, j: score + table[h, i - j + length], None

    blocks = length // BLOCK
    chosen = torch.rand(HEADS, blocks, blocks).argsort() < blocks // 8
    yield "top-k blocks", None, lambda b, h, i, j: chosen[h, i // BLOCK, j // BLOCK]


def run_passes(attend: Callable[..., Any], inputs: list[Tensor]) -> Tensor:
    out: Tensor = attend(*inputs)
    return torch.autograd.grad(out, inputs, out)[0] if out.requires_grad else out


def measure(case: Case, inputs: list[Tensor]) -> list[str]:
    (title, score_mod, mask_mod), length, device = case, inputs[0].size(2), inputs[0].device
    torch.compiler.reset()
    calls: dict[str, Callable[[], Any]] = {}
    block_mask = None
    if mask_mod is not None:
        heads = HEADS if title == "top-k blocks" else None
        build: Any = torch.compile(theirs.create_block_mask)
        calls["mask"] = partial(build, mask_mod, 1, heads, length, length, device)
        block_mask = calls["mask"]()
    ours = partial(flex_attention, score_mod=score_mod, mask_mod=mask_mod)
    peer = partial(torch.compile(theirs.flex_attention), score_mod=score_mod, block_mask=block_mask)
    calls |= {"ours": partial(run_passes, ours, inputs), "peer": partial(run_passes, peer, inputs)}
    actual, expected = calls["ours"](), calls["peer"]()
    if not (actual - expected).abs().max() <= 2**-5 * expected.abs().max():
        raise BenchmarkError(f"the results differ in {title}")
    times = {name: each.median * 1e3 for name, each in Timer(device)(calls, cold=False).items()}
    figures = (f"{times[name]:.3g}" if name in times else "" for name in ("ours", "peer", "mask"))
    return [title, *figures, f"{times['peer'] / times['ours']:.2f}x"]


def run(device_name: str | None) -> None:
    device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
    is_gpu = device.type == "cuda"
    length = WIDTH**2 * (4 if is_gpu else 1)
    torch.manual_seed(0)
    with device:
        cases = list(list_cases(length))
        # FlexAttention has no backward pass on the CPU.
        inputs = [torch.randn(1, HEADS, length, SIZE, requires_grad=is_gpu) for _ in "qkv"]
    rows = [measure(case, [x.bfloat16() if is_gpu else x for x in inputs]) for case in cases]
    print("Both passes in bf16" if is_gpu else "The forward pass in f32", "in milliseconds\n")
    print(format_table(["Case", "attnc", "Flex", "Its block mask", "Ratio"], rows, left=1))
