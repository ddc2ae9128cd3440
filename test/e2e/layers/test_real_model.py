"""Q, K and V from a layer of a trained model give that layer's own attention output."""

import warnings

import numpy as np
import pytest

from harness import reference
from harness.checks import check_forward
from harness.expectations import distance, epsilon
from harness.ir import DTYPES
from harness.programs import Attention, split
from harness.tools import CPU, SM_86

TEXT = " ".join(
    f"Rank {rank} holds {3 * rank + 5} rows, and sends its keys to rank {(rank + 1) % 16}."
    for rank in range(16)
)

pytestmark = pytest.mark.model


# A GPU machine need not have these packages.
def load_model(name):
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(name, dtype="bfloat16", attn_implementation="sdpa")
    return model, AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module")
def layer():
    """What the attention of the middle layer reads and writes."""
    import torch

    calls = []

    class RecordAttention(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function is torch.nn.functional.scaled_dot_product_attention:
                calls.append([*args[:3], result])
            return result

    try:
        model, tokenize = load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    except OSError as error:
        warnings.warn(f"using GPT-2 instead of SmolLM2: {error}", stacklevel=1)
        model, tokenize = load_model("openai-community/gpt2")
    with torch.no_grad(), RecordAttention():
        model(**tokenize(TEXT, return_tensors="pt"))
    arrays = [tensor.double().numpy() for tensor in calls[len(calls) // 2]]
    return dict(zip(["q", "k", "v", "out"], arrays, strict=True))


@pytest.mark.devices(CPU, SM_86)
def test_layer_of_a_language_model(device, layer):
    _, heads, length, head_size = layer["q"].shape
    case = Attention(
        heads=heads,
        kv_heads=layer["k"].shape[1],
        queries=length,
        keys=length,
        head_size=head_size,
        mask="causal",
        mesh="cp = 2, tp = 2",
        # SmolLM2 has nine heads in three groups, so tp cuts a group.
        shardings={"q": split(heads="{tp}", rows="{cp} zigzag")},
    )
    arguments = {name: layer[name].astype(DTYPES["bf16"]) for name in "qkv"}
    out, _ = check_forward(device, case, arguments).results

    # The layer is itself a plain bf16 implementation, so its own error sets the tolerance.
    exact = reference.forward(case, arguments, compute=np.float64, store=np.float64)["out"]
    layer_error, error = distance(layer["out"], exact), distance(out, exact)
    difference = distance(out, layer["out"])
    print(
        f"{length} tokens, outputs up to {np.abs(exact).max():.3g}: {difference:.3g} from the "
        f"layer's, {error:.3g} from float64; the layer's are {layer_error:.3g} from float64"
    )
    assert error <= 2 * layer_error
    # Had the capture missed a mask or a scale, both errors would be far above bf16's rounding.
    assert difference <= epsilon("bf16") * np.abs(exact).max()
