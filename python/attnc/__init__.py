"""A compiler for distributed attention. See `attnc.compile`, and `attnc.torch` for PyTorch."""

import importlib
from types import ModuleType

from . import cache
from ._context import Gpu, Statistics, gpus
from ._errors import CompileError, Error
from ._function import Function
from ._library import TensorType
from ._program import Program, compile, load
from ._split import SplitArray
from .exported import ExportedProgram, from_jax, from_torch

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "Error",
    "ExportedProgram",
    "Function",
    "Gpu",
    "Program",
    "SplitArray",
    "Statistics",
    "TensorType",
    "cache",
    "compile",
    "from_jax",
    "from_torch",
    "gpus",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    # These take seconds to import, and need packages that are optional.
    if name in ("diffusers", "flash_attn", "jax", "torch", "transformers"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
