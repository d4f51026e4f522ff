"""Cases made of loop nests. A pipeline grows backwards: each stream that a nest reads is an argument,
or is made by earlier steps, which may be nests themselves."""

import itertools
from dataclasses import replace

from model import INT, Case, Fold, Node, Step, Stream, Type, View, block, literal
from nests import NestMaker
from random_code import extent, variable
from random_pipelines import pipeline_call
from respelling import Respeller
from shorthand import compare, counted, when
from sizes import Sizes, size_variable, sizes_in
from sums import element_type

FAMILIES = {
    "product": 32, "convolution": 26, "search": 12, "move": 14, "walk": 5, "two_passes": 4,
    "alternatives": 3,
}  # fmt: skip
PRODUCERS = {"pointwise": 10, "move": 3, "stencil": 5, "product": 6, "convolution": 1, "walk": 1}
CONSUMERS = {**FAMILIES, "pointwise": 40, "stencil": 15}
ITERATED = {"stencil": 6, "product": 2, "pointwise": 1}


class Supplier:
    """Gives a nest its streams, which are all arguments."""

    def __init__(self, dice):
        self.dice, self.sizes = dice, Sizes(dice)
        self.names = (f"case@_{i}" for i in itertools.count())
        self.streams, self.arguments = [], []
        self.flatness = 0.7 if dice.chance(0.12) else 0
        self.has_edge_values = True

    def respell(self, body):
        return (
            Respeller(self.dice, sizes=self.sizes).rewrite(body) if self.dice.chance(0.75) else body
        )

    def argument(self, axes, type):
        self.arguments.append(Stream(f"s{len(self.arguments)}", type, tuple(axes)))
        self.sizes.works.append([*axes, self.sizes.constant(4)])
        return self.arguments[-1]

    def made(self, axes, type):
        return self.argument(axes, type)

    def stream(self, axes, type):
        alike = [s for s in self.streams if s.axes == axes and s.type.width == type.width]
        if alike and self.dice.chance(0.5):
            return self.dice.choice(alike)
        self.streams.append(stream := self.made(axes, type))
        return stream

    def input(self, axes, type):
        return View(self.stream(axes, type))

    def gathered(self, axes, type):
        return View(self.stream(axes, type))

    def result(self):
        dice, sizes = self.dice, self.sizes
        rank = dice.choice([1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 4])
        axes = [sizes.drawn("long" if rank == 1 else "minor") for _ in range(rank)]
        if rank > 1 and dice.chance(0.5 if self.flatness else 0.05):
            axes[-1] = sizes.constant(dice.choice([3, 8, 16, 24, 32, 64]))
        sizes.promote(axes if rank == 2 else [])
        while axes[1:] and dice.chance(self.flatness or 0.03):
            axes[-2:] = [sizes.loosely(sizes.merged(*axes[-2:]))]
        stream = self.argument(axes, element_type(dice))
        self.streams += [stream] * dice.chance(0.1)  # then it may be read too
        return stream

    def call(self):
        return NestMaker(self, View(self.result())).launch(FAMILIES)

    def case(self, seed):
        call = self.call()
        return Case(seed, call, self.sizes.runs(self.has_edge_values))


