"""Models as torch-mlir exports them."""

import json
import re
import resource
from types import SimpleNamespace

import numpy as np
import pytest

from harness.explain import report
from harness.tools import CPU, SM_86, execute, succeed, tool

MEGATRON = {"q_proj": "[{tp}, {}]", "gate_proj": "[{tp}, {}]"}


# A GPU machine need not have these packages.
def export_llama(layers, implementation):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from examples.gpt2.greedy import export

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 50}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4, "initializer_range": 0.2}
    config = LlamaConfig(
        num_hidden_layers=layers, attn_implementation=implementation, **sizes, **heads
    )
    model, ids = LlamaForCausalLM(config).eval(), torch.randint(50, (3, 21))
    names, weights = zip(*model.named_parameters(), strict=True)
    return SimpleNamespace(
        ir=export(model, ids),
        names=["ids", *names],
        arguments=[tensor.detach().numpy() for tensor in (ids, *weights)],
        results=["logits"],
        logits=model(ids).logits.detach().numpy(),
    )


@pytest.fixture(scope="module", params=["eager", "sdpa"])
def llama(request):
    return export_llama(2, request.param)


def shard(model, mesh, shardings):
    return [f"--mesh={mesh}"] + [
        f"--shard=arg{index}={splits}"
        for index, name in enumerate(model.names)
        for part, splits in shardings.items()
        if part in name.split(".")
    ]


def check(device, model, *flags):
    execution = execute(device.compiled_with(*flags), model, model.arguments, quietly=True)
    np.testing.assert_allclose(execution.results[0], model.logits, rtol=0, atol=1e-4)
    return execution


def test_repeated_heads_and_the_mask_are_raised(llama):
    raised = succeed(tool("attn-opt"), "--attn-raise", input=llama.ir).stdout
    op = r"attn.sdpa \S+ \S+ \S+ \{mask = #attn.mask<causal>, .* tensor<3x4x21x8xf32>\) ->"
    assert len(re.findall(op, raised)) == 2


@pytest.mark.devices(CPU, SM_86)
def test_tensor_parallelism_takes_two_sums_for_each_layer(device, llama):
    execution = check(device, llama, *shard(llama, "tp=2", MEGATRON))
    assert execution.per_rank("collectives") == [{"all_reduce": 4}] * 2


def test_three_axes_and_a_split_vocabulary(llama):
    shardings = MEGATRON | dict.fromkeys(["embed_tokens", "lm_head"], "[{tp}, {}]")
    check(CPU, llama, *shard(llama, "dp=2,cp=2,tp=2", shardings | {"ids": "[{dp}, {cp} zigzag]"}))


def test_unequal_ranks(llama):
    uneven = dict.fromkeys(MEGATRON, "[{tp} weights [3, 1], {}]")
    execution = check(CPU, llama, *shard(llama, "tp=2", uneven))
    first, second = execution.per_rank("scores_computed")
    assert first == 3 * second
    assert execution.per_rank("collectives") == [{"all_reduce": 4}] * 2


@pytest.mark.parametrize("dynamic", [0, 1], ids=["batch", "length"])
def test_a_dynamic_extent(dynamic):
    import torch
    from torch_mlir.fx import export_and_import

    class Layer(torch.nn.Module):
        def forward(self, x, weight):
            heads = (x @ weight).view(*x.shape[:2], 4, 8).transpose(1, 2)
            out = (heads @ heads.transpose(2, 3) / 64).softmax(3) @ heads
            return out.transpose(1, 2).reshape(*x.shape[:2], 32)

    torch.manual_seed(0)
    weight, x = torch.randn(16, 32), torch.randn(3, 5, 16)
    shapes = {dynamic: torch.export.Dim("n", min=2, max=99)}, None
    module = export_and_import(
        Layer(), x, weight, output_type="linalg-on-tensors", dynamic_shapes=shapes
    )
    x = torch.randn([(7, 5, 16), (3, 9, 16)][dynamic])
    model = SimpleNamespace(ir=str(module), results=["y"], logits=Layer()(x, weight).numpy())
    model.arguments = [x.numpy(), weight.numpy()]
    check(CPU, model, "--mesh=tp=2", "--shard=arg1=[{}, {tp}]")


def test_partitioning_time_grows_linearly(tmp_path):
    """One exported model, called again and again, stands for the layers."""
    model = export_llama(2, "eager")
    signature = re.search(r"func.func @main\((.*)\) -> (\S+) \{", model.ir)
    arguments = ", ".join(re.findall(r"%\w+", signature[1]))
    types = ", ".join(re.findall(r"tensor<.*?>", signature[1]))
    flags = shard(model, "cp=2,tp=2", MEGATRON | {"ids": "[{}, {cp} zigzag]"})
    annotate = " ".join(flag.removeprefix("--").replace("=", "='", 1) + "'" for flag in flags)

    def measure(layers):
        calls = [f"%y{n}" for n in range(layers // 2)]
        results = ", ".join([signature[2]] * len(calls))
        body = [f"{y} = call @model({arguments}) : ({types}) -> {signature[2]}" for y in calls]
        main = f"func.func @main({signature[1]}) -> ({results}) {{\n" + "\n".join(body)
        main += f"\nreturn {', '.join(calls)} : {results}\n}}\nfunc.func private @model"
        passes = f"--attn-annotate={annotate}", "--attn-raise", "--attn-shard-pipeline"
        (tmp_path / "model.mlir").write_text(model.ir.replace("func.func @main", main))
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        done = succeed(tool("attn-opt"), tmp_path / "model.mlir", *passes)
        assert done.stdout.count("attn.all_reduce") == 2 * layers
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    # A busy host only ever adds time, so the best of several tries counts.
    few, many = measure(20), []
    while len(many) < 5 and min(many, default=np.inf) >= min(5, 6 * few):
        many.append(measure(80))
    assert min(many) < 5
    assert min(many) < 6 * few


def test_the_report_shows_repeated_layers_once():
    model = export_llama(6, "eager")
    ir = model.ir
    for index, name in enumerate(model.names):
        ir = re.sub(rf"(%arg{index}: tensor<\w+>)(?=[,)].*->)", rf'\1 loc("{name}")', ir, count=1)
    flags = "--mesh=tp=2", "--shard=*.{q,gate}_proj.weight=[{tp}, {}]"
    text = report(ir, "text", *flags)
    screen = "\n".join(text.splitlines()[:24])
    assert re.search(r"all_reduce +12 ", screen)
    for weight in "self_attn.o_proj", "mlp.down_proj":
        assert re.search(rf"model\.layers\.\*\.{weight}\.weight +all_reduce +6 ", screen)
    assert text.count("attn.sdpa in @main") == 1
    (function,) = json.loads(report(ir, "json", *flags))["functions"]
    (sums,) = function["collectives"]
    assert sums["bytes_received"] == max(rank["bytes_received"] for rank in function["ranks"])
