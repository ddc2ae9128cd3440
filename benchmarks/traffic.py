"""The `traffic` command: the bytes that a rank receives in Llama 3 70B's attention."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler import Compiler
from .tables import format_table

HEADS, KV_HEADS, HEAD_SIZE = 64, 8, 128
# One position of one head, in K and in V, in bf16.
ROW_BYTES = 2 * HEAD_SIZE * 2
RANKS = (8, 64)
TOKENS = 131072


@dataclass(frozen=True)
class Scenario:
    name: str
    causal: bool = False
    # How many keys a query sees at most, its own included.
    window: int | None = None
    # The segment and the rate of each dilated branch.
    branches: tuple[tuple[int, int], ...] = ()
    zigzag: bool = False
    # Every rank has the one query.
    decoding: bool = False

    @property
    def mask(self) -> str:
        conditions = ["causal"] * self.causal
        if self.window:
            conditions.append(f"window = [{self.window - 1}, 0]")
        if self.branches:
            conditions.append(f"dilated = {json.dumps(self.branches)}")
        return ", ".join(conditions)


SCENARIOS = (
    Scenario("full"),
    Scenario("causal", causal=True, zigzag=True),
    Scenario("4k window", causal=True, window=4096),
    Scenario("dilated", causal=True, branches=((4096, 1), (32768, 16), (131072, 64))),
    Scenario("decoding", decoding=True),
)


def write_program(scenario: Scenario, tokens: int, ranks: int, strategy: str) -> str:
    def shard(rows: str) -> str:
        return f"{{attn.sharding = #attn.sharding<@mesh, [{{}}, {{}}, {rows}, {{}}]>}}"

    keys = shard("{cp} zigzag" if scenario.zigzag else "{cp}")
    queries, query_count = (shard("{}"), 1) if scenario.decoding else (keys, tokens)
    attributes = [f"strategy = #attn.strategy<{strategy}>"]
    if scenario.mask:
        attributes.append(f"mask = #attn.mask<{scenario.mask}>")
    return f"""
attn.mesh @mesh <cp = {ranks}>
!q = tensor<1x{HEADS}x{query_count}x{HEAD_SIZE}xbf16>
!kv = tensor<1x{KV_HEADS}x{tokens}x{HEAD_SIZE}xbf16>
func.func @main(%q: !q {queries}, %k: !kv {keys}, %v: !kv {keys}) -> (!q {queries}) {{
  %out, %lse = attn.sdpa %q, %k, %v {{{", ".join(attributes)}}}
      : (!q, !kv, !kv) -> (!q, tensor<1x{HEADS}x{query_count}xf32>)
  return %out : !q
}}
"""


def list_owners(scenario: Scenario, tokens: int, ranks: int) -> NDArray[np.int64]:
    """The rank that stores each position."""
    chunks = 2 * ranks if scenario.zigzag else ranks
    chunk = np.arange(tokens) // -(-tokens // chunks)
    return np.minimum(chunk, 2 * ranks - 1 - chunk)


def count_needed_rows(scenario: Scenario, is_own: NDArray[np.bool_]) -> int:
    """The rows of other ranks that a rank's queries see, summed over the K/V heads."""
    tokens = len(is_own)
    if scenario.decoding:
        return KV_HEADS * int((~is_own).sum())
    is_seen = np.zeros((KV_HEADS, tokens), dtype=bool)
    for segment, rate in scenario.branches or ((tokens, 1),):
        offsets = np.arange(tokens) % segment % rate
        for offset in range(min(rate, HEADS)):
            rows = np.flatnonzero(offsets == offset)
            queries = rows[is_own[rows]]
            start = queries - queries % segment
            begin = np.maximum(start, queries + 1 - (scenario.window or tokens))
            end = queries + 1 if scenario.causal else start + segment
            # A row is seen if more of the queries' ranges have begun there than have ended.
            seen = rows[np.searchsorted(begin, rows, "right") > np.searchsorted(end, rows, "right")]
            readers = np.unique(np.arange(offset, HEADS, rate) // (HEADS // KV_HEADS))
            is_seen[np.ix_(readers, seen)] = True
    return int((is_seen & ~is_own).sum())


@dataclass(frozen=True)
class Traffic:
    """Each figure is the highest among the ranks."""

    scenario: Scenario
    ranks: int
    strategy: str
    chosen_bytes: int
    ring_bytes: int
    needed_bytes: int
    gathered_bytes: int
    chosen_seconds: float
    gathered_seconds: float


def measure(compiler: Compiler, scenario: Scenario, tokens: int, ranks: int) -> Traffic:
    ops = {}
    for strategy in ("auto", "ring", "all_gather"):
        report = compiler.explain(write_program(scenario, tokens, ranks, strategy))
        (ops[strategy],) = report["functions"][0]["ops"]

    def find_highest(strategy: str, field: str) -> Any:
        return max(rank[field] for rank in ops[strategy]["ranks"])

    owners = list_owners(scenario, tokens, ranks)
    parts = [owners == rank for rank in range(ranks)]
    return Traffic(
        scenario,
        ranks,
        ops["auto"]["strategy"]["cp"],
        find_highest("auto", "bytes_received"),
        find_highest("ring", "bytes_received"),
        ROW_BYTES * max(count_needed_rows(scenario, part) for part in parts),
        ROW_BYTES * KV_HEADS * max(int((~part).sum()) for part in parts),
        find_highest("auto", "modelled_seconds"),
        find_highest("all_gather", "modelled_seconds"),
    )


def format_traffic(results: Sequence[Traffic]) -> str:
    def format_row(each: Traffic) -> list[str]:
        sizes = (each.chosen_bytes, each.ring_bytes, each.needed_bytes, each.gathered_bytes)
        return [
            each.scenario.name,
            str(each.ranks),
            each.strategy,
            *(f"{size / 2**20:.2f}" for size in sizes),
            f"{each.gathered_bytes / each.chosen_bytes:.1f}x",
            f"{1e3 * each.chosen_seconds:.3f}",
            f"{1e3 * each.gathered_seconds:.3f}",
        ]

    header = ["Case", "Ranks", "auto chooses", "auto", "ring", "Rows needed", "All-gather"]
    header += ["All-gather / auto", "auto, modelled ms", "all_gather, modelled ms"]
    return format_table(header, list(map(format_row, results)), left=3)


def run(compiler: Compiler) -> None:
    results = [measure(compiler, each, TOKENS, ranks) for ranks in RANKS for each in SCENARIOS]
    print(f"MiB that the busiest rank receives in a forward pass over {TOKENS:,} tokens.")
    print("Times are modelled, and not measured.\n")
    print(format_traffic(results))
