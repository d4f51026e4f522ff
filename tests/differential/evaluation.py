"""Evaluates a kernel for all elements at once. A value is an array of elements by components, and a
statement takes the mask of the elements that reach it and returns the mask of those that go on."""

import math

import arithmetic as a
import numpy as np
from model import Node, block, common
from printing import declarations, literal_value


def apply_edge_rule(i, n, rule):
    if rule == "wrap":
        return i % n
    if rule == "mirror" and n > 1:
        i = i % (2 * n - 2)
        return np.minimum(i, 2 * n - 2 - i)
    return np.clip(i, 0, n - 1)


def product_in(node, type):
    """The factors, and the count of negations, if `node` is a product that can fuse at `type`."""
    negations = 0
    while node.op == "unary" and node.detail == "-":
        node, negations = node.args[0], negations + 1
    is_product = node.op == "binary" and node.detail == "*" and node.type.scalar == type.scalar
    return (node.args, negations) if is_product and type.is_float else None


def combine(operator, left, right):
    if operator == "mix":
        return left * np.uint32(3) + (right ^ left >> np.uint32(3))
    return (a.FUNCTIONS if operator in ("min", "max") else a.OPERATORS)[operator](left, right)


def join(operator, left, right):
    """Each side is values, and the mask of the elements that have one."""
    (x, has_x), (y, has_y) = left, right
    both = combine("+" if operator == "-" else operator, x, y).astype(x.dtype)
    return np.where(has_x[:, None], np.where(has_y[:, None], both, x), y), has_x | has_y


def tree(operator, terms):
    while len(terms) > 1:
        pairs = [join(operator, *pair) for pair in zip(terms[::2], terms[1::2])]
        terms = pairs + terms[2 * len(pairs) :]
    return terms[0]


