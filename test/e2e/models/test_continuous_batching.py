"""`generate_batch` gives the tokens that eager attention gives for each prompt alone."""

import pytest
import torch

pytest.importorskip("transformers")
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    ContinuousBatchingConfig,
    GenerationConfig,
)

import attnc.transformers  # noqa: F401

SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 99}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
WINDOWS = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}


def check_tokens(model, prompts, count, **batching):
    """The batches are so small that prompts come in chunks, beside the others' decoding."""
    generation = GenerationConfig(max_new_tokens=count, do_sample=False, eos_token_id=-1)
    config = ContinuousBatchingConfig(block_size=8, num_blocks=128, max_batch_tokens=32, **batching)
    model.set_attn_implementation("attnc")
    results = model.generate_batch(prompts, generation, config, progress_bar=False)
    assert model.config._attn_implementation == "attnc"
    model.set_attn_implementation("eager")
    actual = {tuple(each.prompt_ids): each.generated_tokens for each in results.values()}
    for prompt in prompts:
        ids = torch.tensor([prompt], device=model.device)
        expected = model.generate(ids, generation, attention_mask=torch.ones_like(ids))
        assert actual[tuple(prompt)] == expected[0, len(prompt) :].tolist()


@pytest.mark.parametrize(
    ("family", "settings", "batching"),
    [
        ("llama", {}, {}),
        ("llama", {}, {"max_blocks_per_request": 0}),
        ("gemma2", WINDOWS | {"head_dim": 16, "attn_logit_softcapping": 1.5}, {}),
    ],
)
def test_tiny_model(torch_device, family, settings, batching):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SIZES | settings))
    prompts = [torch.randint(3, 99, (length,)).tolist() for length in (70, 1, 9, 33)]
    prompts.append(prompts[0][:40] + prompts[2])
    check_tokens(model.eval().to(torch_device), prompts, 12, **batching)


@pytest.mark.slow
def test_real_model(torch_device):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(torch_device)
    texts = ["Hi", "The capital of France is", "One, two, three, four, five. " * 9 + "Then"]
    check_tokens(model, AutoTokenizer.from_pretrained(name)(texts).input_ids, 10)


def test_gemma_4_has_heads_of_512(torch_device):
    torch.manual_seed(0)
    settings = SIZES | WINDOWS | {"initializer_range": 0.05, "vocab_size_per_layer_input": 99}
    config = AutoConfig.for_model("gemma4_text", **settings)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="attnc").to(torch_device)
    assert model.model.layers[1].self_attn.head_dim == 512
    ids = torch.randint(3, 99, (2, 40), device=torch_device)

    def run():
        gradients = torch.autograd.grad(model(ids, labels=ids).loss, list(model.parameters()))
        return torch.cat([each.flatten() for each in gradients])

    actual = run()
    model.set_attn_implementation("eager")
    plain = run()
    model.double()
    exact = run()
    assert (actual - exact).norm() <= 2 * (plain - exact).norm()
