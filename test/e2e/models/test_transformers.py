"""Small random models give the same logits and gradients as with eager attention."""

from pathlib import Path

import pytest
import torch

from harness.torch_checks import assert_succeeded, torchrun

# A GPU machine need not have it.
transformers = pytest.importorskip("transformers")
from attnc.transformers import _attention  # noqa: E402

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


@pytest.fixture
def calls(monkeypatch):
    """The masks and documents that reached the kernels."""
    seen, attend = [], _attention.scaled_dot_product_attention

    def note(query, key, value, mask, *rest, **options):
        seen.append({"mask": mask, "documents": options["documents"]})
        return attend(query, key, value, mask, *rest, **options)

    monkeypatch.setattr(_attention, "scaled_dot_product_attention", note)
    return seen


@pytest.fixture
def no_dense_mask(calls):
    yield
    assert calls
    assert all(call["mask"] is None for call in calls)


@each_model
@pytest.mark.usefixtures("no_dense_mask")
def test_padded_batch(kind):
    def step(attention):
        model = build(kind, attention)
        logits = model(TOKENS, attention_mask=LEFT_PADDING.long()).logits[LEFT_PADDING]
        logits.square().mean().backward()
        return logits, {name: weight.grad for name, weight in model.named_parameters()}

    assert_close(step("attnc"), step("eager"))


def test_a_model_that_selects_its_keys():
    settings = SIZES | {"num_key_value_heads": SIZES["num_attention_heads"], "index_topk": 4}
    settings |= dict.fromkeys(["q_lora_rank", "kv_lora_rank", "index_head_dim", "v_head_dim"], 16)
    settings |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "index_n_heads": 2}

    def run(attention):
        model = build("deepseek_v32", attention, settings)
        logits = model(TOKENS, attention_mask=LEFT_PADDING.long()).logits[LEFT_PADDING]
        logits.square().mean().backward()
        tokens = model.generate(TOKENS, attention_mask=LEFT_PADDING.long(), max_new_tokens=5)
        return logits, tokens, model.get_input_embeddings().weight.grad

    assert_close(run("attnc"), run("eager"))


