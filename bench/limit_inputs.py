"""Inputs for limits.py: ones built to exhaust the compiler, and legal ones of any size."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

MIB = 1 << 20


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    refusal: str = ""  # what the error must say; empty if the source must compile
    files: Mapping[str, bytes] = field(default_factory=dict)
    data: str = ""  # the one of `files` that `skc run` gives to the kernel


@dataclass(frozen=True)
class Family:
    name: str
    source: Callable[[int], str]
    size: int  # the smaller of the two that are compared


def each(pattern: str, numbers: int | Iterable[int]) -> str:
    """Copies of the pattern, with each number for @ and the one before it for `."""
    numbers = range(1, numbers + 1) if isinstance(numbers, int) else numbers
    return "".join(pattern.replace("@", str(i)).replace("`", str(i - 1)) for i in numbers)


def kernel(body: str, before: str = "", scalar: str = "float") -> str:
    return f"{before}\nkernel void k({scalar} v<>, out {scalar} o<>) {{\n{body}\n}}\n"


def host(body: str, before: str = "") -> str:
    return kernel("o = v;") + f"{before}\nint main(void) {{\nint x = 0;\n{body}\nreturn x;\n}}\n"


def doubling_macros(first: str, levels: int) -> str:
    return f"#define M0 {first}\n" + each("#define M@ M` M`\n", levels)


def helper_chain(depth: int, body: str = "return f`(f`(x));", first: str = "x * x + 1") -> str:
    helpers = f"kernel float f0(float x) {{ return {first}; }}\n"
    return kernel(
        f"o = f{depth}(v);", helpers + each(f"kernel float f@(float x) {{ {body} }}\n", depth)
    )


STEPS = {
    "map": "kernel void step(float a<>, out float b<>) { b = a * a + 1; }\n",
    "stencil": "kernel void step(float a[][], out float b<>) { int2 p = instance().xy;\n"
    "b = a[p.y][p.x - 1] + a[p.y][p.x + 1] + a[p.y - 1][p.x] + a[p.y + 1][p.x]; }\n",
    "product": "kernel void step(float a[][], out float b<>) { int2 p = instance().xy; float s = 0;\n"
    "for (int i = 0; i < extent(a).x; i++) s += a[p.y][i] * a[i][p.x]; b = s; }\n",
    "reduction": "static reduce void step(float a<>, reduce float b<>) { b += a; }\n",
    "scan": "static reduce void add(float a<>, reduce float b<>) { b += a; }\n"
    "#define step(a, b) streamScan(add, a, b)\n",
    "sort": "#define step(a, b) streamCopy(b, a); streamSort(b)\n",
}


def pipeline_chain(step: str, length: int) -> str:
    calls = each("float t@<shapeof(t0)>; step(t`, t@);\n", length)
    return f"{STEPS[step]}pipeline void p(float t0<>, out float o<>) {{\n{calls}step(t{length}, o); }}\n"


def pipeline_tree(step: str, depth: int) -> str:
    head = "pipeline void p@(float a<>, out float b<>)"
    return (
        STEPS[step]
        + each(f"static {head} {{ step(a, b); }}\n", [0])
        + each(f"static {head} {{ float t<shapeof(a)>; p`(a, t); p`(t, b); }}\n", depth)
        + f"pipeline void top(float a<>, out float b<>) {{ p{depth}(a, b); }}\n"
    )


def constant_loops(depth: int, turns: int, body: str) -> str:
    return each(f"for (int i@ = 0; i@ < {turns}; i@++)\n", depth) + body


def table(count: int) -> str:
    values = ",".join(str(i * 7 % 1000) for i in range(count))
    return kernel("o = T[(int)v];", f"const float T[{count}] = {{{values}}};")


def preprocessor_cases() -> Iterator[Case]:
    size = "16 MiB"
    yield Case("doubling macros", doubling_macros("x", 40) + "M40", size)
    yield Case("doubling to punctuation", doubling_macros(";", 40) + "M40", size)
    yield Case("doubling to nothing", doubling_macros("", 40) + "M40", size)
    yield Case("doubling arguments", "#define D(x) x x\n" + "D(" * 40 + "1" + ")" * 40, size)
    pasting = "#define P(x) x##x\n#define D(x) P(x)\n"
    yield Case("doubling by pasting", pasting + "D(" * 40 + "a" + ")" * 40, size)
    yield Case("doubling to 8 MiB of host code", host("M20", doubling_macros("x++;", 20)))
    yield Case("doubling to 2^16 statements", kernel("M16", doubling_macros("o = o * v + 1;", 16)))
    yield Case("include cycle", '#include "m.sk"\n', "limit of 256")
    headers = {f"{i}.h": f'#include "{i + 1}.h"\n'.encode() * 2 for i in range(40)}
    yield Case("doubling includes", '#include "0.h"\n', size, headers | {"40.h": b""})


