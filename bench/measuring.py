"""What a worker does with a row. Every contender is checked and timed alike: by the host's clock,
over a batch of back-to-back calls and one wait, taking the median batch."""

import collections
import json
import math
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import package
import torch
from builds import Missing
from libsk import Device, Invocation
from rows import Row
from torch import Tensor
from workload import Bench, Peer, Trial

BATCH_SECONDS, BATCHES, FEWEST_BATCHES, CONTENDER_SECONDS = 0.01, 7, 3, 0.1
REST_SECONDS = 1  # for a GPU's clock to recover from the last contender


@dataclass(frozen=True)
class Ours:
    """A task: one build of a row's program."""

    row: Row
    schedule: str
    library: Path | None


@dataclass(frozen=True)
class Rivals:
    """A task: a row's peers."""

    row: Row
    are_all: bool


@dataclass(frozen=True)
class Timing:
    milliseconds: float = math.nan  # small sizes are not timed
    wrong: str = ""
    missing: str = ""
    scratch_mib: float = 0
    device: str = ""


def median_milliseconds(run_batch: Callable[[int], object]) -> float:
    def seconds_each(calls: int) -> float:
        start = time.perf_counter()
        run_batch(calls)
        return (time.perf_counter() - start) / calls

    once = seconds_each(1)
    if once < BATCH_SECONDS / 50:  # mostly the wait
        once = seconds_each(50)
    calls = math.ceil(BATCH_SECONDS / once)
    batches = max(FEWEST_BATCHES, min(BATCHES, int(CONTENDER_SECONDS / (once * calls))))
    return 1e3 * statistics.median(seconds_each(calls) for _ in range(batches))


