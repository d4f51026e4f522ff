"""The torch.library operators that graphs hold: one for each form in which an entry is called."""

import functools
import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sk.errors import ArgumentError
from sk.pytorch import forms, gradients, hooks, shapes
from sk.pytorch.forms import Form, Operands
from sk.pytorch.signatures import blocks_of

_NAMESPACE = "sk"
_defined: dict[str, Any] = {}  # by name, since a file that is loaded twice gives equal entries
_lock = threading.Lock()


def _fake_results(form: Form, operands: Operands) -> tuple[Tensor, ...]:
    empty = functools.partial(torch.empty, device=form.device(operands))
    shape_of = dict(zip((p.name for p in form.parameters), shapes.stream_shapes(form, operands)))
    results = []
    for p in form.returned:
        if p.kind == "result":
            results += [empty(b.shape, dtype=b.loaded_dtype) for b, _ in blocks_of(p.layout, None)]
        else:
            shape = shape_of[p.name] or (torch.library.get_ctx().new_dynamic_size(),)
            results.append(empty((*shape, *p.layout.shape), dtype=p.layout.stored_dtype))
    return tuple(results)


def _has_only_effects(form: Form) -> bool:
    """It prints or asserts, or it would do nothing."""
    return all(parameter.is_read_only for parameter in form.parameters)


def _tags(form: Form) -> dict[str, Any]:
    """The CUDA graphs that torch.compile makes must leave out a call that waits for the device."""
    waits = form.has_tensor_constants or not all(p.is_output for p in form.returned)
    tag = getattr(torch.Tag, "cudagraph_unsafe", None)
    return {"tags": [tag]} if tag is not None and (waits or _has_only_effects(form)) else {}


def _define(name: str, form: Form) -> Any:
    count = sum(1 for p in form.returned for _ in blocks_of(p.layout, None))
    writes = forms.WRITTEN in form.patterns
    written = "Tensor(a!)[]" if writes else "Tensor[]"
    returns = ", ".join(["Tensor"] * count)

    def as_returned(results: tuple[Tensor, ...]) -> Any:
        return results if count > 1 else next(iter(results), None)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        gradients.save(ctx, form, inputs[0], inputs[2])

    def backward(context: Any, *changes: Tensor) -> Any:
        read, *others = context.needs_input_grad
        # An empty list counts as one of tensors.
        nothing: list[Any] = [[] if needs == [] else None for needs in others]
        return gradients.backward(context, changes, read), *nothing

    defined = torch.library.custom_op(
        f"{_NAMESPACE}::{name}",
        lambda *operands: as_returned(form.run(Operands(*operands))),
        mutates_args=["written"] if writes else [],
        schema=f"(Tensor[] read, {written} written, Scalar[] numbers) -> ({returns})",
        **_tags(form),
    )
    defined.register_fake(lambda *operands: as_returned(_fake_results(form, Operands(*operands))))
    if count and not writes:
        defined.register_autograd(backward, setup_context=setup_context)
    if _has_only_effects(form) and hasattr(defined, "register_effect"):
        defined.register_effect(torch._library.effects.EffectType.ORDERED)
    return defined


@functools.cache
def _operator(form: Form) -> Any:
    """PyTorch's caches know it only by its name, which therefore changes with the code."""
    digest = hashlib.sha256(repr((form.entry._origin.version, form.patterns)).encode())
    name = f"{form.entry._origin.name.encode('ascii', 'ignore').decode()}_{digest.hexdigest()[:12]}"
    with _lock:
        if name not in _defined:
            _defined[name] = _define(name, form)
    return getattr(getattr(torch.ops, _NAMESPACE), name).default


def call(form: Form, operands: Operands) -> tuple[Tensor, ...]:
    if not hooks.has_operators:
        raise ArgumentError(
            f"{form.entry._origin.name}: PyTorch is tracing it, or it has no storage; "
            "an entry is an operator only from PyTorch 2.6"
        )
    results = _operator(form)(*map(list, operands))
    return (results,) if isinstance(results, Tensor) else tuple(results or ())


class _Found(BaseException):
    """Ends the call, and holds its operator and arguments."""


class _Finder(hooks.Tracer):
    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.namespace == _NAMESPACE:
            raise _Found(operator, args)
        return operator(*args, **kwargs or {})


def find(routine: Any, arguments: Any, named: Any) -> tuple[Any, tuple[Any, ...]]:
    if not any(isinstance(argument, Tensor) for argument in (*arguments, *named.values())):
        raise ArgumentError("a call is an operator only if one of its arguments is a tensor")
    try:
        with _Finder():
            routine(*arguments, **named)
    except _Found as found:
        return found.args
    raise ArgumentError(f"expected an entry or a template, not {routine!r}")
