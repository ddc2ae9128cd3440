"""Small random models give the same logits and gradients as with eager attention."""

import pytest
import torch

# A GPU machine need not have it.
transformers = pytest.importorskip("transformers")
import attnc.transformers  # noqa: E402, F401

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
DECODER = SIZES | {"num_key_value_heads": 1, "head_dim": 16}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1, "experts_implementation": "eager"}
MODELS = {
    "llama": DECODER,
    "mistral": DECODER | {"sliding_window": 4},
    "gemma2": DECODER | {"sliding_window": 4, "attn_logit_softcapping": 0.5},
    "gpt_oss": DECODER | EXPERTS | {"sliding_window": 4},
}
TOKENS = torch.randint(3, 50, (2, 13), generator=torch.Generator().manual_seed(0))
LEFT_PADDING = torch.arange(13) >= torch.tensor([[0], [5]])

each_model = pytest.mark.parametrize("kind", MODELS)


def build(kind, attention, settings=None, auto=transformers.AutoModelForCausalLM):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(settings or MODELS[kind]))
    return auto.from_config(config, attn_implementation=attention).eval()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=2e-4)


@each_model
def test_padded_batch(kind):
    def step(attention):
        model = build(kind, attention)
        logits = model(TOKENS, attention_mask=LEFT_PADDING.long()).logits[LEFT_PADDING]
        logits.square().mean().backward()
        return logits, {name: weight.grad for name, weight in model.named_parameters()}

    assert_close(step("attnc"), step("eager"))


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_packed_documents_equal_separate_ones(kind):
    positions = torch.cat([torch.arange(8), torch.arange(5)]).expand(2, -1)
    packed = build(kind, "attnc")(TOKENS, position_ids=positions, use_cache=False).logits
    apart = [build(kind, "eager")(part).logits for part in TOKENS.split([8, 5], dim=1)]
    assert_close(packed, torch.cat(apart, dim=1))


@each_model
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation(kind, cache):
    def generate(attention):
        return build(kind, attention).generate(
            TOKENS,
            attention_mask=LEFT_PADDING.long(),
            min_new_tokens=6,
            max_new_tokens=6,
            cache_implementation=cache,
            output_logits=True,
            return_dict_in_generate=True,
        )

    assert_close(generate("attnc").logits, generate("eager").logits)


def test_a_mask_tensor_is_obeyed():
    allowed = (torch.arange(13)[:, None] + torch.arange(13)) % 3 != 0
    mask = torch.where(allowed, 0, torch.finfo().min).expand(2, 1, -1, -1)
    ours, theirs = (
        build("llama", name)(TOKENS, attention_mask=mask) for name in ("attnc", "eager")
    )
    assert_close(ours.logits, theirs.logits)


def test_an_encoder_with_padding():
    mask = LEFT_PADDING.flip(1)
    ours, theirs = (
        build("bert", name, SIZES, transformers.AutoModel)(TOKENS, attention_mask=mask.long())
        for name in ("attnc", "eager")
    )
    assert_close(ours.last_hidden_state[mask], theirs.last_hidden_state[mask])
