"""Random, well-typed expressions and statements, rich in edge values."""

import math
import random

from model import (
    BOOL,
    BY_RANK,
    FLOAT,
    INT,
    Function,
    Node,
    Parameter,
    Type,
    block,
    common,
    literal,
)

SCALARS = (
    ["float"] * 7
    + ["int"] * 4
    + "uint uint double double long ulong char uchar short ushort bool".split()
)
STORED = SCALARS + ["half", "fixed", "fixed", "shortfixed", "uchar"]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1.5, 3.0, -2.5, 0.1, 255.0, 1e-3, 7.0]
RARE_FLOATS = [math.inf, -math.inf, math.nan, 1e-40, 3e38, 2.0**31, 2.0**63, -(2.0**31), 16777217.0]
INTEGERS = [0, 1, 2, 3, -1, -2, 4, 5, 7, 8, 10, 16, 31, 32, 33, 63, 64, 100, 255, 256]
RARE_INTEGERS = [2**n + d for n in (7, 15, 16, 24, 31, 32, 63) for d in (-1, 0, 1)]
FLOAT_FUNCTIONS = {
    1: "abs floor ceil trunc rint round frac sqrt saturate sign".split(),
    2: "min max min max fmod step".split(),
    3: "fma lerp clamp smoothstep".split(),
}
INTEGER_FUNCTIONS = {1: "abs popcount clz".split(), 2: "min max mulhi".split(), 3: ["clamp"]}
INEXACT_FUNCTIONS = {
    1: "exp exp2 expm1 log log2 log1p sin cos tan asin acos atan sinh tanh cbrt erf rsqrt".split(),
    2: "pow atan2 hypot".split(),
}
BIT_CASTS = {"float": "uint", "double": "long", "int": "float", "ulong": "double"}


def binary(operator, a, b):
    if operator in ("<<", ">>"):
        return Node(
            "binary",
            Type(a.type.promoted.scalar, max(a.type.width, b.type.width)),
            (a, b),
            operator,
        )
    return Node("binary", common(a.type, b.type), (a, b), operator)


def cast(node, type):
    if node.type == type:
        return node
    if node.type.width not in (1, type.width):
        picks = tuple(i % node.type.width for i in range(type.width))
        node = Node("swizzle", Type(node.type.scalar, type.width), (node,), picks)
    return node if node.type == type else Node("cast", type, (node,))


def variable(name, type):
    return Node("variable", type, (), name)


def position(axis):
    return Node("position", INT, (), axis)


def extent(name, axis):
    return Node("extent", INT, (), (name, axis))


def assign(target, value, operator=""):
    return Node("assign", None, (value,), (target.detail, target.type, operator, None))


class Dice(random.Random):
    is_exact = True  # whether to keep to what the evaluator can compute

    def chance(self, probability):
        return self.random() < probability

    def type(self, scalars=SCALARS):
        return Type(self.choice(scalars), self.choice([1, 1, 1, 1, 1, 2, 3, 4]))

    def literal(self, type):
        usual, rare = (FLOATS, RARE_FLOATS) if type.is_float else (INTEGERS, RARE_INTEGERS)
        return literal(type, self.choice(rare if self.chance(0.12) else usual))


