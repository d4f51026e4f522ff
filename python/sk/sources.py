"""A file with its options: what it offers, and its compiled entries."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from sk import _native, cache  # type: ignore[attr-defined]
from sk.errors import ArgumentError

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
        with cache.library(self.path, options) as built:
            return _native.load(built, cache.DESCRIPTOR, self.entry)

    def entry(self, name: str) -> Any:
        return self.entries()[name]

    def routines_on_demand(self) -> list[dict[str, Any]]:
        """What `entries` leaves out: a file's templates, or all of a library."""
        listed = json.loads(cache.run_skc(self.path, ["--emit=routines", *self.options]).stdout)
        if self.is_library:
            return [routine for routine in listed if not routine["name"].startswith("sk_")]
        return [routine for routine in listed if routine["template"] and not routine["library"]]
