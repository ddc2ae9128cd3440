"""The lint that keeps includes running one way."""

import sys

import pytest

from harness.tools import ROOT, attempt


@pytest.mark.quick
@pytest.mark.parametrize(
    ("file", "included", "reason"),
    [
        ("lib/Kernel/Attention/A.cpp", "Kernel/Core/Tile.h", None),
        ("lib/Kernel/Attention/A.cpp", "Kernel/Hopper/Wgmma.h", "is above"),
        ("lib/Kernel/Hopper/A.cpp", "../NVIDIA/Fma.h", "leaves its folder"),
        ("lib/Kernel/CPU/A.h", "Kernel/Pairs/Geometry.h", "must not know"),
        ("lib/Kernel/Core/A.h", "attn/Dialect/Attn/Transforms/Passes.h", "must not know"),
        ("lib/Pipeline/A.cpp", "Kernel/Core/Tile.h", "private to Kernel"),
        ("lib/Pipeline/A.cpp", "attn/runtime.h", "only abi.h"),
        ("lib/Kernel/New/A.cpp", "A.h", "has no place"),
        ("include/attn/Support/A.h", "attn/Dialect/Attn/IR/Attn.h", "is above"),
        ("runtime/lib/Layout/A.cpp", "Execution/Context.h", "is above"),
    ],
)
def test_an_include(file, included, reason, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{included}"\n')
    done = attempt(sys.executable, ROOT / "scripts/check_layers.py", tmp_path)
    assert done.returncode == (reason is not None)
    assert (reason or "") in done.stderr
