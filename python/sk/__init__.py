"""Calls SK kernels on NumPy arrays and DLPack tensors.

lens = sk.load("lens.sk")
lens.undistort(src, (-0.2, 0.05), dst)
"""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sk import _native, cache, manual  # type: ignore[attr-defined]
from sk.errors import ArgumentError, CompileError, Error

__all__ = ["ArgumentError", "CompileError", "Error", "Module", "device", "load", "use_device"]
__version__: str = _native.version()

_BACKENDS = {"cuda": 1, "opencl": 2, "cpu": 3}

_Reload = Callable[[], "Module"]


class Module:
    """A compiled file. Each kernel, reduction and pipeline is an attribute."""

    def __init__(
        self, path: Path, entries: Mapping[str, Any], reload: _Reload | None = None
    ) -> None:
        vars(self).update(entries)
        self.__file__ = str(path)
        self.__doc__ = manual.contents(entries.values())
        self.__names = list(entries)
        self.__reload = reload

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"no entry '{name}'; the entries are: {', '.join(self.__names)}")

    def __reduce__(self) -> tuple[object, ...]:
        return self.__reload, ()

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __repr__(self) -> str:
        return f"<sk.Module {self.__file__!r}>"


def _load_entry(reload: _Reload, name: str) -> Any:
    return getattr(reload(), name)


def load(
    path: str | os.PathLike[str],
    *,
    defines: Mapping[str, object] | None = None,
    include: Iterable[str | os.PathLike[str]] = (),
    options: Iterable[str] = (),
) -> Module:
    """Compiles a .sk or .br file, unless it is in the cache, and loads it.

    `defines` and `include` are skc's -D and -I; `options` are any others, such as "--check".
    """
    if isinstance(include, (str, os.PathLike)) or isinstance(options, str):
        raise TypeError("include and options are lists")
    words = [f"-D{name}={value}" for name, value in (defines or {}).items()]
    words += [f"-I{os.path.abspath(folder)}" for folder in include]
    words += options
    source = Path(path).absolute()
    reload = functools.partial(load, source, options=words)
    with cache.library(source, words) as built:
        entries = _native.load(built, cache.DESCRIPTOR, functools.partial(_load_entry, reload))
    return Module(source, entries, reload)


def use_device(backend: str, index: int = 0) -> None:
    """Chooses where calls on host arrays run: "cuda", "opencl" or "cpu"."""
    if backend not in _BACKENDS:
        raise ArgumentError(f"the back end is one of {', '.join(_BACKENDS)}, not {backend!r}")
    _native.use_device(_BACKENDS[backend], index)


def device() -> tuple[str, int, str]:
    """The back end, index and name of the device on which calls on host arrays run."""
    return _native.device()
