"""ATen ops in terms of those that shard well, where torch-mlir's own way does not."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from .._errors import CompileError

aten = torch.ops.aten
# In the `dims` of `scatter`.
INDEXED = -1
_NO_REDUCTION, _MEAN = 0, 1


@torch.library.custom_op("attnc::scatter", mutates_args=())
def scatter(
    destination: Tensor, updates: Tensor, indices: list[Tensor], dims: list[int], adds: bool
) -> Tensor:
    """Stands for `attn.scatter` in a graph."""
    raise NotImplementedError("attnc::scatter is only traced")


@scatter.register_fake
def _(destination: Tensor, *_: Any) -> Tensor:
    return destination.new_empty(destination.shape)


def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        if len(given) > 1 or values.numel() > 1:
            raise CompileError("assigning several values through a mask is not supported")
        ((dim, flags),) = given.items()
        flags = flags.bool()[(..., *[None] * (x.dim() - dim - flags.dim()))]
        return torch.where(flags, x + values if accumulate else values, x)
    shape = torch.broadcast_shapes(*(index.shape for index in given.values()))  # type: ignore[no-untyped-call]
    others = [dim for dim in range(x.dim()) if dim not in given]
    # As in NumPy, indexed dimensions that are not neighbours come first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    sizes = [x.shape[dim] for dim in others]
    updates = values.expand(*sizes[:first], *shape, *sizes[first:])
    dims = [INDEXED] * x.dim()
    for place, dim in enumerate(others):
        dims[dim] = place if place < first else place + len(shape)
    tensors = []
    for dim, index in given.items():
        before, after = first + len(shape) - index.dim(), len(others) - first
        wrapped = torch.where(index < 0, index + x.shape[dim], index)
        tensors.append(wrapped[(*[None] * before, ..., *[None] * after)])
    return scatter(x, updates, tensors, dims, accumulate)


def _scatter(adds: bool, x: Tensor, dim: int, index: Tensor, source: Any) -> Any:
    if x.dim() == 0:
        return NotImplemented
    if not isinstance(source, Tensor):
        source = x.new_full(index.shape, source)
    indices, dims = [], []
    for each, extent in enumerate(index.shape):
        source = source.narrow(each, 0, extent)
        follows = each != dim % x.dim() and _are_equal(extent, x.shape[each])
        dims.append(each if follows else INDEXED)
        if not follows:
            indices.append(index if each == dim % x.dim() else _count_along(index, each))
    return scatter(x, source, indices, dims, adds)


def _are_equal(one: Any, other: Any) -> bool:
    return bool(torch.fx.experimental.symbolic_shapes.statically_known_true(one == other))


def _count_along(model: Tensor, dim: int) -> Tensor:
    """The index of each element along `dim`, in a shape that broadcasts to the model's."""
    numbers = torch.arange(model.shape[dim], device=model.device)
    return numbers[(*[None] * dim, ..., *[None] * (model.dim() - 1 - dim))]


def _embedding_backward(
    gradient: Tensor, ids: Tensor, rows: int, padding: int, scales_by_frequency: bool
) -> Any:
    if scales_by_frequency:
        return NotImplemented
    if padding >= 0:
        gradient = torch.where((ids == padding)[..., None], 0, gradient)
    zeros = gradient.new_zeros(rows, gradient.shape[-1])
    return scatter(zeros, gradient, [ids[..., None]], [INDEXED, ids.dim()], True)


def _mark_labels(x: Tensor, labels: Tensor, ignored: int) -> Tensor:
    """A comparison keeps any split of the tokens and of the vocabulary, and a gather does not."""
    classes, counts = torch.arange(x.shape[1], device=x.device), labels != ignored
    torch._assert_async(
        ~counts | ((labels >= 0) & (labels < x.shape[1])), "a label must be one of the classes"
    )
    return (classes == labels[:, None]) & counts[:, None]


def _nll_loss(x: Tensor, labels: Tensor, weight: Any, reduction: int, ignored: int) -> Any:
    if weight is not None or x.dim() != 2:
        return _TORCH_MLIR[aten.nll_loss_forward.default](x, labels, weight, reduction, ignored)
    losses = -torch.where(_mark_labels(x, labels, ignored), x, 0).sum(1)
    count = (labels != ignored).to(torch.float32).sum().to(x.dtype)
    if reduction == _NO_REDUCTION:
        return losses, torch.zeros_like(count)
    return losses.sum() / count if reduction == _MEAN else losses.sum(), count


