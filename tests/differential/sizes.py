"""The named sizes of a case with loop nests, and their values in each run.

A size is drawn around the edges of vectors and tiles, or follows from others. In a ragged run some
extents are not what the loops expect, so subscripts leave their streams and guards fail.
"""

import math

from model import INT, Run, with_loop_heads
from random_code import cast, variable

CHOICES = {
    "major": [17, 31, 32, 33, 36, 48, 63, 64, 65, 68, 72, 96, 127, 128, 129, 132, 136, 160],
    "long": [63, 64, 65, 127, 128, 129, 132, 255, 256, 257, 260, 384, 513, 1028],
    "minor": [1, 2, 2, 3, 3, 4, 5, 8],
    "middling": [4, 5, 7, 8, 9, 12, 15, 16, 17, 20],
    "summed": [1, 2, 3, 4, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 64, 65, 100],
    "taps": [1, 2, 3, 3, 3, 4, 5, 5, 7, 9],
    "count": [0, 1, 2, 2, 3, 4, 5],
    "flag": [0, 1],
    "step": [1, 1, 2, 3, 4, 4, 8],
}
ALIGNED_ROLES = ("major", "long", "middling", "summed")
MOST_WORK = 700_000  # elements times turns, in one launch
LAYOUTS = ["DENSE", "DENSE", "ALIGNED_VIEW", "UNALIGNED_VIEW"]


def size_variable(name, type=INT):
    """The constant argument that holds a size."""
    return variable(f"n_{name}" if type == INT else f"n_{name}_{type}", type)


def sizes_in(node):
    """The argument for each such constant, by its name."""
    found = (n for n in with_loop_heads(node) if n.op == "variable" and n.detail.startswith("n_"))
    return {n.detail: cast(size_variable(n.detail.split("_")[1]), n.type) for n in found}


class Sizes:
    def __init__(self, dice):
        self.dice = dice
        self.roles = {}  # of those that are drawn
        self.rules = {"1": lambda values, is_ragged: 1}  # of the others, in order
        self.constants = {"1": 1}
        self.factors = {}  # of each size that merges two axes
        self.works = []  # for each launch, the sizes whose product is its work

    def name(self):
        return f"e{len(self.roles) + len(self.rules)}"

    def drawn(self, role):
        self.roles[name := self.name()] = role
        return name

    def argument(self, role):
        return size_variable(self.drawn(role))

    def ruled(self, rule):
        self.rules[name := self.name()] = rule
        return name

    def derived(self, function, *names):
        return self.ruled(lambda values, _: max(function(*(values[n] for n in names)), 1))

    def constant(self, value):
        self.constants[name := self.derived(lambda: value)] = value
        return name

    def merged(self, outer, inner):
        name = self.derived(int.__mul__, outer, inner)
        self.factors[name] = outer, inner
        return name

    def loosely(self, name, least=1):
        """The same size, except sometimes in a ragged run."""

        def rule(values, is_ragged):
            n = values[name]
            others = [n - 1, n - 1, n + 1, n - 4, n + 4, n // 2, least]
            return (
                max(self.dice.choice(others), least) if is_ragged and self.dice.chance(0.4) else n
            )

        loose = self.ruled(rule)
        if name in self.factors:
            self.factors[loose] = self.factors[name]
        return loose

    def promote(self, names):
        """These are the axes along which tiles would lie."""
        for name in names:
            if self.roles.get(name) in ("minor", "middling"):
                self.roles[name] = "major"

    def completed(self, drawn, is_ragged):
        values = dict(drawn)
        for name, rule in self.rules.items():
            values[name] = rule(values, is_ragged)
        return values

    def run(self, layout, edge_rarity):
        dice = self.dice
        is_aligned, is_ragged = dice.chance(0.5), dice.chance(0.35)
        drawn, choices = {}, {}
        for name, role in self.roles.items():
            if role in ("major", "minor", "long") and dice.chance(0.1):
                role = dice.choice(["minor", "middling", "major"])
            keeps = lambda n, role=role: not (is_aligned and role in ALIGNED_ROLES and n % 4)
            choices[name] = list(filter(keeps, CHOICES[role]))
            drawn[name] = dice.choice(choices[name])
        while True:
            values = self.completed(drawn, is_ragged)
            if all(math.prod(values[n] for n in work) <= MOST_WORK for work in self.works):
                return Run(values, layout, edge_rarity)
            weights = [0.25 if self.roles[name] == "major" else 1 for name in drawn]
            name = dice.choices(list(drawn), weights)[0]
            smaller = [n for n in choices[name] if n < drawn[name]]
            drawn[name] = dice.choice(smaller or [(drawn[name] + 1) // 2] + [drawn[name]] * 2)

    def runs(self, has_edge_values):
        """Edge values are rare, or one of them would reach nearly every sum."""
        rarities = [0, 0, 3000, 500] if has_edge_values else [0]
        layouts = self.dice.sample(LAYOUTS, len(LAYOUTS))
        return tuple(self.run(layout, self.dice.choice(rarities)) for layout in layouts)
