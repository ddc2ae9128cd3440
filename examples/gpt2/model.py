"""GPT-2 with a K/V cache: its IR for a mesh, and generation with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import attnc

# These are enough; the other weights follow them, onto their stages too.
SPLITS = {
    "keys": "[{micro}, {tp}, {cp} striped $stripe, {}]",
    "values": "[{micro}, {tp}, {cp} striped $stripe, {}]",
    "wq": "[{}, {tp}, {}]",
    "up": "[{}, {tp}]",
}


@dataclass(frozen=True)
class Layout:
    tp: int = 1
    cp: int = 1
    # The number of layers on each pipeline stage, if there are any.
    stages: tuple[int, ...] = ()
    micro_batches: int = 1
    stripe: int = 64

    @property
    def mesh(self) -> str:
        axes = f"pp = {len(self.stages) or 1}, tp = {self.tp}, cp = {self.cp}"
        return f"attn.mesh @mesh <{axes}> {{attn.micro_batches = {self.micro_batches}}}"

    def annotate(self, name: str, layer: int) -> list[str]:
        if name not in SPLITS:
            return []
        splits = Template(SPLITS[name]).substitute(stripe=self.stripe)
        if self.stages:
            splits += f" on {{pp = {np.searchsorted(np.cumsum(self.stages), layer, 'right')}}}"
        return [f"attn.sharding = #attn.sharding<@mesh, {splits}>"]


# An argument's name, the alias of its type, and its value.
Argument = tuple[str, str, NDArray[Any]]


def read_layer(block: Any, heads: int) -> list[Argument]:
    """Takes one of Hugging Face's blocks, and returns the weights of @layer."""
    state = {name: tensor.numpy() for name, tensor in block.state_dict().items()}
    width = len(state["ln_1.bias"])
    weights = state["attn.c_attn.weight"].reshape(width, 3, heads, -1)
    biases = state["attn.c_attn.bias"].reshape(3, heads, -1)
    projections: list[Argument] = []
    for index, name in enumerate("qkv"):
        projections += [(f"w{name}", "ehd", weights[:, index]), (f"b{name}", "hd", biases[index])]
    return [
        ("gain1", "e", state["ln_1.weight"]),
        ("bias1", "e", state["ln_1.bias"]),
        *projections,
        ("wo", "hde", state["attn.c_proj.weight"].reshape(heads, -1, width)),
        ("bo", "e", state["attn.c_proj.bias"]),
        ("gain2", "e", state["ln_2.weight"]),
        ("bias2", "e", state["ln_2.bias"]),
        ("up", "ef", state["mlp.c_fc.weight"]),
        ("up_bias", "f", state["mlp.c_fc.bias"]),
        ("down", "fe", state["mlp.c_proj.weight"]),
        ("down_bias", "e", state["mlp.c_proj.bias"]),
    ]


class Weights:
    """Those of Hugging Face's model, as NumPy arrays."""

    def __init__(self, model: Any) -> None:
        self.config, body = SimpleNamespace(**model.config.to_dict()), model.transformer
        self.layers = [read_layer(block, self.config.n_head) for block in body.h]
        # The words come twice, since the first stage and the last each need them.
        self.others: list[Argument] = [
            (name, alias, tensor.detach().numpy())
            for name, alias, tensor in [
                ("words", "words", body.wte.weight),
                ("places", "places", body.wpe.weight),
                ("gain", "e", body.ln_f.weight),
                ("bias", "e", body.ln_f.bias),
                ("head", "words", model.lm_head.weight),
            ]
        ]


def write_types(config: Any) -> str:
    e, h = config.n_embd, config.n_head
    d, f = e // h, config.n_inner or 4 * e
    shapes = {
        "x": ("?", "?", e),
        "wide": ("?", "?", f),
        "rows": ("?", "?", h, d),
        "heads": ("?", h, "?", d),
        "cache": ("?", h, "?", d),
        "lse": ("?", h, "?"),
        "last": ("?", e),
        "logits": ("?", config.vocab_size),
        "words": (config.vocab_size, e),
        "places": (config.n_positions, e),
    }
    sizes = {"e": e, "h": h, "d": d, "f": f}
    for name in ("e", "f", "hd", "ef", "fe", "ehd", "hde"):
        shapes[name] = tuple(sizes[letter] for letter in name)
    lines = [f"!{name} = tensor<{'x'.join(map(str, shape))}xf32>" for name, shape in shapes.items()]
    return "\n".join([*lines, "!tokens = tensor<?x?xi32>", "!counts = tensor<?xi32>"])