class Code:
    """Random expressions and statements over some variables."""

    def __init__(self, dice, name, readable, rank=0, result=None):
        self.dice, self.name, self.rank, self.result = dice, name, rank, result
        self.locals = [variable(f"x{i}", dice.type()) for i in range(dice.randint(1, 3))]
        self.readable, self.gathers = list(readable), []
        self.array = dice.type(), dice.choice([1, 2, 3, 4, 5, 6, 9, 40])
        self.loop_depth, self.helper_count = 0, 0
        self.effect = None  # makes a statement that scatters or pushes

    def leaf(self, type):
        dice = self.dice
        if self.gathers and dice.chance(0.25):
            return cast(self.gather(dice.choice(self.gathers)), type)
        if self.rank and dice.chance(0.08):
            axis = dice.randrange(self.rank)
            return cast(position(axis) if dice.chance(0.7) else extent("i0", axis), type)
        if not self.readable or dice.chance(0.22):
            return dice.literal(type)
        alike = [node for node in self.readable if node.type.scalar == type.scalar]
        return cast(dice.choice(alike if alike and dice.chance(0.6) else self.readable), type)

    def gather(self, parameter, subscripts=None):
        axes, type = range(parameter.rank), parameter.type.loaded
        can_sample = type.scalar == "float" and not (subscripts or parameter.is_boxed)
        if can_sample and self.dice.chance(0.1):
            return Node("sample", type, tuple(map(self.coordinate, axes)), parameter)
        subscripts = tuple(subscripts or map(self.subscript, reversed(axes)))
        has_row = parameter.rank > 1 and not parameter.is_boxed and subscripts[-1].type == INT
        op = "row" if has_row and self.dice.chance(0.15) else "gather"
        return Node(op, type, subscripts, parameter)

    def coordinate(self, axis):
        scale, shift = (literal(FLOAT, self.dice.choice(FLOATS)) for _ in range(2))
        return binary("-", binary("*", cast(position(axis), FLOAT), scale), shift)

    def subscript(self, axis):
        dice, kind = self.dice, self.dice.random()
        near = binary("+", position(axis), literal(INT, dice.randint(-3, 3)))
        if kind < 0.58:
            return near
        if kind < 0.66:
            return self.clamped(near, axis)
        if kind < 0.70:
            return dice.literal(INT)
        if kind < 0.75:
            far = dice.choice([dice.literal(INT), extent("i0", axis)])
            return binary(dice.choice("+-"), *dice.sample([far, near], 2))
        if kind < 0.85:
            step = literal(FLOAT, dice.choice([-1.0, 1.0, 2.0, 0.5, -0.5, 0.75]))
            return binary("+", cast(position(axis), FLOAT), step)
        if kind < 0.92:
            return binary(
                dice.choice(["*", "/", "-", "^"]), near, literal(INT, dice.randint(-2, 3))
            )
        return cast(
            dice.choice(self.readable or [near]), Type(dice.choice(["int", "int", "float"]))
        )

    def clamped(self, subscript, axis):
        """An edge rule that the program spells out."""
        last = binary("-", extent("i0", axis), literal(INT, self.dice.choice([1, 1, 1, 2])))
        for name, bound in self.dice.sample(
            [("max", literal(INT, 0)), ("min", last)], self.dice.randint(1, 2)
        ):
            subscript = Node("function", INT, (subscript, bound), name)
        return subscript

    def operand(self, type, depth):
        """Mostly of `type`; sometimes one that must be converted or widened implicitly."""
        if self.dice.chance(0.12):
            type = type.of(
                self.dice.choice([s for s in SCALARS if type.is_float or not Type(s).is_float])
            )
        return self.expression(Type(type.scalar) if self.dice.chance(0.2) else type, depth)

    def condition(self, width, depth):
        dice, type = self.dice, Type(self.dice.choice(SCALARS), width)
        if depth > 0 and dice.chance(0.25):
            sides = self.condition(width, depth - 1), self.condition(width, depth - 1)
            return Node("logical", type.of("bool"), sides, dice.choice(["&&", "||"]))
        if dice.chance(0.08):
            return Node("unary", type.of("bool"), (self.expression(type, depth - 1),), "!")
        if width == 1 and dice.chance(0.08):
            return Node(
                "function", BOOL, (self.condition(3, depth - 1),), dice.choice(["any", "all"])
            )
        if type.is_float and dice.chance(0.1):
            name = dice.choice(["isnan", "isinf", "isfinite"])
            return Node("function", type.of("bool"), (self.expression(type, depth - 1),), name)
        sides = self.expression(type, depth - 1), self.operand(type, depth - 1)
        return Node(
            "compare", type.of("bool"), sides, dice.choice(["<", "<=", ">", ">=", "==", "!="])
        )

    def operator(self, type):
        return self.dice.choice(
            list("+++--***/") + ([] if type.is_float else [*"%&|^", "<<", ">>"])
        )

    def arithmetic(self, type, depth):
        return binary(self.operator(type), self.operand(type, depth), self.operand(type, depth))

    def unary(self, type, depth):
        operator = "-" if type.is_float else self.dice.choice("-~")
        return Node("unary", type.promoted, (self.expression(type, depth),), operator)

    def function(self, type, depth):
        op, type, count = "function", type.promoted, self.dice.choice([1, 1, 2, 2, 3])
        name = self.dice.choice((FLOAT_FUNCTIONS if type.is_float else INTEGER_FUNCTIONS)[count])
        is_inexact = type.is_float and count < 3 and not self.dice.is_exact
        if is_inexact and self.dice.chance(0.5):
            op, name = "inexact", self.dice.choice(INEXACT_FUNCTIONS[count])
        return Node(op, type, tuple(self.expression(type, depth) for _ in range(count)), name)

    def select(self, type, depth):
        condition = self.condition(self.dice.choice([1, type.width]), depth)
        return Node(
            "select", type, (condition, self.expression(type, depth), self.expression(type, depth))
        )

    def conversion(self, type, depth):
        if type.scalar in BIT_CASTS and self.dice.chance(0.2):
            return Node("bits", type, (self.expression(type.of(BIT_CASTS[type.scalar]), depth),))
        if self.dice.chance(0.2):
            return self.condition(type.width, depth)
        return self.expression(type.of(self.dice.choice(SCALARS)), depth)

    def vector(self, type, depth):
        dice, wide = self.dice, Type(type.scalar, self.dice.randint(2, 4))
        if type.width > 1 and dice.chance(0.5):
            first = dice.randint(1, type.width - 1)
            parts = (
                self.expression(Type(type.scalar, n), depth) for n in (first, type.width - first)
            )
            return Node("construct", type, tuple(parts))
        if type.is_float and dice.chance(0.3):
            sides = self.expression(wide, depth), self.expression(wide, depth)
            return Node("function", Type(type.scalar), sides, dice.choice(["dot", "distance"]))
        picks = tuple(dice.randrange(wide.width) for _ in range(type.width))
        return Node("swizzle", type, (self.expression(wide, depth),), picks)

    def element(self, type, depth):
        return Node("element", self.array[0], (self.expression(INT, min(depth, 1)),), self.array[1])

    def table(self, type, depth):
        dice, type = self.dice, Type(self.dice.choice([type.scalar, "uchar"]))
        values = tuple(dice.literal(type) for _ in range(dice.choice([1, 3, 5, 17])))
        index = self.expression(INT, min(depth, 1))
        return Node("table", type, (index,), (f"{self.name}_table{dice.getrandbits(32)}", values))

    def call(self, type, depth):
        if self.result or self.helper_count == 2:
            return self.arithmetic(type, depth)
        self.helper_count += 1
        name = f"{self.name}_helper{self.helper_count}"
        parameters = tuple(Parameter(f"p{i}", "constant", self.dice.type()) for i in range(2))
        code = Code(self.dice, name, [variable(p.name, p.type) for p in parameters], result=type)
        body = block(*code.statements(2, 1), Node("return", None, (code.expression(type, 2),)))
        arguments = tuple(self.expression(p.type, depth) for p in parameters)
        return Node("call", type, arguments, Function(name, parameters, body, type))

    def expression(self, type, depth):
        if depth <= 0 or self.dice.chance(0.12):
            return self.leaf(type)
        forms = {
            self.arithmetic: 20,
            self.unary: 2,
            self.function: 6,
            self.select: 3,
            self.conversion: 4,
            self.vector: 2,
            self.element: 1,
            self.table: 0.7,
            self.call: 0.6,
        }
        form = self.dice.choices(list(forms), list(forms.values()))[0]
        return cast(form(type, depth - 1), type)

    def assignment(self):
        dice, target = self.dice, self.dice.choice(self.locals)
        if dice.chance(0.12):
            parts = self.expression(INT, 1), self.expression(self.array[0], 2)
            return Node("store", None, parts, self.array[1])
        picks, type = None, target.type
        if type.width > 1 and dice.chance(0.3):
            picks = tuple(dice.sample(range(type.width), dice.randint(1, type.width)))
            type = Type(type.scalar, len(picks))
        operator = self.operator(type) if target in self.readable and dice.chance(0.5) else ""
        value = self.operand(type, dice.randint(1, 3))
        self.readable += [target] * (target not in self.readable)
        return Node("assign", None, (value,), (target.detail, target.type, operator, picks))

    def counter(self, type=INT):
        return variable(f"k{self.loop_depth}_{type}", type)

    def repeat(self, header, make_body, style="for"):
        """`header` is the counter, its first value, its test and bound, and its operator and step."""
        index, first, test, bound, operator, step = header
        self.loop_depth += 1
        self.readable += [index] * (index not in self.readable)
        body = block(*make_body(index))
        self.loop_depth -= 1
        goes_on = Node("compare", BOOL, (index, bound), test)
        advance = assign(index, literal(INT, step), operator)
        return Node("for", None, (assign(index, first), goes_on, advance, body), style)

    def loop(self, first, end, make_body, test="<"):
        return self.repeat((self.counter(), first, test, end, "+", 1), make_body, "counted")

    def any_loop(self, make_body):
        """Of at most ten turns, counted in one of the ways that people write."""
        dice, number = self.dice, lambda value: literal(INT, value)
        index = self.counter(Type(dice.choice(["int"] * 6 + "uint long uchar short float".split())))
        is_signed, step = index.type.scalar[0] != "u", dice.choice([1, 1, 2, 3])
        first = number(dice.randint(-2 * is_signed, 1))
        steady = dice.choice([position(0), extent("i0", 0)]) if self.rank else first
        steady = binary("&", steady, number(7))
        end = dice.choice(
            [number(dice.randint(0, 6)), binary("&", self.expression(INT, 1), number(7))]
        )
        style = dice.choice(["for", "for", "for", "while", "do"])
        if style == "do" or dice.chance(0.5):
            return self.repeat(
                (index, first, dice.choice(["<", "<="]), end, "+", step), make_body, style
            )
        headers = [(number(0), "!=", steady, "+", 1), (number(1), "<=", end, "*", 2)]
        headers.append((end, ">", number(0), "-", 1))
        if is_signed:
            headers.append((end, ">=", first, "-", step))
        if not index.type.is_float:
            headers.append((end, ">", number(0), *dice.choice([("/", 2), (">>", 1)])))
        if index.type.scalar in ("int", "uint"):  # up to, or across, the end of the range
            for base, test in (2**31 - 8, "<"), (2**31 - 3, "!="), (-3, "!="):
                headers.append((number(base), test, binary("+", number(base), steady), "+", 1))
        return self.repeat((index, *dice.choice(headers)), make_body, style)

    def exchange(self):
        """In a loop, this makes values that must all move at once."""
        first = self.dice.choice(self.locals)
        second, spare = (
            variable(f"{name}_{first.type}", first.type) for name in ("other", "spare")
        )
        self.readable += [node for node in (first, second) if node not in self.readable]
        return block(assign(spare, first), assign(first, second), assign(second, spare))

    def jump(self):
        op = self.dice.choice(["break", "continue"] * 2 * bool(self.loop_depth) + ["return"])
        value = (self.expression(self.result, 1),) if self.result and op == "return" else ()
        return Node("if", None, (self.condition(1, 1), block(Node(op, None, value)), block()))

    def statement(self, depth):
        dice, kind = self.dice, self.dice.random()
        inner = lambda most: block(*self.statements(dice.randint(0, most), depth - 1))
        if kind < (0.25 if self.loop_depth else 0.05):
            return self.jump()
        if self.effect and dice.chance(0.25):
            return self.effect()
        if self.loop_depth and dice.chance(0.08):
            return self.exchange()
        if depth <= 0 or kind < 0.62:
            return self.assignment()
        if kind < 0.78:
            return Node("if", None, (self.condition(1, 2), inner(2), inner(1)))
        if kind < 0.83:
            subject = binary("&", self.expression(INT, 1), literal(INT, 3))
            falls_through = tuple(dice.chance(0.3) for _ in range(3))
            return Node("switch", None, (subject, inner(1), inner(1), inner(1)), falls_through)
        return self.any_loop(lambda _: self.statements(dice.randint(1, 3), depth - 1))

    def statements(self, count, depth):
        return [self.statement(depth) for _ in range(count)]

    def accumulation(self, total, terms):
        """Folds the terms into `total` in one of the ways that products and filters do."""
        dice, type = self.dice, total.type
        terms = [cast(term, type) for term in terms] + [self.leaf(type)]
        term = binary(dice.choice("***+-"), terms[0], terms[1])
        if dice.chance(0.2):
            term = binary(self.operator(type), term, cast(dice.choice(terms), type))
        step = assign(total, term, dice.choice("+++-"))
        if type.scalar in BY_RANK and dice.chance(0.25):
            step = assign(total, Node("function", type, (total, term), dice.choice(["min", "max"])))
        return [step, *self.statements(int(dice.chance(0.15)), 0)]
