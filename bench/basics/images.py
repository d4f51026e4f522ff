"""Maps, stencils and pipelines of stencils."""

import functools
from collections.abc import Callable
from typing import Any

import cpu_peers
import torch
from formulas import bilinear, correlate, lens_sources, outer, sampling_grid, shifted
from gpu_peers import jax_peer
from torch import Tensor
from workload import (
    Bench,
    Call,
    Peer,
    Peers,
    Positions,
    Shape,
    Trial,
    compiled,
    lazily,
    workload,
)

LEEWAY = 1.25  # on a target, for another program of the same kind
IMAGE, THUMBNAIL = (8192, 8192), (512, 512)
LENS = (-0.02, 0.005)
TAPS = [0.028, 0.066, 0.124, 0.180, 0.204, 0.180, 0.124, 0.066, 0.028]
CROSS = [[0, 0.2, 0], [0.2, 0.2, 0.2], [0, 0.2, 0]]
FACE = [[0, 0, 0], [0, 0.1, 0], [0, 0, 0]]
HEAT = [FACE, [[0, 0.1, 0], [0.1, 0.4, 0.1], [0, 0.1, 0]], FACE]
Formula = Callable[[Any], Any]


def image_shape(b: Bench, full: Shape = IMAGE) -> Shape:
    return b.shape(full, (83, 141), cpu=tuple(min(extent, 4096) for extent in full))


def lens_trial(b: Bench, full: Shape) -> Trial:
    height, width = (128, 128) if b.small else image_shape(b, full)
    src, dst = b.random(height, width), b.empty(height, width)
    cy, cx = height / 2, width / 2

    def formula(image: Tensor) -> Tensor:
        y, x = b.positions(height, width)
        dy, dx = y.to(image.dtype) - cy, x.to(image.dtype) - cx
        r2 = (dx * dx + dy * dy) / cx**2
        gain = 1 + r2 * (LENS[0] + r2 * LENS[1])
        nearest = lambda place, extent: (place - 0.5).ceil().clamp(0, extent - 1).long()
        return image[nearest(cy + dy * gain, height), nearest(cx + dx * gain, width)]

    peers: Peers = {"copy": b.copy(src, dst), "torch.compile": compiled(formula, src)}
    if b.device == "cpu" and height == width:
        peers["ISPC"] = cpu_peers.ispc("lens", width, torch.tensor([*LENS, cx, cy, cx]), src, dst)
    arguments = src, Positions((height, width), (0, 0), (width, height)), LENS, (cx, cy), cx, dst
    # In single precision a position close to a tie may pick the other pixel.
    return Trial(arguments, dst, lambda: formula(src.double()), 0, peers, outliers=0.01)


workload("examples/lens.sk:lens", (1.08, "copy"), (1, "ISPC"), "lens")(
    lambda b: lens_trial(b, IMAGE)
)
workload("examples/lens.sk:lens", name="lens_512")(lambda b: lens_trial(b, THUMBNAIL))


@workload("examples/lens.sk:undistort", gpu=(2.5, "copy"))
def undistort(b: Bench) -> Trial:
    shape = image_shape(b)
    src, dst = b.random(*shape, 4, dtype=torch.uint8), b.empty(*shape, 4, dtype=torch.uint8)
    grid = lambda: sampling_grid(*lens_sources(*b.positions(*shape), LENS))
    expected = lambda: bilinear(src.permute(2, 0, 1).double(), grid())

    def grid_sample() -> Call:  # it takes no bytes, so it gets floats, and its grid ready made
        planes = src.permute(2, 0, 1).float().contiguous()
        return functools.partial(bilinear, planes, grid().float())

    peers = {"copy": b.copy(src, dst), "torch": Peer(lazily(grid_sample), tolerance=0.005)}
    return Trial((src, LENS, dst), dst, expected, 1.2, peers)


