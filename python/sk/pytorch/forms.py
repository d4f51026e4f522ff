"""A call as PyTorch sees it: flat lists of tensors and numbers, and a form that says where they go."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sk import _native, arrays
from sk.pytorch import hooks
from sk.pytorch.signatures import (
    Layout,
    Numbers,
    Parameter,
    blocks_of,
    from_blocks,
    parameters_of,
    parts_of,
)

# An argument's pattern is one of these, None if it is left out, or a tuple for a sequence.
READ, WRITTEN, NUMBER = "read", "written", "number"
ONE_ELEMENT = "one element"  # a tensor of any rank that is read as a scalar

_NUMBERS = (float, int, *(getattr(torch, f"Sym{kind}", int) for kind in ("Int", "Float", "Bool")))
_SYMBOLIC_FLOAT = getattr(torch, "SymFloat", None)


class Operands(NamedTuple):
    read: Sequence[Tensor]
    written: Sequence[Tensor]
    numbers: Sequence[Any]


def needs_operator(tensors: Sequence[Tensor]) -> bool:
    return hooks.is_tracing() or any([t.is_meta or hasattr(t, "fake_mode") for t in tensors])


def is_recorded(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether a call on them goes past PyTorch."""
    return not (is_recorded(tensors) or hooks.is_transforming() or needs_operator(tensors))


class Place(NamedTuple):
    """Of a tensor that is read: its parameter, and its subscripts within a constant."""

    parameter: Parameter
    path: tuple[int, ...]


def _places(parameter: Parameter, pattern: Any, path: tuple[int, ...] = ()) -> Iterator[Place]:
    if pattern in (READ, ONE_ELEMENT):
        yield Place(parameter, path)
    elif isinstance(pattern, tuple):
        for index, part in enumerate(pattern):
            yield from _places(parameter, part, (*path, index))


def _argument(pattern: Any, supply: dict[str, Iterator[Any]]) -> Any:
    if type(pattern) is str:
        return next(supply[pattern])
    return pattern and tuple([_argument(part, supply) for part in pattern])


def _as_numbers(pattern: Any, constant: Any) -> Any:
    if isinstance(pattern, tuple):
        return tuple(map(_as_numbers, pattern, constant))
    if pattern is NUMBER:
        return constant
    return constant.item() if pattern is ONE_ELEMENT else constant.tolist()


class Form:
    def __init__(self, entry: Any, patterns: tuple[Any, ...]) -> None:
        self.entry, self.patterns, self.parameters = entry, patterns, parameters_of(entry)
        pairs = list(zip(self.parameters, patterns))
        self.places = [place for pair in pairs for place in _places(*pair)]
        self.returned = [p for p, pattern in pairs if not p.is_read_only and pattern != WRITTEN]
        self._streams = [i for i, at in enumerate(self.places) if at.parameter.kind != "constant"]
        self._tensor_constants = [
            i for i, pair in enumerate(pairs) if pair[0].kind == "constant" and any(_places(*pair))
        ]
        self.has_tensor_constants = bool(self._tensor_constants)

    def device(self, operands: Operands) -> torch.device:
        """That of the results. Constants may be elsewhere than streams."""
        if self._streams:
            return operands.read[self._streams[0]].device
        return next((t.device for t in (*operands.written, *operands.read)), torch.device("cpu"))

    def bind(self, operands: Operands, reads_constants: bool = False) -> list[Any]:
        """Each parameter's argument."""
        read, written, numbers = operands
        supply = {READ: iter(read), WRITTEN: iter(written), NUMBER: iter(numbers)}
        supply[ONE_ELEMENT] = supply[READ]
        bound = [_argument(pattern, supply) for pattern in self.patterns]
        for index in self._tensor_constants if reads_constants else ():
            bound[index] = _as_numbers(self.patterns[index], bound[index])
        return bound

    def run(self, operands: Operands) -> tuple[Tensor, ...]:
        """The call itself. It gives a tensor for each stream and each block of a reduced value."""
        results = _native.run(self.entry, self.bind(operands, reads_constants=True))
        if isinstance(results, Tensor):
            return (results,)
        tensors = []
        for p, result in zip(self.returned, [results] if len(self.returned) < 2 else results):
            if isinstance(result, Tensor):
                tensors.append(result)
            elif p.kind == "result":
                device = self.device(operands)
                tensors += [
                    torch.tensor(value, dtype=block.loaded_dtype, device=device)
                    for block, value in blocks_of(p.layout, result)
                ]
            else:
                tensors.append(torch.as_tensor(result, device=self.device(operands)))
        return tuple(tensors)

    def gather(self, tensors: Sequence[Any]) -> list[Any]:
        """What `run` gives, as a value for each returned parameter."""
        blocks = iter(tensors)
        return [from_blocks(p.layout, blocks) for p in self.returned]