def nesting_cases() -> Iterator[Case]:
    forms: dict[str, Callable[[int], str]] = {
        "blocks": lambda n: kernel("{ o += v;" * n + "}" * n),
        "ifs": lambda n: kernel(each("if (o < @) { o = o * v + 1;", n) + "}" * n),
        "loops": lambda n: kernel(
            each("for (int i@ = 0; i@ < v; i@++) {", n) + "o += v;" + "}" * n
        ),
        "while loops": lambda n: kernel("while (o < v) { o += 1;" * n + "}" * n),
        "expressions": lambda n: kernel("o = " + "(v + " * n + "1" + ")" * n + ";"),
        "structs": lambda n: kernel(
            f"S{n - 1} s; s{'.m' * n} = v; o = s{'.m' * n};",
            "typedef struct { float m; } S0;" + each("typedef struct { S` m; } S@;\n", n - 1),
        ),
        "initialisers": lambda n: kernel(
            f"float a{'[1]' * n} = {'{' * n}v{'}' * n}; o = a{'[0]' * n};"
        ),
    }
    for name, form in forms.items():
        yield Case(f"{name} nested 255 deep", form(255))
        yield Case(f"{name} nested 20,000 deep", form(20000), "256")


def inlining_series() -> dict[str, Callable[[int], str]]:
    """Sources that double with each level, and so are refused from some level on."""
    return {
        "helpers": helper_chain,
        "helpers that branch": lambda n: helper_chain(
            n, "if (x > @) return f`(x); return f`(x / 3);"
        ),
        "helpers that loop": lambda n: helper_chain(n, "while (x < @) x = f`(f`(x)); return x;"),
        "helpers around `sin`": lambda n: helper_chain(n, first="sin(x)"),
        **{f"pipelines of {step}s": partial(pipeline_tree, step) for step in STEPS},
        "exported pipelines": lambda n: pipeline_tree("stencil", n).replace("static ", ""),
        "structs": lambda n: kernel(
            f"S{n} s, t; s{'.a' * (n + 1)} = v; if (v > 0) t = s; o = t{'.a' * (n + 1)};",
            "typedef struct { float a; } S0;" + each("typedef struct { S` a, b; } S@;\n", n),
        ),
    }


def expansion_cases() -> Iterator[Case]:
    for depth, turns in (40, 2), (12, 4), (6, 32):
        loops = constant_loops(depth, turns, "o = o * v + 1;")
        yield Case(f"{depth} nested loops of {turns} turns", kernel(loops))
    launches = constant_loops(20, 2, "{ step(o, t); step(t, o); }")
    yield Case(
        "20 nested loops of launches",
        STEPS["stencil"] + f"pipeline void p(out float o<>) {{ float t<shapeof(o)>; {launches} }}",
    )
    yield Case("500 loops of 32 turns", kernel(constant_loops(2, 32, "o = o * v + 1;\n") * 500))
    for scalar, count in ("float", 400), ("double", 100):
        for call in "sin(o + v)", "pow(o, v)":
            name = f"{count} calls of {scalar} `{call[:3]}`"
            yield Case(name, kernel(f"o = {call};\n" * count, scalar=scalar))
    callers = each("kernel void k@(float v<>, out float o<>) { o = f9(v); }\n", 3)
    yield Case("4 kernels, each of 2^9 inlined `sin`", helper_chain(9, first="sin(x)") + callers)
    big = "typedef struct { float a[4000]; } S;\nkernel S f(S s, int i) { s.a[i] += 1; return s; }"
    yield Case(
        "a 16 KB struct copied 4 times",
        kernel("S s;" + "s = f(s, (int)v);" * 4 + "o = s.a[(int)o];", big),
    )
    yield Case(
        "a 16 KB struct copied 1,000 times",
        kernel("S s;" + "s = f(s, (int)v);" * 1000 + "o = s.a[(int)o];", big),
        "limit on size",
    )
    yield Case(
        "a table of 16 MiB, mostly zeros",
        kernel("o = T[(int)v];", "const float T[4194304] = {1};"),
        "limit on size",
    )
    yield Case(
        "a table of 4 GiB", kernel("o = T[(int)v];", "const float T[1 << 30] = {1};"), "limit"
    )


def large_cases() -> Iterator[Case]:
    """Nothing multiplies in these, so their cost need only be in proportion to their size."""
    yield Case("2.4 million macro uses", host("x+=A;\n" * 2400000, "#define A 1"))
    yield Case("16 MiB of host statements", host("x = x * 31 + table[x & 7];\n" * 620000))
    yield Case(
        "16 MiB of host functions", host("", each("int f@(int a) { return a + @; }\n", 400000))
    )
    yield Case("16 MiB of host data", host("", "char d[] = {" + "0x1f," * 3300000 + "};"))
    yield Case("16 MiB of one-byte tokens", host("", "char d[] = {" + "1," * 8300000 + "};"))
    yield Case("chain of 1,000 maps", pipeline_chain("map", 1000))
    yield Case("chain of 200 stencils", pipeline_chain("stencil", 200))
    yield Case(
        "a 64 KiB element copied",
        "typedef struct { float a[16384]; } S;\nkernel void k(S v<>, out S o<>) { o = v; }",
    )
    yield Case("80,000 statements", kernel(each("o = o * v + @;\n", 80000)))
    yield Case("a table of a million numbers", table(1000000))


def npy(shape: tuple[int, ...]) -> bytes:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(64)


def png(side: int, is_interlaced: bool) -> bytes:
    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, is_interlaced)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(bytes(MIB)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def jpeg(side: int, is_progressive: bool) -> bytes:
    def segment(marker: int, content: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    one_code = bytes([1] + [0] * 15 + [0])
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, bytes([0] + [1] * 64)),
            segment(
                0xC2 if is_progressive else 0xC0,
                struct.pack(">BHH4B", 8, side, side, 1, 1, 0x11, 0),
            ),
            segment(0xC4, b"\x00" + one_code + b"\x10" + one_code),
            segment(0xDA, bytes([1, 1, 0, 0, 0 if is_progressive else 63, 0])),
            bytes(1000),
            b"\xff\xd9",
        ]
    )


def header_cases() -> Iterator[Case]:
    files = {
        ".npy of 40 GB": ("a.npy", npy((100000, 100000))),
        ".npy of 2^124 elements": ("a.npy", npy((2**31 - 1,) * 4)),
        "PNG of 60,000²": ("a.png", png(60000, False)),
        "interlaced PNG of 60,000²": ("a.png", png(60000, True)),
        "JPEG of 60,000²": ("a.jpg", jpeg(60000, False)),
        "progressive JPEG of 60,000²": ("a.jpg", jpeg(60000, True)),
    }
    for name, (path, content) in files.items():
        yield Case(f"header: {name}", kernel("o = v;"), path, {path: content}, path)


def hostile_cases() -> Iterator[Case]:
    for cases in preprocessor_cases, nesting_cases, expansion_cases, header_cases:
        yield from cases()


FAMILIES = [
    Family("host statements", lambda n: host(each("x = x * 31 + @;\n", n)), 100000),
    Family(
        "host calls of a kernel", lambda n: host(each("{ float a<@>, b<@>; k(a, b); }\n", n)), 10000
    ),
    Family(
        "host streams in one scope", lambda n: host(each("float s@<4>; k(s@, s1);\n", n)), 10000
    ),
    Family(
        "macro uses",
        lambda n: host("x += F(x, A);\n" * n, "#define A 1\n#define F(a, b) a * b"),
        100000,
    ),
    Family("macro definitions", lambda n: host("", each("#define M@ @\n", n)), 100000),
    Family(
        "kernels",
        lambda n: each("kernel void k@(float v<>, out float o<>) { o = v * @; }\n", n),
        100,
    ),
    Family("statements in a kernel", lambda n: kernel(each("o = o * v + @;\n", n)), 10000),
    Family(
        "variables",
        lambda n: kernel("float x0 = v;" + each("float x@ = x` * v;\n", n) + f"o = x{n};"),
        10000,
    ),
    Family("ifs", lambda n: kernel(each("if (o < @) o = o / v;\n", n)), 2500),
    Family(
        "variables set in ifs",
        lambda n: kernel(each("float x@ = v; if (o < @) x@ /= o; o += x@;\n", n)),
        2000,
    ),
    Family("`else if`s", lambda n: kernel(each("if (v == @) o = o / @; else\n", n) + ";"), 2000),
    Family("early returns", lambda n: kernel(each("if (o == @) return; o += v;\n", n)), 2000),
    Family(
        "cases",
        lambda n: kernel("switch ((int)v) {" + each("case @: o = o / @; break;\n", n) + "}"),
        2000,
    ),
    Family(
        "loops", lambda n: kernel(each("for (int i = 0; i < v; i++) o = o * v + @;\n", n)), 1000
    ),
    Family(
        "gather reads",
        lambda n: (
            "kernel void k(float g[], out float o<>) { int x = instance().x;\n"
            + each("o += g[x + @];\n", n)
            + "}"
        ),
        2000,
    ),
    Family("maps in a pipeline", lambda n: pipeline_chain("map", n), 250),
    Family("stencils in a pipeline", lambda n: pipeline_chain("stencil", n), 50),
    Family(
        "structs",
        lambda n: kernel(
            each("{ S@ s = {v}; o += s.a; }\n", n), each("typedef struct { float a; } S@;\n", n)
        ),
        5000,
    ),
    Family(
        "helpers",
        lambda n: kernel(
            each("o = f@(o);\n", n), each("kernel float f@(float x) { return x * @; }\n", n)
        ),
        5000,
    ),
    Family("table entries", table, 200000),
]
