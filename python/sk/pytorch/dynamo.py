"""A call under torch.compile, which follows `call` and then runs the rest on fake tensors."""

import threading
from typing import Any

import numpy
import torch
import torch._dynamo

from sk import compiling
from sk.pytorch.hooks import has_operators
from sk.pytorch.signatures import parts_of

_latest = threading.local()


@torch._dynamo.disable
def _call_outside_graph(callee: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return compiling.find(callee)(*arguments, **named)


@torch._dynamo.allow_in_graph
def _call_in_graph(callee: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """A graph cannot return a dict, so structs go as tuples and get their names again."""
    results, _latest.names = _without_names(compiling.find(callee)(*arguments, **named))
    return results


@torch._dynamo.assume_constant_result
def _latest_names() -> Any:
    return _latest.names


def _without_names(value: Any) -> tuple[Any, Any]:
    if not isinstance(value, (dict, tuple)):
        return value, None
    parts, inner = zip(*map(_without_names, parts_of(value)))
    return parts, (tuple(value) if isinstance(value, dict) else None, inner)


def _with_names(value: Any, names: Any) -> Any:
    if names is None:
        return value
    parts = [_with_names(part, inner) for part, inner in zip(value, names[1])]
    return dict(zip(names[0], parts)) if names[0] else tuple(parts)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return _leaves(list(value.values()))
    if isinstance(value, (tuple, list)):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _is_array(leaf: Any) -> bool:
    """NumPy's scalars are seen as arrays of no axes."""
    if isinstance(leaf, numpy.ndarray):
        return leaf.ndim > 0
    return leaf is not None and not isinstance(leaf, (int, float))


def call(callee: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    arrays = [leaf for leaf in _leaves([arguments, named]) if _is_array(leaf)]
    if has_operators and arrays and all(isinstance(array, torch.Tensor) for array in arrays):
        return _with_names(_call_in_graph(callee, arguments, named), _latest_names())
    return _call_outside_graph(callee, arguments, named)
