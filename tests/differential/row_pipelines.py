"""Pipelines that work along rows or columns, as a softmax does: maps, reductions and scans that
feed each other, and kernels whose elements all loop over their row."""

from model import INT, Fold, Node, Turns, Type, View, block, literal
from nest_pipelines import PipelineSupplier, operators_for
from nests import NestMaker
from operands import Place
from random_code import assign, binary, cast
from shorthand import counted, when

ELEMENTS = ["float"] * 6 + ["double", "int", "uchar", "half", "long"]


def without(axes, along):
    return tuple("1" if i == along % len(axes) else axis for i, axis in enumerate(axes))


class RowNestMaker(NestMaker):
    along = -1

    def statistic(self, along):
        """A loop that every element along that place would repeat, and its result."""
        dice, total = self.dice, self.local("total")
        turn = Place(self.local("k", INT), along.size)
        term = self.read([turn if place == along else place for place in self.places])
        updates = [assign(total, term, "+")] * 3 + [assign(total, term, "max")]
        body = [dice.choice(updates)]
        tests, self.operands.tests = self.operands.tests, []
        tests += [self.term_guard([term], [turn.index])] * dice.chance(0.2)
        for test in tests:
            body = [when(test, *body)]
        first, end = literal(INT, dice.choice([0, 0, 0, 1])), self.operands.size(along.size)
        loop = Node("turns", None, (block(*body),), Turns(turn.index.detail, first, end, 1, True))
        self.scalars.append(total)
        start = assign(total, dice.choice([literal(self.type, 0), self.scalars[0]]))
        return [start, loop if dice.chance(0.7) else counted(turn.index, first, end, body)], total

    def normalised(self):
        usual = self.places[self.along % len(self.places)]
        along = usual if self.dice.chance(0.8) else self.dice.choice(self.places)
        self.work.append(along.size)
        statements, result = [], cast(self.operands.input(self.axes, self.stored), self.type)
        for _ in range(self.dice.choice([1, 2])):
            loop, total = self.statistic(along)
            statements, result = statements + loop, binary(self.dice.choice("-*"), result, total)
        return statements, result

    def combined(self):
        """Of streams like the output, and of ones with a value for each row."""
        result = cast(self.operands.input(self.axes, self.stored), self.type)
        for _ in range(self.dice.choice([0, 1, 1, 2])):
            axes = self.dice.choice([self.axes] + [without(self.axes, self.along)] * 2)
            value = cast(self.operands.input(axes, self.stored), self.type)
            result = binary(self.dice.choice("+-*"), result, value)
        return [], result


class RowSupplier(PipelineSupplier):
    def stream(self, axes, type):
        """Mostly one of the latest."""
        alike = [s for s in self.streams if s.axes == axes and s.type == type]
        if alike and self.dice.chance(0.95):
            return self.dice.choice(alike[-2:] + alike[-1:])
        self.streams.append(self.argument(axes, type))
        return self.streams[-1]

    def gathered(self, axes, type):
        return View(self.stream(axes, type))

    def target(self, axes, type):
        alike = [s for s in self.streams if s.axes == axes and s.type == type]
        if alike and self.dice.chance(0.15):
            return self.dice.choice(alike)
        return (self.argument if self.dice.chance(0.2) else self.temporary)(axes, type)

    def map(self, target, families, along):
        maker = RowNestMaker(self, View(target))
        maker.along = along
        self.steps.append(maker.launch(families))

    def call(self):
        dice, sizes = self.dice, self.sizes
        self.flatness = 0
        type = Type(dice.choice(ELEMENTS), dice.choice([1] * 8 + [2, 3]))
        outer = [sizes.drawn("minor") for _ in range(dice.choice([1, 1, 1, 2, 3]))]
        along = len(outer) if dice.chance(0.7) else dice.randrange(len(outer))
        whole = (*outer[:along], sizes.drawn(dice.choice(["long", "summed"])), *outer[along:])
        rows = without(whole, along)
        self.stream(whole, type)
        maps = {"combined": 12, "normalised": 3, "pointwise": 1, "move": 0.3}
        for kind in dice.choices(
            ["reduce", "scan", "map", "row"], [5, 2, 3, 1], k=dice.randint(1, 4)
        ):
            source = self.stream(whole, type)
            target = self.target(whole if kind in ("scan", "map") else rows, type)
            if kind in ("map", "row"):
                self.map(target, maps if kind == "map" else {"combined": 1}, along)
            else:
                fold = Fold(kind, dice.choice(operators_for(type)), next(self.names))
                self.step("fold", source, target, callee=fold)
            self.streams.append(target)
        self.map(self.argument(whole, type) if dice.chance(0.8) else self.arguments[0], maps, along)
        return self.pipeline()
