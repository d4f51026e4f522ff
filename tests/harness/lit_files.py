"""Runs files under tests/lit through lit, and reads its report."""

import json
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ROOT, SANITIZED_CC, find_tool, run
from harness.outcome import FAILED, PASSED, SKIPPED, Outcome

STATUS = {"PASS": PASSED, "UNSUPPORTED": SKIPPED}


def is_lit_file(path):
    return "Inputs" not in path.parts and b"RUN:" in path.read_bytes()


def lit_command():
    if find_tool("lit"):
        return [find_tool("lit")]
    scripts = sorted(Path("/usr/lib").glob("llvm-*/build/utils/lit/lit.py"))
    return [sys.executable, scripts[-1]] if scripts else None


def run_with_build(paths, build, label, env):
    if not (lit_command() and find_tool("FileCheck")):
        reason = "needs lit and FileCheck"
        return [Outcome(f"{path.relative_to(ROOT)}{label}", SKIPPED, reason) for path in paths]
    with tempfile.TemporaryDirectory(prefix="sk-test-") as folder:
        report = Path(folder) / "report.json"
        env = env | {"SK_TEST_BUILD": build}
        result = run(*lit_command(), "-j1", "-o", report, *paths, env=env, status=None)
        if not report.exists():
            return [Outcome(f"{paths[0].parent.relative_to(ROOT)}{label}", FAILED, result.stderr)]
        return [
            Outcome(
                f"tests/lit/{test['name'].split(' :: ')[1]}{label}",
                STATUS.get(test["code"], FAILED),
                test["output"][-5000:],
            )
            for test in json.loads(report.read_text())["tests"]
        ]


def run_lit_files(paths, settings, env):
    outcomes = run_with_build(paths, BUILD, "", env)
    if "sanitized" in settings.places:
        outcomes += run_with_build(paths, settings.sanitized, " [sanitized]", env | SANITIZED_CC)
    return outcomes
