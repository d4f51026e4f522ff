"""Calls SK kernels on NumPy arrays and DLPack tensors.

lens = sk.load("lens.sk")
lens.undistort(src, (-0.2, 0.05), dst)
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sk import _native, cache  # type: ignore[attr-defined]
from sk.errors import ArgumentError, CompileError, Error

__all__ = ["ArgumentError", "CompileError", "Error", "Module", "device", "load", "use_device"]
__version__: str = _native.version()

_BACKENDS = {"cuda": 1, "opencl": 2, "cpu": 3}


class Module:
    """A compiled file. Each kernel, reduction and pipeline is an attribute."""

    def __init__(self, path: Path, entries: Mapping[str, Any]) -> None:
        vars(self).update(entries)
        self.__file__ = str(path)

    def __getattr__(self, name: str) -> Any:
        entries = ", ".join(key for key in vars(self) if key != "__file__")
        raise AttributeError(f"no entry '{name}'; the entries are: {entries}")

    def __repr__(self) -> str:
        return f"<sk.Module {self.__file__!r}>"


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
    source = Path(path).absolute()
    with cache.library(source, [*words, *options]) as library:
        return Module(source, _native.load(library, cache.DESCRIPTOR))


def use_device(backend: str, index: int = 0) -> None:
    """Chooses where calls on host arrays run: "cuda", "opencl" or "cpu"."""
    if backend not in _BACKENDS:
        raise ArgumentError(f"the back end is one of {', '.join(_BACKENDS)}, not {backend!r}")
    _native.use_device(_BACKENDS[backend], index)


def device() -> tuple[str, int, str]:
    """The back end, index and name of the device on which calls on host arrays run."""
    return _native.device()
