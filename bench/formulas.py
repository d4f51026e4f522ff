"""Array formulas that several references share. `correlate` takes JAX arrays too."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor


def padded(image: Any, margins: list[int], edge: str) -> Any:
    """Widens the leading axes. `edge` is a mode of numpy.pad."""
    if not isinstance(image, Tensor):
        return image.__array_namespace__().pad(image, [(m, m) for m in margins], mode=edge)
    modes = {"edge": "replicate", "wrap": "circular"}
    widths = [m for m in reversed(margins) for _ in range(2)]
    if image.dim() == len(margins):
        return torch.nn.functional.pad(image[None, None], widths, modes.get(edge, edge))[0, 0]
    return torch.stack([padded(plane, margins, edge) for plane in image.unbind(-1)], -1)


def correlate(image: Any, weights: list[Any], edge: str = "edge") -> Any:
    """`weights` are nested lists of numbers, an odd count along each axis."""
    taps: list[int] = []
    inner = weights
    while isinstance(inner, list):
        taps, inner = [*taps, len(inner)], inner[0]
    wide, total = padded(image, [n // 2 for n in taps], edge), 0
    for tap in itertools.product(*(range(n) for n in taps)):
        weight: Any = weights
        for i in tap:
            weight = weight[i]
        if weight:
            total = total + weight * wide[tuple(slice(t, t + n) for t, n in zip(tap, image.shape))]
    return total


def outer(weights: list[float]) -> list[list[float]]:
    return np.outer(weights, weights).tolist()


def shifted(image: Tensor, by: int, axis: int) -> Tensor:
    """Element i is the image's element i + by, with edges repeated."""
    size = image.shape[axis]
    places = torch.arange(by, size + by, device=image.device)
    return image.index_select(axis, places.clamp(0, size - 1))


def separable(image: Any, weights: list[float]) -> Tensor:
    """Correlates rows and columns with the weights."""
    radius = len(weights) // 2
    for axis in (1, 0):
        image = sum(weight * shifted(image, i - radius, axis) for i, weight in enumerate(weights))
    return image


def lens_sources(y: Tensor, x: Tensor, k: tuple[float, float]) -> tuple[Tensor, Tensor]:
    """The x and y from which the README's `undistort` takes each pixel."""
    cy, cx = (len(y) - 1) / 2, (len(x) - 1) / 2
    dy, dx = y.double() - cy, x.double() - cx
    r2 = (dx**2 + dy**2) / (cx**2 + cy**2)
    gain = 1 + k[0] * r2 + k[1] * r2**2
    return cx + dx * gain, cy + dy * gain


def sampling_grid(x: Tensor, y: Tensor) -> Tensor:
    """Positions in an image of their own shape, as `grid_sample` takes them."""
    height, width = x.shape
    return torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], dim=2)[None]


def bilinear(planes: Tensor, grid: Tensor) -> Tensor:
    """Takes channels first, and gives them last."""
    sampled = torch.nn.functional.grid_sample(planes[None], grid, "bilinear", "border", True)
    return sampled[0].permute(1, 2, 0)
