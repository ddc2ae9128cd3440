"""Models of Transformers on a sequence that two processes split, under torchrun."""

import pytest
import torch
import torch.distributed as dist
import transformers
from test_transformers import (
    DECODER,
    EXPERTS,
    LEFT_PADDING,
    MODELS,
    SIZES,
    TOKENS,
    assert_close,
    build,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.experimental import context_parallel

from attnc.torch import restore_sequence, split_batch
from attnc.transformers import check_split

LABELS = TOKENS.masked_fill(~(LEFT_PADDING & LEFT_PADDING.roll(1, 1)), -100)
BATCH = {"input_ids": TOKENS, "attention_mask": LEFT_PADDING, "labels": LABELS}


def step(model, batch):
    loss = model(**batch).loss
    assert type(loss) is torch.Tensor
    gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return torch.cat([each.flatten() for each in (loss.detach(), *gradients)])


def assert_splits(mesh, kind, settings, layout="contiguous", prepare=lambda model: model):
    own = step(prepare(build(kind, "attnc", settings)), split_batch(BATCH, mesh, layout))
    dist.all_reduce(own)
    assert_close(own / mesh.size(), step(build(kind, "eager", settings), BATCH))


def assert_refused(model, batch, cause):
    with pytest.raises(NotImplementedError, match=f"attnc cannot split the sequence.*{cause}"):
        model(**batch)


def rope_by_length(mesh):
    long = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    sizes = {"max_position_embeddings": 40, "original_max_position_embeddings": 10}
    assert_splits(mesh, "phi3", DECODER | sizes | {"rope_parameters": long})
    dynamic = {"rope_type": "dynamic", "factor": 4.0}
    assert_splits(
        mesh, "llama", DECODER | {"max_position_embeddings": 8, "rope_parameters": dynamic}
    )


def balance_loss(mesh):
    routed = {"output_router_logits": True, "router_aux_loss_coef": 1.0, "num_local_experts": 4}
    assert_splits(mesh, "mixtral", DECODER | EXPERTS | routed)


def checkpointed_and_compiled(mesh):
    def checkpointed(model):
        model.gradient_checkpointing_enable()
        return model.train()

    def compiled(model):
        return torch.compile(model, fullgraph=True, backend="aot_eager")

    for prepare in checkpointed, compiled:
        for layout in "zigzag", "balanced":
            assert_splits(mesh, "mistral", MODELS["mistral"], layout, prepare)


def boundaries_of_each_kind(mesh):
    model, tokens = build("llama", "attnc"), TOKENS[:1]
    apart = torch.cat([build("llama", "eager")(part).logits for part in tokens.split(8, 1)], 1)
    for given in (
        {"position_ids": torch.arange(13)[None] % 8},
        {"cu_seq_lens_q": torch.tensor([0, 8, 13]), "cu_seq_lens_k": torch.tensor([0, 8, 13])},
        {"documents": torch.arange(13)[None] // 8},
    ):
        for layout in "zigzag", "balanced":
            own = split_batch({"input_ids": tokens, **given}, mesh, layout)
            logits = restore_sequence(model(**own).logits, mesh, own["layout"], seq_len=13)
            assert_close(logits, apart)


def refusals(mesh):
    own, llama = split_batch(BATCH, mesh), build("llama", "attnc")
    hybrid = build("lfm2", "attnc", DECODER | {"layer_types": ["conv", "full_attention"]})
    assert_refused(hybrid, own, "recurrent or convolutional")
    pooling = build("llama", "attnc", auto=transformers.AutoModelForSequenceClassification)
    assert_refused(pooling, own, "may pool")
    assert_refused(llama, own | {"logits_to_keep": 1}, "logits_to_keep")
    assert_refused(llama, own | {"num_items_in_batch": torch.tensor(9)}, "wrong scale")
    with pytest.raises(ValueError, match="its attention is 'eager'"):
        build("llama", "eager")(**own)
    with pytest.raises(ValueError, match="only one reached"):
        llama(own["input_ids"], own["attention_mask"], own["position_ids"])
    with pytest.raises(ValueError, match="different batches"):
        split_batch({"input_ids": TOKENS + dist.get_rank()}, mesh)
    with pytest.raises(ValueError, match="leaves rank 1 of 2 without any"):
        split_batch({"input_ids": TOKENS[:, :1]}, mesh)
    tokens = TOKENS[:, :12].clone()
    with (
        context_parallel(mesh, buffers=[tokens], buffer_seq_dims=[1]),
        pytest.raises(NotImplementedError, match="use split_batch"),
    ):
        llama(tokens)
    assert_refused(build("opt", "attnc", SIZES | {"ffn_dim": 32}), own, "its own positions")
    assert_refused(llama, own | {"pixel_values": torch.ones(1, 3, 8, 8)}, "`pixel_values`")


def a_users_model_is_checked_first(mesh):
    class Model(transformers.LlamaForCausalLM):
        pass

    own, config = split_batch(BATCH, mesh), build("llama", "attnc").config
    right, wrong = Model(config), Model(config)
    # Each token also gets the embedding of the one before it.
    wrong.model.embed_tokens.register_forward_hook(lambda _, __, out: out + out.roll(1, 1))
    assert_refused(right, own, "check_split")
    assert max(check_split(right, BATCH, mesh).values()) < 1e-4
    assert right(**own).loss.isfinite()
    with pytest.raises(NotImplementedError, match="a split step differs from a whole one"):
        check_split(wrong, BATCH, mesh)
    assert_refused(wrong, own, "check_split")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    for check in (
        rope_by_length,
        balance_loss,
        boundaries_of_each_kind,
        refusals,
        a_users_model_is_checked_first,
        checkpointed_and_compiled,
    ):
        check(mesh)
        print(f"rank {dist.get_rank()} passed {check.__name__}", flush=True)
    dist.destroy_process_group()
