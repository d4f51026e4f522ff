#!/usr/bin/env python3
"""Checks each workload against its reference, then times it beside its peers, which are checked too.

A selection is PATTERN[,PATTERN...][:SWEEP[:SWEEP...]]. A pattern names workloads or groups, with
wildcards. A sweep such as KEY=1/2,OTHER=8/16 adds each combination of those --schedule settings.
"""

import argparse
import itertools
import os
import sys
from pathlib import Path

import compile_times
from builds import BenchError

THREAD_VARIABLES = (
    "SK_THREADS OMP_NUM_THREADS HL_NUM_THREADS OPENBLAS_NUM_THREADS OPENCV_FOR_THREADS_NUM".split()
)
HAS_NVIDIA_GPU = os.path.exists("/dev/nvidiactl")  # asking the driver would spoil it for workers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("selections", nargs="*", default=["*"], help="by default, every workload")
    add("--skip", action="append", default=[], metavar="PATTERNS", help="workloads to leave out")
    add("--list", action="store_true", help="list the groups and workloads")
    add("--device", choices=["cuda", "opencl", "cpu"], default="cuda" if HAS_NVIDIA_GPU else "cpu")
    add(
        "--sizes",
        nargs="+",
        choices=["full", "awkward", "small"],
        default=["full"],
        help="awkward sizes are one off the full ones; small ones are checked but not timed",
    )
    add(
        "--peers",
        choices=["target", "all", "none"],
        default="target",
        help="by default, only the one that the target names",
    )
    add("--option", action="append", default=[], help="for skc, as in --option=--fast-math")
    add("--threads", type=int, help="on the CPU, for skc and its peers alike")
    add("--kernels", action="store_true", help="also give the time of each kernel launched")
    add("--save", type=Path, metavar="FILE", help="write our times, as JSON")
    add("--against", type=Path, help="such a file, or another build folder to time first")
    add("--margin", type=float, default=1.05, help="the ratio to those times that counts as slower")
    add("--first-result", action="store_true", help="time from source to first result instead")
    add("--compiler", action="store_true", help="measure skc's own time and memory instead")
    add("--timeout", type=float, default=120, help="seconds for one measurement")
    add("-j", dest="jobs", type=int, default=len(os.sched_getaffinity(0)), help="parallel builds")
    return parser.parse_args()


def set_environment(settings: argparse.Namespace) -> None:
    """Libraries read these as they load."""
    if settings.threads:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(settings.threads)))
    os.environ.pop("SK_PROFILE", None)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["CUDA_CACHE_MAXSIZE"] = str(2**32 - 1)
    os.environ["CUDA_CACHE_DISABLE"] = str(int(settings.first_result))
    os.environ["POCL_KERNEL_CACHE"] = str(int(not settings.first_result))


def main() -> int:
    settings = parse_arguments()
    if settings.compiler:
        compile_times.print_figures()
        return 0
    set_environment(settings)
    import rows
    from rounds import Rounds
    from workload import WORKLOADS

    rows.load_workloads()
    if settings.list:
        for group, members in itertools.groupby(WORKLOADS.values(), lambda work: work.group):
            print(f"{group}: {' '.join(work.name for work in members)}")
        return 0
    place = "cuda" if settings.device != "cpu" and HAS_NVIDIA_GPU else "cpu"
    chosen = rows.choose_rows(settings.selections, settings.skip, settings.sizes, place)
    rounds = Rounds(chosen, settings, place)
    report = rounds.first_results() if settings.first_result else rounds.measure()
    return 0 if report.finish() else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(str(error))