@workload("maps.sk:blend", gpu=(1.08 * LEEWAY, "copy"))
def blend(b: Bench) -> Trial:
    shape = *image_shape(b, (4096, 8192)), 3
    under, over, dst = b.random(*shape), b.random(*shape), b.empty(*shape)
    expected = lambda: 0.75 * under.double() + 0.25 * over
    return Trial((under, over, 0.25, dst), dst, expected, 1e-6, {"copy": b.copy(under, over, dst)})


@workload("examples/simulate.sk:mandelbrot", cpu=(1, "ISPC"))
def mandelbrot(b: Bench) -> Trial:
    size, corners = b.size(2048, 160), (-2, -1.5, 1, 1.5)
    steps, stride = b.empty(size, size, dtype=torch.int32), 1 if b.small else 16

    def expected() -> Tensor:
        along = torch.arange(0, size, stride, device=b.device).double() * 3 / size
        c = along - 2 + 1j * (along[:, None] - 1.5)
        z, counts = torch.zeros_like(c), torch.zeros_like(c.real)
        for _ in range(256):
            counts += (is_inside := z.abs() <= 2)
            z = torch.where(is_inside, z * z + c, z)
        return counts

    ispc = cpu_peers.ispc("mandelbrot", size, torch.tensor(corners), 256, steps)
    return Trial(
        arguments=(Positions((size, size), corners[:2], corners[2:]), 256, steps),
        output=steps,
        expected=expected,
        peers={"ISPC": ispc} if b.device == "cpu" else {},
        judged=lambda result: result[::stride, ::stride],
        outliers=0.01,
    )


def filtered(
    b: Bench, src: Tensor, formula: Formula, *constants: Any, tolerance: float = 1e-5, **peers: Any
) -> Trial:
    dst = torch.zeros_like(src)
    peers = {"copy": b.copy(src, dst), **peers}
    return Trial((src, *constants, dst), dst, lambda: formula(src.double()), tolerance, peers)


def example_filter(name: str, ratio: float, formula: Formula, *constants: Any) -> None:
    """Halide has those whose constants are numbers."""
    has_halide = name != "filter7"

    def trial(b: Bench, full: Shape) -> Trial:
        src = b.random(*image_shape(b, full))
        values = [torch.tensor(c, device=b.device) if type(c) is list else c for c in constants]
        peers: dict[str, Any] = {"torch.compile": compiled(formula, src)}
        if b.device == "cuda":
            peers["JAX"] = jax_peer(formula, src)
        elif has_halide and full == IMAGE and not b.small:  # its tiles are made for that size
            peers["Halide"] = cpu_peers.halide(name, src, torch.zeros_like(src))
        return filtered(b, src, formula, *values, **peers)

    call, on_cpu = f"examples/filters.sk:{name}", (1, "Halide") if has_halide else None
    workload(call, (ratio, "copy"), on_cpu, name)(lambda b: trial(b, IMAGE))
    workload(call, name=f"{name}_512")(lambda b: trial(b, THUMBNAIL))


def linear(weights: list[Any], edge: str = "edge") -> Formula:
    return lambda image: correlate(image, weights, edge)


def unsharp(image: Any) -> Any:
    return image + 1.5 * (image - correlate(correlate(image, [TAPS]), [[tap] for tap in TAPS]))


