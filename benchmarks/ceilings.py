"""What the machine can do at best. These calls take turns with the contenders."""

import ctypes
import os
import subprocess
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


def prepare_fma_peak(threads: int, folder: Path) -> Ceiling:
    source, path = Path(__file__).with_name("fma_peak.c"), folder / "libfma_peak.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    try:
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", path], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchmarkError(f"the FMA peak needs a C compiler; set CC ({error})") from error
    library = ctypes.CDLL(str(path))
    library.run.argtypes, library.run.restype = (ctypes.c_long, ctypes.c_float), ctypes.c_float
    pool = ThreadPoolExecutor(threads)

    def call() -> object:
        # ctypes releases the interpreter's lock.
        return list(pool.map(library.run, [FMA_STEPS] * threads, [1e-7] * threads))

    call()
    return Ceiling(FMA_PEAK, threads * FMA_STEPS * library.flops_per_step(), call)
