"""The ops of a graph whose IR is written here, and not by torch-mlir."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from .._errors import CompileError
from .._writer import TensorSpec, write_attention
from ..torch._inputs import Inputs, name_gradients
from ._torch_decompositions import INDEXED

aten = torch.ops.aten


class Definition(NamedTuple):
    operands: Sequence[fx.Node]
    # A module, whose `@main` takes the operands and gives the node's results.
    source: str


def _describe(value: Any) -> TensorSpec:
    value = value.meta["val"] if isinstance(value, fx.Node) else value
    shape = [None if isinstance(extent, torch.SymInt) else extent for extent in value.shape]
    return TensorSpec(shape, str(value.dtype).removeprefix("torch.").removeprefix("u"))


def _define(operands: Sequence[fx.Node], result: str, *lines: str) -> Definition:
    """The operands are `%x0`, `%x1` and so on, and the last line gives `%result`."""
    types = [
        "i64" if isinstance(x.meta["val"], torch.SymInt | int) else _describe(x) for x in operands
    ]
    parameters = ", ".join(f"%x{at}: {each}" for at, each in enumerate(types))
    end = f"return %result : {result}" if result else "return"
    return Definition(
        operands, "\n".join([f"func.func @main({parameters}) -> ({result}) {{", *lines, end, "}"])
    )


def _define_view(node: fx.Node, x: fx.Node, sizes: Sequence[Any]) -> Definition | None:
    """torch-mlir takes the wrong extents when it has several dynamic ones to tell apart."""
    source, result = _describe(x), _describe(node)
    if max(source.shape.count(None), result.shape.count(None)) < 2:
        return None
    operands, lines = [x], []
    names = [f"%size{dim}" for dim in range(len(sizes))]
    for name, size, extent in zip(names, sizes, result.shape, strict=True):
        if isinstance(size, fx.Node) and extent is None:
            lines.append(f"{name} = arith.index_cast %x{len(operands)} : i64 to index")
            operands.append(size)
        else:
            lines.append(f"{name} = arith.constant {size if extent is None else extent} : index")
    listed = f"tensor<{len(sizes)}xindex>"
    return _define(
        operands,
        str(result),
        *lines,
        f"%sizes = tensor.from_elements {', '.join(names)} : {listed}",
        f"%result = tensor.reshape %x0(%sizes) : ({source}, {listed}) -> {result}",
    )


def _define_scatter(
    node: fx.Node,
    destination: fx.Node,
    updates: fx.Node,
    indices: Sequence[fx.Node],
    dims: Sequence[int],
    adds: bool,
) -> Definition:
    dtype = node.meta["val"].dtype
    sum = "addf" if dtype.is_floating_point else "ori" if dtype == torch.bool else "addi"
    names = (f"%x{2 + at}" for at in range(len(indices)))
    subscripts = ", ".join(next(names) if dim == INDEXED else f"dim {dim}" for dim in dims)
    types = ", ".join(str(_describe(x)) for x in (updates, destination, *indices))
    line = (
        f"%result = attn.scatter {sum if adds else 'assign'} %x1 into %x0[{subscripts}] : {types}"
    )
    return _define([destination, updates, *indices], str(_describe(destination)), line)


def _define_assertion(node: fx.Node, holds: fx.Node, message: str) -> Definition | None:
    """torch-mlir would drop it."""
    flags = _describe(holds)
    if flags.dtype != "bool":
        return None
    return _define(
        [holds],
        "",
        f"%same = linalg.map ins(%x0 : {flags}) outs(%x0 : {flags}) (%holds: i1, %_: i1) {{",
        f"  cf.assert %holds, {json.dumps(message.encode('ascii', 'replace').decode())}",
        "  linalg.yield %holds : i1",
        "}",
    )


def _define_attention(inputs: Inputs, saved: dict[str, Any], results: dict[str, Any]) -> Definition:
    if inputs.sharding:
        raise CompileError(
            "attention has a mesh of processes; from_torch splits by `mesh` and `shardings`"
        )
    mask: Any = inputs.mask
    is_flags = mask is not None and mask.meta["val"].dtype == torch.bool
    operands = inputs.name_tensors(saved, "allow" if is_flags else "bias")
    specs = {name: _describe(x) for name, x in {**results, **operands}.items()}
    source = write_attention(
        tensors=specs,
        arguments=list(operands),
        results=list(results),
        attributes=inputs.list_attributes(inputs.scale, may_vary=bool(saved)),
        captures=[name for name in operands if name.startswith("capture")],
        regions=inputs.regions,
    )
    return Definition(list(operands.values()), source)  # type: ignore[arg-type]


def _define_forward(node: fx.Node, *inputs: Any) -> Definition:
    if Inputs(*inputs).maxima:
        raise CompileError("from_torch cannot give the max_scores of flex_attention")
    results = dict(zip(("out", "lse"), node.meta["val"], strict=True))
    return _define_attention(Inputs(*inputs), {}, results)


def _define_backward(
    node: fx.Node, wanted: Sequence[bool], dout: Any, dlse: Any, out: Any, lse: Any, *inputs: Any
) -> Definition:
    saved = {"out": out, "lse": lse, "dout": dout} | ({} if dlse is None else {"dlse": dlse})
    results = dict(zip(name_gradients(wanted), node.meta["val"], strict=True))
    return _define_attention(Inputs(*inputs), saved, results)


_DEFINERS: dict[Any, Callable[..., Definition | None]] = {
    aten._assert_async.msg: _define_assertion,
    aten.view.default: _define_view,
    torch.ops.attnc.attention.default: _define_forward,
    torch.ops.attnc.attention_backward.default: _define_backward,
    torch.ops.attnc.scatter.default: _define_scatter,
}


def define(node: fx.Node) -> Definition | None:
    definer = _DEFINERS.get(node.target)
    return definer(node, *node.args) if definer else None


def write_equality(first: str, first_dim: int, second: str, second_dim: int) -> str:
    """A function of two tensors of these types, which tells the compiler of equal extents."""
    return f"""
        func.func @main(%first: {first}, %second: {second}) {{
          %first_dim = arith.constant {first_dim} : index
          %second_dim = arith.constant {second_dim} : index
          %one = tensor.dim %first, %first_dim : {first}
          %other = tensor.dim %second, %second_dim : {second}
          %are_equal = arith.cmpi eq, %one, %other : index
          cf.assert %are_equal, "two extents were exported as equal"
          return
        }}"""
