"""Makes random kernels and pipelines from a seed, in the form that differences.py checks.

Values stay near 1 and loops are short, so that differences are accurate.
"""

import random

RULES = ["", " : clamp", " : wrap", " : mirror", " : zero"]
UNARY = ["sin({})", "cos({})", "atan({})", "abs({})", "-({})", "sqrt(2 + sin({}))", "({}) * 0.5"]
BINARY = ["({} + {}) / 2", "({} - {}) / 2", "{} * {}", "{} / (2 + cos({}))", "max({}, {})"]
BINARY += ["min({}, {})", "mix({}, {})"]
HEADS = [
    "for (int # = 0; # < n; #++)",
    "for (int # = 0; # < 3; #++)",
    "for (int # = -n; # <= n; #++)",
    "for (int # = n; # > 0; #--)",
    "for (int # = 1; # < 2 * n; # += 2)",
    "for (int # = 0; # < extent(g).x; #++)",
    "for (int # = 0; # <= p.x; #++)",
    "for (int # = p.y; # < 4; #++)",
    "for (long # = 0; # < n + 15; #++)",
]

COMMON = """
static reduce void add(double v<>, reduce double sum<>) { sum += v; }
static reduce void largest(double v<>, reduce double top<>) { top = max(top, v); }
static reduce void multiply(double v<>, reduce double product<>) { product *= v; }
static kernel double mix(double a, double b) { if (a > 0.3) return a * b; return b - a * a; }
"""


class Body:
    """The statements of a kernel with an input `a`, gathers `g` and `h`, and constants `k`, `n`."""

    def __init__(self, rng, is_affine):
        self.rng = rng
        self.is_affine = is_affine
        self.counters = []
        self.names = 0

    def choose(self, *makers):
        return self.rng.choice(makers)()

    def subscript(self, axis):
        rng = self.rng
        terms = [f"p.{axis}"] if rng.random() < 0.7 else []
        terms += [c for c in self.counters if rng.random() < 0.5]
        if rng.random() < 0.2:
            terms.append(rng.choice(["p.x", "p.y", "p.z"]))
        scales = ["+ "] * 6 + ["- ", "+ 2 * ", "- 3 * ", "+ n * ", "+ (n - 2) * ", "+ 16 * "]
        text = rng.choice(["0", "0", "1", "-2", "n"])
        text += "".join(f" {rng.choice(scales)}{term}" for term in terms)
        if not self.is_affine and rng.random() < 0.3:
            return rng.choice([f"({text}) / 2", f"max({text}, 1)", f"{text} + 3 * sin(a)"])
        return text

    def slot(self):
        return f"w[({self.rng.choice([*self.counters, 'p.x', 'n', '1'])} + 20) % 6]"

    def leaf(self):
        return self.choose(
            lambda: self.rng.choice(["a", "k.x", "k.y", "0.7"]),
            lambda: self.rng.choice(["s", "t", "u"]),
            lambda: self.slot() if self.rng.random() < 0.3 else "a",
            lambda: f"g[{self.subscript('y')}][{self.subscript('x')}]",
            lambda: f"g[{self.subscript('y')}][{self.subscript('x')}]",
            lambda: f"h[{self.subscript('x')}].{self.rng.choice('xy')}",
        )

    def expression(self, depth=2):
        def part():
            return self.expression(depth - 1)

        if depth == 0:
            return self.leaf()
        return self.choose(
            self.leaf,
            lambda: self.rng.choice(UNARY).format(part()),
            lambda: "(" + self.rng.choice(BINARY).format(part(), part()) + ")",
            lambda: f"({part()} * {part()})",
            lambda: f"({self.condition()} ? {part()} : {part()})",
        )

    def condition(self):
        return self.choose(
            lambda: f"{self.leaf()} > 0.13",
            lambda: f"{self.rng.choice([*self.counters, 'p.x', 'p.y', 'n'])} % 3 != 1",
        )

    def loop(self, depth):
        self.names += 1
        counter = f"i{self.names}"
        head = self.rng.choice(HEADS[: -1 if self.is_affine else None]).replace("#", counter)
        self.counters.append(counter)
        jump = self.rng.choice(["", "", "continue", "break"])
        body = f"if ({self.condition()}) {jump}; " if jump else ""
        body += self.block(depth - 1)
        self.counters.pop()
        return f"{head} {{ {body} }}"

    def statement(self, depth):
        variable = self.rng.choice("stu")
        simple = [
            lambda: f"{variable} += sin({self.expression()}) / 4;",
            lambda: f"{variable} -= {self.leaf()} * {self.leaf()} / 16;",
            lambda: f"{variable} = sin({self.expression()});",
            lambda: f"{variable} = max({variable}, sin({self.expression(1)}));",
            lambda: f"{self.slot()} {self.rng.choice(['=', '+='])} sin({self.expression(1)}) / 2;",
        ]
        compound = [
            lambda: self.loop(depth),
            lambda: self.loop(depth),
            lambda: self.loop(depth),
            lambda: f"if ({self.condition()}) {{ {self.block(depth - 1)} }}",
            lambda: f"if ({self.condition()}) {self.statement(0)} else {self.statement(depth - 1)}",
        ]
        return self.choose(*simple, *(compound if depth else []))

    def block(self, depth):
        return " ".join(self.statement(depth) for _ in range(self.rng.randint(1, 2)))


