"""Random kernels on bytes and shorts, rich in what narrow lanes have special forms for."""

import random

INTEGERS = ["uchar"] * 6 + ["char", "short", "ushort"]
CONSTANTS = [0, 1, 2, 3, 4, 7, 9, 16, 25, 100, 127, 128, 129, 254, 255, 256, 257, 32767, 65535]
COLUMNS = ["x + {i}"] * 8 + [
    "2 * x + {i}", "3 * x", "(x + {i}) / 2", "(x + {i}) >> 1", "x / 4", "(x & ~1) + 1",
    "extent(g).x - 1 - x", "x - y", "x + k % 3", "x * x % 37",
]  # fmt: skip
INTEGER_FORMS = [
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} & {b}", "{a} | {b}", "{a} ^ {b}", "~{a}", "-{a}",
    "{a} * {c}", "{a} * {c} - {b} * {d}", "{a} >> {s}", "{a} << {s}", "{a} >> (u & 7)",
    "{a} / {c}", "{a} % {c}", "{a} / {b}", "{a} / u", "(int)((uint){a} >> {s})",
    "min({a}, {b})", "max({a}, {b})", "abs({a})", "abs({a} - {b})",
    "min({a} + {b}, 255)", "max({a} - {b}, 0)", "max({a} - {c}, 0)", "clamp({a}, -{c}, {d})",
    "clamp({a}, 0, 255)", "clamp({a}, -128, 127)", "clamp({a}, 0, 65535)",
    "clamp({a} + {b}, -32768, 32767)", "({a} + {b} + 1) >> 1", "({a} + {b}) / 2",
    "({a} * {b}) >> 16", "({a} * u + {b} * (255 - u)) / 255",
    "{a} {test} {b} ? {a} : {b}", "{a} {test} {b} ? {a} - {b} : {b} - {a}",
    "{a} {test} {c} ? {d} : {a}", "{a} {test} {b} ? {a} - {b} : 0", "{a} {test} k ? {b} : {c}",
    "{a} < 0 ? 0 : {a} > 255 ? 255 : {a}", "{a} {test} {c} && {b} {test} {d} ? {a} : 0",
    "(uint){a} {test} (uint){b} ? 255 : 0", "(int)(uchar){a}", "(int)(char){a}", "(int)(short){a}",
    "(int)table[{a} & 255]", "(int)table[{a} & 63]", "SMALL[{a} & 7]",
    "(int)(uchar)({a} * 77777l / 1001)", "(int)({a} * 0.25f - {b} * {s}.5f + 0.5f)",
    "(int)(uint)min(abs(0.125f * {a}) + {b}, 255.0f)", "popcount({a})", "(int)({a} * t + 0.5f)",
]  # fmt: skip
FIXED_FORMS = [
    "{a} + {b}", "{a} - {b}", "1 - {a}", "abs({a} - {b})", "min({a}, {b})", "max({a}, {b})",
    "{a} * {s} - {b}", "({a} + {b}) / 3", "{a} * (1.0f / 9)", "({a} + {b}) / 2", "saturate({a})",
    "{a} {test} {b} ? {a} : {b}", "{a} {test} t ? 1.0f : 0.0f", "t {test} {a} ? {b} : t",
    "{a} {test} 0.2f ? {a} : 0.5f", "lerp({a}, {b}, t)", "{a} + 0.2f", "pow({a}, t)",
]  # fmt: skip
OPENING = """\
#define _DEFAULT_SOURCE
#include "pixels.h"
static const int SMALL[8] = {3, 200, 17, 0, 255, 128, 64, 9};
"""