def _nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    labels: Tensor,
    weight: Any,
    reduction: int,
    ignored: int,
    count: Tensor,
) -> Any:
    if weight is not None or x.dim() != 2:
        arguments = gradient, x, labels, weight, reduction, ignored, count
        return _TORCH_MLIR[aten.nll_loss_backward.default](*arguments)
    gradient = gradient / count if reduction == _MEAN else gradient
    return torch.where(_mark_labels(x, labels, ignored), -gradient[..., None], 0)


def _view(x: Tensor, sizes: Sequence[Any]) -> Any:
    """Spells out the extent that a -1 stands for."""
    others = [size for size in sizes if not (isinstance(size, int) and size == -1)]
    if len(others) == len(sizes) or isinstance(x.numel(), int):
        return NotImplemented
    # Equal factors cancel, so that the compiler need not divide.
    factors, divisor = list(x.shape), 1
    for size in others:
        same = next((at for at, each in enumerate(factors) if _are_equal(each, size)), None)
        if same is None:
            divisor *= size
        else:
            del factors[same]
    rest = math.prod(factors)
    rest = rest if _are_equal(divisor, 1) else rest // divisor
    return x.view([rest if isinstance(size, int) and size == -1 else size for size in sizes])


def _mix(bits: Tensor) -> Tensor:
    """Two rounds of a multiplication by an odd number and a shift spread each bit over all."""
    for factor in 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D:
        bits = bits * factor
        bits = bits ^ ((bits >> 32) & 0xFFFFFFFF)
    return bits


class _Generator:
    """Random bits that depend on a call's seed, the op and an element's place, but on no split."""

    def __init__(self, seeds: Sequence[Tensor]) -> None:
        self._seeds, self._ops = seeds, itertools.count()

    def draw_bits(self, like: Tensor, *_: Any) -> Tensor:
        bits = _mix(self._seeds[-1] + next(self._ops))
        for dim in range(like.dim()):
            bits = _mix(bits + _count_along(like, dim))
        return bits

    def draw_flags(self, like: Tensor, p: float) -> Tensor:
        return (self.draw_bits(like) & 0xFFFFFFFF) < round(p * 2**32)

    def bernoulli(self, like: Tensor, p: float) -> Tensor:
        return self.draw_flags(like, p).to(like.dtype)

    def dropout(self, x: Tensor, p: float, is_training: bool | None) -> tuple[Tensor, Tensor]:
        p = 0 if is_training is False else p
        kept = self.draw_flags(x, 1 - p)
        return torch.where(kept, x * (1 / (1 - p) if p < 1 else 0), 0), kept


def _gelu(x: Tensor, approximate: str = "none") -> Any:
    """torch-mlir's own has 0.797724 for the root of 2 / pi, and so is off by 1e-4."""
    if approximate == "none":
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)
    return (0.5 * wide * (1 + torch.tanh(inner))).to(x.dtype)


_TORCH_MLIR = get_decomposition_table()


def list_decompositions(seeds: Sequence[Tensor]) -> dict[Any, Callable[..., Any]]:
    """The last of `seeds` is the graph's argument, once tracing has begun."""
    generator = _Generator(seeds)
    return {
        **_TORCH_MLIR,
        aten.bernoulli.p: generator.bernoulli,
        aten.embedding_dense_backward.default: _embedding_backward,
        aten.gelu.default: _gelu,
        aten.gelu_backward.default: torch._decomp.decompositions.gelu_backward,
        aten.index_put.default: _index_put,
        aten.native_dropout.default: generator.dropout,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.nll_loss_forward.default: _nll_loss,
        # It draws the seed of our own op.
        aten.random.to: generator.draw_bits,
        aten.scatter.src: lambda *arguments: _scatter(False, *arguments),
        aten.scatter.value: lambda *arguments: _scatter(False, *arguments),
        aten.scatter_add.default: lambda *arguments: _scatter(True, *arguments),
        aten.view.default: _view,
    }
