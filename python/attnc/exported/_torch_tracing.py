"""From a module to one graph of ATen ops without side effects, whose arguments are all tensors."""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.export.graph_signature import InputKind
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.traceback import preserve_node_meta
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree

from .._errors import CompileError
from ..torch import scaled_dot_product_attention
from ._torch_decompositions import list_decompositions

aten = torch.ops.aten
# The number of an argument, and of one of its dimensions.
Dim = tuple[int, int]
# torch-mlir knows these only as ops.
_EXTREMES = {torch.sym_max: torch.ops.prim.max.int, torch.sym_min: torch.ops.prim.min.int}


def _refuse_experts(module: torch.nn.Module) -> None:
    for name, each in module.named_modules():
        if re.search(r"Experts$|(MoE|Moe|MOE)(Block|Layer)?$", type(each).__name__):
            raise CompileError(
                f"{name or 'the module'} is a {type(each).__name__}, "
                "and mixtures of experts are not supported"
            )


def _unname(dim: Any) -> Any:
    """A named dimension fails the export on any condition that it cannot prove, as grouped heads
    have one. This kind keeps those conditions, for each call to check."""
    dynamic: Any = torch.export.Dim.DYNAMIC
    return dynamic(min=dim.min, max=dim.max if isinstance(dim.max, int) else None)


class _Replay(fx.Interpreter):
    """Runs a graph so that a new trace knows the user's line of each op."""

    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is aten.scaled_dot_product_attention.default:
            names = (each.name for each in target._schema.arguments)
            # Spelled out, attention with dropout would not be raised.
            if (named := dict(zip(names, args, strict=False)) | kwargs).get("dropout_p"):
                return scaled_dot_product_attention(**named)
        return super().call_function(target, args, kwargs)


