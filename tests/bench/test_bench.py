"""The benchmark runs, and a wrong result cannot pass it. No time is asserted."""

import sys

import harness

BENCH = harness.ROOT / "bench"
WRONG_REFERENCE = """
import dataclasses, sys
import problems, rows, run
rows.ROWS["laplace"] = dataclasses.replace(rows.ROWS["laplace"], problem=problems.binomial7)
sys.exit(run.main())
"""


class Benchmark(harness.TestCase):
    def rows(self, *arguments, **options):
        command = [sys.executable, *arguments, "--small", "--cflags=-O0", "--no-peers"]
        env = {"BUILD": harness.BUILD, "PYTHONPATH": BENCH}
        lines = self.command(*command, backend="cpu", env=env, **options).stdout.splitlines()
        return [line.split(" | ") for line in lines[2:] if line.startswith("|")]

    def test_rows_are_checked_and_timed(self):
        rows = self.rows(BENCH / "run.py", "lens", "runtime", "primitives")
        self.assertEqual(len(rows), 8)
        for row in rows:
            self.assertRegex(row[1], r"^-?\d")  # a sort's time is a difference

    def test_a_wrong_row_is_reported_and_the_next_goes_on(self):
        wrong, right = self.rows("-c", WRONG_REFERENCE, "laplace", "erode", status=1)
        self.assertIn("samples are wrong", wrong[1])
        self.assertNotIn("FAILED", right[1])
