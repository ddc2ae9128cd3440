"""The runtime declares the part of cuBLAS that it calls. Here it meets NVIDIA's header."""

import re
from importlib import metadata
from pathlib import Path

from harness.tools import ROOT, attempt, read_setting

DECLARATIONS = (ROOT / "runtime/lib/Device/Cuda/CublasApi.h").read_text()
CONSTANTS = {
    "allocationFailed": "CUBLAS_STATUS_ALLOC_FAILED",
    "typeF16": "CUDA_R_16F",
    "typeBF16": "CUDA_R_16BF",
    "typeF32": "CUDA_R_32F",
    "typeF64": "CUDA_R_64F",
    "computeF32": "CUBLAS_COMPUTE_32F",
    "computeF64": "CUBLAS_COMPUTE_64F",
    "defaultAlgorithm": "CUBLAS_GEMM_DEFAULT",
    "exactReduction": "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION",
}
PROLOGUE = """
#include <cublas_v2.h>
#include <cuda.h>
#include <type_traits>

// We pass an enumeration as an int.
template <class T>
using Plain = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
template <class Result, class... Parameters>
auto toPlain(Result (*)(Parameters...)) -> Plain<Result> (*)(Plain<Parameters>...);

static_assert(CUBLAS_STATUS_SUCCESS == 0 && CUBLAS_OP_N == false && CUBLAS_OP_T == true);
"""


def compare(declarations):
    # The names in our header are those of the library, so ours get a prefix.
    text = re.sub(r"\b(cublas[A-Z]\w+)\(", r"our_\1(", declarations)
    for name in re.findall(r"our_(\w+)", text):
        # One function is overloaded for C++, so the C one is picked by its enumeration.
        theirs = f"&{name}"
        if name == "cublasGemmStridedBatchedEx":
            types = [f"P{place}" for place in range(21)]
            text += f"""template <class {", class ".join(types)}, class Last> auto pick(
                cublasStatus_t (*f)({", ".join(types)}, cublasComputeType_t, Last))
                {{ return f; }}"""
            theirs = f"pick({theirs})"
        text += (
            f"static_assert(std::is_same_v<decltype(&our_{name}), decltype(toPlain({theirs}))>);"
        )
    for name in re.findall(r"(\w+) = -?\d", declarations):
        text += f"static_assert(attn::cublas::{name} == {CONSTANTS[name]});"
    # PyTorch brings cuBLAS with its header.
    (header,) = (each for each in metadata.files("nvidia-cublas") if each.name == "cublas_v2.h")
    folders = Path(header.locate()).parent, read_setting("ATTN_CUDA_INCLUDE_DIR")
    options = "-std=c++20", "-fsyntax-only", "-xc++", *(f"-I{each}" for each in folders), "-"
    return attempt(read_setting("CMAKE_CXX_COMPILER"), *options, input=PROLOGUE + text)


def test_the_declarations_are_those_of_the_header():
    done = compare(DECLARATIONS)
    assert done.returncode == 0, done.stderr


def test_a_wrong_type_or_value_would_show():
    wrong = DECLARATIONS.replace("long long strideB", "int strideB").replace("= 14", "= 15")
    assert compare(wrong).stderr.count("static assertion failed") == 2
