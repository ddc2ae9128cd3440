"""Repeats an eager call without the checks and the dispatcher, which outlast a small one."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _kernels, _operands
from ._context_parallel import is_in_context_parallel
from ._inputs import Inputs
from ._launch import launch_alone, list_strides
from ._operands import Operands
from ._ops import AttentionFunction
from ._scale import hold_scale, is_default

_internals: Any = torch._C
# Function.apply only adds what transforms need.
_apply = vars(_internals._FunctionBase)["apply"].__get__(None, AttentionFunction)
_MOST_KNOWN = 1024
# Modes, transforms and tracers each add a dispatch key to their thread.
_USUAL_KEYS = (
    _internals.DispatchKeySet(_internals.DispatchKey.BackendSelect)
    .add(_internals.DispatchKey.ADInplaceOrView)
    .raw_repr()
)


class _Repeat:
    """The forward pass for one layout of its tensors, which are the op's."""

    def __init__(self, inputs: Inputs) -> None:
        out, lse = _kernels.allocate_results(*inputs)
        self.prepared, tensors = _kernels.prepare({"out": out, "lse": lse}, {}, inputs)
        self.strides = list_strides(tensors)
        is_like_q = (out.shape, out.stride()) == (inputs.query.shape, inputs.query.stride())
        self.out = None if is_like_q and out.is_contiguous() else (out.shape, out.stride())
        self.new_lse = partial(torch.empty, *lse.shape, dtype=lse.dtype, device=lse.device)
        self.has_scale = not is_default(inputs.scale, inputs.query)
        self.mask_shape: Any = None if inputs.mask is None else inputs.mask.shape

    def __call__(
        self, q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: Any, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        out = torch.empty_like(q) if self.out is None else q.new_empty_strided(*self.out)
        results = out, self.new_lse()
        tensors = [q, k, v] if mask is None else [q, k, v, mask]
        if self.has_scale:
            tensors.append(hold_scale(scale, q))
        launch_alone(self.prepared, [*tensors, *results], self.strides)
        return results


_known: dict[Any, _Repeat | None] = {}


def _is_observed() -> bool:
    return bool(
        torch.compiler.is_compiling()
        or _internals._dispatch_tls_local_include_set().raw_repr() & ~_USUAL_KEYS
        or _internals._is_any_autocast_enabled()
        or _internals._is_torch_function_mode_enabled()
        or _internals._autograd._profiler_enabled()
        or forward_ad._current_level >= 0
        or is_in_context_parallel()
    )


def _learn(operands: Operands, gqa: bool, causal: bool, scale: float | None) -> _Repeat | None:
    """Returns None if the op would get other data than the caller's."""
    (q, k, v, mask, *_), leading = _operands.fit(_operands.convert(operands), gqa)
    if leading is not None or q is not operands.q or not (q.is_cpu or q.is_cuda):
        return None
    if mask is not None and operands.mask is not None:
        is_view = mask.data_ptr() == operands.mask.data_ptr()
        if not is_view or mask.numel() != operands.mask.numel():
            return None
    return _Repeat(Inputs(q, k, v, causal=causal, scale=scale, mask=mask))


def try_shortcut(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    gqa: bool,
    causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor] | None:
    """Takes only PyTorch's own arguments. Returns None where the op has to be called."""
    if _is_observed() or type(causal) is not bool or not (scale is None or type(scale) is float):
        return None
    parts: list[Any] = [gqa, causal, scale]
    needs_grad = False
    for x in (q, k, v) if mask is None else (q, k, v, mask):
        if type(x) is not Tensor or x.is_nested or x.is_neg():
            return None
        parts += x.shape, x.stride(), x.dtype, x.device
        needs_grad |= x.requires_grad
    repeat = _known.get(key := tuple(parts), False)
    if isinstance(repeat, bool):
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        repeat = _known[key] = _learn(Operands(q, k, v, mask, None, None, None), gqa, causal, scale)
    if repeat is None:
        return None
    if not (needs_grad and torch.is_grad_enabled()):
        return repeat(q, k, v, causal, scale, mask)
    mask = None if mask is None else mask.view(repeat.mask_shape)
    results: tuple[Tensor, Tensor] = _apply(repeat, q, k, v, causal, scale, mask)
    return results
