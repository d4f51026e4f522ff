#!/usr/bin/env python3
"""Checks and times skc's programs beside their peers, and prints Markdown tables.

SK_BACKEND chooses the device; the peers run only beside CUDA. Rows are measured in a child process,
which is replaced after a failure, since a faulty kernel can take its process's device with it.
"""

import argparse
import fnmatch
import itertools
import multiprocessing
import os
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection

import builds
import compile_times
import report
from libsk import BenchError
from measuring import Bench, Measurement, Plan
from rows import ROWS, Row, shrunk

ROW_TIMEOUT_SECONDS = 120


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=["*"],
        help="rows, groups, 'compiler' or patterns (default: all)",
    )
    add("--skip", action="append", default=[], metavar="PATTERN", help="rows to leave out")
    add("--list", action="store_true", help="list the groups and rows")
    add("--opencl", action="store_true", help="time OpenCL too")
    add("--frameworks", nargs="?", const="torch,jax", default="", help="time torch,jax too")
    add("--no-peers", action="store_true", help="leave out all that nvcc builds")
    add("--small", action="store_true", help="tiny sizes, to test the benchmark itself")
    add(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=N/N,...",
        help="also time each of these combinations of --schedule settings; may be repeated",
    )
    add("--cflags", default="-O2", help="for generated C; --cflags=-O0 builds sooner")
    add("--arch", default="sm_90", help="that the peers are built for (default: %(default)s)")
    add("--build-peers", action="store_true", help="only build the peers, in build/bench/peers")
    return parser.parse_args()


def choose_rows(names: list[str], skipped: list[str]) -> list[Row]:
    def matches(row: Row, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatch(text, p) for p in patterns for text in (row.name, row.group))

    for name in names:
        if name != "compiler" and not any(matches(row, [name]) for row in ROWS.values()):
            sys.exit(f"no row or group is called {name}; --list shows them")
    chosen = [row for row in ROWS.values() if matches(row, names) and not matches(row, skipped)]
    wanted = {row.name for row in chosen}
    wanted |= {rival.subject for row in chosen for rival in row.rivals if rival.kind == "row"}
    return [row for row in ROWS.values() if row.name in wanted]


def schedules_of(sweep: str) -> list[str]:
    """a=1/2,b=3 gives a=1,b=3 and a=2,b=3."""
    settings = [setting.partition("=") for setting in sweep.split(",")]
    choices = [[f"{key}={n}" for n in numbers.split("/")] for key, _, numbers in settings]
    return [",".join(combination) for combination in itertools.product(*choices)]


def make_plan(chosen: list[Row], settings: argparse.Namespace) -> Plan:
    kinds = {"skc"}
    if os.environ.get("SK_BACKEND", "cuda") == "cuda" and os.path.exists("/dev/nvidiactl"):
        kinds |= set(settings.frameworks.split(","))
        kinds |= set() if settings.no_peers else {"copy", *builds.PEER_KINDS}
    schedules = [schedule for sweep in settings.sweep for schedule in schedules_of(sweep)]
    wanted = []
    for row in chosen:
        options = ["", *(f"--schedule={schedule}" for schedule in schedules)]
        options += [rival.subject for rival in row.rivals if rival.kind == "skc"]
        wanted += [f"{row.source} {option}".strip() for option in options if row.source]
        peers = {
            "handwritten" if r.kind == "copy" else r.kind for r in row.rivals if r.kind in kinds
        }
        wanted += peers & set(builds.PEER_KINDS)
    libraries = builds.build_all(wanted, settings.arch, settings.cflags)
    return Plan(libraries, kinds, schedules, settings.opencl)


def measure_in_child(chosen: list[Row], plan: Plan, parent: Connection) -> None:
    try:
        bench = Bench(plan)
        for row in chosen:
            parent.send(bench.measure(row))
    except BenchError as error:
        parent.send(str(error))


def measure_all(chosen: list[Row], plan: Plan) -> Iterator[tuple[Row, Measurement]]:
    waiting, context = list(chosen), multiprocessing.get_context("fork")
    while waiting:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=measure_in_child, args=(list(waiting), plan, sender))
        child.start()
        sender.close()
        is_healthy = True
        while waiting and is_healthy:
            try:
                answer = receiver.recv() if receiver.poll(ROW_TIMEOUT_SECONDS) else "timed out"
            except EOFError:
                answer = "crashed"
            if isinstance(answer, str):
                is_healthy, answer = False, Measurement(ours=answer)
            else:
                is_healthy = answer.device_survived
            yield waiting.pop(0), answer
        child.kill()
        child.join()


def print_rows(chosen: list[Row], settings: argparse.Namespace) -> bool:
    """Returns whether everything ran and gave the right result."""
    plan, times, devices, is_right = make_plan(chosen, settings), {}, set(), True
    report.print_headings(*report.HEADINGS, *[report.OPENCL_HEADING] * settings.opencl)
    for row, result in measure_all(chosen, plan):
        times[row.name] = result.ours
        result.rivals |= {r.label: times[r.subject] for r in row.rivals if r.kind == "row"}
        report.print_row(row, result, settings.opencl)
        devices.add(result.device)
        every_time = [result.ours, result.opencl, *result.rivals.values()]
        is_right &= not any(isinstance(time, str) for time in every_time)
    print(f"\nMeasured on {', '.join(devices - {''})}.\n")
    return is_right


def main() -> int:
    settings = parse_arguments()
    if settings.list:
        for group, members in itertools.groupby(ROWS.values(), lambda row: row.group):
            print(f"{group}: {' '.join(row.name for row in members)}")
        return 0
    if settings.build_peers:
        print(*builds.build_all(builds.PEER_KINDS, settings.arch, "").values(), sep="\n")
        return 0
    chosen = choose_rows(settings.names, settings.skip)
    chosen = [shrunk(row) if settings.small else row for row in chosen]
    is_right = print_rows(chosen, settings) if chosen else True
    if {"*", "compiler"} & set(settings.names) and "compiler" not in settings.skip:
        report.print_headings("The compiler", "Measured", "Target", "Met")
        for figure in compile_times.figures():
            report.print_figure(figure)
    return 0 if is_right else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(str(error))
