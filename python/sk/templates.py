"""Routines that are compiled when first called, for the types of that call's arguments."""

import numbers
from typing import Any, NamedTuple

from sk import arrays, compiling, manual
from sk.errors import ArgumentError
from sk.sources import Source

_SCALARS = {
    "bool": "bool",
    "int8": "char",
    "uint8": "fixed",
    "int16": "short",
    "uint16": "shortfixed",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "uint64": "ulong",
    "float16": "half",
    "bfloat16": "bfloat16",
    "void16": "bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "float2",
    "complex128": "double2",
}
_OUTPUTS = ("output", "scatter")
_OPTIONAL = (*_OUTPUTS, "iterator")
_NO_CLUE = "a shape"  # the trait of an output that is given only that


class _Clue(NamedTuple):
    """An argument whose type is a template parameter."""

    name: str
    deduces: str
    position: int | None  # or it is given by name
    is_constant: bool
    is_output: bool
    may_be_image: bool


def _positions(parameters: list[dict[str, Any]], count: int, names: tuple[str, ...]) -> list[str]:
    """The parameters that `count` positional arguments go to, as in a call of an entry."""
    passed = [p for p in parameters if p["kind"] not in ("result", "vout")]
    spare = count - sum(p["kind"] not in _OPTIONAL and p["name"] not in names for p in passed)
    skipped = [p for p in passed if p["kind"] in _OPTIONAL][max(spare, 0) :]
    return [p["name"] for p in passed if p not in skipped][:count]


def _constant_type(value: Any) -> str | None:
    if getattr(value, "dtype", None) is not None:
        name = arrays.dtype_name(value.dtype)
        scalar = {"uint8": "uchar", "uint16": "ushort"}.get(name) or _SCALARS.get(name)
        return vector_of(scalar, len(value)) if value.shape else scalar
    if isinstance(value, (tuple, list)):
        found = set(map(_constant_type, value))
        common = next((t for t in ("double", "float", "long") if t in found), None)
        return vector_of(common or next(iter(found), None), len(value))
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, numbers.Integral):
        return "int" if -(2**31) <= int(value) < 2**31 else "long"
    return "float" if isinstance(value, numbers.Real) else arrays.symbol_kind(type(value))


def vector_of(scalar: str | None, count: int) -> str | None:
    stem = "bfloat16_" if scalar == "bfloat16" else scalar
    return f"{stem}{count}" if stem and not stem[-1].isdigit() and 2 <= count <= 4 else None


def _trait(clue: _Clue, value: Any) -> Any:
    """All that decides an argument's type, in a form that is quick to find and to hash."""
    if clue.is_constant:
        return _constant_type(value)
    array = value if hasattr(value, "dtype") else arrays.as_numpy(value)
    if array is None:
        return _NO_CLUE if clue.is_output and isinstance(value, tuple) else None
    shape: tuple[int, ...] = array.shape if clue.may_be_image else ()
    return array.dtype, int(shape[2]) if len(shape) == 3 and 2 <= shape[2] <= 4 else 1


def _deciding(traits: dict[_Clue, Any]) -> list[_Clue]:
    """One stream decides a type, so that the entry can say what is wrong with the others."""
    clues = [clue for clue, trait in traits.items() if trait is not _NO_CLUE]
    streams = {clue.deduces: clue for clue in reversed(clues) if not clue.is_constant}
    return [clue for clue in clues if streams.get(clue.deduces, clue) is clue]


