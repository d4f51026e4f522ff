"""The programs that the generator makes, as immutable trees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

DTYPES = {
    "bool": "?", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4",
    "uint": "u4", "long": "i8", "ulong": "u8", "float": "f4", "double": "f8", "half": "f2",
    "fixed": "u1", "shortfixed": "u2",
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
        return self.of("float") if self.scalar in ("half", "fixed", "shortfixed") else self

    @property
    def promoted(self):
        return self if self.scalar in BY_RANK else self.of("int")

    @property
    def is_float(self):
        return self.scalar in ("float", "double")

    def of(self, scalar):
        return Type(scalar, self.width)


INT, BOOL, FLOAT = Type("int"), Type("bool"), Type("float")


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


class Stream(NamedTuple):
    name: str
    type: Type
    axes: Any  # names, slowest first, that a Run turns into extents; in a str, n is unknown
    is_boxed: bool = False  # the element is a struct, and `type` is that of its field `value`
    span: tuple = ()  # an iterator's low and high
    extents: tuple = ()  # the expressions that declare a temporary, if its shape is not from s0

    def is_like(self, other):
        return self[1:] == other[1:]


class View(NamedTuple):
    """A stream as an argument. A crop shortens each axis by `margin`, but not to nothing."""

    stream: Stream
    margin: int = 0
    corner: tuple = ()  # x first, each at most the margin
    reshape: str = ""  # flat, or turned for the extents in reverse


class Parameter(NamedTuple):
    name: str
    kind: str  # constant, input, resize, gather, output, scatter or vout
    type: Type
    rank: int = 0
    is_boxed: bool = False
    rule: Any = None  # a gather's edge rule, or the most that an element may push
    stated: tuple = ()  # the text in each of a gather's brackets

    @property
    def variable(self):
        return self.name + ".value" * self.is_boxed

    @property
    def is_written(self):
        return self.kind in ("output", "scatter", "vout")


@dataclass(frozen=True)
class Function:
    """A kernel, a pipeline or a helper. Only a helper has a result; constants come first."""

    name: str
    parameters: tuple
    body: Node
    result: Type | None = None
    is_pipeline: bool = False
    over: tuple = ()  # the extents of streams that a kernel states it runs over

    @property
    def stream_parameters(self):
        return [p for p in self.parameters if p.kind != "constant"]


class Turns(NamedTuple):
    """The head of a loop that declares its counter: a `reduce for`, or a plain loop inside one."""

    counter: str
    first: Node
    bound: Node  # which the counter stops short of
    step: int
    is_tree: bool


def with_loop_heads(node):
    """Its walk, and those of the bounds in its Turns."""
    nodes = list(node.walk())
    return nodes + [n for loop in nodes if loop.op == "turns" for n in loop.detail.bound.walk()]


class Fold(NamedTuple):
    kind: str  # reduce or scan
    operator: str
    name: str


class Step(NamedTuple):
    """The detail of a launch, copy, swap, fold or sort. What it writes comes last."""

    views: tuple
    callee: Function | Fold | None = None


class Run(NamedTuple):
    extents: dict  # the code knows each as the variable n_NAME
    layout: str
    edge_rarity: int = 64  # of values such as NaN in the data


@dataclass(frozen=True)
class Case:
    """The host's call of a kernel or pipeline, and the shapes to run it on."""

    seed: int
    call: Node
    runs: tuple

    def arguments(self):
        return {view.stream.name: view.stream for view in self.call.detail.views}

    def functions(self):
        return functions_in(self.call)

    @property
    def kernel_count(self):
        """Of random kernels, which all take a constant. The others only pass results on."""
        kernels = [f for f in self.functions() if not (f.is_pipeline or f.result)]
        return sum(kernel.parameters[0].kind == "constant" for kernel in kernels)


def steps_in(node):
    return [inner for inner in node.walk() if isinstance(inner.detail, Step)]


def has_loose_jump(node, ops=("break", "continue")):
    inner = () if node.op in ("for", "turns") else node.args
    return node.op in ops or any(has_loose_jump(arg, ops) for arg in inner)


def functions_in(node):
    """All that it calls, each before its callers."""
    found = {}
    for inner in node.walk():
        if inner.op in ("call", "launch"):
            function = inner.detail if inner.op == "call" else inner.detail.callee
            found |= {f.name: f for f in [*functions_in(function.body), function]}
    return list(found.values())


def written_views(step):
    views, callee = step.detail
    if step.op == "launch":
        return [view for view, p in zip(views, callee.stream_parameters) if p.is_written]
    if step.op == "fold" and step.args:
        return []
    return views if step.op in ("swap", "sort") else views[-1:]


def launch(function, constants, views):
    return Node("launch", None, tuple(constants), Step(tuple(views), function))


def block(*statements):
    return Node("block", None, statements)


def literal(type, value):
    return Node("literal", type, (), value)
