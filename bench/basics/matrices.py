"""Products, and loops over all pairs or along rows."""

from collections.abc import Callable

import cpu_peers
import gpu_peers
import torch
from torch import Tensor
from workload import Bench, Peer, Peers, Shape, Target, Trial, workload

SQUARE = (2048, 2048, 2048)
ROW_MAJOR, UNTRANSPOSED = 101, 111  # CBLAS's


def operands(b: Bench, full: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """The shape is m, k, n."""
    if len(set(full)) == 1 and not b.small:
        m = k = n = b.size(full[0], 0, cpu=min(full[0], 1024))
    else:
        m, k, n = b.shape(full, (67, 131, 45))
    return b.signed(m, k), b.signed(k, n), b.empty(m, n)


def matmul(name: str, full: Shape, ratio: float | None = None, cpu: Target | None = None) -> None:
    @workload("examples/blas.sk:matmul", (ratio, "torch") if ratio else None, cpu, name)
    def _(b: Bench) -> Trial:
        x, y, z = operands(b, full)
        peers: Peers = {"torch": lambda: torch.mm(x, y, out=z)}
        if b.device == "cpu":
            (m, k), n = x.shape, y.shape[1]
            layout = ROW_MAJOR, UNTRANSPOSED, UNTRANSPOSED, m, n, k
            peers["OpenBLAS"] = cpu_peers.openblas("sgemm", z, *layout, 1.0, x, k, y, n, 0.0, z, n)
        return Trial((x, y, z), z, lambda: x.double() @ y.double(), 3e-5, peers)


matmul("matmul", (4096, 4096, 4096), 1.2, cpu=(1.25, "OpenBLAS"))
matmul("matmul_256", (256, 256, 256))
matmul("matmul_1024", (1024, 1024, 1024), 1.5)
matmul("matmul_tall", (262144, 256, 32), 1.5)
matmul("matmul_shallow", (8192, 32, 8192), 1.5)
matmul("matmul_deep", (128, 16384, 128))


@workload("products.sk:layer", gpu=(1.5, "torch"))
def layer(b: Bench) -> Trial:
    """A transposed operand, and code before and after the loop. The peer is only the product."""
    x, y, z = operands(b, (4096, 4096, 4096))
    w, product = y.T.contiguous(), lambda: x.double() @ y.double()
    peers = {"torch": Peer(lambda: torch.mm(x, w.T, out=z), expected=product)}
    return Trial((x, w, 5, z), z, lambda: (product() + 5).relu(), 1e-5, peers)


def retyped_product(name: str, dtype: torch.dtype, tolerance: float) -> None:
    @workload(f"products.sk:{name}", name=name)
    def _(b: Bench) -> Trial:
        scale = 1 if dtype.is_floating_point else 100
        x, y, z = ((scale * matrix).to(dtype) for matrix in operands(b, SQUARE))
        peers = {"torch": lambda: x @ y} if dtype.is_floating_point else {}
        return Trial((x, y, z), z, lambda: x.double() @ y.double(), tolerance, peers)


retyped_product("matmul_double", torch.float64, 1e-12)
retyped_product("matmul_half", torch.float16, 1e-3)
retyped_product("matmul_int", torch.int32, 0)


def folded_product(call: str, fold: Callable[[Tensor, Tensor], Tensor], full: Shape) -> None:
    """The peer is the plain product."""

    @workload(call, name=call.split(":")[1])
    def _(b: Bench) -> Trial:
        x, y, z = operands(b, full)
        some = lambda rows: rows[:: 1 if b.small else 61]
        expected = lambda: torch.stack([fold(row[:, None], y) for row in some(x).double()])
        peers = {"torch": Peer(lambda: x @ y, expected=lambda: x.double() @ y.double())}
        return Trial((x, y, z), z, expected, 1e-5, peers, some)


folded_product("products.sk:min_plus", lambda x, y: (x + y).amin(0), SQUARE)
folded_product("products.sk:distances", lambda x, y: (x - y).square().sum(0), SQUARE)
folded_product("pipelines.sk:loop_free_product", lambda x, y: (x * y).sum(0), (1024, 1024, 1024))


def batched(n: int, target: Target) -> None:
    @workload("examples/blas.sk:matmul_batched", target, name=f"batched{n}")
    def _(b: Bench) -> Trial:
        shape = b.size(2**26 // n**2, 37, cpu=2**24 // n**2), n, n
        x, y, z = b.signed(*shape), b.signed(*shape), b.empty(*shape)
        peers = {"copy": b.copy(x, y, z), "torch": lambda: torch.bmm(x, y, out=z)}
        return Trial((x, y, z), z, lambda: x.double() @ y.double(), 1e-5, peers)


for order in (4, 8, 16):
    batched(order, (1.5, "copy"))
batched(32, (1.2, "torch"))


@workload("examples/blas.sk:matvec", gpu=(1.08, "torch"))
def matvec(b: Bench) -> Trial:
    rows, columns = b.shape((16384, 16384), (131, 203), cpu=(8192, 8192))
    a, x, y = b.signed(rows, columns), b.signed(columns), b.empty(rows)
    return Trial((a, x, y), y, lambda: a.double() @ x.double(), 1e-5, {"torch": lambda: a @ x})


def some_of(b: Bench) -> Callable[[Tensor], Tensor]:
    return lambda rows: rows[:: 1 if b.small else len(rows) // 32]


def pairs(b: Bench, bodies: Tensor) -> tuple[Tensor, Tensor]:
    """From some of the bodies to each: the offset and the softened distance."""
    apart = bodies[None, :, :3].double() - some_of(b)(bodies)[:, None, :3]
    return apart, (apart.square().sum(2) + 0.01).sqrt()


@workload("examples/simulate.sk:nbody", gpu=(0.85, "CUDA"), cpu=(1, "ISPC"))
def nbody(b: Bench) -> Trial:
    count = b.size(2**18, 320, cpu=16384)
    bodies, pull = b.random(count, 4), b.empty(count, 3)

    def expected() -> Tensor:
        apart, distance = pairs(b, bodies)
        return (apart * (bodies[:, 3] / distance**3)[..., None]).sum(1)

    peers: Peers = {}
    if b.device == "cuda":
        peers["CUDA"] = gpu_peers.native("CUDA", "nbody", count, bodies, pull)
    elif count % 64 == 0:
        peers["ISPC"] = cpu_peers.ispc("nbody", count, torch.tensor([0.01]), bodies, pull)
    return Trial((bodies, bodies, 0.01, pull), pull, expected, 2e-4, peers, some_of(b))


@workload("walks.sk:potential")
def potential(b: Bench) -> Trial:
    count, some = b.size(2**17, 301, cpu=16384), some_of(b)
    charges, energy = b.random(count, 4), b.empty(count)
    expected = lambda: some(charges)[:, 3] * (charges[:, 3] / pairs(b, charges)[1]).sum(1)
    return Trial((charges, charges, energy), energy, expected, 2e-4, judged=some)


@workload("examples/calibrate.sk:calibrate")
def calibrate(b: Bench) -> Trial:
    sensors, count = b.shape((2**20, 64), (301, 63))
    readings, truth, fit = b.signed(sensors, count), b.random(count), b.empty(sensors, 6)

    def solve(readings: Tensor) -> Tensor:
        powers = readings[..., None] ** torch.arange(6, device=readings.device)
        factor, _ = torch.linalg.cholesky_ex(powers.mT @ powers)
        return torch.cholesky_solve((powers.mT @ truth.to(readings))[..., None], factor)[..., 0]

    peers = {"copy": b.copy(readings, fit), "torch": lambda: solve(readings)}
    expected = lambda: solve(some_of(b)(readings).double().cpu())
    return Trial((readings, truth, fit), fit, expected, 1e-2, peers, some_of(b))


@workload("walks.sk:moments")
def moments(b: Bench) -> Trial:
    samples = b.random(*b.shape((2**20, 64), (301, 63)))
    sums = b.empty(len(samples), 4)
    expected = lambda: torch.stack([samples.double().pow(n).sum(1) for n in (1, 2, 3, 4)], 1)
    return Trial((samples, sums), sums, expected, 1e-5, {"copy": b.copy(samples, sums)})
