"""Kernels that are loop nests: products, convolutions, searches, walks and changes of layout, over
any axes. Their loops are plain, until a Respeller has been over them."""

from model import INT, Function, Node, Parameter, Type, View, block, launch, literal
from operands import Place
from random_code import Code, assign, binary, cast, position, variable
from shorthand import (
    all_of,
    apply,
    compare,
    counted,
    known,
    minus,
    modulo,
    negated,
    number,
    over,
    plus,
    select,
    times,
    when,
)
from sizes import sizes_in
from sums import SumMaker


class NestMaker(SumMaker):
    def split(self, place, room):
        if place.size not in self.sizes.factors or not room or self.dice.chance(0.1):
            return [place]
        outer, inner = self.sizes.factors[place.size]
        length = self.operands.size(inner)
        row = over(place.index, length)
        column = self.dice.choice(
            [modulo(place.index, length), minus(place.index, times(row, length))]
        )
        if (known(length) or 0).bit_count() == 1 and self.dice.chance(0.5):
            row = binary(">>", place.index, number(known(length).bit_length() - 1))
            column = binary("&", place.index, minus(length, 1))
        return [*self.split(Place(row, outer), room - 1), Place(column, inner)]

    def find_places(self):
        for axis, size in enumerate(self.axes[::-1]):
            index = position(axis)
            if self.dice.chance(0.05):
                index = cast(cast(index, Type(self.dice.choice(["ulong", "uint", "float"]))), INT)
            room = 4 - len(self.places) - (len(self.axes) - axis)
            self.places[:0] = self.split(Place(index, size), room)

    def product(self, extra=()):
        """Each output axis belongs to one operand or to both. `extra` goes to the second."""
        dice, places = self.dice, self.shuffled(self.places, 0.4)
        rows, columns = ([places[-2]], [places[-1]]) if places[1:] else (places, [])
        if extra and dice.chance(0.5):
            rows, columns = rows + columns, []
        self.sizes.promote(place.size for place in rows + columns)
        shared = []
        for place in places[:-2]:
            dice.choice([shared, shared, rows, columns]).insert(0, place)
        roles = dice.choice([["summed"]] * 5 + [["minor", "summed"], ["middling", "taps"]])
        summed, enclosures, outer = [], [], self.outer
        for role in roles:
            place, enclose = self.summed_axis(role)
            summed, enclosures, self.outer = (
                [*summed, place],
                [*enclosures, enclose],
                [*self.outer, place],
            )
        self.outer = outer
        sides = [rows + summed, summed + columns + list(extra)]
        if dice.chance(0.1):
            sides.append(dice.choice([summed[-1:], *sides]))
        elif not extra and dice.chance(0.07):
            sides = [rows + columns + summed]
        operands = [shared + self.shuffled(side, 0.5) for side in sides]
        operands = [self.shuffled(places, 0.15) for places in operands]
        return self.accumulation(operands, [place.index for place in summed], enclosures)

    def convolution(self, extra=(), is_stencil=False):
        dice, others = self.dice, self.shuffled(self.places, 0.1 * (not is_stencil))
        has_channels = not is_stencil and dice.chance(0.15 + 0.55 * (len(others) > 2))
        is_channel_last = has_channels and others[1:] and dice.chance(0.5)
        outputs = [others.pop()] if is_channel_last else []
        count = min(dice.choice([1, 2, 2, 2]), max(len(others) - (has_channels > len(outputs)), 1))
        others, spatial = others[:-count], others[-count:]
        if has_channels and others and not outputs:
            outputs = [others.pop()]
        self.sizes.promote(place.size for place in [*spatial, *outputs][-2:])
        windows, taps, enclosures = map(list, zip(*(self.window(p, is_stencil) for p in spatial)))
        inputs = []
        if has_channels:
            channel, enclose = self.summed_axis("middling")
            inputs = [channel]
            enclosures = enclosures + [enclose] if is_channel_last else [enclose] + enclosures
        if is_channel_last:
            source, weights = others + windows + inputs, taps + inputs + outputs
        else:
            source, weights = others + inputs + windows, outputs + inputs + taps
        operands = [source, list(extra) + self.shuffled(weights, 0.15)]
        if not (outputs or extra) and dice.chance(0.25):
            operands.pop()
        strays, indices = [place.index for place in windows], [place.index for place in taps]
        return self.accumulation(operands, indices, self.shuffled(enclosures, 0.15), strays)

    def stencil(self):
        return self.convolution(is_stencil=True)

    def search(self):
        """An outer loop that keeps the best of an inner nest's results, or their sum."""
        dice, (candidate, enclose) = self.dice, self.summed_axis("summed")
        scalar = Type(self.type.scalar)
        best, self.best_index = self.local("best", scalar), self.local("at", INT)
        self.outer = [candidate]
        if dice.chance(0.1):  # then a turn needs the one before
            self.scalars = [self.scalars[0], *[cast(self.best_index, self.type)] * 2]
        if dice.chance(0.15):
            body, score = [], self.read([candidate, *self.places])
        else:
            body, score = dice.choice([self.product] * 5 + [self.convolution])([candidate])
        if dice.chance(0.2):
            total = self.local("total")
            clipped = apply("max", score, literal(self.type, 0))
            return enclose([*body, assign(total, clipped, "+")]), total
        score = cast(score, scalar)
        operator = dice.choice(["<", "<", "<", "<=", ">", ">="])
        worst = (float("inf") if scalar.is_float else 2**31 - 1) * (1 if "<" in operator else -1)
        is_better = compare(score, operator, best)
        kept = [(self.best_index, candidate.index), (best, score)]
        if dice.chance(0.7):
            body.append(when(is_better, *(assign(*pair) for pair in self.shuffled(kept, 0.5))))
        else:
            body += [assign(old, select(is_better, new, old)) for old, new in kept]
        start = [assign(best, literal(scalar, dice.choice([worst, worst, 0])))]
        start.append(assign(self.best_index, number(dice.choice([0, -1]))))
        return start + enclose(body), cast(dice.choice([best, self.best_index]), self.type)

    def two_passes(self):
        """The second loop uses the first one's result, as a softmax or a variance does."""
        place, enclose = self.summed_axis("summed")
        row = [self.shuffled([*(self.places[:-1] or self.places), place], 0.3)]
        first, result = self.accumulation(row, [place.index], [enclose])
        self.scalars.append(result)
        second, other = self.accumulation(row, [place.index], [enclose])
        return first + second, binary("-", other, result)

    def alternatives(self):
        """A uniform branch between two nests."""
        result, arms, works = self.local("either"), [], []
        for _ in range(2):
            statements, value = self.dice.choice([self.product, self.product, self.move])()
            arms.append([*statements, assign(result, value)])
            works, self.work = [*works, self.work], []
        self.sizes.works += [[*self.axes, *work] for work in works]
        return [when(self.operands.flag(), *arms[0], otherwise=arms[1])], result

    def moved(self, place):
        """Perhaps reversed, shifted or spread out, but still one to one."""
        dice, index = self.dice, place.index
        reversed_index = minus(minus(self.operands.size(place.size), 1), index)
        forms = [index, reversed_index, plus(index, dice.choice([-1, 1, 4])), times(index, 2)]
        return place._replace(index=dice.choices(forms, [12, 2, 1, 1])[0])

    def move(self):
        places = self.shuffled(self.places, 0.9)
        self.sizes.promote([places[-1].size, self.places[-1].size])
        return [], self.read(list(map(self.moved, places)))

    def pointwise(self):
        """Of streams like the output, and of some that repeat along an axis."""
        dice, result = self.dice, self.scalars[0]
        for i in range(dice.choice([1, 1, 2, 2, 3])):
            axes = tuple(dice.choice([size, "1"]) if i else size for size in self.axes)
            value = cast(self.operands.input(axes, self.stored), self.type)
            result = binary(dice.choice("+-*"), value, result)
        return [], result

    def ending(self, statements, result):
        dice, type = self.dice, self.type
        if dice.chance(0.15):
            result = apply("max", result, literal(type, 0))
        if dice.chance(0.1):
            result = binary("+", result, cast(self.operands.input(self.axes, self.stored), type))
        if self.supplier.has_edge_values and dice.chance(0.1):
            readable = [result, *self.scalars, *(place.index for place in self.places)]
            code = Code(dice, next(self.supplier.names), readable)
            result = binary("+", result, code.expression(type, 2))
        indices = [node for s in statements for node in s.walk() if node.detail == "counted"]
        if indices and dice.chance(0.06):  # the counter's last value
            result = binary("+", result, cast(dice.choice(indices).args[1].args[0], type))
        return cast(result, self.stored.loaded)

    def guarded(self, statements):
        """Under tests of the position. Those of extents fail only in a ragged run."""
        dice, operands = self.dice, self.operands
        tests, operands.tests = operands.tests, []
        if dice.chance(0.2):
            tests += [
                compare(p.index, "<", operands.nearly(operands.size(p.size))) for p in self.places
            ]
        if dice.chance(0.05):
            a, b = (dice.choice(self.places).index for _ in range(2))
            others = [compare(a, "<=", b), compare(modulo(a, 2), "==", 0), compare(a, ">", 2)]
            tests.append(dice.choice([*others, operands.flag()]))
        if tests and dice.chance(0.4):
            return [when(negated(all_of(*tests)), Node("return")), *statements]
        return [when(all_of(*tests), *statements)] if tests else statements

    def to_output(self, family):
        self.find_places()
        statements, result = family()
        value = self.ending(statements, result)
        output = variable(self.operands.bind("output", self.target).name, value.type)
        statements.append(assign(output, value, "+" * self.dice.chance(0.08)))
        if self.best_index and not self.target.margin and self.dice.chance(0.5):
            index = self.operands.bind("output", View(self.supplier.argument(self.axes, INT)))
            statements.append(assign(variable(index.name, INT), self.best_index))
        return statements

    def take_domain(self, order):
        """A scatter's domain is its first input, here with these of the target's axes."""
        self.axes = tuple(self.target.stream.axes[axis] for axis in order)
        element = cast(self.operands.input(self.axes, self.stored), self.type)
        self.find_places()
        wholes = {axis: Place(position(i), self.axes[-1 - i]) for i, axis in enumerate(order[::-1])}
        return element, wholes, self.operands.bind("scatter", self.target, "clamp")

    def to_scatter(self, family):
        """Only exact sums collide."""
        dice, rank = self.dice, len(self.axes)
        element, wholes, scatter = self.take_domain(self.shuffled(range(rank), 0.8))
        self.sizes.promote([wholes[rank - 1].size, self.axes[-1]])
        statements, result = family() if family != self.move else ([], element)
        indices = [self.moved(wholes[axis]).index for axis in range(rank)]
        is_sum = self.stored == self.type and not self.type.is_float and dice.chance(0.5)
        if is_sum:
            axis, other = dice.randrange(rank), dice.choice(indices)
            indices[axis] = dice.choice(
                [over(indices[axis], 2), plus(indices[axis], other), number(0)]
            )
        value = self.ending(statements, result)
        return [*statements, Node("scatter", None, (*indices, value), (scatter, "+" * is_sum))]

    def walk(self):
        """Each element writes a line of the target, and may go over it again."""
        dice, order = self.dice, list(range(len(self.axes)))
        along = order.pop(dice.randrange(len(order)))
        line = Place(self.local("k", INT), self.axes[along])
        state, wholes, scatter = self.take_domain(order)
        places = [wholes.get(axis, line) for axis in range(len(order) + 1)]
        self.sizes.promote([line.size, self.axes[-1]])
        self.work.append(line.size)
        total, end = self.local("state"), self.operands.size(line.size)

        def visit(value, index):
            indices = [index if place == line else place.index for place in places]
            store = Node(
                "scatter", None, (*indices, cast(total, self.stored.loaded)), (scatter, "")
            )
            return [assign(total, binary(dice.choice("+-"), value(indices), total)), store]

        source = self.read(self.shuffled(places, 0.2))
        self.operands.tests = []
        statements = [
            assign(total, state),
            counted(line.index, 0, end, visit(lambda _: source, line.index)),
        ]
        if self.stored == self.type and not self.target.margin and dice.chance(0.3):
            written = lambda indices: Node("gather", self.type, tuple(indices), scatter)
            statements.append(
                counted(line.index, 1, end, visit(written, minus(minus(end, 1), line.index)))
            )
        return statements

    def launch(self, families):
        """`families` gives the weight of each method that may make the body."""
        dice, name = self.dice, next(self.supplier.names)
        family = dice.choices(list(families), list(families.values()))[0]
        if family == "walk":
            statements = self.walk() if self.axes[1:] else self.to_output(self.product)
        elif family != "stencil" and dice.chance(0.4 if family == "move" else 0.05):
            statements = self.to_scatter(getattr(self, family))
        else:
            statements = self.to_output(getattr(self, family))
        body = self.supplier.respell(block(*self.guarded(statements)))
        self.sizes.works.append([*self.axes, *self.work])
        constants = {"c": literal(self.type, dice.choice([2, 3, -1])), **sizes_in(body)}
        parameters = [Parameter(name, "constant", node.type) for name, node in constants.items()]
        kernel = Function(name, (*parameters, *self.operands.parameters), body)
        return launch(kernel, constants.values(), self.operands.views)
