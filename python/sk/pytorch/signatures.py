"""An entry's parameters, and their types as tensors."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from sk import _native
from sk.errors import ArgumentError

_DTYPES = {
    "char": "int8",
    "uchar": "uint8",
    "fixed": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "shortfixed": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
}
_STORAGE_TYPES = ("half", "bfloat16", "fixed", "shortfixed")


class Numbers(NamedTuple):
    """A scalar, a vector, or an array of either: what one tensor can hold."""

    scalar: str
    shape: tuple[int, ...]

    @property
    def stored_dtype(self) -> torch.dtype:
        return getattr(torch, _DTYPES.get(self.scalar, self.scalar))

    @property
    def loaded_dtype(self) -> torch.dtype:
        return torch.float32 if self.scalar in _STORAGE_TYPES else self.stored_dtype


Layout = Numbers | list["Layout"] | dict[str, "Layout"]


def _layout(described: Any) -> Layout:
    if isinstance(described, tuple):
        return Numbers(*described)
    if isinstance(described, dict):
        return {name: _layout(field) for name, field in described.items()}
    element = _layout(described[0])
    if isinstance(element, Numbers):
        return Numbers(element.scalar, (len(described), *element.shape))
    return [element] * len(described)


def parts_of(value: Any) -> Any:
    """Of a struct or array, or of its layout."""
    return list(value.values()) if isinstance(value, dict) else value


def blocks_of(layout: Layout, value: Any) -> Iterator[tuple[Numbers, Any]]:
    """Each part of a value that is one tensor. A value of None has None for each."""
    if isinstance(layout, Numbers):
        yield layout, value
        return
    for index, part in enumerate(parts_of(layout)):
        yield from blocks_of(part, None if value is None else parts_of(value)[index])


def from_blocks(layout: Layout, blocks: Iterator[Any]) -> Any:
    if isinstance(layout, Numbers):
        return next(blocks)
    if isinstance(layout, dict):
        return {name: from_blocks(field, blocks) for name, field in layout.items()}
    return tuple(from_blocks(element, blocks) for element in layout)


class Parameter(NamedTuple):
    entry_name: str
    name: str
    declaration: str
    kind: str
    layout: Any  # a Layout
    states_shape: bool

    @property
    def is_output(self) -> bool:
        return self.kind in ("output", "scatter")

    @property
    def is_read_only(self) -> bool:
        return self.kind in ("constant", "input", "iterator", "gather")

    def fault(self, reason: object) -> ArgumentError:
        return ArgumentError(f"{self.entry_name}: argument '{self.name}': {reason}")


@functools.cache
def parameters_of(entry: Any) -> list[Parameter]:
    return [
        Parameter(entry._origin.name, name, declaration, kind, _layout(layout), states_shape)
        for name, declaration, kind, layout, states_shape in _native.parameters(entry)
    ]
