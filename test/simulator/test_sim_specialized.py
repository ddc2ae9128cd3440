"""A warp-specialised pipeline through LLVM: no false alarm, and each omission is found."""

import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sim_cuda import TensorMap, run_kernel
from sim_harness import CLANG, Run, simulate


@cache
def compile_pipeline(consumers: int, omitted: str) -> str:
    source = Path(__file__).with_name("sim_specialized.cu")
    flags = "-std=c++20 -O2 -S -o - -nocudainc -nocudalib --cuda-device-only"
    target = "--cuda-gpu-arch=sm_90a --cuda-feature=+ptx86 --cuda-path=none"
    macros = f"-DCONSUMERS={consumers} -DOMIT={omitted}"
    command = [CLANG, *f"{flags} {target} {macros}".split(), str(source)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_pipeline(consumers: int, omitted: str, seed: int) -> tuple[Run, np.ndarray]:
    tiles, steps = 5, 5
    queries, keys = 64 * consumers * tiles - 9, 64 * steps - 20
    # Small whole numbers make every sum exact.
    random = np.random.default_rng(0)
    q, k, v = (random.integers(-1, 2, (rows, 64)) for rows in (queries, keys, keys))
    maps = [TensorMap(x.astype(np.float16), (64, 64), swizzle=3) for x in (q, k, v, 0 * q)]
    run = simulate(
        run_kernel,
        compile_pipeline(consumers, omitted),
        "test",
        [*maps, np.int32(tiles), np.int32(steps)],
        grid=(2,),
        threads=128 * (consumers + 1),
        shared=64 * 1024,
        options=["--arch=sm_90", f"--seed={seed}"],
    )
    return run, q @ k.T @ v


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("consumers", [2, 3])
def test_pipeline(consumers: int, seed: int) -> None:
    run, expected = run_pipeline(consumers, "Nothing", seed)
    np.testing.assert_array_equal(run.result[3], expected)
    assert run.kernels["test"]["bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("omitted", "message"),
    [
        ("InitBarrier", "no mbarrier is initialised|missing barrier"),
        ("StageWait", "too many arrivals"),
        ("ValueWait", "missing mbarrier wait: reads shared byte"),
        ("ScoreWait", "missing wgmma wait: reads an accumulator register"),
        ("ProductWait", "missing wgmma wait: writes an A register"),
        ("ProxyFence", r"missing fence\.proxy\.async: reads shared byte"),
        ("StagingBarrier", "missing barrier"),
        ("StoreWait", "missing bulk wait: writes shared byte"),
        ("FirstTurn", "deadlock; warp 0 waits on line .* mbarrier .* warp 4 waits at barrier 1 "),
    ],
)
def test_omission(omitted: str, message: str) -> None:
    assert re.search(message, run_pipeline(2, omitted, seed=0)[0].error)
