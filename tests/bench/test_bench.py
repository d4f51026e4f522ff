"""The benchmark runs, and neither a wrong result nor a crash can pass it. No time is asserted."""

import json
import os
import sys
import unittest

import harness

BENCH = harness.ROOT / "bench"
PATH = f"{BENCH}{os.pathsep}{harness.TORCH}"
FAULTY_WORKLOADS = """
import os, sys
import run
from workload import Trial, workload

def add(name, factor=1, peer=lambda ones: ones):
    @workload("maps.sk:touch", name=name)
    def _(b):
        dst = b.empty(5)
        return Trial([dst], dst, lambda: [factor] * 5, 0, {"peer": lambda: peer(b.empty(5) + 1)})

add("we_are_wrong", factor=2, peer=lambda ones: 2 * ones)
add("peer_is_wrong", peer=lambda ones: -ones)
add("peer_crashes", peer=lambda ones: os.abort())
add("peer_is_missing", peer=lambda ones: __import__("no_such_module"))
sys.exit(run.main())
"""


def python_with_torch():
    finds = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
    present = filter(os.path.exists, [sys.executable, "/usr/bin/python3"])
    has_it = lambda p: (
        not harness.run(p, "-c", finds, env={"PYTHONPATH": PATH}, status=None).returncode
    )
    return next(filter(has_it, present), None)


@unittest.skipUnless(PYTHON := python_with_torch(), "needs PyTorch")
class Benchmark(harness.TestCase):
    def lines(self, *arguments, **options):
        env = {"BUILD": harness.BUILD, "PYTHONPATH": PATH, **harness.QUICK_CC}
        command = PYTHON, *arguments, "--device", "cpu", "--threads", "1", "-j1"
        output = self.command(*command, env=env, **options).stdout
        return dict(line.split(None, 1) for line in output.splitlines())

    def test_rows_are_timed_swept_and_compared_with_earlier_times(self):
        self.write("before.json", json.dumps({"lens_512": 1e-9, "lens_512-odd": 1e9}))
        choices = "lens_512:eager=0/1 --sizes full awkward --against before.json --save now.json"
        lines = self.lines(BENCH / "run.py", *choices.split(), "--kernels")
        self.assertRegex(lines["lens_512"], r"^\d.* ms .* x copy .* SLOWER")
        self.assertRegex(lines["lens_512-odd"], r"\)  0.00 x before")
        self.assertIn("x default", lines["eager=1"])
        self.assertTrue(any(name.startswith("sk_k") for name in lines))
        saved = json.loads((self.folder / "now.json").read_text())
        self.assertEqual(list(saved), ["lens_512", "lens_512-odd"])

    def test_a_row_may_go_through_autograd(self):
        lines = self.lines(BENCH / "run.py", *"train_lens --sizes small".split())
        self.assertEqual(lines["train_lens-small"], "right  grid_sample right")

    def test_each_fault_is_reported_and_the_next_row_goes_on(self):
        self.write("maps.sk", (BENCH / "basics/maps.sk").read_text())
        script = self.write("faulty.py", FAULTY_WORKLOADS)
        lines = self.lines(script, "we_*,peer_*,sort", "--sizes", "small", status=1)
        self.assertIn("WRONG: 5 of 5 elements; [0] is 1, not 2", lines["we_are_wrong-small"])
        self.assertRegex(lines["peer_is_wrong-small"], "^right  peer WRONG")
        self.assertRegex(lines["peer_crashes-small"], "^right  peers FAILED: crashed")
        self.assertIn("skipped (no no_such_module)", lines["peer_is_missing-small"])
        self.assertEqual(lines["sort-small"], "right")
        self.assertIn("failed (3)", lines["wrong"])
