"""Writes counted loops as different people do, and in ways that only look like a counted loop.

Every spelling ends, after not many more turns than the plain loop has.
"""

from dataclasses import replace
from typing import NamedTuple

from model import FLOAT, INT, Node, Type, block, has_loose_jump, literal, steps_in
from random_code import assign, binary, cast, variable
from shorthand import (
    all_of,
    apply,
    compare,
    counted,
    known,
    loop,
    minus,
    modulo,
    negated,
    number,
    over,
    plus,
    substitute,
    times,
    when,
)

FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "!=": "!="}
FLOAT_LIMIT = 2**24  # of whole numbers without gaps


def is_natural(node):
    """Whether it is surely not negative."""
    if node.op == "function" and node.detail == "max":
        return any(map(is_natural, node.args))
    if node.op in ("binary", "function"):
        return node.detail in ("+", "*", "/", "%", "min") and all(map(is_natural, node.args))
    if node.op == "cast":
        return node.args[0].op == "variable" and is_natural(node.args[0])
    if node.op == "variable":
        return node.detail.startswith("n_")
    return node.op in ("position", "extent") or known(node) is not None and known(node) >= 0


def is_invariant(node, body):
    changed = {inner.detail[0] for inner in body.walk() if inner.op == "assign"}
    changed |= {step.args[0].detail for step in steps_in(body) if step.op == "fold" and step.args}
    return not any(
        inner.op == "element" or inner.op == "variable" and inner.detail in changed
        for inner in node.walk()
    )


def slope(node, index):
    """What it grows by with each step of `index`, or None if that varies."""
    if node == index or index not in node.walk():
        return number(int(node == index))
    if node.op != "binary" or node.type != INT or node.detail not in "+-*":
        return None
    (a, b), (da, db) = node.args, (slope(arg, index) for arg in node.args)
    if None in (da, db) or node.detail == "*" and 0 not in (known(da), known(db)):
        return None
    if node.detail == "*":
        return plus(times(da, b), times(a, db))
    return (plus if node.detail == "+" else minus)(da, db)


def promoted_with(node, old, new):
    """The arithmetic as C does it when `new`, of another type, is written in place of `old`."""
    if node.op == "binary" and node.detail in "+-*":
        return binary(node.detail, *(promoted_with(arg, old, new) for arg in node.args))
    return new if node == old else node


def with_raw_subscripts(node, index, counter, is_faithful):
    args = [with_raw_subscripts(arg, index, counter, is_faithful) for arg in node.args]
    if node.op == "gather":
        args = [
            promoted_with(a, index, counter) if a == index or not is_faithful else a for a in args
        ]
    return replace(node, args=tuple(args)) if args else node


class Loop(NamedTuple):
    index: Node
    first: Node
    end: Node
    body: Node

    @property
    def is_ordered(self):
        if None not in (known(self.first), known(self.end)):
            return known(self.first) <= known(self.end)
        return known(self.first) is not None and known(self.first) <= 0 and is_natural(self.end)

    @property
    def turns(self):
        length = minus(self.end, self.first)
        return length if self.is_ordered else apply("max", length, 0)

    def at(self, index):
        return substitute(self.body, self.index, index)


def as_loop(node):
    if node.op != "for" or node.detail != "counted":
        return None
    start, test, _, body = node.args
    (index, end), first = test.args, start.args[0]
    end = plus(end, int(test.detail == "<="))
    return Loop(index, first, end, body) if is_invariant(block(first, end), body) else None


