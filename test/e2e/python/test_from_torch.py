"""attnc.from_torch gives what the module gives, and what autograd does."""

import json
import re

import pytest
import torch
import torch.nn.functional as F
import xxhash
from torch import nn
from torch.export import Dim

import attnc

pytest.importorskip("torch_mlir")

MESH = {"tp": 2, "cp": 2}
BY_SEQUENCE = {"arg0": "[{}, {cp} zigzag, ...]"}


def causal(scores, fill=-torch.inf):
    return scores.masked_fill(torch.ones(scores.shape[-2:]).tril() == 0, fill)


def spelled(change):
    def attend(q, k, v):
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        return change(q @ k.mT / 4).softmax(-1) @ v

    return attend


def by_hand(q, k, v):
    scores = causal(q @ k.mT)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


def alibi(scores):
    positions = torch.arange(scores.shape[-1])
    return causal(scores - 0.1 * (positions[:, None] - positions))


def sdpa(function=F.scaled_dot_product_attention, **keywords):
    return lambda q, k, v: function(q, k, v, enable_gqa=True, **keywords)


class Model(nn.Module):
    def __init__(self, attend, groups=2):
        super().__init__()
        torch.manual_seed(0)
        self.attend = attend
        self.embedding = nn.Embedding(30, 32, padding_idx=0)
        self.q, self.k, self.v = (nn.Linear(32, 8 * heads) for heads in (4, groups, groups))
        self.o, self.head = nn.Linear(32, 32), nn.Linear(32, 30, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, ids, labels):
        x = self.embedding(ids)
        q, k, v = (f(x).unflatten(2, (-1, 8)).transpose(1, 2) for f in (self.q, self.k, self.v))
        x = x + self.o(self.attend(q, k, v).transpose(1, 2).flatten(2))
        return F.cross_entropy(self.head(x).float().flatten(0, 1), labels.flatten())


def draw_batch(batch=2, length=24):
    ids, labels = torch.randint(30, (2, batch, length))
    return ids, labels.masked_fill(labels == 3, -100)


def check_step(program, model, batch, tolerance=1e-5):
    loss, gradients = program(*batch)
    expected = model(*batch)
    weights = {name: x for name, x in model.named_parameters() if x.requires_grad}
    wanted = dict(zip(weights, torch.autograd.grad(expected, list(weights.values())), strict=True))
    torch.testing.assert_close(loss, expected.detach(), rtol=tolerance, atol=0)
    largest = max(x.abs().max().item() for x in wanted.values())
    torch.testing.assert_close(gradients, wanted, rtol=0, atol=tolerance * largest)


def export_step(model, **options):
    shardings = BY_SEQUENCE | {"q.weight": "[{tp}, {}]"}
    return attnc.from_torch(
        model, draw_batch(), gradients=True, mesh=MESH, shardings=shardings, **options
    )


