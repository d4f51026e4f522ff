"""Builds cases into one program, runs it, and compares what it wrote with the evaluator."""

import math
import os
import re
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from host_printing import program
from model import Run
from pipeline_evaluation import evaluate, is_exact

HERE = Path(__file__).resolve().parent
PLAIN = "-O0"


class Target(NamedTuple):
    options: str  # for skc
    backend: str


class Fault(NamedTuple):
    kind: str  # faults of one kind probably have one cause
    target: Target
    text: str
    run: Run | None = None


def first_difference(got, expected, bound=None):
    """NaNs count as equal whatever their bits. With a bound, so do numbers that are that near."""
    bits = f"u{got.itemsize}"
    differs = (got.view(bits) != expected.view(bits)) & ~((got != got) & (expected != expected))
    if bound is not None:
        differs &= ~(abs(got - expected) <= bound)
    if differs.any():
        place = tuple(np.argwhere(differs)[0].tolist())
        return f"{list(place[:-1])}.{'xyzw'[place[-1]]} is {got[place]!r}, not {expected[place]!r} ({differs.sum()} of {differs.size} differ)"


def read_results(path, cases):
    """For each case and run, the arrays before and after."""
    results = []
    with open(path, "rb") as file:
        for case in cases:
            results.append([({}, {}) for _ in case.runs])
            for run, moments in zip(case.runs, results[-1]):
                for name, stream in case.arguments().items():
                    shape = *case.shape(name, run), stream.type.width
                    for arrays in moments:
                        arrays[name] = np.fromfile(
                            file, stream.type.dtype, math.prod(shape)
                        ).reshape(shape)
    return results


class Batch:
    def __init__(self, cases, folder, cflags):
        self.cases, self.folder, self.cflags = cases, folder, cflags
        self.executables, self.expected, self.plain = {}, {}, None
        (folder / "batch.sk").write_text(program(cases))

    def build(self, options):
        if options not in self.executables:
            path = self.folder / f"batch{len(self.executables)}"
            harness.run(
                harness.SKC, "batch.sk", *options.split(), f"-I{HERE}", cwd=self.folder, timeout=60
            )
            cc = [*shlex.split(os.environ.get("CC", "cc")), *self.cflags.split(), "-w", f"-I{HERE}"]
            cc += [f"-I{harness.ROOT / 'runtime/include'}", "batch.sk.c", "-o", path]
            harness.run(
                *cc, harness.BUILD / "lib/libsk.a", "-lm", "-ldl", "-pthread", cwd=self.folder
            )
            self.executables[options] = path
        return self.executables[options]

    def results(self, target):
        env = {"SK_BACKEND": target.backend, "POCL_CACHE_DIR": self.folder, "CUDA_CACHE_DISABLE": 1}
        harness.run(self.build(target.options), self.folder / "results", env=env, timeout=120)
        return read_results(self.folder / "results", self.cases)

    def expectation(self, i, j, before):
        case = self.cases[i]
        if (i, j) not in self.expected:
            if is_exact(case):
                self.expected[i, j] = evaluate(case, before)
            else:
                self.plain = self.plain or self.results(Target(PLAIN, "cpu"))
                self.expected[i, j] = self.plain[i][j][1], {}
        return self.expected[i, j]

    def compare(self, i, results, target):
        for j, (run, (before, after)) in enumerate(zip(self.cases[i].runs, results)):
            expected, bounds = self.expectation(i, j, before)
            for name, got in after.items():
                if text := first_difference(got, expected[name], bounds.get(name)):
                    return Fault(
                        "wrong result",
                        target,
                        f"{name}{text} with {run.extents}, {run.layout}",
                        run,
                    )
        return None

    def faults(self, target):
        return [self.compare(i, results, target) for i, results in enumerate(self.results(target))]


def kind_of(failure):
    lines = str(failure).splitlines()[1:]
    line = next((line for line in lines if "error" in line.lower()), lines[0])
    return re.sub(r"case\w+|\d+|^\S+:(?= )", "", line)[:70]


def find_faults(cases, targets, cflags):
    """The first fault of each case, or None. A program that does not build or run is halved."""
    faults = [None] * len(cases)
    with tempfile.TemporaryDirectory(prefix="sk-differential-") as folder:
        batch = Batch(cases, Path(folder), cflags)
        for i, target in enumerate(targets):
            try:
                found = batch.faults(target)
            except harness.Failure as failure:
                if len(cases) == 1:
                    return [faults[0] or Fault(kind_of(failure), target, str(failure)[:1500])]
                halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
                found = [f for half in halves for f in find_faults(half, targets[i:], cflags)]
                return [old or new for old, new in zip(faults, found)]
            faults = [old or new for old, new in zip(faults, found)]
    return faults
