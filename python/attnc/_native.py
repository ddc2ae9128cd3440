"""attn/runtime.h, through ctypes, so that one wheel serves every Python and every PyTorch."""

import ctypes
import functools
import threading
from collections.abc import Generator
from ctypes import POINTER, Structure, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar, TypeVar

from ._errors import Error, reword
from ._paths import prefix

CPU, CUDA = 0, 1
INTERRUPTED = 8
DYNAMIC = NOT_COUNTED = -1
MAX_DIMS, MAX_RUNS = 8, 4
# CUDA's handle for the default stream. 0 would ask the runtime for a stream of its own.
LEGACY_STREAM = 1


class Sized(Structure):
    """A structure that later releases may extend."""

    _fields_: ClassVar[Any] = (("struct_size", c_size_t),)

    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def _integers(names: str) -> tuple[tuple[str, type[c_int64]], ...]:
    return tuple((name, c_int64) for name in names.split())


class GpuInfo(Sized):
    _fields_ = (("name", c_char * 256), *_integers("memory_bytes shared_bytes is_usable"))


class ContextParams(Sized):
    _fields_ = (
        ("device", c_int),
        ("gpu", c_int),
        ("stream", c_void_p),
        ("threads", c_int64),
        ("communicator", c_void_p),
        ("allocate", c_void_p),
        ("deallocate", c_void_p),
        ("allocator_state", c_void_p),
        ("confirms_results", c_int64),
    )


class ProgramInfo(Sized):
    _fields_ = _integers("abi_version rank_count axis_count function_count")


class FunctionInfo(Sized):
    _fields_ = (
        ("name", c_char_p),
        *_integers("argument_count result_count extent_count device_kinds documents_argument"),
    )


class ElementInfo(Sized):
    _fields_ = (("name", c_char_p), ("numpy_name", c_char_p), ("bytes", c_int64))


class TensorInfo(Sized):
    _fields_ = (
        ("element_type", c_int),
        *_integers("element_bytes dim_count"),
        ("shape", POINTER(c_int64)),
        ("sharding", c_char_p),
        ("shared_argument", c_int64),
    )


class IndexSet(Structure):
    _fields_ = _integers("start block stride count")


class PartInfo(Sized):
    _fields_ = (
        ("whole_shape", c_int64 * MAX_DIMS),
        ("local_shape", c_int64 * MAX_DIMS),
        ("positions", IndexSet * MAX_DIMS),
        ("bytes", c_int64),
        ("runs", IndexSet * MAX_RUNS * MAX_DIMS),
    )


class Statistics(Sized):
    _fields_ = _integers(
        "bytes_received peak_bytes scores_computed "
        "all_reduce all_gather reduce_scatter all_to_all send_recv "
        "bytes_copied allocations modules_loaded"
    )


class Buffer(Structure):
    _fields_ = (("data", c_void_p), ("strides", POINTER(c_int64)))


class MemberInfo(Sized):
    _fields_ = (("context", c_void_p), ("communicator", c_void_p), ("gpu", c_int64))


class NcclId(Structure):
    _fields_ = (("bytes", ctypes.c_uint8 * 128),)


class Message(Structure):
    _fields_ = (("peer", c_int64), ("data", c_void_p), ("bytes", c_int64))


_MESSAGES = c_int64, POINTER(Message)
Start = ctypes.CFUNCTYPE(c_void_p, c_void_p, *_MESSAGES, *_MESSAGES, POINTER(c_void_p))
Wait = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p)


class Transport(Sized):
    _fields_ = (
        *_integers("rank_count rank"),
        ("state", c_void_p),
        ("start", Start),
        ("wait", Wait),
    )


@functools.cache
def runtime() -> ctypes.CDLL:
    """No prototypes are declared, which is faster, so only a C `int` may be a Python int."""
    try:
        library = ctypes.CDLL(str(prefix() / "lib/libattn_runtime.so"))
    except OSError as error:
        raise Error(f"cannot load attnc's runtime: {error}") from None
    library.attn_last_error.restype = c_char_p
    library.attn_library_program.restype = c_void_p
    return library


class _Interrupts(threading.local):
    """Python runs a signal's handler only between bytecodes, so long calls stop to run some."""

    is_watched = False
    raised: BaseException

    def watch(self) -> None:
        """Comes before each call. Only the main thread handles signals."""
        self.is_watched = True
        if threading.current_thread() is threading.main_thread():
            handlers = self._run_handlers()
            next(handlers)
            self._callback = ctypes.CFUNCTYPE(c_int, c_void_p)(handlers.send)
            runtime().attn_set_interrupt_check(self._callback, None)

    def _run_handlers(self) -> Generator[bool, None, None]:
        # No exception can leave a callback, and a function might get one before its `try`.
        # A generator resumes inside it.
        try:
            while True:
                ctypes.pythonapi.PyErr_CheckSignals()
                yield False
        except BaseException as error:
            self.raised, self.is_watched = error, False
        yield True


interrupts = _Interrupts()


def check(status: int) -> None:
    if status == INTERRUPTED:
        raise vars(interrupts).pop("raised")
    if status:
        message = runtime().attn_last_error().decode(errors="replace")
        raise Error(reword(message))


Answer = TypeVar("Answer", Structure, c_void_p, c_int, c_int64)


def ask(kind: type[Answer], function: str, *arguments: object) -> Any:
    """Calls a function whose last parameter is its output."""
    answer = kind()
    check(getattr(runtime(), function)(*arguments, ctypes.byref(answer)))
    return answer
