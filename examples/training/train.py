"""Trains step.mlir on one rank, under data parallelism and under ZeRO-1, and compares losses."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PROGRAM = Path(__file__).resolve().with_name("step.mlir")
TOOLS = PROGRAM.parents[2] / os.environ.get("ATTN_BUILD_DIR", "build") / "bin"

DATA_PARALLEL = [
    "--mesh=dp=4",
    "--shard=arg0=[{dp}, {}, {}]",
    "--shard={arg2,result1}=[{}, {}, {}]",
]
SETUPS = {
    "One rank": [],
    "Data parallel": DATA_PARALLEL,
    "ZeRO-1": [*DATA_PARALLEL, "--shard={arg3,result2}=[{}, {dp}, {}]"],
}


def run(folder: Path, tool: str, *options: str) -> None:
    if subprocess.call([TOOLS / tool, *options], cwd=folder) != 0:
        sys.exit(f"error: {tool} failed")


def train(folder: Path, steps: int) -> list[float]:
    """The layer learns to add the mean of the tokens so far."""
    random = np.random.default_rng(0)
    x = random.standard_normal((8, 32, 64))
    np.save(folder / "x.npy", x)
    np.save(folder / "target.npy", x + x.cumsum(axis=1) / np.arange(1, 33)[:, None])
    np.save(folder / "w.npy", random.standard_normal((16, 64, 16)) / 8)
    np.save(folder / "momentum.npy", np.zeros((16, 64, 16)))
    files = [f"--input={name}.npy" for name in ("x", "target", "w", "momentum")]
    files += [f"--output={name}.npy" for name in ("losses", "new_w", "new_momentum")]
    losses = []
    for _ in range(steps):
        run(folder, "attn-run", "libstep.so", *files, "--stats=stats.json")
        # attn-run never replaces an input.
        for name in "w", "momentum":
            (folder / f"new_{name}.npy").replace(folder / f"{name}.npy")
        losses.append(float(np.load(folder / "losses.npy").mean()))
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--target", default="cpu", help="as for attn-compile")
    options = parser.parse_args()
    histories = []
    for title, flags in SETUPS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, target = Path(temporary), f"--target={options.target}"
            run(folder, "attn-compile", str(PROGRAM), target, *flags, "-o", "libstep.so")
            histories.append(train(folder, options.steps))
            calls = json.loads((folder / "stats.json").read_text())["ranks"][0]["collectives"]
        print(f"{title}, with the collectives {calls}")
        print(" ", *(f"{loss:.2f}" for loss in histories[-1]))
        if not np.allclose(histories[-1], histories[0], rtol=1e-4):
            sys.exit("error: the losses differ from those of one rank")


if __name__ == "__main__":
    main()
