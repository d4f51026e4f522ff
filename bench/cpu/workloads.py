"""Each workload sets up its data, and says how to run it, who else can, and what is right.

Every contender reads and writes the same memory: that of our streams.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_float, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from libsk import SCALARS, Device, Float4, Stream, extents_of

IMAGE, LINE = 4096, 2**26
TAPS = np.array([0.028, 0.066, 0.124, 0.180, 0.204, 0.180, 0.124, 0.066, 0.028])
Contenders = dict[str, Callable[[], Any]]


@dataclass
class Workload:
    source: str
    entry: str
    arguments: list[Any]
    peers: Contenders
    reset: Callable[[], Any]
    is_right: Callable[[], Any]
    target: float = 1


def address(array: np.ndarray) -> c_void_p:
    return array.ctypes.data_as(c_void_p)


def floats(*numbers: float) -> np.ndarray:
    return np.array(numbers, np.float32)


def blur(image: np.ndarray, kernel: Any) -> np.ndarray:
    weights = np.array(kernel, float)
    padded = np.pad(image, [(n // 2, n // 2) for n in weights.shape], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape)
    return np.einsum("yxji,ji->yx", windows, weights)


class Workloads:
    def __init__(self, device: Device, folder: Path, simd: str) -> None:
        self.device, self.random = device, np.random.default_rng()
        self.ispc = rivals.load(folder, rivals.ISPC_TARGETS[simd])
        self.halide = rivals.load(folder, [f"halide-{simd}"])

    def stream(self, shape: tuple[int, ...], element: str = "float") -> tuple[Stream, np.ndarray]:
        stream = self.device.empty(shape, element)
        memory = (ctypes.c_char * stream.bytes).from_address(stream.address())
        array = np.frombuffer(memory, stream.dtype)
        if stream.dtype.kind == "f":
            self.random.random(out=array, dtype=np.float32)
        return stream, array.reshape(shape if stream.width == 1 else (*shape, -1))

    def with_ispc(self, name: str, *arguments: Any) -> Contenders:
        return {f"ISPC {t}": partial(code[name], *arguments) for t, code in self.ispc.items()}

    def with_openblas(self, name: str, *arguments: Any) -> Contenders:
        function = rivals.openblas(name)
        return {"OpenBLAS": partial(function, *arguments)} if function else {}

    def mandelbrot(self) -> Workload:
        size, corners, runtime = 2048, floats(-2, -1.5, 1, 1.5), self.device.runtime
        steps, counts = self.stream((size, size), "int")
        box = extents_of((size, size)), Float4(*corners[:2]), Float4(*corners[2:])
        handle = runtime.make(
            "sk_stream_iterator", ctypes.c_uint64(SCALARS["float"][0] + 32), 2, *box
        )
        along = np.arange(0, size, 16) * 3 / size
        c = along - 2 + 1j * (along[:, None] - 1.5)
        z, expected = np.zeros_like(c), np.zeros(c.shape, int)
        for _ in range(256):
            expected += (is_inside := abs(z) <= 2)
            z = np.where(is_inside, z * z + c, z)
        return Workload(
            "simulate",
            "mandelbrot",
            [Stream(runtime, handle, (size, size), "f4", 2), np.array(256, np.int32), steps],
            self.with_ispc("mandelbrot", size, address(corners), 256, address(counts)),
            partial(counts.fill, -1),
            lambda: counts.min() > 0 and np.mean(counts[::16, ::16] == expected) > 0.99,
        )

    def lens(self) -> Workload:
        (src, image), (dst, result) = self.stream((IMAGE, IMAGE)), self.stream((IMAGE, IMAGE))
        lens = floats(-0.02, 0.005, IMAGE / 2, IMAGE / 2, IMAGE / 2)
        offset = np.mgrid[0:IMAGE:37, 0:IMAGE:37] - IMAGE / 2
        r2 = (offset**2).sum(0) / lens[4] ** 2
        place = IMAGE / 2 + offset * (1 + r2 * (lens[0] + r2 * lens[1]))
        expected = image[tuple(np.ceil(place - 0.5).astype(int).clip(0, IMAGE - 1))]
        return Workload(
            "lens",
            "lens",
            [src, self.device.iterator((IMAGE, IMAGE)), lens[:2], lens[2:4], lens[4:], dst],
            self.with_ispc("lens", IMAGE, address(lens), address(image), address(result)),
            partial(result.fill, -1),
            lambda: result.min() >= 0 and np.mean(result[::37, ::37] == expected) > 0.99,
        )

    def nbody(self) -> Workload:
        count, softening = 16384, floats(0.01)
        (stream, bodies), (out, pull) = (
            self.stream((count,), "float4"),
            self.stream((count,), "float3"),
        )
        d = bodies[None, :, :3].astype(float) - bodies[::331, None, :3]
        expected = (d * (bodies[:, 3] * (0.01 + (d * d).sum(2)) ** -1.5)[..., None]).sum(1)
        return Workload(
            "simulate",
            "nbody",
            [stream, stream, softening, out],
            self.with_ispc("nbody", count, address(softening), address(bodies), address(pull)),
            partial(pull.fill, np.nan),
            lambda: np.allclose(pull[::331], expected, rtol=1e-4, atol=0.5),
        )

    def matmul(self, n: int = 1024) -> Workload:
        streams, (a, b, c) = zip(*(self.stream((n, n)) for _ in range(3)))
        expected = np.einsum("yk,kx->yx", a[::93].astype(float), b)
        row_major, plain = 101, 111
        inputs = c_float(1), address(a), n, address(b), n, c_float(0)
        return Workload(
            "blas",
            "matmul",
            list(streams),
            self.with_openblas("sgemm", row_major, plain, plain, n, n, n, *inputs, address(c), n),
            partial(c.fill, -1),
            lambda: c.min() >= 0 and np.allclose(c[::93], expected, rtol=1e-4),
            target=1.25,
        )

    def matmul_1023(self) -> Workload:
        return self.matmul(1023)

    def filter(self, name: str, constants: list[Any], reference: Callable[..., Any]) -> Workload:
        (src, image), (dst, result) = self.stream((IMAGE, IMAGE)), self.stream((IMAGE, IMAGE))
        top, bottom = reference(image[:48])[:40], reference(image[-48:])[-40:]
        images = rivals.halide_image(image), rivals.halide_image(result)
        peers: Contenders = {
            f"Halide {scheduler}": partial(code[f"{name}_{scheduler}"], *images)
            for code in self.halide.values()
            for scheduler in rivals.HALIDE_SCHEDULERS
        }
        return Workload(
            "filters",
            name,
            [src, *constants, dst],
            peers,
            partial(result.fill, np.nan),
            lambda: (
                not np.isnan(result.sum())
                and np.allclose([result[:40], result[-40:]], [top, bottom], rtol=1e-3, atol=1e-3)
            ),
        )

    def smooth(self) -> Workload:
        kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
        return self.filter("smooth", [floats(0.25, 0.125, 0.0625)], lambda g: blur(g, kernel))

    def unsharp(self) -> Workload:
        return self.filter(
            "unsharp", [floats(1.5)], lambda g: g + 1.5 * (g - blur(g, np.outer(TAPS, TAPS)))
        )

    def harris(self) -> Workload:
        def reference(g: np.ndarray) -> np.ndarray:
            sobel = np.outer([1, 2, 1], [-1, 0, 1])
            dx, dy = blur(g, sobel), blur(g, sobel.T)
            xx, yy, xy = (blur(p, np.ones((3, 3))) for p in (dx * dx, dy * dy, dx * dy))
            return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

        return self.filter("harris", [], reference)

    def sum(self) -> Workload:
        """OpenBLAS's sum of magnitudes is its quickest, and these numbers have no sign."""
        (stream, x), total = self.stream((LINE,)), floats(0)
        expected, sasum = x.sum(dtype=float), rivals.openblas("sasum")
        peers: Contenders = {}
        if sasum:
            sasum.restype = c_float
            peers["OpenBLAS"] = lambda: total.fill(sasum(LINE, address(x), 1))
        return Workload(
            "blas",
            "add",
            [stream, total],
            peers,
            partial(total.fill, 0),
            lambda: np.isclose(total[0], expected, rtol=1e-3),
        )

    def saxpy(self) -> Workload:
        (xs, x), (ys, y) = self.stream((LINE,)), self.stream((LINE,))
        return Workload(
            "blas",
            "saxpy",
            [floats(0.5), xs, ys, ys],
            self.with_openblas("saxpy", LINE, c_float(0.5), address(x), 1, address(y), 1),
            partial(y.fill, 1),
            lambda: np.allclose(y[::61], 1 + 0.5 * x[::61]),
        )


NAMES = "mandelbrot lens nbody matmul matmul_1023 smooth unsharp harris sum saxpy".split()