def wait_until_idle() -> None:
    """The last contender's threads spin for a while after their work."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.004:
            return


def as_tensor(result: Any) -> Tensor:
    tensor = torch.as_tensor(result)
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def fault_of(result: Tensor, expected: Tensor, tolerance: float, outliers: float) -> str:
    if result.shape != expected.shape:
        return f"the shape is {tuple(result.shape)}, not {tuple(expected.shape)}"
    allowed = tolerance * expected.abs().max().item() if result.is_floating_point() else tolerance
    is_wrong = ~((result.to(expected.device).double() - expected).abs_() <= allowed)
    count = int(is_wrong.sum())
    if count <= outliers * expected.numel():
        return ""
    first = int(is_wrong.reshape(-1).byte().argmax())
    place = [int(i) for i in np.unravel_index(first, expected.shape)]
    got, right = result[tuple(place)].item(), expected[tuple(place)].item()
    return f"{count} of {expected.numel()} elements; {place} is {got:.8g}, not {right:.8g}"


class Session:
    """A worker's device, and the data and reference of its latest row."""

    def __init__(self, build: Path, backend: str, place: str, trace: Path | None = None) -> None:
        self.trace = trace and trace / f"{os.getpid()}.json"
        if self.trace:
            os.environ["SK_PROFILE"] = str(self.trace)
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.device, self.place = Device(build, backend), place
        package.worker.update(build=build, backend=backend)
        self.row: Row | None = None
        self.trial: Trial
        self.reference: Tensor | None = None

    def turn_to(self, row: Row) -> Trial:
        if row != self.row:
            if self.row:
                del self.trial
            self.row = self.reference = None
            if self.place == "cuda":
                torch.cuda.empty_cache()
            torch.manual_seed(0)
            self.trial, self.row = row.workload.make(Bench(self.place, row.sizes)), row
        return self.trial

    def expected(self) -> Tensor:
        if self.reference is None:
            torch.backends.cudnn.benchmark = False  # only peers are worth its search
            self.reference = as_tensor(self.trial.expected()).double()
        return self.reference

    def wait(self) -> None:
        if self.place == "cuda":
            torch.cuda.synchronize()

    def reset_output(self) -> None:
        """Poison has every bit set, which makes a float NaN."""
        output, initial = self.trial.output, self.trial.initial
        poison = math.nan if output.is_floating_point() else -1 if output.is_signed() else 255
        output.fill_(poison if initial is None else initial)
        self.wait()

    def fault(self, result: Any, peer: Peer | None = None) -> str:
        trial, result = self.trial, as_tensor(result)
        tolerance = peer.tolerance if peer and peer.tolerance is not None else trial.tolerance
        outliers = peer.outliers if peer and peer.outliers is not None else trial.outliers
        if result.is_floating_point() and (count := int(result.isnan().sum())):
            return f"{count} of {result.numel()} elements are NaN, or were not written"
        if peer and peer.expected:
            return fault_of(result, as_tensor(peer.expected()).double(), tolerance, outliers)
        return fault_of(trial.judged(result), self.expected(), tolerance, outliers)

    def milliseconds(self, run_batch: Callable[[int], object]) -> float:
        if self.row and self.row.sizes == "small":
            return math.nan
        if self.place == "cpu":
            wait_until_idle()
        elif self.trial.nears_power_limit:
            time.sleep(REST_SECONDS)
        return median_milliseconds(run_batch)

    def invocation(self, task: Ours) -> Any:
        trial = self.turn_to(task.row)
        self.reset_output()
        if trial.ours:
            return package.PythonInvocation(trial.ours, self.wait)
        return Invocation(self.device, task.library, task.row.workload.entry, trial)

    def time_ours(self, task: Ours) -> Timing:
        with self.invocation(task) as call:
            run_batch = call.batch_of(call.steps)
            self.device.peak_bytes()
            before = self.device.peak_bytes()
            run_batch(1)
            scratch_mib = (self.device.peak_bytes() - before) / 2**20
            wrong = self.fault(call.result())
            milliseconds = self.milliseconds(run_batch)
            if len(call.steps) > 1:
                milliseconds -= self.milliseconds(call.batch_of(call.steps[:-1]))
        return Timing(milliseconds, wrong, scratch_mib=scratch_mib, device=self.device.name)

    def time_peer(self, peer: Peer) -> Timing:
        def run_batch(calls: int) -> None:
            for _ in range(calls):
                result = peer.call()
            getattr(result, "block_until_ready", self.wait)()

        self.reset_output()
        torch.backends.cudnn.benchmark = True
        try:
            result = peer.call()
        except (ImportError, Missing) as error:
            return Timing(missing=getattr(error, "name", None) or str(error))
        self.wait()
        wrong = self.fault(peer.as_ours(result), peer)
        torch.backends.cudnn.benchmark = True
        return Timing(self.milliseconds(run_batch) / peer.repeats, wrong)

    def chosen_peers(self, task: Rivals) -> dict[str, list[Peer]]:
        peers, target = self.turn_to(task.row).peers, task.row.target
        names = [target[1]] if target and target[1] in peers else list(peers)[:1]
        chosen = {name: peers[name] for name in (peers if task.are_all else names)}
        listed = {name: of if isinstance(of, list) else [of] for name, of in chosen.items()}
        as_peer = lambda one: one if isinstance(one, Peer) else Peer(one)
        return {name: [as_peer(one) for one in of] for name, of in listed.items()}

    def time_peers(self, task: Rivals) -> dict[str, Timing]:
        """Of each peer's settings a wrong one, else the fastest."""
        rank = lambda timing: (not timing.wrong, bool(timing.missing), timing.milliseconds)
        return {
            name: min(map(self.time_peer, settings), key=rank)
            for name, settings in self.chosen_peers(task).items()
        }

    def measure(self, task: Ours | Rivals) -> Timing | dict[str, Timing]:
        return self.time_ours(task) if isinstance(task, Ours) else self.time_peers(task)

    def first_call(self, task: Ours | Rivals) -> float:
        """Its seconds. What it compiles is left in the driver's cache, or in PyTorch's."""
        if isinstance(task, Rivals):
            start = time.perf_counter()
            for settings in self.chosen_peers(task).values():
                settings[0].call()
            return time.perf_counter() - start
        with self.invocation(task) as call:
            start = time.perf_counter()
            call.batch_of(call.steps)(1)
            return time.perf_counter() - start

    def launches(self, task: Ours) -> dict[str, list[float]]:
        """The milliseconds of each launch in a warm call, by the kernel's name."""
        assert self.trace
        with self.invocation(task) as call:
            run_batch = call.batch_of(call.steps)
            run_batch(2)
            known = self.trace.stat().st_size
            run_batch(1)
            lines = self.trace.read_bytes()[known:].splitlines()[1:]
        found = collections.defaultdict(list)
        for event in (json.loads(line.rstrip(b",")) for line in lines):
            if event["ph"] == "X":
                found[event["name"]].append(event["dur"] / 1e3)
        return found
