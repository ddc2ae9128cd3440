"""Shards, compiles and runs Llama 3 8B's attention, and checks it against plain attention."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike, NDArray

PROGRAM = Path(__file__).resolve().with_name("attention.mlir")
HEADS, KV_HEADS, LENGTH, HEAD_SIZE = 32, 8, 1024, 128

Array = NDArray[np.float64]


def rounded(values: Array, dtype: DTypeLike) -> Array:
    return values.astype(dtype).astype(np.float64)


def plain_attention(q: Array, k: Array, v: Array, dtype: DTypeLike) -> Array:
    """Causal attention, head by head, with the probabilities and the result stored as `dtype`."""
    out = np.empty_like(q)
    causal = np.tri(LENGTH, dtype=bool)
    for head in range(HEADS):
        kv_head = head // (HEADS // KV_HEADS)
        scores = np.where(causal, q[0, head] @ k[0, kv_head].T / np.sqrt(HEAD_SIZE), -np.inf)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities = weights / weights.sum(axis=1, keepdims=True)
        out[0, head] = rounded(probabilities, dtype) @ v[0, kv_head]
    return rounded(out, dtype)


def announce(title: str) -> None:
    print(f"\n== {title}\n", flush=True)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if subprocess.call(shlex.split(command)) != 0:
        sys.exit("error: the command above failed")


def execute(runner: str, exact: Array, plain_error: float) -> None:
    files = "--input=q.npy --input=k.npy --input=v.npy --output=out.npy --stats=stats.json"
    run(f"{runner} libllama3.so {files}")
    error = np.abs(np.load("out.npy") - exact).max()
    print(f"Largest error against float64: {error:.2e} (plain bf16 attention: {plain_error:.2e})")
    if not error <= 2 * plain_error:
        sys.exit("error: that is more than twice the error of plain attention")
    ranks = json.loads(Path("stats.json").read_text())["ranks"]
    print("Bytes that each rank received:", *(f"{rank['bytes_received']:,}" for rank in ranks))


def demonstrate() -> None:
    announce("Llama 3 8B's attention on four ranks, compiled for A10s, H100s and this CPU")
    run(f"attn-compile {PROGRAM.name} --target=sm_86,sm_90,cpu -o libllama3.so")

    random = np.random.default_rng(0)
    q, k, v = (
        rounded(random.standard_normal((1, heads, LENGTH, HEAD_SIZE)), bfloat16)
        for heads in (HEADS, KV_HEADS, KV_HEADS)
    )
    for name, values in {"q": q, "k": k, "v": v}.items():
        np.save(name, values)
    exact = plain_attention(q, k, v, np.float64)
    plain_error = np.abs(plain_attention(q, k, v, bfloat16) - exact).max()

    execute("attn-run", exact, plain_error)
    announce("The same library on four simulated sm_86 GPUs")
    execute("attn-gpu-sim --arch=sm_86 --devices=4 -- attn-run", exact, plain_error)
    announce("Next")
    print(f"The program is {PROGRAM}, in which only Q is annotated.")
    print("`attn-compile FILE --explain` shows what was inferred, and docs/tutorial.md goes on.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder with the tools, such as build/bin")
    os.environ["PATH"] = f"{parser.parse_args().tools.resolve()}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(PROGRAM, folder)
        demonstrate()


if __name__ == "__main__":
    main()
