"""Makes `reduce for` loops, alone or nested, with plain loops, branches and `continue` inside."""

from model import INT, Node, Turns, Type, block, literal
from random_code import assign, binary, cast, extent, position, variable


class ReduceLoopMaker:
    """Terms are random code, which never sees the accumulators."""

    def __init__(self, code):
        self.code, self.dice = code, code.dice
        self.accumulators = [self.accumulator(i) for i in range(self.dice.randint(1, 3))]

    def accumulator(self, number):
        """Its variable, and the operators that may update it."""
        scalar = self.dice.choice(["float"] * 4 + ["double", "int", "ulong", "uchar", "short"])
        type = Type(scalar, self.dice.choice([1, 1, 1, 2, 3]))
        ways = ["+-"] * 4 + ["*", ["min"], ["max"], ["mix"]] + ([] if type.is_float else [*"&|^"])
        ways = self.dice.choice(ways)
        type = Type("uint") if ways == ["mix"] else type
        return variable(f"accumulator{number}", type), ways

    def update(self, counter):
        dice, code = self.dice, self.code
        target, operators = dice.choice(self.accumulators)
        type, operator = target.type, dice.choice(operators)
        if operator != "mix" and dice.chance(0.2):
            type = type.of("double" if type.is_float else "int")
        place = [counter] + [position(axis) for axis in range(1, code.gathers[-1].rank)]
        load = cast(code.gather(code.gathers[-1], place[::-1]), type)
        term = binary(dice.choice("**+-"), load, code.expression(type, dice.randint(0, 2)))
        return assign(target, term, operator)

    def statement(self, counter, depth):
        dice, kind = self.dice, self.dice.random()
        if kind < 0.15 and depth:
            return self.loop(depth - 1, dice.chance(0.5))
        if kind < 0.4:
            skip = dice.choice([self.code.condition(1, 1), cast(counter, Type("bool"))])
            action = Node("continue") if dice.chance(0.4) else self.update(counter)
            return Node("if", None, (skip, block(action), block()))
        return self.update(counter)

    def loop(self, depth, is_tree=True):
        dice, counter = self.dice, variable(f"turn{depth}", INT)
        most = literal(INT, 63 if depth else 15)
        lengths = [binary("&", varying, most) for varying in (position(0), extent("i0", 0))]
        ends = [literal(INT, dice.randint(-2, 1)), dice.choice([*lengths, most])]
        step = dice.choice([1, 1, 1, 2, 3, -1, -2])
        self.code.readable.append(counter)
        body = block(*(self.statement(counter, depth) for _ in range(dice.randint(1, 3))))
        self.code.readable.remove(counter)
        head = Turns(counter.detail, *ends[:: 1 if step > 0 else -1], step, is_tree)
        return Node("turns", None, (body,), head)

    def statements(self, total):
        targets = [target for target, _ in self.accumulators]
        starts = [assign(target, self.dice.literal(target.type)) for target in targets]
        return [*starts, self.loop(1), *(assign(total, cast(t, total.type), "+") for t in targets)]
