"""The order of work. All that can be compiled is compiled first, in parallel; then one worker has
the device to itself."""

import argparse
import contextlib
import functools
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import builds
import cpu_peers
import gpu_peers
import package
from builds import BUILD, BenchError, Built, Missing, Program
from measuring import Ours, Rivals, Session
from report import Report, time_of, trouble
from rows import Row
from workers import Failure, perform_all


def build_peer(name: str) -> None:
    with contextlib.suppress(Missing, BenchError):  # the row that needs it says so
        if name in gpu_peers.FILES:
            builds.cuda_peers(gpu_peers.FILES[name])
        elif name in ("ISPC", "Halide"):
            cpu_peers.build(name)


class Rounds:
    def __init__(self, rows: list[Row], settings: argparse.Namespace, place: str) -> None:
        self.rows, self.settings, self.place = rows, settings, place
        self.built: dict[Program, Built | Failure] = {}
        against = settings.against
        self.other_build = against.resolve() if against and against.is_dir() else None

    def program(self, build: Path, row: Row, schedule: str) -> Program | None:
        options = *row.workload.options, *self.settings.option
        options += (f"--schedule={schedule}",) * bool(schedule)
        return Program(build, row.workload.source, options) if row.workload.source else None

    def contenders(self, build: Path) -> list[tuple[Row, str]]:
        """Another build is not swept, as the settings' names change between releases."""
        return [(row, s) for row in self.rows for s in row.schedules if build == BUILD or not s]

    def build_all(self, folders: list[Path], peers: set[str], jobs: int, cache: Path) -> None:
        def build(program: Program) -> Built | Failure:
            try:
                if self.settings.first_result:
                    return builds.build_as_python_does(program, cache)
                return builds.build_program(program, self.settings.device == "cpu", cache)
            except BenchError as error:
                return Failure(str(error))

        wanted = (self.program(f, *pair) for f in folders for pair in self.contenders(f))
        programs = list(dict.fromkeys(filter(None, wanted)))
        with ThreadPoolExecutor(jobs) as pool:
            rivals = pool.map(build_peer, peers)
            helpers = pool.map(builds.calls, folders)
            self.built = dict(zip(programs, pool.map(build, programs)))
            list(rivals), list(helpers)  # raises what they raised

    def outcome(self, build: Path, row: Row, schedule: str) -> Built | Failure | None:
        program = self.program(build, row, schedule)
        return self.built[program] if program else None

    def tasks(self, build: Path) -> list[Ours]:
        """For the programs that did build."""
        built = [(*pair, self.outcome(build, *pair)) for pair in self.contenders(build)]
        return [
            Ours(r, s, b.library if b else None) for r, s, b in built if not isinstance(b, Failure)
        ]

    def perform(
        self, build: Path, method: str, tasks: Sequence[Ours | Rivals], **options: Any
    ) -> Iterator[tuple[Any, Any]]:
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) if method == "launches" else None
            session = functools.partial(Session, build, self.settings.device, self.place, trace)
            start = lambda: getattr(session(), method)
            yield from perform_all(start, tasks, self.settings.timeout, **options)

    def fill_caches(self, build: Path, peers: list[Rivals]) -> None:
        """A first call makes the driver compile just the kernels that the row's size selects."""
        tasks: list[Ours | Rivals] = [*peers, *(t for t in self.tasks(build) if t.library)]
        jobs = min(self.settings.jobs, len(tasks) // 2)  # starting a worker takes a while too
        if self.place == "cuda" and jobs > 1:
            list(self.perform(build, "first_call", tasks, jobs=jobs))

    def earlier_times(self) -> dict[str, float]:
        if not self.other_build:
            return json.loads(self.settings.against.read_text()) if self.settings.against else {}
        self.fill_caches(self.other_build, [])
        answers = self.perform(self.other_build, "measure", self.tasks(self.other_build))
        times = {task.row.name: time_of(answer) for task, answer in answers if not trouble(answer)}
        if lacking := [row.name for row in self.rows if row.name not in times]:
            print(f"wrong or failed in {self.settings.against}: {' '.join(lacking)}")
        return times

    def prepare(self) -> None:
        start, has_peers = time.monotonic(), self.settings.peers != "none"
        targets = {row: row.target[1] for row in self.rows if row.target and has_peers}
        folders = [BUILD, *filter(None, [self.other_build])]
        self.build_all(folders, set(targets.values()), self.settings.jobs, builds.CACHE)
        if any(row.workload.group == "gradients" for row in self.rows):
            package.build()
        built = time.monotonic()
        slow = [Rivals(row, False) for row, name in targets.items() if name == "torch.compile"]
        self.fill_caches(BUILD, slow)
        print(f"built in {built - start:.0f} s, warmed up in {time.monotonic() - built:.0f} s")

    def measure(self) -> Report:
        self.prepare()
        settings, ours = self.settings, self.tasks(BUILD)
        report = Report(self.earlier_times(), settings.margin)
        launches = dict(self.perform(BUILD, "launches", ours if settings.kernels else []))
        of_row: dict[Row, list[Any]] = {row: [] for row in self.rows}
        for task in ours:
            of_row[task.row].append(task)
        for row, tasks in of_row.items():
            tasks += [Rivals(row, settings.peers == "all")] * (settings.peers != "none")
        answers = self.perform(BUILD, "measure", [t for tasks in of_row.values() for t in tasks])
        for row, tasks in of_row.items():
            found: dict[str, Any] = {s: self.outcome(BUILD, row, s) for s in row.schedules}
            peers: dict[str, Any] = {}
            for task, answer in (next(answers) for _ in tasks):
                if isinstance(task, Ours):
                    found[task.schedule] = answer
                else:
                    peers = {"peers": answer} if isinstance(answer, Failure) else answer
            kernels = {task.schedule: launches[task] for task in tasks if task in launches}
            report.print_row(row, found, peers, kernels)
            if settings.save:
                settings.save.write_text(json.dumps(report.times, indent=0) + "\n")
        list(answers)  # ends the worker
        return report

    def first_results(self) -> Report:
        """With nothing cached, a new process for each row, and half the cores left idle."""
        jobs, report = max(self.settings.jobs // 2, 1), Report({}, 0)
        self.rows = [row for row in self.rows if row.workload.source]
        with tempfile.TemporaryDirectory() as folder:
            self.build_all([BUILD], set(), jobs, Path(folder))
            tasks = [task for task in self.tasks(BUILD) if not task.schedule]
            answers = self.perform(BUILD, "first_call", tasks, jobs=jobs, is_reused=False)
            calls = {task.row: answer for task, answer in answers}
        for row in self.rows:
            if built := self.outcome(BUILD, row, ""):
                report.print_first_result(row, built, calls.get(row, 0))
        return report
