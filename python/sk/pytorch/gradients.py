"""The backward pass: a call of the gradient that the compiler derives from the source."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sk.errors import Error
from sk.pytorch import forms, shapes
from sk.pytorch.forms import Form, Operands
from sk.pytorch.signatures import Parameter, parameters_of, parts_of
from sk.templates import vector_of

_primals: dict[Any, Any] = {}  # of the gradients compiled so far


def save(context: Any, form: Form, read: Sequence[Tensor], numbers: Sequence[Any]) -> None:
    """Only the arguments: a gradient computes again whatever else it needs."""
    context.form, context.numbers = form, numbers
    context.save_for_backward(*read)


def _target_of(entry: Any) -> str | None:
    """The stream that a reduction is given, with its type."""
    for parameter in parameters_of(entry):
        if parameter.is_output and "reduce" in parameter.declaration.split():
            scalar, shape = parameter.layout
            return f"{parameter.name}={vector_of(scalar, shape[0]) if shape else scalar}"
    return None


@functools.cache
def _gradient_of(entry: Any, names: tuple[str, ...]) -> Any:
    if entry in _primals:
        raise Error(f"{_primals[entry]._origin.name}: a second derivative is not supported")
    gradient = entry._origin.gradient(names, _target_of(entry))
    _primals[gradient] = entry
    return gradient


def _iterator_shape(form: Form, bound: list[Any], changes: list[Any]) -> shapes.Shape:
    """As the forward call chose it. The gradient's first output would give another."""
    outputs = [pair for pair in zip(form.returned, changes) if pair[0].kind == "output"]
    given = list(zip(form.parameters, bound))
    arrays = [pair for pair in given if isinstance(pair[1], Tensor)]
    scatters = [pair for pair in zip(form.returned, changes) if pair[0].kind == "scatter"]
    candidates = [*outputs, *arrays, *given, *scatters]
    return next(filter(None, (shapes.given_shape(*pair) for pair in candidates)))


def _spelt_out(iterator: Any, parameter: Parameter, shape: shapes.Shape) -> Any:
    if iterator is not None:
        return (
            iterator if isinstance(iterator, Tensor) or len(iterator) == 3 else (*iterator, shape)
        )
    extents = (*reversed(shape), 0, 0, 0)
    return 0, extents[: parameter.layout.shape[0]] if parameter.layout.shape else extents[0], shape


def _as_argument(change: Any, parameter: Parameter) -> Any:
    """PyTorch may give any view, and the fast schedules want dense rows."""
    if parameter.kind == "constant":
        return change
    dtype = parameter.layout.stored_dtype
    return (change if change.dtype == dtype else change.to(dtype)).resolve_neg().contiguous()


def _fitted(change: Any, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Part of a constant's gradient, for the tensor that gave it. A scalar fills a vector."""
    parts = change if isinstance(change, tuple) else (change,)
    if all([isinstance(part, (float, int)) for part in parts]):
        change = torch.tensor(change, dtype=dtype, device="cpu")
    if not isinstance(change, Tensor):
        return torch.stack([_fitted(part, shape[1:], dtype) for part in parts_of(change)])
    if change.shape == shape:
        return change
    axes = tuple(range(len(shape), change.dim()))
    return (change.sum(axes) if axes else change).reshape(shape)


def _change_of(place: forms.Place, tensor: Tensor, change: Any) -> Tensor:
    """The part of a parameter's gradient that belongs to one tensor."""
    if place.parameter.kind != "constant":
        return change if tensor.dim() == change.dim() else change.reshape(tensor.shape)
    for index in place.path:
        change = parts_of(change)[index]
    return _fitted(change, tensor.shape, tensor.dtype).to(tensor.device)


class _Backward:
    """All that depends only on the form, and on which tensors need a gradient."""

    def __init__(self, form: Form, is_needed: tuple[bool, ...]) -> None:
        needed = [place.parameter for place, needs in zip(form.places, is_needed) if needs]
        names = tuple(dict.fromkeys(parameter.name for parameter in needed))
        self.form, self.gradient = form, _gradient_of(form.entry, names)
        self.reduces = any(parameter.kind == "constant" for parameter in needed)
        self.result_count = len(names)
        self.result_of = [
            names.index(place.parameter.name) if needs else None
            for place, needs in zip(form.places, is_needed)
        ]
        self.inputs = [(i, p) for i, p in enumerate(form.parameters) if p.is_read_only]
        returned = [f"d_{parameter.name}" for parameter in form.returned]
        added = parameters_of(self.gradient)[len(self.inputs) : -len(names)]
        self.seeds = [(returned.index(parameter.name), parameter) for parameter in added]

    def _arguments(self, bound: list[Any], changes: Sequence[Tensor]) -> list[Any]:
        gathered = self.form.gather(changes)
        return [
            _spelt_out(bound[i], p, _iterator_shape(self.form, bound, gathered))
            if p.kind == "iterator"
            else bound[i]
            for i, p in self.inputs
        ] + [_as_argument(gathered[i], p) for i, p in self.seeds]

    def results(self, operands: Operands, changes: Sequence[Tensor]) -> Sequence[Any]:
        """The entry's own call is quickest. It gives a constant's gradient as numbers, which only
        a call that PyTorch does not follow can use."""
        is_plain = self.form.has_tensor_constants and forms.is_plain((*operands.read, *changes))
        arguments = self._arguments(self.form.bind(operands, reads_constants=is_plain), changes)
        if is_plain or not self.reduces:
            results = self.gradient(*arguments)
            return results if self.result_count > 1 else (results,)
        from sk.pytorch.calls import evaluate

        left_out = [None] * (len(parameters_of(self.gradient)) - len(arguments))
        form, operands = forms.flatten(self.gradient, arguments + left_out)
        return form.gather(evaluate(form, operands))


_backward = functools.cache(_Backward)


def backward(context: Any, changes: Sequence[Tensor], is_needed: Sequence[bool]) -> list[Any]:
    """From the gradient of each tensor that a call gave, that of each which it read, or None."""
    plan, read = _backward(context.form, tuple(is_needed)), context.saved_tensors
    results = plan.results(Operands(read, (), context.numbers), changes)
    return [
        None if index is None else _change_of(place, tensor, results[index])
        for place, tensor, index in zip(plan.form.places, read, plan.result_of)
    ]