class Frame:
    """One call of a kernel or helper."""

    def __init__(self, function, shape, variables, streams):
        self.shape, self.count = shape, math.prod(shape)
        self.variables, self.streams, self.pushes = variables, streams, []
        self.broken = self.continued = self.nobody = np.zeros(self.count, bool)
        self.has_term = {}  # for each accumulator of the open `reduce for`
        self.result = function.result and self.zeros(function.result)
        for name, (type, length) in declarations(function).items():
            variables[name] = (
                np.stack([self.zeros(type)] * length, 1) if length else self.zeros(type)
            )

    def zeros(self, type):
        return np.zeros((self.count, type.width), type.dtype)

    def value_as(self, node, type):
        return np.broadcast_to(a.convert(self.value(node), type.dtype), (self.count, type.width))

    def binary(self, operator, left, right, type):
        if operator in ("<<", ">>"):
            return a.OPERATORS[operator](self.value_as(left, type), self.value(right))
        for side, other in ((right, left), (left, right)) if operator in "+-" else ():
            if found := product_in(side, type):
                x, y, z = (self.value_as(node, type) for node in (*found[0], other))
                negate_product = (found[1] + (operator == "-" and side is right)) % 2
                negate_addend = operator == "-" and side is not right
                return a.fma(-x if negate_product else x, y, -z if negate_addend else z)
        return a.OPERATORS[operator](self.value_as(left, type), self.value_as(right, type))

    def subscript(self, node):
        value = self.value(node)[:, 0]
        if node.type.is_float:
            low = np.floor(value)
            value = a.convert(low.astype("f8") + (value.astype("f8") - low > 0.5), np.dtype("i4"))
        return value if value.dtype == np.uint64 else value.astype("i8")

    def read(self, gather, subscripts):
        data = self.streams[gather.name]
        if not data.size:
            return self.zeros(gather.type.loaded)
        subscripts = list(zip(subscripts, data.shape))
        values = data[tuple(apply_edge_rule(i, n, gather.rule) for i, n in subscripts)]
        for i, n in subscripts if gather.rule == "zero" else ():
            values[(i < 0) | (i >= n)] = 0
        return values

    def sample(self, gather, coordinates, chosen=()):
        """The coordinates go x first, and x is the innermost interpolation."""
        if not coordinates:
            return self.read(gather, chosen)
        *others, point = coordinates
        low = np.floor(point)
        ends = (self.sample(gather, others, (*chosen, low[:, 0].astype("i8") + i)) for i in (0, 1))
        return a.lerp(*ends, np.broadcast_to(point - low, (self.count, gather.type.width)))

    def scatter(self, node, mask):
        (scatter, operator), (*subscripts, value) = node.detail, node.args
        data, places = self.streams[scatter.name], list(map(self.subscript, subscripts))
        for i, n in zip(places, data.shape):
            mask = mask & (i >= 0) & (i < n)
        places, values = tuple(i[mask] for i in places), self.value(value)[mask]
        if operator:
            np.add.at(data, places, values)
        else:
            data[places] = a.store(values, scatter.type)

    def pushed(self, vout):
        """In the order of elements, then of pushes."""
        masks, values = zip((self.nobody, self.zeros(vout.type.loaded)), *self.pushes)
        masks, values = np.stack(masks, 1), np.stack(values, 1)
        return a.store(values[masks & (masks.cumsum(1) <= (vout.rule or np.inf))], vout.type)

    def array_place(self, node):
        return np.arange(self.count), np.clip(self.subscript(node.args[0]), 0, node.detail - 1)

    def call(self, node):
        helper = node.detail
        arguments = {p.name: self.value(arg) for p, arg in zip(helper.parameters, node.args)}
        frame = Frame(helper, self.shape, arguments, {})
        frame.run(helper.body, ~self.nobody)
        return frame.result

    def value(self, node):
        return np.broadcast_to(self.compute(node), (self.count, node.type.width))

    def compute(self, node):
        args, detail, type = node.args, node.detail, node.type
        match node.op:
            case "literal":
                return literal_value(node)
            case "variable":
                return self.variables[detail]
            case "position":
                return np.indices(self.shape, "i4")[-1 - detail].reshape(-1, 1)
            case "extent":
                return np.int32(self.streams[detail[0]].shape[-2 - detail[1]])
            case "binary":
                return self.binary(detail, *args, type)
            case "compare":
                return self.binary(detail, *args, common(args[0].type, args[1].type))
            case "logical":
                return a.OPERATORS[detail](*map(self.value, args))
            case "unary":
                return a.UNARY[detail](self.value_as(args[0], type))
            case "select":
                return np.where(*map(self.value, args))
            case "cast":
                return self.value_as(args[0], type)
            case "bits":
                source = np.array(self.value(args[0]))
                if source.dtype.kind == "f":
                    source[np.isnan(source)] = np.inf
                return source.view(type.dtype)
            case "construct":
                return np.concatenate([self.value(arg) for arg in args], 1)
            case "swizzle":
                return self.value(args[0])[:, list(detail)]
            case "gather" | "row":
                return self.read(detail, map(self.subscript, args))
            case "sample":
                return self.sample(detail, list(map(self.value, args)))
            case "element":
                return self.variables["array"][self.array_place(node)]
            case "table":
                values = np.stack([literal_value(value) for value in detail[1]])
                return values[np.clip(self.subscript(args[0]), 0, len(values) - 1)]
            case "function":
                return a.FUNCTIONS[detail](*map(self.value, args))
            case "call":
                return self.call(node)

    def assign(self, node, mask):
        (name, type, operator, picks), value = node.detail, node.args[0]
        picks = picks or tuple(range(type.width))
        if operator:
            whole = Node("variable", type, (), name)
            old = Node("swizzle", type._replace(width=len(picks)), (whole,), picks)
            result = old.type.promoted if operator in ("<<", ">>") else common(old.type, value.type)
            kind = "function" if operator in ("min", "max") else "binary"
            value = Node(kind, result, (old, value), operator)
        new = np.array(self.variables[name])
        new[:, list(picks)] = a.convert(self.value(value), type.dtype)
        self.variables[name] = np.where(mask[:, None], new, self.variables[name])

    def loop(self, node, mask):
        (start, test, advance, body), style = node.args, node.detail
        advances_first = style in ("while", "do")
        outer, finished, is_tested = (
            (self.broken, self.continued),
            self.nobody,
            not style.startswith("do"),
        )
        self.run(start, mask)
        while mask.any():
            goes_on, is_tested = self.value(test)[:, 0] | (not is_tested), True
            self.broken, self.continued = mask & ~goes_on, self.nobody
            mask = self.run(block(advance, body) if advances_first else body, mask & goes_on)
            mask, finished = mask | self.continued, finished | self.broken
            if not advances_first:
                self.run(advance, mask)
        self.broken, self.continued = outer
        return finished

    def accumulate(self, node, mask):
        (name, type, operator, _), operand = node.detail, node.args[0]
        wide, has_term = common(type, operand.type), self.has_term[name]
        value = self.value_as(operand, wide)
        new = a.convert(-value if operator == "-" else value, type.dtype)
        if operator in ("min", "max", "mix"):
            old = a.convert(self.variables[name], wide.dtype)
            later = a.convert(combine(operator, old, value), type.dtype)
            new = np.where(has_term[:, None], later, new)
        else:
            self.assign(node, mask & has_term)
            new = np.where(has_term[:, None], self.variables[name], new)
        self.variables[name] = np.where(mask[:, None], new, self.variables[name])
        self.has_term[name] = has_term | mask

    def turns(self, node, mask):
        head, outer = node.detail, self.continued
        updates = [n.detail for n in node.walk() if n.op == "assign" and head.is_tree]
        operators, enclosing = {name: op for name, _, op, _ in updates}, self.has_term
        state = lambda name: (self.variables[name], self.has_term.get(name, ~self.nobody))
        earlier, terms = {name: state(name) for name in operators}, []
        counter, bound = self.value(head.first), self.value(head.bound)
        while (runs := mask & (counter < bound if head.step > 0 else counter > bound)[:, 0]).any():
            self.variables[head.counter], counter = counter, counter + np.int32(head.step)
            if head.is_tree:
                self.has_term = dict.fromkeys(operators, self.nobody)
            self.run(node.args[0], runs)
            terms.append({name: state(name) for name in operators})
        self.has_term, self.continued = enclosing, outer
        for name, operator in operators.items() if terms else ():
            total = tree(operator, [turn[name] for turn in terms])
            self.variables[name], has_term = join(operator, earlier[name], total)
            if name in enclosing:
                enclosing[name] = has_term

    def switch(self, node, mask):
        subject, outer, inside = self.value(node.args[0])[:, 0], self.broken, self.nobody
        entries = subject == 0, (subject != 0) & (subject != 2), subject == 2
        self.broken = self.nobody
        for enters, arm, falls_through in zip(entries, node.args[1:], node.detail):
            inside = self.run(arm, inside | mask & enters)
            if not falls_through:
                self.broken, inside = self.broken | inside, self.nobody
        mask, self.broken = inside | self.broken, outer
        return mask

    def run(self, node, mask):
        if not mask.any():
            return mask
        match node.op:
            case "block":
                for statement in node.args:
                    mask = self.run(statement, mask)
            case "assign" if node.detail[0] in self.has_term:
                self.accumulate(node, mask)
            case "turns":
                self.turns(node, mask)
            case "assign":
                self.assign(node, mask)
            case "store":
                elements, places = self.array_place(node)
                self.variables["array"][elements[mask], places[mask]] = self.value(node.args[1])[
                    mask
                ]
            case "scatter":
                self.scatter(node, mask)
            case "push":
                self.pushes.append((mask, self.value(node.args[0])))
            case "if":
                taken = self.value(node.args[0])[:, 0]
                return self.run(node.args[1], mask & taken) | self.run(node.args[2], mask & ~taken)
            case "for":
                return self.loop(node, mask)
            case "switch":
                return self.switch(node, mask)
            case "break":
                self.broken = self.broken | mask
            case "continue":
                self.continued = self.continued | mask
            case "return" if node.args:
                self.result = np.where(mask[:, None], self.value(node.args[0]), self.result)
        return self.nobody if node.op in ("break", "continue", "return") else mask


