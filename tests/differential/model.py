"""The programs that the generator makes, as immutable trees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

DTYPES = {
    "bool": "?", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4",
    "uint": "u4", "long": "i8", "ulong": "u8", "float": "f4", "double": "f8", "half": "f2",
    "fixed": "u1",
}  # fmt: skip
BY_RANK = ["int", "uint", "long", "ulong", "float", "double"]


class Type(NamedTuple):
    scalar: str
    width: int = 1

    def __str__(self):
        return self.scalar + (str(self.width) if self.width > 1 else "")

    @property
    def dtype(self):
        return np.dtype(DTYPES[self.scalar])

    @property
    def loaded(self):
        return self.of("float") if self.scalar in ("half", "fixed") else self

    @property
    def promoted(self):
        return self if self.scalar in BY_RANK else self.of("int")

    @property
    def is_float(self):
        return self.scalar in ("float", "double")

    def of(self, scalar):
        return Type(scalar, self.width)


INT, BOOL = Type("int"), Type("bool")


def common(a, b):
    """C's usual conversions."""
    scalar = max(a.promoted.scalar, b.promoted.scalar, key=BY_RANK.index)
    return Type(scalar, max(a.width, b.width))


@dataclass(frozen=True)
class Node:
    """An expression or, with no type, a statement. printing.py shows what each `op` stands for."""

    op: str
    type: Type | None = None
    args: tuple = ()
    detail: Any = None

    def walk(self):
        yield self
        for arg in self.args:
            yield from arg.walk()


class Parameter(NamedTuple):
    name: str
    kind: str  # constant, input, resize, gather or output
    type: Type
    source: Any = None  # a constant's Node, or the name of a stream
    edge: str = "clamp"


@dataclass(frozen=True)
class Function:
    """A kernel, whose last parameter is its output, or a helper, which has a result."""

    name: str
    parameters: tuple
    body: Node
    result: Type | None = None


class Stream(NamedTuple):
    type: Type
    axes: str  # a letter for each, slowest first, which a Run turns into an extent
    is_temporary: bool = False


class Fold(NamedTuple):
    """A reduction or scan of stream `source` into "folded", with an operator that is exact."""

    kind: str
    operator: str
    source: str


class Run(NamedTuple):
    extents: dict
    layout: str


@dataclass(frozen=True)
class Case:
    """One kernel, or a pipeline of several, and the shapes to run it on."""

    seed: int
    streams: dict
    kernels: tuple
    fold: Fold | None
    runs: tuple

    @property
    def is_pipeline(self):
        return bool(self.fold) or any(s.is_temporary for s in self.used_streams().values())

    def used_streams(self):
        names = {p.source for k in self.kernels for p in k.parameters if p.kind != "constant"}
        names |= {"folded", self.fold.source} if self.fold else set()
        return {name: stream for name, stream in self.streams.items() if name in names}

    def arguments(self):
        return {name: s for name, s in self.used_streams().items() if not s.is_temporary}

    def shape(self, name, run):
        return tuple(run.extents[axis] for axis in self.streams[name].axes)


def block(*statements):
    return Node("block", None, statements)


def literal(type, value):
    return Node("literal", type, (), value)
