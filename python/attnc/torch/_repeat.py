"""Repeats an eager call in C++, once Python has checked one like it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from .._native import interrupts
from . import _kernels
from ._attend import Settings, fit_operands, list_inputs
from ._context_parallel import is_in_context_parallel
from ._inputs import GRADIENTS, Inputs
from ._native import remember, repeat, report_failure
from ._operands import Operands, fit
from ._ops import attention_backward
from ._signature import lse_dtype

# The sources of an operand in Ops.cpp.
_CONSTANT, _RESULT, _SEED = -1, -2, -3
# The field of `Operands` behind an argument of a program, if their names differ.
_FIELDS = {"bias": "mask", "allow": "mask"}
# By value, type and device. They are never freed, since a CUDA graph may read them.
_scales: dict[tuple[Any, ...], Tensor] = {}
_MOST_SCALES = 256
_numbers = itertools.count()


class _Kind(NamedTuple):
    """All of a call but its tensors."""

    number: int
    # The fields of `Operands` that it has. Backward, the program's other arguments follow.
    names: tuple[str, ...]
    enable_gqa: bool
    settings: Settings
    # As in the backward op. It is empty in the forward pass.
    wanted: tuple[bool, ...] = ()

    def describe(self, given: Sequence[Tensor]) -> tuple[Inputs, dict[str, Tensor]] | None:
        """Also returns the other arguments, or None if the results need reshaping."""
        rest = dict(zip(self.names, given, strict=True))
        operands = Operands(*[rest.pop(name, None) for name in Operands._fields])  # type: ignore[arg-type]
        seed = rest.pop("seed", None)
        if seed is None and self.settings.dropout:
            seed = operands.q.new_empty((), dtype=torch.int64)
        # Autocast changed nothing in the forward pass, and must not in the backward pass.
        fitted, leading = (fit if self.wanted else fit_operands)(operands, self.enable_gqa)
        return (list_inputs(fitted, self.settings, seed), rest) if leading is None else None


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float)


@functools.lru_cache(maxsize=1024)
def _find_kind(present: int, _autocast: object, enable_gqa: bool, *settings: Any) -> _Kind | None:
    """`present` has a bit for each field of `Operands`."""
    if not _is_plain(settings) or not 0 <= Settings(*settings).dropout < 1:
        return None
    names = tuple(name for place, name in enumerate(Operands._fields) if present >> place & 1)
    return _Kind(next(_numbers), names, enable_gqa, Settings(*settings))


@functools.lru_cache(maxsize=1024)
def _find_backward(
    kind: _Kind, needs: tuple[bool, ...], has_dlse: bool, _is_deterministic: bool
) -> _Kind:
    needed = set(itertools.compress(kind.names, needs))
    return kind._replace(
        number=next(_numbers),
        names=(
            *kind.names,
            *["seed"] * bool(kind.settings.dropout),
            "out",
            "lse",
            "dout",
            *["dlse"] * has_dlse,
        ),
        wanted=tuple(name in needed for name in Operands._fields[: len(GRADIENTS)]),
    )


def _find_source(kind: _Kind, given: Sequence[Tensor], name: str, tensor: Tensor) -> int | None:
    """Returns None for a tensor that Python has had to compute."""
    name = _FIELDS.get(name, name)
    if name not in kind.names:
        return {"seed": _SEED, "scale": _CONSTANT}.get(name, _RESULT)
    place = kind.names.index(name)
    return place if tensor.numel() > 0 and tensor.data_ptr() == given[place].data_ptr() else None


def _keep_scale(scale: float | None, q: Tensor) -> Tensor | None:
    key = scale, lse_dtype(q.dtype), q.device
    is_capturing = q.is_cuda and torch.cuda.is_current_stream_capturing()
    if key not in _scales and len(_scales) < _MOST_SCALES and not is_capturing:
        # Any stream may read it, so this is a copy that waits for the GPU.
        _scales.setdefault(key, torch.tensor(scale, dtype=key[1], device=q.device))
    return _scales.get(key)


def _learn(kind: _Kind, given: Sequence[Tensor]) -> None:
    if (described := kind.describe(given)) is None:
        remember(kind.number, given, 0, [], [], [])
        return
    inputs, saved = described
    if kind.wanted:
        results = _kernels.allocate_gradients(kind.wanted, inputs)
    else:
        results = dict(zip(("out", "lse"), _kernels.allocate_results(*inputs), strict=True))
    prepared, tensors = _kernels.prepare(results, saved, inputs)
    if "scale" in tensors:
        if (scale := _keep_scale(inputs.scale, inputs.query)) is None:
            return
        tensors["scale"] = scale
    sources = [_find_source(kind, given, *each) for each in tensors.items()]
    if None in sources:
        remember(kind.number, given, 0, [], [], [])
        return
    function = prepared.entry.handle.value
    remember(kind.number, given, function, prepared.extents, list(tensors.values()), sources)


def _run(kind: _Kind, given: Sequence[Tensor]) -> list[Tensor]:
    """Returns the new tensors, or none if Python must do the call."""
    if has_torch_function(given) or forward_ad._current_level >= 0:
        return []
    if not interrupts.is_watched:
        interrupts.watch()
    try:
        made: list[Tensor] = repeat(kind.number, given)
        if made and made[0] is given[0]:
            with torch.no_grad():
                _learn(kind, given)
            made = repeat(kind.number, given)
    except RuntimeError:
        report_failure()
        # The long way raises the user's errors again, and PyTorch's own for a lack of memory.
        return []
    return [] if made and made[0] is given[0] else made


class _Derivative(torch.autograd.Function):
    """Joins results that are there already to their inputs."""

    @staticmethod
    def forward(ctx: Any, kind: _Kind, made: list[Tensor], *given: Tensor) -> Any:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*given, *made)
        ctx.kind = kind
        return made[-2], made[-1]

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        (dout, dlse), needs, saved = incoming, ctx.needs_input_grad[2:], ctx.saved_tensors
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        kind = _find_backward(ctx.kind, needs, dlse is not None, is_deterministic)
        dout = torch.zeros_like(saved[-2]) if dout is None else dout
        given = [*saved, dout] if dlse is None else [*saved, dout, dlse]
        # Only the op can refuse a second derivative.
        made = [] if torch.is_grad_enabled() else _run(kind, given)
        if not made and (described := kind.describe(given)):
            made = attention_backward(kind.wanted, dout, dlse, *saved[-2:], *described[0])
        gradients = iter(made)
        return (
            None,
            None,
            *[
                next(gradients).reshape_as(x) if is_needed else None
                for x, is_needed in zip(saved, needs, strict=False)
            ],
        )


def try_repeat(
    operands: Sequence[Any], enable_gqa: bool, settings: Sequence[Any]
) -> Sequence[Tensor] | None:
    """Takes the fields of `Operands` and of `Settings`. Returns None if Python must do the call."""
    given, present, needs_grad = [], 0, False
    for place, x in enumerate(operands):
        if x is not None:
            if not isinstance(x, Tensor):
                return None
            given.append(x)
            present |= 1 << place
            needs_grad |= x.requires_grad
    if not given or is_in_context_parallel():
        return None
    device = "cuda" if given[0].is_cuda else "cpu"
    autocast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    try:
        kind = _find_kind(present, autocast, enable_gqa, *settings)
    except TypeError:
        return None
    if kind is None or not (made := _run(kind, given)):
        return None
    if needs_grad and torch.is_grad_enabled():
        made = _Derivative.apply(kind, made, *given)  # type: ignore[no-untyped-call]
    return made[-2:]
