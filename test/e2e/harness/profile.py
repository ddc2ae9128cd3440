"""Profiles a program at any size, without running its arithmetic. See docs/profiling.md."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import sass
from harness.tools import SM_90A, assemble, compile_library, save_inputs, succeed, tool


class Counts(dict):
    """An object of the profile's JSON, whose fields are also attributes."""

    def __getattr__(self, field):
        if field not in self:
            raise AttributeError(field)
        return self[field]

    @property
    def bytes_moved(self):
        return self.bytes_read + self.bytes_written

    def named(self, prefix):
        """Returns the activities of a rank whose names start so."""
        return [each for each in self.activities if each.name.startswith(prefix)]


def pass_arguments(arguments, folder):
    """Each is an array, or the shape of a tensor of zeros."""
    files = iter(save_inputs([each for each in arguments if isinstance(each, np.ndarray)], folder))
    return [
        next(files)
        if isinstance(each, np.ndarray)
        else f"--shape={'x'.join(map(str, each)) or 'static'}"
        for each in arguments
    ]


def profile_ranks(ir, arguments=(), device=SM_90A, multiprocessors=132, rank=None):
    """Returns the Counts of each rank, or of `rank` alone. `device` must be simulated.

    The last arguments may be left out if their shapes are static.
    """
    library = compile_library(ir, device.target, *device.options)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "profile.json")
        device = device.with_multiprocessors(multiprocessors)
        device = device.with_simulator_option(f"--profile={report}")
        if rank is not None:
            device = device.with_simulator_option(f"--profile-device={rank}")
        succeed(*device.launcher, tool("attn-run"), library, *pass_arguments(arguments, folder))
        return json.loads(report.read_text(), object_hook=Counts)["devices"]


def profile(problem, program=None, device=SM_90A, multiprocessors=132, rank=0, **given):
    """Returns one rank's Counts for an Attention's `program`, by default its forward pass.

    `given` has the arrays whose values matter, such as masks, by name. The others are zeros.
    If `rank` is None, it is the one that ends last.
    """
    program = program or problem.forward()
    given.setdefault("offsets", np.int32(problem.offsets or ()))
    arguments = [given.get(name, problem.shape_of(name)) for name in program.arguments]
    ranks = profile_ranks(program.ir, arguments, device, multiprocessors, rank)
    return max(ranks, key=lambda counts: counts.modelled_seconds)


def read_kernels(program, chip):
    """Returns the report of ptxas, and the machine code by the kernel's name."""
    with tempfile.TemporaryDirectory() as folder:
        report = assemble(Path(folder), program.ir, chip.target)
        return report, sass.read_cubin(Path(folder, "a.cubin").read_bytes())
