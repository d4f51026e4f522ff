#!/usr/bin/env python3
"""Runs the lit files, execution programs and unittest modules under the given paths."""

import argparse
import collections
import concurrent.futures
import importlib.util
import os
import queue
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, ROOT, Failure, backends
from harness.execution import PLACES, is_program, run_program
from harness.lit_files import is_lit_file, run_lit_files
from harness.outcome import FAILED, PASSED, SKIPPED, Outcome
from harness.unit_modules import run_module

TESTS = ROOT / "tests"
SYSTEM_PYTHON = Path("/usr/bin/python3")
# Status 1 means a faulty source, so a sanitizer's finding must end the process in another way.
SANITIZER_OPTIONS = "abort_on_error=1:allocator_may_return_null=1:print_stacktrace=1"

Job = collections.namedtuple("Job", "name function subject")


def prefer_python_with_numpy():
    """Set-up installs NumPy for the system's Python, which another one on PATH may hide."""
    if importlib.util.find_spec("numpy") or not SYSTEM_PYTHON.exists():
        return
    if subprocess.run([SYSTEM_PYTHON, "-c", "import numpy"], capture_output=True).returncode == 0:
        os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=Path, default=[TESTS], help="files or folders (default: all)")
    add("-j", dest="jobs", type=int, default=len(os.sched_getaffinity(0)), help="parallel jobs")
    add("-k", dest="keyword", default="", help="only unittest methods whose name has this")
    add("-v", dest="verbose", action="store_true", help="list every test")
    add("--on", default=",".join(PLACES), help="where programs run (default: %(default)s)")
    add("--sanitized", type=Path, metavar="BUILD", help="a second build, made with ASan and UBSan")
    add("--compute-sanitizer", metavar="TOOL", help="run CUDA under memcheck, racecheck, ...")
    settings = parser.parse_args()
    settings.places = settings.on.split(",")
    for place in set(settings.places) - set(PLACES):
        parser.error(f"--on: no such place: {place}")
    for path in settings.paths:
        if not path.exists():
            parser.error(f"no such file or folder: {path}")
    if settings.sanitized:
        settings.sanitized = settings.sanitized.resolve()
    elif "sanitized" in settings.places:
        settings.places.remove("sanitized")
    return settings


def find_jobs(paths):
    """The slow kinds come first, so that the workers finish together."""
    files = {
        file.resolve() for path in paths for file in [path, *path.rglob("*")] if file.is_file()
    }
    modules, programs, lit_folders = [], [], collections.defaultdict(list)
    for file in sorted(files):
        if file.match("test_*.py"):
            modules.append(Job(file, run_module, file))
        elif file.is_relative_to(TESTS / "execution") and is_program(file):
            programs.append(Job(file, run_program, file))
        elif file.is_relative_to(TESTS / "lit") and is_lit_file(file):
            lit_folders[file.parent].append(file)
    return modules + programs + [Job(name, run_lit_files, of) for name, of in lit_folders.items()]


def run_job(job, settings, free_workers):
    worker, start = free_workers.get(), time.monotonic()
    cache = BUILD / "test/pocl" / str(worker)  # PoCL's cache is not safe between processes
    cache.mkdir(parents=True, exist_ok=True)
    try:
        outcomes = job.function(job.subject, settings, {"POCL_CACHE_DIR": cache})
    except (Failure, OSError) as failure:
        outcomes = [Outcome(str(job.name.relative_to(ROOT)), FAILED, str(failure))]
    finally:
        free_workers.put(worker)
    return job, outcomes, time.monotonic() - start


def forbid_skipping(outcome):
    """CI installs everything but a GPU, so any other skip there would hide a test."""
    if outcome.status == SKIPPED and not re.search("GPU|CUDA", outcome.detail, re.I):
        outcome.status, outcome.detail = FAILED, f"may not be skipped in CI: {outcome.detail}"


def run_jobs(jobs, settings):
    free_workers, everything = queue.SimpleQueue(), []
    for worker in range(settings.jobs):
        free_workers.put(worker)
    pool = concurrent.futures.ThreadPoolExecutor(settings.jobs)
    try:
        futures = [pool.submit(run_job, job, settings, free_workers) for job in jobs]
        for done, future in enumerate(concurrent.futures.as_completed(futures), 1):
            job, outcomes, seconds = future.result()
            print(f"[{done}/{len(jobs)}] {job.name.relative_to(ROOT)} ({seconds:.1f} s)")
            for outcome in outcomes:
                if os.environ.get("CI") == "true":
                    forbid_skipping(outcome)
                if outcome.status == FAILED:
                    print(f"FAILED {outcome.name}\n{outcome.detail.rstrip()}\n")
                elif settings.verbose:
                    print(f"  {outcome.status} {outcome.name}")
            everything += outcomes
    finally:
        pool.shutdown(cancel_futures=True)
    return everything


def summarise(outcomes):
    reasons = collections.Counter(o.detail.strip() for o in outcomes if o.status == SKIPPED)
    for reason, count in reasons.most_common():
        print(f"skipped {count}: {reason}")
    for outcome in outcomes:
        if outcome.status == FAILED:
            print(f"FAILED {outcome.name}")
    counts = collections.Counter(outcome.status for outcome in outcomes)
    print(", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, SKIPPED)))
    return 1 if counts[FAILED] or not outcomes else 0


def main():
    prefer_python_with_numpy()
    settings = parse_arguments()
    # A shell starts background jobs with Ctrl-C ignored, which the tests of Ctrl-C would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    for name in ("SK_BACKEND", "SK_PROFILE", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"):
        os.environ.pop(name, None)
    os.environ["SK_CACHE_DIR"] = str(BUILD / "test/cache")
    os.environ["SK_TEST_BACKENDS"] = " ".join(backends())
    os.environ["SK_TEST_COMPUTE_SANITIZER"] = settings.compute_sanitizer or ""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TESTS), os.getenv("PYTHONPATH")]))
    os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = SANITIZER_OPTIONS
    return summarise(run_jobs(find_jobs(settings.paths), settings))


if __name__ == "__main__":
    sys.exit(main())