def run_kernel(kernel, constants, arrays):
    """`arrays` has each stream parameter's memory, by name. Returns what was pushed, if anything."""
    domain = min(kernel.stream_parameters, key=lambda p: (p.kind != "output", p.kind != "input"))
    shape, variables, streams = arrays[domain.name].shape[:-1], {}, {}
    shape = tuple(arrays[e.detail[0]].shape[-2 - e.detail[1]] for e in kernel.over) or shape
    count = math.prod(shape)
    for p in kernel.parameters:
        if p.kind == "constant":
            variables[p.name] = np.broadcast_to(constants[p.name], (count, p.type.width))
        elif p.kind in ("scatter", "vout"):
            streams[p.name] = arrays[p.name]
        else:
            data = streams[p.name] = a.load(arrays[p.name], p.type)
            if p.kind != "gather":
                nearest = np.ix_(*(np.arange(n) * m // n for m, n in zip(data.shape, shape)))
                variables[p.variable] = data[nearest].reshape(-1, p.type.width)
    frame = Frame(kernel, shape, variables, streams)
    frame.run(kernel.body, np.ones(count, bool))
    for p in kernel.parameters:
        if p.kind == "output":
            arrays[p.name][...] = a.store(variables[p.variable], p.type).reshape(*shape, -1)
    return next((frame.pushed(p) for p in kernel.parameters if p.kind == "vout"), None)