class Routine:
    def __init__(
        self, source: Source, listing: dict[str, Any], given: tuple[str, ...] = ()
    ) -> None:
        self._source, self._listing, self._given = source, listing, given
        self._clues: dict[tuple[object, ...], list[_Clue]] = {}
        self._entries: dict[tuple[object, ...], Any] = {}
        self._instances: dict[str, Any] = {}
        self._chosen: dict[object, Routine] = {}
        self.__key__ = compiling.enrol(self)
        self.__doc__ = manual.describe(repr(self), listing["comment"])

    @compiling.followed_as(compiling.call)
    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        form = (len(arguments), *named)
        clues = self._clues.get(form)
        if clues is None:
            clues = self._clues[form] = self._find_clues(len(arguments), tuple(named))
        traits = [
            _trait(clue, named[clue.name] if clue.position is None else arguments[clue.position])
            for clue in clues
        ]
        key = (form, *traits)
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = self._instance(dict(zip(clues, traits)))
        return entry(*arguments, **named)

    @compiling.followed_as(compiling.item)
    def __getitem__(self, arguments: str | int | tuple[str | int, ...]) -> "Routine":
        """The same routine, with its leading template arguments given."""
        if arguments not in self._chosen:
            more = arguments if isinstance(arguments, tuple) else (arguments,)
            if not all(isinstance(argument, (str, numbers.Integral)) for argument in more):
                raise ArgumentError(f'template arguments are such as "uchar" or 3, not {more!r}')
            given = (*self._given, *(a if isinstance(a, str) else str(int(a)) for a in more))
            if len(given) > len(self._listing["template"]):
                raise ArgumentError(f"too many template arguments for {self!r}")
            self._chosen[arguments] = Routine(self._source, self._listing, given)
        return self._chosen[arguments]

    def dtype(self, name: str) -> Any:
        """The NumPy dtype of a parameter's elements, with no argument to go by."""
        return self._instance({}).dtype(name)

    def __reduce__(self) -> tuple[object, ...]:
        return Routine, (self._source, self._listing, self._given)

    def __deepcopy__(self, memo: object) -> "Routine":
        return self

    def __repr__(self) -> str:
        left = [
            parameter["name"] + (f" = {parameter['default']}" if parameter["default"] else "")
            for parameter in self._open_parameters()
        ]
        angled = f"<{', '.join([*self._given, *left])}>" if self._listing["template"] else ""
        declarations = ", ".join(p["declaration"] for p in self._listing["parameters"])
        return f"{self._listing['name']}{angled}({declarations})"

    def _open_parameters(self) -> list[dict[str, Any]]:
        return self._listing["template"][len(self._given) :]

    def _find_clues(self, count: int, names: tuple[str, ...]) -> list[_Clue]:
        parameters = self._listing["parameters"]
        positions = _positions(parameters, count, names)
        passed = [p for p in parameters if p["name"] in (*positions, *names)]
        for p in parameters:
            if p["kind"] in ("constant", "input", "gather") and p not in passed:
                raise ArgumentError(f"missing argument '{p['name']}' in {self!r}")
        deciding = []
        for wanted in self._open_parameters():
            users = [p for p in passed if p["deduces"] == wanted["name"]]
            streams = [p for p in users if p["kind"] != "constant"]
            is_certain = streams and streams[0]["kind"] not in _OUTPUTS  # which may be shapes
            deciding += streams[:1] if is_certain else users
        return [
            _Clue(
                p["name"],
                p["deduces"],
                positions.index(p["name"]) if p["name"] in positions else None,
                p["kind"] == "constant",
                p["kind"] in _OUTPUTS,
                self._source.is_library and p["brackets"] != 3,
            )
            for p in deciding
        ]

    def _type_of(self, clue: _Clue, trait: Any) -> str:
        name = self._listing["name"]
        if trait is None:
            expected = "a number" if clue.is_constant else "a NumPy array or a DLPack tensor"
            raise ArgumentError(f"{name}: argument '{clue.name}': expected {expected}")
        if clue.is_constant:
            return trait
        dtype, channels = trait
        scalar = _SCALARS.get(arrays.dtype_name(dtype))
        if not scalar:
            raise ArgumentError(
                f"{name}: argument '{clue.name}': its dtype, {dtype}, does not say an element "
                f'type; name one, as in {name}["float"]'
            )
        return vector_of(scalar, channels) or scalar

    def _instance(self, traits: dict[_Clue, Any]) -> Any:
        name = self._listing["name"]
        types = ",".join(f"{c.name}={self._type_of(c, traits[c])}" for c in _deciding(traits))
        instance = name + (f"<{','.join(self._given)}>" if self._given else "")
        instance += f"({types})" if types else ""
        if instance not in self._instances:
            self._instances[instance] = self._source.entries(instance)[name]
        return self._instances[instance]