def make_kernel(rng, name, is_affine, depth, scatters=False):
    body = Body(rng, is_affine)
    statements = "\n    ".join(body.statement(depth) for _ in range(depth + 1))
    result = f"s + t * u + {body.slot()} + {body.expression(1)}"
    target = f"y[{body.subscript('y')}][{body.subscript('x')}] +=" if scatters else "y ="
    return f"""kernel void {name}(double a<>, double g[][]{rng.choice(RULES)}, double2 h[]{rng.choice(RULES)},
        double2 k, int n, out double y{"[][]" if scatters else "<>"}) {{
    int3 p = instance().xyz;
    double s = a, t = 0.5, u = k.x, w[6];
    {statements}
    {target} sin({result});
}}
"""


def named(rng, names):
    return " ".join(rng.sample(names, rng.randint(2, len(names))))


def kernel_case(rng, name, is_affine):
    scatters = rng.random() < 0.15 and not is_affine
    calls = []
    for _ in range(3):
        y = [rng.choice([1, 2, 5, 7]) for _ in range(rng.choice([1, 2, 2, 2, 3]))]
        a = y if scatters else [extent if rng.random() < 0.8 else 1 for extent in y]
        shapes = {"a": a, "g": [rng.randint(1, 8), rng.randint(1, 8)], "h": [rng.randint(1, 20)]}
        words = [f"{key}={'x'.join(map(str, value))}" for key, value in shapes.items()]
        words.append("y=4x5" if scatters else f"y={'x'.join(map(str, y))}")
        calls.append(f" {' '.join(words)} n={rng.randint(0, 4)} ")
    comment = f"// GRADIENT {named(rng, ['a', 'g', 'h', 'k'])}:{'|'.join(calls)}\n"
    return comment + make_kernel(rng, name, is_affine, 2, scatters)


def pipeline_statement(rng, kernel, depth):
    def block():
        return " ".join(pipeline_statement(rng, kernel, depth - 1) for _ in range(2))

    t, u = rng.sample(["t", "u", "v"], 2)
    x, z = rng.choice(["x", t, u]), rng.choice(["x", t, u, "row"])
    square = ".domain(int2(0, 0), int2(2, 2))"
    simple = [
        f"{kernel}({z}, {x}, h, k * sin(s), n, {t});",
        f"{kernel}({z}, sin({x}).x * 0.5 + 0.1, h, k, 2, {t});",
        f"{t} = sin({x} * s + {z});",
        f"{t} += {x} * {z} / 8;",
        f"streamSwap({t}, {u});",
        f"streamCopy({t}, {u});",
        f"{rng.choice(['add', 'largest', 'multiply'])}(sin({x}), s); s = sin(s / 3) * k.y;",
        f"{rng.choice(['add', 'largest'])}({x}, row); row = sin(row / 3);",
        f"streamScan(add, {x} / 8, {t});",
        f"{t}[n % 2] = {x}[1] * {u}[0];",
        f"{t}{square}.transpose() = {x}{square} * {u}.domain(int2(1, 0), int2(3, 2));",
    ]
    counter = f"i{depth}"
    compound = [
        lambda: f"for (int {counter} = 0; {counter} < n; {counter}++) {{ {block()} }}",
        lambda: (
            f"for (int {counter} = 0; {counter} < 2 || ({counter} < 19 && s > 0.5); "
            f"{counter}++) {{ {block()} }}"
        ),
        lambda: f"if ({rng.choice(['s > 0.1', 'n > 1'])}) {{ {block()} }} else {{ {block()} }}",
    ]
    return rng.choice(compound)() if depth and rng.random() < 0.35 else rng.choice(simple)


def pipeline_case(rng, name, is_affine):
    kernel = "static " + make_kernel(rng, f"{name}_step", is_affine, 0)
    statements = "\n    ".join(pipeline_statement(rng, f"{name}_step", 2) for _ in range(3))
    if is_affine:
        statements = statements.replace("multiply", "add")
    calls = [f" x={rng.randint(2, 5)}x{rng.randint(3, 6)} h=5 n={n} " for n in (0, 1, 3)]
    return f"""{kernel}
// GRADIENT {named(rng, ["x", "h", "k"])}:{"|".join(calls)}
pipeline void {name}(double x<>, double2 h[], double2 k, int n, out double y<>, reduce double s) {{
    double t<shapeof(x)>, u<shapeof(x)>, v<shapeof(x)>, row<extent(x).y, 1>;
    t = x;
    s = k.x;
    {statements}
    y = t + u * v + row;
}}
"""


def make_source(seeds, is_affine):
    """With `is_affine`, the gradients must have the same bits everywhere."""
    makers = [kernel_case, kernel_case, pipeline_case]
    cases = [makers[seed % 3](random.Random(seed), f"case{seed}", is_affine) for seed in seeds]
    return "\n".join([COMMON, *cases])
