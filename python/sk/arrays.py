"""What the native call path asks of Python: how to reach each library's arrays, and NumPy types.

No library is imported before the caller has passed one of its arrays.
"""

import collections
import sys
from collections.abc import Callable
from typing import Any

# A function from an array to its DLPack capsule, and one from a device's index to the CUDA stream
# on which the library is working.
Adapter = tuple[Callable[[Any], object], Callable[[int], int]]

# libsk stays on a stream until it has moved to the next, and CuPy destroys those it no longer sees.
_recent_cupy_streams: dict[int, collections.deque[object]] = collections.defaultdict(
    lambda: collections.deque(maxlen=2)
)


def _library_of(kind: type) -> str | None:
    names = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next((name for name in ("torch", "cupy") if name in names), None)


def _torch_adapter(torch: Any) -> Adapter:
    """Tensor.__dlpack__ and the public stream query each cost more than a whole call."""
    to_dlpack = torch.utils.dlpack.to_dlpack

    def export(tensor: Any) -> object:
        if tensor.requires_grad:
            raise ValueError("it requires a gradient, which a kernel does not give; use detach()")
        if tensor.is_neg() or tensor.is_conj():
            raise ValueError("it is a lazy view; use resolve_neg() or resolve_conj()")
        return to_dlpack(tensor)

    def public_stream(index: int) -> int:
        return torch.cuda.current_stream(index).cuda_stream

    return export, getattr(torch._C, "_cuda_getCurrentRawStream", public_stream)


def _cupy_adapter(cupy: Any) -> Adapter:
    def current_stream(index: int) -> int:
        stream, recent = cupy.cuda.get_current_stream(index), _recent_cupy_streams[index]
        if not recent or recent[-1] is not stream:
            recent.append(stream)
        return stream.ptr

    return lambda array: array.__dlpack__(stream=-1), current_stream


def _export(array: Any) -> object:
    """With no stream named, the producer makes the data ready on CUDA's default stream."""
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return array.__dlpack__()


def adapter(kind: type) -> Adapter | None:
    """None if instances of `kind` are not DLPack tensors."""
    library = _library_of(kind)
    if not hasattr(kind, "__dlpack__"):
        return None
    if library == "torch":
        return _torch_adapter(sys.modules["torch"])
    if library == "cupy":
        return _cupy_adapter(sys.modules["cupy"])
    return _export, lambda index: 0


def dtype(description: Any) -> Any:
    import numpy

    return numpy.dtype(description)


def _layout(kind: Any) -> object:
    base = kind.base
    fields = [(name, base.fields[name][1], _layout(base[name])) for name in base.names or ()]
    return kind.itemsize, fields or base


def check_records(array: Any, description: Any) -> None:
    expected, found = dtype(description), getattr(array, "dtype", None)
    if found is None or _layout(found) != _layout(expected):
        raise TypeError(f"its dtype is {found}, not {expected}")


def allocate(like: Any, description: Any, shape: tuple[int, ...]) -> Any:
    """An array for a vout result: of `like`'s library and device where it can be, else NumPy's."""
    import numpy

    kind, library = dtype(description), _library_of(type(like))
    if library is None or kind.names:
        return numpy.empty(shape, kind)
    if library == "torch":
        return like.new_empty(
            shape + kind.shape, dtype=getattr(sys.modules[library], kind.base.name)
        )
    with like.device:
        return sys.modules[library].empty(shape + kind.shape, kind.base)
