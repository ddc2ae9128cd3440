"""Those who compute a problem: attnc and its peers."""

import importlib
import re
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import BenchmarkError
from .binding import Program
from .cases import GRADIENTS, Case
from .compiler import list_extents
from .problem import Problem, Tensors, WrongResult
from .results import CUDNN, FA3, FLASH, PYTORCH, Absence
from .variants import CAUSAL, FULL

Run = Callable[[], Tensors]
# Attention from a case, Q, K and V, which autograd can differentiate.
Peer = Callable[[Case, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]

# A peer only has to show that it computes the same function.
PEER_SLACK = 8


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


def is_causal(case: Case) -> bool:
    if case.variant not in (FULL, CAUSAL):
        raise Refusal(f"has no variant '{case.variant.name}'")
    return case.variant == CAUSAL


def attend_with_pytorch(
    backend: SDPBackend, case: Case, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor
) -> torch.Tensor:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=is_causal(case), enable_gqa=case.group > 1
        )


def attend_with_fa3(
    function: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]],
    case: Case,
    *inputs: torch.Tensor,
) -> torch.Tensor:
    out = function(
        *(tensor.transpose(1, 2) for tensor in inputs),
        causal=is_causal(case),
        deterministic=case.deterministic,
        # With 0 it chooses how to split the keys.
        num_splits=0 if case.suite == "decoding" else 1,
    )
    # Early releases also return lse.
    return (out[0] if isinstance(out, tuple) else out).transpose(1, 2)


def find_peers(device: torch.device) -> dict[str, Peer]:
    flash = partial(attend_with_pytorch, SDPBackend.FLASH_ATTENTION)
    if device.type == "cpu":
        return {PYTORCH: flash}
    peers: dict[str, Peer] = {
        CUDNN: partial(attend_with_pytorch, SDPBackend.CUDNN_ATTENTION),
        FLASH: flash,
    }
    try:
        module = importlib.import_module("flash_attn_interface")
    except ImportError:
        return peers
    return peers | {FA3: partial(attend_with_fa3, module.flash_attn_func)}


def bind_peer(peer: Peer, case: Case, inputs: Tensors) -> Run:
    q, k, v = (inputs[name].detach() for name in "qkv")
    if case.direction == "forward":
        return lambda: {"out": peer(case, q, k, v)}
    leaves = [tensor.requires_grad_() for tensor in (q, k, v)]
    out, dout = peer(case, q, k, v), inputs["dout"]
    return lambda: dict(
        zip(GRADIENTS, torch.autograd.grad(out, leaves, dout, retain_graph=True), strict=True)
    )


def explain(error: Exception, warned: list[warnings.WarningMessage]) -> str:
    """PyTorch gives its reasons as warnings, among others about the back ends that are off."""
    messages = (str(each.message) for each in warned if each.category is UserWarning)
    reasons = [each.partition(" (Triggered internally")[0] for each in messages]
    reasons = [each for each in reasons if not re.search("not used because|runtime disabled", each)]
    return " ".join([str(error).partition("\n")[0], *reasons])


def prepare_peer(peer: Peer, problem: Problem) -> Run:
    """Raises Refusal or WrongResult."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            run = bind_peer(peer, problem.case, problem.tensors)
            results = run()
        except (RuntimeError, AssertionError) as error:
            raise Refusal(explain(error, warned)) from error
    problem.check(results, PEER_SLACK)
    return run
