"""Copies the tools, the runtime and all that they load into the package of a wheel.

bin/            the tools and ptxas
lib/            the runtime, which the Python process loads
lib/compiler/   MLIR, LLVM and the rest, which only the tools see
lib/gpu-sim/    the simulator's stand-ins
notices/        the licences of what is not ours
"""

import argparse
import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from notices import copy_notices

STAND_INS = "libcuda.so.1", "libcublas.so.13", "libnccl.so.2"
# Every Linux has these.
SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread)\.so")


def list_dependencies(programs: list[Path]) -> dict[str, Path]:
    """Returns the libraries of others that the programs load, by the names that they ask for."""
    listing = subprocess.check_output(["ldd", *programs], text=True)
    found = {name: Path(path) for name, path in re.findall(r"\t(\S+) => (.+) \(0x", listing)}
    # These two are shipped only with a C++ library, which may need newer ones than the system's.
    skipped = ["libattn_runtime.so"] + ["libgcc_s.so.1", "libz.so.1"] * (
        "libstdc++.so.6" not in found
    )
    return {k: v for k, v in found.items() if k not in skipped and not SYSTEM.match(k)}


def copy(source: Path, destination: Path, search_path: str | None = None) -> None:
    """A wheel holds no links, so this follows them."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
    destination.chmod(0o755)
    if search_path is not None:
        subprocess.run(["patchelf", "--set-rpath", search_path, destination], check=True)


def record_digest(package: Path) -> None:
    """It is part of the key of every cached library."""
    files = sorted([*package.glob("bin/*"), *package.glob("lib/compiler/*")])
    lines = (
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(package)}\n"
        for file in files
    )
    (package / "lib/compiler.sha256").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("build", "package", "ptxas", "libdevice", "llvm"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ("tools", "bindings"):
        parser.add_argument(f"--{name}", nargs="+", required=True, help="targets of CMake")
    given = parser.parse_args()
    build, package = given.build, given.package

    for name in given.tools:
        copy(build / "bin" / name, package / "bin" / name, "$ORIGIN/../lib:$ORIGIN/../lib/compiler")
    for name in STAND_INS:
        copy(build / "lib/gpu-sim" / name, package / "lib/gpu-sim" / name, "$ORIGIN")
    copy(build / "lib/libattn_runtime.so", package / "lib/libattn_runtime.so")
    for name in given.bindings:
        copy(build / f"lib/lib{name}.so", package / f"lib/lib{name}.so", "$ORIGIN")
    libraries = list_dependencies([build / "bin" / name for name in given.tools])
    for name, path in libraries.items():
        copy(path, package / "lib/compiler" / name, "$ORIGIN")
    unchanged = {given.ptxas: "bin", given.libdevice: "lib/compiler"}
    for path, folder in unchanged.items():
        copy(path, package / folder / path.name)
    record_digest(package)

    linked_in = [given.llvm / f"lib{name}.a" for name in ("LLVMSupport", "MLIRIR", "lldELF")]
    copy_notices([*libraries.values(), *unchanged, *linked_in], package / "notices")


if __name__ == "__main__":
    main()
