"""Gradients beside their forward calls, and both passes through autograd beside PyTorch's own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import package
import torch
import torch.nn.functional as F
from builds import BENCH, ROOT
from formulas import correlate, lens_sources, sampling_grid
from torch import Tensor
from workload import Bench, Call, Peer, Trial, lazily, workload

Formula = Callable[..., Tensor]
FILTERS = ROOT / "examples/filters.sk"
TAPS = [0.028, 0.066, 0.124, 0.180, 0.204, 0.180, 0.124, 0.066, 0.028]
WINDOW = [0.001028, 0.007599, 0.036001, 0.109361, 0.213006, 0.266010]
WINDOW += WINDOW[-2::-1]


def both_passes(formula: Formula, inputs: Sequence[Tensor], d_y: Tensor) -> list[Tensor]:
    y = formula(*inputs)
    return [y.detach(), *torch.autograd.grad(y, inputs, d_y)]


class Reference:
    """The output and gradients in double. Each is judged beside its own largest magnitude."""

    def __init__(self, formula: Formula, inputs: Sequence[Tensor], d_y: Tensor) -> None:
        wide = lambda: [tensor.detach().double().requires_grad_() for tensor in inputs]
        self.parts = functools.cache(lambda: both_passes(formula, wide(), d_y.double()))
        self.device = d_y.device  # a constant's gradient is on the host

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """The parts are the last of the output and the gradients."""
        pairs = zip(parts, self.parts()[-len(parts) :])
        scaled = [part.flatten().to(self.device) / its.abs().max().item() for part, its in pairs]
        return torch.cat(scaled)


def image(b: Bench) -> Tensor:
    return b.random(*b.shape((8192, 8192), (83, 141), cpu=(2048, 2048)))


def gradient_trial(
    b: Bench,
    forward: Call,
    formula: Formula,
    arguments: Sequence[Any],
    named: Sequence[Tensor],
    shape: Sequence[int],
) -> Trial:
    """`named` are the arguments to differentiate by. A constant among them lies on the host."""
    y, d_y = b.empty(*shape), b.signed(*shape)
    d_named = [torch.full_like(tensor, torch.nan) for tensor in named]
    reference = Reference(formula, [tensor.to(b.device) for tensor in named], d_y)
    values = [a.tolist() if isinstance(a, Tensor) and not a.dim() else a for a in arguments]

    def run_forward() -> Tensor:
        forward()(*values, y)
        return y

    return Trial(
        arguments=(*arguments, d_y, *d_named),
        output=d_named[0],
        judged=lambda _: reference.joined(d_named),
        expected=lambda: reference.joined(reference.parts()[1:]),
        tolerance=1e-4,
        peers={"forward": Peer(run_forward, expected=lambda: reference.parts()[0])},
    )


@workload("declared.sk:gate_gradient", gpu=(4, "forward"))
def gradient_map(b: Bench) -> Trial:
    inputs = image(b), 4 * image(b) - 2
    forward = functools.partial(package.entry, BENCH / "gradients/gate.sk", "gate")
    return gradient_trial(b, forward, lambda x, g: x * F.silu(g), inputs, inputs, inputs[0].shape)


def filter_trial(b: Bench, name: str, formula: Formula, *more: Any) -> Trial:
    arguments = image(b), *more
    named = [argument for argument in arguments if isinstance(argument, Tensor)]
    forward = functools.partial(package.entry, FILTERS, name)
    return gradient_trial(b, forward, formula, arguments, named, arguments[0].shape)


@workload("declared.sk:smooth_gradient", gpu=(4, "forward"))
def gradient_stencil(b: Bench) -> Trial:
    weights = [[0.0625, 0.125, 0.0625], [0.125, 0.25, 0.125], [0.0625, 0.125, 0.0625]]
    return filter_trial(b, "smooth", lambda x: correlate(x, weights), (0.25, 0.125, 0.0625))


def windowed(x: Tensor, weights: Tensor) -> Tensor:
    side, (height, width) = len(weights), x.shape
    wide = F.pad(x[None], (side // 2,) * 4, "replicate")[0]
    taps = [(j, i) for j in range(side) for i in range(side)]
    return torch.as_tensor(
        sum(weights[j, i] * wide[j : j + height, i : i + width] for j, i in taps)
    )


@workload("declared.sk:filter7_gradient", gpu=(4, "forward"))
def gradient_weights(b: Bench) -> Trial:
    """A stencil, by its image and by its weights."""
    return filter_trial(b, "filter7", windowed, b.signed(7, 7))


@workload("declared.sk:unsharp_gradient", gpu=(4, "forward"))
def gradient_pipeline(b: Bench) -> Trial:
    def formula(x: Tensor, amount: Tensor) -> Tensor:
        return x + amount * (x - correlate(correlate(x, [TAPS]), [[tap] for tap in TAPS]))

    return filter_trial(b, "unsharp", formula, torch.tensor(1.5))


@workload("declared.sk:harris_gradient", gpu=(4, "forward"))
def gradient_harris(b: Bench) -> Trial:
    def formula(x: Tensor) -> Tensor:
        dx = correlate(x, [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        dy = correlate(x, [[-1, -2, -1], [0, 0, 0], [1, 2, 1]])
        xx, yy, xy = (correlate(v, [[1, 1, 1]] * 3) for v in (dx * dx, dy * dy, dx * dy))
        return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

    return filter_trial(b, "harris", formula)


@workload("declared.sk:matmul_gradient", gpu=(2.5, "forward"))
def gradient_product(b: Bench) -> Trial:
    rows, inner, columns = b.shape((2048,) * 3, (67, 131, 45), cpu=(1024,) * 3)
    inputs = b.signed(rows, inner), b.signed(inner, columns)
    forward = functools.partial(package.entry, ROOT / "examples/blas.sk", "matmul")
    return gradient_trial(b, forward, torch.matmul, inputs, inputs, (rows, columns))


def layer_trial(
    b: Bench, name: str, formula: Formula, shape: Sequence[int], *inputs: Tensor
) -> Trial:
    forward = functools.partial(package.entry, BENCH / "gradients/layers.sk", name)
    return gradient_trial(b, forward, formula, inputs, inputs, shape)


@workload("layers.sk:any_window_gradient", gpu=(4, "forward"))
def gradient_any_window(b: Bench) -> Trial:
    x = b.random(*b.shape((4096, 4096), (83, 141), cpu=(1024, 1024)))
    return layer_trial(b, "any_window", windowed, x.shape, x, b.signed(11, 11))


@workload("layers.sk:convolve_gradient", gpu=(2.5, "forward"))
def gradient_convolution(b: Bench) -> Trial:
    channels, height, width = b.shape((128, 56, 56), (20, 7, 9))
    x = b.signed(b.size(32, 2, cpu=2), channels, height, width)
    weights = b.signed(channels, channels, 3, 3)
    return layer_trial(b, "convolve", functools.partial(F.conv2d, padding=1), x.shape, x, weights)


@workload("layers.sk:fast_product_gradient", gpu=(2.5, "forward"))
def gradient_fast_product(b: Bench) -> Trial:
    rows, inner, columns = b.shape((4096,) * 3, (67, 131, 45), cpu=(1024,) * 3)
    inputs = b.signed(rows, inner), b.signed(inner, columns)
    trial = layer_trial(b, "fast_product", torch.matmul, (rows, columns), *inputs)
    trial.nears_power_limit = True
    return trial


def training_trial(
    ours: Formula, formula: Formula, inputs: Sequence[Tensor], d_y: Tensor, **options: Any
) -> Trial:
    """Every contender allocates its output, and gets its gradients from torch.autograd.grad."""
    inputs = [tensor.requires_grad_() for tensor in inputs]
    reference = Reference(formula, inputs, d_y)

    def contender(make: Callable[[], Formula]) -> Peer:
        call = lazily(lambda: functools.partial(both_passes, make(), inputs, d_y))
        return Peer(call, reference.joined)

    def compiled() -> Formula:
        torch.compiler.reset()
        return torch.compile(formula, dynamic=False)

    return Trial(
        arguments=(),
        output=torch.zeros(1),
        ours=contender(lambda: ours),
        expected=lambda: reference.joined(reference.parts()),
        peers={"torch.compile": contender(compiled), "torch": contender(lambda: formula)},
        **{"tolerance": 1e-4, **options},
    )


def recorded(source: str, name: str, *more: Any) -> Formula:
    path = BENCH / source
    return lambda *inputs: package.entry(path, name)(*inputs, *more)


def rows(b: Bench) -> Tensor:
    return b.signed(b.size(8192, 37, cpu=1024), b.size(4096, 301))


@workload(":", gpu=(1, "torch.compile"))
def train_softmax(b: Bench) -> Trial:
    x, ours = 4 * rows(b), recorded("numeric/softmax.sk", "softmax")
    return training_trial(ours, lambda x: x.softmax(1), [x], b.signed(*x.shape))


@workload(":", gpu=(1, "torch.compile"))
def train_layernorm(b: Bench) -> Trial:
    x, ours = rows(b), recorded("numeric/layernorm.sk", "layernorm", 1e-5)
    inputs = x, 0.5 + b.random(x.shape[1]), b.signed(x.shape[1])
    formula = lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias, 1e-5)
    return training_trial(ours, formula, inputs, b.signed(*x.shape))


@workload(":", gpu=(0.5, "torch.compile"))
def train_ssim(b: Bench) -> Trial:
    """The peer has both usual spellings of the window: convolutions, and sums of slices."""
    target = b.random(*b.shape((4096, 4096), (83, 141), cpu=(1024, 1024)))
    x, d_y = target + 0.2 * b.signed(*target.shape), torch.ones(1, 1, device=b.device)
    window = torch.tensor(WINDOW, device=b.device).view(1, 1, 1, -1)

    def convolved(plane: Tensor) -> Tensor:
        across = F.conv2d(plane[None, None], window, padding=(0, 5))
        return F.conv2d(across, window.mT, padding=(5, 0))[0, 0]

    def summed(plane: Tensor) -> Tensor:
        return correlate(correlate(plane, [WINDOW], "constant"), [[w] for w in WINDOW], "constant")

    def loss(mean: Formula, x: Tensor) -> Tensor:
        t = target.to(x.dtype)
        a, c, xx, tt, xt = map(mean, (x, t, x * x, t * t, x * t))
        c1, c2, squares = 0.01**2, 0.03**2, a * a + c * c
        above = (2 * a * c + c1) * (2 * (xt - a * c) + c2)
        return (1 - above / ((squares + c1) * (xx + tt - squares + c2))).mean().view(1, 1)

    ours = recorded("gradients/ssim.sk", "ssim_loss", target)
    trial = training_trial(ours, functools.partial(loss, summed), [x], d_y)
    assert trial.ours
    other = training_trial(ours, functools.partial(loss, convolved), [x], d_y).peers
    trial.peers = {
        name: [peer, Peer(other[name].call, trial.ours.as_ours)]
        for name, peer in trial.peers.items()
    }
    return trial


def lens_trial(b: Bench, ours: Formula, k: Tensor) -> Trial:
    """By the image and the coefficients. `grid_sample` is spared the formula: its grid is ready
    made, and the grid's gradient is brought to the coefficients only for the check."""
    height, width = b.shape((4096, 4096), (83, 141), cpu=(1024, 1024))
    y, x = b.positions(height, width)
    # A smooth image, since the slope of noise would jump wherever rounding picks another pixel.
    src = torch.sin(x * (40 / width)) * torch.cos(y * (30 / height))
    d_y = 1 + b.signed(height, width)
    grid_of = lambda k: sampling_grid(*lens_sources(y, x, k.flatten().to(b.device)))

    def sampled(src: Tensor, grid: Tensor) -> Tensor:
        return F.grid_sample(src[None, None], grid, "bilinear", "border", True)[0, 0]

    formula = lambda src, k: sampled(src, grid_of(k).to(src.dtype))
    trial = training_trial(ours, formula, [src, k], d_y, tolerance=2e-3)

    def finished(parts: list[Tensor]) -> Tensor:
        assert trial.ours
        d_k = torch.autograd.grad(grid_of(k), k, parts[2].double())
        return trial.ours.as_ours([*parts[:2], *d_k])

    def with_ready_grid() -> Call:
        inputs = [src, grid_of(k).detach().float().requires_grad_()]
        return functools.partial(both_passes, sampled, inputs, d_y)

    trial.peers = {"grid_sample": Peer(lazily(with_ready_grid), finished), **trial.peers}
    return trial


@workload(":", gpu=(0.7, "grid_sample"))
def train_lens(b: Bench) -> Trial:
    """The coefficients are a constant, so each step waits for their gradient to reach the host."""
    ours = recorded("../examples/fit_lens.sk", "straighten")
    return lens_trial(b, ours, torch.tensor([-0.2, 0.05]))


@workload(":", gpu=(0.7, "grid_sample"))
def train_lens_on_device(b: Bench) -> Trial:
    """The coefficients are a stream, which stays on the device as the peer's grid does."""
    ours = recorded("gradients/lens.sk", "straighten")
    return lens_trial(b, ours, torch.tensor([[-0.2, 0.05]], device=b.device))
