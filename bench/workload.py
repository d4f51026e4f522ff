"""What a workload is made of. `run.py` finds every function marked with `@workload`."""

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Shape = tuple[int, ...]
Call = Callable[[], Any]
Target = tuple[float, str]  # at most this many times the named peer's time, or "ms" on an H100
AWKWARD_LEEWAY = 1.25
SMALLEST_AWKWARD = 32  # a smaller size is part of what the workload is


@dataclass
class Positions:
    """The argument for an `iter` parameter. Its corners go x first."""

    shape: Shape
    lo: Sequence[float]
    hi: Sequence[float]


@dataclass
class Peer:
    """A peer that needs more than a function which returns its result."""

    call: Call
    as_ours: Callable[[Any], Any] = lambda result: result  # a change of layout, which is not timed
    expected: Call | None = None  # if it computes something else than we do
    tolerance: float | None = None
    outliers: float | None = None
    repeats: int = 1  # of the work, in one call


# A list holds one peer's settings, of which the fastest counts.
Peers = dict[str, Call | Peer | list[Any]]


@dataclass
class Trial:
    arguments: Sequence[Any]  # for every parameter; a reduced variable takes a tensor on the host
    output: Tensor
    expected: Call  # an independent reference
    # On each error: in levels for integers, else as a share of the largest expected magnitude.
    tolerance: float = 0
    peers: Mapping[str, Any] = field(default_factory=dict)  # as in Peers
    judged: Callable[[Tensor], Tensor] = lambda result: result  # what is compared, of any result
    outliers: float = 0  # the share of elements that may be further off
    initial: float | None = None  # of an output that is read too; any other starts as poison
    nears_power_limit: bool = False  # so that each contender needs a rested GPU
    ours: Peer | None = None  # calls through the Python package, in place of `arguments`


def lazily(make: Callable[[], Call]) -> Call:
    """A peer that is set up by its first call, so that one left out costs nothing."""
    made = functools.cache(make)
    return lambda: made()()


def compiled(function: Callable[..., Tensor], *arguments: object) -> Call:
    def make() -> Call:
        # Otherwise it treats a second closure's constants as unknown, and compiles worse code.
        torch.compiler.reset()
        return functools.partial(torch.compile(function, dynamic=False), *arguments)

    return lazily(make)


class Bench:
    """Makes a trial's data. `sizes` is "full", "awkward" or "small"."""

    def __init__(self, device: str, sizes: str) -> None:
        self.device = device  # "cuda" or "cpu": where the tensors lie
        self.small = sizes == "small"
        self.nudges = itertools.cycle([-1, 1] if sizes == "awkward" else [0])

    def size(self, full: int, small: int, cpu: int | None = None) -> int:
        size = small if self.small else cpu if cpu and self.device == "cpu" else full
        return size + next(self.nudges) if size >= SMALLEST_AWKWARD else size

    def shape(self, full: Shape, small: Shape, cpu: Shape | None = None) -> Shape:
        return tuple(map(self.size, full, small, cpu or full))

    def random(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Uniform over [0, 1), or over all bytes."""
        if dtype == torch.uint8:
            return torch.randint(0, 256, shape, dtype=dtype, device=self.device)
        return torch.rand(shape, device=self.device).to(dtype)

    def signed(self, *shape: int) -> Tensor:
        """Uniform over [-1, 1), so that no mean hides an error."""
        return self.random(*shape).mul_(2).sub_(1)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def positions(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        """A column of y and a row of x."""
        y, x = (torch.arange(extent, device=self.device) for extent in (height, width))
        return y[:, None], x

    def copy(self, *moved: Tensor) -> Peer:
        """The memory limit: a copy that moves as many bytes as these inputs and outputs hold."""
        words = max(sum(t.numel() * t.element_size() for t in moved) // 8, 1)
        source = functools.cache(lambda: self.random(words))
        call = lazily(lambda: functools.partial(self.empty(words).copy_, source()))
        return Peer(call, expected=source, tolerance=0, outliers=0)


Maker = Callable[[Bench], Trial]


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    source: Path | None  # None for a function of the runtime, or a trial with its own calls
    entry: str
    options: tuple[str, ...]
    make: Maker
    gpu: Target | None
    cpu: Target | None


WORKLOADS: dict[str, Workload] = {}


def workload(
    call: str, gpu: Target | None = None, cpu: Target | None = None, name: str | None = None
) -> Callable[[Maker], Maker]:
    """`call` is "FILE:ENTRY OPTION...". The file is beside the caller, or starts with examples/."""
    folder = Path(inspect.stack(0)[1].filename).resolve().parent
    (file, entry), options = call.split()[0].split(":"), tuple(call.split()[1:])
    home = folder.parents[1] if file.startswith("examples/") else folder

    def register(make: Maker) -> Maker:
        title, source = name or make.__name__, home / file if file else None
        WORKLOADS[title] = Workload(title, folder.name, source, entry, options, make, gpu, cpu)
        return make

    return register
