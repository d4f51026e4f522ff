#!/usr/bin/env python3
"""Runs generated programs on every back end, and saves each failure, shrunk, as a program."""

import argparse
import collections
import concurrent.futures
import itertools
import os
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from checking import ENDLESS, PLAIN, QUICK_CFLAGS, Method, Target, find_faults
from generation import KINDS, generate, kind_of
from host_printing import program
from printing import device_text
from shrinking import shrink

# Small streams get the scheduler's fast variants only when it is eager.
OPTIONS = ["--schedule=eager=1"] * 7 + ["--schedule=eager=0"]
PROGRESS_SECONDS = 15


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=int(time.time()) % 10**5 * 10**4, help="of the first case")
    add("--cases", type=int, default=10**9, help="stop after this many")
    add("--seconds", type=float, default=60, help="start no new file after this long")
    add("--kinds", default="nest,pipeline,rows,code", help="of cases (default: %(default)s)")
    add("--runs", type=int, default=4, choices=range(1, 5), help="shapes for each case")
    add("--per-file", type=int, default=20, help="cases in each program")
    add("--against", choices=["evaluator", "O0"], default="evaluator", help="O0 is on the CPU")
    add("--variants", action="store_true", help="count the kernels that ran, by their variant")
    add("--on", help="back ends, with commas (default: all present)")
    add("--options", help="for skc (default: they vary from file to file)")
    add("--cflags", default=QUICK_CFLAGS, help="for the C compiler (default: %(default)s)")
    add("--shrink", type=float, default=30, metavar="SECONDS", help="for each failure")
    add("--out", type=Path, default=harness.BUILD / "differential", help="where failures go")
    add("-j", dest="jobs", type=int, default=len(os.sched_getaffinity(0)))
    settings = parser.parse_args(arguments)
    if unknown := set(settings.kinds.split(",")) - set(KINDS):
        parser.error(f"--kinds: there is no kind {min(unknown)}")
    return settings


def save(seed, case, fault, settings):
    again = f"--seed {seed} --cases 1 --on {fault.target.backend} --against {settings.against}"
    again += f" --options='{fault.target.options}'"
    comment = textwrap.indent(f"tests/differential/campaign.py {again}\n{fault.text}\n", "// ")
    settings.out.mkdir(parents=True, exist_ok=True)
    path = settings.out / f"{seed}.sk"
    path.write_text(comment + program([case]))
    return f"{path}\n{comment}", device_text(case).replace("@", "0")


def run_file(seeds, options, backends, settings):
    """Counts of cases and of launches, and a report for each failure. One of a kind is shrunk."""
    cases = [replace(case, runs=case.runs[: settings.runs]) for case in map(generate, seeds)]
    method = Method(settings.cflags, settings.against == "O0", settings.variants)
    targets = [Target(options, backend) for backend in backends]
    launches, reports, kinds = collections.Counter(), [], set()
    for case, fault in zip(cases, find_faults(cases, targets, method, launches)):
        if fault:
            again = lambda some, target=fault.target: find_faults(some, [target], method)
            seconds = 0 if fault.kind in kinds or ENDLESS in fault.kind else settings.shrink
            kinds.add(fault.kind)
            heading, text = save(case.seed, *shrink(case, fault, again, seconds), settings)
            reports.append(heading + text * bool(seconds))
    kernels = sum(case.kernel_count for case in cases)
    return {"programs": len(cases), "kernels": kernels, "failures": len(reports)}, launches, reports


def run_campaign(settings):
    """Yields run_file's results as they come."""
    backends = settings.on.split(",") if settings.on else harness.backends()
    deadline, running = time.monotonic() + settings.seconds, set()
    wanted = (s for s in itertools.count(settings.seed) if kind_of(s) in settings.kinds.split(","))
    seeds = itertools.islice(wanted, settings.cases)
    files = iter(lambda: list(itertools.islice(seeds, settings.per_file)), [])
    usual = OPTIONS + [PLAIN] * (settings.against == "evaluator")
    options = itertools.cycle(usual if settings.options is None else [settings.options])
    with concurrent.futures.ProcessPoolExecutor(settings.jobs) as pool:
        for some in itertools.takewhile(lambda _: time.monotonic() < deadline, files):
            running.add(pool.submit(run_file, some, next(options), backends, settings))
            if len(running) == settings.jobs:
                done, running = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
                yield from (future.result() for future in done)
        yield from (future.result() for future in concurrent.futures.as_completed(running))


def main():
    settings, start = parse_arguments(), time.monotonic()
    totals, launches, last_told = collections.Counter(), collections.Counter(), start

    def tell():
        counts = ", ".join(f"{n} {what}" for what, n in totals.items())
        print(
            f"from seed {settings.seed}: {counts} in {time.monotonic() - start:.0f} s", flush=True
        )

    for counts, launched, reports in run_campaign(settings):
        totals.update(counts)
        launches.update(launched)
        for report in reports:
            print(report, flush=True)
        if time.monotonic() > last_told + PROGRESS_SECONDS:
            last_told = time.monotonic()
            tell()
    if launches:
        print(", ".join(f"{variant} {n}" for variant, n in sorted(launches.items())))
    tell()
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