def harris(image: Any) -> Any:
    dx = correlate(image, [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    dy = correlate(image, [[-1, -2, -1], [0, 0, 0], [1, 2, 1]])
    xx, yy, xy = (correlate(v, [[1, 1, 1]] * 3) for v in (dx * dx, dy * dy, dx * dy))
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


SLOPE = [[0.1 + 0.01 * i - 0.03 * j - 0.002 * i * j for i in range(7)] for j in range(7)]
example_filter("smooth", 1.08, linear(outer([0.25, 0.5, 0.25])), (0.25, 0.125, 0.0625))
example_filter("filter7", 1.45, linear(SLOPE), SLOPE)
example_filter("unsharp", 1.3, unsharp, 1.5)
example_filter("harris", 1.5, harris)


def float_filter(
    call: str, ratio: float | None, formula: Formula, *constants: Any, name: str = ""
) -> None:
    target = (ratio * LEEWAY, "copy") if ratio else None
    workload(call, target, name=name or call.split(":")[1])(
        lambda b: filtered(b, b.random(*image_shape(b)), formula, *constants)
    )


def edges(image: Tensor) -> Tensor:
    calm = correlate(image, CROSS)
    return correlate(calm, [[-1, 0, 1]]) ** 2 + correlate(calm, [[-1], [0], [1]]) ** 2


def chain(stages: int, weights: Any = CROSS) -> Formula:
    return lambda image: functools.reduce(correlate, [weights] * stages, image)


BINOMIAL = [weight / 64 for weight in (1, 6, 15, 20, 15, 6, 1)]
float_filter("stencils.sk:laplace", 1.08, linear([[0, 1, 0], [1, -4, 1], [0, 1, 0]], "reflect"))
float_filter("stencils.sk:binomial7", 1.45, linear(outer(BINOMIAL), "constant"))
float_filter("stencils.sk:box", 1.45, linear(outer([1] * 7)), 3)
float_filter("pipelines.sk:edges", 1.3, edges)
for count in (2, 3, 4, 6, 8):
    float_filter(f"chain.sk:chain -DSTAGES={count}", None, chain(count), name=f"chain{count}")


@workload("chain.sk:chain -DSTAGES=12", gpu=(2.5, "copy"), cpu=(1, "Halide"))
def chain12(b: Bench) -> Trial:
    src = b.random(*image_shape(b))
    if b.device != "cpu" or b.small:
        return filtered(b, src, chain(12))
    return filtered(b, src, chain(12), Halide=cpu_peers.halide("chain", src, src.clone(), True))


@workload("chain.sk:chain -DSTAGES=12 -DCORNERS", gpu=(4.5, "copy"))
def chain12_nine(b: Bench) -> Trial:
    return filtered(b, b.random(*image_shape(b)), chain(12, outer([0.25, 0.5, 0.25])))


@workload("stencils.sk:erode", gpu=(1.08 * LEEWAY, "copy"))
def erode(b: Bench) -> Trial:
    def least(image: Tensor) -> Tensor:
        for axis in (0, 1):
            image = image.minimum(shifted(image, -1, axis)).minimum(shifted(image, 1, axis))
        return image

    src = b.random(*image_shape(b, (16384, 16384)), dtype=torch.uint8)
    return filtered(b, src, least, tolerance=0)


@workload("stencils.sk:soften", gpu=(1.08 * LEEWAY, "copy"))
def soften(b: Bench) -> Trial:
    src = b.random(*image_shape(b), 4, dtype=torch.uint8)
    return filtered(b, src, linear(outer([1 / 3] * 3)), tolerance=0.6)


@workload("stencils.sk:heat", gpu=(1.08 * LEEWAY, "copy"))
def heat(b: Bench) -> Trial:
    return filtered(b, b.random(*b.shape((256, 512, 512), (9, 37, 70))), linear(HEAT))


@workload("diffuse.sk:diffuse")
def heat_steps(b: Bench) -> Trial:
    src = b.random(*b.shape((256, 512, 512), (9, 37, 70), cpu=(128, 256, 256)))
    return filtered(b, src, chain(24, HEAT), 24)


def turned(b: Bench, full: Shape, formula: Formula) -> Trial:
    src = b.random(*image_shape(b, full))
    dst = b.empty(*src.T.shape)
    return Trial((src, dst), dst, lambda: formula(src), 0, {"copy": b.copy(src, dst)})


@workload("examples/blas.sk:transpose", gpu=(1.12, "copy"))
def transpose(b: Bench) -> Trial:
    return turned(b, IMAGE, torch.t)


@workload("examples/blas.sk:transpose")
def transpose_512(b: Bench) -> Trial:
    return turned(b, THUMBNAIL, torch.t)


@workload("stencils.sk:quarter_turn", gpu=(1.12 * LEEWAY, "copy"))
def quarter_turn(b: Bench) -> Trial:
    return turned(b, IMAGE, lambda image: image.flip(0).T)
