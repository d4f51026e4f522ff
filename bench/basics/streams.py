"""Long streams: reductions, primitives, and the cost of transfers and of a launch."""

import math
from typing import Any

import cpu_peers
import gpu_peers
import numpy as np
import torch
from torch import Tensor
from workload import Bench, Peer, Peers, Shape, Trial, compiled, workload

LAUNCHES_IN_A_CALL = 100


def long_stream(b: Bench, full: int = 2**28) -> Tensor:
    return b.random(b.size(full, 5003, cpu=min(full, 2**26)))


def cub(b: Bench, function: str, *tensors: Tensor, **options: Any) -> Peers:
    call = gpu_peers.native("CUB", function, len(tensors[0]), *tensors)
    return {"CUB": Peer(call, **options)} if b.device == "cuda" else {}


@workload("maps.sk:touch", gpu=(1.2, "CUDA"))
def launch(b: Bench) -> Trial:
    dst = b.empty(1)
    call = gpu_peers.native("CUDA", "touch", LAUNCHES_IN_A_CALL, dst)
    peers = {"CUDA": Peer(call, repeats=LAUNCHES_IN_A_CALL)} if b.device == "cuda" else {}
    return Trial([dst], dst, lambda: [1], 0, peers)


@workload(":streamRead", gpu=(0.5, "torch"))
def upload(b: Bench) -> Trial:
    src = long_stream(b, 2**26)
    host, dst = src.cpu(), torch.zeros_like(src)
    return Trial((host, dst), dst, lambda: src, 0, {"torch": lambda: dst.copy_(host)})


@workload(":streamWrite", gpu=(0.5, "torch"))
def download(b: Bench) -> Trial:
    src = long_stream(b, 2**26)
    host = torch.zeros(len(src))
    return Trial((src, host), host, lambda: src, 0, {"torch": lambda: host.copy_(src)})


@workload("examples/blas.sk:saxpy", gpu=(1.05, "copy"), cpu=(1, "OpenBLAS"))
def saxpy(b: Bench) -> Trial:
    x = long_stream(b)
    z = torch.zeros_like(x)
    if b.device == "cpu":  # in place, as the peer works
        peers = {"OpenBLAS": cpu_peers.openblas("saxpy", z, len(x), 2.5, x, 1, z, 1)}
        return Trial((2.5, x, z, z), z, lambda: 2.5 * x.double() + 1, 1e-6, peers, initial=1)
    y = torch.rand_like(x)
    rivals = {"copy": b.copy(x, y, z), "torch": lambda: torch.add(y, x, alpha=2.5, out=z)}
    return Trial((2.5, x, y, z), z, lambda: 2.5 * x.double() + y, 1e-6, rivals)


@workload("examples/blas.sk:add", gpu=(1.03, "CUB"), cpu=(1, "OpenBLAS"), name="sum")
def total(b: Bench) -> Trial:
    x, result = long_stream(b), torch.zeros(1)
    peers = cub(b, "sum", x, result)
    if b.device == "cpu":  # its sum of magnitudes is its quickest, and these numbers have no sign
        peers["OpenBLAS"] = Peer(cpu_peers.openblas("sasum", None, len(x), x, 1), tolerance=1e-3)
    return Trial((x, result), result, lambda: x.sum(dtype=torch.float64)[None], 2e-6, peers)


