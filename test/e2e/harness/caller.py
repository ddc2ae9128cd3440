"""Calls a library of one rank through the C API, for what attn-run has no option for.

The call happens in a process of its own, which the device's launcher starts on this file.
"""

import os
import pickle
import sys
import tempfile
from ctypes import byref, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attnc._native import Buffer, ContextParams, check, runtime
from harness.ir import DTYPES
from harness.tools import compile_library, succeed


def attn(name, *words):
    check(getattr(runtime(), f"attn_{name}")(*words))


def open_main(path):
    library, function = c_void_p(), c_void_p()
    attn("library_open", os.fsencode(path), byref(library))
    program = c_void_p(runtime().attn_library_program(library))
    attn("program_find_function", program, b"main", byref(function))
    return function


@dataclass
class View:
    """A NumPy view, in a form that keeps its strides when it is pickled."""

    memory: np.ndarray
    offset: int
    shape: tuple
    strides: tuple

    @classmethod
    def of(cls, array):
        owner = array if array.base is None else array.base
        offset = array.ctypes.data - owner.ctypes.data
        return cls(owner.ravel("K"), offset, array.shape, array.strides)

    def to_array(self):
        return np.ndarray(self.shape, self.memory.dtype, self.memory, self.offset, self.strides)


def call(device, case, program, tensors, threads=0):
    """Returns the results by name, and the bytes of workspace.

    `tensors` has the arguments, and any results that are not to be dense, as they lie in memory.
    `threads` is the number of a CPU's threads.
    """
    tensors = {
        name: np.zeros(case.shape_of(name), DTYPES[case.element_of(name)])
        for name in program.results
    } | tensors
    extents = [
        extent
        for name in program.arguments
        for extent, is_dynamic in case.extents_of(name)
        if is_dynamic
    ]
    arguments, results = (
        [vars(View.of(tensors[name])) for name in names]
        for names in (program.arguments, program.results)
    )
    library = compile_library(program.ir, device.target, *device.options)
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder, "letter")
        request = (library, device.is_gpu, threads, extents, arguments, results)
        letter.write_bytes(pickle.dumps(request))
        succeed(*device.launcher, sys.executable, __file__, letter)
        arrays, workspace = pickle.loads(letter.read_bytes())
    return dict(zip(program.results, arrays, strict=True)), workspace


def serve(path, is_gpu, threads, extents, arguments, results):
    function, context = open_main(path), c_void_p()
    params = ContextParams(device=is_gpu, threads=threads)
    attn("context_create", byref(params), byref(context))

    def locate(view):
        return c_void_p(view.memory.ctypes.data), c_size_t(view.memory.nbytes)

    def upload(view):
        start, (host, size) = c_void_p(), locate(view)
        attn("memory_allocate", context, size, byref(start))
        attn("memory_upload", context, start, host, size)
        strides = [stride // view.memory.itemsize for stride in view.strides]
        return Buffer(start.value + view.offset, (c_int64 * len(strides))(*strides))

    arguments, results = ([View(**fields) for fields in views] for views in (arguments, results))
    buffers = [(Buffer * len(views))(*map(upload, views)) for views in (arguments, results)]
    operands = (function, context, (c_int64 * len(extents))(*extents), *buffers)
    workspace = c_int64()
    attn("call_workspace", *operands, byref(workspace))
    attn("call", *operands)
    for view, buffer in zip(results, buffers[1], strict=True):
        host, size = locate(view)
        attn("memory_download", context, host, c_void_p(buffer.data - view.offset), size)
    attn("context_destroy", context)
    return [view.to_array() for view in results], workspace.value


if __name__ == "__main__":
    letter = Path(sys.argv[1])
    letter.write_bytes(pickle.dumps(serve(*pickle.loads(letter.read_bytes()))))
