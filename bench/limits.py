#!/usr/bin/env python3
"""Measures full compilations against the bounds on time and memory, and prints Markdown tables.

Exits with 1 if an outcome is wrong or a bound is missed.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from limit_inputs import FAMILIES, Case, Family, hostile_cases, inlining_series, large_cases

BUILD = Path(os.environ.get("BUILD", Path(__file__).resolve().parent.parent / "build"))
MOST_SECONDS, MOST_MIB = 2, 512
# Four times the source; the rest allows for caches and for tables that grow by doubling.
GROWTH, MOST_GROWTH = 4, 6
DEEPEST_LEVEL = 40


@dataclass(frozen=True)
class Run:
    status: int
    errors: str
    seconds: float
    mib: float

    def ended_as(self, refusal: str) -> bool:
        return self.status == 1 and refusal in self.errors if refusal else self.status == 0

    def describe(self) -> str:
        message = re.search(r"error: (.*)", self.errors)
        if self.status == 1 and message:
            return f"refused: {message[1]}"
        return f"status {self.status}" if self.status else "compiled"


@dataclass(frozen=True)
class Row:
    cells: list[str]
    passes: bool


def confine() -> None:
    """Stops a runaway well past the bounds, before it troubles the machine."""
    resource.setrlimit(resource.RLIMIT_CPU, (5 * MOST_SECONDS,) * 2)
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


# A child's peak memory starts from its parent's, so a small process must be the one that starts skc.
LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def run(skc: Path, case: Case) -> Run:
    arguments = ["m.sk", "--out-dir", "out"]
    if case.data:
        arguments = ["run", "m.sk", "k", f"v={case.data}", "o=out.npy"]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"m.sk": case.source.encode(), **case.files}.items():
            Path(folder, name).write_bytes(content)
        command = [sys.executable, "-ISc", LAUNCHER, os.fspath(skc), *arguments]
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"SK_BACKEND": "cpu"},
            capture_output=True,
            text=True,
            preexec_fn=confine,
            check=True,
        )
    status, seconds, kib = done.stdout.split()[-3:]
    return Run(int(status), done.stderr, float(seconds), int(kib) / 1024)


def bounded_row(name: str, result: Run, refusal: str) -> Row:
    passes = result.ended_as(refusal) and result.seconds <= MOST_SECONDS and result.mib <= MOST_MIB
    return Row([name, result.describe(), f"{result.seconds:.2f}", f"{result.mib:.0f}"], passes)


def series_rows(skc: Path, name: str, source: Callable[[int], str]) -> Iterator[Row]:
    """Every level is measured. Shown are the last that compiles, the next, the deepest, and misses."""
    rows: list[Row] = []
    for level in range(1, DEEPEST_LEVEL):
        result = run(skc, Case(name, source(level)))
        refusal = "limit" if result.status and rows else ""
        rows.append(bounded_row(f"{name}, 2^{level}", result, refusal))
        if result.status:
            break
    yield from (row for row in rows[:-2] if not row.passes)
    yield from rows[-2:]
    deepest = run(skc, Case(name, source(DEEPEST_LEVEL)))
    yield bounded_row(f"{name}, 2^{DEEPEST_LEVEL}", deepest, "limit")


def hostile_rows(skc: Path, wanted: str) -> Iterator[Row]:
    for case in hostile_cases():
        if re.search(wanted, case.name):
            yield bounded_row(case.name, run(skc, case), case.refusal)
    for name, source in inlining_series().items():
        if re.search(wanted, f"doubling {name}"):
            yield from series_rows(skc, f"doubling {name}", source)


def large_rows(skc: Path, wanted: str) -> Iterator[Row]:
    for case in large_cases():
        if re.search(wanted, case.name):
            result = run(skc, case)
            yield Row(bounded_row(case.name, result, "").cells, result.status == 0)


def growth_row(skc: Path, family: Family, repeats: int) -> Row:
    def fastest(size: int) -> Run:
        case = Case(family.name, family.source(size))
        return min((run(skc, case) for _ in range(repeats)), key=lambda result: result.seconds)

    small, large = fastest(family.size), fastest(GROWTH * family.size)
    time, memory = large.seconds / small.seconds, large.mib / small.mib
    failure = next((result for result in (small, large) if result.status), None)
    cells = [
        family.name + (f" ({failure.describe()})" if failure else ""),
        f"{family.size:,}",
        f"{small.seconds:.2f}, {large.seconds:.2f}",
        f"{time:.1f}",
        f"{small.mib:.0f}, {large.mib:.0f}",
        f"{memory:.1f}",
    ]
    return Row(cells, not failure and max(time, memory) <= MOST_GROWTH)


def print_table(headings: list[str], rows: Iterator[Row]) -> bool:
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    all_pass = True
    for row in rows:
        print("|", " | ".join(row.cells), "| yes |" if row.passes else "| **no** |", flush=True)
        all_pass &= row.passes
    print()
    return all_pass


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="measure only rows that match")
    parser.add_argument("--skc", type=Path, default=BUILD / "skc")
    parser.add_argument("--repeats", type=int, default=3, help="of each run in the growth table")
    options = parser.parse_args()
    skc = options.skc.resolve()
    families = [f for f in FAMILIES if re.search(options.pattern, f"growth: {f.name}")]
    is_bounded = print_table(
        ["Input", "Outcome", "CPU s", "MiB", "Within bounds"], hostile_rows(skc, options.pattern)
    )
    compiles = print_table(
        ["Large source", "Outcome", "CPU s", "MiB", "Compiles"], large_rows(skc, options.pattern)
    )
    is_linear = print_table(
        ["Source", "n", "CPU s at n, 4n", "Ratio", "MiB at n, 4n", "Ratio", "Linear"],
        (growth_row(skc, family, options.repeats) for family in families),
    )
    return 0 if is_bounded and compiles and is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
