"""Runs tasks in child processes, since a faulty kernel can take its process's device with it."""

import collections
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any


@dataclass(frozen=True)
class Failure:
    reason: str


def serve(start: Callable[[], Callable[[Any], Any]], tasks: Sequence[Any], parent: Any) -> None:
    perform = None
    while True:
        task = tasks[parent.recv()]
        try:
            perform = perform or start()
            parent.send(perform(task))
        except Exception as error:  # one task's failure must not hide the others' figures
            parent.send(Failure(" ".join(str(error).split()) or type(error).__name__))


class Worker:
    def __init__(self, start: Callable[[], Callable[[Any], Any]], tasks: Sequence[Any]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(start, tasks, theirs))
        self.process.start()
        theirs.close()
        self.task, self.deadline = 0, 0.0

    def give(self, task: int, seconds: float) -> None:
        self.task, self.deadline = task, time.monotonic() + seconds
        self.pipe.send(task)

    def answer(self) -> Any:
        try:
            return self.pipe.recv() if self.pipe.poll() else Failure("timed out")
        except (EOFError, OSError):
            self.process.join()
            return Failure(f"crashed with status {self.process.exitcode}")

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def perform_all(
    start: Callable[[], Callable[[Any], Any]],
    tasks: Sequence[Any],
    timeout_seconds: float,
    jobs: int = 1,
    is_reused: bool = True,
) -> Iterator[tuple[Any, Any]]:
    """Gives each task with its answer or a Failure, as it ends; so with one job, in order.

    `start` runs in each new worker, and returns the function that performs a task.
    """
    waiting = collections.deque(range(len(tasks)))
    busy: dict[Connection, Worker] = {}
    idle: list[Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = idle.pop() if idle else Worker(start, tasks)
                worker.give(waiting.popleft(), timeout_seconds)
                busy[worker.pipe] = worker
            ready = wait(list(busy), 1)
            for pipe, worker in list(busy.items()):
                if pipe in ready or time.monotonic() > worker.deadline:
                    answer = busy.pop(pipe).answer()
                    if is_reused and not isinstance(answer, Failure):
                        idle.append(worker)
                    else:
                        worker.stop()
                    yield tasks[worker.task], answer
    finally:
        for worker in [*idle, *busy.values()]:
            worker.process.kill()
        for worker in [*idle, *busy.values()]:
            worker.process.join()
