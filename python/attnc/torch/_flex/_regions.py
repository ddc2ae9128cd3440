"""Turns what `_trace` recorded into the IR of the regions `score` and `where`."""

import ast
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from ._functions import FUNCTIONS
from ._values import Body, Number, Value, choose_dtype, spell_stored, widen_stored

# The kind, its detail, and the numbers of earlier nodes. It is a plain tuple for torch.compile.
#
#   "score"     its dtype
#   "position"  which of b, h, i and j
#   "number"    its `repr`, in which 1, 1.0 and True differ
#   "setting"   another argument of a function, such as a dtype
#   "read"      the capture, its dtype, and whether it is a Python number. The operands are each
#               index, and after it the extent that it needs checking against, or None
#   a function  the names of its last operands
Node = tuple[str, Any, tuple[Any, ...]]
Nodes = tuple[Node, ...]
POSITIONS = "b", "h", "i", "j"
_QUERY, _KEY = 2, 3
# A number that has had more values than this is read at run time from then on.
_MOST_CONSTANTS = 3


class NodeError(Exception):
    """Its arguments are the node's number and a message."""


def _parse(text: str) -> Number:
    number: Number = float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)
    return number


def _find_live(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    live = set(roots)
    for number in reversed(range(len(nodes))):
        if number in live:
            live.update(operand for operand in nodes[number][2] if operand is not None)
    return sorted(live)


def _read(body: Body, detail: Any, operands: Sequence[Any]) -> Value:
    capture, dtype, is_weak = detail
    indices, is_inside = [], None
    for index, extent in zip(operands[::2], operands[1::2], strict=True):
        index = body.lift(index)
        if index.is_real or index.dtype in (torch.bool, torch.uint8):
            raise TypeError(f"an index must be an integer, but is a {index.dtype}")
        if extent is not None:
            is_natural = index.is_natural
            index = index if is_natural else index.compare("lt", 0).choose(index + extent, index)
            if dtype.is_floating_point:
                fits = index.compare("lt", extent)
                fits = fits if is_natural else fits & index.compare("ge", 0)
                is_inside = fits if is_inside is None else is_inside & fits
        indices.append(body.emit(f"arith.index_cast {index.name} : {index.type} to index"))
    tensor = f"%capture{capture}[{', '.join(indices)}] : {_spell_tensor(len(indices), dtype)}"
    value = replace(
        widen_stored(body, body.emit(f"tensor.extract {tensor}"), dtype), is_weak=is_weak
    )
    return value if is_inside is None else is_inside.choose(value, math.nan)


def _spell_tensor(rank: int, dtype: torch.dtype) -> str:
    return f"tensor<{'?x' * rank}{spell_stored(dtype)}>"


def _evaluate(body: Body, node: Node, operands: list[Any]) -> Any:
    kind, detail, _ = node
    if kind == "score":
        return Value(body, "%score", detail)
    if kind == "position":
        name = body.emit(f"arith.index_cast %{POSITIONS[detail]} : index to i32")
        return Value(body, name, torch.int32, is_natural=True)
    if kind in ("number", "setting"):
        return _parse(detail) if kind == "number" else detail
    if kind == "read":
        return _read(body, detail, operands)
    count = len(operands) - len(detail)
    keywords = dict(zip(detail, operands[count:], strict=True))
    return FUNCTIONS[kind](body.lift(operands[0]), *operands[1:count], **keywords)


def _write(body: Body, nodes: Sequence[Node], roots: Sequence[int]) -> list[Value]:
    values: dict[int | None, Any] = {None: None}
    for number in _find_live(nodes, roots):
        node = nodes[number]
        try:
            values[number] = _evaluate(body, node, [values[operand] for operand in node[2]])
        except (TypeError, ValueError, OverflowError) as error:
            raise NodeError(number, f"{node[0]}: {error}") from None
    return [body.lift(values[root]) for root in roots]


@functools.lru_cache(maxsize=1024)
def find_dtype(nodes: Nodes, number: int) -> torch.dtype:
    return _write(Body(), nodes, [number])[0].dtype


class Lookup(NamedTuple):
    """A read of a capture whose indices are positions themselves, in their order."""

    capture: int
    positions: tuple[int, ...]


def _match_lookup(nodes: Sequence[Node], number: int, *ending: int) -> Lookup | None:
    kind, detail, operands = nodes[number]
    if kind != "read" or any(nodes[index][0] != "position" for index in operands[::2]):
        return None
    positions = tuple(nodes[index][1] for index in operands[::2])
    is_ordered = positions == tuple(sorted(set(positions)))
    pairwise = tuple(position for position in positions if position >= _QUERY)
    return Lookup(detail[0], positions) if is_ordered and pairwise == ending else None


def _match_documents(nodes: Sequence[Node], number: int) -> tuple[Lookup, Lookup] | None:
    kind, _, operands = nodes[number]
    for sides in (operands, operands[::-1]) if kind == "eq" else ():
        queries, keys = _match_lookup(nodes, sides[0], _QUERY), _match_lookup(nodes, sides[1], _KEY)
        if queries and keys and 1 not in (*queries.positions, *keys.positions):
            dtypes = [nodes[side][1][1] for side in sides]
            return None if any(dtype.is_floating_point for dtype in dtypes) else (queries, keys)
    return None


def _list_conjuncts(nodes: Nodes, root: int) -> Iterator[int]:
    pending, seen = [root], set()
    while pending:
        if (number := pending.pop()) in seen:
            continue
        seen.add(number)
        kind, _, operands = nodes[number]
        if kind in ("bitwise_and", "logical_and") and all(
            find_dtype(nodes, operand) == torch.bool for operand in operands
        ):
            pending += reversed(operands)
        else:
            yield number


# By the nodes without their numbers, and by the node: the values that it has had.
@functools.lru_cache(maxsize=1024)
def _get_history(outline: Nodes) -> dict[int, set[str]]:
    return defaultdict(set)


def _find_varying(nodes: Nodes) -> Iterator[int]:
    history = _get_history(tuple(("", "", ()) if node[0] == "number" else node for node in nodes))
    for number, (kind, text, _) in enumerate(nodes):
        if kind == "number":
            if len(history[number]) <= _MOST_CONSTANTS:
                history[number].add(text)
            if len(history[number]) > _MOST_CONSTANTS:
                yield number


class Plan(NamedTuple):
    """What the op needs for a pair of functions."""

    regions: str
    # The regions' captures: first these of the trace, then tensors that hold these numbers.
    captures: tuple[int, ...]
    numbers: tuple[tuple[Number, torch.dtype], ...]
    # The captures that `score` reads.
    scoring: tuple[int, ...]
    # What the op's own clauses do better than a region: a boolean mask or a bias, and equal ids.
    mask: Lookup | None
    documents: tuple[Lookup, Lookup] | None


def _take_bias(nodes: Nodes, score: int) -> tuple[int, Lookup | None]:
    kind, _, operands = nodes[score]
    for rest, term in (operands, operands[::-1]) if kind == "add" and len(operands) == 2 else ():
        if (bias := _match_lookup(nodes, term, _QUERY, _KEY)) and nodes[term][1][
            1
        ].is_floating_point:
            return rest, bias
    return score, None


@functools.lru_cache(maxsize=1024)
def make_plan(nodes: Nodes, score: int, mask: int, takes_documents: bool) -> Plan:
    """`score` and `mask` are the results. The first node is the given score."""
    real = nodes[0][1]
    _write(Body(), nodes, [score])
    if (dtype := find_dtype(nodes, mask)) != torch.bool:
        raise NodeError(mask, f"mask_mod must return a bool, but returns a {dtype}")
    score, dense = _take_bias(nodes, score)
    conjuncts, documents = [], None
    for number in _list_conjuncts(nodes, mask):
        if not dense and (dense := _match_lookup(nodes, number, _QUERY, _KEY)):
            continue
        if not documents and (documents := _match_documents(nodes, number)) and takes_documents:
            continue
        if _write(Body(), nodes, [number])[0].number is not True:
            conjuncts.append(number)

    live = _find_live(nodes, [score, *conjuncts])
    # Their types, by their numbers in the trace.
    kept = {
        nodes[n][1][0]: (len(nodes[n][2]) // 2, nodes[n][1][1])
        for n in live
        if nodes[n][0] == "read"
    }
    places = {capture: place for place, capture in enumerate(kept)}
    written = [
        (kind, (places.get(detail[0]), *detail[1:]) if kind == "read" else detail, operands)
        for kind, detail, operands in nodes
    ]
    numbers: list[tuple[Number, torch.dtype]] = []
    for number in filter(live.__contains__, _find_varying(nodes)):
        value = _parse(nodes[number][1])
        dtype = real if isinstance(value, float) else choose_dtype(value)
        written[number] = "read", (len(kept) + len(numbers), dtype, True), ()
        numbers.append((value, dtype))

    types = [*kept.values(), *((0, dtype) for _, dtype in numbers)]
    arguments = [f"%{name}: index" for name in POSITIONS]
    arguments += [f"%capture{n}: {_spell_tensor(*type)}" for n, type in enumerate(types)]

    def spell(name: str, first: list[str], result: Value) -> str:
        block = f"^bb0({', '.join(first + arguments)}):\n{result.body.spell()}"
        return f"{name} {{\n{block}  attn.yield {result.name} : {result.type}\n}} "

    regions = ""
    if score != 0:
        result = _write(Body(), written, [score])[0].convert(real)
        regions += spell("score", [f"%score: {result.type}"], result)
    if conjuncts:
        result = functools.reduce(Value.__and__, _write(Body(), written, conjuncts))
        regions += spell("where", [], result)
    scoring = (nodes[n][1][0] for n in _find_live(nodes, [score]) if nodes[n][0] == "read")
    return Plan(regions, tuple(kept), tuple(numbers), tuple(scoring), dense, documents)
