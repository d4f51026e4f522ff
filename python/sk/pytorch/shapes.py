"""The shapes that a call would give its streams, which may be symbolic.

The rules are those of python/native/streams.c. Compiled code gives a stated shape only from known
sizes, so the usual statements are worked out here, and one graph then serves every size.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy
import torch
from torch import Tensor

from sk import _native
from sk.pytorch.forms import Form, Operands
from sk.pytorch.signatures import Numbers, Parameter

Shape = tuple[Any, ...]

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


class _Unreadable(Exception):
    """The statement is beyond this module."""


def _integer(node: ast.expr, known: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if isinstance(known.get(name), (int, torch.SymInt)):
            return known[name]
        case ast.Attribute(ast.Call(ast.Name("extent"), [ast.Name(name)]), "x" | "y" | "z" | "w"):
            return (*reversed(known[name]), 1, 1, 1)["xyzw".index(node.attr)]
        case ast.Attribute(ast.Name(name), "x" | "y" | "z" | "w") if type(known[name]) is tuple:
            return known[name]["xyzw".index(node.attr)]
        case ast.Call(ast.Name("min" | "max" as name), [left, right]):
            return getattr(torch, f"sym_{name}")(_integer(left, known), _integer(right, known))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_integer(left, known), _integer(right, known))
        case ast.BinOp(left, ast.Div(), right):
            dividend, divisor = _integer(left, known), _integer(right, known)
            if dividend >= 0 and divisor > 0:
                return dividend // divisor
    raise _Unreadable


def _extents(node: ast.expr, known: dict[str, Any]) -> Shape:
    match node:
        case ast.Call(ast.Name("shapeof"), [ast.Name(name)]):
            return known[name]
        case ast.Call(ast.Name("batchof"), [ast.Name(name)]):
            return known[name][:-1]
    return (_integer(node, known),)


def _read_statement(declaration: str, known: dict[str, Any]) -> Shape | None:
    """From `out float c<h, w>` or `out float c[h][w]`, whose lists are Python too."""
    found = re.search(r"\w\s*[<[](.+)[]>]", declaration)
    try:
        listed = ast.parse(f"[{found[1].replace('][', ',')}]", mode="eval").body  # type: ignore
        shape = tuple(extent for node in listed.elts for extent in _extents(node, known))  # type: ignore
    except (_Unreadable, SyntaxError, LookupError, TypeError):
        return None
    return (shape or (1,)) if all(isinstance(e, (int, torch.SymInt)) for e in shape) else None


def _example(number: Any, guess: int | None = None) -> Any:
    """A symbol's value in the call that is being traced, unless that depends on data."""
    example = number.node.hint if hasattr(number, "node") else number
    return guess if example is None else example


def _compiled_shape(
    form: Form, index: int, operands: Operands, shapes: list[Shape | None], guess: int
) -> Shape:
    """For the sizes at hand, with `guess` in place of all that depends on data."""
    read = [
        numpy.full(tuple(map(int, tensor.shape)), guess) if at.parameter.kind == "constant" else ()
        for at, tensor in zip(form.places, operands.read)
    ]
    numbers = [_example(number, guess) for number in operands.numbers]
    bound = form.bind(Operands(read, operands.written, numbers), reads_constants=True)
    values = [
        value if p.kind == "constant" else shape and tuple(_example(e, guess) for e in shape)
        for p, value, shape in zip(form.parameters, bound, shapes)
    ]
    return _native.stated_shape(form.entry, index, values)


def _tie_graph_to(numbers: Iterable[Any]) -> None:
    for number in numbers:
        if (example := _example(number)) is not None:
            bool(number == example)


def _stated_shape(form: Form, index: int, operands: Operands, shapes: list[Shape | None]) -> Shape:
    declaration = form.parameters[index].declaration
    arguments = list(zip(form.parameters, form.bind(operands), shapes))
    known = {p.name: shape or value for p, value, shape in arguments if shape or _is_whole(p)}
    compiled = _compiled_shape(form, index, operands, shapes, 1)
    read = _read_statement(declaration, known)
    # A macro could make the words mean something else.
    if read and tuple(map(_example, read, compiled)) == compiled and len(read) == len(compiled):
        return read
    _tie_graph_to([*operands.numbers, *(extent for shape in shapes for extent in shape or ())])
    named = re.findall(r"\w+", declaration)
    reads_data = any(
        at.parameter.kind == "constant" and at.parameter.name in named for at in form.places
    )
    return tuple(
        torch.library.get_ctx().new_dynamic_size() if reads_data or extent != other else extent
        for extent, other in zip(compiled, _compiled_shape(form, index, operands, shapes, 97))
    )


def _is_whole(parameter: Parameter) -> bool:
    layout = parameter.layout
    return isinstance(layout, Numbers) and not layout.loaded_dtype.is_floating_point


def given_shape(parameter: Parameter, argument: Any) -> Shape | None:
    """Without the axis of a vector's components."""
    if parameter.kind == "constant" or argument is None:
        return None
    if isinstance(argument, Tensor):
        return tuple(argument.shape[: argument.dim() - len(parameter.layout.shape)]) or (1,)
    if parameter.kind == "iterator":
        return argument[2] if len(argument) == 3 else None
    return argument


def stream_shapes(form: Form, operands: Operands) -> list[Shape | None]:
    """By parameter; None for what is no stream, and for a vout."""
    parameters = form.parameters
    shapes = list(map(given_shape, parameters, form.bind(operands)))

    def model() -> Shape | None:
        found = [s for p, s in zip(parameters, shapes) if s and p.is_read_only]
        return next(iter(found or filter(None, shapes)), None)

    def give_model(wants_it: Callable[[Parameter], bool]) -> None:
        shape = model()
        shapes[:] = [s or (shape if wants_it(p) else None) for p, s in zip(parameters, shapes)]

    give_model(lambda p: p.kind == "iterator" or (p.is_output and not p.states_shape))
    for index, parameter in enumerate(parameters):
        if parameter.states_shape and parameter.is_output and not shapes[index]:
            shapes[index] = _stated_shape(form, index, operands, shapes)
    give_model(lambda p: p.is_output)
    for parameter, shape in zip(parameters, shapes):
        if parameter.is_output and not shape:
            raise parameter.fault("no array gives it a shape, and it states none; pass a shape")
    return shapes
