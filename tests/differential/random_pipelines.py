"""Random pipelines: chains of kernels, folds, sorts, copies and swaps, in loops and branches."""

from model import (
    INT,
    Fold,
    Function,
    Node,
    Parameter,
    Step,
    Type,
    View,
    block,
    launch,
    literal,
    steps_in,
    written_views,
)
from random_code import Code, assign, binary, cast, variable
from random_kernels import KernelMaker


def free_streams(body):
    """Those that a pipeline uses but does not declare."""
    declared = {stream for node in body.walk() if node.op == "scope" for stream in node.detail}
    used = [view.stream for step in steps_in(body) for view in step.detail.views]
    return [stream for stream in dict.fromkeys(used) if stream not in declared]


def pipeline_call(name, constants, body, shapers):
    """It takes the `shapers` even if no step does, since temporaries get their shapes from them."""
    written = {view.stream for step in steps_in(body) for view in written_views(step)}
    streams = dict.fromkeys([*shapers, *free_streams(body)])
    parameters = [
        Parameter(s.name, "output" if s in written else "input", s.type, len(s.axes), s.is_boxed)
        for s in streams
    ]
    parameters = (
        *(Parameter(n, "constant", node.type) for n, node in constants.items()),
        *parameters,
    )
    pipeline = Function(name, parameters, body, is_pipeline=True)
    return launch(pipeline, constants.values(), map(View, streams))