class PipelineSupplier(Supplier):
    def __init__(self, dice):
        super().__init__(dice)
        self.steps, self.temporaries = [], []
        self.producers_left = dice.choice([1, 1, 2, 2, 3])
        self.subject = None  # the stream that the next nest is to read

    def temporary(self, axes, type):
        def extent_of(name):
            found = [
                extent(s.name, s.axes[::-1].index(name)) for s in self.arguments if name in s.axes
            ]
            return literal(INT, 1) if name == "1" else found[0] if found else size_variable(name)

        name, extents = f"t{len(self.temporaries)}", tuple(map(extent_of, axes))
        self.temporaries.append(Stream(name, type, tuple(axes), extents=extents))
        self.sizes.works.append(list(axes))
        return self.temporaries[-1]

    def step(self, op, *views, callee=None):
        self.steps.append(Node(op, None, (), Step(tuple(map(View, views)), callee)))

    def nest(self, target, families, subject=None):
        self.subject = subject
        call = NestMaker(self, target).launch(families)
        self.subject = None
        self.steps.append(call)

    def steps_of(self, make):
        outer, self.steps = self.steps, []
        make()
        inner, self.steps = self.steps, outer
        return inner

    def crop(self, stream):
        margin = self.dice.choice([1, 2, 4])
        return View(stream, margin, tuple(self.dice.randint(0, margin) for _ in stream.axes))

    def reduction(self, target, source_axes, operators):
        fold = Fold("reduce", self.dice.choice(operators), next(self.names))
        source = self.stream(source_axes, target.type)
        if source.type != target.type:
            source = self.made(source_axes, target.type)
        self.step("fold", source, target, callee=fold)

    def iterate(self, now):
        """Steps from one stream to another, with a swap, a copy or a second step back."""
        dice, other = self.dice, self.temporary(now.axes, now.type)
        turn = variable(f"turn{len(self.temporaries)}", INT)

        def body():
            self.nest(View(other), ITERATED, now)
            way = dice.choice(["swap", "swap", "swap", "copy", "back"])
            if way == "back":
                return self.nest(View(now), ITERATED, other)
            self.step(way, other, now)
            if dice.chance(0.1):
                self.steps[-1] = when(compare(turn, "!=", 1), self.steps[-1])

        count = (
            self.sizes.drawn("count")
            if dice.chance(0.5)
            else self.sizes.constant(dice.randint(1, 4))
        )
        first_work = len(self.sizes.works)
        steps = self.steps_of(body)
        self.sizes.works += [[*work, count] for work in self.sizes.works[first_work:]]
        end = self.sizes.constants.get(count) or size_variable(count)
        self.steps.append(counted(turn, 0, end, steps))

    def produce(self, stream):
        dice, kind = self.dice, self.dice.random()
        if kind < 0.1:
            arms = [self.steps_of(lambda: self.nest(View(stream), PRODUCERS)) for _ in range(2)]
            flag = compare(self.sizes.argument("flag"), "!=", 0)
            self.steps.append(when(flag, *arms[0], otherwise=arms[1] * dice.chance(0.7)))
        elif kind < 0.3:
            self.step("copy", self.argument(stream.axes, stream.type), stream)
            self.iterate(stream)
        else:
            self.nest(View(stream), PRODUCERS)

    def made(self, axes, type):
        if not self.producers_left or self.dice.chance(0.25):
            return self.argument(axes, type)
        self.producers_left -= 1
        stream, subject, self.subject = self.temporary(axes, type), self.subject, None
        fits = lambda s: (
            len(s.axes) == len(axes) and all(a in (b, "1") for a, b in zip(axes, s.axes))
        )
        wider = [s.axes for s in self.streams if s.axes != axes and fits(s)]
        if wider:
            self.reduction(stream, wider[-1], operators_for(type))
        else:
            self.produce(stream)
        self.subject = subject
        return stream

    def input(self, axes, type):
        if self.subject and self.subject.axes == axes:
            subject, self.subject = self.subject, None
            return View(subject)
        return super().input(axes, type)

    def gathered(self, axes, type):
        if self.subject and len(self.subject.axes) == len(axes):
            subject, self.subject = self.subject, None
            return View(subject)
        if self.producers_left and len(axes) == 1 and axes[0] in self.sizes.factors:
            whole = self.made(self.sizes.factors[axes[0]], type)
            if whole in self.temporaries:  # an argument may not be contiguous
                return View(whole, reshape="flat")
        stream = self.stream(axes, type)
        return self.crop(stream) if self.dice.chance(0.08) else View(stream)

    def summed_result(self):
        """Partial results of a nest, and their sum along one axis, as in a split product."""
        dice, sizes = self.dice, self.sizes
        type = Type(dice.choice(["float", "int", "int", "uint"]))
        axes = [sizes.drawn(role) for role in ["minor", "major", "major"][dice.randint(0, 1) :]]
        reduced = dice.choice([0, 0, len(axes) - 1])
        result = self.argument([*axes[:reduced], "1", *axes[reduced + 1 :]], type)
        parts = self.temporary(axes, type)
        self.nest(View(parts), {"product": 5, "convolution": 1, "pointwise": 2})
        self.step("fold", parts, result, callee=Fold("reduce", "+", next(self.names)))

    def call(self):
        if self.dice.chance(0.15):
            self.summed_result()
        else:
            result = self.result()
            self.nest(View(result), CONSUMERS)
        return self.pipeline()

    def pipeline(self):
        steps = Respeller(self.dice, is_faithful=True).rewrite(block(*self.steps))
        scope = Node("scope", None, (steps,), tuple(self.temporaries))
        extents = (node for stream in self.temporaries for node in stream.extents)
        constants = sizes_in(replace(scope, args=(*scope.args, *extents)))
        return pipeline_call(next(self.names), constants, scope, self.arguments)


def operators_for(type):
    return ["min", "max"] + ["+", "+", "+"] * (not type.loaded.is_float or type == type.loaded)
