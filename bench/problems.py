"""Each workload's arguments, and what NumPy says that it must give at sampled places."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from libsk import BenchError, Device, Stream

Shape = tuple[int, ...]
Filter = Callable[[np.ndarray], np.ndarray]
LENS = np.array([-0.02, 0.005], "f4")
TAPS = np.array([0.028, 0.066, 0.124, 0.180, 0.204, 0.180, 0.124, 0.066, 0.028])


@dataclass
class Problem:
    arguments: list[Any]  # streams, and arrays that hold constants or take a result
    result: Stream | np.ndarray
    places: np.ndarray
    expected: np.ndarray
    sizes: Shape = ()  # for peers, which also get the streams' addresses
    tolerance: float = 1e-5  # as a share of the largest expected value
    outliers: float = 0  # the share of places that may be further off
    is_poisoned: bool = True
    length: int | None = None  # of a filter's result
    to_stream: bool = False
    peer_arguments: list[Any] = field(default_factory=list)  # if not the same

    def prepare(self) -> None:
        if not isinstance(self.result, Stream):
            self.result.view("u1").fill(255)
        elif self.is_poisoned:
            self.result.poison()
        else:
            self.result.fill(np.zeros((4096, self.result.width), self.result.dtype))

    def check(self) -> None:
        got = self.result
        if isinstance(got, Stream):
            if self.length not in (None, got.count):
                raise BenchError(f"{got.count} elements, not {self.length}")
            got = got.pick(self.places, self.is_poisoned)
        else:
            got = got[self.places]
        got = got.reshape(self.expected.shape).astype("f8")
        wrong = ~(abs(got - self.expected) <= self.tolerance * abs(self.expected).max())
        if wrong.mean() > self.outliers:
            first = tuple(np.argwhere(wrong)[0])
            raise BenchError(
                f"{wrong.sum()} of {wrong.size} samples are wrong; element {self.places[first[0]]} "
                f"is {got[first]}, not {self.expected[first]}"
            )


def sampled(
    device: Device,
    arguments: list[Any],
    reference: Callable[..., np.ndarray],
    samples: int = 2048,
    **options: Any,
) -> Problem:
    """The last argument is the output. A third of the subscripts lie near an edge."""
    shape, subscripts = arguments[-1].shape, []
    for extent in shape:
        anywhere = device.random.integers(extent, size=samples)
        near_edge = device.random.integers(-4, 4, size=samples) % extent
        subscripts.append(np.where(device.random.random(samples) < 0.33, near_edge, anywhere))
    places = np.ravel_multi_index(subscripts, shape)
    return Problem(arguments, arguments[-1], places, reference(*subscripts), **options)


def to_host(arguments: list[Any], expected: Any, dtype: str = "f4", **options: Any) -> Problem:
    expected = np.atleast_1d(expected)
    result = np.zeros(expected.shape, dtype)
    return Problem([*arguments, result], result, np.arange(len(result)), expected, **options)


def constant(*values: float, dtype: str = "f4") -> np.ndarray:
    return np.array(values, dtype)


def periodic_sum(block: np.ndarray, count: Any) -> np.ndarray:
    """The sum of the first `count` elements of the block repeated."""
    sums = np.concatenate([[0], np.cumsum(block, dtype="f8")])
    return count // len(block) * sums[-1] + sums[count % len(block)]


# Maps


def touch(device: Device, shape: Shape) -> Problem:
    return sampled(device, [device.empty(shape)], lambda i: np.ones(len(i)))


def saxpy(device: Device, shape: Shape) -> Problem:
    x, y = device.data(shape), device.data(shape)
    arguments = [constant(2.5), x, y, device.empty(shape)]
    return sampled(device, arguments, lambda i: 2.5 * x.at(i) + y.at(i), sizes=shape)


def blend(device: Device, shape: Shape) -> Problem:
    a, b = device.data(shape, "float3"), device.data(shape, "float3")
    arguments = [a, b, constant(0.25), device.empty(shape, "float3")]
    return sampled(device, arguments, lambda *p: 0.75 * a.at(*p) + 0.25 * b.at(*p))


def distort(y: np.ndarray, x: np.ndarray, cy: float, cx: float, radius: float) -> tuple[Any, Any]:
    r2 = ((y - cy) ** 2 + (x - cx) ** 2) / radius**2
    scale = 1 + r2 * (LENS[0] + r2 * LENS[1])
    return cy + (y - cy) * scale, cx + (x - cx) * scale


def lens(device: Device, shape: Shape) -> Problem:
    src, cy, cx = device.data(shape), shape[0] / 2, shape[1] / 2

    def reference(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return src.at(*(np.ceil(p - 0.5).astype(int) for p in distort(y, x, cy, cx, cx)))

    arguments = [src, device.iterator((shape[0], shape[1])), LENS, constant(cx, cy), constant(cx)]
    # In single precision a position close to a tie may pick the other pixel.
    return sampled(device, [*arguments, device.empty(shape)], reference, outliers=0.01)


def undistort(device: Device, shape: Shape) -> Problem:
    src, cy, cx = device.data(shape, "fixed4"), (shape[0] - 1) / 2, (shape[1] - 1) / 2

    def reference(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        py, px = distort(y, x, cy, cx, math.hypot(cy, cx))
        j, i, v, u = py.astype(int), px.astype(int), py[:, None] % 1, px[:, None] % 1
        top, low = ((1 - u) * src.at(row, i) + u * src.at(row, i + 1) for row in (j, j + 1))
        return (1 - v) * top + v * low

    arguments = [src, LENS, device.empty(shape, "fixed4")]
    return sampled(device, arguments, reference, sizes=shape, tolerance=1.2 / 255)


def transpose(device: Device, shape: Shape) -> Problem:
    src = device.data(shape)
    return sampled(device, [src, device.empty(shape[::-1])], lambda y, x: src.at(x, y), tolerance=0)


def quarter_turn(device: Device, shape: Shape) -> Problem:
    src, dst = device.data(shape), device.empty(shape[::-1])
    return sampled(device, [src, dst], lambda y, x: src.at(shape[0] - 1 - x, y), tolerance=0)


# Stencils


def correlate(image: np.ndarray, weights: Any, edge: Any = "edge") -> np.ndarray:
    weights = np.asarray(weights, "f8")
    margins = [(n // 2, n // 2) for n in weights.shape] + [(0, 0)] * (image.ndim - weights.ndim)
    padded, total = np.pad(image, margins, edge), np.zeros(image.shape)
    for tap, weight in np.ndenumerate(weights):
        total += weight * padded[tuple(slice(t, t + n) for t, n in zip(tap, image.shape))]
    return total


def windowed(
    device: Device,
    shape: Shape,
    whole_image: Filter,
    halo: int,
    constants: tuple[Any, ...] = (),
    element: str = "float",
    **options: Any,
) -> Problem:
    """Filters windows at each corner and at random, and keeps what their cut edges do not reach."""
    src, dst = device.data(shape, element), device.empty(shape, element)
    side = 40 if len(shape) < 3 else 12
    room = np.maximum(np.array(shape) - side, 0)
    origins = [room * corner for corner in np.ndindex((2,) * len(shape))]
    origins += [device.random.integers(room + 1) for _ in range(6)]
    places, expected = [], []
    for origin in origins:
        kept = [np.arange(o, min(o + side, n)) for o, n in zip(origin, shape)]
        read = [
            np.arange(max(k[0] - halo, 0), min(k[-1] + halo + 1, n)) for k, n in zip(kept, shape)
        ]
        window = whole_image(src.at(*np.ix_(*read)))[
            np.ix_(*(k - r[0] for k, r in zip(kept, read)))
        ]
        places.append(np.ravel_multi_index(np.ix_(*kept), shape).ravel())
        expected.append(window.reshape(-1, src.width))
    arguments = [src, *constants, dst]
    return Problem(arguments, dst, np.concatenate(places), np.concatenate(expected), **options)


def linear(
    weights: Any, *constants: Any, edge: str = "edge", **options: Any
) -> Callable[[Device, Shape], Problem]:
    whole_image = lambda image: correlate(image, weights, edge)
    return lambda device, shape: windowed(
        device, shape, whole_image, len(weights) // 2, constants, **options
    )


BINOMIAL = np.array([1, 6, 15, 20, 15, 6, 1]) / 64
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]]) / 5
FACE = [[0, 0, 0], [0, 0.1, 0], [0, 0, 0]]

smooth = linear([[0.05, 0.1, 0.05], [0.1, 0.4, 0.1], [0.05, 0.1, 0.05]], constant(0.4, 0.1, 0.05))
laplace = linear([[0, 1, 0], [1, -4, 1], [0, 1, 0]], edge="reflect")
binomial7 = linear(np.outer(BINOMIAL, BINOMIAL), edge="constant")
soften = linear(np.full((3, 3), 1 / 9), element="fixed4", tolerance=0.6 / 200)
heat = linear([FACE, [[0, 0.1, 0], [0.1, 0.4, 0.1], [0, 0.1, 0]], FACE])
box = linear(np.ones((7, 7)), constant(3, dtype="i4"))


def filter7(device: Device, shape: Shape) -> Problem:
    weights = device.data((7, 7), low=-1)
    return linear(weights.block.reshape(7, 7), weights)(device, shape)


def erode(device: Device, shape: Shape) -> Problem:
    def whole_image(image: np.ndarray) -> np.ndarray:
        return np.min([correlate(image, tap.reshape(3, 3)) for tap in np.eye(9)], axis=0)

    return windowed(device, shape, whole_image, 1, element="uchar", tolerance=0)


def unsharp(device: Device, shape: Shape) -> Problem:
    def whole_image(image: np.ndarray) -> np.ndarray:
        return image + 1.5 * (image - correlate(correlate(image, TAPS[None]), TAPS[:, None]))

    return windowed(device, shape, whole_image, 4, (constant(1.5),))


def harris(device: Device, shape: Shape) -> Problem:
    def whole_image(image: np.ndarray) -> np.ndarray:
        sobel = np.outer([1, 2, 1], [-1, 0, 1])
        dx, dy = correlate(image, sobel), correlate(image, sobel.T)
        xx, yy, xy = (correlate(v, np.ones((3, 3))) for v in (dx * dx, dy * dy, dx * dy))
        return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

    return windowed(device, shape, whole_image, 2)


def edges(device: Device, shape: Shape) -> Problem:
    def whole_image(image: np.ndarray) -> np.ndarray:
        calm = correlate(image, CROSS)
        return correlate(calm, [[-1, 0, 1]]) ** 2 + correlate(calm, [[-1], [0], [1]]) ** 2

    return windowed(device, shape, whole_image, 2)


def chain(stages: int) -> Callable[[Device, Shape], Problem]:
    def whole_image(image: np.ndarray) -> np.ndarray:
        for _ in range(stages):
            image = correlate(image, CROSS)
        return image

    return lambda device, shape: windowed(device, shape, whole_image, stages)


# Products and loops


def product(
    element: str = "float",
    fold: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda a, b: (a * b).sum(1),
    tolerance: float = 1e-5,
) -> Callable[[Device, Shape], Problem]:
    """The shape is m, k, n. Integers are small and positive, so that no sum looks like poison."""

    def make(device: Device, shape: Shape) -> Problem:
        m, k, n = shape
        adjust = lambda block: block % 100 if element == "int" else block
        a, b = (device.data(s, element, low=-1, adjust=adjust) for s in ((m, k), (k, n)))
        reference = lambda y, x: fold(
            a.at(y[:, None], np.arange(k)), b.at(np.arange(k), x[:, None])
        )
        arguments = [a, b, device.empty((m, n), element)]
        return sampled(device, arguments, reference, 256, sizes=shape, tolerance=tolerance)

    return make


min_plus = product(fold=lambda a, b: (a + b).min(1))
distances = product(fold=lambda a, b: ((a - b) ** 2).sum(1))


def layer(device: Device, shape: Shape) -> Problem:
    m, k, n = shape
    a, b, along = device.data((m, k), low=-1), device.data((n, k), low=-1), np.arange(k)

    def reference(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.maximum(5 + (a.at(y[:, None], along) * b.at(x[:, None], along)).sum(1), 0)

    return sampled(device, [a, b, constant(5), device.empty((m, n))], reference, 256, sizes=shape)


def batched(device: Device, shape: Shape) -> Problem:
    a, b, along = (
        device.data(shape, low=-1),
        device.data(shape, low=-1),
        np.arange(shape[1])[:, None],
    )
    reference = lambda z, y, x: (a.at(z, y, along) * b.at(z, along, x)).sum(0)
    return sampled(device, [a, b, device.empty(shape)], reference, sizes=shape)


def pairs(bodies: Stream, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From body i: every body's offset, softened distance and mass."""
    every = bodies.block.astype("f8")
    apart = every[:, :3] - every[i, :3]
    return apart, np.sqrt((apart**2).sum(1) + 0.01), every[:, 3]


