#!/usr/bin/env python3
"""Checks and times the examples on the CPU beside ISPC, Halide and OpenBLAS, and prints a table."""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
SOURCES = ["simulate", "lens", "blas", "filters"]
TURNS = 3
THREAD_VARIABLES = ["SK_THREADS", "OMP_NUM_THREADS", "HL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peers", type=Path, default=BUILD / "bench/cpu", help="their folder")
    parser.add_argument("--no-peers", action="store_true", help="time only ours")
    parser.add_argument("--schedule", action="append", default=[], help="also time ours with this")
    parser.add_argument("--runs", type=int, default=5, help="in each of three turns")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    return parser.parse_args()


def compile_ours(source: str, schedule: str) -> Path:
    skc, path = BUILD / "skc", ROOT / f"examples/{source}.sk"
    library = BUILD / f"bench/cpu/{source}-{schedule}.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    newest = max(skc.stat().st_mtime, path.stat().st_mtime)
    if not library.exists() or library.stat().st_mtime < newest:
        options = ["--shared", "--prefix=bench_"] + [f"--schedule={schedule}"] * bool(schedule)
        subprocess.run([skc, "build", *options, path, "-o", library], check=True)
    return library


def wait_until_idle() -> None:
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.004:
            return


def milliseconds(contenders: dict[str, Callable[[], Any]], options: Any) -> dict[str, float]:
    """Medians. Contenders take turns, each once the last one's threads have stopped spinning."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, call in contenders.items():
            wait_until_idle()
            call()
            for _ in range(options.runs):
                start = clock()
                call()
                times[name].append(1e3 * (clock() - start))
    return {name: statistics.median(runs) for name, runs in times.items()}


def measure(name: str, workload: Any, device: Any, options: Any) -> str:
    from libsk import Stream, find_entry

    words = [a.handle if isinstance(a, Stream) else a.ctypes.data for a in workload.arguments]
    arguments = (ctypes.c_void_p * len(words))(*words)

    def ours(schedule: str) -> Callable[[], None]:
        entry = find_entry(compile_ours(workload.source, schedule), workload.entry, False)
        return lambda: device.runtime.call("sk_invoke", ctypes.c_void_p(entry), arguments)

    peers = {} if options.no_peers else workload.peers
    contenders = {schedule: ours(schedule) for schedule in ["", *options.schedule]} | peers
    for who, call in contenders.items():
        workload.reset()
        call()
        if not workload.is_right():
            sys.exit(f"{name}: wrong result from {who or 'skc'}")
    times = milliseconds(contenders, options)
    cells = [name, f"{times['']:.2f}", "none", "", "", ""]
    if peers:
        best = min(peers, key=lambda who: times[who])
        ratio = times[""] / times[best]
        cells[2:] = best, f"{times[best]:.2f}", f"{ratio:.2f}", f"{workload.target:.2f}"
    return "| " + " | ".join(cells + [f"{times[s]:.2f}" for s in options.schedule]) + " |"


def main() -> None:
    options = parse_arguments()
    # The libraries read these as they load.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    sys.path.append(str(ROOT / "bench"))
    import rivals
    from libsk import Device, Runtime
    from workloads import NAMES, Workloads

    if unknown := set(options.workloads) - set(NAMES):
        sys.exit(f"no workload {min(unknown)}; there are {', '.join(NAMES)}")
    if not options.no_peers:
        rivals.build(options.peers, rivals.own_simd(), options.threads)
    if not options.workloads:
        builds = [(source, s) for source in SOURCES for s in ["", *options.schedule]]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_ours, *zip(*builds)))
    device = Device(Runtime(BUILD), "cpu")
    workloads = Workloads(device, options.peers, rivals.own_simd())
    headings = ["Workload", "skc (ms)", "Best peer", "ms", "Ratio", "Target", *options.schedule]
    print(f"{device.name}, {options.threads} threads\n")
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for name in options.workloads or NAMES:
        print(measure(name, getattr(workloads, name)(), device, options), flush=True)


if __name__ == "__main__":
    main()
