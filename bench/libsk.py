"""The part of libsk that the benchmark uses, and streams of random data that cost little to make.

A stream's data is one random block, of prime length, repeated by copies on the device. So the host
knows every element of a gigabyte without holding it.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

PERIOD = 1048573
CHUNK_BYTES = 32 << 20
BACKENDS = {"cuda": 1, "opencl": 2, "cpu": 3}
# A name gives sk.h's code and NumPy's type.
SCALARS = {
    "uchar": (3, "u1"),
    "int": (6, "i4"),
    "uint": (7, "u4"),
    "float": (10, "f4"),
    "double": (11, "f8"),
    "half": (12, "f2"),
    "fixed": (13, "u1"),
}
REDUCTION_TO_STREAM, SCAN = 3, 4


class BenchError(Exception):
    """A row cannot be measured, or its result is wrong."""


class Int4(ctypes.Structure):
    _fields_ = [(name, c_int) for name in "xyzw"]


class Float4(ctypes.Structure):
    _fields_ = [(name, ctypes.c_float) for name in "xyzw"]


class DeviceInfo(ctypes.Structure):
    _fields_ = [
        ("backend", c_int),
        ("index", c_int),
        ("is_usable", ctypes.c_bool),
        ("is_default", ctypes.c_bool),
        ("is_gpu", ctypes.c_bool),
        ("units", c_int),
        ("memory", c_uint64),
        ("name", ctypes.c_char * 128),
        ("note", ctypes.c_char * 256),
    ]


class Entry(ctypes.Structure):
    _fields_ = [
        ("abi_version", c_int32),
        ("name", c_char_p),
        ("comment", c_char_p),
        ("module", c_void_p),
        ("kind", c_int),
    ]


class Module(ctypes.Structure):
    _fields_ = [
        ("abi_version", c_int32),
        ("name", c_char_p),
        ("entry_count", c_int32),
        ("entries", POINTER(POINTER(Entry))),
    ]


def find_entry(library: Path, name: str, to_stream: bool) -> int:
    """The address of an entry's descriptor, in a file compiled with --prefix=bench_."""
    module = POINTER(Module).in_dll(ctypes.CDLL(str(library)), "sk_module_bench_").contents
    for i in range(module.entry_count):
        entry = module.entries[i].contents
        wanted_kind = entry.kind != SCAN and (entry.kind == REDUCTION_TO_STREAM) == to_stream
        if entry.name.decode() == name and wanted_kind:
            return ctypes.addressof(entry)
    raise BenchError(f"no entry {name}")


def extents_of(shape: tuple[int, ...]) -> Any:
    return (c_int64 * len(shape))(*shape)


