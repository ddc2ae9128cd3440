"""Borrows other frameworks' tensors through DLPack."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint64, c_void_p, py_object
from typing import Any

import ml_dtypes
import numpy as np

from ._native import LEGACY_STREAM, ask
from ._view import View, dense_strides

_HOST_DEVICES, _CUDA, _CUDA_MANAGED = (1, 3), 2, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 5: "complex"}
# By code, bits and lanes.
_OTHER_TYPES = {
    (4, 16, 1): ml_dtypes.bfloat16,
    (6, 8, 1): bool,
    (10, 8, 1): ml_dtypes.float8_e4m3fn,
}
_READ_ONLY_OR_COPIED = 0b11


class _Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _read_dtype(tensor: _Tensor) -> np.dtype[Any]:
    element = tensor.code, tensor.bits, tensor.lanes
    if element in _OTHER_TYPES:
        other: np.dtype[Any] = np.dtype(_OTHER_TYPES[element])
        return other
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"DLPack's type (code, bits, lanes) = {element} is not supported")
    return np.dtype(f"{_KINDS[tensor.code]}{tensor.bits}")


def borrow(value: Any) -> View:
    """On a GPU, work on the default stream then follows whatever produces the tensor."""
    device, ordinal = value.__dlpack_device__()
    if device not in (*_HOST_DEVICES, _CUDA, _CUDA_MANAGED):
        raise TypeError(f"a tensor is on DLPack's device {device!r}, not the host or a CUDA GPU")
    gpu = None if device in _HOST_DEVICES else ordinal
    stream = None if gpu is None else LEGACY_STREAM
    try:
        capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        # The protocol's way to ask a producer from before version 1.
        capsule = value.__dlpack__(stream=stream)

    # The capsule is left unconsumed, so it releases the tensor when the view is gone.
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        managed = _VersionedTensor.from_address(pointer)
        # Another major version may have another layout after this field.
        if (major := managed.version[0]) != 1:
            raise BufferError(f"a tensor has DLPack's version {major}, but 1 was asked for")
        tensor, is_writable = managed.tensor, not managed.flags & _READ_ONLY_OR_COPIED
    else:
        tensor, is_writable = _Tensor.from_address(pointer), True
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else dense_strides(shape)
    address = tensor.data + tensor.byte_offset
    if device == _CUDA_MANAGED and address:
        # DLPack gives all managed memory the ordinal 0.
        gpu = ask(ctypes.c_int, "attn_gpu_of_memory", c_void_p(address)).value
    return View(address, shape, strides, _read_dtype(tensor), gpu, is_writable, capsule)