class Generator:
    """Compiles one function for the prefill and for the steps, at any batch size and length."""

    def __init__(self, model: Weights, layout: Layout, target: str | None = None) -> None:
        self.config, self.layers, self.others = model.config, model.layers, model.others
        self.layout = layout
        if layout.stages and sum(layout.stages) != self.config.n_layer:
            raise ValueError(f"the stages {layout.stages} are not {self.config.n_layer} layers")
        self.ir = self.write_ir()
        self.function = attnc.compile(self.ir, target=target).functions["main"]
        self.weights: Sequence[Any] = [
            value for _, _, value in [*self.others, *(each for w in self.layers for each in w)]
        ]
        self.caches: Sequence[attnc.SplitArray] = ()

    def write_ir(self) -> str:
        caches, weights, calls, results = [], [], [], ["%logits"]
        for number, layer in enumerate(self.layers):

            def declare(name: str, alias: str, *more: str, number: int = number) -> str:
                attributes = ", ".join([*self.layout.annotate(name, number), *more])
                return f"%{name}_{number}: !{alias} {{{attributes}}}"

            for name in ("keys", "values"):
                caches.append(declare(name, "cache", f"attn.aliases_result = {len(results)}"))
                results.append(f"%new_{name}_{number}")
            weights += [declare(name, alias) for name, alias, _ in layer]
            calls.append(
                f"%x{number + 1}, {', '.join(results[-2:])} = call @layer(%b, %s, %x{number}, "
                f"%starts, %ends, %keys_{number}, %values_{number}, "
                f"{', '.join(f'%{name}_{number}' for name, _, _ in layer)}) "
                ": (index, index, !x, !counts, !counts, !cache, !cache, "
                f"{', '.join(f'!{alias}' for _, alias, _ in layer)}) -> (!x, !cache, !cache)"
            )
        others = [f"%{name}: !{alias}" for name, alias, _ in self.others]
        types = ", ".join(["!logits", *["!cache"] * len(caches)])
        parts = Template(Path(__file__).with_name("layers.mlir").read_text()).substitute(
            width=self.config.n_embd, epsilon=f"{self.config.layer_norm_epsilon:e}"
        )
        newline = "\n"
        return f"""{write_types(self.config)}
{self.layout.mesh}
{parts}
func.func @main(%tokens: !tokens, %starts: !counts, %counts: !counts,
{f",{newline}".join([*caches, *others, *weights])}) -> ({types}) {{
%b, %s = call @sizes(%tokens) : (!tokens) -> (index, index)
%ends = call @advance(%b, %s, %starts) : (index, index, !counts) -> !counts
%x0 = call @embed(%b, %s, %tokens, %starts, %words, %places)
    : (index, index, !tokens, !counts, !words, !places) -> !x
{newline.join(calls)}
%logits = call @predict(%b, %s, %x{len(calls)}, %counts, %gain, %bias, %head)
    : (index, index, !x, !counts, !e, !e, !words) -> !logits
return {", ".join(results)} : {types}
}}
"""

    def prefill(self, prompts: Sequence[Sequence[int]], capacity: int) -> NDArray[np.float32]:
        """Starts new caches, and returns the logits of each prompt's next token."""
        counts = np.array([len(prompt) for prompt in prompts], np.int32)
        if counts.min() == 0 or not counts.max() <= capacity <= self.config.n_positions:
            raise ValueError(
                f"prompts of {counts.tolist()} tokens in a cache of {capacity} do not suit a model "
                f"of {self.config.n_positions} positions"
            )
        tokens = np.zeros((len(prompts), counts.max()), np.int32)
        for row, prompt in zip(tokens, prompts, strict=True):
            row[: len(prompt)] = prompt
        self.lengths = np.zeros_like(counts)
        heads = self.config.n_head
        cache = np.zeros((len(prompts), heads, capacity, self.config.n_embd // heads), np.float32)
        count = 2 * self.config.n_layer
        resident = self.function.split(
            tokens, self.lengths, counts, *[cache] * count, *self.weights
        )[3:]
        self.caches, self.weights = resident[:count], resident[count:]
        return self.extend(tokens, counts)

    def extend(self, tokens: NDArray[np.int32], counts: NDArray[np.int32]) -> NDArray[np.float32]:
        """The rows of padding are written too. They are masked until tokens replace them."""
        logits: NDArray[np.float32] = self.function(
            tokens, self.lengths, counts, *self.caches, *self.weights
        )[0]
        self.lengths = self.lengths + counts
        return logits

    def step(self, tokens: NDArray[np.integer]) -> NDArray[np.float32]:
        return self.extend(tokens.astype(np.int32)[:, None], np.ones_like(self.lengths))

    def generate(self, prompts: Sequence[Sequence[int]], count: int) -> list[list[int]]:
        """Returns `count` greedy tokens for each prompt."""
        chosen = [self.prefill(prompts, max(map(len, prompts)) + count - 1).argmax(-1)]
        while len(chosen) < count:
            chosen.append(self.step(chosen[-1]).argmax(-1))
        return [column.tolist() for column in np.transpose(chosen)]


def generate_with_transformers(
    model: Any, prompts: Sequence[Sequence[int]], count: int
) -> list[list[int]]:
    """The same with `model.generate`, whose prompts are padded on the left."""
    import torch

    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts])
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    options = {"do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    tokens = model.generate(ids, attention_mask=mask, max_new_tokens=count, **options)
    return [row.tolist() for row in tokens[:, width:]]
