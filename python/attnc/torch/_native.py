"""The ops of runtime/torch, which run a prepared call on PyTorch's tensors."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native as native
from .._errors import Error
from .._paths import prefix
from ._define import LIBRARY
from ._peers import find_peers
from ._prepared import PreparedCall

for _schema in (
    "launch(int function, int context, int[] extents, Tensor[] tensors) -> ()",
    "remember(int kind, Tensor[] given, int function, int[] extents, Tensor[] models, "
    "int[] sources) -> ()",
    "attention.prepared(int kind, Tensor[] given) -> Tensor[]",
):
    LIBRARY.define(_schema)
    LIBRARY.impl(_schema.partition("(")[0], torch.library.fallthrough_kernel, "Autograd")

_library = ctypes.CDLL(str(prefix() / "lib/libattn_torch.so"))
_library.attn_torch_register.restype = ctypes.c_char_p
if _message := _library.attn_torch_register():
    raise Error(f"cannot register attnc's ops with PyTorch: {_message.decode()}")

remember: Any = torch.ops.attnc.remember.default
repeat: Any = torch.ops.attnc.attention.prepared
_launch: Any = torch.ops.attnc.launch.default


def report_failure() -> None:
    """After an op has raised, raises the runtime's own error if there is one."""
    try:
        native.check(_library.attn_torch_take_status())
    except BaseException as error:
        raise error from None


def launch(prepared: PreparedCall, tensors: Sequence[Tensor]) -> None:
    """`tensors` are the arguments, then the results."""
    entry, extents, mesh = prepared
    if entry.documents is not None:
        extents += tuple(tensors[entry.documents].tolist())
    if not native.interrupts.is_watched:
        native.interrupts.watch()
    try:
        if mesh is None:
            _launch(entry.handle.value, 0, extents, tensors)
            return
        peers = find_peers(mesh)
        with peers.lock:
            context = peers.begin_call(tensors[0].device, entry)
            _launch(entry.handle.value, context.handle.value, extents, tensors)
    except RuntimeError:
        report_failure()
        raise