# How each is written, its K/V heads, and what its backward op has.
ATTENTIONS = {
    "sdpa": (sdpa(is_causal=True), 2, "causal"),
    "one-head": (sdpa(), 1, "tensor<2x1x24x8xf32>"),
    "by-hand": (by_hand, 4, "causal"),
    "finite-mask": (spelled(lambda s: causal(s, -1e9)), 2, "causal"),
    "softcap": (spelled(lambda s: causal(2 * (s / 2).tanh())), 2, "softcap"),
    "alibi": (spelled(alibi), 2, "causal"),
    "hidden-rows": (spelled(lambda s: s + (torch.ones(24, 24).tril(-3) - 1) * 1e30), 2, "score"),
    "ours": (sdpa(attnc.torch.scaled_dot_product_attention, window=(5, 0)), 2, "window = [5, 0]"),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_a_training_step_is_raised(name):
    attend, groups, expected = ATTENTIONS[name]
    program = export_step(model := Model(attend, groups))
    (backward,) = re.findall(r"attn.sdpa_backward .*", program.source)
    assert expected in backward
    assert "24x24xf32" not in program.source
    check_step(program, model, draw_batch())


def test_another_gradient_is_not_raised():
    def attend(q, k, v):
        scores = q @ k.mT
        return (scores + scores.detach() * (scores.detach() > 0)).softmax(-1) @ v

    program = export_step(model := Model(attend, groups=4))
    assert "keeps all its scores in memory" in " ".join(program.explain().split())
    check_step(program, model, draw_batch())


def test_a_step_in_bf16_stays_in_bf16():
    program = export_step(model := Model(sdpa(is_causal=True)).bfloat16())
    assert re.search(r"attn.sdpa_backward .* -> \(tensor<2x4x24x8xbf16>", program.source)
    check_step(program, model, draw_batch(), tolerance=2**-5)


@pytest.mark.parametrize("dims", [{0: Dim("b"), 1: Dim("s")}, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
def test_dynamic_batch_and_length_with_linear_memory(dims):
    model = Model(sdpa(is_causal=True))
    model.k.requires_grad_(False)
    program = export_step(model, dynamic_shapes=(dims, dims))
    for shape in (1, 1), (3, 37):
        check_step(program, model, (draw_batch(*shape)[0], torch.ones(shape, dtype=torch.long)))
    assert "all_gather" not in program.statistics[0].collectives
    peaks = []
    for length in 1000, 10000:
        program(*draw_batch(1, length))
        peaks.append(program.statistics[0].peak_bytes)
    assert peaks[1] <= 10 * peaks[0]
    with pytest.raises(ValueError, match=r"arg1|holds only"):
        program(draw_batch(2, 6)[0], draw_batch(3, 4)[1])


def test_data_parallelism_with_split_gradients_moves_no_activation():
    shardings = {"*.{weight,bias}": "[...]", "arg*": "[{dp}, ...]", "*.grad": "[{dp}, ...]"}
    model = Model(sdpa())
    program = attnc.from_torch(
        model, draw_batch(), gradients=True, mesh={"dp": 2}, shardings=shardings
    )
    check_step(program, model, draw_batch())
    assert program.statistics[0].collectives.keys() == {"reduce_scatter", "all_reduce"}


def test_weights_are_named_and_stay_out_of_the_program():
    model = nn.Sequential(nn.Linear(64, 512), nn.GELU(), nn.Linear(512, 64))
    x = torch.randn(2, 8, 64)
    program = attnc.from_torch(model, (x,), mesh=MESH, shardings={"0.weight": "[{tp}, {}]"})
    assert len(program.source) < 20_000
    assert "2.weight" in program.explain()
    assert json.loads(program.explain("json"))["rank_count"] == 4
    torch.testing.assert_close(
        attnc.compile(program.source)(x, *(w.data for w in model.parameters())), model(x)
    )
    with pytest.raises(ValueError, match=r"'1.weight' names no parameter.*0\.weight"):
        attnc.from_torch(model, (x,), mesh=MESH, shardings={"{0,1}.weight": "[{tp}, {}]"})


def test_weights_are_split_once_and_again_when_they_change(monkeypatch):
    model, x = nn.Linear(160, 8, bias=False), torch.randn(3, 160)
    program = attnc.from_torch(model, (x,), mesh=MESH, shardings={"weight": "[{tp} zigzag, {}]"})
    splits, split = [], attnc._call.Call.split
    monkeypatch.setattr(
        attnc._call.Call, "split", lambda *a, **k: splits.append(1) or split(*a, **k)
    )
    changes = [
        lambda: None,
        lambda: model.weight.detach()[5, 6].add_(1),
        lambda: model.weight.data.mul_(2),
        lambda: model.weight.data[3, 1].add_(1),
        lambda: model.weight.detach().numpy()[7, 3:4].fill(5),
        lambda: model.weight.data.copy_(model.weight.data.flip(0)),
        lambda: setattr(model, "weight", nn.Parameter(torch.randn(160, 8).T)),
        lambda: model.weight.data[3, 1].add_(1),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(2):
            torch.testing.assert_close(program(x), model(x))
        assert len(splits) == count


@pytest.mark.parametrize(
    ("layout", "trust_versions", "is_inference", "is_read"),
    [
        ("", False, False, False),
        ("zigzag", False, False, True),
        ("zigzag", True, False, False),
        ("zigzag", True, True, True),
    ],
)
def test_a_weight_is_hashed_only_where_a_write_could_be_missed(
    monkeypatch, layout, trust_versions, is_inference, is_read
):
    model, x = nn.Linear(16, 8, bias=False), torch.randn(3, 16)
    shardings = {"weight": f"[{{tp}} {layout}, {{}}]"}
    program = attnc.from_torch(
        model, (x,), mesh=MESH, shardings=shardings, trust_versions=trust_versions
    )
    reads, digest = [], xxhash.xxh3_128_digest
    monkeypatch.setattr(xxhash, "xxh3_128_digest", lambda data: reads.append(1) or digest(data))
    with torch.inference_mode(is_inference), torch.no_grad():
        model.weight = nn.Parameter(torch.randn(8, 16))
        for _ in range(2):
            torch.testing.assert_close(program(x), model(x))
            (model.weight if trust_versions else model.weight.data)[3, 1] += 1
    assert bool(reads) == is_read


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = nn.Buffer(torch.zeros(2, 10, 4))
        self.count = nn.Buffer(torch.zeros((), dtype=torch.long))

    def forward(self, x, *, doubles=False):
        self.rows.index_copy_(1, self.count + torch.arange(x.shape[1]), x * (1 + doubles))
        self.count += x.shape[1]
        return {"sums": self.rows.cumsum(1), "nothing": None}


@pytest.mark.parametrize("mesh", [None, MESH])
def test_buffers_are_written_at_run_time_offsets(mesh):
    ours, theirs = Cache(), Cache()
    program = attnc.from_torch(
        ours,
        (torch.ones(2, 3, 4),),
        kwargs={"doubles": True},
        mesh=mesh,
        shardings=mesh and {"rows": "[{tp}, {cp} striped, {}]"},
    )
    for x in torch.randn(3, 2, 3, 4):
        torch.testing.assert_close(program(x=x, doubles=True), theirs(x, doubles=True))
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    with pytest.raises(ValueError, match="exported as True"):
        program(x, doubles=False)
    with pytest.raises(attnc.Error, match="index"):
        program(x, doubles=True)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, index):
        return self.function(x, index)


def put(x, places, values):
    x = x.clone()
    x[places] = values
    return x


INDEXING = {
    "scatter-add": lambda x, i: x.scatter_add(1, i[None, :, None].expand(3, -1, 2) % 5, x),
    "scatter-number": lambda x, i: x.scatter(2, i[None, :4, None].expand(4, -1, -1) % 6, 7.0),
    "index-add": lambda x, i: x.index_add(1, i % 5, x),
    "apart": lambda x, i: put(x, (i[:2] % 2, slice(None), i[:2]), x[:2, :, 0]),
    "negative": lambda x, i: put(x, (..., i[:3]), x[..., :3] + 1),
    "flags": lambda x, i: put(x, x > 0, 0.5),
}


@pytest.mark.parametrize("name", INDEXING)
def test_indexing(name):
    module, arguments = (
        Function(INDEXING[name]),
        (torch.randn(4, 5, 6), torch.tensor([1, -2, 3, 0, 1])),
    )
    program = attnc.from_torch(module, arguments, mesh=MESH, shardings=BY_SEQUENCE)
    torch.testing.assert_close(program(*arguments), module(*arguments))


def test_one_tensor_may_be_the_example_of_two_arguments():
    x, y = torch.randn(2, 5)
    torch.testing.assert_close(attnc.from_torch(Function(torch.sub), (x, x))(x, y), x - y)


def test_dropout_follows_the_seed_and_not_the_split():
    def drop(x, _):
        attended = F.scaled_dot_product_attention(x[None], x[None], x[None], dropout_p=0.5)
        return F.dropout(x, 0.25), F.dropout(x, 0.25), attended

    x = torch.ones(4, 100, 100)
    alone = attnc.from_torch(Function(drop), (x, x))
    split = attnc.from_torch(Function(drop), (x, x), mesh=MESH, shardings=BY_SEQUENCE)
    assert re.search(r"attn.sdpa .*dropout", alone.source)
    torch.manual_seed(0)
    first, second, _ = results = alone(x, x)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    for other in second, first.roll(1, 0), first.roll(1, 2), first.mT, alone(x, x)[0]:
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(1 / 16, abs=0.01)
    assert first.max() == pytest.approx(4 / 3)
    torch.manual_seed(0)
    torch.testing.assert_close(split(x, x), results)


def test_a_label_outside_the_vocabulary_fails_the_call():
    ids, labels = draw_batch()
    program = attnc.from_torch(Model(sdpa()), (ids, labels))
    with pytest.raises(attnc.Error, match="a label must be one of the classes"):
        program(ids, labels + 30)


def test_extents_outside_the_export_are_refused():
    x, shapes = torch.ones(6), {0: Dim("n", min=4, max=9)}
    program = attnc.from_torch(Function(torch.add), (x, x), dynamic_shapes=(shapes, shapes))
    with pytest.raises(ValueError, match="dimension 0 of arg0 is 10, but was exported for 4 to 9"):
        program(torch.ones(10), torch.ones(10))
    with pytest.raises(ValueError, match="dimension 0 of arg1 must be 5"):
        program(torch.ones(5), torch.ones(6))


class SparseMoeBlock(nn.Identity):
    pass


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Function(SparseMoeBlock()), "function is a SparseMoeBlock, and mixtures of experts"),
        (Function(lambda x, _: x.topk(2)[0]), "mixtures of experts are out of scope"),
        (Function(lambda x, _: x + torch.randn(5)), "only dropout may be random"),
    ],
)
def test_what_is_not_supported_is_named(module, message):
    with pytest.raises(attnc.CompileError, match=message):
        attnc.from_torch(module, (torch.ones(5), torch.ones(5)))


def test_a_number_that_is_written_is_no_constant():
    """Transformers' static caches count their tokens so, outside any buffer."""

    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = torch.zeros(())

        def forward(self, x):
            self.count.add_(x.sum())
            return x + self.count

    ours, theirs = Counter(), Counter()
    program = attnc.from_torch(ours, (torch.ones(3),))
    ours.count.zero_()
    for x in torch.randn(3, 3):
        torch.testing.assert_close(program(x), theirs(x))
