"""Calls a compiled entry on tensors, through libsk itself.

The Python package would add its own overhead to short calls, and would copy an OpenCL device's data
at each one.
"""

import ctypes
from ctypes import byref, c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import builds
import numpy as np
import torch
from builds import BenchError
from torch import Tensor
from workload import Positions, Trial

BACKENDS = {"cuda": 1, "opencl": 2, "cpu": 3}
# From sk.h and sk_abi.h.
FLOAT, SCALAR_TYPES = 10, {1: "?", 3: "u1", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
CONSTANT, OUTPUT, VOUT, RESULT = 0, 4, 6, 7
REDUCTION_TO_STREAM = 3

Step = tuple[Any, Any, Any]  # a C function and its two pointers


class Float4(ctypes.Structure):
    _fields_ = [(name, ctypes.c_float) for name in "xyzw"]


def extents_of(shape: Any) -> Any:
    return (c_int64 * len(shape))(*shape)


class Device:
    """A back end's first device, through the libsk of one build."""

    def __init__(self, build: Path, backend: str) -> None:
        self.sk = ctypes.CDLL(str(build / "lib/libsk.so"), ctypes.RTLD_GLOBAL)
        self.native = ctypes.CDLL(str(builds.calls(build)))
        self.sk.sk_last_error.restype = self.native.device_name.restype = c_char_p
        self.sk.sk_context_peak_bytes.restype = self.sk.sk_stream_count.restype = c_uint64
        self.native.find_entry.restype = c_void_p
        self.native.describe_parameter.restype = ctypes.c_bool
        self.sk.sk_set_error_handler(self.sk.sk_return_errors, None)
        self.context = self.make("sk_context_get", BACKENDS[backend], 0)
        self.name = self.native.device_name(self.context).decode()
        self.shares_memory = backend != "opencl"

    def check(self, status: int) -> None:
        if status:
            raise BenchError(self.sk.sk_last_error().decode(errors="replace"))

    def make(self, function: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.check(self.sk[function](byref(handle), *arguments))
        return handle

    def peak_bytes(self) -> int:
        return self.sk.sk_context_peak_bytes(self.context)


class Invocation:
    """An entry of `library` with a trial's arguments; or, without one, a function of the runtime."""

    def __init__(self, device: Device, library: Path | None, entry: str, trial: Trial) -> None:
        self.device, self.output = device, trial.output
        self.streams: dict[int, c_void_p] = {}  # by the id of the argument
        self.constants: list[np.ndarray] = []
        self.is_filter = False
        self.written = {id(trial.output): trial.output}
        # The last step is the one to time; any before it restore its input.
        if library:
            self.steps = [self.entry_step(library, entry, trial.arguments)]
        else:
            self.steps = self.runtime_steps(entry, *trial.arguments)

    def __enter__(self) -> "Invocation":
        return self

    def __exit__(self, *_: object) -> None:
        for stream in self.streams.values():
            self.device.sk.sk_stream_release(stream)
        self.device.sk.sk_context_trim(self.device.context)

    def stream(self, tensor: Tensor, sk_type: int = FLOAT, is_shared: bool = True) -> c_void_p:
        if id(tensor) in self.streams:
            return self.streams[id(tensor)]
        if not tensor.is_contiguous():
            raise BenchError("an argument is not contiguous")
        device, element = self.device, c_uint64(sk_type)
        is_scalar = device.sk.sk_type_size(element) == tensor.element_size()
        shape = tensor.shape if is_scalar else tensor.shape[:-1]
        layout = device.context, element, len(shape), extents_of(shape)
        if device.shares_memory and is_shared:
            made = device.make("sk_stream_wrap_device", *layout, None, c_void_p(tensor.data_ptr()))
        else:
            made, host = device.make("sk_stream_create", *layout), tensor.cpu()
            device.check(device.sk.sk_stream_read(made, c_void_p(host.data_ptr())))
        self.streams[id(tensor)] = made
        return made

    def pointer(self, argument: Any, kind: int, sk_type: int, scalar: int) -> Any:
        if kind == CONSTANT:
            value = argument.cpu() if isinstance(argument, Tensor) else argument
            self.constants.append(np.array(value, SCALAR_TYPES[scalar]))
            return self.constants[-1].ctypes.data
        if kind == RESULT:
            return argument.data_ptr()
        if isinstance(argument, Positions):
            layout = c_uint64(sk_type), len(argument.shape), extents_of(argument.shape)
            corners = Float4(*argument.lo), Float4(*argument.hi)
            self.streams[id(argument)] = self.device.make("sk_stream_iterator", *layout, *corners)
            return self.streams[id(argument)]
        self.is_filter |= kind == VOUT
        if kind >= OUTPUT:
            self.written[id(argument)] = argument
        return self.stream(argument, sk_type, is_shared=kind != VOUT)

    def entry_step(self, library: Path, name: str, arguments: Any) -> Step:
        native, facts = self.device.native, (c_uint64 * 3)()
        module = c_void_p.in_dll(ctypes.CDLL(str(library)), f"sk_module_{builds.PREFIX}")
        plain = name.removesuffix("_to_stream")
        kind = REDUCTION_TO_STREAM if plain != name else 0
        entry = c_void_p(native.find_entry(module, plain.encode(), kind))
        if not entry:
            raise BenchError(f"no entry {name}")
        parameters: list[tuple[int, ...]] = []
        while native.describe_parameter(entry, len(parameters), facts):
            parameters.append(tuple(facts))
        pointers = [self.pointer(a, *p) for a, p in zip(arguments, parameters, strict=True)]
        self.pointers = (c_void_p * len(pointers))(*pointers)
        return self.device.sk.sk_invoke, entry, self.pointers

    def runtime_steps(self, name: str, source: Tensor, target: Tensor) -> list[Step]:
        sk = self.device.sk
        if name == "streamRead":
            return [(sk.sk_stream_read, self.stream(target), source.data_ptr())]
        if name == "streamWrite":
            return [(sk.sk_stream_write, self.stream(source), target.data_ptr())]
        keys = self.stream(target)
        return [(sk.sk_stream_copy, keys, self.stream(source)), (sk.sk_stream_sort, keys, None)]

    def batch_of(self, steps: list[Step]) -> Any:
        """A function that repeats the steps, then waits for the device."""
        words = [ctypes.cast(word, c_void_p) for step in steps for word in step]
        table, device = (c_void_p * len(words))(*words), self.device
        return lambda calls: device.check(
            device.native.repeat_steps(table, len(steps), calls)
            or device.sk.sk_wait(device.context)
        )

    def download(self, tensor: Tensor, shape: Any) -> Tensor:
        host, stream = torch.empty(shape, dtype=tensor.dtype), self.streams[id(tensor)]
        self.device.check(self.device.sk.sk_stream_write(stream, c_void_p(host.data_ptr())))
        return host.to(tensor.device)

    def result(self) -> Tensor:
        if self.is_filter:
            count = self.device.sk.sk_stream_count(self.streams[id(self.output)])
            return self.download(self.output, [count])
        for key, tensor in self.written.items():
            if key in self.streams and not self.device.shares_memory:
                tensor.copy_(self.download(tensor, tensor.shape))
        return self.output
