"""Times the steps of an inference engine through attnc.flash_attn, beside the peers at hand."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right

from attnc import flash_attn

from . import BenchmarkError
from .tables import format_table
from .timing import Timer

# So many times shorter are the sequences on the CPU.
CPU_DIVISOR = 8


@dataclass(frozen=True)
class Step:
    """Each sequence's queries and keys. The heads are those of Llama 3 8B unless they are given."""

    title: str
    lengths: tuple[tuple[int, int], ...]
    page: int = 16
    stored: torch.dtype = torch.bfloat16
    heads: int = 32
    groups: int = 8
    size: int = 128
    value_size: int = 128

    def shorten(self, divisor: int) -> "Step":
        lengths = tuple((max(q // divisor, 1), k // divisor) for q, k in self.lengths)
        return replace(self, lengths=lengths)


_EQUAL = ((1, 8064),) * 32
_latent = partial(Step, lengths=_EQUAL, page=64, groups=1, size=576, value_size=512)
STEPS = (
    Step("decoding, pages of 16", _EQUAL),
    Step("decoding, pages of 1", _EQUAL, page=1),
    Step("decoding, pages of 256", _EQUAL, page=256),
    Step("one long among 31 short", ((1, 131072), *((1, 4096),) * 31)),
    Step("prefill beside decoding", ((2048, 8192), *((1, 4096),) * 31)),
    Step("decoding, e4m3", _EQUAL, stored=torch.float8_e4m3fn),
    Step("decoding, int8", _EQUAL, stored=torch.int8),
    _latent("MLA, 16 heads", heads=16),
    _latent("MLA, 128 heads", heads=128),
    Step("prefill, paged", ((8192, 8192),)),
    Step("prefill, ragged", ((4096, 4096), (1536, 1536), (2048, 2048), (512, 512)), page=0),
)


class Tensors:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.queries, self.keys = (list(each) for each in zip(*step.lengths, strict=True))
        self.cu_q, self.cu_k = (
            torch.tensor([0, *each]).cumsum(0).int() for each in (self.queries, self.keys)
        )
        self.q = torch.randn(sum(self.queries), step.heads, step.size).bfloat16()
        shape: tuple[int, ...] = sum(self.keys), step.groups, step.size
        self.table = None
        if step.page:
            counts = [-(-length // step.page) for length in self.keys]
            rows = torch.split(torch.randperm(sum(counts)).int(), counts)
            self.table = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
            shape = sum(counts), step.page, *shape[1:]
        self.k, self.v = (torch.randn(shape).to(step.stored) for _ in "kv")
        if step.value_size != step.size:
            self.v = self.k[..., : step.value_size]

    def call(self, module: Any) -> Any:
        longest = max(self.queries), max(self.keys)
        tensors = self.q, self.k, self.v, self.cu_q, self.cu_k
        return module.flash_attn_varlen_func(
            *tensors, *longest, causal=True, block_table=self.table
        )

    def list_sequences(self, pool: Tensor) -> Iterator[Tensor]:
        for index, length in enumerate(self.keys):
            if self.table is None:
                rows = pool[sum(self.keys[:index]) :]
            else:
                rows = pool[self.table[index, : -(-length // self.step.page)]].flatten(0, 1)
            yield rows[:length].bfloat16().transpose(0, 1)[None]

    def call_pytorch(self) -> Tensor:
        """PyTorch takes one sequence at a time, and needs its pages gathered."""
        outs, sequences = [], map(self.list_sequences, (self.k, self.v))
        for q, k, v in zip(torch.split(self.q, self.queries), *sequences, strict=True):
            attend = torch.nn.functional.scaled_dot_product_attention
            if len(q) == 1:
                # A group's heads become the rows, which reads each key once.
                outs.append(
                    attend(q.view(1, k.size(1), -1, q.size(2)), k, v).view(1, q.size(1), -1)
                )
            else:
                mask = causal_lower_right(len(q), k.size(2))
                outs.append(
                    attend(q.transpose(0, 1)[None], k, v, mask, enable_gqa=True)[0].transpose(0, 1)
                )
        return torch.cat(outs)

    def count_bytes(self) -> int:
        is_latent = self.step.value_size != self.step.size
        row = self.step.groups * self.step.size * self.k.element_size() * (1 if is_latent else 2)
        return sum(self.keys) * row

    def count_flops(self) -> int:
        pairs = sum(q * k - q * (q - 1) // 2 for q, k in self.step.lengths)
        return 2 * pairs * self.step.heads * (self.step.size + self.step.value_size)


def list_contenders(tensors: Tensors) -> dict[str, Callable[[], Any]]:
    calls: dict[str, Callable[[], Any]] = {"attnc": partial(tensors.call, flash_attn)}
    calls["PyTorch"] = tensors.call_pytorch
    step = tensors.step
    is_taken = step.page % 256 == 0 and step.stored == torch.bfloat16 and step.size <= 256
    if tensors.q.is_cuda and is_taken and importlib.util.find_spec("flash_attn"):
        calls["flash-attn"] = partial(tensors.call, importlib.import_module("flash_attn"))
    return calls


def run(device_name: str | None) -> None:
    device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
    torch.manual_seed(0)
    rows = []
    for step in STEPS:
        with device:
            tensors = Tensors(step.shorten(CPU_DIVISOR) if device.type == "cpu" else step)
        calls = list_contenders(tensors)
        if not torch.allclose(calls["attnc"](), calls["PyTorch"](), rtol=2**-6, atol=2**-6):
            raise BenchmarkError(f"the results differ in {step.title}")
        seconds = {name: each.median for name, each in Timer(device)(calls, cold=True).items()}
        own = seconds.pop("attnc")
        peer = min(seconds, key=seconds.__getitem__)
        rates = tensors.count_bytes() / own / 1e9, tensors.count_flops() / own / 1e9
        figures = f"{own * 1e3:.3g}", *(f"{rate:.0f}" for rate in rates)
        rows.append([step.title, *figures, peer, f"{seconds[peer] / own:.2f}x"])
    if device.type == "cpu":
        threads = torch.get_num_threads()
        print(f"Timed on {threads} CPU threads, at 1/{CPU_DIVISOR} of the lengths.\n")
    else:
        print(f"Timed on {torch.cuda.get_device_name(device)}.\n")
    print(format_table(["Case", "ms", "GB/s", "GFLOP/s", "Fastest peer", "Ratio"], rows, left=1))
