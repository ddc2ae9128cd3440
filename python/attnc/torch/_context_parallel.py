"""PyTorch's `context_parallel()`, which splits tensors and replaces only its own function."""

import inspect
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from torch.nn import functional

from ._distributed import Parallel
from ._operands import Operands


def is_in_context_parallel() -> bool:
    function: Any = functional.scaled_dot_product_attention
    return function is not torch._C._nn.scaled_dot_product_attention and _find_mesh() is not None


def _get_state() -> Any:
    # Importing this takes long, and is only needed once the function has been replaced.
    from torch.distributed.tensor.experimental._context_parallel import _attention

    return _attention


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _find_mesh() -> Any:
    """Returns None if something else has replaced the function."""
    function = functional.scaled_dot_product_attention
    if function not in _get_state()._replaced_functions:
        return None
    return inspect.getclosurevars(function).nonlocals["device_mesh"]


def follow_context_parallel(operands: Operands, parallel: Parallel) -> Parallel:
    """Says how plain tensors are split, unless the caller has."""
    if parallel.mesh is not None or isinstance(operands.q, DTensor):
        return parallel
    mesh = _find_mesh()
    layout = "zigzag" if _get_state()._cp_options.enable_load_balance else "contiguous"
    lengths = operands.q.size(-2) * mesh.size(), operands.k.size(-2) * mesh.size()
    return Parallel(parallel.strategy, mesh, layout, lengths)