class Runtime:
    def __init__(self, build: Path) -> None:
        self.library = ctypes.CDLL(str(build / "lib/libsk.so"), ctypes.RTLD_GLOBAL)
        self.library.sk_last_error.restype = c_char_p
        for name in ("sk_struct_type", "sk_context_peak_bytes", "sk_stream_count"):
            getattr(self.library, name).restype = c_uint64
        self.library.sk_set_error_handler(self.library.sk_return_errors, None)
        self.chunk = np.zeros(CHUNK_BYTES, np.uint8)

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, name)(*arguments):
            raise BenchError(self.last_error())

    def make(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def last_error(self) -> str:
        return self.library.sk_last_error().decode(errors="replace")


class Device:
    """The default device, or a back end's first."""

    def __init__(self, runtime: Runtime, backend: str | None = None) -> None:
        self.runtime, self.random = runtime, np.random.default_rng()
        if backend:
            self.context = runtime.make("sk_context_get", BACKENDS[backend], 0)
        else:
            self.context = runtime.make("sk_context_get_default")
        info = DeviceInfo()
        runtime.call("sk_context_describe", self.context, byref(info))
        self.name, self.is_cuda = info.name.decode(), info.backend == BACKENDS["cuda"]

    def wait(self) -> None:
        self.runtime.call("sk_wait", self.context)

    def peak_bytes(self) -> int:
        return self.runtime.library.sk_context_peak_bytes(self.context)

    def empty(self, shape: tuple[int, ...], element: str = "float") -> "Stream":
        """`element` is a scalar or vector's name, or "6 float" for a struct of six floats."""
        *fields, name = element.split()
        code, dtype = SCALARS[name.rstrip("234")]
        width = int(fields[0]) if fields else int(name[-1]) if name[-1].isdigit() else 1
        sk_type = code + 32 * (width - 1)
        if fields:
            size = ctypes.c_size_t(width * np.dtype(dtype).itemsize)
            sk_type = self.runtime.library.sk_struct_type(None, size)
        arguments = self.context, c_uint64(sk_type), len(shape), extents_of(shape)
        return Stream(
            self.runtime, self.runtime.make("sk_stream_create", *arguments), shape, dtype, width
        )

    def data(
        self,
        shape: tuple[int, ...],
        element: str = "float",
        low: float = 0,
        period: int = PERIOD,
        adjust: Callable[[np.ndarray], np.ndarray] = lambda block: block,
    ) -> "Stream":
        """Floats from `low` to 1, bytes below 255, or any other integers."""
        stream = self.empty(shape, element)
        size = min(period, stream.count), stream.width
        if stream.dtype.kind == "f":
            block = low + (1 - low) * self.random.random(size, np.float32)
        else:
            block = self.random.integers(255 if stream.dtype.itemsize == 1 else 2**31, size=size)
        stream.fill(adjust(block.astype(stream.dtype)))
        return stream

    def iterator(self, shape: tuple[int, int]) -> "Stream":
        """The float2 positions of an image."""
        corners = Float4(), Float4(shape[1], shape[0])
        float2 = c_uint64(SCALARS["float"][0] + 32)
        handle = self.runtime.make("sk_stream_iterator", float2, 2, extents_of(shape), *corners)
        positions = Stream(self.runtime, handle, shape, "f4", 2)
        positions.is_iterator = True
        return positions


class Stream:
    def __init__(
        self, runtime: Runtime, handle: c_void_p, shape: tuple[int, ...], dtype: Any, width: int
    ) -> None:
        self.runtime, self.handle, self.shape = runtime, handle, shape
        self.dtype, self.width = np.dtype(dtype), width
        self.block, self.is_iterator = np.empty((0, width), dtype), False

    def __del__(self) -> None:
        self.runtime.library.sk_stream_release(self.handle)

    @property
    def count(self) -> int:
        """Asked each time, as a filter changes it."""
        return self.runtime.library.sk_stream_count(self.handle)

    @property
    def bytes(self) -> int:
        return self.count * self.width * self.dtype.itemsize

    def address(self) -> int:
        address = c_void_p()
        self.runtime.call("sk_stream_address", self.handle, byref(address))
        return address.value or 0

    def part(self, first: int, end: int) -> "Stream":
        """A view of a range of elements in row-major order."""
        flat = self.runtime.make("sk_stream_reshape", self.handle, 1, extents_of((self.count,)))
        view = self.runtime.make("sk_stream_domain", flat, Int4(first), Int4(end))
        self.runtime.library.sk_stream_release(flat)
        return Stream(self.runtime, view, (end - first,), self.dtype, self.width)

    def fill(self, block: np.ndarray) -> None:
        self.block, count = np.ascontiguousarray(block), self.count
        done = min(len(block), count)
        head = self.part(0, done)
        self.runtime.call("sk_stream_read", head.handle, c_void_p(self.block.ctypes.data))
        while done < count:
            step = min(done, count - done)
            target, source = self.part(done, done + step), self.part(0, step)
            self.runtime.call("sk_stream_copy", target.handle, source.handle)
            done += step

    def poison(self) -> None:
        """Sets every bit, which no row's result does: floats become NaN."""
        self.fill(np.full((4096, self.width * self.dtype.itemsize), 255, np.uint8).view(self.dtype))

    def at(self, *subscripts: Any) -> np.ndarray:
        """The input's elements at clamped subscripts, in double precision or as wide integers."""
        flat = np.ravel_multi_index(np.broadcast_arrays(*subscripts), self.shape, mode="clip")
        values = self.block[flat % len(self.block)].astype("f8" if self.dtype.kind == "f" else "i8")
        return values[..., 0] if self.width == 1 else values

    def chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        element_bytes, count = self.width * self.dtype.itemsize, self.count
        step = CHUNK_BYTES // element_bytes
        for first in range(0, count, step):
            part = self.part(first, min(first + step, count))
            buffer = self.runtime.chunk[: math.prod(part.shape) * element_bytes]
            self.runtime.call("sk_stream_write", part.handle, c_void_p(buffer.ctypes.data))
            yield first, buffer.view(self.dtype).reshape(-1, self.width)

    def pick(self, places: np.ndarray, is_poisoned: bool) -> np.ndarray:
        """The elements at row-major places, read from the device. All of it must be written."""
        picked = np.zeros((len(places), self.width), self.dtype)
        for first, chunk in self.chunks():
            words = chunk.view(f"u{self.dtype.itemsize}").ravel()
            if is_poisoned and words.max() == np.iinfo(words.dtype).max:
                raise BenchError(f"element {first + words.argmax() // self.width} was not written")
            inside = (places >= first) & (places < first + len(chunk))
            picked[inside] = chunk[places[inside] - first]
        return picked
