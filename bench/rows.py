"""Turns the command line's selections into rows: workloads at a size, with schedules to try."""

import fnmatch
import importlib
import itertools
from dataclasses import dataclass, field

from builds import BENCH, BenchError
from workload import AWKWARD_LEEWAY, WORKLOADS, Target, Workload

GROUPS = ("basics", "spellings", "imaging", "bytes", "numeric", "gradients")
SUFFIXES = {"full": "", "awkward": "-odd", "small": "-small"}


@dataclass(frozen=True)
class Row:
    name: str
    workload: Workload = field(compare=False)
    sizes: str
    target: Target | None
    schedules: tuple[str, ...]  # the first is "", the compiler's own choice


def load_workloads() -> None:
    for group in GROUPS:
        for path in sorted((BENCH / group).glob("*.py")):
            importlib.import_module(f"{group}.{path.stem}")  # torch.compile looks it up by name


def matching(patterns: str) -> list[Workload]:
    found = []
    for pattern in patterns.split(","):
        fits = lambda text, pattern=pattern: fnmatch.fnmatch(text, pattern)
        matches = [work for work in WORKLOADS.values() if fits(work.name) or fits(work.group)]
        if not matches:
            raise BenchError(f"no workload or group is called {pattern}; --list shows them")
        found += matches
    return found


def schedules_of(sweep: str) -> list[str]:
    """a=1/2,b=3 gives a=1,b=3 and a=2,b=3."""
    settings = [setting.partition("=") for setting in sweep.split(",")]
    choices = [[f"{key}={n}" for n in numbers.split("/")] for key, _, numbers in settings]
    return [",".join(combination) for combination in itertools.product(*choices)]


def row_of(work: Workload, sizes: str, schedules: list[str], place: str) -> Row:
    target = work.gpu if place == "cuda" else work.cpu
    if target and sizes == "awkward":
        target = target[0] * AWKWARD_LEEWAY, target[1]
    tried = tuple(dict.fromkeys(["", *(schedules if work.source else [])]))
    return Row(work.name + SUFFIXES[sizes], work, sizes, target, tried)


def choose_rows(
    selections: list[str], skipped: list[str], sizes: list[str], place: str
) -> list[Row]:
    schedules: dict[str, list[str]] = {}
    for selection in selections:
        patterns, *sweeps = selection.split(":")
        for work in matching(patterns):
            schedules.setdefault(work.name, []).extend(s for w in sweeps for s in schedules_of(w))
    left_out = {work.name for patterns in skipped for work in matching(patterns)}
    chosen = [name for name in schedules if name not in left_out]
    return [row_of(WORKLOADS[name], of, schedules[name], place) for name in chosen for of in sizes]
