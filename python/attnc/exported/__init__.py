"""Programs that are exported from a framework. See `attnc.from_torch` and `attnc.from_jax`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._program import ExportedProgram

__all__ = ["ExportedProgram", "from_jax", "from_torch"]


def from_torch(
    module: Any,
    args: Sequence[Any],
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    gradients: bool = False,
    mesh: Mapping[str, int] | None = None,
    shardings: Mapping[str, str] | None = None,
    target: str | Sequence[str] | None = None,
    trust_versions: bool = False,
) -> ExportedProgram:
    """Compiles a `torch.nn.Module` into a program that is called like it.

    Args:
        args, kwargs, dynamic_shapes: as for `torch.export.export`.
        gradients: the module returns a loss, and a call `(loss, {parameter name: gradient})`.
        mesh, target: as for `attnc.compile`.
        shardings: by globs over the names of parameters and buffers, the tensors among the
            arguments (`arg0`, `arg1`, ...), the results (`result0`, ...) and the gradients
            (`NAME.grad`). A last `...` among the splits keeps the other dimensions whole.
        trust_versions: no weight is written through `.data` or NumPy, which PyTorch does not
            count. A call then need not read a weight to see that the ranks' copies are current.
    """
    # It takes seconds to import, and needs packages that are optional.
    from ._torch_program import TorchProgram

    return TorchProgram(
        module,
        args,
        kwargs or {},
        dynamic_shapes,
        gradients,
        mesh,
        shardings,
        target,
        trust_versions,
    )


def from_jax(lowered: Any, *, target: str | Sequence[str] | None = None) -> ExportedProgram:
    """Compiles `jax.jit(f).lower(...)` and its shardings into a program that is called like f."""
    from ._jax_program import JaxProgram

    return JaxProgram(lowered, target)
