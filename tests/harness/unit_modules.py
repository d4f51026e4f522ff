"""Runs a unittest module in a process of its own, which reports through a JSON file."""

import dataclasses
import importlib
import json
import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, run
from harness.outcome import FAILED, PASSED, SKIPPED, Outcome


class Recorder(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.successes = []

    def addSuccess(self, test):
        self.successes.append(test)

    def outcomes(self, prefix):
        faults = self.errors + self.failures + self.expectedFailures
        faults += [(test, "unexpected success") for test in self.unexpectedSuccesses]
        rows = [(test, PASSED, "") for test in self.successes]
        rows += [(test, FAILED, text) for test, text in faults]
        rows += [(test, SKIPPED, reason) for test, reason in self.skipped]
        return [Outcome(f"{prefix} {test.id().split('.', 1)[-1]}", *rest) for test, *rest in rows]


def run_module(path, settings, env):
    with tempfile.TemporaryDirectory(prefix="sk-test-") as folder:
        report = Path(folder) / "report.json"
        command = [sys.executable, "-m", __name__, path, report, settings.keyword]
        run(*command, env=env, cwd=ROOT, timeout=900)
        return [Outcome(**fields) for fields in json.loads(report.read_text())]


def main(path, report, keyword):
    name = str(path.relative_to(ROOT))
    sys.path.insert(0, str(path.parent))
    loader, recorder = unittest.TestLoader(), Recorder()
    loader.testNamePatterns = [f"*{keyword}*"]
    try:
        loader.loadTestsFromModule(importlib.import_module(path.stem)).run(recorder)
        outcomes = recorder.outcomes(name)
    except (ModuleNotFoundError, unittest.SkipTest) as reason:
        if isinstance(reason, ImportError) and reason.name not in (
            "numpy",
            "scipy",
            "PIL",
            "cv2",
            "tifffile",
        ):
            raise
        outcomes = [Outcome(name, SKIPPED, str(reason))]
    report.write_text(json.dumps([dataclasses.asdict(outcome) for outcome in outcomes]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
