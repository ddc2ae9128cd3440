"""PyTorch's compiled FlexAttention, the peer of the variants."""

import functools
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch._dynamo.config
import torch._functorch.config
import torch._inductor.config
from torch.nn.attention.flex_attention import AuxRequest, BlockMask, flex_attention

from .cases import Case
from .contenders import Attend, Refusal, bind_peer
from .problem import Tensors, make_inputs
from .variants import Bias

BLOCK = 128
MASK_ROWS_AT_ONCE = 8 * BLOCK
# Each has a CUDA context and a case's tensors, about 1.5 GiB of the GPU's memory.
MAX_WORKERS = 14


def attend_with_sinks(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    score_mod: Callable[..., torch.Tensor],
    block_mask: BlockMask | None,
    sinks: torch.Tensor | None,
) -> Any:
    attend: Any = partial(flex_attention, q, k, v, score_mod, block_mask, enable_gqa=True)
    if sinks is None:
        return attend()
    out, statistics = attend(return_aux=AuxRequest(lse=True))
    return (out * (statistics.lse - sinks[:, None]).sigmoid()[..., None]).to(out.dtype)


@functools.cache
def get_compiled() -> Callable[..., Any]:
    # Each case is a recompilation. Past the limit, `fullgraph` raises instead of running eagerly.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    # The timed backward pass runs again and again on what one forward pass saved.
    torch._functorch.config.donated_buffer = False
    # Inductor would start a pool of its own in each worker.
    torch._inductor.config.compile_threads = 1
    return torch.compile(attend_with_sinks, dynamic=False, fullgraph=True)


def list_blocks(chosen: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns how many blocks each row has, and their columns ahead of the others."""
    return chosen.sum(-1).int(), chosen.int().argsort(dim=-1, descending=True, stable=True).int()


def make_block_mask(case: Case, inputs: Tensors) -> BlockMask:
    """Like create_block_mask, which holds all pairs at once and so takes gigabytes."""
    variant, device = case.variant, inputs["q"].device
    operands = {name: inputs[name] for name in variant.operands}

    def mask_mod(
        b: torch.Tensor, h: torch.Tensor, i: torch.Tensor, j: torch.Tensor
    ) -> torch.Tensor:
        allowed: torch.Tensor = variant.allows(operands, b, h, i, j)
        return allowed

    positions = torch.arange(case.keys, device=device)
    batches = torch.arange(case.batch, device=device)[:, None, None, None]
    # In every variant, all heads have the same empty and the same full blocks.
    head = positions[0]

    def count_allowed(rows: torch.Tensor) -> torch.Tensor:
        allowed = mask_mod(batches, head, rows[:, None], positions)
        allowed = allowed.expand(*allowed.shape[:-2], len(rows), case.keys)
        padded = torch.nn.functional.pad(allowed, (0, -case.keys % BLOCK, 0, -len(rows) % BLOCK))
        height, width = (size // BLOCK for size in padded.shape[-2:])
        return padded.view(-1, 1, height, BLOCK, width, BLOCK).sum((3, 5))

    bands = torch.split(positions[: case.queries], MASK_ROWS_AT_ONCE)
    counts = torch.cat(list(map(count_allowed, bands)), 2)
    full = counts == BLOCK**2
    blocks = *list_blocks((counts > 0) & ~full), *list_blocks(full)
    block_mask: BlockMask = BlockMask.from_kv_blocks(
        *blocks, BLOCK, mask_mod, seq_lengths=(case.queries, case.keys)
    )
    return block_mask


def use_flex(case: Case, inputs: Tensors) -> Attend:
    variant = case.variant
    if variant.attributes.dropout:
        raise Refusal("FlexAttention has no dropout")
    block_mask = None if isinstance(variant, Bias) else make_block_mask(case, inputs)
    operands = {name: inputs[name] for name in variant.operands}

    def score_mod(
        score: torch.Tensor, b: torch.Tensor, h: torch.Tensor, i: torch.Tensor, j: torch.Tensor
    ) -> torch.Tensor:
        modified: torch.Tensor = variant.modify(operands, score, h, i, j)
        return modified

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        if not q.is_cpu:
            # One compilation then serves both passes. The forward kernel is the same either way.
            q, k, v = q.requires_grad_(), k.requires_grad_(), v.requires_grad_()
        elif case.direction == "backward":
            raise Refusal("FlexAttention has no backward pass on the CPU")
        out: torch.Tensor = get_compiled()(q, k, v, score_mod, block_mask, operands.get("sinks"))
        return out

    return attend


def rehearse(case: Case, device: torch.device) -> bool:
    """Returns whether it ran. If not, the case itself will try again, and report why."""
    try:
        inputs = make_inputs(case, device)
        bind_peer(use_flex, case, inputs)()
    except (RuntimeError, AssertionError, Refusal):
        return False
    return True


def precompile(cases: Sequence[Case], device: torch.device, configure: Callable[[], None]) -> None:
    """Other processes fill Inductor's cache on disk, and this one loads what they have finished.

    They call `configure` first, since PyTorch's settings are part of the cache's keys.
    """
    if device.type == "cpu":
        distinct = {case for case in cases if case.direction == "forward"}
    else:
        distinct = {replace(case, direction="backward", eager=False) for case in cases}
    if not distinct:
        return
    start = time.perf_counter()
    workers = min(len(distinct), len(os.sched_getaffinity(0)), MAX_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), configure) as pool:
        # The widest heads take longest.
        ordered = sorted(distinct, key=lambda case: (-case.head_size, str(case)))
        jobs = {pool.submit(rehearse, case, device): case for case in ordered}
        compiled = sum(
            job.exception() is None and job.result() and rehearse(jobs[job], device)
            for job in as_completed(jobs)
        )
    seconds = time.perf_counter() - start
    print(f"Compiled {compiled} of {len(jobs)} graphs for Flex in {seconds:.0f} s", flush=True)