@workload("reductions.sk:largest", gpu=(1.29, "CUB"))
def largest(b: Bench) -> Trial:
    x, result = long_stream(b), torch.zeros(1)
    x[len(x) // 3] = 2  # otherwise any large part has the same maximum
    return Trial((x, result), result, lambda: [2], 0, cub(b, "largest", x, result))


def line_sums(name: str, full: Shape, axis: int) -> None:
    @workload("examples/blas.sk:add_to_stream", gpu=(1.2, "copy"), name=name)
    def _(b: Bench) -> Trial:
        x = b.random(*b.shape(full, (131, 203), cpu=(full[0] // 4, full[1])))
        sums = b.empty(*x.narrow(axis, 0, 1).shape)
        expected = lambda: x.sum(axis, keepdim=True, dtype=torch.float64)
        return Trial((x, sums), sums, expected, 1e-5, {"copy": b.copy(x)})


line_sums("sum_rows", (16384, 16384), 1)
line_sums("sum_columns", (16384, 16384), 0)
line_sums("sum_short_rows", (2**24, 16), 1)


@workload("reductions.sk:compose", gpu=(1.43, "copy"))
def compose(b: Bench) -> Trial:
    """An ordered reduction of 8-byte structs. The scales are odd, so that no shift is forgotten."""
    count = b.size(2**27, 5003, cpu=2**25)
    maps = torch.randint(2**31, (count, 2), dtype=torch.int32, device=b.device)
    maps[:, 0] |= 1
    result = torch.zeros(2, dtype=torch.int32)

    def expected() -> Tensor:
        level, identity = maps, torch.tensor([[1, 0]]).to(maps)
        while len(level) > 1:
            level = torch.cat([level, identity]) if len(level) % 2 else level
            first, second = level[::2], level[1::2]
            level = first * second[:, :1]
            level[:, 1] += second[:, 1]
        return level[0]

    return Trial((maps, result), result, expected, 0, {"copy": b.copy(maps)})


@workload("examples/blas.sk:inner_product", gpu=(1.03, "torch"))
def dot(b: Bench) -> Trial:
    x, result = long_stream(b), torch.zeros(1)
    y = torch.rand_like(x)
    peers = {"torch": Peer(lambda: [(x @ y).item()], tolerance=1e-3)}
    return Trial((x, y, result), result, lambda: (x.double() @ y.double())[None], 2e-6, peers)


@workload("pipelines.sk:squared_distance", gpu=(1.29, "copy"))
def squared_distance(b: Bench) -> Trial:
    x, result = long_stream(b), torch.zeros(1)
    y = torch.rand_like(x)
    expected = lambda: (x.double() - y).square_().sum()[None]
    return Trial((x, y, result), result, expected, 2e-6, {"copy": b.copy(x, y)})


@workload("examples/simulate.sk:darts_in_circle", gpu=(0.6, "torch.compile"))
def pi(b: Bench) -> Trial:
    """Within six standard deviations of a quarter of pi for each dart."""
    darts, hits = 2 * b.size(2**27, 5003, cpu=2**24), torch.zeros(1, dtype=torch.int32)
    throw = lambda: (b.random(darts) ** 2 + b.random(darts) ** 2 < 1).sum()[None]
    expected, tolerance = np.array([darts * math.pi / 4]), 6 * 0.411 * math.sqrt(darts)
    peers = {"torch.compile": compiled(throw)} if b.device == "cuda" else {}
    return Trial((12345, darts // 2, hits), hits, lambda: expected, tolerance, peers)


@workload("examples/primitives.sk:running_sum", gpu=(1.1, "CUB"))
def scan(b: Bench) -> Trial:
    x = long_stream(b).mul_(2).sub_(1)
    sums = torch.zeros_like(x)
    return Trial((x, sums), sums, lambda: x.double().cumsum(0), 1e-4, cub(b, "scan", x, sums))


@workload("examples/primitives.sk:keep_below", gpu=(1.2, "CUB"))
def keep_half(b: Bench) -> Trial:
    x, kept, count = long_stream(b), b.empty(1), torch.zeros(1, dtype=torch.int32)
    room = torch.zeros_like(x)
    peers = cub(b, "keep_half", x, room, count, as_ours=lambda count: room[: int(count)])
    return Trial((x, 0.5, kept), kept, lambda: x[x < 0.5], 0, peers)


@workload("examples/primitives.sk:histogram", gpu=(1.15, "CUB"))
def histogram(b: Bench) -> Trial:
    x, bins = long_stream(b), b.empty(256, dtype=torch.int32)
    expected = lambda: (x * 256).int().bincount(minlength=256)
    return Trial((x, bins), bins, expected, 0, cub(b, "histogram", x, bins), initial=0)


@workload(":streamSort", gpu=(1.5, "CUB"))
def sort(b: Bench) -> Trial:
    x = long_stream(b, 2**26)
    keys = torch.zeros_like(x)
    return Trial((x, keys), keys, lambda: x.sort().values, 0, cub(b, "sort", x, keys))
