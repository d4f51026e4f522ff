"""Random pipelines in which each call reads rows near its own, as marches and bands need."""

import random

RULES = ["clamp", "clamp", "zero", "mirror", "wrap"]
TYPES = {
    "float": "SK_FLOAT",
    "int": "SK_INT",
    "uchar": "SK_UCHAR",
    "short": "SK_SHORT",
    "float2": "SK_FLOAT2",
}
LAYERS = 3
PREAMBLE = '#include "cases.h"\n'


class Chain:
    def __init__(self, seed):
        self.random, self.name = random.Random(seed), f"chain{seed}"
        self.type = self.random.choice(["float", "float", *TYPES])
        self.kernels, self.body, self.streams = [], [], [("src", "h, w")]

    def kernel(self, parameters, *lines, head="", kind="kernel"):
        name = f"{self.name}_{len(self.kernels)}"
        at = "int x = instance().x, y = instance().y, z = instance().z; " * (kind == "kernel")
        text = f"static {kind} void {name}({parameters}){head} {{ {at}{' '.join(lines)} }}"
        self.kernels.append(text.replace("T ", f"{self.type} "))
        return name

    def temporary(self, shape):
        name = f"t{len(self.body)}"
        self.body.append(f"{self.type} {name}<{shape}>;")
        return name

    def call(self, kernel, *arguments, shape=None):
        shape = shape or self.streams[-1][1]
        result = self.temporary(shape)
        self.body.append(f"{kernel}({', '.join([*arguments, result])});")
        self.streams.append((result, shape))

    def gather(self, brackets=2):
        return f"T g{'[]' * brackets} : {self.random.choice(RULES)}"

    def taps(self, row="y", column="x", layer=""):
        reach = self.random.choice([1, 1, 2, 3])
        step = lambda: self.random.randint(-reach, reach)
        count = self.random.randint(2, 9)
        terms = [f"g{layer}[{row} + {step()}][{column} + {step()}]" for _ in range(count)]
        return " + ".join(f"{self.random.randint(-3, 3)} * {term}" for term in terms)

    def last(self):
        return self.streams[-1][0]

    def stencil(self):
        self.call(self.kernel(f"{self.gather()}, out T o<>", f"o = {self.taps()};"), self.last())

    def by_hand(self):
        below = self.random.choice(["min(y + 2, extent(g).y - 1)", "(y + 1) % extent(g).y", "0"])
        above = self.random.choice(["max(y - 1, 0)", "abs(y - 2)", "extent(g).y - 1 - y"])
        text = f"o = g[{above}][x] - g[{below}][x]; if (y > 2) o += g[y - 3][x] + y;"
        self.call(self.kernel(f"{self.gather()}, out T o<>", text), self.last())

    def window(self):
        place = self.random.choice(["y + i][x", "y][x + i", "y - 2 * i][x + i", "y + r - i][x"])
        loop = self.random.choice(["i = -r; i <= r; i++", "i = r; i > -2; i--"])
        text = f"o = 0; for (int {loop}) o += g[{place}];"
        self.call(self.kernel(f"{self.gather()}, int r, out T o<>", text), self.last(), "r")

    def box(self):
        loops = ["for (int j = -r; j <= 1; j++)", "for (int i = -2 * r; i < r; i++)"]
        self.random.shuffle(loops)
        read = lambda place: f"(int)g[{place}]" + ".x" * (self.type == "float2")
        term = self.random.choice(["v", "v * v", "v * (x + i)", "v * i", "v * y", read("y][x")])
        text = f"{' '.join(loops)} {{ int v = {read('y + j][x + i')}; s += v + {term}; }} o = s;"
        kernel = self.kernel(f"{self.gather()}, int r, out T o<>", "int s = x;", text)
        self.call(kernel, self.last(), "r")

    def join(self):
        shape = self.streams[-1][1]
        other = self.random.choice([name for name, own in self.streams if own == shape])
        self.body.append(f"{self.type} row{len(self.body)}<1, extent({other}).x>;")
        other = self.random.choice([other, other, f"row{len(self.body) - 1}"])
        kernel = self.kernel(f"T a<>, {self.gather()}, out T o<>", f"o = a - ({self.taps()});")
        self.call(kernel, other, self.last())

    def rescale(self):
        size = f"extent({self.last()})"
        shape, row, column = self.random.choice(
            [
                (f"({size}.y + 1) / 2, ({size}.x + 1) / 2", "2 * y", "2 * x"),
                (f"{size}.y + 5, {size}.x", "y / 2 + y % 2", "x / 2"),
            ]
        )
        kernel = self.kernel(f"{self.gather()}, out T o<>", f"o = {self.taps(row, column)};")
        self.call(kernel, self.last(), shape=shape)

    def volume(self):
        shape = self.streams[-1][1]
        spread = self.kernel(f"T a<>, {self.gather()}, out T o<>", "o = a - g[y + z][x - z];")
        self.call(spread, self.last(), self.last(), shape=f"{LAYERS}, {shape}")
        layer = self.random.choice(["[z]", "[z - 1]"])
        blur = self.kernel(f"{self.gather(3)}, out T o<>", f"o = {self.taps(layer=layer)};")
        self.call(blur, self.last())
        text = "o = g[0][y][x]; for (int d = 1; d < extent(g).z; d++) o = min(o, g[d][y][x]);"
        self.call(self.kernel("T g[][][], out T o<>", text), self.last(), shape=shape)

    def deep(self):
        """Stencils that read other planes, in a chain or a loop."""
        shape, layers = self.streams[-1][1], self.random.choice([1, 2, 9, 21])
        spread = self.kernel(f"T a<>, {self.gather()}, out T o<>", "o = a - g[y + z][x - z];")
        self.call(spread, self.last(), self.last(), shape=f"{layers}, {shape}")
        shift = lambda: self.random.choice([-1, 0, 1])
        places = ["z - 1][y][x", "z + 1][y][x", "z][y - 1][x", "z][y + 1][x", "z][y][x - 1"]
        places += [self.random.choice(["z][y][x + 1", f"z + {shift()}][y + {shift()}][x + 1"])]
        terms = " + ".join(f"{i + 1} * g[{place}]" for i, place in enumerate(places))
        step = lambda: self.kernel(f"{self.gather(3)}, out T o<>", f"o = ({terms}) / 16;")
        if self.random.random() < 0.5:
            self.repeat(step())
        else:
            for _ in range(3):
                self.call(step(), self.last())
        text = "o = 0; for (int d = 0; d < extent(g).z; d++) o = g[d][y][x] - o;"
        self.call(self.kernel("T g[][][], out T o<>", text), self.last(), shape=shape)

    def viewed(self):
        """Readers of parts of a light map's result, of its slices, and of its rows regrouped."""
        size, shape = f"extent({self.last()})", self.streams[-1][1]
        spread = self.kernel("T a<>, out T o<>", "o = a * (z + 2) - y + x;")
        self.call(spread, self.last(), shape=f"{LAYERS}, {shape}")
        layers, cut = self.last(), f"{size}.y / 2, {size}.x / 3"
        rows = f"{layers}.reshape({LAYERS} * {size}.y, {size}.x)"
        part = lambda y, x: (
            f".domain(int2({x}, {y}), {size}.xy - int2(int2({cut}).yx) + int2({x}, {y}))"
        )
        upper, lower = part(0, 0), part(f"{size}.y / 2", f"{size}.x / 3")
        first, second, shape = self.random.choice(
            [
                (f"{layers}[r % {LAYERS}]", f"{layers}[1]", shape),
                (f"{layers}[0]", rows, shape),
                (rows, f"{layers}[2]", f"{LAYERS} * {size}.y, {size}.x"),
                (f"{layers}[2]{upper}", f"{rows}{lower}", f"shapeof({self.streams[-2][0]}{upper})"),
            ]
        )
        kernel = self.kernel(f"T a<>, {self.gather()}, out T o<>", "o = a - g[y + 1][x - 1];")
        self.call(kernel, first, second, shape=shape)

    def cropped(self):
        """A resized or repeated input, fused into a reader of only the top of the result."""
        size = f"extent({self.last()})"
        shape = self.streams[-1][1]
        enlarge = self.kernel("T a<> : resize, out T o<>", "o = a + 1;")
        self.call(enlarge, self.last(), shape=f"{size}.y * (1 + r % 2), {size}.x")
        rows = self.random.choice([f"{size}.y", f"r > 1 ? {size}.y : 1"])
        top = f"{self.last()}.domain(int2(0, 0), int2({size}.x, {rows}))"
        kernel = self.kernel(f"T a<>, {self.gather()}, out T o<>", f"o = a + {self.taps()};")
        self.call(kernel, top, self.streams[-2][0], shape=shape)
        self.window()

    def scan(self):
        update = self.random.choice(["s += v;", "s += v;", "s = max(s, v);", "s = s * 0.5 + v;"])
        update = update if self.type.startswith("float") else "s += v;"
        add = self.kernel("T v<>, reduce T s<>", update, kind="reduce")
        self.call("streamScan", add, self.last())

    def walk(self):
        row = self.random.choice(["i", "i", "i - 1", "extent(g).y - 1 - i"])
        text = f"T s = x; for (int i = 0; i < extent(g).y; i++) o[i][x] = s += g[{row}][x];"
        after = self.random.choice(["", "o[0][x] = s;"])
        parameters = f"{self.gather()}, out T o[][]"
        self.call(self.kernel(parameters, text, after, head=" : over(extent(g).x)"), self.last())

    def turns(self):
        self.stencil()
        self.repeat(self.kernel(f"{self.gather()}, out T o<>", f"o = ({self.taps()}) / 8;"))

    def repeat(self, step):
        now, spare = self.last(), self.temporary(self.streams[-1][1])
        back = self.random.choice(["streamSwap", "streamCopy"])
        self.body.append(
            f"for (int i = 0; i < 2 * r + 3; i++) {{ {step}({now}, {spare}); {back}({now}, {spare}); }}"
        )

    def text(self):
        others = [self.by_hand, self.window, self.window, self.join, self.rescale, self.volume]
        others += [self.scan, self.walk, self.turns, self.viewed, self.cropped, self.box, self.box]
        others += [self.deep]
        share = self.random.choice([0.1, 0.5, 0.9])
        for _ in range(self.random.randint(2, 5)):
            (self.random.choice(others) if self.random.random() < share else self.stencil)()
        final = self.kernel(f"T a<>, {self.gather()}, out T o<>", f"o = a + {self.taps()};")
        self.body.append(f"{final}(src, {self.last()}, dst);")
        return "\n".join(
            [
                *self.kernels,
                f"pipeline void {self.name}({self.type} src<>, int r, out {self.type} dst<>) {{",
                "int h = extent(src).y, w = extent(src).x;",
                *self.body,
                "}",
            ]
        )

    def calls(self):
        for layout in ["DENSE", "ALIGNED_VIEW", "UNALIGNED_VIEW", "DENSE"]:
            h = self.random.choice([1, 2, 7, 19, 40, 67])
            w = self.random.choice([1, 5, 64, 132, 150, 533])
            image = f"make_image({TYPES[self.type]}, {h}, {w})->stream"
            dst = "src" if self.random.random() < 0.15 else image
            yield (
                f'{{ begin_case("{self.name}", {layout}, 1, {h}, {w}); sk_stream *src = {image}; '
                f"{self.name}(src, {self.random.randint(0, 4)}, {dst}); end_case(); }}"
            )


def make_program(seeds):
    """It prints a line for each of four calls of each pipeline."""
    chains = [Chain(seed) for seed in seeds]
    pipelines = [chain.text() for chain in chains]
    calls = [call for chain in chains for call in chain.calls()]
    return "\n".join([PREAMBLE, *pipelines, "int main(void) {", *calls, "}\n"])
