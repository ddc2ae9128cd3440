"""What the machine can do at best. These calls take turns with the contenders."""

import ctypes
import functools
import operator
import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from . import BenchmarkError
from .results import COPY, FMA_PEAK
from .timing import FLUSH_BYTES, Call

# About 30 ms, beside which starting the threads is nothing.
FMA_STEPS = 8_000_000


@dataclass(frozen=True)
class Ceiling:
    name: str
    # In the unit of the cases' work: FLOPs or bytes.
    work: float
    call: Call


def prepare_copy(device: torch.device) -> Ceiling:
    """Counts the bytes read and those written."""
    source = torch.rand(FLUSH_BYTES // 4, device=device)
    target = source.clone()
    return Ceiling(COPY, 2 * source.nbytes, lambda: target.copy_(source))


@functools.cache
def load_loops(folder: Path) -> ctypes.CDLL:
    source, path = Path(__file__).with_name("peaks.c"), folder / "libpeaks.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    try:
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", path], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchmarkError(f"the FMA peak needs a C compiler; set CC ({error})") from error
    library = ctypes.CDLL(str(path))
    library.multiply.argtypes = ctypes.c_long, ctypes.c_float, ctypes.c_int
    library.read_all.argtypes = ctypes.c_void_p, ctypes.c_long
    return library


def on_threads(calls: Sequence[Call]) -> Call:
    """ctypes releases the interpreter's lock."""
    pool = ThreadPoolExecutor(len(calls))

    def call() -> object:
        return list(pool.map(operator.call, calls))

    call()
    return call


def prepare_fma_peak(threads: int, folder: Path, pairs: bool = False) -> Ceiling:
    loops = load_loops(folder)
    call = on_threads([functools.partial(loops.multiply, FMA_STEPS, 1e-7, pairs)] * threads)
    return Ceiling(FMA_PEAK, threads * FMA_STEPS * loops.flops_per_step(pairs), call)


def prepare_peaks(threads: int, folder: Path) -> dict[str, Ceiling]:
    """By element type, of the instructions that attnc uses for it."""
    plain = prepare_fma_peak(threads, folder)
    is_amd = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return {"f32": plain, "f16": plain, "bf16": prepare_fma_peak(threads, folder, is_amd)}


def prepare_reading(threads: int, folder: Path) -> Ceiling:
    read_all = load_loops(folder).read_all

    def read(part: torch.Tensor) -> object:
        return read_all(part.data_ptr(), part.nbytes)

    parts = [torch.rand(FLUSH_BYTES // 4 // threads) for _ in range(threads)]
    calls = [functools.partial(read, part) for part in parts]
    return Ceiling("reading", FLUSH_BYTES, on_threads(calls))