class _ReplayValues(_Replay):
    """For a graph that writes to no view. A decomposition may give a tensor other strides."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        is_view = target in (aten.view.default, aten._unsafe_view.default)
        return super().call_function(aten.reshape.default if is_view else target, args, kwargs)


def _find_owner(module: torch.nn.Module, name: str) -> Callable[[], Tensor]:
    path, _, attribute = name.rpartition(".")
    return functools.partial(getattr, module.get_submodule(path), attribute)


def _is_written(node: fx.Node) -> bool:
    """Whether an op writes to the tensor, or to a view of it."""
    for user in node.users:
        schema = getattr(user.target, "_schema", None)
        alias = schema.arguments[0].alias_info if schema and user.args[:1] == (node,) else None
        if alias and (alias.is_write or _is_written(user)):
            return True
    return False


def _give(value: Any) -> Callable[[Any], Any]:
    return lambda _: value


def _fill(model: Tensor, number: Any, _: Any) -> Tensor:
    return model.new_full((), number)


def _draw_seed(device: torch.device) -> Tensor:
    return torch.randint(2**62, (), device=device)


class Trace:
    """The graph takes the tensors among the user's arguments, and then `weights`.

    It returns the module's tensors, or the loss and the gradients of `trained`; and then the new
    values of the arguments that are `written`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic_shapes: Any,
        gradients: bool,
    ) -> None:
        _refuse_experts(module)
        # An export would take a tensor that is passed twice for one argument.
        args, kwargs = pytree.tree_map_only(Tensor, torch.empty_like, (args, kwargs))
        shapes = pytree.tree_map_only(torch.export.Dim, _unname, dynamic_shapes)
        self.exported = torch.export.export(
            module, args, kwargs, dynamic_shapes=shapes, strict=False
        )
        self.out_spec: Any = self.exported.call_spec.out_spec
        # The names of each argument, of which tied weights have several.
        self.names: list[list[str]] = []
        self.weights: list[Callable[[], Tensor]] = []
        self._examples: list[Tensor] = []
        # For each input of the export, a function of the graph's arguments that gives it.
        self._sources: list[Callable[[Sequence[Tensor]], Any]] = []
        self._list_arguments(module)
        parameters = dict(module.named_parameters())
        self._trained_at = {
            name: at
            for at, names in enumerate(self.names)
            for name in names
            if gradients and name in parameters and parameters[name].requires_grad
        }
        self.trained = list(self._trained_at) if gradients else None
        # The leaves of the module's result, with the class in place of each tensor.
        self.outputs: list[Any] = []
        self.equal_dims = self._find_equal_dims()
        self.graph = self._trace()
        self.written = self._return_writes()

    def _add_argument(self, name: str, example: Tensor) -> int:
        self.names.append([name])
        self._examples.append(example)
        return len(self.names) - 1

    def _list_arguments(self, module: torch.nn.Module) -> None:
        exported = self.exported
        nodes = exported.graph.find_nodes(op="placeholder")
        values = [node.meta["val"] for node in nodes]
        inputs = list(zip(exported.graph_signature.input_specs, values, strict=True))
        for spec, value in inputs:
            if spec.kind == InputKind.USER_INPUT and isinstance(value, Tensor):
                self._add_argument(f"arg{len(self.names)}", value)
        self.input_count = len(self.names)

        next_input = iter(range(self.input_count))
        known: dict[int, int] = {}
        for node, (spec, value) in zip(nodes, inputs, strict=True):
            name = spec.target or ""
            if not isinstance(value, Tensor):
                if isinstance(value, torch.SymInt):
                    raise CompileError(f"the argument {spec.arg.name} is a dynamic integer")
                self._sources.append(_give(value))
            elif spec.kind == InputKind.USER_INPUT:
                self._sources.append(operator.itemgetter(next(next_input)))
            elif (
                spec.kind == InputKind.CONSTANT_TENSOR
                and value.dim() == 0
                and not _is_written(node)
            ):
                # Raising must see such a number, which may be a mask's.
                number = exported.constants[name].item()
                self._sources.append(functools.partial(_fill, value, number))
            else:
                fetch: Callable[[], Tensor] = (
                    functools.partial(exported.constants.get, name)
                    if spec.kind == InputKind.CONSTANT_TENSOR
                    else _find_owner(module, name)
                )
                if (at := known.get(id(fetch()))) is None:
                    at = known[id(fetch())] = self._add_argument(name, value)
                    self.weights.append(fetch)
                else:
                    self.names[at].append(name)
                self._sources.append(operator.itemgetter(at))

    def _find_equal_dims(self) -> list[tuple[Dim, Dim]]:
        """Returns the dynamic dimensions of the inputs that equal an earlier one.

        Of ids and labels that are both flattened, an export only knows that they have equally many
        elements. Their shapes must be the same too, or a split of one says nothing of the other.
        """
        dynamic: dict[Dim, Any] = {
            (at, dim): extent
            for at, example in enumerate(self._examples[: self.input_count])
            for dim, extent in enumerate(example.shape)
            if isinstance(extent, torch.SymInt)
        }

        def are_equal(first: Dim, second: Dim) -> bool:
            one, other = dynamic[first].node, dynamic[second].node
            guards = (guard.expr for guard in one.shape_env.guards if guard.expr.is_Equality)
            is_linked = any({one.expr, other.expr} <= guard.free_symbols for guard in guards)
            is_alike = first[1] == second[1] and one.hint == other.hint
            # Asking makes it a condition of the export.
            return one.expr == other.expr or (
                is_alike and is_linked and bool(dynamic[first] == dynamic[second])
            )

        return [pair for pair in itertools.combinations(dynamic, 2) if are_equal(*pair)]

    def _run(self, *tensors: Tensor) -> list[Tensor]:
        inputs = [source(tensors) for source in self._sources]
        with sdpa_kernel(SDPBackend.MATH):
            leaves = _Replay(self.exported.graph_module).run(*inputs)
        if self.trained is None:
            if any(isinstance(leaf, torch.SymInt) for leaf in leaves):
                raise CompileError("the module returns a dynamic integer; return tensors")
            self.outputs = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        loss = pytree.tree_unflatten(leaves, self.out_spec)
        loss = loss.get("loss") if isinstance(loss, Mapping) else loss
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise ValueError(
                "with gradients=True, the module must return a loss: one number that depends on "
                "a parameter with requires_grad"
            )
        trained = [tensors[at] for at in self._trained_at.values()]
        return [loss, *torch.autograd.grad(loss, trained, materialize_grads=True)]

    def _trace(self) -> fx.GraphModule:
        first: Any = self._examples[0]
        trained = set(self._trained_at.values())
        with (
            first.fake_mode,
            enable_python_dispatcher(),
            preserve_node_meta(),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            examples = [
                x.detach().requires_grad_(at in trained) for at, x in enumerate(self._examples)
            ]
            joint = make_fx(self._run)(*examples)
            examples = [x.detach() for x in (*examples, first.new_empty((), dtype=torch.int64))]
            # The decompositions come last, since some of them write in place.
            replay = _Replay(joint).run
            pure = make_fx(torch.func.functionalize(lambda *x: replay(*x)))(*examples[:-1])
            seeds: list[Tensor] = []

            def decompose(*tensors: Tensor) -> Any:
                seeds.append(tensors[-1])
                return _ReplayValues(pure).run(*tensors[:-1])

            graph: fx.GraphModule = make_fx(decompose, list_decompositions(seeds))(*examples)
        for function, op in _EXTREMES.items():
            for node in graph.graph.find_nodes(op="call_function", target=function):
                node.target = op
        graph.graph.eliminate_dead_code()
        seed = graph.graph.find_nodes(op="placeholder")[-1]
        if seed.users:
            self.names.append(["seed of dropout"])
            self.weights.append(functools.partial(_draw_seed, first.device))
        else:
            graph.graph.erase_node(seed)
        return graph

    def _return_writes(self) -> list[int]:
        """Functionalization leaves one copy into each argument that the module changes."""
        graph = self.graph.graph
        arguments, output = graph.find_nodes(op="placeholder"), graph.output_node()
        results: Any = output.args[0]
        self.result_count, written = len(results), []
        for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
            written.append(arguments.index(copy.args[0]))
            copy.replace_all_uses_with(copy.args[1])
            results = output.args[0]
            output.args = ([*results, copy.args[1]],)
            graph.erase_node(copy)
        return written
