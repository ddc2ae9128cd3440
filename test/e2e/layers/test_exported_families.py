"""The attention of Transformers' models is raised with its own type, K/V heads and mask."""

import re
from itertools import chain
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from harness.tools import CPU, execute, succeed, tool

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
SIZES |= {"num_hidden_layers": 2, "initializer_range": 0.2}
TEXT = SIZES | {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
LOCAL_AND_GLOBAL = {"layer_types": ["sliding_attention", "full_attention"]}
SLIDING = "causal, window = [5, 0]"
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "vocab_size": 50}
WHISPER = {"d_model": 32, "num_mel_bins": 5, "max_source_positions": 12, "vocab_size": 50}
WHISPER |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
for side in "encoder", "decoder":
    WHISPER |= {f"{side}_layers": 1, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 48}

# The settings, and the mask of each attention.
FAMILIES = {
    "llama": (DECODER, ["causal", "causal"]),
    "qwen3": (DECODER, ["causal", "causal"]),
    "mistral": (DECODER | {"sliding_window": 6}, [SLIDING, SLIDING]),
    "gemma3_text": (DECODER | LOCAL_AND_GLOBAL | {"sliding_window": 6}, [SLIDING, "causal"]),
    "bert": (TEXT, ["", ""]),
    "modernbert": (
        TEXT | LOCAL_AND_GLOBAL | {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2},
        ["window = [4, 4]", ""],
    ),
    "t5": (T5, ["", "causal", ""]),
    "vit": (SIZES | {"image_size": 16, "patch_size": 4}, ["", ""]),
    "whisper": (WHISPER, ["", "causal", ""]),
}


def draw_inputs(family, length, dtype):
    """The first is split along its sequence, unless it is a picture or a sound."""
    import torch

    ids = torch.randint(3, 50, (3, length))
    is_token = (torch.arange(length) < torch.tensor([[length], [length - 4], [5]])).long()
    if family == "vit":
        return {"pixel_values": torch.randn(3, 3, 16, 16).to(dtype)}
    decoder = {"decoder_input_ids": ids, "decoder_attention_mask": is_token}
    if family == "whisper":
        return decoder | {"input_features": torch.randn(3, 5, 24).to(dtype)}
    inputs = {"input_ids": ids, "attention_mask": is_token}
    return inputs | {name: x.clone() for name, x in decoder.items()} if family == "t5" else inputs


def export(family, implementation, element, is_dynamic):
    import torch
    from torch_mlir.fx import export_and_import
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[element]
    config = AutoConfig.for_model(family, use_cache=False, **FAMILIES[family][0])
    model = AutoModel.from_config(config, attn_implementation=implementation).eval().to(dtype)
    names, weights = zip(*chain(model.named_parameters(), model.named_buffers()), strict=True)
    weights, inputs = [each.detach() for each in weights], draw_inputs(family, 21, dtype)

    class States(torch.nn.Module):
        def forward(self, given, weights):
            state = dict(zip(names, weights, strict=True))
            keywords = dict(zip(inputs, given, strict=True))
            return torch.func.functional_call(model, state, (), keywords).last_hidden_state

    length = {1: torch.export.Dim.DYNAMIC} if is_dynamic else None
    shapes = [length if x.dim() == 2 else None for x in inputs.values()], [None] * len(weights)
    module = export_and_import(
        States(),
        list(inputs.values()),
        weights,
        output_type="linalg-on-tensors",
        dynamic_shapes=shapes,
    )

    def convert(tensor):
        if tensor.dtype == torch.bfloat16:
            return tensor.float().numpy().astype(ml_dtypes.bfloat16)
        return tensor.numpy()

    def widen(tensors):
        return [x.float() if x.is_floating_point() else x for x in tensors]

    given = list(draw_inputs(family, 30 if is_dynamic else 21, dtype).values())
    return SimpleNamespace(
        ir=str(module),
        names=[*inputs, *names],
        arguments=[convert(each) for each in (*given, *weights)],
        results=["states"],
        exact=States()(widen(given), widen(weights)).numpy(),
        rounded=States()(given, weights).float().numpy(),
    )


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, implementation, element, is_dynamic):
    model = export(family, implementation, element, is_dynamic)
    raised = succeed(tool("attn-opt"), "--attn-raise", input=model.ir)
    assert "remark" not in raised.stderr
    ops = re.findall(r"attn.sdpa .*", raised.stdout)
    settings, masks = FAMILIES[family]
    assert ["".join(re.findall(r"mask = #attn.mask<(.*?)>", op)) for op in ops] == masks
    keys = rf"tensor<3x{settings.get('num_key_value_heads', 4)}x[?\d]+x8x{element}>\) ->"
    assert all(re.search(keys, op) for op in ops)

    flags = ["--mesh=tp=2,cp=2"] + ["--shard=arg0=[{}, {cp} zigzag]"] * (family != "vit")
    flags += [
        f"--shard=arg{index}=[{{tp}}, {{}}]"
        for index, name in enumerate(model.names)
        if re.search(r"\.(q_proj|query|q|Wi|gate_proj|fc1)\.weight", name)
    ]
    device = CPU.compiled_with(*flags)
    (actual,) = execute(device, model, model.arguments, quietly=True).results
    error, plain = (np.abs(each - model.exact).max() for each in (actual, model.rounded))
    assert error <= (1e-4 if element == "f32" else 2 * plain)