class Kernel:
    """Writes the statements of one channel, with @ where its component goes."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.is_fixed = rng, rng.random() < 0.25
        self.number = "float" if self.is_fixed else "int"
        self.is_pointwise = rng.random() < 0.3
        self.lines: list[str] = []
        self.values: list[str] = []

    def tap(self, i: object, j: object) -> str:
        row = self.rng.choice([f"y + {j}"] * 5 + ["y / 2"])
        return f"g[{row}][{self.rng.choice(COLUMNS).format(i=i)}]@g"

    def operand(self) -> str:
        rng = self.rng
        if self.values and rng.random() < 0.55:
            return rng.choice(self.values[-3:])
        near = (
            "g[y][x]@g" if self.is_pointwise else self.tap(rng.randint(-2, 2), rng.randint(-1, 1))
        )
        others = ["t"] if self.is_fixed else ["u", "k", "x", "(x + y & 1)"]
        return f"({self.number}){rng.choice([near] * 9 + ['v@v'] * 9 + others)}"

    def formula(self, a: str) -> str:
        rng = self.rng
        return rng.choice(FIXED_FORMS if self.is_fixed else INTEGER_FORMS).format(
            a=a, b=self.operand(), c=rng.choice(CONSTANTS[1:]), d=rng.choice(CONSTANTS),
            s=rng.choice([1, 2, 4, 7, 8, 15, 17]), test=rng.choice("< <= > >= == != < >".split()),
        )  # fmt: skip

    def add_window(self, name: str) -> None:
        rng = self.rng
        reach = rng.choice(["1", "1", "2", "(u & 3)", "8"])
        tap = rng.choice(["g[y + j][x + i]@g", "g[y + j][x + i]@g", self.tap("i", "j")])
        steps = ["{0} += {1}", "{0} += {1}", "{0} += {1} * (i - j + 3)", "{0} = max({0}, {1} + 0)"]
        self.lines += [
            f"{self.number} {name} = {rng.choice([0, 0, 1])};",
            f"for (int j = -{reach}; j <= {reach}; j++) for (int i = -{reach}; i <= {reach}; i++)",
            f"    {rng.choice(steps).format(name, f'({self.number}){tap}')};",
        ]

    def add_statement(self) -> None:
        name, kind = f"n{len(self.values)}", self.rng.random()
        if kind < 0.15 and not self.is_pointwise:
            self.add_window(name)
        else:
            self.lines.append(f"{self.number} {name} = {self.formula(self.operand())};")
        if kind > 0.85:
            self.lines.append(f"if ({name} > {self.operand()}) {name} = {self.formula(name)};")
        self.values.append(name)


def make_kernel(name: str, rng: random.Random) -> tuple[str, str]:
    """The kernel, and the line that checks it."""
    kernel = Kernel(rng)
    for _ in range(rng.randint(1, 4)):
        kernel.add_statement()
    scalars = ["fixed"] * 4 + ["shortfixed"] if kernel.is_fixed else INTEGERS
    kinds = [rng.choice(scalars) for _ in range(2)] + [rng.choice([*scalars, kernel.number])]
    count, is_flat = rng.choice([1, 1, 2, 3, 3, 4]), rng.random() < 0.6
    counts = [count if is_flat else rng.randint(1, 4) for _ in range(2)] + [count]
    types = [kind + (str(n) if n > 1 else "") for kind, n in zip(kinds, counts)]
    body = ""
    for channel in range(count):
        text = "\n        ".join([*kernel.lines, f"dst@d = {kernel.values[-1]};"])
        for mark, n in zip(["@g", "@v", "@d"], counts):
            own = channel if is_flat or mark == "@d" else rng.randrange(n)
            text = text.replace(mark, f".{'xyzw'[own]}" if n > 1 else "")
        body += f"    {{\n        {text}\n    }}\n"
    edge = rng.choice(["clamp"] * 3 + ["zero", "wrap", "mirror"])
    source = (
        f"kernel void {name}({types[0]} g[][] : {edge}, {types[1]} v<>, uchar table[], int k,\n"
        f"        uchar u, float t, out {types[2]} dst<>) {{\n"
        f"    int x = instance().x, y = instance().y;\n{body}}}\n"
    )
    return source, f"    CHECK({name}, {', '.join(f'SK_{t.upper()}' for t in types)})\n"


def make_program(seeds: range) -> str:
    """It prints a digest for each seed's kernel."""
    kernels, checks = zip(*(make_kernel(f"seed{seed}", random.Random(seed)) for seed in seeds))
    return f"{OPENING}{''.join(kernels)}int main(void) {{\n{''.join(checks)}    return 0;\n}}\n"