_form = functools.cache(Form)


def _part_layout(layout: Layout | None, index: int) -> Layout | None:
    """None where the value has too many parts, which the call itself then reports."""
    if isinstance(layout, Numbers):
        return Numbers(layout.scalar, layout.shape[1:])
    return parts_of(layout)[index] if layout and index < len(layout) else None


def _is_scalar(layout: Layout | None) -> bool:
    return isinstance(layout, Numbers) and not layout.shape


def _is_changing_float(value: Any) -> bool:
    """torch.compile would compile again for each of its values, unless it goes into a tensor."""
    return type(value) is _SYMBOLIC_FLOAT and value.node.hint is not None


class _Flattener:
    def __init__(self) -> None:
        self.read: list[Tensor] = []
        self.written: list[Tensor] = []
        self.numbers: list[Any] = []

    def constant(self, value: Any, layout: Layout | None) -> Any:
        if _is_changing_float(value):
            value = torch.ones((), dtype=torch.float64, device="cpu") * value
        if isinstance(value, _NUMBERS):
            self.numbers.append(value)
            return NUMBER
        if isinstance(value, Tensor):
            self.read.append(value)
            return ONE_ELEMENT if _is_scalar(layout) and value.numel() == 1 else READ
        if isinstance(value, dict) and isinstance(layout, dict):
            value = [value[field] for field in layout]
        elif hasattr(value, "tolist"):
            return self.constant(value.tolist(), layout)
        elif isinstance(value, (str, dict)) or not hasattr(value, "__len__"):
            if not hasattr(value, "__float__"):
                raise TypeError(f"expected a number, a sequence or a tensor, not {value!r}")
            return self.constant(float(value), layout)
        return tuple([self.constant(v, _part_layout(layout, i)) for i, v in enumerate(value)])

    def numbers_only(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            raise TypeError("PyTorch cannot follow a tensor in a shape or a range; use numbers")
        if isinstance(value, (tuple, list)):
            return tuple(map(self.numbers_only, value))
        if isinstance(value, _NUMBERS):
            self.numbers.append(value)
            return NUMBER
        return self.constant(value, None)

    def argument(self, parameter: Parameter, value: Any) -> Any:
        if parameter.kind == "constant":
            return self.constant(value, parameter.layout)
        if not isinstance(parameter.layout, Numbers) and parameter.kind != "result":
            raise TypeError("PyTorch cannot record or trace a stream of structs")
        if isinstance(value, Tensor):
            (self.written if parameter.is_output else self.read).append(value)
            return WRITTEN if parameter.is_output else READ
        if value is None and parameter.kind not in ("input", "gather"):
            return None
        if isinstance(value, tuple) and parameter.kind not in ("input", "gather"):
            return self.numbers_only(value)
        if parameter.is_output:
            raise TypeError("PyTorch cannot follow a write to what is not a tensor")
        self.read.append(_copy_as_tensor(value))
        return READ


def _copy_as_tensor(array: Any) -> Tensor:
    """A copy, since autograd would not notice a change before the backward pass."""
    on_host = arrays.as_numpy(array)
    if on_host is not None:
        return torch.from_numpy(on_host.copy())
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"expected a NumPy array or a DLPack tensor, not {type(array).__name__}")
    return torch.from_dlpack(array).clone()


def _follows_from_type(parameter: Parameter, value: Any) -> bool:
    """Whether its pattern does, and is None, NUMBER or READ."""
    if type(value) not in (Tensor, torch.nn.Parameter):
        return value is None or (parameter.kind == "constant" and type(value) in (float, int))
    return not (
        parameter.is_output or (parameter.kind == "constant" and _is_scalar(parameter.layout))
    )


_forms_by_types: dict[tuple[Any, ...], Form] = {}


def flatten(entry: Any, bound: Sequence[Any]) -> tuple[Form, Operands]:
    """`bound` has each parameter's argument, or None."""
    types = entry, *map(type, bound)
    if form := _forms_by_types.get(types):
        pairs = list(zip(form.patterns, bound))
        read = [value for pattern, value in pairs if pattern is READ]
        return form, Operands(read, (), [value for pattern, value in pairs if pattern is NUMBER])
    flat, patterns = _Flattener(), []
    for parameter, value in zip(parameters_of(entry), bound):
        try:
            patterns.append(flat.argument(parameter, value))
        except KeyError as error:
            raise parameter.fault(f"missing field {error}") from None
        except (TypeError, ValueError) as error:
            raise parameter.fault(error) from None
    form = _form(entry, tuple(patterns))
    if all(map(_follows_from_type, form.parameters, bound)):
        _forms_by_types[types] = form
    return form, Operands(flat.read, flat.written, flat.numbers)
