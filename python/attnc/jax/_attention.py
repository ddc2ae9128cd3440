"""The drop-in replacement for jax.nn.dot_product_attention."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._writer import Attributes
from ._op import attend

_STRATEGIES = "auto", "ring", "all_gather", "all_to_all", "split_kv"
_FLOATS = "float16", "bfloat16", "float32", "float64"


def _with_four_dims(x: ArrayLike) -> Array:
    return jnp.array(x, ndmin=4, copy=False)


def _check_operands(q: Array, k: Array, v: Array) -> None:
    if not (q.dtype == k.dtype == v.dtype and q.dtype.name in _FLOATS):
        raise ValueError(
            f"query, key and value must have one dtype of {_FLOATS}, "
            f"but have {q.dtype}, {k.dtype} and {v.dtype}"
        )
    if not (
        q.ndim == k.ndim == v.ndim == 4
        and k.shape[:3] == v.shape[:3]
        and (q.shape[0], q.shape[3]) == (k.shape[0], k.shape[3])
        and k.shape[2] > 0
        and q.shape[2] % k.shape[2] == 0
    ):
        raise ValueError(
            "query, key and value must be [B, T, N, H], [B, S, K, H] and [B, S, K, Hv], where K "
            f"divides N, but are {q.shape}, {k.shape} and {v.shape}"
        )


def _fit_pairs(name: str, given: ArrayLike, scores: tuple[int, ...]) -> Array:
    x = _with_four_dims(given)
    if x.ndim != 4 or any(own not in (1, all) for own, all in zip(x.shape, scores, strict=True)):
        raise ValueError(f"{name} is {x.shape}, which does not broadcast to the logits, {scores}")
    return x


def _fit_integers(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Array:
    x = jnp.array(given, ndmin=len(shape), copy=False)
    if x.dtype.name not in ("int8", "int16", "int32") or x.shape != shape:
        raise ValueError(f"{name} must be int32{list(shape)}, but is {x.dtype}{list(x.shape)}")
    return x.astype(jnp.int32)


def _list_window(size: int | Sequence[int] | None) -> tuple[int, ...]:
    sides = () if size is None else (size, size) if isinstance(size, int) else tuple(size)
    if len(sides) not in (0, 2) or any(side < 0 for side in sides):
        raise ValueError(f"local_window_size must be one or two sizes from 0 on, but is {size}")
    return tuple(map(int, sides))


def _fill_hidden_rows(out: Array, lse: Array, v: Array) -> Array:
    """JAX masks with a finite number, so a row without a key has the mean of V."""
    mean = v.mean(2, keepdims=True, dtype=lse.dtype).astype(v.dtype)
    batch, groups, _, size = mean.shape
    means = jnp.broadcast_to(mean, (batch, groups, out.shape[1] // groups, size))
    return jnp.where((lse == -jnp.inf)[..., None], means.reshape(batch, -1, 1, size), out)


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
    bottom_right: bool = False,
    documents: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    dilation: Sequence[tuple[int, int]] | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
    dropout_rate: float = 0.0,
    dropout_rng: Array | None = None,
    strategy: str = "auto",
) -> Any:
    """Takes the arguments of JAX's function, under `jit`, `grad`, `vmap` and shardings.

    Args:
        implementation: any that JAX knows. Ours takes its place.
        bottom_right: aligns `is_causal` and the window to the last key, as after a cache.
        documents: int32 ids `[B, T]`, or a pair for the queries and the keys. A query sees the
            keys with its id, and a negative id is padding.
        dilation: LongNet's branches, as `(segment, rate)` pairs.
        softcap: logits become `softcap * tanh(logit / softcap)`, before the bias.
        sinks: one more logit for each head, `[N]`, that has no value.
        dropout_rate, dropout_rng: the share of the weights that is dropped, and a key for that.
        strategy: how a split sequence is handled: "auto", "ring", "all_gather", "all_to_all" or
            "split_kv".
    """
    if implementation not in (None, "xla", "cudnn"):
        raise ValueError(f"implementation is {implementation!r}, not None, 'xla' or 'cudnn'")
    if strategy not in _STRATEGIES:
        raise ValueError(f"strategy is {strategy!r}, not one of {_STRATEGIES}")
    q, k, v = map(_with_four_dims, (query, key, value))
    _check_operands(q, k, v)
    (batch, queries, heads, _), keys = q.shape, k.shape[1]
    wide = jnp.promote_types(q.dtype, jnp.float32)

    tensors = {"q": q.swapaxes(1, 2), "k": k.swapaxes(1, 2), "v": v.swapaxes(1, 2)}
    if bias is not None:
        bias = _fit_pairs("bias", bias, (batch, heads, queries, keys))
        tensors["bias"] = bias if bias.dtype == q.dtype else bias.astype(wide)
    if mask is not None:
        tensors["allow"] = _fit_pairs("mask", mask, (batch, heads, queries, keys))
        if tensors["allow"].dtype != bool:
            raise ValueError(f"mask must be bool, but is {tensors['allow'].dtype}")
    if documents is not None:
        of_queries, of_keys = documents if isinstance(documents, tuple) else (documents,) * 2
        tensors["query_ids"] = _fit_integers("documents", of_queries, (batch, queries))
        tensors["key_ids"] = _fit_integers("documents", of_keys, (batch, keys))
    if key_value_seq_lengths is not None:
        lengths = _fit_integers("key_value_seq_lengths", key_value_seq_lengths, (batch,))
        tensors["key_lengths"] = jnp.minimum(lengths, keys)
    if sinks is not None:
        tensors["sinks"] = jnp.asarray(sinks, jnp.float32)
        if tensors["sinks"].shape != (heads,):
            raise ValueError(f"sinks must be {(heads,)}, but is {tensors['sinks'].shape}")
    if dropout_rate:
        if dropout_rng is None:
            raise ValueError("dropout_rate needs dropout_rng")
        tensors["seed_words"] = jax.random.bits(dropout_rng, (2,), jnp.uint32).view(jnp.int32)
    if isinstance(scale, jax.core.Tracer):
        tensors["q"], scale = (tensors["q"].astype(wide) * scale).astype(q.dtype), 1.0

    window = _list_window(local_window_size)
    out, lse = attend(
        Attributes(
            causal=bool(is_causal),
            scale=None if scale is None else float(scale),  # type: ignore[arg-type]
            bottom_right=bottom_right,
            window=window,
            dilation=tuple(number for branch in dilation or () for number in branch),
            softcap=softcap,
            dropout=dropout_rate,
            strategies=() if strategy == "auto" else (("", strategy),),
        ),
        tensors,
    )
    may_hide_rows = mask is not None or "key_lengths" in tensors or (window and queries > keys)
    if may_hide_rows and keys and documents is None and not bottom_right:
        out = _fill_hidden_rows(out, lse, tensors["v"])
    if query_seq_lengths is not None:
        lengths = _fit_integers("query_seq_lengths", query_seq_lengths, (batch,))
        exists = jnp.arange(queries) < lengths[:, None, None]
        out, lse = jnp.where(exists[..., None], out, 0), jnp.where(exists, lse, -jnp.inf)

    dropped = (0,) * (4 - jnp.ndim(query))
    out = out.swapaxes(1, 2)[dropped]
    if not return_residual:
        return out
    # JAX's number for a masked logit.
    lse = jnp.maximum(lse, -0.7 * float(np.finfo(np.float32).max)).astype(q.dtype)
    return out, jax.lax.stop_gradient(lse.swapaxes(1, 2)[dropped])
