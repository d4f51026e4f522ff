"""Calls SK kernels on NumPy arrays and DLPack tensors.

lens = sk.load("lens.sk")
dst = lens.undistort(src, (-0.2, 0.05))
soft = sk.library("image").gaussian_blur(dst, 2.0)
"""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sk import _native, compiling, manual
from sk.errors import ArgumentError, CompileError, Error
from sk.sources import Source
from sk.templates import Routine

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "Module",
    "device",
    "library",
    "load",
    "operator",
    "use_device",
]
__version__: str = _native.version()

_BACKENDS = {"cuda": 1, "opencl": 2, "cpu": 3}


class Module:
    """A compiled file. Each kernel, reduction and pipeline is an attribute."""

    def __init__(self, source: Source) -> None:
        self.__source = source
        self.__key__ = compiling.enrol(self)
        self.__file__ = str(source.path)
        self.__routines = {} if source.is_library else source.entries()
        self.__is_complete = False
        vars(self).update(self.__routines)

    def __all_routines(self) -> dict[str, Any]:
        """Listing the templates runs the compiler again, which most programs do not need."""
        if not self.__is_complete:
            for listing in self.__source.routines_on_demand():
                self.__routines.setdefault(listing["name"], Routine(self.__source, listing))
            self.__is_complete = True
        return self.__routines

    def __find(self, name: str) -> Any:
        try:
            routines = self.__routines if name.startswith("__") else self.__all_routines()
        except (OSError, CompileError) as error:
            raise AttributeError(f"no entry '{name}', unless it is a template: {error}") from None
        if name not in routines:
            raise AttributeError(f"no entry '{name}'; the entries are: {', '.join(routines)}")
        return routines[name]

    @compiling.followed_as(compiling.attribute)
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, self.__find(name))

    def __dir__(self) -> list[str]:
        return list(self.__all_routines())

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return manual.contents(self.__all_routines().values())

    def __reduce__(self) -> tuple[object, ...]:
        return Module, (self.__source,)

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __repr__(self) -> str:
        return f"<sk.Module {self.__source.name!r}>"


def _words(options: Iterable[str]) -> tuple[str, ...]:
    if isinstance(options, str):
        raise TypeError("options are a list")
    return tuple(options)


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
    if isinstance(include, (str, os.PathLike)):
        raise TypeError("include is a list")
    words = [f"-D{name}={value}" for name, value in (defines or {}).items()]
    words += [f"-I{os.path.abspath(folder)}" for folder in include]
    return Module(Source(str(Path(path).absolute()), (*words, *_words(options))))


@compiling.followed_as(compiling.library)
def library(name: str, *, options: Iterable[str] = ()) -> Module:
    """A part of the standard library, such as "image". Its routines are compiled as they are used."""
    return _library(name, _words(options))


@functools.cache
def _library(name: str, options: tuple[str, ...]) -> Module:
    return Module(Source(name, options, is_library=True))


def operator(routine: Any, /, *arguments: Any, **named: Any) -> tuple[Any, tuple[Any, ...]]:
    """The PyTorch operator that this call would become in a graph, and its arguments."""
    from sk.pytorch import operators

    return operators.find(routine, arguments, named)


def use_device(backend: str, index: int = 0) -> None:
    """Chooses where calls on host arrays run: "cuda", "opencl" or "cpu"."""
    if backend not in _BACKENDS:
        raise ArgumentError(f"the back end is one of {', '.join(_BACKENDS)}, not {backend!r}")
    _native.use_device(_BACKENDS[backend], index)


def device() -> tuple[str, int, str]:
    """The back end, index and name of the device on which calls on host arrays run."""
    return _native.device()
