"""The inside of a loop nest: its summed axes and windows, its operands and its accumulators."""

from model import INT, Node, Type, literal
from operands import Operands, Place
from random_code import assign, binary, cast, variable
from shorthand import (
    all_of,
    apply,
    compare,
    counted,
    minus,
    modulo,
    negated,
    number,
    over,
    plus,
    times,
    when,
)
from sizes import size_variable

ELEMENTS = ["float"] * 12 + "double int int uint half uchar fixed short long".split()


def element_type(dice):
    return Type(dice.choice(ELEMENTS), dice.choice([1] * 14 + [2, 3, 4]))


class SumMaker:
    """Makes parts of a kernel that fills `target`. Its supplier gives it the streams to read."""

    def __init__(self, supplier, target):
        self.supplier, self.dice, self.sizes = supplier, supplier.dice, supplier.sizes
        self.target, self.stored = target, target.stream.type
        self.type = self.stored.loaded.promoted  # of the arithmetic
        self.operands, self.count = Operands(supplier), 0
        self.axes = target.stream.axes  # of the domain
        self.places = []  # the position along each, with merged axes taken apart
        self.work = []  # the sizes of the loops
        self.scalars = [variable("c", self.type)]  # that an operand may be combined with
        self.best_index = None
        self.outer = []  # the places of the loops around the one being made

    def local(self, stem, type=None):
        self.count += 1
        return variable(f"{stem}{self.count}", type or self.type)

    def read(self, places, may_stray=()):
        """An operand, sometimes computed from what is read."""
        dice, type = self.dice, self.type
        stored = self.stored if dice.chance(0.9) else self.stored.of(dice.choice(ELEMENTS))
        value = cast(self.operands.read(places, stored, may_stray), type)
        if not dice.chance(0.2):
            return value
        others = [*self.scalars[-2:], literal(type, 2), cast(dice.choice(places).index, type)]
        if type.is_float and self.supplier.has_edge_values and dice.chance(0.1):
            return Node("inexact", type, (value,), dice.choice(["sin", "tanh", "atan"]))
        if dice.chance(0.25):
            return apply(dice.choice(["min", "max"]), value, dice.choice(others))
        return binary(dice.choice("+-*"), value, dice.choice(others))

    def shuffled(self, items, probability):
        return self.dice.sample(items, len(items)) if self.dice.chance(probability) else list(items)

    def summed_axis(self, role):
        """Its place, and a function that puts a body in its loop once the operands are known."""
        dice, sizes, operands = self.dice, self.sizes, self.operands
        size = sizes.constant(dice.choice([2, 3, 4, 8, 16, 19])) if dice.chance(0.15) else None
        place = Place(self.local("k", INT), size or sizes.drawn(role))
        along = dice.choice(self.places + self.outer * 2)
        kinds = {"whole": 24, "given": 4, "trimmed": 3, "triangle": 4, "band": 1, "chunk": 2}
        kind = dice.choices(list(kinds), list(kinds.values()))[0]
        self.work.append(place.size)

        def enclose(body):
            first, end, p = 0, operands.size(place.size), along.index
            if kind == "given":
                end = size_variable(sizes.loosely(place.size, least=0))
            elif kind == "trimmed":
                first, end = dice.choice([0, 1, -1, 4]), plus(end, dice.choice([0, -1, 1, -4]))
            elif kind == "triangle":
                edge = plus(p, dice.choice([0, 1, 1]))
                first, end = dice.choice([(edge, end), (0, apply("min", edge, end)), (0, edge)])
                self.work += [along.size] * (end == edge)
            elif kind == "band":
                first, end = apply("max", minus(p, 5), 0), apply("min", plus(p, 6), end)
            elif kind == "chunk":
                chunk = size_variable(
                    sizes.derived(lambda n, m: -(-n // m), place.size, along.size)
                )
                first = times(p, chunk)
                end = apply("min", plus(first, chunk), end)
            return [counted(place.index, first, end, body)]

        if kind == "triangle" and along.size in sizes.roles and dice.chance(0.7):
            self.work[-1], place = along.size, place._replace(size=along.size)
        return place, enclose

    def window(self, along, is_dense):
        """The place in the source, the place among the taps, and a function as for a summed axis."""
        dice, sizes, size = self.dice, self.sizes, self.operands.size
        taps = (
            sizes.drawn("taps")
            if dice.chance(0.25)
            else sizes.constant(dice.choice([2, 3, 3, 3, 5, 7]))
        )
        stride, gap = (1 if is_dense else dice.choice([1] * n + [2, 2, 3]) for n in (8, 20))
        is_padded = is_dense or dice.chance(0.75)
        if is_padded:
            span = (
                along.size
                if stride == 1
                else sizes.derived(lambda n, by=stride: n * by, along.size)
            )
        else:
            span = sizes.derived(
                lambda n, t, by=stride: (n - 1) * by + (t - 1) * gap + 1, along.size, taps
            )
        count = size(taps)
        radius = number(count.detail // 2) if count.op == "literal" else over(count, 2)
        pad = radius if is_padded else number(0)
        if stride > 1 and dice.chance(0.3):
            stride = size_variable(sizes.constant(stride))
        index, centre = self.local("j", INT), times(along.index, stride)
        start = minus(centre, times(pad, gap))
        kind = dice.choice(["taps", "taps", "centred"] + ["absolute", "clipped"] * (gap == 1))
        self.work.append(taps)
        if kind == "taps":
            source, tap, bounds = plus(start, times(index, gap)), index, lambda: (0, size(taps))
        elif kind == "centred":
            source, tap = plus(centre, times(index, gap)), plus(index, pad)
            bounds = lambda: (minus(0, pad), minus(count, pad))
        else:
            source, tap, end = index, minus(index, start), plus(start, count)
            nearly = self.operands.nearly
            clipped = lambda: (
                apply("max", start, nearly(0)),
                apply("min", end, nearly(size(span))),
            )
            bounds = clipped if kind == "clipped" else lambda: (start, end)
        return Place(source, span), Place(tap, taps), lambda body: [counted(index, *bounds(), body)]

    def step(self, total, a, b):
        """Statements that fold two operands into `total`."""
        dice, gap = self.dice, self.local("gap")
        forms = {
            (assign(total, binary("*", a, b), "+"),): 14,
            (assign(total, binary("*", a, b), "-"),): 1,
            (assign(total, binary("+", binary("*", b, a), total)),): 1,
            (assign(gap, binary("-", a, b)), assign(total, binary("*", gap, gap), "+")): 3,
            (assign(total, apply("abs", binary("-", a, b)), "+"),): 1,
            (assign(total, apply(dice.choice(["min", "max"]), total, binary("+", a, b))),): 0.7,
            (assign(total, binary("+", binary("*", total, literal(self.type, 1)), a)),
             assign(total, b, "-")): 0.5,
        }  # fmt: skip
        return list(dice.choices(list(forms), list(forms.values()))[0])

    def term_guard(self, values, indices):
        dice, scalar = self.dice, Type(self.type.scalar)
        index, p = dice.choice(indices), dice.choice(self.places).index
        return dice.choice(
            [
                compare(cast(dice.choice(values), scalar), dice.choice(["!=", "!=", ">"]), 0),
                compare(cast(dice.choice(values), scalar), "!=", 0),
                compare(index, dice.choice(["<=", "!=", ">"]), p),
                compare(modulo(index, 3), "!=", 1),
                self.operands.flag(),
            ]
        )

    def accumulation(self, operands, indices, enclosures, may_stray=()):
        """The statements, and their result."""
        dice, type = self.dice, self.type
        outer_tests, self.operands.tests = self.operands.tests, []
        values = [self.read(places, may_stray) for places in operands]
        a, b = values[0], values[1] if values[1:] else dice.choice([values[0], self.scalars[-1]])
        b = binary(dice.choice("*+"), b, values[2]) if values[2:] else b
        totals = [self.local("sum") for _ in range(dice.choice([1] * 6 + [2, 3]))]
        body = [s for t, pair in zip(totals, [(a, b), (a, a), (b, b)]) for s in self.step(t, *pair)]
        if not values[1:] and dice.chance(0.5):
            body[-1] = assign(totals[-1], a, "+")
        if totals[1:] and dice.chance(0.2):
            body.append(assign(totals[0], totals[1], "-"))
        tests, self.operands.tests = self.operands.tests, outer_tests
        tests += [self.term_guard(values, indices)] * dice.chance(0.12)
        if tests and dice.chance(0.4):
            jump = Node("break" if dice.chance(0.1) else "continue")
            body = [*(when(negated(test), jump) for test in tests), *body]
        elif tests:
            body = [when(all_of(*tests), *body)]
        for enclose in reversed(enclosures):
            between = [assign(totals[0], self.scalars[0], dice.choice("+*"))] * dice.chance(0.06)
            body = self.shuffled([*enclose(body), *between], 0.5)
        starts = [literal(type, 0)] * 6 + [
            literal(type, -0.0 if type.is_float else 1),
            self.scalars[-1],
        ]
        start = self.read([dice.choice(self.places)]) if dice.chance(0.12) else dice.choice(starts)
        result = totals[0]
        for total in totals[1:]:
            result = binary(dice.choice("+-*"), result, total)
        return [assign(total, start) for total in totals] + body, result
