"""The Python package, for what is timed through autograd. It shares its worker's libsk."""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import builds
from builds import BUILD, BenchError, Missing
from torch import Tensor
from workload import Call, Peer

SITE = builds.CACHE / "python"
worker: dict[str, Any] = {}  # its build and back end


def build() -> None:
    settings = f"BUILD={os.path.relpath(BUILD, builds.ROOT)}", f"PYTHON={sys.executable}"
    builds.run("make", "python-package", *settings, f"PYTHON_PACKAGE={SITE / 'sk'}")


@functools.cache
def entry(source: Path, name: str) -> Any:
    if worker["build"] != BUILD:
        raise BenchError("only this build has a Python package")
    if worker["backend"] == "opencl":
        raise Missing("tensors on OpenCL")
    sys.path.insert(0, str(SITE))
    sk = importlib.import_module("sk")
    sk.use_device(worker["backend"])
    return getattr(sk.load(source), name)


class PythonInvocation:
    """As libsk.Invocation, for a trial that makes its own calls."""

    def __init__(self, ours: Peer, wait: Call) -> None:
        self.ours, self.wait, self.steps = ours, wait, [ours.call]
        self.latest: Any = None

    def __enter__(self) -> "PythonInvocation":
        return self

    def __exit__(self, *_: object) -> None:
        self.latest = None

    def batch_of(self, _: object) -> Callable[[int], None]:
        def run_batch(calls: int) -> None:
            for _ in range(calls):
                self.latest = self.ours.call()
            self.wait()

        return run_batch

    def result(self) -> Tensor:
        return self.ours.as_ours(self.latest)
