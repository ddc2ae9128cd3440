"""Checks that an export holds for the arguments of a call."""

from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree


class Inputs:
    """An export assumes that no dynamic extent is 0 or 1, but holds for those too."""

    def __init__(self, exported: torch.export.ExportedProgram) -> None:
        self._spec, self._ranges = exported.call_spec.in_spec, exported.range_constraints
        nodes = exported.graph.find_nodes(op="placeholder")
        self._examples = [
            node.meta["val"]
            for node, spec in zip(nodes, exported.graph_signature.input_specs, strict=True)
            if spec.kind == InputKind.USER_INPUT
        ]
        # What tracing has assumed, such as that a length is above a window.
        self._guards: list[Any] = []
        if tensor := next((x for x in nodes if isinstance(x.meta["val"], Tensor)), None):
            self._guards = [each.expr for each in tensor.meta["val"].fake_mode.shape_env.guards]
        self._accepted: set[tuple[torch.Size, ...]] = set()

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        """Returns the tensors among them."""
        leaves, spec = pytree.tree_flatten((args, kwargs))
        if spec != self._spec:
            expected, given = map(pytree.treespec_pprint, (self._spec, spec))
            raise TypeError(f"the arguments were exported as {expected}, but are {given}")
        tensors: list[Tensor] = []
        for leaf, example in zip(leaves, self._examples, strict=True):
            if isinstance(example, Tensor):
                if not isinstance(leaf, Tensor):
                    raise TypeError(f"arg{len(tensors)} must be a tensor, but is {leaf!r}")
                tensors.append(leaf)
            elif isinstance(leaf, Tensor) or leaf != example:
                raise ValueError(f"an argument was exported as {example!r}, but is {leaf!r}")
        if (shapes := tuple([x.shape for x in tensors])) not in self._accepted:
            self._check_shapes(shapes)
            self._accepted.add(shapes)
        return tensors

    def _check_shapes(self, shapes: tuple[torch.Size, ...]) -> None:
        examples: Iterator[Any] = (x for x in self._examples if isinstance(x, Tensor))
        dynamic = [
            (f"dimension {dim} of arg{index}", symbol.node, extent)
            for index, (example, shape) in enumerate(zip(examples, shapes, strict=True))
            for dim, (symbol, extent) in enumerate(zip(example.shape, shape, strict=False))
            if isinstance(symbol, torch.SymInt)
        ]
        values: dict[Any, int] = {}
        for name, node, extent in dynamic:
            # The first has any symbol that tracing found to be equal in place of the second.
            expression, own = node.expr, node._expr
            # An extent may be derived from another, as `2 * length` is.
            if unknown := expression.free_symbols - values.keys():
                solution = sympy.solve(expression.xreplace(values) - extent, list(unknown)[:1])
                values[next(iter(unknown))] = solution[0].round()
            if (expected := expression.xreplace(values)) != extent:
                raise ValueError(f"{name} must be {expected} to fit the others, but is {extent}")
            values[own] = extent
            bounds = self._ranges.get(own, self._ranges.get(expression))
            if bounds and not bounds.lower <= max(extent, 2) <= max(bounds.upper, 2):
                raise ValueError(
                    f"{name} is {extent}, but was exported for {bounds.lower} to {bounds.upper}"
                )
        raised = {symbol: sympy.Max(value, 2) for symbol, value in values.items()}
        for guard in self._guards:
            if guard.xreplace(values) == sympy.false and guard.xreplace(raised) == sympy.false:
                names = {str(node._expr): name for name, node, _ in reversed(dynamic)}
                raise ValueError(f"the export holds only where {guard}, of {names}")
