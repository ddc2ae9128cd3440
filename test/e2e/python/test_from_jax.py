"""attnc.from_jax and files of StableHLO give what JAX gives."""

import re
from functools import partial

import numpy as np
import pytest

import attnc
from harness.jax_checks import assert_close, draw, jax, split, with_gradients
from harness.tools import attempt, succeed, tool

jnp, lax = jax.numpy, jax.lax
QKV = (2, 16, 4, 8), (2, 16, 2, 8), (2, 16, 2, 8)


def check(function, *arguments, tolerance=1e-5, **options):
    jitted = jax.jit(function, **options)
    program = attnc.from_jax(jitted.lower(*arguments))
    assert_close(program(*arguments), jitted(*arguments), tolerance)
    return program


def attention(**keywords):
    return partial(jax.nn.dot_product_attention, **keywords)


# Each with its type, and what its backward op has.
ATTENTIONS = {
    "causal": (attention(is_causal=True), "float32", "mask<causal>"),
    "window": (attention(local_window_size=(3, 1)), "bfloat16", "mask<window = [3, 1]>"),
    "constant-mask": (attention(mask=np.tri(16, dtype=bool)), "float32", "mask<causal>"),
    "hidden-rows": (
        attention(key_value_seq_lengths=np.int32([0, 9]), is_causal=True),
        "float32",
        "mask<causal>",
    ),
    "checkpoint": (jax.checkpoint(attention(is_causal=True)), "float32", "mask<causal>"),
    "ours": (
        lambda *qkv: attnc.jax.dot_product_attention(*qkv, softcap=2.0, strategy="ring"),
        *("float32", "strategy<ring>"),
    ),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_and_its_gradients_are_raised(name):
    function, dtype, expected = ATTENTIONS[name]
    program = check(
        with_gradients(function),
        *draw(*QKV, dtype=dtype),
        tolerance=1e-5 if dtype == "float32" else 2**-5,
        in_shardings=split(None, "cp", "tp"),
    )
    (backward,) = re.findall(r"attn.sdpa_backward .*", program.source)
    assert expected in backward
    assert f"tensor<2x2x16x8x{dtype.replace('loat', '')}>" in backward
    assert "16x16xf32" not in program.source
    assert program.mesh == {"tp": 2, "cp": 2}


def test_a_clipped_gradient_is_not_raised():
    @jax.custom_vjp
    def clip(scores):
        return scores

    clip.defvjp(lambda scores: (scores, None), lambda _, gradient: (gradient.clip(-0.1, 0.1),))
    program = check(
        with_gradients(lambda q, k, v: jax.nn.softmax(clip(q @ k.mT)) @ v), *draw(*[(2, 16, 8)] * 3)
    )
    assert "keeps all its scores in memory" in " ".join(program.explain().split())


def sum_rows(x, ids):
    return (x[ids] ** 2).sum() + jnp.take_along_axis(x[:2], ids, 1, mode="clip").sum()


# Each with an op that it must become.
STEPS = {
    "scans": (lambda x, _: (x.cumsum(1), lax.cummax(x, 0, reverse=True)), "attn.scan"),
    "lookups": (jax.value_and_grad(sum_rows), "attn.scatter addf"),
    "dropped": (lambda x, ids: x.at[ids[0] + 6, 1:3].max(1.0), "attn.scatter maximumf"),
    "clamped-offsets": (
        lambda x, ids: lax.dynamic_update_slice(
            x, lax.dynamic_slice(x, ids[0, :2], (3, 2)), ids[1, :2]
        ),
        "attn.scatter assign",
    ),
    "scan": (
        jax.grad(lambda x, _: lax.scan(lambda h, w: (jnp.sin(h * w), h), x[0], x)[1].sum()),
        "scf.for",
    ),
    "random-bits": (lambda _, ids: jax.random.bits(jax.random.key(ids[0, 0]), (9,)), "scf.for"),
    "concatenation": (
        lambda x, _: jnp.concatenate([x[:, 2:], -x[:, :1], x[:, ::-1]], 1),
        "tensor.concat",
    ),
    "constraint": (
        lambda x, _: lax.with_sharding_constraint(-x, split(jax.P.UNCONSTRAINED, ("cp", "tp"))),
        "<@mesh, [?, {cp, tp}]>",
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_what_a_step_needs_around_attention(name):
    function, op = STEPS[name]
    arguments = *draw((8, 4)), jnp.array([[1, 2, 1], [7, -1, 3]])
    assert op in check(function, *arguments, in_shardings=(split("tp"), split("cp"))).source


def test_it_is_called_like_the_function():
    def function(tree, unused, rng, *, factor):
        return {"x": tree["x"] * factor * jax.random.bernoulli(rng, 0.5, (8, 4)), "none": None}

    (x,), rng = draw((8, 4)), jax.random.key(1)
    program = attnc.from_jax(jax.jit(function).lower({"x": x}, x, rng, factor=1.0))
    result = program({"x": np.asarray(x, np.float64)}, x, rng, factor=3.0)
    assert isinstance(result["x"], jax.Array)
    assert_close(result, function({"x": x}, x, rng, factor=3.0))
    with pytest.raises(
        TypeError, match=r"\['x'\] was lowered as float32\[8, 4\], but is float32\[4"
    ):
        program({"x": x.T}, x, rng, factor=3.0)
    with pytest.raises(TypeError, match="were lowered as"):
        program(x, x, rng, factor=3.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: lax.top_k(x, 2), "mixtures of experts"),
        (
            lambda x: lax.while_loop(lambda x: x[0, 0] < 9, jnp.exp, x),
            "must count up to a constant",
        ),
        (lambda x: lax.cond(x[0, 0] < 9, jnp.exp, jnp.sin, x), "jnp.where"),
        (
            lambda x: jax.shard_map(
                jnp.sin, mesh=split().mesh, in_specs=jax.P(), out_specs=jax.P()
            )(x),
            "shard_map",
        ),
    ],
)
def test_what_is_not_supported_is_named_at_its_line(function, message):
    with pytest.raises(attnc.CompileError, match=message) as caught:
        attnc.from_jax(jax.jit(function).lower(*draw((8, 4))))
    assert "test_from_jax.py" in str(caught.value)


def test_a_call_into_xla_is_named():
    with pytest.raises(attnc.CompileError, match=r"calls 'lapack_\w+', which only XLA has"):
        attnc.from_jax(jax.jit(jnp.linalg.cholesky).lower(*draw((4, 4))))


@pytest.mark.parametrize("form", ["text", "portable"])
def test_the_command_line_takes_stablehlo(tmp_path, form):
    jitted = jax.jit(attention(is_causal=True), in_shardings=split(None, "cp", "tp"))
    arrays, model = draw(*QKV), tmp_path / "model.mlir"
    if form == "text":
        model.write_text(jitted.lower(*arrays).as_text())
    else:
        model.write_bytes(jax.export.export(jitted)(*arrays).mlir_module_serialized)
    for name, array in zip("qkv", arrays, strict=True):
        np.save(tmp_path / name, array)
    inputs = (f"--input={name}.npy" for name in "qkv")
    succeed(tool("attn-run"), model, "--target=cpu", *inputs, "--output=out.npy", cwd=tmp_path)
    assert_close(jnp.asarray(np.load(tmp_path / "out.npy")), jitted(*arrays))
    assert "4 ranks" in succeed(tool("attn-compile"), model, "--explain").stdout


def test_an_error_in_stablehlo_has_its_line(tmp_path):
    text = jax.jit(jnp.sin).lower(*draw(3)).as_text().replace("sine", "sinus")
    (tmp_path / "model.mlir").write_text(text)
    done = attempt(tool("attn-compile"), "model.mlir", "--explain", cwd=tmp_path)
    assert done.returncode == 1
    assert re.search(r"(?s)error.*model.mlir:3:.*sinus", done.stderr)
