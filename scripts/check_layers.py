"""Checks that includes run one way: a folder sees only those that are listed before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRANSFORMS = "Dialect/Attn/Transforms"


def below(parent: str, names: str) -> list[str]:
    return [f"{parent}/{name}" for name in names.split()]


# Below lib/ and include/attn/. The files directly in a folder stand above its subfolders.
COMPILER = [
    "Documents",
    "Support",
    "Dialect/Attn/IR",
    "Dialect/Runtime",
    *below("Analysis", "Scalar Cost"),
    *below(
        TRANSFORMS,
        "Shardings Import Raise Decompose Lower Local Stages Propagate Strategies Partition",
    ),
    TRANSFORMS,
    "Explain",
    *below("Kernel", "Core Pairs Attention Ops CPU NVIDIA Hopper Blackwell"),
    "Kernel",
    *below("Conversion", "ToBuffers Overlap ToLLVM"),
    "Conversion",
    "Pipeline",
    "CAPI",
]
# Below runtime/lib/.
RUNTIME = [
    *("Support", "Documents", "Layout", "Mpi", "Device"),
    *below("Device", "Cpu/Products Cpu Cuda"),
    *("Communicator", "Execution", "Team", "API"),
]
# The private headers of each of these are for its own subfolders.
LIBRARIES = TRANSFORMS, "Kernel", "Conversion", "Analysis", "Dialect/Attn/IR", "Explain", "Pipeline"
# Folders that may not include others, although those are below them.
BANS = {
    "Kernel": [TRANSFORMS, "Explain"],
    "Kernel/CPU": below("Kernel", "Pairs Attention Ops"),
    "Kernel/NVIDIA": below("Kernel", "Pairs Attention Ops CPU"),
    "Kernel/Hopper": below("Kernel", "Ops CPU"),
    "Kernel/Blackwell": below("Kernel", "Ops CPU"),
    "Device/Cuda": ["Device/Cpu"],
}


def is_within(folder: str, parent: str) -> bool:
    return f"{folder}/".startswith(f"{parent}/")


def judge(layers: list[str], own: str, included: str) -> str | None:
    """Returns why a file in the folder `own` may not include a path, or None if it may."""
    if "../" in included:
        return "it leaves its folder; name it from lib/"
    is_public = included.startswith("attn/")
    folder = included.removeprefix("attn/").rpartition("/")[0]
    if layers is COMPILER and included == "attn/runtime.h":
        return "the compiler takes only abi.h and types.h from the runtime's API"
    if folder not in layers:
        is_ours = any(is_within(folder, layer.partition("/")[0]) for layer in layers)
        return f"{folder} is no layer" if is_ours else None
    # A library's public headers declare what all its subfolders implement.
    if is_public and is_within(own, folder):
        return None
    if layers.index(folder) > layers.index(own):
        return f"{folder} is above {own}"
    for banned_in, banned in BANS.items():
        if is_within(own, banned_in) and any(is_within(folder, each) for each in banned):
            return f"{banned_in} must not know {folder}"
    if layers is COMPILER and not is_public:
        for library in LIBRARIES:
            if is_within(folder, library) and not is_within(own, library):
                return f"that header is private to {library}"
    return None


def find_faults(root: Path) -> Iterator[str]:
    for top, layers in (("lib", COMPILER), ("include/attn", COMPILER), ("runtime/lib", RUNTIME)):
        for file in sorted((root / top).glob("*/**/*")):
            if file.suffix not in (".h", ".cpp"):
                continue
            own, name = str(file.parent.relative_to(root / top)), file.relative_to(root)
            if own not in layers:
                yield f"{name}: error: {own} has no place in the order of {Path(__file__).name}"
                continue
            for number, line in enumerate(file.read_text().splitlines(), 1):
                found = re.match(r'#include "(.*)"', line)
                if found and (reason := judge(layers, own, found[1])):
                    yield f"{name}:{number}: error: cannot include {found[1]}: {reason}"


if __name__ == "__main__":
    faults = list(find_faults(Path(sys.argv[1]) if sys.argv[1:] else ROOT))
    sys.exit("\n".join(faults) or 0)
