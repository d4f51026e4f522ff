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
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from checking import PLAIN, Target, find_faults
from generation import generate
from host_printing import program
from printing import device_text
from shrinking import shrink

# Small streams get the scheduler's fast variants only when it is eager.
SCHEDULES = ["eager=1", "eager=1", "eager=0", "eager=1"]


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=int(time.time()) % 10**5 * 10**4, help="of the first case")
    add("--cases", type=int, default=10**9, help="stop after this many")
    add("--seconds", type=float, default=60, help="start no new file after this long")
    add("--per-file", type=int, default=10, help="cases in each program")
    add("--on", help="back ends, with commas (default: all present)")
    add("--options", help="for skc (default: they vary from file to file)")
    add("--cflags", default="-O1", help="for the C compiler (default: %(default)s)")
    add("--shrink", type=float, default=30, metavar="SECONDS", help="for each failure")
    add("--out", type=Path, default=harness.BUILD / "differential", help="where failures go")
    add("-j", dest="jobs", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args(arguments)


def save(seed, case, fault, settings):
    again = (
        f"--seed {seed} --cases 1 --on {fault.target.backend} --options='{fault.target.options}'"
    )
    comment = textwrap.indent(f"tests/differential/campaign.py {again}\n{fault.text}\n", "// ")
    settings.out.mkdir(parents=True, exist_ok=True)
    (settings.out / f"{seed}.sk").write_text(comment + program([case]))
    return comment + device_text(case).replace("@", "0")


def run_file(seeds, options, backends, settings):
    """The count of kernels, and a report for each failure. One of each kind is shrunk."""
    cases, reports, kinds = [generate(seed) for seed in seeds], [], set()
    targets = [Target(options, backend) for backend in backends]
    for case, fault in zip(cases, find_faults(cases, targets, settings.cflags)):
        if fault:
            again = lambda some, target=fault.target: find_faults(some, [target], settings.cflags)
            seconds = 0 if fault.kind in kinds else settings.shrink
            kinds.add(fault.kind)
            reports.append(save(case.seed, *shrink(case, fault, again, seconds), settings))
    return len(cases), sum(case.kernel_count for case in cases), reports


def option_sets(settings, backends):
    if settings.options is not None:
        return [settings.options]
    lanes = (
        "" if "cpu" in backends else ",cpu_lanes=0"
    )  # SIMD code is most of the C compiler's work
    return [*(f"--schedule={schedule}{lanes}" for schedule in SCHEDULES), PLAIN]


def run_campaign(settings):
    """Yields run_file's results as they come."""
    backends = settings.on.split(",") if settings.on else harness.backends()
    deadline, running = time.monotonic() + settings.seconds, set()
    seeds = range(settings.seed, settings.seed + settings.cases)
    options = itertools.cycle(option_sets(settings, backends))
    with concurrent.futures.ProcessPoolExecutor(settings.jobs) as pool:
        while seeds and time.monotonic() < deadline:
            some, seeds = seeds[: settings.per_file], seeds[settings.per_file :]
            running.add(pool.submit(run_file, some, next(options), backends, settings))
            if len(running) == settings.jobs:
                done, running = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
                yield from (future.result() for future in done)
        yield from (future.result() for future in concurrent.futures.as_completed(running))


def main():
    settings, totals = parse_arguments(), collections.Counter()
    for cases, kernels, reports in run_campaign(settings):
        totals.update(cases=cases, kernels=kernels, failures=len(reports))
        for report in reports:
            print(report, flush=True)
        counts = ", ".join(f"{n} {what}" for what, n in totals.items())
        print(f"from seed {settings.seed}: {counts}", flush=True)
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
