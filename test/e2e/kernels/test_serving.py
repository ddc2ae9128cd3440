"""Ragged batches, paged caches, caches of eight bits and latent attention."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from harness.checks import check_all_results, check_forward
from harness.programs import MASKS, STRATEGIES, Attention, split
from harness.random_shardings import draw_mesh, draw_split, format_mesh
from harness.serving import Batch, check_batch, run_batch
from harness.tools import CPU, SM_80, SM_86, SM_90, SM_90A, compile_library, fail_to_execute
from harness.variants import FEATURES, SCORES, WHERES, regions

CAUSAL = "causal, bottom_right"
GROUPED = Attention(heads=8, kv_heads=2, mask=CAUSAL)
LATENT = Attention(heads=16, head_size=576, value_size=512, mask=CAUSAL, scale=0.05)
# A prompt, a chunk of one, steps of decoding, drafts, and sequences without queries or keys.
MIXED = Batch(GROUPED, (150, 1, 40, 0, 1, 3, 2), (150, 700, 300, 20, 1, 129, 0), is_dynamic=True)
DECODING = replace(MIXED, queries=(1,) * 5, keys=(2500, 17, 0, 256, 600))
PACKED = replace(MIXED, queries=(130, 1, 0, 77, 200), keys=(130, 40, 9, 60, 263), page=0)


def small(device):
    """So few multiprocessors make blocks both wait in turn and be cut."""
    return device.with_multiprocessors(4)


@pytest.mark.parametrize("page", [1, 3, 8, 16, 24, 64, 256])
@pytest.mark.parametrize("batch", [MIXED, DECODING], ids=["mixed", "decoding"])
def test_page_sizes(device, batch, page):
    check_batch(small(device), replace(batch, page=page, margins=(3, 140)))


@pytest.mark.parametrize("queries", [1, 4, 70])
@pytest.mark.parametrize("has_dynamic_page", [False, True])
def test_dense_queries_on_pages(device, queries, has_dynamic_page):
    batch = replace(DECODING, queries=(queries,) * 5, has_dense_queries=True)
    check_batch(device, replace(batch, has_dynamic_page=has_dynamic_page))


def test_one_page_for_each_sequence(device):
    check_batch(device, replace(MIXED, page=701, is_dynamic=False))


@pytest.mark.parametrize("window", ["[0, 0]", "[37, -1]", "[300, 5]"])
@pytest.mark.parametrize("batch", [MIXED, DECODING], ids=["mixed", "decoding"])
def test_pages_before_a_window_are_not_needed(device, batch, window):
    case = replace(GROUPED, mask=f"bottom_right, window = {window}")
    check_batch(small(device), replace(batch, case=case))


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("mask", [*MASKS, "bottom_right, window = [20, 9]"])
@pytest.mark.parametrize("spare_keys", [0, 70])
def test_ragged_gradients(device, spare_keys, mask, deterministic):
    case = replace(GROUPED, mask=mask, deterministic=deterministic)
    batch = replace(PACKED, case=case, margins=(5, 2), spare_keys=spare_keys)
    check_batch(small(device), batch, with_gradients=True)


def test_nan_stays_in_its_sequence(device):
    given, _ = PACKED.draw()
    clean, _ = run_batch(device, PACKED, given, with_gradients=True)
    for name in "q", "dout":
        given[name][:, :, 130] = np.nan
    for name in "kv":
        given[name][:, :, 130:179] = np.nan
    spoilt, _ = run_batch(device, PACKED, given, with_gradients=True)
    for name, result in spoilt.items():
        others = np.r_[0:130, 179 if name in ("dk", "dv") else 131 : result.shape[2]]
        # The order of dQ's sum may change its last bit.
        np.testing.assert_allclose(result[:, :, others], clean[name][:, :, others], 2**-7, 1e-6)


@pytest.mark.parametrize("feature", sorted(FEATURES.keys() - {"segments", "key_lengths"}))
@pytest.mark.parametrize("batch", [MIXED, DECODING, PACKED], ids=["mixed", "decoding", "packed"])
def test_variants(device, batch, feature):
    is_packed = batch.page == 0
    if is_packed and feature in ("bias", "allow"):
        batch, is_packed = replace(DECODING, queries=(5,) * 5, has_dense_queries=True), False
    case = replace(GROUPED, **FEATURES[feature] | {"dlse": False})
    check_batch(small(device), replace(batch, case=case), with_gradients=is_packed)


@pytest.mark.devices(CPU, SM_80, SM_86, SM_90A)
@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
@pytest.mark.parametrize(
    ("stored", "scales"),
    [(s, k) for s in ("f8E4M3FN", "i8") for k in ("head_scales", "token_scales")]
    + [("f8E4M3FN", None)],
)
@pytest.mark.parametrize("page", [None, 0, 16])
def test_eight_bits(device, page, stored, scales, element):
    case = replace(GROUPED, element=element, head_size=80, value_size=48)
    batch = replace(DECODING, queries=(2,) * 5) if page is None else MIXED
    check_batch(small(device), replace(batch, case=case, page=page, stored=stored, scales=scales))


@pytest.mark.devices(CPU, SM_80, SM_90)
@pytest.mark.parametrize("stored", ["f8E4M3FN", "i8"])
def test_every_code_is_widened_exactly(device, stored):
    batch = Batch(Attention(heads=1, head_size=256), (1,), (1,), page=1, stored=stored)
    given, _ = batch.draw()
    codes = np.arange(256, dtype=np.uint8).view(given["v"].dtype)
    given["v"][:] = codes
    out = run_batch(device, batch, given)[0]["out"]
    np.testing.assert_array_equal(out.ravel(), codes.astype(np.float32))


@pytest.mark.parametrize("stored", [None, "f8E4M3FN"])
@pytest.mark.parametrize(("heads", "queries"), [(16, (1, 1, 1)), (128, (1, 2, 1)), (5, (30, 1, 0))])
def test_latent_attention(device, heads, queries, stored):
    batch = Batch(replace(LATENT, heads=heads), queries, (600, 70, 33), 64, is_latent=True)
    scales = stored and "token_scales"
    check_batch(small(device), replace(batch, stored=stored, scales=scales, is_dynamic=True))


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("sizes", [(512, 512), (264, 8), (40, 300), (320, 448)])
def test_wide_heads(device, sizes, element):
    case = Attention(element, queries=70, keys=90, head_size=sizes[0], value_size=sizes[1])
    check_all_results(device, replace(case, mask=CAUSAL))
    check_forward(device, replace(case, queries=2, keys=300))


@pytest.mark.parametrize("feature", ["bias", "segments", "dropout", "score"])
def test_wide_heads_in_a_ring(device, feature):
    ring = {"mesh": "x = 2", "strategy": "ring", "shardings": {"q": split(rows="{x} zigzag")}}
    case = Attention(queries=70, keys=70, head_size=512, mask="causal", **ring)
    check_all_results(device, replace(case, **FEATURES[feature]))


@pytest.mark.parametrize("page", [0, 16])
def test_bits_do_not_depend_on_the_batch(device, page):
    lengths = {"queries": (1, 90, 2, 1), "keys": (3500, 1100, 40, 700)}
    batch = Batch(replace(GROUPED, deterministic=True), **lengths, page=page, is_dynamic=True)
    given, _ = batch.draw()
    together, _ = run_batch(device, batch, given, with_gradients=page == 0)
    for index in range(4):
        alone = given | {name: given[name][index : index + 2] for name in ("cu_q", "cu_k")}
        if page:
            alone |= {name: given[name][index : index + 1] for name in ("table", "lengths")}
        results, _ = run_batch(small(device), batch, alone, with_gradients=page == 0)
        for name, result in results.items():
            rows = slice(*alone["cu_k" if name in ("dk", "dv") else "cu_q"])
            np.testing.assert_array_equal(result[:, :, rows], together[name][:, :, rows])


def spoil(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("batch", "name", "place", "value", "message"),
    [
        (MIXED, "table", (1, 43), 10**6, "a page number is outside the pool"),
        (MIXED, "table", (5, 0), -1, "a page number is outside the pool"),
        (MIXED, "lengths", 1, 705, "a key length is above"),
        (MIXED, "cu_q", 2, 149, "offsets must not fall"),
        (MIXED, "cu_q", -1, 198, "offsets must not fall"),
        (PACKED, "cu_k", 0, -1, "offsets must not fall"),
        (PACKED, "cu_k", 3, 2**31 - 1, "offsets must not fall"),
    ],
)
def test_bad_indices_fail_the_call(device, batch, name, place, value, message):
    """The simulator would also report a read outside the pool."""
    given, _ = batch.draw()
    program = batch.write(given, with_gradients=batch.page == 0)
    given[name] = spoil(given[name], place, value)
    library = compile_library(program.ir, device.target)
    arguments = [given[each] for each in program.arguments]
    assert message in fail_to_execute(device, library, arguments, len(program.results))


@pytest.mark.parametrize("page", [0, 16])
def test_a_batch_without_sequences(device, page):
    check_batch(device, replace(MIXED, queries=(), keys=(), page=page, margins=(2, 3)), page == 0)


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("layout", ["", "striped", "zigzag"])
def test_traffic_of_a_split_pool_does_not_follow_its_length(device, layout):
    pool = split(heads="{tp}", rows=f"{{cp}} {layout}")
    case = replace(GROUPED, mesh="tp = 2, cp = 2")
    batch = replace(DECODING, case=case, page=32, shardings={"k": pool, "v": pool})
    short, long = (
        check_batch(device, replace(batch, keys=keys)).per_rank("bytes_received")
        for keys in [(1, 17, 0, 40, 9), DECODING.keys]
    )
    # Each rank gets the other's partial softmaxes for its heads.
    assert short == long == [5 * 4 * (64 + 4) * 4] * 4


def draw_batch(random):
    mesh, kv_heads = draw_mesh(random), random.randint(1, 3)
    page = random.choice([None, 0, 0, 1, 5, 16, 16, 48, 128])
    has_dense_queries = page is None or (page != 0 and random.random() < 0.3)
    count = random.randint(1, 5)
    queries = [random.choice([0, 1, 1, 3, random.randint(1, 140)]) for _ in range(count)]
    keys = [random.choice([0, 64, random.randint(1, 40), random.randint(1, 700)]) for _ in queries]
    head_size = random.choice([random.randint(1, 96), 64, 128, random.randint(257, 512)])
    features = {
        "bias": "bhqk" * (page != 0),
        "allow": "b1qk" * (page != 0),
        "sinks": True,
        "softcap": 3.0,
        "dropout": 0.2,
        "score": random.choice(SCORES),
        "where": random.choice(WHERES),
        "deterministic": True,
    }
    drawn = {name: value for name, value in features.items() if random.random() < 0.2}
    window = f"window = {[random.choice([-1, 0, 30, 200]), random.choice([-1, 7])]}"
    case = Attention(
        element=random.choice(["f16", "bf16", "f32"]),
        heads=kv_heads * random.randint(1, 4),
        kv_heads=kv_heads,
        head_size=head_size,
        value_size=random.choice([head_size, random.randint(1, head_size)]),
        mask=random.choice([*MASKS, CAUSAL, f"bottom_right, {window}", window]),
        strategy="" if page else random.choice(["", *STRATEGIES]),
        mesh=format_mesh(mesh),
        **drawn | regions(drawn.get("score"), drawn.get("where")),
    )

    def draw_sharding():
        axes = {"batch": [], "heads": [], "rows": [], None: []}
        for axis in mesh:
            axes[random.choice(["batch", "heads", "rows", "rows", None])].append(axis)
        del axes[None]
        return split(**{dim: draw_split(random, mesh, each) for dim, each in axes.items()})

    stored = random.choice([None, None, "f8E4M3FN", "i8"])
    return Batch(
        case,
        tuple(queries[:1] * count if has_dense_queries else queries),
        tuple(keys),
        page,
        has_dense_queries,
        stored,
        stored and random.choice(["head_scales", "token_scales"]),
        is_latent=random.random() < 0.25,
        margins=(random.choice([0, 9]), random.choice([0, 3])),
        spare_keys=random.choice([0, 50]),
        is_dynamic=random.random() < 0.5,
        has_dynamic_page=random.random() < 0.3,
        shardings={"q": draw_sharding(), "k": draw_sharding()},
    )


def test_random_batch(device, seed):
    batch = draw_batch(Random(f"{device.target} serving {seed}"))
    check_batch(small(device), batch, with_gradients=batch.page == 0 and not batch.stored)


@pytest.mark.devices(CPU)
def test_random_batch_decomposed(device, seed):
    batch = draw_batch(Random(f"decomposed {seed}"))
    if seed % 2:
        batch = replace(batch, case=replace(batch.case, mesh="", strategy=""), shardings={})
    check_batch(device, batch, batch.page == 0 and not batch.stored, decomposes=True)
