"""Checks and times one row. Ours and every rival are timed alike: by the host's clock, over a batch
of back-to-back calls and one wait, taking the median batch."""

import ctypes
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import builds
import rows
from libsk import BenchError, Device, Runtime, Stream, extents_of, find_entry
from problems import Problem
from rows import Rival, Row

BATCH_SECONDS, BATCHES, FEWEST_BATCHES, ROW_SECONDS = 0.004, 11, 3, 0.2
Step = tuple[Any, Any, Any]  # a C function and its two pointers


@dataclass
class Plan:
    libraries: dict[str, Path | str]
    rival_kinds: set[str]
    schedules: list[str]
    opencl: bool


@dataclass
class Measurement:
    """Times are in milliseconds; a text in place of one says why there is none."""

    device: str = ""
    device_survived: bool = True
    ours: float | str = ""
    scratch_mib: float = 0
    opencl: float | str | None = None
    rivals: dict[str, float | str] = field(default_factory=dict)
    schedules: dict[str, float | str] = field(default_factory=dict)


def median_milliseconds(run_batch: Callable[[int], object]) -> float:
    def seconds_each(calls: int) -> float:
        start = time.perf_counter()
        run_batch(calls)
        return (time.perf_counter() - start) / calls

    seconds_each(1)
    once = seconds_each(1)
    if once < BATCH_SECONDS / 50:  # mostly the wait
        once = seconds_each(50)
    calls = math.ceil(BATCH_SECONDS / once)
    batches = max(FEWEST_BATCHES, min(BATCHES, int(ROW_SECONDS / (once * calls))))
    return 1e3 * statistics.median(seconds_each(calls) for _ in range(batches))


def pointer_to(argument: Any) -> int | None:
    return argument.handle.value if isinstance(argument, Stream) else argument.ctypes.data


def or_reason(measure: Callable[..., float], *arguments: Any) -> float | str:
    try:
        return measure(*arguments)
    except (BenchError, OSError, ImportError) as error:
        return str(error)


class Bench:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.runtime = plan, Runtime(builds.BUILD)
        self.device = Device(self.runtime)
        self.repeat = ctypes.CDLL(str(builds.native("repeat.c", "-shared", "-fPIC"))).repeat_steps
        self.scratch_bytes = 0

    def library(self, name: str) -> Path:
        found = self.plan.libraries[name]
        if isinstance(found, str):
            raise BenchError(found)
        return found

    def batch_of(
        self, steps: list[Step], wait: Callable[[], Any], why: Callable[[], str]
    ) -> Callable[[int], None]:
        words = [ctypes.cast(word, ctypes.c_void_p) for step in steps for word in step]
        table = (ctypes.c_void_p * len(words))(*words)

        def run_batch(calls: int) -> None:
            if self.repeat(table, len(steps), calls) or wait():
                raise BenchError(why())

        return run_batch

    def steps_of(self, row: Row, problem: Problem, options: str) -> list[Step]:
        """The last step is the one to time; any before it restore its input."""
        sk, pointers = self.runtime.library, [pointer_to(a) for a in problem.arguments]
        if row.entry == "streamRead":
            return [(sk.sk_stream_read, pointers[1], pointers[0])]
        if row.entry == "streamWrite":
            return [(sk.sk_stream_write, pointers[0], pointers[1])]
        if row.entry == "streamSort":
            return [
                (sk.sk_stream_copy, pointers[1], pointers[0]),
                (sk.sk_stream_sort, pointers[1], None),
            ]
        entry = find_entry(
            self.library(f"{row.source} {options}".strip()), row.entry, problem.to_stream
        )
        return [(sk.sk_invoke, entry, (ctypes.c_void_p * len(pointers))(*pointers))]

    def time_ours(self, device: Device, row: Row, problem: Problem, options: str = "") -> float:
        steps = self.steps_of(row, problem, options)
        run_batch = self.batch_of(steps, device.wait, self.runtime.last_error)
        problem.prepare()
        device.peak_bytes()
        before = device.peak_bytes()
        run_batch(1)
        self.scratch_bytes = device.peak_bytes() - before
        problem.check()
        milliseconds = median_milliseconds(run_batch)
        if len(steps) > 1:
            milliseconds -= median_milliseconds(
                self.batch_of(steps[:-1], device.wait, self.runtime.last_error)
            )
        return milliseconds

    def time_peer(
        self, kind: str, function: str, arguments: list[Any], sizes: tuple[int, ...]
    ) -> float:
        library = ctypes.CDLL(str(self.library(kind)))
        addresses = [a.address() if isinstance(a, Stream) else a.ctypes.data for a in arguments]
        step = library[function], (ctypes.c_void_p * len(addresses))(*addresses), extents_of(sizes)
        wait = lambda: library.wait_for_device(None, None)
        return median_milliseconds(self.batch_of([step], wait, lambda: f"{function} failed"))

    def time_rival(self, row: Row, problem: Problem, rival: Rival) -> float:
        streams = [a for a in problem.arguments if isinstance(a, Stream) and not a.is_iterator]
        if rival.kind == "skc":
            return self.time_ours(self.device, row, problem, rival.subject)
        if rival.kind in ("torch", "jax"):
            import frameworks

            return median_milliseconds(frameworks.batch_of(rival.kind, rival.subject, row.shape))
        if rival.kind == "copy":
            half = sum(stream.bytes for stream in streams) // 2
            pair = [self.device.data((half // 4,)), self.device.empty((half // 4,))]
            return self.time_peer("handwritten", "copy", pair, (pair[0].bytes,))
        return self.time_peer(
            rival.kind, rival.subject, problem.peer_arguments or streams, problem.sizes
        )

    def time_opencl(self, row: Row) -> float:
        device = Device(self.runtime, "opencl")
        return self.time_ours(device, row, row.problem(device, row.shape))

    def measure(self, row: Row) -> Measurement:
        result, problem = Measurement(self.device.name), row.problem(self.device, row.shape)
        result.ours = or_reason(self.time_ours, self.device, row, problem)
        result.scratch_mib = self.scratch_bytes / 2**20
        for schedule in self.plan.schedules if row.source else []:
            options = f"--schedule={schedule}"
            result.schedules[schedule] = or_reason(
                self.time_ours, self.device, row, problem, options
            )
        for rival in row.rivals:
            if rival.kind in self.plan.rival_kinds:
                result.rivals[rival.label] = or_reason(self.time_rival, row, problem, rival)
        if self.plan.opencl and row.group in rows.OPENCL_GROUPS:
            result.opencl = or_reason(self.time_opencl, row)
        result.device_survived = not self.runtime.library.sk_wait(self.device.context)
        return result
