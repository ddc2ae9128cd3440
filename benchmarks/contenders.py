"""Those who compute a problem: attnc and its peers."""

import importlib
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

import attnc.torch

from . import BenchmarkError
from .binding import Program
from .cases import GRADIENTS, Case
from .compiler import list_extents
from .problem import Problem, Tensors, WrongResult
from .results import CUDNN, EFFICIENT, FA3, FLASH, PYTORCH, Absence

Run = Callable[[], Tensors]
# Attention of Q, K and V, which autograd can differentiate.
Attend = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
# Takes a case and its tensors. What it does itself is not timed.
Peer = Callable[[Case, Tensors], Attend]

# A peer only has to show that it computes the same function.
PEER_SLACK = 8
BACKENDS = {
    PYTORCH: SDPBackend.FLASH_ATTENTION,
    FLASH: SDPBackend.FLASH_ATTENTION,
    CUDNN: SDPBackend.CUDNN_ATTENTION,
    EFFICIENT: SDPBackend.EFFICIENT_ATTENTION,
}


class Refusal(BenchmarkError):
    pass


def note_absence(error: BenchmarkError) -> Absence:
    kinds: dict[type, str] = {Refusal: "refused", WrongResult: "wrong"}
    return Absence(kinds.get(type(error), "failed"), str(error))


def prepare_attnc(program: Program, problem: Problem) -> Run:
    """Raises WrongResult, rather than return something that should not be timed."""
    case = problem.case
    results = {name: problem.allocate(name) for name in case.results}
    arguments = [problem.tensors[name] for name in case.arguments]
    call = program.bind(list_extents(case), arguments, list(results.values()))

    def run() -> Tensors:
        call()
        return results

    # The second call finds the workspace as the first left it, like those that are timed.
    for _ in range(2):
        for result in results.values():
            result.fill_(torch.nan)
        problem.check(run())
    return run


def list_arguments(case: Case, inputs: Tensors) -> dict[str, Any]:
    """For PyTorch's function."""
    attributes = case.variant.attributes
    arguments = {"enable_gqa": case.group > 1, "dropout_p": attributes.dropout}
    if attributes.bottom_right:
        return arguments | {"attn_mask": causal_lower_right(case.queries, case.keys)}
    mask = inputs.get("allow", inputs.get("bias"))
    return arguments | {"attn_mask": mask, "is_causal": attributes.causal}


def use_package(case: Case, inputs: Tensors) -> Attend:
    attributes = case.variant.attributes
    return partial(
        attnc.torch.scaled_dot_product_attention,
        **list_arguments(case, inputs),
        window=(attributes.window[0], 0) if attributes.window else None,
        documents=inputs.get("query_ids"),
        sinks=inputs.get("sinks"),
    )


def use_pytorch(backend: SDPBackend, case: Case, inputs: Tensors) -> Attend:
    if not (case.is_plain or case.has_tensor_mask):
        raise Refusal(f"has no variant '{case.variant.name}'")
    arguments = list_arguments(case, inputs)
    repeats = backend == SDPBackend.EFFICIENT_ATTENTION and arguments.pop("enable_gqa")

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        if repeats:
            k, v = (each.repeat_interleave(case.group, 1) for each in (k, v))
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, **arguments)

    return attend


def use_fa3(
    function: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]], case: Case, inputs: Tensors
) -> Attend:
    if not case.is_plain:
        raise Refusal(f"has no variant '{case.variant.name}'")

    def attend(*operands: torch.Tensor) -> torch.Tensor:
        out = function(
            *(tensor.transpose(1, 2) for tensor in operands),
            causal=case.variant.attributes.causal,
            deterministic=case.deterministic,
            # With 0 it chooses how to split the keys.
            num_splits=0 if case.queries < case.keys else 1,
        )
        # Early releases also return lse.
        return (out[0] if isinstance(out, tuple) else out).transpose(1, 2)

    return attend


def find_peers(device: torch.device) -> dict[str, Peer]:
    names = (PYTORCH,) if device.type == "cpu" else (CUDNN, FLASH, EFFICIENT)
    peers: dict[str, Peer] = {name: partial(use_pytorch, BACKENDS[name]) for name in names}
    if device.type == "cpu":
        return peers
    try:
        module = importlib.import_module("flash_attn_interface")
    except ImportError:
        return peers
    return peers | {FA3: partial(use_fa3, module.flash_attn_func)}


def select_backend(name: str) -> AbstractContextManager[object]:
    """This takes longer than a small call, and so surrounds a contender's whole turn."""
    return sdpa_kernel(BACKENDS[name]) if name in BACKENDS else nullcontext()


def bind_peer(peer: Peer, case: Case, inputs: Tensors) -> Run:
    attend = peer(case, inputs)
    q, k, v = (inputs[name].detach() for name in "qkv")
    if case.direction == "forward":
        return lambda: {"out": attend(q, k, v)}
    leaves = [tensor.requires_grad_() for tensor in (q, k, v)]
    out, dout = attend(q, k, v), inputs["dout"]
    return lambda: dict(
        zip(GRADIENTS, torch.autograd.grad(out, leaves, dout, retain_graph=True), strict=True)
    )


def explain(error: Exception, warned: list[warnings.WarningMessage]) -> str:
    """PyTorch gives its reasons as warnings, among others about the back ends that are off."""
    messages = (str(each.message) for each in warned if each.category is UserWarning)
    reasons = [each.partition(" (Triggered internally")[0] for each in messages]
    reasons = [each for each in reasons if not re.search("not used because|runtime disabled", each)]
    return " ".join([str(error).partition("\n")[0], *reasons])


def prepare_peer(peer: Peer, problem: Problem, slack: float = PEER_SLACK) -> Run:
    """Raises Refusal or WrongResult."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            run = bind_peer(peer, problem.case, problem.tensors)
            results = run()
        except (RuntimeError, AssertionError) as error:
            raise Refusal(explain(error, warned)) from error
    problem.check(results, slack)
    return run
