"""A file with its options: what it offers, and its compiled entries."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from sk import _native, cache, compiling
from sk.errors import ArgumentError, Error

# For each part of the standard library, a file that includes it.
_LIBRARIES = Path(__file__).parent / "libraries"


@dataclasses.dataclass(frozen=True)
class Source:
    """It is what a pickle holds, so a library goes by name and not by its place."""

    name: str
    options: tuple[str, ...]
    is_library: bool = False

    @property
    def path(self) -> Path:
        if not self.is_library:
            return Path(self.name)
        known = sorted(file.stem for file in _LIBRARIES.glob("*.sk"))
        if self.name not in known:
            raise ArgumentError(f"the library is one of {', '.join(known)}, not {self.name!r}")
        return _LIBRARIES / f"{self.name}.sk"

    def entries(self, instance: str | None = None) -> dict[str, Any]:
        """Those of the whole file, or of one instance of a routine."""
        options = [*self.options, f"--instance={instance}"] if instance else list(self.options)
        with cache.library(self.path, options) as (built, version):
            entries = _native.load(built, cache.DESCRIPTOR)
        for name, entry in entries.items():
            entry._origin = Origin(self, instance, name, version)
            entry.__key__ = compiling.enrol_for_good(entry, f"{version} {name}")
        return entries

    def entry(self, name: str, instance: str | None = None) -> Any:
        return self.entries(instance)[name]

    def routines_on_demand(self) -> list[dict[str, Any]]:
        """What `entries` leaves out: a file's templates, or all of a library."""
        listed = json.loads(cache.run_skc(self.path, ["--emit=routines", *self.options]).stdout)
        if self.is_library:
            return [routine for routine in listed if not routine["name"].startswith("sk_")]
        return [routine for routine in listed if routine["template"] and not routine["library"]]


@dataclasses.dataclass(frozen=True)
class Origin:
    """What an entry was compiled from."""

    source: Source
    instance: str | None
    name: str
    version: str

    def recipe(self) -> tuple[object, ...]:
        """For pickle."""
        return self.source.entry, (self.name, self.instance)

    def gradient(self, parameters: tuple[str, ...], target: str | None) -> Any:
        """The entry that `using ... = gradient(name, parameters...)` would declare.

        A reduction to a stream has a `target` such as "sum=float"."""
        name = self.name.removesuffix("_to_stream") if target else self.name
        routine, _, clues = (self.instance or name).removesuffix(")").partition("(")
        clues = ",".join(filter(None, [clues, target]))
        request = f"gradient({routine},{','.join(parameters)})({clues})"
        (gradient,) = self.source.entries(request).values()
        if self.source.entry(self.name, self.instance)._origin != self:
            raise Error(
                f"{self.source.path} has changed since '{self.name}' was compiled, so the gradient "
                "would be another function's; load it again"
            )
        return gradient
