"""The device that a run uses, and the facts that let somebody repeat it."""

import contextlib
import importlib.metadata
import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import torch
import torch.utils.deterministic

from . import BenchmarkError
from .compiler import Compiler


def configure_pytorch(threads: int | None = None, deterministic: bool = False) -> None:
    torch.set_num_threads(threads or torch.get_num_threads())
    # Autograd's own thread for a GPU would reach cuBLAS without a CUDA context.
    torch.autograd.set_multithreading_enabled(False)
    if deterministic:
        # Without this, that mode refuses the reference's matrix products.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        # It would also fill each of PyTorch's results before its kernel does.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def choose_device(target: str) -> torch.device:
    if target.startswith("cpu"):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise BenchmarkError(f"target '{target}' needs a GPU, and PyTorch finds none")
    return torch.device("cuda", 0)


def ask(*command: str) -> str:
    """Returns the first line that a program prints."""
    try:
        done = subprocess.run(
            command, cwd=Path(__file__).parent, capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return done.stdout.partition("\n")[0]


def find_commit(build: Path) -> str:
    """A pack names its commit. Any other build is taken to be of this checkout."""
    packed = build / "commit"
    if packed.exists():
        return packed.read_text().strip()
    return ask("git", "describe", "--always", "--dirty")


def describe_cpu() -> dict[str, str]:
    text = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", text, re.MULTILINE)
    units = {"amx_bf16", "avx512_bf16", "bf16"} & set(text.split())
    threads = torch.get_num_threads()
    name = model[1] if model else platform.machine()
    return {
        "device": f"{name}, {threads} thread{'s' * (threads > 1)}",
        "PyTorch's vectors": torch.backends.cpu.get_cpu_capability(),
        "bf16 units": ", ".join(sorted(units)) or "none",
    }


def describe_gpu(device: torch.device) -> dict[str, str]:
    query = "--query-gpu=driver_version,power.limit,clocks.max.sm"
    described = {
        "device": torch.cuda.get_device_name(device),
        "capability": "{}.{}".format(*torch.cuda.get_device_capability(device)),
        "driver, power limit, top clock": ask("nvidia-smi", query, "--format=csv,noheader"),
        "CUDA": str(torch.version.cuda),
    }
    # It raises if the wrong cuDNN is loaded, which need not stop the other contenders.
    with contextlib.suppress(RuntimeError):
        described["cuDNN"] = str(torch.backends.cudnn.version())  # type: ignore[no-untyped-call]
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        described["FlashAttention-3"] = importlib.metadata.version("flash_attn_3")
    return described


def describe(compiler: Compiler, device: torch.device) -> dict[str, str]:
    return (describe_cpu() if device.type == "cpu" else describe_gpu(device)) | {
        "commit": find_commit(compiler.build),
        "target": compiler.target,
        "PyTorch": str(torch.__version__),
        "Python": platform.python_version(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }
