"""The table: each row's program, size, rivals and targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import problems as p
from libsk import Device

LEEWAY = 1.25  # on a target, for an awkward size or another program of the same kind
IMAGE, AWKWARD, SMALL_IMAGE = (8192, 8192), (8191, 8193), (512, 512)
CUBE, LONG = (4096, 4096, 4096), (1 << 28,)


@dataclass(frozen=True)
class Rival:
    """`kind` says what `subject` is: a function in peers/ (kinds "handwritten", "cublas", "cub"),
    a formula in frameworks.py ("torch", "jax"), more options for skc ("skc") or a row ("row").
    A "copy" moves as many bytes as the row's streams hold."""

    label: str
    kind: str
    subject: str = ""
    target: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    source: str  # and options; empty for a function of the runtime
    entry: str
    problem: Callable[[Device, p.Shape], p.Problem]
    shape: p.Shape
    rivals: tuple[Rival, ...]
    scratch_mib: float = 64
    group: str = ""


def copy(target: float | None = None) -> Rival:
    return Rival("copy", "copy", "", target)


def plain(target: float | None = 1) -> Rival:
    return Rival("skc -O0", "skc", "-O0", target)


def cublas(function: str, target: float | None = None) -> Rival:
    return Rival("cuBLAS", "cublas", function, target)


def cub(function: str, target: float) -> Rival:
    return Rival("CUB", "cub", function, target)


def frameworks(formula: str) -> tuple[Rival, Rival]:
    return Rival("torch.compile", "torch", formula), Rival("JAX", "jax", formula)


def describe(shape: p.Shape) -> str:
    if len(shape) == 1 and shape[0] > 1024 and shape[0].bit_count() == 1:
        return f"2^{shape[0].bit_length() - 1}"
    return " x ".join(map(str, shape))


def row(
    name: str,
    call: str,
    problem: Callable[[Device, p.Shape], p.Problem],
    shape: p.Shape,
    *rivals: Rival,
    note: str = "",
    scratch_mib: float = 64,
) -> Row:
    """`call` is FILE:ENTRY, with FILE in examples/ or, after a +, in programs/."""
    file, entry = call.split(":")
    folder = "bench/programs" if file.startswith("+") else "examples"
    source = f"{folder}/{file.lstrip('+')}" if file else ""
    title = f"{note or name}, {describe(shape)}"
    return Row(name, title, source, entry, problem, shape, rivals, scratch_mib)


def resized(base: Row, suffix: str, shape: p.Shape, *rivals: Rival) -> Row:
    title = base.title.removesuffix(describe(base.shape)) + describe(shape)
    return replace(base, name=f"{base.name}-{suffix}", title=title, shape=shape, rivals=rivals)


def and_awkward(base: Row, shape: p.Shape = AWKWARD) -> Iterator[Row]:
    first = base.rivals[0]
    yield base
    yield resized(base, "odd", shape, replace(first, target=first.target and first.target * LEEWAY))


def and_small(base: Row) -> Iterator[Row]:
    yield from and_awkward(base)
    yield resized(base, "small", SMALL_IMAGE, plain())


def maps() -> Iterator[Row]:
    yield from and_awkward(
        row("saxpy", "blas.sk:saxpy", p.saxpy, LONG, cublas("saxpy", 0.92)), (2**28 - 1,)
    )
    yield from and_small(
        row("lens", "lens.sk:lens", p.lens, IMAGE, copy(1.08), *frameworks("lens"))
    )
    by_hand = Rival("plain CUDA", "handwritten", "undistort", 0.8)
    grid_sample = Rival("PyTorch grid_sample", "torch", "undistort")
    yield from and_awkward(
        row("undistort", "lens.sk:undistort", p.undistort, IMAGE, by_hand, copy(), grid_sample)
    )
    yield row(
        "blend",
        "+maps.sk:blend",
        p.blend,
        (4096, 8192),
        copy(1.08 * LEEWAY),
        note="blend of float3",
    )


def runtime() -> Iterator[Row]:
    yield row(
        "launch",
        "+maps.sk:touch",
        p.touch,
        (1,),
        Rival("CUDA", "handwritten", "launch", 1.2),
        note="empty launch",
    )
    for name, entry, problem in (
        ("upload", "streamRead", p.upload),
        ("download", "streamWrite", p.download),
    ):
        rival = Rival("cudaMemcpy", "handwritten", name, 0.5)
        yield row(name, f":{entry}", problem, (1 << 26,), rival, note=f"{entry} of floats")


def stencils() -> Iterator[Row]:
    yield from and_small(
        row("smooth", "filters.sk:smooth", p.smooth, IMAGE, copy(1.08), *frameworks("smooth"))
    )
    yield from and_small(
        row("filter7", "filters.sk:filter7", p.filter7, IMAGE, copy(1.45), *frameworks("filter7"))
    )
    yield from and_small(row("transpose", "blas.sk:transpose", p.transpose, IMAGE, copy(1.12)))
    for name, problem, shape, target, note in (
        ("laplace", p.laplace, IMAGE, 1.08, "5 points, mirrored"),
        ("binomial7", p.binomial7, IMAGE, 1.45, "7 x 7, zero edge"),
        ("erode", p.erode, (16384, 16384), 1.08, "3 x 3 of bytes"),
        ("soften", p.soften, IMAGE, 1.08, "3 x 3 of fixed4"),
        ("heat", p.heat, (256, 512, 512), 1.08, "7 points"),
        ("box", p.box, IMAGE, 1.45, "radius 3 at run time"),
        ("quarter_turn", p.quarter_turn, IMAGE, 1.12, "a transpose"),
    ):
        yield row(
            name,
            f"+stencils.sk:{name}",
            problem,
            shape,
            copy(target * LEEWAY),
            note=f"{name} ({note})",
        )


def products() -> Iterator[Row]:
    matmul = row("matmul", "blas.sk:matmul", p.product(), CUBE, cublas("sgemm", 1.2))
    yield from and_awkward(matmul, (4095, 4095, 4095))
    yield resized(matmul, "small", (256, 256, 256), plain(), cublas("sgemm"))
    yield resized(matmul, "1024", (1024, 1024, 1024), cublas("sgemm", 1.2 * LEEWAY))
    yield resized(matmul, "tall", (262144, 256, 32), cublas("sgemm", 1.2 * LEEWAY))
    yield resized(matmul, "shallow", (8192, 32, 8192), cublas("sgemm", 1.2 * LEEWAY))
    yield resized(matmul, "deep", (128, 16384, 128), plain(), cublas("sgemm"))
    yield row(
        "layer",
        "+products.sk:layer",
        p.layer,
        CUBE,
        cublas("sgemm_transposed", 1.2 * LEEWAY),
        note="layer (transposed operand, epilogue)",
    )
    for name, problem, others in (
        ("matmul_double", p.product("double", tolerance=1e-12), [cublas("dgemm")]),
        ("matmul_half", p.product("half", tolerance=1e-3), []),
        ("matmul_int", p.product("int", tolerance=0), []),
        ("min_plus", p.min_plus, []),
        ("distances", p.distances, []),
    ):
        yield row(name, f"+products.sk:{name}", problem, (2048, 2048, 2048), plain(), *others)
    for n in (4, 8, 16, 32):
        rivals = [copy(1.5), cublas("batched")] if n < 32 else [cublas("batched", 1.2)]
        yield row(
            f"batched{n}",
            "blas.sk:matmul_batched",
            p.batched,
            (2**26 // n**2, n, n),
            *rivals,
            note="batched matmul",
        )


def loops() -> Iterator[Row]:
    tuned, by_hand = (
        Rival("tuned CUDA", "handwritten", "nbody", 0.85),
        Rival("plain CUDA", "handwritten", "calibrate", 0.6),
    )
    yield from and_awkward(
        row("nbody", "simulate.sk:nbody", p.nbody, (1 << 18,), tuned), (2**18 - 1,)
    )
    yield row(
        "potential",
        "+walks.sk:potential",
        p.potential,
        (1 << 17,),
        plain(),
        note="potential (all pairs)",
    )
    calibrate = row(
        "calibrate",
        "calibrate.sk:calibrate",
        p.calibrate,
        (1 << 20, 64),
        by_hand,
        Rival("PyTorch", "torch", "calibrate"),
    )
    yield from and_awkward(calibrate, (2**20 - 1, 63))
    yield row(
        "moments",
        "+walks.sk:moments",
        p.moments,
        (1 << 20, 64),
        plain(),
        copy(),
        note="moments (row walk)",
    )


def reductions() -> Iterator[Row]:
    yield from and_awkward(row("sum", "blas.sk:add", p.total, LONG, cub("sum", 1.03)), (2**28 - 1,))
    yield row("largest", "+reductions.sk:largest", p.largest, LONG, cub("sum", 1.03 * LEEWAY))
    whole = Rival("whole sum", "row", "sum", 1.2)
    yield row("sum-rows", "blas.sk:add", p.line_sums(1), (16384, 16384), whole, note="sums of rows")
    yield row(
        "sum-columns", "blas.sk:add", p.line_sums(0), (16384, 16384), whole, note="sums of columns"
    )
    yield row("sum-16", "blas.sk:add", p.line_sums(1), (1 << 24, 16), whole, note="sums of rows")
    yield row(
        "compose",
        "+reductions.sk:compose",
        p.compose,
        (1 << 27,),
        replace(whole, target=1 / 0.7),
        note="ordered reduction of 8-byte structs",
    )


def pipelines() -> Iterator[Row]:
    yield from and_small(
        row("unsharp", "filters.sk:unsharp", p.unsharp, IMAGE, copy(1.3), *frameworks("unsharp"))
    )
    yield from and_small(
        row("harris", "filters.sk:harris", p.harris, IMAGE, copy(1.5), *frameworks("harris"))
    )
    yield row(
        "edges",
        "+pipelines.sk:edges",
        p.edges,
        IMAGE,
        copy(1.3 * LEEWAY),
        note="edges (four kernels)",
    )
    yield row("dot", "blas.sk:inner_product", p.dot, LONG, cublas("dot", 1.03))
    yield row(
        "squared_distance",
        "+pipelines.sk:squared_distance",
        p.squared_distance,
        LONG,
        cublas("dot", 1.03 * LEEWAY),
    )
    yield from and_awkward(
        row("matvec", "blas.sk:matvec", p.matvec, (16384, 16384), cublas("matvec", 1.08)),
        (16383, 16385),
    )
    pi = row(
        "pi", "simulate.sk:darts_in_circle", p.pi, LONG, Rival("torch.compile", "torch", "pi", 0.6)
    )
    yield pi
    yield resized(pi, "large", (1 << 31,))
    yield row(
        "loop_free_product",
        "+pipelines.sk:loop_free_product",
        p.product(),
        (1024, 1024, 1024),
        cublas("sgemm"),
    )


def chains() -> Iterator[Row]:
    unfused = Rival("not fused", "skc", "--schedule=fuse=0", 1)
    for n in (2, 3, 4, 6, 8, 12):
        call, note = f"+chain.sk -DSTAGES={n}:chain", f"chain of {n} stencils"
        yield row(
            f"chain{n}", call, p.chain(n), IMAGE, unfused, note=note, scratch_mib=2 * 256 + 64
        )


def primitives() -> Iterator[Row]:
    for name, call, problem, shape, target in (
        ("scan", "primitives.sk:running_sum", p.scan, LONG, 1.1),
        ("keep_half", "primitives.sk:keep_below", p.keep_half, LONG, 1.2),
        ("histogram", "primitives.sk:histogram", p.histogram, LONG, 1.15),
        ("sort", ":streamSort", p.sort, (1 << 26,), 1.5),
    ):
        yield row(
            name, call, problem, shape, cub(name, target), scratch_mib=1.25 * shape[0] / 2**18 + 1
        )


GROUPS = (maps, runtime, stencils, products, loops, reductions, pipelines, chains, primitives)
ROWS = {r.name: replace(r, group=group.__name__) for group in GROUPS for r in group()}
# OpenCL is timed beside CUDA in these.
OPENCL_GROUPS = {"maps", "stencils", "products", "reductions", "pipelines"}
OPENCL_TARGET = 1.25


def shrunk(base: Row) -> Row:
    """At a size that any device does in a moment, for testing the benchmark itself."""
    limit = {1: 2000, 2: 150, 3: 40}[len(base.shape)]
    shape = tuple(n if n <= limit else limit - n % 2 for n in base.shape)
    return replace(resized(base, "", shape, *base.rivals), name=base.name)
