"""The parameters of a nest's kernel, and the ways in which it reads them."""

from typing import NamedTuple

from model import INT, Node, Parameter, Type, literal
from random_code import binary, cast, extent, variable
from shorthand import all_of, apply, compare, minus, modulo, number, plus, select, times
from sizes import size_variable

RULES = ["clamp", "clamp", "clamp", "zero", "zero", "wrap", "mirror"]
UINT = Type("uint")


class Place(NamedTuple):
    """A subscript, and the name of the size that it is meant to stay below."""

    index: Node
    size: str


class Operands:
    def __init__(self, supplier):
        self.supplier, self.dice, self.sizes = supplier, supplier.dice, supplier.sizes
        self.parameters, self.views = [], []
        self.extents = {}  # for a size's name, the extents that are meant to have it
        self.tests = []  # that the statements using the latest reads must pass

    def size(self, name):
        """As a literal, a stream's extent or a constant argument."""
        if name in self.sizes.constants and self.dice.chance(0.9):
            return number(self.sizes.constants[name])
        if name in self.extents and self.dice.chance(0.85):
            return self.dice.choice(self.extents[name])
        scalar = self.dice.choice(["int"] * 8 + ["long", "ulong", "uint", "float"])
        return cast(size_variable(name, Type(scalar)), INT)

    def flag(self):
        return compare(self.sizes.argument("flag"), "!=", 0)

    def stated(self, view):
        stated, is_whole = [], lambda view: not (view.margin or view.reshape)
        if not is_whole(view) or self.dice.chance(0.7):
            return ()
        for name in view.stream.axes:
            texts = [
                f"extent({parameter.name}).{'xyzw'[other.stream.axes[::-1].index(name)]}"
                for parameter, other in zip(self.parameters, self.views)
                if parameter.kind == "gather" and is_whole(other) and name in other.stream.axes
            ]
            stated.append(self.sizes.constants.get(name) or "".join(texts[:1]))
        return tuple(stated)

    def bind(self, kind, view, rule=None):
        stream, name = view.stream, f"{kind[0]}{len(self.views)}"
        rank = 1 if view.reshape == "flat" else len(stream.axes)
        stated = self.stated(view) if kind == "gather" else ()
        self.parameters.append(Parameter(name, kind, stream.type, rank, False, rule, stated))
        self.views.append(view)
        return self.parameters[-1]

    def input(self, axes, type):
        parameter = self.bind("input", self.supplier.input(axes, type))
        return variable(parameter.name, parameter.type.loaded)

    def flattened(self, places):
        """Some neighbouring axes become one, as with a pointer and a row length."""
        while len(places) > 4 or len(places) > 1 and self.dice.chance(self.supplier.flatness):
            i = self.dice.randrange(len(places) - 1)
            outer, inner = places[i : i + 2]
            index = plus(times(outer.index, self.size(inner.size)), inner.index)
            merged = Place(index, self.sizes.merged(outer.size, inner.size))
            places = [*places[:i], merged, *places[i + 2 :]]
        return places

    def gather(self, places, type):
        is_loose = self.dice.chance(0.6)
        axes = tuple(self.sizes.loosely(p.size) if is_loose else p.size for p in places)
        view = self.supplier.gathered(axes, type)
        parameter = self.bind("gather", view, self.dice.choice(RULES))
        for axis, place in enumerate(places[::-1]) if view.stream.axes == axes else ():
            self.extents.setdefault(place.size, []).append(extent(parameter.name, axis))
        return parameter

    def nearly(self, value):
        """A limit that is now and then off by one."""
        return plus(value, self.dice.choice([-1, 1]) * self.dice.chance(0.07))

    def inside(self, index, n):
        if self.dice.chance(0.15):
            return compare(cast(index, UINT), "<", cast(self.nearly(n), UINT))
        low = self.dice.choice([(">=", self.nearly(0)), (">", self.nearly(-1))])
        high = self.dice.choice([("<", self.nearly(n)), ("<=", self.nearly(minus(n, 1)))])
        sides = [compare(index, *low), compare(index, *high)]
        return self.dice.choice(sides) if self.dice.chance(0.07) else all_of(*sides)

    def kept_inside(self, index, n, way):
        """An edge rule that the program spells out. Some fail more than one period away."""
        low, last = self.nearly(0), self.nearly(minus(n, 1))
        is_low, is_high = compare(index, "<", low), compare(index, ">", last)
        forms = {
            "clamp": [
                apply("clamp", index, low, last),
                apply("min", apply("max", index, low), last),
                apply("max", apply("min", index, last), low),
                select(is_low, low, select(is_high, last, index)),
            ],
            "wrap": [
                modulo(plus(index, n), self.nearly(n)),
                modulo(plus(index, n), n),
                modulo(plus(modulo(index, n), n), n),
                modulo(index, n),
                select(is_low, plus(index, n), select(is_high, minus(index, n), index)),
            ],
            "mirror": [
                apply("min", apply("abs", index), minus(times(last, 2), index)),
                select(
                    is_low, minus(0, index), select(is_high, minus(times(last, 2), index), index)
                ),
            ],
        }
        return self.dice.choice(forms[way])

    def element(self, parameter, places, may_stray):
        """`may_stray` holds the indices that are expected to leave the stream."""
        dice, type = self.dice, parameter.type.loaded
        load = lambda indices: Node("gather", type, tuple(indices), parameter)
        indices = [place.index for place in places]
        extents = [extent(parameter.name, axis) for axis in reversed(range(len(places)))]
        at_risk = [i for i, index in enumerate(indices) if index in may_stray]
        if not dice.chance(0.55 if at_risk else 0.08):
            return load(indices)
        at_risk = at_risk or range(len(indices))
        if dice.chance(0.06):
            extents = extents[::-1]
        way = dice.choice(["test", "test", "select", "clamp", "wrap", "wrap", "mirror"])
        if way not in ("test", "select"):
            for i in at_risk:
                indices[i] = self.kept_inside(indices[i], extents[i], way)
            return load(indices)
        inside = all_of(*(self.inside(indices[i], extents[i]) for i in at_risk))
        if way == "select":
            outside = literal(type, dice.choice([0, 0, 0, 1, -0.0 if type.is_float else -1]))
            return select(inside, load(indices), outside)
        self.tests.append(inside)
        return load(indices)

    def indirect(self, places):
        """One subscript is moved by what a table holds for another, or for itself."""
        moved, key = (self.dice.randrange(len(places)) for _ in range(2))
        table = self.gather([places[key]], INT)
        entry = cast(Node("gather", table.type.loaded, (places[key].index,), table), INT)
        index = plus(places[moved].index, binary("&", entry, number(3)))
        return [*places[:moved], places[moved]._replace(index=index), *places[moved + 1 :]]

    def read(self, places, type, may_stray=()):
        places = self.flattened(self.indirect(places) if self.dice.chance(0.03) else list(places))
        parameter = self.gather(places, type)
        value = self.element(parameter, places, may_stray)
        if len(places) > 1 and self.dice.chance(0.07):
            turned = [*places[:-2], places[-1], places[-2]]
            other = parameter if self.dice.chance(0.5) else self.gather(turned, type)
            value = select(self.flag(), cast(self.element(other, turned, ()), value.type), value)
        return value
