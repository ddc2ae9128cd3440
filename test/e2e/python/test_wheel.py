"""The package, installed in a new environment outside the checkout."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest

from harness.manual import follow_tutorial, read_python
from harness.tools import BUILD, ROOT, attempt, succeed

PIP = (sys.executable, "-m", "pip")
PREBUILT = ("--no-build-isolation", f"--config-settings=cmake.define.ATTN_PREBUILT={BUILD}")
# Needs ptxas and libdevice for the GPU.
BEYOND_THE_README = '''
import attnc, numpy as np
x = np.eye(3, dtype=np.float32)
assert np.allclose(np.sin(x), attnc.compile("""
!t = tensor<3x3xf32>
func.func @main(%x: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %square = linalg.matmul ins(%x, %x : !t, !t) outs(%zero : !t) -> !t
  %sine = math.sin %square : !t
  return %sine : !t
}""", target="cpu,sm_86")(x))
'''


def check_installation(folder, *source):
    succeed(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env/bin/python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", *source], check=True)
    # PyTorch takes gigabytes, so it is borrowed.
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    bare = {"PATH": "", "HOME": str(folder)}
    example = succeed(python, "-c", read_python(ROOT / "README.md"), cwd=folder, env=bare)
    assert example.stdout.count("[1, 8, 1024, 64]") == 2
    succeed(python, "-c", BEYOND_THE_README, cwd=folder, env=bare)
    return packages / "attnc"


def test_the_wheel_is_self_contained(tmp_path):
    succeed(*PIP, "wheel", "--no-deps", *PREBUILT, ROOT, "--wheel-dir", tmp_path)
    package = check_installation(tmp_path, *tmp_path.glob("*.whl"))
    assert (package / "py.typed").exists()
    listing = succeed("ldd", package / "bin/attn-compile").stdout
    found = dict(re.findall(r"(\S+?)\.so\S* => (\S+)", listing))
    assert "libMLIR" in found
    outside = {name for name, path in found.items() if not path.startswith(f"{package}/")}
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread"}

    owners = dict(
        line.split(": ") for line in (package / "notices/INDEX.txt").read_text().splitlines()
    )
    bundled = {file.name for file in package.glob("lib/compiler/*")}
    assert {*bundled, "ptxas", "liblldELF.a"} <= set(owners)
    for owner in owners.values():
        assert any((package / "notices" / owner).iterdir())

    # Only the installed commands are on the path, and nothing of the checkout.
    commands = tmp_path / "env/bin"
    for name in ("attn-opt", "attn-compile", "attn-run", "attn-gpu-sim"):
        assert re.fullmatch(
            rf"{name} \(attnc\) [0-9.]+\n", succeed(commands / name, "--version").stdout
        )
    (tmp_path / "tutorial").mkdir()
    follow_tutorial(tmp_path / "tutorial", commands, PYTHONPATH="")


@pytest.mark.slow
def test_installing_from_git(tmp_path):
    check_installation(tmp_path, f"git+file://{ROOT}")


def test_a_source_build_names_what_is_missing(tmp_path):
    environment = os.environ | {"MLIR_DIR": str(tmp_path / "lib/cmake/mlir")}
    done = attempt(
        *PIP, "wheel", "--no-deps", "--no-build-isolation", ROOT, cwd=tmp_path, env=environment
    )
    assert done.returncode != 0
    assert re.search(r"apt-get install libmlir-22-dev", done.stdout + done.stderr)
