"""The calls that real models make on one rank, in training and in serving."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .cases import DIRECTIONS, Case
from .variants import (
    CAUSAL,
    FULL,
    AfterCache,
    Bias,
    CausalTensor,
    Documents,
    Padding,
    PaddingAndDropout,
    Sinks,
    Variant,
    Window,
    WindowAndSinks,
)


@dataclass(frozen=True)
class Model:
    name: str
    heads: int
    kv_heads: int
    head_size: int
    variant: Variant = CAUSAL
    value_size: int | None = None

    def infer(
        self,
        tp: int,
        batch: int,
        length: int,
        variant: Variant | None = None,
        queries: int | None = None,
    ) -> list[Case]:
        """With more ranks than K/V heads, each rank has a copy of one."""
        sizes = batch, self.heads // tp, max(1, self.kv_heads // tp), length, self.head_size
        case = Case("bf16", *sizes, variant or self.variant, suite="models", model=self.name)
        return [replace(case, query_count=queries, value_width=self.value_size)]

    def train(self, *sizes: Any, **options: Any) -> list[Case]:
        """Takes the arguments of `infer`."""
        (case,) = self.infer(*sizes, **options)
        return [replace(case, direction=direction) for direction in DIRECTIONS]

    def extend(self, tp: int, batch: int, length: int, queries: int) -> list[Case]:
        """The last `queries` tokens are new, and the others are in the cache."""
        variant = FULL if queries == 1 else AfterCache(length - queries)
        return self.infer(tp, batch, length, variant, queries)


LLAMA_8B = Model("Llama-3-8B", 32, 8, 128)
LLAMA_70B = Model("Llama-3-70B", 64, 8, 128)
QWEN = Model("Qwen-2.5-7B", 28, 4, 128)
GEMMA_12B = Model("Gemma-3-12B", 16, 8, 256)
GEMMA_27B = Model("Gemma-3-27B", 32, 16, 128)
GPT_OSS = Model("gpt-oss", 64, 8, 64, Sinks())
DEEPSEEK = Model("DeepSeek-V3", 128, 128, 192, value_size=128)
BERT_BASE = Model("BERT-base", 12, 12, 64, Padding())
BERT_LARGE = Model("BERT-large", 16, 16, 64, Padding())
VIT_BASE = Model("ViT-B", 12, 12, 64, FULL)
VIT_LARGE = Model("ViT-L", 16, 16, 64, FULL)
VIT_HUGE = Model("ViT-H", 16, 16, 80, FULL)
SIGLIP = Model("SigLIP-400M", 16, 16, 72, FULL)
WAN = Model("Wan-2.1-14B", 40, 40, 128, FULL)
COGVIDEO = Model("CogVideoX-5B", 48, 48, 64, FULL)


def list_model_cases(element: str) -> Iterator[Case]:
    """Each comes through the C API, and then from PyTorch."""
    calls = [
        LLAMA_8B.train(1, 1, 8192),
        LLAMA_8B.train(1, 1, 2048),
        LLAMA_8B.train(2, 16, 517),
        LLAMA_8B.train(1, 1, 8192, Documents(700)),
        LLAMA_8B.train(1, 4, 1900, CausalTensor()),
        LLAMA_8B.infer(1, 1, 128),
        LLAMA_8B.infer(1, 1, 1333),
        LLAMA_8B.infer(8, 1, 131072),
        *(LLAMA_8B.extend(1, 1, 32768, queries) for queries in (1, 17, 64, 256)),
        LLAMA_8B.extend(1, 32, 3000, 1),
        LLAMA_70B.train(8, 1, 8192),
        LLAMA_70B.train(4, 2, 3001),
        LLAMA_70B.extend(8, 1, 16896, 512),
        LLAMA_70B.extend(8, 16, 20000, 1),
        QWEN.train(1, 1, 4096),
        QWEN.train(2, 8, 777),
        QWEN.train(4, 1, 32768),
        QWEN.extend(1, 8, 9000, 5),
        GEMMA_12B.train(1, 2, 4000),
        GEMMA_12B.train(2, 1, 8192, Window(1024)),
        GEMMA_12B.extend(1, 4, 11000, 1),
        GEMMA_27B.train(4, 2, 7000, Window(1024)),
        GPT_OSS.train(1, 1, 4096),
        GPT_OSS.train(2, 2, 6000, WindowAndSinks(128)),
        DEEPSEEK.train(8, 1, 4096),
        DEEPSEEK.train(2, 2, 1500),
        BERT_BASE.train(1, 64, 128, PaddingAndDropout()),
        BERT_BASE.infer(1, 8, 384),
        BERT_LARGE.train(1, 32, 512),
        VIT_BASE.train(1, 128, 197),
        VIT_LARGE.train(1, 8, 1370),
        VIT_LARGE.train(1, 32, 577, Bias()),
        VIT_HUGE.train(1, 64, 257),
        SIGLIP.train(1, 16, 729),
        WAN.train(8, 1, 32760),
        WAN.train(4, 1, 512, queries=32760),
        COGVIDEO.infer(8, 2, 17776),
    ]
    for case in (case for cases in calls for case in cases):
        yield from (replace(case, element=element, eager=eager) for eager in (False, True))