class Respeller:
    """A faithful spelling runs the body on the same indices, in the same order."""

    def __init__(self, dice, is_faithful=False, sizes=None):
        """With `sizes`, a step may be an argument."""
        self.dice, self.is_faithful, self.sizes, self.count = dice, is_faithful, sizes, 0
        self.may_deceive = not is_faithful and dice.chance(0.3)
        self.copies = 1  # of the innermost statements

    def fresh(self, type=INT):
        self.count += 1
        return variable(f"q{self.count}", type)

    def rewrite(self, node):
        if node.type or not node.args:
            return node
        if not (plain := as_loop(node)):
            return replace(node, args=tuple(map(self.rewrite, node.args)))
        inner = len(plain.body.args) == 1 and as_loop(plain.body.args[0])
        if inner and self.dice.chance(0.1) and plain.index not in block(*inner[1:3]).walk():
            plain = self.merged(plain, inner)
        plain = plain._replace(body=self.rewrite(plain.body))
        if self.may_deceive and self.dice.chance(0.6):
            self.may_deceive = False
            return self.dice.choice([self.wrapping, self.rounding, self.tampered])(plain)
        forms = {self.plain: 5, self.headed: 12, self.strip_mined: 3, self.unrolled: 3}
        forms |= {self.overlong: 1, self.stepped: 1 if self.sizes else 0}
        if self.is_faithful and has_loose_jump(plain.body):
            forms[self.strip_mined] = forms[self.unrolled] = 0
        if self.copies > 2 or steps_in(plain.body):
            forms[self.unrolled] = 0
        return self.dice.choices(list(forms), list(forms.values()))[0](plain)

    def strays(self, probability):
        return not self.is_faithful and self.dice.chance(probability)

    def plain(self, of):
        return counted(of.index, of.first, of.end, of.body.args)

    def part(self, of):
        return self.headed(of) if self.dice.chance(0.25) else self.plain(of)

    def merged(self, outer, inner):
        turn, width = self.fresh(), inner.turns
        body = inner.at(plus(inner.first, modulo(turn, width)))
        body = substitute(body, outer.index, plus(outer.first, over(turn, width)))
        return Loop(turn, number(0), times(outer.turns, width), body)

    def counter_type(self, of):
        names = "int int int uint ulong ulong long float float double".split()
        bounds = list(block(of.first, of.end).walk())
        if all(n.op != "position" and (n.op != "variable" or is_natural(n)) for n in bounds):
            names += ["short", "ushort"]
        if all(known(bound) is not None and abs(known(bound)) < 16 for bound in of[1:3]):
            names += ["char", "uchar"]
        return Type(self.dice.choice(names))

    def exit_test(self, counter, first, end, step, lands):
        """`lands` says that the counter is sure to reach `end` exactly."""
        dice, operator = self.dice, "<" if step > 0 else ">"
        can_include = counter.type.scalar[0] != "u" or step < 0
        if lands and dice.chance(0.25):
            operator = "!="
        elif can_include and dice.chance(0.3):
            operator, end = operator + "=", minus(end, 1 if step > 0 else -1)
        if end.op == "cast" and is_natural(end) and is_natural(first) and operator == "<":
            end = end.args[0]  # an argument, in its own type
        if counter.type.promoted == counter.type and dice.chance(0.5):
            end = cast(end, counter.type)
        if operator == "<" and dice.chance(0.1):
            return negated(compare(counter, ">=", end))
        if dice.chance(0.15):
            return compare(end, FLIPPED[operator], counter)
        return compare(counter, operator, end)

    def range_of(self, of, counter):
        """The counter's first value, end and step, whether it lands on that end, and the index."""
        dice, own = self.dice, cast(counter, INT)
        is_signed = counter.type.scalar[0] != "u"
        fits = is_signed or is_natural(of.first) and is_natural(of.end)
        if fits and self.strays(0.15):
            if is_signed:
                return minus(of.end, 1), minus(of.first, 1), -1, of.is_ordered, own
            return of.end, of.first, -1, of.is_ordered, minus(own, 1)
        if fits and self.strays(0.08):
            return of.first, of.end, dice.choice([2, 3]), False, own
        if fits and dice.chance(0.65):
            return of.first, of.end, 1, of.is_ordered, own
        base, step = number(dice.choice([0, 0, 1, 5])), dice.choice([1, 1, -1, -1, 2, 3, -2])
        far = plus(base, times(of.turns, abs(step)))
        if step > 0:
            return base, far, step, True, plus(of.first, over(minus(own, base), step))
        return far, base, step, True, plus(of.first, over(minus(far, own), -step))

    def derived_counters(self, of):
        """Pairs of a subscript and its slope, for those that a running offset can replace."""
        found = [s for n in of.body.walk() if n.op == "gather" for s in n.args if s.type == INT]
        found = [s for s in dict.fromkeys(found) if is_invariant(s, of.body)]
        slopes = [(subscript, slope(subscript, of.index)) for subscript in found]
        return [(s, by) for s, by in slopes if by and known(by) != 0 and self.dice.chance(0.7)]

    def headed(self, of):
        """One loop, with any type of counter, direction, step, exit test and keyword."""
        dice, counter = self.dice, self.fresh(self.counter_type(of))
        first, end, step, lands, index = self.range_of(of, counter)
        start = [assign(counter, first)]
        advance = [assign(counter, number(abs(step)), "+" if step > 0 else "-")]
        body = of.body
        for subscript, by in self.derived_counters(of) if dice.chance(0.25) else ():
            offset = self.fresh()
            start.append(assign(offset, substitute(subscript, of.index, of.first)))
            advance.append(assign(offset, by, "+"))
            body = substitute(body, subscript, offset)
        if index == cast(counter, INT) and dice.chance(0.7):
            body = with_raw_subscripts(body, of.index, counter, self.is_faithful)
        body = substitute(body, of.index, index)
        test = self.exit_test(counter, first, end, step, lands)
        styles = ["for"] * 5 + ["break"]
        if not has_loose_jump(body, ["continue"]):
            styles += ["while_after", "while_after", "do_after"]
        spelt = loop(start, test, advance, body.args, style := dice.choice(styles))
        may_start_late = test.detail in ("<", "<=") and step > 0 and self.strays(0.5)
        if style == "do_after" and not may_start_late:
            spelt = when(compare(of.first, "<", of.end), spelt)
        return spelt if self.is_faithful else block(spelt, assign(of.index, index))

    def strip_mined(self, of):
        """A strip that strays overlaps the next, leaves a gap, or runs past the end."""
        dice, strip, offset = self.dice, self.fresh(), self.fresh()
        size = dice.choice([2, 3, 4, 8, 16, 32])
        size = self.sizes.argument("step") if self.sizes and dice.chance(0.2) else number(size)
        length = plus(size, dice.choice([-1, 1]) * self.strays(0.12))
        is_numbered = dice.chance(0.3)
        start = plus(of.first, times(strip, size)) if is_numbered else strip
        index = plus(start, offset)
        inside, body = compare(index, "<", of.end), of.at(index)
        shorter = apply("min", length, minus(of.end, start))
        step = [assign(offset, number(1), "+")]
        both = all_of(compare(offset, "<", length), inside)
        forms = [
            lambda: self.part(
                of._replace(first=start, end=apply("min", plus(start, length), of.end))
            ),
            lambda: self.part(Loop(offset, number(0), shorter, body)),
            lambda: counted(offset, 0, length, [when(inside, body)]),
            lambda: counted(offset, 0, length, [when(negated(inside), Node("break")), body]),
            lambda: loop([assign(offset, number(0))], both, step, [body]),
        ]
        inner = dice.choices(forms, [4, 2, 1, 1, 1])[0]()
        if self.strays(0.1):
            inner = counted(offset, 0, length, [body])
        if is_numbered:
            rounding = 0 if self.strays(0.15) else minus(size, 1)
            return counted(strip, 0, over(plus(of.turns, rounding), size), [inner])
        advance = [assign(strip, size, "+")]
        return loop([assign(strip, of.first)], compare(strip, "<", of.end), advance, [inner])

    def unrolled(self, of):
        """Copies that stray are out of order, or repeat one, or ignore the end."""
        dice, counter, factor = self.dice, self.fresh(), self.dice.choice([2, 2, 3, 4])
        self.copies *= factor
        offsets = dice.choices(range(factor), k=factor) if self.strays(0.15) else range(factor)
        indices = [plus(counter, offset) for offset in offsets]
        start, advance = [assign(counter, of.first)], [assign(counter, number(factor), "+")]
        inside, copies = compare(counter, "<", of.end), list(map(of.at, indices))
        if self.strays(0.35):
            return loop(start, inside, advance, copies)
        if dice.chance(0.35):
            guarded = [when(compare(i, "<", of.end), copy) for i, copy in zip(indices, copies)]
            return loop(start, inside, advance, [copies[0], *guarded[1:]])
        is_whole = dice.choice(
            [
                compare(plus(counter, factor - 1), "<", of.end),
                compare(plus(counter, factor), "<=", of.end),
                compare(counter, "<", minus(of.end, factor - 1)),
            ]
        )
        rest = loop([], inside, [assign(counter, number(1), "+")], [of.at(counter)])
        if factor == 2 and dice.chance(0.4) and not has_loose_jump(of.body):
            rest = when(inside, of.at(counter))
        return block(loop(start, is_whole, advance, copies), rest)

    def overlong(self, of):
        """A longer loop, whose body tests the true bounds."""
        early, late = compare(of.index, "<", of.first), compare(of.index, ">=", of.end)
        inside = all_of(compare(of.index, ">=", of.first), compare(of.index, "<", of.end))
        leave = when(late, Node(self.dice.choice(["break", "continue"])))
        body = self.dice.choice(
            [block(when(inside, of.body)), block(when(early, Node("continue")), leave, of.body)]
        )
        first, end = minus(of.first, self.dice.randint(0, 2)), plus(of.end, self.dice.randint(0, 3))
        return self.part(Loop(of.index, first, end, body))

    def deceptive(self, of, counter, first, test, step, index):
        body = of.body
        if index.type != INT and self.dice.chance(0.5):
            body = with_raw_subscripts(body, of.index, index, False)
        body = substitute(body, of.index, cast(index, INT))
        spelt = loop([assign(counter, number(first))], test, [assign(counter, step, "+")], [body])
        return block(spelt, assign(of.index, cast(index, INT)))

    def stepped(self, of):
        """The step is an argument. A float counter's start and step are whole only in some runs."""
        k = self.fresh(Type(self.dice.choice(["int", "long", "float", "float", "double"])))
        first, step = of.first, cast(self.sizes.argument("step"), k.type)
        if k.type.is_float:
            step = times(step, literal(k.type, self.dice.choice([1.0, 0.5])))
            first = plus(first, times(self.sizes.argument("count"), literal(k.type, 0.5)))
        return self.deceptive(of, k, first, compare(k, "<", of.end), step, k)

    def wrapping(self, of):
        """A counter that meets the end of its type's range, in some runs or in all."""
        dice, turns = self.dice, of.turns
        scalar = dice.choice("int int uint long ulong short ushort char uchar".split())
        type = Type(scalar)
        k, bits = self.fresh(type), 8 * type.dtype.itemsize
        top = 2 ** (bits - (scalar[0] != "u")) - 1
        base = literal(type, top - dice.choice([1, 2, 6, 15, 30]))
        since_base = minus(k, base)
        step = dice.choice([1, 1, 3])
        end = cast(plus(base, times(turns, step)), type)
        forms = [
            (base, compare(k, "!=", end), step, over(since_base, step) if bits > 8 else k),
            (base, compare(k, "<", cast(plus(base, turns), type)), 1, since_base),
            (base, compare(k, ">=", base), step, since_base),
            (base, compare(k, "!=", end), step, k),
        ]
        if scalar[0] == "u":
            last = cast(minus(turns, 1), type)
            forms += [(last, compare(k, "<", cast(turns, type)), -1, k)] * 2
        if bits == 8:  # it misses the way out, and goes round again
            forms.append((literal(type, top - 12), compare(k, "<", top - 2), 13, k))
        first, test, step, index = dice.choice(forms)
        return self.deceptive(of, k, first, test, number(step), index)

    def rounding(self, of):
        """A float counter whose values are not whole, or not exact."""
        dice, k, real = self.dice, self.fresh(FLOAT), lambda value: literal(FLOAT, float(value))
        turns, first = cast(of.turns, FLOAT), cast(of.first, FLOAT)
        step, near = dice.choice([0.1, 0.3, 0.7]), real(FLOAT_LIMIT - dice.choice([3, 4, 9, 20]))
        wide, shift = dice.choice([2, 3]), real(dice.choice([0.5, 0.3, -0.5, 0.75, 1e-4]))
        forms = [
            (real(0), times(turns, real(step)), step, binary("/", k, real(step))),
            (first, cast(of.end, FLOAT), dice.choice([0.5, 0.7, 1.1, 1.5]), k),
            (plus(first, shift), cast(of.end, FLOAT), 1, k),
            (first, plus(of.end, shift), 1, k),
            (near, plus(near, times(turns, wide)), wide, over(minus(k, near), wide)),
            (
                minus(real(FLOAT_LIMIT), turns),
                real(FLOAT_LIMIT - 1),
                1,
                minus(real(FLOAT_LIMIT), k),
            ),
        ]
        first, end, step, index = dice.choice(forms)
        test = compare(k, dice.choice(["<", "<", "<="]), end)
        return self.deceptive(of, k, first, test, real(step), index)

    def tampered(self, of):
        """The body moves the counter or the end, or leaves early."""
        dice, end = self.dice, self.fresh()
        is_now = compare(modulo(of.index, dice.choice([3, 5, 7])), "==", dice.randint(0, 2))
        is_late = compare(of.index, ">", dice.choice([0, 2, 7, 16, Node("position", INT, (), 0)]))
        extra = dice.choice(
            [
                when(is_now, assign(of.index, number(1), "+")),
                when(is_now, assign(end, number(1), "-")),
                assign(end, number(1), "-"),
                when(is_now, Node("continue")),
                when(is_late, Node(dice.choice(["break", "break", "return"]))),
            ]
        )
        start = [assign(of.index, of.first), assign(end, of.end)]
        advance, body = [assign(of.index, number(1), "+")], dice.sample([extra, of.body], 2)
        return loop(start, compare(of.index, "<", end), advance, body)
