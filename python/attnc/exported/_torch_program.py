"""A PyTorch module as a program, whose weights are the module's own at each call."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from .._program import compile
from ._program import ExportedProgram
from ._torch_inputs import Inputs
from ._torch_lowering import lower
from ._torch_tracing import Trace
from ._weights import Weights


def _expand_braces(pattern: str) -> Iterator[str]:
    if not (found := re.search(r"\{([^{}]*)\}", pattern)):
        yield pattern
        return
    for alternative in found[1].split(","):
        yield from _expand_braces(pattern[: found.start()] + alternative + pattern[found.end() :])


def _list_candidates(glob: str, trace: Trace) -> list[tuple[str, list[str], fx.Node]]:
    """What the compiler calls each tensor that `glob` may mean, what users do, and its node."""
    graph = trace.graph.graph
    made: Any = graph.output_node().args[0]
    results = [(f"result{at}", node) for at, node in enumerate(made[: trace.result_count])]
    if glob.startswith("result"):
        return [(name, [name], node) for name, node in results]
    if glob.endswith(".grad"):
        gradients = zip(trace.trained or (), results[1:], strict=False)
        return [(name, [f"{weight}.grad"], node) for weight, (name, node) in gradients]
    arguments = zip(trace.names, graph.find_nodes(op="placeholder"), strict=True)
    return [(re.sub(r"[][{}*?\\]", r"\\\g<0>", names[0]), names, node) for names, node in arguments]


def _fit_splits(splits: str, rank: int) -> str:
    """A last `...` keeps the other dimensions whole."""
    if not (found := re.fullmatch(r"\s*\[(.*?),?\s*\.\.\.\s*\](.*)", splits)):
        return splits
    given = [found[1]] if found[1].strip() else []
    others = ["{}"] * (rank - len(re.findall(r"\{.*?\}|\?", found[1])))
    return f"[{', '.join(given + others)}]{found[2]}"


def _resolve(shardings: Mapping[str, str], trace: Trace) -> dict[str, str]:
    """The compiler would also take `arg*` for the weights, and know one name of tied ones."""
    resolved: dict[str, str] = {}
    for pattern, splits in shardings.items():
        for glob in _expand_braces(pattern):
            matches = {
                name: _fit_splits(splits, node.meta["val"].dim())
                for name, aliases, node in _list_candidates(glob, trace)
                if any(fnmatchcase(alias, glob) for alias in aliases)
            }
            if not matches:
                raise ValueError(
                    f"the sharding {glob!r} names no parameter, buffer, argument or result; "
                    f"some names are {[each[0] for each in trace.names[:8]]}"
                )
            resolved |= matches
    return resolved


class TorchProgram(ExportedProgram):
    def __init__(
        self,
        module: torch.nn.Module,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        dynamic_shapes: Any,
        gradients: bool,
        mesh: Mapping[str, int] | None,
        shardings: Mapping[str, str] | None,
        target: str | Sequence[str] | None,
        trust_versions: bool,
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"from_torch takes a torch.nn.Module, but got {type(module).__name__}")
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple of the module's arguments, not a {type(args)}")
        self._signature = inspect.signature(module.forward)
        self._trace = trace = Trace(module, *self._bind(args, kwargs), dynamic_shapes, gradients)
        self._inputs = Inputs(trace.exported)
        resolved = _resolve(shardings or {}, trace)
        super().__init__(compile(lower(trace), target=target, mesh=mesh, shardings=resolved))
        self._weights = Weights(self._function, trace.input_count, trust_versions)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
        """Gives the same for an argument that is passed by position and by name."""
        bound = self._signature.bind(*args, **kwargs)
        order = {name: place for place, name in enumerate(self._signature.parameters)}
        names = sorted(bound.kwargs, key=lambda name: (order.get(name, len(order)), name))
        return bound.args, {name: bound.kwargs[name] for name in names}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace = self._trace
        inputs = self._inputs.check(*self._bind(args, kwargs))
        tensors: list[Tensor] = [*inputs, *(fetch() for fetch in trace.weights)]
        results = self._weights.call(tensors, trace.written)
        if trace.trained is not None:
            return results[0], dict(zip(trace.trained, results[1:], strict=False))
        made = iter(results)
        leaves = [next(made) if leaf is Tensor else leaf for leaf in trace.outputs]
        return pytree.tree_unflatten(leaves, trace.out_spec)
