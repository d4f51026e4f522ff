"""Makes a valid case from a seed.

A kernel is random code around one of the skeletons that the scheduler looks for (a stencil, a
product, a row walk, a transpose), so that its transformations meet code they were not written for.
"""

from model import INT, Case, Fold, Function, Node, Parameter, Run, Stream, Type, block, literal
from random_code import STORED, Code, Dice, assign, binary, cast, position, variable

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 31, 32, 33, 36, 63, 64, 65, 68]
WIDE_EXTENTS = [127, 128, 129, 132, 255, 256, 257, 260, 513, 1028]


class CaseMaker:
    def __init__(self, seed):
        self.seed, self.dice, self.streams = seed, Dice(seed), {}
        self.axes = self.dice.choice(["w", "hw", "hw", "hw", "hw", "dhw"])
        self.temporaries, self.parameters = [], []

    def parameter(self, kind, axes, type=None):
        dice, earlier = self.dice, self.temporaries
        if earlier and axes == self.axes and dice.chance(0.85):
            source = earlier[-1] if dice.chance(0.7) else dice.choice(earlier)
        else:
            source = f"s{len(self.streams)}"
            self.streams[source] = Stream(type or dice.type(STORED), axes)
        edge = dice.choice(["clamp", "clamp", "clamp", "wrap", "mirror", "zero"])
        name = f"{kind[0]}{len(self.parameters)}"
        self.parameters.append(Parameter(name, kind, self.streams[source].type, source, edge))
        return self.parameters[-1]

    def reads(self, type):
        """A constant and some inputs."""
        dice, constant = self.dice, self.dice.type()
        self.parameters = [Parameter("c", "constant", constant, dice.literal(constant))]
        self.parameter("input", self.axes, type)
        if dice.chance(0.15):
            self.parameter("input", "".join(dice.choice([a, "1"]) for a in self.axes))
        if dice.chance(0.07):
            self.parameter("resize", "".join(dice.choice([a, "k"]) for a in self.axes))
        return [variable(p.name, p.type.loaded) for p in self.parameters]

    def plain(self, code, total, type):
        if self.dice.chance(0.5):
            code.gathers = [self.parameter("gather", self.axes)]
        return [assign(total, code.expression(total.type, 3))]

    def stencil(self, code, total, type):
        dice, rank = self.dice, len(self.axes)
        source = self.parameter("gather", self.axes if dice.chance(0.9) else "k" * rank, type)
        as_float = dice.chance(0.2)

        def around(offsets):
            if len(offsets) == rank:
                bases = [cast(position(a), Type("float") if as_float else INT) for a in range(rank)]
                subscripts = [binary("+", base, offset) for base, offset in zip(bases, offsets)]
                return code.accumulation(total, [code.gather(source, subscripts[::-1])])
            low = dice.randint(-3, 1)
            if len(offsets) == 2 or dice.chance(0.3):
                return around([*offsets, literal(INT, low)])
            bounds = literal(INT, low), literal(INT, low + dice.randint(1, 4))
            return [code.loop(*bounds, lambda index: around([*offsets, index]))]

        return around([]) + (around([]) if dice.chance(0.3) else [])

    def product(self, code, total, type):
        """With one operand this is a row walk; with a 1-D output, an all-pairs loop."""
        dice, operands = self.dice, []
        for other in dice.sample(["h", "w"], dice.choice([1, 2, 2, 2])):
            axes = "".join(dice.sample(["k", other], 2)) if other in self.axes else "k"
            axes = ("d" if "d" in self.axes and dice.chance(0.8) else "") + axes
            operands.append((self.parameter("gather", axes, type), axes))

        def body(index):
            subscript = lambda axis: index if axis == "k" else position("whd".index(axis))
            return code.accumulation(
                total, [code.gather(p, [*map(subscript, axes)]) for p, axes in operands]
            )

        first, axes = operands[0]
        end = Node("extent", INT, (), (first.name, axes[::-1].index("k")))
        if dice.chance(0.1):
            end = binary("+", end, literal(INT, dice.choice([-1, 2])))
        return [code.loop(literal(INT, dice.choice([0, 0, 0, 0, 1, -1])), end, body)]

    def transpose(self, code, total, type):
        order = self.dice.sample(self.axes, len(self.axes)) if len(self.axes) != 2 else "wh"
        source = self.parameter("gather", "".join(order), type)
        read = code.gather(source, [position("whd".index(axis)) for axis in order])
        return code.accumulation(total, [read])

    def kernel(self, number, is_last, is_light):
        dice, type = self.dice, self.dice.type(STORED)
        name = f"case@_kernel{number}"
        code = Code(dice, name, self.reads(type), rank=len(self.axes))
        output, total = variable("o", type.loaded), variable("total", type.loaded)
        skeleton = dice.choices(
            [self.plain, self.stencil, self.product, self.transpose], [8, 6, 3, 1]
        )[0]
        amount = 4 if skeleton == self.plain and not is_light else dice.choice([0, 0, 1])
        code.locals += [output] * dice.chance(0.3)
        code.readable += [output] * dice.chance(0.15)
        body = code.statements(dice.randint(0, amount), 2) + skeleton(code, total, type)
        code.readable += [total] * 2
        body += code.statements(dice.randint(0, amount), 2)
        result = total
        for local in code.locals:  # so that the random code is not dead
            if local in code.readable:
                result = binary(dice.choice("+-"), result, cast(local, total.type))
        body.append(assign(output, result))
        return Function(name, (*self.parameters, self.output(type, is_last)), block(*body))

    def output(self, type, is_last):
        name, alike = f"s{len(self.streams)}", Stream(type, self.axes)
        read = [p.source for p in self.parameters if self.streams.get(p.source) == alike]
        if is_last and read and not self.temporaries and self.dice.chance(0.2):
            return Parameter("o", "output", type, self.dice.choice(read))
        self.streams[name] = Stream(type, self.axes, not is_last)
        self.temporaries += [name] * (not is_last)
        return Parameter("o", "output", type, name)

    def fold(self, source):
        type, dice = self.streams[source].type, self.dice
        operator = dice.choice(["min", "max"] + ([] if type.loaded.is_float else ["+", "+", "^"]))
        kind = dice.choice(["reduce", "reduce", "scan"])
        axes = self.axes if kind == "scan" else "".join(dice.choice([a, "1"]) for a in self.axes)
        self.streams["folded"] = Stream(type, axes)
        return Fold(kind, operator, source)

    def run(self, layout):
        dice, rank = self.dice, len(self.axes)
        extents = {"1": 1, "d": dice.randint(1, 5), **{a: dice.choice(EXTENTS) for a in "hwk"}}
        if rank == 1 or rank == 2 and dice.chance(0.3):
            extents["w"] = dice.choice(WIDE_EXTENTS)
        if rank == 3:
            extents["h"] = min(extents["h"], 17)
        return Run(extents, layout)

    def case(self):
        dice = self.dice
        count, has_fold = dice.choice([1, 1, 1, 1, 2, 2, 3, 4]), dice.chance(0.12)
        kernels = tuple(
            self.kernel(i, i == count - 1 and not has_fold, count > 1) for i in range(count)
        )
        fold = self.fold(self.temporaries[-1]) if has_fold else None
        runs = tuple(map(self.run, ["DENSE", "DENSE", "ALIGNED_VIEW", "UNALIGNED_VIEW"]))
        return Case(self.seed, self.streams, kernels, fold, runs)


def generate(seed):
    return CaseMaker(seed).case()
