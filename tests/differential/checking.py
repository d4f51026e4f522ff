"""Builds cases into one program, runs it, and compares what it wrote with a reference."""

import collections
import math
import os
import re
import shlex
import signal
import tempfile
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from host_printing import program
from model import Run
from pipeline_evaluation import evaluate, is_exact

HERE = Path(__file__).resolve().parent
PLAIN, QUICK_CFLAGS = "-O0", "-O0 -DSK_QUICK_BUILD"
SECONDS_FOR_A_CASE = {"cpu": 6, "opencl": 60, "cuda": 20}
ENDLESS = "it did not end"
HAS_AVX512 = "avx512vl" in Path("/proc/cpuinfo").read_text()
# Compiling takes far longer than running. The caller's own settings win.
QUICK_DRIVERS = {
    "CUDA_CACHE_DISABLE": "1",
    "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
    "POCL_MAX_PTHREAD_COUNT": "1",
    "POCL_WORK_GROUP_METHOD": "loops",
}
CPU_FUNCTION = r"^static {}void (\w+_cpu)\(.*\n\{{\n(?:[^}}\n].*\n|\n)*\}}\n"


class Target(NamedTuple):
    options: str  # for skc
    backend: str


class Method(NamedTuple):
    cflags: str = QUICK_CFLAGS
    is_against_plain: bool = False  # where it can be, in place of the evaluator
    counts_launches: bool = False


class Fault(NamedTuple):
    kind: str  # faults of one kind probably have one cause
    target: Target
    text: str
    run: Run | None = None


REFERENCE = Target(PLAIN, "cpu")


def first_difference(got, expected):
    """NaNs count as equal whatever their bits."""
    bits = f"u{got.itemsize}"
    differs = got.view(bits) != expected.view(bits)
    if not differs.any():
        return None
    differs &= ~((got != got) & (expected != expected))
    if differs.any():
        place = tuple(np.argwhere(differs)[0].tolist())
        return f"{list(place[:-1])}.{'xyzw'[place[-1]]} is {got[place]!r}, not {expected[place]!r} ({differs.sum()} of {differs.size} differ)"


def read_results(file, case):
    """For each run, the arrays before and after."""
    results = [({}, {}) for _ in case.runs]
    for run, moments in zip(case.runs, results):
        for name, stream in case.arguments().items():
            shape = *(run.extents[axis] for axis in stream.axes), stream.type.width
            for arrays in moments:
                arrays[name] = np.fromfile(file, stream.type.dtype, math.prod(shape)).reshape(shape)
    return results


def without_unused_code(code, runs_on_cpu):
    """Functions for the CPU are most of the C compiler's work, so those that cannot run go."""
    if runs_on_cpu and HAS_AVX512:
        return code
    marks = "SK_AVX512 " if runs_on_cpu else r"(?:\w+ )*"
    return re.sub(CPU_FUNCTION.format(marks), r"#define \1 NULL\n", code, flags=re.M)


def failure_fault(text, target):
    lines = text.splitlines()[1:]
    line = next((line for line in lines if "error" in line.lower()), lines[0])
    return Fault(re.sub(r"case\w+|\d+|^\S+:(?= )", "", line)[:70], target, text[:1500])


class Unbuilt(Exception):
    """Holds the Fault."""