def nbody(device: Device, shape: Shape) -> Problem:
    bodies = device.data(shape, "float4")

    def pull(i: int) -> np.ndarray:
        apart, distance, mass = pairs(bodies, i)
        return mass / (distance * distance * distance) @ apart

    arguments = [bodies, bodies, constant(0.01), device.empty(shape, "float3")]
    reference = lambda places: np.array([pull(i) for i in places])
    return sampled(device, arguments, reference, 12, sizes=shape, tolerance=2e-4)


def potential(device: Device, shape: Shape) -> Problem:
    bodies = device.data(shape, "float4")

    def energy(i: int) -> float:
        _, distance, charge = pairs(bodies, i)
        return charge[i] * (charge / distance).sum()

    reference = lambda places: np.array([energy(i) for i in places])
    return sampled(device, [bodies, bodies, device.empty(shape)], reference, 12, tolerance=2e-4)


def calibrate(device: Device, shape: Shape) -> Problem:
    readings, truth, along = device.data(shape, low=-1), device.data(shape[1:]), np.arange(shape[1])

    def reference(sensors: np.ndarray) -> np.ndarray:
        powers = readings.at(sensors[:, None], along)[..., None] ** np.arange(6)
        return np.linalg.pinv(powers) @ truth.at(along)

    arguments = [readings, truth, device.empty(shape[:1], "6 float")]
    return sampled(device, arguments, reference, 256, sizes=shape, tolerance=1e-2)


