"""What `skc --emit=index` says of a file, and which definition a name at some place means."""

import dataclasses
import json
import re

Place = tuple[int, int]  # a line and a column in bytes, both from 1

_BRACKETS = re.compile(r"\[[^][]*\]")
_OWNER = re.compile(r"([A-Za-z_]\w*(?:\s*\.\s*\w+)*)\s*\.\s*$")
_VECTOR = re.compile(r"([a-z]+?(?:16)?)_?([234])")


@dataclasses.dataclass
class Definition:
    name: str
    kind: str  # routine, parameter, variable, constant, type, field or macro; or builtin
    declaration: str
    comment: str | None = None
    type: str | None = None  # the name of its type or, for a struct, its members' `owner`
    owner: str | None = None
    deduced: str | None = None  # its type, where the declaration does not spell that
    file: int | None = None  # the main file is 0
    place: Place = (0, 0)
    scope_end: Place | None = None  # of a local

    def __post_init__(self) -> None:
        self.place = (self.place[0], self.place[1])  # JSON has only lists
        self.scope_end = self.scope_end and (self.scope_end[0], self.scope_end[1])


@dataclasses.dataclass
class File:
    path: str
    library_text: str | None
    included_at: int | None  # a line of the main file


class Index:
    def __init__(self, text: str) -> None:
        found = json.loads(text or "{}")
        self.files = [File(**file) for file in found.get("files", [])]
        self.definitions = [Definition(**each) for each in found.get("definitions", [])]

    def is_in_library(self, definition: Definition) -> bool:
        return definition.file is not None and self.files[definition.file].library_text is not None

    def visible(self, at: Place) -> dict[str, Definition]:
        """Locals hide the user's names, which hide the library's and the built-in ones."""
        outer = [d for d in self.definitions if not d.scope_end and not d.owner]
        outer.sort(key=lambda d: (d.file is not None, not self.is_in_library(d)))
        inner = [
            d
            for d in self.definitions
            if d.file == 0 and d.scope_end and d.place <= at <= d.scope_end
        ]
        return {d.name: d for d in outer + sorted(inner, key=lambda d: d.place)}

    def _members(
        self, type_name: str | None, names: dict[str, Definition]
    ) -> dict[str, Definition]:
        seen = set()
        while type_name in names and type_name not in seen and names[type_name].type:
            seen.add(type_name)
            type_name = names[type_name].type
        if vector := _VECTOR.fullmatch(type_name or ""):
            scalar, letters = vector[1], "xyzw"[: int(vector[2])]
            return {c: Definition(c, "field", f"{scalar} {c}", type=scalar) for c in letters}
        return {d.name: d for d in self.definitions if d.owner and d.owner == type_name}

    def candidates(self, at: Place, before: str) -> dict[str, Definition]:
        """What a name at `at` could be; `before` is its line up to there."""
        names = self.visible(at)
        if not before.rstrip().endswith("."):
            return names
        while _BRACKETS.search(before):
            before = _BRACKETS.sub("", before)
        chain = _OWNER.search(before)
        found = names if chain else {}
        for name in re.findall(r"\w+", chain[1] if chain else ""):
            owner = found.get(name)
            found = self._members(owner.deduced or owner.type, names) if owner else {}
        return found

    def resolve(self, name: str, at: Place, before: str) -> Definition | None:
        declared = (d for d in self.definitions if (d.file, d.place, d.name) == (0, at, name))
        return next(declared, None) or self.candidates(at, before).get(name)
