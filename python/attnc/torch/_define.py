"""Defines an op whose derivative is an autograd.Function.

torch.library.register_autograd would do, but it alone takes several times as long as all that a
call may add. This is the same mechanism, without the second trip through the dispatcher.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ._ordering import keep_in_order
from ._sharding import find_sharding

_internals: Any = torch._C
LIBRARY: Any = torch.library.Library("attnc", "DEF")  # type: ignore[no-untyped-call]
_TAGS = torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides


@functools.cache
def _is_backend_next(raw_keys: int) -> bool:
    """Whether no mode, subclass or transform waits between autograd and the kernel."""
    keys = _internals.DispatchKeySet.from_raw_repr(raw_keys) & _internals._after_autograd_keyset
    return keys.highestPriorityTypeId() in (_internals.DispatchKey.CPU, _internals.DispatchKey.CUDA)


def _has_tangent(value: object) -> bool:
    unpack: Any = forward_ad.unpack_dual
    return isinstance(value, torch.Tensor) and unpack(value).tangent is not None


def define(
    name: str,
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    derive: Callable[..., Any],
) -> Any:
    """`derive` applies the autograd.Function. It gets a way to run the op, and its arguments."""
    LIBRARY.define(name + schema, tags=_TAGS)
    op = getattr(torch.ops.attnc, name).default

    def redispatch(keys: Any, *arguments: Any) -> Any:
        with _internals._AutoDispatchBelowAutograd():
            return op.redispatch(keys & _internals._after_autograd_keyset, *arguments)

    def with_autograd(keys: Any, *arguments: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
            raise NotImplementedError("attnc's attention has no forward-mode derivative")
        run = kernel if _is_backend_next(keys.raw_repr()) else functools.partial(redispatch, keys)
        if torch.is_grad_enabled() and _internals._any_requires_grad(*arguments):
            return derive(run, *arguments)
        return run(*arguments)

    def trace(*arguments: Any) -> Any:
        if find_sharding(arguments):
            keep_in_order(op)
        return fake(*arguments)

    LIBRARY.impl(name, kernel, "CPU")
    LIBRARY.impl(name, kernel, "CUDA")
    LIBRARY.impl(name, with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, trace, lib=LIBRARY)
    return op
