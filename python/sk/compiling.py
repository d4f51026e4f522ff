"""What torch.compile follows in place of the package's own functions, which run the compiler and
native code. It reads plain attributes of them, so PyTorch need not be imported."""

import itertools
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# A function that is run while compiling takes and returns only such values as strings. So it is
# given an object's `__key__`, and returns the name of an attribute of `_kept`.
_kept = types.ModuleType("kept")
_entries: dict[str, Any] = {}
_others: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


def enrol_for_good(entry: Any, key: str) -> str:
    """Code is never unloaded, and every load of it has one key."""
    _entries[key] = entry
    return key


def enrol(thing: Any) -> str:
    key = str(next(_serial_numbers))
    _others[key] = thing
    return key


def find(key: str) -> Any:
    return _entries.get(key) or _others[key]


def followed_as(stand_in: Callable[..., Any]) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        vars(function)["_torchdynamo_inline"] = stand_in
        return function

    return mark


def _run_while_compiling(function: Function) -> Function:
    """As torch.compiler.assume_constant_result."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def _keep(thing: Any) -> str:
    name = f"at_{id(thing)}"
    setattr(_kept, name, thing)
    return name


@_run_while_compiling
def _keep_attribute(module: str, name: str) -> str | None:
    """It must not become the module's attribute, since the graph has noted that it is none."""
    try:
        return _keep(find(module)._Module__find(name))
    except AttributeError:
        return None


@_run_while_compiling
def _keep_item(routine: str, arguments: Any) -> str:
    return _keep(find(routine)[arguments])


@_run_while_compiling
def _keep_library(name: str, options: Any) -> str:
    from sk import library

    return _keep(library(name, options=options))


def attribute(module: Any, name: str) -> Any:
    found = _keep_attribute(module.__key__, name)
    if found is None:
        raise AttributeError(f"no entry '{name}'")
    return getattr(_kept, found)


def item(routine: Any, arguments: Any) -> Any:
    return getattr(_kept, _keep_item(routine.__key__, arguments))


def library(name: str, *, options: Any = ()) -> Any:
    return getattr(_kept, _keep_library(name, options))


def call(callee: Any, /, *arguments: Any, **named: Any) -> Any:
    from sk.pytorch import dynamo

    return dynamo.call(callee.__key__, arguments, named)


@followed_as(call)
def call_entry(entry: Any, /, *arguments: Any, **named: Any) -> Any:
    """Entry.__call__."""
    return entry(*arguments, **named)
