"""What the native call path asks of Python: how to reach each library's arrays, and NumPy types.

No library is imported before the caller has passed one of its arrays.
"""

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Adapter(NamedTuple):
    export: Callable[[Any], object] | None  # to a DLPack capsule; None for PyTorch
    current_stream: Callable[[int], int]  # on which the library is working, for a device's index
    is_immutable: bool = False  # which an unversioned capsule cannot say


_IMMUTABLE = ("jax", "jaxlib", "tensorflow")

# libsk tells streams apart by their handles, which CUDA reuses once CuPy has destroyed one.
_recent_cupy_streams: dict[int, collections.deque[object]] = collections.defaultdict(
    lambda: collections.deque(maxlen=2)
)


def _library_of(kind: type) -> str | None:
    names = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next((name for name in ("torch", "cupy", *_IMMUTABLE) if name in names), None)


def _cupy_adapter(cupy: Any) -> Adapter:
    def current_stream(index: int) -> int:
        stream, recent = cupy.cuda.get_current_stream(index), _recent_cupy_streams[index]
        if not recent or recent[-1] is not stream:
            recent.append(stream)
        return stream.ptr

    return Adapter(lambda array: array.__dlpack__(stream=-1), current_stream)


def _export(array: Any) -> object:
    """With no stream named, the producer makes the data ready on CUDA's default stream."""
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return array.__dlpack__()


def symbol_kind(kind: type) -> str | None:
    """What one of PyTorch's symbolic numbers stands for: "int", "float" or "bool"."""
    is_symbol = kind.__module__ == "torch" and kind.__name__.startswith("Sym")
    return kind.__name__.removeprefix("Sym").lower() if is_symbol else None


def adapter(kind: type) -> Adapter | None:
    """None if instances of `kind` are not DLPack tensors."""
    library = _library_of(kind)
    if not hasattr(kind, "__dlpack__") and not symbol_kind(kind):
        return None
    if library == "torch":
        from sk.pytorch import hooks

        return Adapter(None, hooks.current_stream)
    if library == "cupy":
        return _cupy_adapter(sys.modules["cupy"])
    return Adapter(_export, lambda index: 0, library in _IMMUTABLE)


def dtype(description: Any) -> Any:
    import numpy

    return numpy.dtype(description)


def dtype_name(kind: Any) -> str:
    """NumPy's name for any library's dtype."""
    return getattr(kind, "name", None) or str(kind).removeprefix("torch.")


def as_numpy(array: Any) -> Any:
    """A view of an array that has no dtype of its own, or None if it is no array."""
    import numpy

    try:
        if hasattr(array, "__dlpack__"):
            return numpy.from_dlpack(array)
        return numpy.asarray(memoryview(array))
    except (TypeError, BufferError, RuntimeError):
        return None


def _layout(kind: Any) -> object:
    base = kind.base
    fields = [(name, base.fields[name][1], _layout(base[name])) for name in base.names or ()]
    return kind.itemsize, fields or base


def check_records(array: Any, description: Any) -> None:
    expected, found = dtype(description), getattr(array, "dtype", None)
    if found is None or _layout(found) != _layout(expected):
        raise TypeError(f"its dtype is {found}, not {expected}")


@functools.cache
def _allocator(like_type: Any, kind: Any) -> Callable[[Any, tuple[int, ...]], Any]:
    import numpy

    library, components = _library_of(like_type), kind.shape
    if library not in ("torch", "cupy") or kind.names:
        return lambda like, shape: numpy.empty(shape, kind)
    if library == "torch":
        scalar = getattr(sys.modules[library], kind.base.name.replace("void", "bfloat"))
        return lambda like, shape: like.new_empty(shape + components, dtype=scalar)

    def with_cupy(like: Any, shape: tuple[int, ...]) -> Any:
        with like.device:
            return sys.modules[library].empty(shape + components, kind.base)

    return with_cupy


def allocate(like: Any, description: Any, shape: tuple[int, ...]) -> Any:
    """An array for a result: of `like`'s library and device where it can be, else NumPy's."""
    like_type: Any = type(like)
    return _allocator(like_type, dtype(description))(like, shape)


def convert(like: Any, array: Any) -> Any:
    """A finished output, moved from NumPy to `like`'s library if that can hold its type."""
    import numpy

    if not isinstance(array, numpy.ndarray) or array.dtype.names:
        return array
    if not hasattr(like, "__array_namespace__") or isinstance(like, numpy.ndarray):
        return array
    moved = like.__array_namespace__().asarray(array, device=like.device)
    is_narrowed = isinstance(moved.dtype, numpy.dtype) and moved.dtype != array.dtype
    return array if is_narrowed else moved