def moments(device: Device, shape: Shape) -> Problem:
    samples, along = device.data(shape), np.arange(shape[1])
    reference = lambda i: (samples.at(i[:, None], along)[..., None] ** np.arange(1, 5)).sum(1)
    return sampled(device, [samples, device.empty(shape[:1], "float4")], reference, 256)


# Reductions and primitives


def total(device: Device, shape: Shape) -> Problem:
    src = device.data(shape)
    return to_host([src], periodic_sum(src.block, src.count), sizes=shape, tolerance=2e-6)


def largest(device: Device, shape: Shape) -> Problem:
    src = device.data(shape)
    return to_host([src], src.block.max(), sizes=shape, tolerance=0)


def line_sums(axis: int) -> Callable[[Device, Shape], Problem]:
    def make(device: Device, shape: Shape) -> Problem:
        src, along = device.data(shape), np.arange(shape[axis])[:, None]
        dst = device.empty((1, shape[1]) if axis == 0 else (shape[0], 1))
        reference = lambda y, x: (src.at(along, x) if axis == 0 else src.at(y, along)).sum(0)
        return sampled(device, [src, dst], reference, 64, to_stream=True)

    return make


def compose(device: Device, shape: Shape) -> Problem:
    def in_order(maps: np.ndarray) -> np.ndarray:
        """Each shift is scaled by all that follow it. The scales are odd, so none is forgotten."""
        later = np.cumprod(np.append(maps[:, 0], np.uint32(1))[::-1], dtype="u4")[::-1]
        return np.array([later[0], (later[1:] * maps[:, 1]).sum(dtype="u4")], "u4")

    src = device.data(shape, "2 uint", adjust=lambda block: block | np.array([1, 0], "u4"))
    repeats, rest = divmod(src.count, len(src.block))
    expected = in_order(np.array([in_order(src.block)] * repeats + [in_order(src.block[:rest])]))
    return to_host([src], expected, "u4", tolerance=0)


