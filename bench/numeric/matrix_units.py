"""Products on matrix units. The small sizes are still large enough to reach them."""

import dataclasses
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from workload import Bench, Maker, Peer, Shape, Trial, workload

CUBE, SMALL = (4096, 4096, 4096), (48, 144, 80)  # m, k, n


def on_units(name: str, entry: str, ratio: float, sync: float = 0) -> Callable[[Maker], Maker]:
    """`sync` is the target of a second workload, which has only the units of older GPUs."""
    call = f"matrix_units.sk:{entry}"

    def register(make: Maker) -> Maker:
        rested = lambda b: dataclasses.replace(make(b), nears_power_limit=True)
        workload(call, (ratio, "torch"), name=f"units_{name}")(rested)
        if sync:
            older = f"{call} --schedule=matrix_arch=89"
            workload(older, (sync, "torch"), name=f"units_{name}_sync")(rested)
        return make

    return register


def sizes(b: Bench, full: Shape) -> Shape:
    return b.shape(full, SMALL, cpu=tuple(min(size, 1024) for size in full))


def product(name: str, kind: str, full: Shape, tolerance: float, *ratios: float) -> None:
    @on_units(name, f"of_{kind}", *ratios)
    def _(b: Bench) -> Trial:
        (m, k, n), dtype = sizes(b, full), getattr(torch, kind)
        x, y, z = b.signed(m, k).to(dtype), b.signed(k, n).to(dtype), b.empty(m, n, dtype=dtype)
        peers = {"torch": lambda: torch.mm(x, y, out=z)}
        return Trial((x, y, z), z, lambda: x.double() @ y.double(), tolerance, peers)


product("half", "half", CUBE, 1e-3, 1.15, 1.8)
product("bfloat16", "bfloat16", CUBE, 8e-3, 1.15, 1.8)
product("float", "float", CUBE, 1e-5, 0.5)
product("deep", "float", (128, 16384, 128), 1e-5, 1.3)


@on_units("bytes", "of_bytes", 1.3)
def of_bytes(b: Bench) -> Trial:
    m, k, n = sizes(b, CUBE)
    x, y = (b.random(rows, k, dtype=torch.uint8).view(torch.int8) for rows in (m, n))
    z = b.empty(m, n, dtype=torch.int32)
    has_peer = b.device == "cuda" and k % 8 == 0 and n % 8 == 0
    peers = {"torch": lambda: torch._int_mm(x, y.T)} if has_peer else {}
    return Trial((x, y, z), z, lambda: x.double() @ y.double().T, 0, peers)


@on_units("linear_gelu", "linear_gelu", 1.15, 1.8)
def linear_gelu(b: Bench) -> Trial:
    m, k, n = sizes(b, CUBE)
    x, w = b.signed(m, k).half(), (3 * k**-0.5 * b.signed(n, k)).half()
    bias, y = b.signed(n).half(), b.empty(m, n, dtype=torch.float16)
    expected = lambda: F.gelu(F.linear(x.double(), w.double(), bias.double()))
    peers = {"torch": Peer(lambda: F.gelu(F.linear(x, w, bias)), tolerance=2e-3)}
    return Trial((x, w, bias, y), y, expected, 1e-3, peers)


def convolution(layout: str, pixel_axes: Shape, weight_axes: Shape) -> None:
    """The axes are those of torch's order that the kernel's streams have."""

    @on_units(f"conv_{layout}", f"conv_{layout}", 0.7)
    def _(b: Bench) -> Trial:
        batch = b.size(32, 2, cpu=2)
        inputs, outputs, height, width = b.shape((128, 128, 56, 56), (20, 36, 7, 9))
        memory = torch.channels_last if layout == "nhwc" else torch.contiguous_format
        src = b.signed(batch, inputs, height, width).contiguous(memory_format=memory)
        taps = (b.signed(outputs, inputs, 3, 3) * inputs**-0.5).contiguous(memory_format=memory)
        bias = b.signed(outputs)

        def as_ours(pixels: Tensor) -> Tensor:
            return pixels.permute(pixel_axes).contiguous()

        def layer(*operands: Tensor) -> Tensor:
            return F.conv2d(operands[0], operands[1], operands[2], padding=1).relu_()

        dst = as_ours(b.empty(batch, outputs, height, width))
        arguments = as_ours(src), taps.permute(weight_axes).contiguous(), bias, dst
        expected = lambda: as_ours(layer(src.double(), taps.double(), bias.double()))
        peer = Peer(lambda: layer(src, taps, bias), as_ours, tolerance=1e-3)  # it may use Winograd
        return Trial(arguments, dst, expected, 2e-5, {"torch": peer})


convolution("nchw", (0, 1, 2, 3), (0, 1, 2, 3))
convolution("nhwc", (0, 2, 3, 1), (2, 3, 1, 0))
