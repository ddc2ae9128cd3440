"""The attention of Transformers' models is raised with its own type, K/V heads and mask."""

import re

import pytest

import attnc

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


def draw_inputs(family, shape, dtype, is_padded):
    """The first is split along its sequence, unless it is a picture or a sound."""
    import torch

    batch, length = shape
    ids = torch.randint(3, 50, shape)
    is_token = (torch.arange(length) < length - 4 * torch.arange(batch)[:, None]).long()
    encoder = {"input_ids": ids} | ({"attention_mask": is_token} if is_padded else {})
    decoder = {f"decoder_{name}": x for name, x in encoder.items()}
    if family == "vit":
        return {"pixel_values": torch.randn(batch, 3, 16, 16).to(dtype)}
    if family == "whisper":
        return decoder | {"input_features": torch.randn(batch, 5, 24).to(dtype)}
    return encoder | decoder if family == "t5" else encoder


@pytest.mark.parametrize("is_padded", [False, True], ids=["full", "padded"])
@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, implementation, element, is_dynamic, is_padded):
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    settings, masks = FAMILIES[family]
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[element]
    config = AutoConfig.for_model(family, use_cache=False, **settings)
    model = AutoModel.from_config(config, attn_implementation=implementation).eval().to(dtype)
    inputs = draw_inputs(family, (3, 21), dtype, is_padded)

    class States(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, given):
            return self.model(**dict(zip(inputs, given, strict=True))).last_hidden_state

    dims = [range(2 if x.dim() == 2 else 1) for x in inputs.values()]
    # Models have tables of positions, so a named length needs a limit.
    named = torch.export.Dim("batch"), torch.export.Dim("length", max=64)
    shapes = (
        [
            {dim: named[dim] if is_padded else torch.export.Dim.DYNAMIC for dim in each}
            for each in dims
        ],
    )
    shardings = {"arg0": "[{}, {cp} zigzag]"} if family != "vit" else {}
    shardings |= {
        name: "[{tp}, {}]"
        for name, _ in States().named_parameters()
        if re.search(r"\.(q_proj|query|q|Wi|gate_proj|fc1)\.weight", name)
    }
    program = attnc.from_torch(
        States(),
        (list(inputs.values()),),
        dynamic_shapes=shapes if is_dynamic else None,
        mesh={"tp": 2, "cp": 2},
        shardings=shardings,
    )
    assert "keeps all its scores" not in " ".join(program.explain().split())
    ops = re.findall(r"attn.sdpa .*", program.source)
    assert ["".join(re.findall(r"mask = #attn.mask<(.*?)>", op)) for op in ops] == masks
    keys = rf"tensor<[3?]x{settings.get('num_key_value_heads', 4)}x[?\d]+x8x{element}>\) ->"
    assert all(re.search(keys, op) for op in ops)

    given = list(draw_inputs(family, (2, 30) if is_dynamic else (3, 21), dtype, is_padded).values())
    with torch.no_grad():
        actual, rounded = program(given), States()(given)
        exact = States().float()([x.float() if x.is_floating_point() else x for x in given])
    error, plain = ((each - exact).abs().max() for each in (actual, rounded))
    assert error <= (1e-4 if element == "f32" else 2 * plain)