OFFSETS = torch.tensor([0, 8, 13, 21, 26])
BOUNDARIES = {
    "position_ids": {"position_ids": torch.arange(13).expand(2, -1) % 8},
    "cu_seq_lens": {"cu_seq_lens_q": OFFSETS, "cu_seq_lens_k": OFFSETS},
    "documents": {"documents": torch.arange(13).expand(2, -1) // 8},
}
BESIDES = {
    "nothing": {"use_cache": False},
    "a cache": {"use_cache": True},
    "padding": {"attention_mask": (torch.arange(13) < 11).expand(2, -1).long()},
}


def run_apart(kind):
    return torch.cat([build(kind, "eager")(part).logits for part in TOKENS.split(8, 1)], 1)


@pytest.mark.quick
@pytest.mark.parametrize("kind", ["llama", "mistral"])
@pytest.mark.parametrize("boundaries", BOUNDARIES)
@pytest.mark.parametrize("besides", BESIDES)
@pytest.mark.usefixtures("no_dense_mask")
def test_packed_documents_equal_separate_ones(kind, boundaries, besides):
    packed = build(kind, "attnc")(TOKENS, **BOUNDARIES[boundaries], **BESIDES[besides]).logits
    assert_close(packed[:, :11], run_apart(kind)[:, :11])


@pytest.mark.parametrize("boundaries", BOUNDARIES)
def test_compiled_whole(boundaries):
    torch.compiler.reset()
    model = torch.compile(build("mistral", "attnc"), fullgraph=True, backend="aot_eager")
    packed = model(TOKENS, **BOUNDARIES[boundaries], **BESIDES["padding"]).logits
    assert_close(packed[:, :11], run_apart("mistral")[:, :11])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_documents_that_reach_no_mask_are_refused(is_compiled):
    """Moshi makes no mask unless it is given an `attention_mask`."""
    model = build("moshi", "attnc", DECODER | {"ffn_dim": 32})
    if is_compiled:
        torch.compiler.reset()
        model = torch.compile(model, fullgraph=True, backend="aot_eager")
    model(TOKENS, position_ids=torch.arange(13)[None], use_cache=False)
    try:
        packed = model(TOKENS, **BOUNDARIES["position_ids"], use_cache=False).logits
    except RuntimeError as error:
        assert "never reached an attention layer" in str(error)  # noqa: PT017
    else:
        # Later releases of Transformers make one.
        apart = [model(part, use_cache=False).logits for part in TOKENS.split(8, 1)]
        assert_close(packed, torch.cat(apart, 1))


@pytest.mark.usefixtures("no_dense_mask")
def test_a_document_goes_on_after_a_cache():
    model, positions = build("llama", "attnc"), BOUNDARIES["position_ids"]["position_ids"]
    cache = model(TOKENS[:, :10], position_ids=positions[:, :10]).past_key_values
    rest = model(TOKENS[:, 10:], position_ids=positions[:, 10:], past_key_values=cache).logits
    assert_close(rest, run_apart("llama")[:, 10:])


def test_documents_do_not_reach_a_vision_tower(calls):
    vision = SIZES | {"model_type": "clip_vision_model", "image_size": 8, "patch_size": 4}
    settings = {"text_config": dict(DECODER), "vision_config": vision, "image_token_id": 2}
    settings |= {"vision_feature_layer": -1}
    ours, theirs = (
        build("llava", name, settings, transformers.AutoModelForImageTextToText)
        for name in ("attnc", "eager")
    )
    # Each image has four tokens, and is in the first document of its row.
    tokens, images = TOKENS.index_fill(1, torch.arange(1, 5), 2), torch.randn(2, 3, 8, 8)
    apart = [theirs(tokens[:, :8], pixel_values=images).logits, theirs(tokens[:, 8:]).logits]
    packed = ours(tokens, pixel_values=images, **BOUNDARIES["cu_seq_lens"]).logits
    assert_close(packed, torch.cat(apart, 1))
    assert [call["documents"] is None for call in calls] == [True, True, False, False]


@pytest.mark.usefixtures("no_dense_mask")
def test_layers_on_several_devices(tmp_path):
    build("mistral", "eager").save_pretrained(tmp_path / "model")
    places = dict.fromkeys(["embed_tokens", "layers.0", "norm", "rotary_emb"], "cpu")
    places = {f"model.{name}": place for name, place in (places | {"layers.1": "disk"}).items()}
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "model",
        attn_implementation="attnc",
        device_map=places | {"lm_head": "cpu"},
        offload_folder=tmp_path / "offloaded",
    )
    assert_close(model(TOKENS, **BOUNDARIES["position_ids"]).logits, run_apart("mistral"))


def test_nothing_waits_for_the_device_during_a_capture(monkeypatch):
    """A CUDA graph could not hold a decision that depends on a tensor's values."""
    model = build("mistral", "attnc")
    cache = transformers.StaticCache(model.config, max_cache_len=16)
    with torch.no_grad():
        model(TOKENS[:, :2], past_key_values=cache)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        with torch.profiler.profile() as profile:
            model(TOKENS[:, 2:3], attention_mask=torch.ones(2, 16), past_key_values=cache)
    names = {event.name for event in profile.events()}
    assert "aten::linear" in names
    assert "aten::_local_scalar_dense" not in names


@pytest.mark.parametrize("kind", ["bloom", "gpt_neox_japanese", "mpt"])
def test_a_model_with_its_own_attention_is_refused_at_once(kind):
    with pytest.raises(NotImplementedError, match=r"attnc does not support \w+ForCausalLM: it"):
        build(kind, "attnc", SIZES)


def test_an_unknown_tensor_is_refused():
    with pytest.raises(NotImplementedError, match="a tensor as `block_table`"):
        build("llama", "attnc")(TOKENS, block_table=TOKENS)


def test_split_sequences():
    done = torchrun(2, Path(__file__).with_name("transformers_ranks.py"))
    assert "rank 1 passed checkpointed_and_compiled" in assert_succeeded(done)


@each_model
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.usefixtures("no_dense_mask")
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
