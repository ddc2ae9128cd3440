"""The launches and the bytes of Hugging Face's layers, as torch-mlir exports them."""

import functools
import math
import platform
import re
from collections import Counter
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from harness.checks import count_by_kernel
from harness.ir import DTYPES
from harness.profile import profile_ranks
from harness.tools import CPU, SM_86, SM_90A, compile_library, execute, succeed, tool

# Hidden size, MLP size, heads, K/V heads and tokens. The first are those of Llama 3 8B.
FULL, SMALL = (4096, 14336, 32, 8, 8192), (128, 96, 4, 2, 21)
MEGATRON = "q_proj", "gate_proj", "query", "intermediate"


def create_layer(family, sizes):
    import transformers

    hidden, inner, heads, kv_heads, _ = sizes
    options = {"hidden_size": hidden, "intermediate_size": inner, "num_attention_heads": heads}
    options |= {"num_key_value_heads": kv_heads, "head_dim": hidden // heads}
    kind = getattr(transformers, {"Gemma3": "Gemma3Text"}.get(family, family) + "Config")
    package = getattr(transformers.models, family.lower())
    module = getattr(package, f"modeling_{family.lower()}")
    name = {"Bert": "BertLayer", "GPT2": "GPT2Block"}.get(family, family + "DecoderLayer")
    return getattr(module, name)(kind(attn_implementation="eager", **options), layer_idx=0).eval()


@functools.cache
def export(family, sizes, layers=1):
    """Applies one layer again and again, in bf16. Only a small one gets numbers."""
    import torch
    from torch_mlir.fx import export_and_import

    torch.manual_seed(0)
    with torch.device("meta"):
        layer = create_layer(family, sizes)
    names, weights = zip(*layer.named_parameters(), strict=True)
    hidden, _, heads, _, tokens = sizes

    class Stack(torch.nn.Module):
        def forward(self, x, cos, sin, *weights):
            index, zero = torch.arange(tokens), torch.tensor(0, dtype=x.dtype)
            causal = torch.where(index <= index[:, None], zero, torch.finfo(x.dtype).min)
            options = {"attention_mask": causal[None, None]}
            if family not in ("Bert", "GPT2"):
                options["position_embeddings"] = cos, sin
            given = dict(zip(names, weights, strict=True))
            for _ in range(layers):
                x = torch.func.functional_call(layer, given, (x,), options)
                x = x[0] if isinstance(x, tuple) else x
            return x

    create = torch.randn if sizes == SMALL else torch.empty
    shapes = [(1, tokens, hidden), *2 * [(1, tokens, hidden // heads)]]
    tensors = [create(shape, dtype=torch.bfloat16) for shape in shapes]
    tensors += [create(weight.shape, dtype=torch.bfloat16) for weight in weights]
    model = SimpleNamespace(names=["x", "cos", "sin", *names], results=["y"])
    if sizes == SMALL:
        tensors[3:] = [weight / 16 if weight.ndim == 2 else weight / 2 for weight in tensors[3:]]
        model.arguments = [each.float().numpy().astype(ml_dtypes.bfloat16) for each in tensors]
        model.exact = Stack()(*(each.double() for each in tensors)).numpy()
        model.rounded = Stack()(*tensors).double().numpy()
    model.ir = str(export_and_import(Stack(), *tensors, output_type="linalg-on-tensors"))
    return model


def count(model, *passes):
    """Counts from the program of an H100. Views of one buffer count apart, so bytes are a bound."""
    passes += "--attn-raise", "--attn-shard-pipeline", "--attn-buffer-pipeline"
    generate = "--attn-generate-kernels=target=sm_90a"
    host = succeed(tool("attn-opt"), *passes, generate, input=model.ir).stdout
    # The second arm of a branch is for views that are not aligned.
    host = re.sub(r"\} else \{\n.*?\n    \}", "", host.split("gpu.module")[0], flags=re.S)
    costs = Counter()
    for line in re.findall(r"(?:attn_rt.launch|attn_rt.matmul|memref.copy) .*", host):
        costs["launches"] += 1
        if "matmul" in line or "@attention" in line:
            continue
        costs["kernels"] += 1
        for shape in re.findall(r"memref<(\w+)", line):
            *extents, element = shape.split("x")
            size = math.prod(map(int, extents)) * np.dtype(DTYPES[element]).itemsize
            costs["MiB"] += size / 2**20
    return costs


@pytest.mark.quick
def test_llama_at_full_size():
    """The last residual joins the next norm, so a layer without one takes a launch more."""
    one, two = (count(export("Llama", FULL, layers)) for layers in (1, 2))
    assert (one["launches"], two["launches"]) == (13, 13 + 12)
    assert one["MiB"] <= 1600
    assert two["MiB"] - one["MiB"] <= 1600


@pytest.mark.parametrize(
    ("family", "kernels"), [("Qwen3", 6), ("Gemma3", 6), ("Bert", 4), ("GPT2", 5)]
)
def test_other_families(family, kernels):
    assert count(export(family, SMALL))["kernels"] == kernels


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these targets are x86's")
@pytest.mark.parametrize("target", ["cpu_avx2", "cpu_avx512"])
def test_no_call_rounds_to_bf16(target):
    library = compile_library(export("Qwen3", SMALL).ir, target)
    calls = re.findall(r"\bcall .*<(.+)>", succeed("objdump", "--disassemble", library).stdout)
    assert calls
    assert not [name for name in calls if name.startswith("__trunc")]


def shard_like_megatron(model, ranks):
    return [f"--mesh=tp={ranks}"] + [
        f"--shard=arg{index}=[{{tp}}, {{}}]"
        for index, name in enumerate(model.names)
        if name.endswith("weight") and set(MEGATRON) & set(name.split("."))
    ]


def test_tensor_parallel_sums_travel_in_bf16_beside_their_products():
    model = export("Llama", FULL)
    device = SM_90A.compiled_with(*shard_like_megatron(model, 8))
    (rank,) = profile_ranks(model.ir, device=device, rank=0)
    # Two all-reduces of 64 MiB, in which a rank twice receives seven eighths.
    assert round(rank.bytes_received / 2**20) == 2 * 2 * 56
    assert len(rank.named(("elementwise", "reduction"))) == 5
    in_turn = sum(each.modelled_seconds for each in rank.activities)
    # Three quarters of the down projection take 135 us.
    assert in_turn - rank.modelled_seconds >= 100e-6


def check(device, model, *flags):
    (actual,) = execute(device.compiled_with(*flags), model, model.arguments, quietly=True).results
    error, plain = (np.abs(each - model.exact).max() for each in (actual, model.rounded))
    assert error <= 2 * plain


def test_the_runtime_adds_no_copy():
    model = export("Llama", SMALL)
    launches = {
        name: counts["launches"] for name, counts in count_by_kernel(check, SM_86, model).items()
    }
    assert launches.pop("attention_forward") == 1
    assert sum(launches.values()) == 5, launches


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("family", ["Llama", "Qwen3", "Gemma3", "Bert", "GPT2"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_results(device, family, ranks):
    model = export(family, SMALL)
    check(device, model, *shard_like_megatron(model, ranks))
