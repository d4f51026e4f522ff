"""The image workloads as array formulas, for torch.compile and JAX; and some in PyTorch alone."""

import os
from collections.abc import Callable
from typing import Any

import problems

Formula = Callable[[Any], Any]
TAPS = problems.TAPS.tolist()
K1, K2 = problems.LENS.tolist()


def image_formulas(xp: Any, pad: Any, arange: Any, to_int: Any, n: int) -> dict[str, Formula]:
    def correlate(image: Any, weights: list[list[float]]) -> Any:
        padded = pad(image, len(weights) // 2, len(weights[0]) // 2)
        taps = [(w, j, i) for j, line in enumerate(weights) for i, w in enumerate(line) if w]
        return sum(w * padded[j : j + n, i : i + n] for w, j, i in taps)

    def lens(image: Any) -> Any:
        x, y = (arange(n) - n / 2)[None, :], (arange(n) - n / 2)[:, None]
        r2 = (x * x + y * y) / (n / 2) ** 2
        scale = 1 + r2 * (K1 + r2 * K2)
        nearest = lambda p: to_int(xp.clip(xp.floor(p * scale + n / 2 + 0.5), 0, n - 1))
        return image[nearest(y), nearest(x)]

    def square_filter(side: int) -> Formula:
        weights = [[0.1 + 0.01 * i + 0.003 * j for i in range(side)] for j in range(side)]
        return lambda image: correlate(image, weights)

    def unsharp(image: Any) -> Any:
        return image + 1.5 * (image - correlate(correlate(image, [TAPS]), [[w] for w in TAPS]))

    def harris(image: Any) -> Any:
        def window(values: Any) -> Any:
            padded = pad(values, 1, 1)
            return lambda j, i: padded[j : j + n, i : i + n]

        def box(values: Any) -> Any:
            at = window(values)
            return sum(at(j, i) for j in range(3) for i in range(3))

        g = window(image)
        dx = g(0, 2) + 2 * g(1, 2) + g(2, 2) - g(0, 0) - 2 * g(1, 0) - g(2, 0)
        dy = g(2, 0) + 2 * g(2, 1) + g(2, 2) - g(0, 0) - 2 * g(0, 1) - g(0, 2)
        xx, yy, xy = box(dx * dx), box(dy * dy), box(dx * dy)
        return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

    return dict(
        lens=lens, smooth=square_filter(3), filter7=square_filter(7), unsharp=unsharp, harris=harris
    )


def torch_call(name: str, shape: problems.Shape) -> tuple[Callable[[], Any], Formula]:
    import torch
    import torch.nn.functional as functional

    random = lambda *extents: torch.rand(*extents, device="cuda")
    wait = lambda _: torch.cuda.synchronize()
    if name == "pi":
        darts = shape[0]
        return torch.compile(lambda: (random(darts) ** 2 + random(darts) ** 2 < 1).sum()), wait
    if name == "calibrate":
        readings, truth = random(*shape) * 2 - 1, random(shape[1])

        def calibrate() -> Any:
            powers = readings[..., None] ** torch.arange(6, device="cuda")
            factor, _ = torch.linalg.cholesky_ex(powers.mT @ powers)
            return torch.cholesky_solve((powers.mT @ truth)[..., None], factor)

        return calibrate, wait
    if name == "undistort":  # it takes no bytes, so it gets floats, and its grid ready made
        image, axis = random(1, 4, *shape), torch.linspace(-1, 1, shape[0], device="cuda")
        grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)[None]
        r2 = (grid * grid).sum(-1, keepdim=True) / 2
        grid = grid * (1 + r2 * (K1 + r2 * K2))
        return lambda: functional.grid_sample(image, grid, "bilinear", "border", True), wait
    pad = lambda v, y, x: functional.pad(v[None, None], (x, x, y, y), mode="replicate")[0, 0]
    arange = lambda n: torch.arange(n, device="cuda", dtype=torch.float32)
    formulas = image_formulas(torch, pad, arange, lambda v: v.long(), shape[0])
    # Otherwise it treats the weights of a second filter as unknown, and compiles worse code.
    torch.compiler.reset()
    formula = torch.compile(formulas[name], dynamic=False)
    image = random(*shape)
    return lambda: formula(image), wait


def jax_call(name: str, shape: problems.Shape) -> tuple[Callable[[], Any], Formula]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    pad = lambda v, y, x: jnp.pad(v, ((y, y), (x, x)), mode="edge")
    arange = lambda n: jnp.arange(n, dtype=jnp.float32)
    formula = jax.jit(
        image_formulas(jnp, pad, arange, lambda v: v.astype(jnp.int32), shape[0])[name]
    )
    image = jax.random.uniform(jax.random.key(0), shape)
    return lambda: formula(image), jax.block_until_ready


def batch_of(framework: str, name: str, shape: problems.Shape) -> Callable[[int], None]:
    call, wait = (torch_call if framework == "torch" else jax_call)(name, shape)

    def run_batch(calls: int) -> None:
        for _ in range(calls - 1):
            call()
        wait(call())

    return run_batch