class PipelineMaker:
    def __init__(self, pool, names, constant):
        self.pool, self.dice, self.axes, self.names = pool, pool.dice, pool.axes, names
        self.constant = constant
        self.code = Code(self.dice, next(names), [variable("c", constant.type)])

    def scalar(self, type):
        return self.code.expression(type, 2) if self.dice.chance(0.6) else self.dice.literal(type)

    def kernel(self, effect=None):
        return KernelMaker(self.pool, next(self.names), True).launch(self.scalar, effect)

    def scatter(self):
        return self.kernel("scatter")

    def filter(self):
        return self.kernel("filter")

    def copy(self):
        pool, margin = self.pool, self.pool.margin()
        source = pool.source(self.axes, is_plain=True)
        target = pool.target(self.axes, source.type, is_plain=True)
        return Node("copy", None, (), Step((pool.crop(source, margin), pool.crop(target, margin))))

    def swap(self):
        pool = self.pool
        if not pool.declared():
            return self.kernel()
        first = pool.recent(pool.declared())
        alike = [s for s in pool.declared() if s.is_like(first) and s != first]
        second = (
            self.dice.choice(alike)
            if alike
            else pool.temporary(first.axes, first.type, first.is_boxed)
        )
        views = View(pool.mark_written(first)), View(pool.mark_written(second))
        return Node("swap", None, (), Step(views))

    def sort(self):
        whole = [s for s in self.pool.declared() if s.axes == self.axes]
        keys = [s for s in whole if s.type.width == 1 and not s.is_boxed]
        if not keys:
            return self.kernel()
        keys = self.pool.recent(keys)
        values = [s for s in whole if s != keys][-self.dice.randint(1, 2) :][:1]
        views = (View(self.pool.mark_written(s), reshape="flat") for s in [keys, *values])
        return Node("sort", None, (), Step(tuple(views)))

    def folds(self):
        """Several of one source can share a pass."""
        dice, margin = self.dice, self.pool.margin()
        source = self.pool.crop(self.pool.source(self.axes, is_plain=True), margin)
        kind = dice.choice(["scalar", "scalar", "reduce", "reduce", "scan"])
        axes = self.axes if kind == "scan" else "".join(dice.choice([a, "1"]) for a in self.axes)
        if kind == "reduce" and dice.chance(0.5):
            axes = self.axes[:-1] + "1"
        steps = []
        for _ in range(dice.choice([1, 1, 2, 3])):
            steps += [self.fold(source, kind, axes)] + [
                self.kernel() for _ in range(dice.chance(0.2))
            ]
        return block(*steps)

    def fold(self, source, kind, axes):
        dice, pool = self.dice, self.pool
        type = source.stream.type
        operators = ["min", "max"]
        if not type.loaded.is_float:
            operators += ["+", "+", "^", "first", "last"]
            operators += ["compose"] * 5 * (type.width == 2 and type.scalar != "bool")
        elif type == type.loaded:
            operators += ["+", "+"]
        fold = Fold(
            "scan" if kind == "scan" else "reduce", dice.choice(operators), next(self.names)
        )
        views = [source]
        if kind == "scalar" and type == type.loaded:
            result = variable(f"r{len(self.code.readable)}", type)
            self.code.readable += [result] * 3
            return Node("fold", None, (result,), Step(tuple(views), fold))
        views.append(pool.crop(pool.target(axes, type, is_plain=True), source.margin))
        return Node("fold", None, (), Step(tuple(views), fold))

    def float_sum(self):
        """The last steps. The sum goes straight to the host, and its terms are finite."""
        dice, pool = self.dice, self.pool
        source = pool.source(self.axes, is_plain=True)
        type = Type(dice.choice(["float", "float", "double"]), source.type.width)
        terms = pool.temporary(self.axes, type)
        limits = (literal(type, value) for value in (-1000.0, 1000.0))
        value = cast(variable("i0", source.type.loaded), type)
        body = assign(variable("o1", type), Node("function", type, (value, *limits), "clamp"))
        parameters = Parameter("i0", "input", source.type), Parameter("o1", "output", type)
        kernel = Function(next(self.names), parameters, block(body))
        kind = dice.choice(["reduce", "reduce", "scan"])
        sides = {"d": "d1", "h": "h1y", "w": "w1x"}
        axes = self.axes if kind == "scan" else "".join(dice.choice(sides[a]) for a in self.axes)
        views = View(terms), View(pool.argument(axes, type))
        fold = Node("fold", None, (), Step(views, Fold(kind, "+", next(self.names))))
        return [launch(kernel, [], [View(source), View(terms)]), fold]

    def observe(self, streams):
        """Brings to the host whatever nothing has read, so that it is not dead."""
        pool, steps = self.pool, []
        for stream in [s for s in streams if s in pool.unread]:
            pool.mark_read(stream)
            type, axes = stream.type, self.axes if stream.axes == "n" else stream.axes
            target = pool.argument(axes, type)
            if stream.axes != "n" and not stream.is_boxed and self.dice.chance(0.5):
                steps.append(Node("copy", None, (), Step((View(stream), View(target)))))
            else:
                steps.append(self.reader(stream, target))
        return steps

    def reader(self, stream, target):
        rank, type = len(target.axes), stream.type.loaded
        source = Parameter("g1", "gather", stream.type, len(stream.axes), stream.is_boxed, "zero")
        places = [Node("position", INT, (), axis) for axis in reversed(range(rank))]
        if source.rank < rank:
            row = binary("*", places[-2], Node("extent", INT, (), ("i0", 0)))
            places = [binary("+", row, places[-1])]
        body = assign(variable("o2", type), Node("gather", type, tuple(places), source))
        ends = Parameter("i0", "input", target.type), Parameter("o2", "output", target.type)
        kernel = Function(next(self.names), (ends[0], source, ends[1]), block(body))
        return launch(kernel, [], map(View, (target, stream, target)))

    def scope(self, count, depth, ending=list):
        pool = self.pool
        pool.scopes.append([])
        steps = [self.statement(depth) for _ in range(count)] + ending()
        steps += self.observe(pool.scopes[-1])
        declared = pool.scopes.pop()
        pool.visible = [stream for stream in pool.visible if stream not in declared]
        return Node("scope", None, (block(*steps),), tuple(declared))

    def loop(self, depth):
        end = literal(INT, self.dice.randint(0, 3))
        if self.dice.chance(0.5):
            end = binary("&", self.code.expression(INT, 1), literal(INT, 3))
        body = lambda _: [self.scope(self.dice.randint(1, 3), depth - 1)]
        return self.code.loop(literal(INT, 0), end, body)

    def branch(self, depth):
        condition = self.code.condition(1, 1)
        arms = (self.scope(self.dice.randint(least, 2), depth - 1) for least in (1, 0))
        return Node("if", None, (condition, *map(block, arms)))

    def nested(self, depth):
        outer, self.pool.scopes = self.pool.scopes, []
        inner = PipelineMaker(self.pool, self.names, self.scalar(self.dice.type()))
        call = inner.launch(self.dice.randint(1, 3), depth - 1)
        self.pool.scopes = outer
        return call

    def statement(self, depth):
        dice, code = self.dice, self.code
        if depth and dice.chance(0.2):
            return dice.choice([self.loop, self.loop, self.branch, self.branch, self.nested])(depth)
        forms = {
            self.kernel: 60, self.folds: 12, self.copy: 5, self.swap: 5, self.scatter: 3,
            self.filter: 2, self.sort: 1.5, code.assignment: 3, code.jump: 1 + 3 * code.loop_depth,
        }  # fmt: skip
        return dice.choices(list(forms), list(forms.values()))[0]()

    def launch(self, count, depth, has_sum=False):
        body = self.scope(count, depth, self.float_sum if has_sum else list)
        whole = next(stream for stream in self.pool.visible if stream.name == "s0")
        return pipeline_call(self.code.name, {"c": self.constant}, body, [whole])