class Batch:
    def __init__(self, cases, targets, folder, method):
        self.cases, self.folder, self.method = cases, folder, method
        self.cpu_options = {t.options for t in [*targets, REFERENCE] if t.backend == "cpu"}
        self.executables, self.outcomes, self.expected = {}, {}, {}
        self.launches = collections.Counter()
        (folder / "batch.sk").write_text(program(cases))

    def build(self, options):
        path, code = self.folder / f"batch{len(self.executables)}", self.folder / "batch.sk.c"
        skc = harness.SKC, "batch.sk", *options.split(), f"-I{HERE}"
        harness.run(*skc, cwd=self.folder, timeout=120)
        code.write_text(without_unused_code(code.read_text(), options in self.cpu_options))
        cc = [*shlex.split(os.environ.get("CC", "cc")), *self.method.cflags.split(), "-w", "-pipe"]
        cc += [f"-I{HERE}", f"-I{harness.BUILD / 'include'}", code, "-o", path]
        library = harness.BUILD / "lib"
        harness.run(*cc, f"-L{library}", f"-Wl,-rpath,{library}", "-lsk", "-lm", cwd=self.folder)
        return path

    def executable(self, target):
        if target.options not in self.executables:
            try:
                self.executables[target.options] = self.build(target.options)
            except harness.Failure as failure:
                raise Unbuilt(failure_fault(str(failure), target)) from None
        return self.executables[target.options]

    def execute(self, target, first):
        """How many cases it finished, and what went wrong with the next."""
        is_tested = target != REFERENCE
        env = QUICK_DRIVERS | os.environ | {"SK_BACKEND": target.backend}
        env["POCL_CACHE_DIR"] = env["SK_CACHE_DIR"] = self.folder
        env["SK_THREADS"] = 3 if is_tested and self.cases[0].seed % 3 == 0 else 1
        env["SK_PROFILE"] = int(is_tested and self.method.counts_launches)
        seconds = SECONDS_FOR_A_CASE[target.backend]
        command = self.executable(target), self.folder / "results", first, seconds
        ended = harness.run(*command, env=env, status=None, timeout=60 * len(self.cases))
        verdict = ENDLESS if ended.returncode == -signal.SIGPROF else "it failed"
        launched = re.findall(r"^sk_k\d*_(?:case\d+_\d+_)+(\w+) ", ended.stderr, re.M)
        self.launches.update(f"{target.backend} {variant}" for variant in launched)
        text = f"on running it:\n{verdict}, with status {ended.returncode}\n{ended.stderr}"
        return ended.stdout.count("finished"), ended.returncode and failure_fault(text, target)

    def outcomes_on(self, target):
        """Each case's results, or its Fault. After a crash the program resumes at the next case."""
        outcomes = self.outcomes.setdefault(target, [])
        while len(outcomes) < len(self.cases):
            waiting = self.cases[len(outcomes) :]
            finished, fault = self.execute(target, len(outcomes))
            if fault:
                finished = min(finished, len(waiting) - 1)
            with open(self.folder / "results", "rb") as file:
                outcomes += [read_results(file, case) for case in waiting[:finished]]
            outcomes += [fault] if fault else []
        return outcomes

    def fault_of(self, i, target):
        case, outcome = self.cases[i], self.outcomes_on(target)[i]
        is_plain = self.method.is_against_plain or not is_exact(case)
        plain = self.outcomes_on(REFERENCE)[i] if is_plain else None
        if fault := next((o for o in (plain, outcome) if isinstance(o, Fault)), None):
            return fault
        for j, (run, (before, after)) in enumerate(zip(case.runs, outcome)):
            if (i, j) not in self.expected:
                self.expected[i, j] = plain[j][1] if plain else evaluate(case, run, before)
            expected = self.expected[i, j]
            for name, got in after.items():
                if text := first_difference(got, expected[name]):
                    shapes = ", ".join(f"{n}{list(a.shape[:-1])}" for n, a in after.items())
                    return Fault(
                        "wrong result", target, f"{name}{text} with {shapes}, {run.layout}", run
                    )
        return None


def find_faults(cases, targets, method, launches=None):
    """The first fault of each case, or None. A program that does not build is halved."""
    with tempfile.TemporaryDirectory(prefix="sk-differential-") as folder:
        batch = Batch(cases, targets, Path(folder), method)
        try:
            found = [[batch.fault_of(i, target) for target in targets] for i in range(len(cases))]
        except Unbuilt as unbuilt:
            if len(cases) == 1:
                return list(unbuilt.args)
            halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            return [f for half in halves for f in find_faults(half, targets, method, launches)]
    if launches is not None:
        launches.update(batch.launches)
    return [next(filter(None, faults), None) for faults in found]
