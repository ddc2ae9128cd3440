"""From a traced graph to IR, through torch-mlir."""

from typing import Any

import torch
from torch import fx
from torch_mlir import ir
from torch_mlir.dialects import func
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter, GraphNodeImporter
from torch_mlir.passmanager import PassManager

from .._errors import CompileError
from ._torch_definitions import define, write_equality
from ._torch_tracing import Trace

_PIPELINE = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
# It refuses calls.
_CONTRACT = ",torch-verify-linalg-on-tensors-backend-contract"


def _call(module: Any, source: str, operands: list[Any], results: list[Any], loc: Any) -> Any:
    """Declares a function that `source` defines, and returns the results of a call."""
    name, types = f"defined{len(module.body.operations)}", ([x.type for x in operands], results)
    end = ir.InsertionPoint(module.body)
    declared = func.FuncOp(name, types, visibility="private", ip=end, loc=loc)
    declared.attributes["attnc.source"] = ir.StringAttr.get(source, loc.context)
    return func.CallOp(declared, operands, loc=loc).results


class _NodeImporter(GraphNodeImporter):  # type: ignore[misc]
    """Makes each op that has a `Definition` a call, which torch-mlir passes through."""

    def _import_torch_op_overload(self, loc: Any, node: fx.Node, *target: Any) -> Any:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise CompileError(f"{node.target} is not supported; only dropout may be random")
        if (definition := define(node)) is None:
            return super()._import_torch_op_overload(loc, node, *target)
        values = node.meta.get("val")
        if isinstance(values, tuple | list):
            self._multi_result_nodes.add(node)
        else:
            values = [] if values is None else [values]
        operands = [self._import_argument(loc, operand) for operand in definition.operands]
        types = [self._cc.value_info_to_type(x) for x in values]
        module = self.fx_importer.module
        for index, result in enumerate(_call(module, definition.source, operands, types, loc)):
            self.bind_node_value(node, result, index)
        return None


def _refuse_leftovers(module: Any) -> None:
    for function in module.body:
        for op in (op for region in function.regions for block in region for op in block):
            if op.operation.name.startswith(("torch.aten.", "torch.operator", "torch.prims.")):
                name = (
                    op.attributes["name"]
                    if op.operation.name == "torch.operator"
                    else op.operation.name
                )
                raise CompileError(f"{op.location}: error: torch-mlir cannot lower {name}")


def lower(trace: Trace) -> str:
    with ir.Context() as context:
        torch_dialect.register_dialect(context)
        importer = FxImporter(context=context, graph_node_importer_cls=_NodeImporter)
        try:
            importer.import_stateless_graph(trace.graph.graph)
            passes = str(PassManager.parse(_PIPELINE)).replace(_CONTRACT, "")
            PassManager.parse(passes).run(importer.module.operation)
        except (ir.MLIRError, NotImplementedError) as error:
            raise CompileError(f"torch-mlir cannot lower the module: {error}") from None
        _refuse_leftovers(importer.module)
        main: Any = ir.SymbolTable(importer.module.operation)["main"]
        with ir.InsertionPoint.at_block_begin(main.entry_block):
            for (first, first_dim), (second, second_dim) in trace.equal_dims:
                x, y = main.arguments[first], main.arguments[second]
                source = write_equality(str(x.type), first_dim, str(y.type), second_dim)
                _call(importer.module, source, [x, y], [], ir.Location.unknown())
        attributes: list[dict[str, Any]] = [{} for _ in trace.names]
        for result, argument in enumerate(trace.written, trace.result_count):
            number = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), result)
            attributes[argument]["attn.aliases_result"] = number
        main.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(each) for each in attributes])
        for argument, names in zip(main.arguments, trace.names, strict=True):
            argument.set_location(ir.Location.name(names[0]))
        return str(importer.module.operation.get_asm(enable_debug_info=True))