def summed(
    term: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Callable[[Device, Shape], Problem]:
    def make(device: Device, shape: Shape) -> Problem:
        x, y = device.data(shape), device.data(shape)
        expected = periodic_sum(term(x.block.astype("f8"), y.block), x.count)
        return to_host([x, y], expected, sizes=shape, tolerance=2e-6)

    return make


dot = summed(lambda x, y: x * y)
squared_distance = summed(lambda x, y: (x - y) ** 2)


def matvec(device: Device, shape: Shape) -> Problem:
    a, x, along = device.data(shape, low=-1), device.data(shape[1:]), np.arange(shape[1])
    reference = lambda rows: a.at(rows[:, None], along) @ x.at(along)
    return sampled(device, [a, x, device.empty(shape[:1])], reference, 64, sizes=shape)


def pi(device: Device, shape: Shape) -> Problem:
    """Within six standard deviations of a quarter of pi for each dart."""
    darts, seed = shape[0], device.random.integers(2**32, size=1, dtype="u4")
    arguments = [seed, constant(darts // 2, dtype="i4")]
    return to_host(arguments, darts * math.pi / 4, "u4", tolerance=6 * 0.523 / math.sqrt(darts))


def scan(device: Device, shape: Shape) -> Problem:
    src = device.data(shape, low=-1)
    reference = lambda i: periodic_sum(src.block, i + 1)
    return sampled(device, [src, device.empty(shape)], reference, sizes=shape, tolerance=1e-4)


def keep_half(device: Device, shape: Shape) -> Problem:
    src, dst = device.data(shape), device.empty(shape)
    length, kept = int(periodic_sum(src.block < 0.5, src.count)), src.block[src.block < 0.5]
    places = np.append(device.random.integers(length, size=2048), [0, length - 1])
    problem = Problem([src, constant(0.5), dst], dst, places, kept[places % len(kept)], shape, 0)
    problem.length, problem.peer_arguments = length, [src, device.empty(shape)]
    return problem


def histogram(device: Device, shape: Shape) -> Problem:
    src, bins = device.data(shape), device.empty((256,), "uint")
    repeats, rest = divmod(src.count, len(src.block))
    counts = lambda block: np.bincount((block.ravel() * 256).astype(int), minlength=256)
    expected = repeats * counts(src.block) + counts(src.block[:rest])
    return Problem([src, bins], bins, np.arange(256), expected, shape, 0, is_poisoned=False)


def sort(device: Device, shape: Shape) -> Problem:
    """Repeated keys would make the scatters cheaper, so all of these are drawn afresh."""
    src = device.data(shape, period=shape[0])
    ordered = np.sort(src.block.ravel())
    return sampled(
        device, [src, device.empty(shape)], lambda i: ordered[i], sizes=shape, tolerance=0
    )


def upload(device: Device, shape: Shape) -> Problem:
    host, dst = device.random.random(shape, np.float32), device.empty(shape)
    problem = sampled(device, [host, dst], lambda i: host[i], sizes=(host.nbytes,), tolerance=0)
    problem.peer_arguments = [dst, host]
    return problem


def download(device: Device, shape: Shape) -> Problem:
    src, host = device.data(shape), np.empty(shape, "f4")
    places = device.random.integers(shape[0], size=2048)
    problem = Problem([src, host], host, places, src.at(places), (host.nbytes,), 0)
    problem.peer_arguments = [src, host]
    return problem
