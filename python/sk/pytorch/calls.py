"""Makes a call that the native path has handed over, by whichever way PyTorch needs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sk import _native
from sk.errors import ArgumentError
from sk.pytorch import forms, gradients, hooks, operators
from sk.pytorch.forms import Form, Operands
from sk.pytorch.signatures import Numbers, parameters_of

_PAIRS = Numbers("float", (2,)), Numbers("double", (2,))


class Recorded(torch.autograd.Function):
    """Outside a graph, this spares a call the dispatcher."""

    @staticmethod
    def forward(context: Any, form: Form, numbers: Sequence[Any], *read: Tensor) -> Any:
        gradients.save(context, form, read, numbers)
        return form.run(Operands(read, (), numbers))

    @staticmethod
    def backward(context: Any, *changes: Tensor) -> Any:
        return None, None, *gradients.backward(context, changes, context.needs_input_grad[2:])


class Transformed(torch.autograd.Function):
    """The same in the slower style that torch.func needs. Each transform unwraps its tensors."""

    backward = staticmethod(Recorded.backward)

    @staticmethod
    def forward(form: Form, numbers: Sequence[Any], *read: Tensor) -> Any:
        return evaluate(form, Operands(read, (), numbers))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        gradients.save(ctx, inputs[0], inputs[2:], inputs[1])

    @staticmethod
    def jvp(context: Any, *_: Any) -> Any:
        raise ArgumentError(f"{context.form.entry._origin.name}: a kernel gives no tangent")

    @staticmethod
    def vmap(info: Any, axes: Any, form: Form, numbers: Sequence[Any], *read: Tensor) -> Any:
        if not info.batch_size:
            raise ArgumentError(f"{form.entry._origin.name}: vmap needs a batch that is not empty")
        slices = [
            [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
            for tensor, axis in zip(read, axes[2:])
        ]
        each = [evaluate(form, Operands(one, (), numbers)) for one in zip(*slices)]
        return tuple(map(torch.stack, zip(*each))), 0


hooks.hide_from_compiler(Recorded.backward)


def evaluate(form: Form, operands: Operands) -> tuple[Tensor, ...]:
    if hooks.is_transforming():
        if torch._C._functorch.peek_interpreter_stack().key().name == "Functionalize":
            return operators.call(form, operands)
        return Transformed.apply(form, tuple(operands.numbers), *operands.read)
    if forms.needs_operator((*operands.read, *operands.written)):
        return operators.call(form, operands)
    if forms.is_recorded(operands.read):
        return Recorded.apply(form, operands.numbers, *operands.read)
    return form.run(operands)


def _refuse_what_would_be_lost(form: Form, operands: Operands) -> None:
    if not (operands.written or hooks.may_be_dual() or torch._C._is_tracing()):
        return
    passed = [p for p, pattern in zip(form.parameters, form.patterns) if pattern == forms.WRITTEN]
    owners = [*(place.parameter for place in form.places), *passed]
    for parameter, tensor in zip(owners, (*operands.read, *operands.written)):
        try:
            hooks.refuse_dual(tensor)
        except ValueError as error:
            raise parameter.fault(error) from None
        if torch._C._is_tracing():
            raise parameter.fault("torch.jit is tracing it, and cannot hold a kernel; use export")
        if passed and hooks.is_transforming():
            raise passed[0].fault("torch.func cannot follow a write to it; leave it out")
        if passed and forms.is_recorded([tensor]):
            raise parameter.fault(
                "it requires a gradient, and autograd cannot follow a write to "
                f"'{passed[0].name}'; leave outputs out or pass their shapes, or else use "
                "detach() or torch.no_grad()"
            )


def _with_pairs_for_complex(entry: Any, bound: list[Any]) -> tuple[list[Any], list[Numbers]]:
    """The arguments, and the types whose outputs are to be complex too."""
    real, layouts = list(bound), []
    for index, argument in enumerate(bound):
        if isinstance(argument, Tensor) and argument.is_complex():
            parameter = parameters_of(entry)[index]
            if parameter.kind != "constant" and parameter.layout in _PAIRS:
                layouts.append(parameter.layout)
                plain = argument if parameter.is_output else argument.resolve_conj()
                real[index] = torch.view_as_real(plain)
    return real, layouts


def _as_numbers(value: Any) -> Any:
    """A reduced value as a plain call returns it."""
    if isinstance(value, dict):
        return {name: _as_numbers(field) for name, field in value.items()}
    if isinstance(value, tuple) or value.dim():
        return tuple(map(_as_numbers, value))
    return value.item()


def _can_trace_numbers() -> bool:
    """Whether one that is read from a tensor becomes a symbol of the graph."""
    mode = torch._guards.active_fake_mode()
    return mode is not None and mode.shape_env is not None


def make(entry: Any, bound: list[Any]) -> Any:
    """`bound` has each parameter's argument, or None."""
    real, complex_layouts = _with_pairs_for_complex(entry, bound)
    form, operands = forms.flatten(entry, real)
    _refuse_what_would_be_lost(form, operands)
    gives_tensors = forms.is_recorded(operands.read) or hooks.is_transforming()
    if not gives_tensors and not forms.needs_operator((*operands.read, *operands.written)):
        return _native.run(entry, bound)  # which says what is wrong with the tensor
    tensors = evaluate(form, operands)
    if len(tensors) == 1 and form.returned[0].is_output and not complex_layouts:
        return tensors[0]
    results = form.gather(tensors)
    for index, parameter in enumerate(form.returned):
        if parameter.is_output and parameter.layout in complex_layouts:
            results[index] = torch.view_as_complex(results[index])
        elif parameter.kind == "result" and not gives_tensors and _can_trace_numbers():
            results[index] = _as_numbers(results[index])
    return tuple(results) if len(results) > 1 else next(iter(results), None)
