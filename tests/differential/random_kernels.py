"""A kernel is random code around one of the skeletons that the scheduler looks for (a stencil, a
product, a row walk, a transpose, a `reduce for`), so that its transformations meet code they were not written for.
"""

from model import FLOAT, INT, Function, Node, Parameter, Type, block, launch, literal
from random_code import STORED, Code, assign, binary, cast, extent, position, variable
from reduce_loops import ReduceLoopMaker
from respelling import Respeller

INTEGERS = ["int", "int", "uint", "long", "ulong", "uchar", "short"]


class KernelMaker:
    """Takes its arguments from `pool`. Its first input, i0, has the shape of its outputs."""

    def __init__(self, pool, name, is_light):
        self.pool, self.dice, self.axes, self.is_light = pool, pool.dice, pool.axes, is_light
        self.type, self.margin = self.dice.type(STORED), pool.margin()
        self.parameters, self.views, self.radius = [], [], None
        self.is_cheap = is_light and pool.is_cheap
        self.code = Code(self.dice, name, [], rank=len(self.axes))
        self.total = variable("total", self.type.loaded)

    def bind(self, kind, view, *rules):
        stream, name = view.stream, f"{kind[0]}{len(self.views)}"
        rank = 1 if view.reshape == "flat" else len(stream.axes)
        self.parameters.append(Parameter(name, kind, stream.type, rank, stream.is_boxed, *rules))
        self.views.append(view)
        return self.parameters[-1]

    def input(self, kind, axes, type=None):
        view = self.pool.crop(self.pool.source(axes, type), self.margin)
        parameter = self.bind(kind, view)
        self.code.readable.append(variable(parameter.variable, parameter.type.loaded))

    def gather(self, axes, type=None):
        view = self.pool.gathered(axes, type)
        rules = ["clamp", "clamp", "clamp", "wrap", "mirror", "zero"]
        rule = "zero" if axes == "n" else self.dice.choice(rules)
        return self.bind("gather", view, rule, self.stated_extents(view))

    def stated_extents(self, view):
        if view.margin or view.reshape or self.margin or self.dice.chance(0.6):
            return ()
        known = {axis: f"extent(i0).{letter}" for axis, letter in zip(self.axes[::-1], "xyz")}
        known["k"] = self.pool.known_depth or ""
        return tuple(known.get(axis, "") for axis in view.stream.axes)

    def plain(self):
        code = self.code
        if self.dice.chance(0.5):
            code.gathers.append(self.gather(self.axes))
        return [assign(self.total, code.expression(self.total.type, 3 - self.is_cheap))]

    def stencil(self):
        dice, code, rank = self.dice, self.code, len(self.axes)
        source = self.gather(self.axes if dice.chance(0.9) else "k" * rank, self.type)
        as_float, has_radius = dice.chance(0.2), not self.is_cheap and dice.chance(0.2)
        is_clamped = not as_float and dice.chance(0.15)
        self.radius = literal(INT, dice.choice([-1, 0, 1, 1, 2, 3, 4])) if has_radius else None

        def around(offsets):
            if len(offsets) == source.rank:
                bases = [cast(position(a), FLOAT if as_float else INT) for a in range(rank)]
                subscripts = [binary("+", base, offset) for base, offset in zip(bases, offsets)]
                if is_clamped:
                    subscripts = [*map(code.clamped, subscripts, range(rank))]
                return code.accumulation(self.total, [code.gather(source, subscripts[::-1])])
            low = dice.randint(-3, 1)
            if len(offsets) == 2 or dice.chance(0.7 if self.is_cheap else 0.3):
                return around([*offsets, literal(INT, low)])
            bounds = literal(INT, low), literal(INT, low + dice.randint(1, 4))
            if has_radius:
                radius = variable("radius", INT)
                bounds = dice.choice([Node("unary", INT, (radius,), "-"), literal(INT, 0)]), radius
            test = "<=" if has_radius and dice.chance(0.8) else "<"
            return [code.loop(*bounds, lambda index: around([*offsets, index]), test)]

        return around([]) + (around([]) if dice.chance(0.3) else [])

    def product(self):
        """With one operand this is a row walk; with a 1-D output, an all-pairs loop."""
        dice, code, operands = self.dice, self.code, []
        for other in dice.sample(["h", "w"], dice.choice([1, 2, 2, 2])):
            axes = "".join(dice.sample(["k", other], 2)) if other in self.axes else "k"
            axes = ("d" if "d" in self.axes and dice.chance(0.8) else "") + axes
            operands.append((self.gather(axes, self.type), axes))

        def body(index):
            subscript = lambda axis: index if axis == "k" else position("whd".index(axis))
            terms = [code.gather(p, [*map(subscript, axes)]) for p, axes in operands]
            return code.accumulation(self.total, terms)

        first, axes = operands[0]
        end = extent(first.name, axes[::-1].index("k"))
        if dice.chance(0.1):
            end = binary("+", end, literal(INT, dice.choice([-1, 2])))
        return [code.loop(literal(INT, dice.choice([0, 0, 0, 0, 1, -1])), end, body)]

    def transpose(self):
        order = self.dice.sample(self.axes, len(self.axes)) if len(self.axes) != 2 else "wh"
        source = self.gather("".join(order), self.type)
        subscripts = [position("whd".index(axis)) for axis in order[: source.rank]]
        return self.code.accumulation(self.total, [self.code.gather(source, subscripts)])

    def reduce_loop(self):
        self.code.gathers.append(self.gather(self.axes))
        return ReduceLoopMaker(self.code).statements(self.total)

    def value_of(self, type):
        return cast(binary("+", cast(self.total, type), self.code.leaf(type)), type)

    def scatter(self):
        """Only exact sums and one-to-one stores, whose results collisions cannot change."""
        dice, code, is_sum = self.dice, self.code, self.dice.chance(0.6)
        type = Type(dice.choice(INTEGERS), dice.choice([1, 1, 1, 2])) if is_sum else self.type
        axes = "w" if is_sum and dice.chance(0.6) else self.axes
        counts_in_floats = is_sum and self.pool.scopes and dice.chance(0.3)
        if counts_in_floats:
            type = Type(dice.choice(["float", "double"]))
            target = self.pool.zeros(axes, type)
        else:
            target = self.pool.target(axes, type, is_plain=True)
        view = self.pool.crop(target, self.pool.margin())
        mirrored = [
            binary("-", extent("i0", axis), position(axis))
            if dice.chance(0.5)
            else binary("*", position(axis), literal(INT, dice.choice([1, 1, 2])))
            for axis in reversed(range(len(axes)))
        ]

        def effect(parameter):
            places = [code.expression(INT, 1) for _ in axes] if is_sum else mirrored
            value = self.value_of(INT if counts_in_floats else type.loaded)
            if counts_in_floats:
                value = cast(binary("&", value, literal(INT, 3)), type)
            return Node("scatter", None, (*places, value), (parameter, "+" * is_sum))

        return "scatter", view, None, effect

    def filter(self):
        def effect(parameter):
            push = Node("push", None, (self.value_of(self.type.loaded),), parameter.name)
            return Node("if", None, (self.code.condition(1, 1), block(push), block()))

        return "vout", self.pool.filtered(self.type), self.dice.choice([0, 1, 1, 2, 3]), effect

    def outputs(self, count):
        """The variable of each."""
        outputs = []
        for i in range(count):
            taken = [v.stream for v, p in zip(self.views, self.parameters) if p.is_written]
            target = self.pool.target(self.axes, self.dice.type(STORED) if i else self.type, taken)
            parameter = self.bind("output", self.pool.crop(target, self.margin))
            outputs.append(variable(parameter.variable, parameter.type.loaded))
        return outputs

    def choose_inputs(self):
        dice = self.dice
        self.input("input", self.axes, self.type)
        for kind, chance, axes in ("input", 0.2, "1"), ("input", 0.2, ""), ("resize", 0.07, "k"):
            if dice.chance(chance):
                self.input(kind, "".join(dice.choice(a + axes) for a in self.axes))
        if self.pool.has("n") and dice.chance(0.7):
            self.code.gathers.append(self.gather("n"))

    def choose_skeleton(self):
        """With the most random statements that may come before it, and after."""
        dice = self.dice
        skeletons = {self.plain: 8, self.stencil: 6, self.product: 3, self.transpose: 1}
        skeletons[self.reduce_loop] = 0 if self.is_cheap else 3
        skeletons[self.product] *= not self.is_cheap
        skeleton = dice.choices(list(skeletons), list(skeletons.values()))[0]
        amount = 4 if skeleton == self.plain and not self.is_light else dice.choice([0, 0, 1])
        return skeleton, 0 if self.is_cheap else amount

    def ending(self, outputs):
        """Adds every local to the result, so that the random code is not dead."""
        dice, code, total = self.dice, self.code, self.total
        for local in code.locals:
            if local in code.readable:
                yield assign(total, cast(local, total.type), dice.choice("+-"))
        for i, output in enumerate(outputs):
            yield assign(output, self.value_of(output.type) if i else cast(total, output.type))
            if output.detail.endswith(".value") and dice.chance(0.7):
                other_field = variable(output.detail.replace(".value", ".tag"), Type("char"))
                yield assign(other_field, code.leaf(INT))
        if code.effect:
            yield code.effect()

    def launch(self, make_constant, effect=None):
        """`effect` is "scatter" or "filter", for a kernel that does that instead of having outputs."""
        dice, code, constant = self.dice, self.code, self.dice.type()
        code.readable.append(variable("c", constant))
        self.choose_inputs()
        skeleton, amount = self.choose_skeleton()
        body = code.statements(dice.randint(0, amount), 2) + skeleton()
        if effect:
            *binding, make_effect = getattr(self, effect)()
            parameter = self.bind(*binding)
            code.effect = lambda: make_effect(parameter)
        outputs = self.outputs(0 if effect else dice.choice([1, 1, 1, 2]))
        code.locals += [output for output in outputs if dice.chance(0.3) and amount]
        code.readable += [output for output in outputs if dice.chance(0.1)] + [self.total] * 2
        body += [*code.statements(dice.randint(0, amount), 2), *self.ending(outputs)]
        constants = {"c": make_constant(constant)}
        if self.radius:
            constants["radius"] = self.radius
        parameters = (Parameter(name, "constant", node.type) for name, node in constants.items())
        body = Respeller(dice).rewrite(block(*body)) if dice.chance(0.4) else block(*body)
        over = [extent("i0", axis) for axis in reversed(range(len(self.axes)))] * dice.chance(0.15)
        kernel = Function(code.name, (*parameters, *self.parameters), body, over=tuple(over))
        return launch(kernel, constants.values(), self.views)
