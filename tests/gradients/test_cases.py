"""The routines in cases/, against finite differences."""

from pathlib import Path

import differences
import harness

CASES = Path(__file__).parent / "cases"


class Cases(harness.TestCase):
    def check(self, name, exact=True):
        source = (CASES / f"{name}.sk").read_text()
        faults = differences.find_faults(source, self.folder, {"-O0": ["cpu"]}, exact)
        self.assertEqual(faults, [])

    def test_arithmetic(self):
        self.check("arithmetic")

    def test_gathers(self):
        self.check("gathers")

    def test_lookups(self):
        self.check("lookups", exact=False)

    def test_loops(self):
        self.check("loops")

    def test_pipelines(self):
        self.check("pipelines")
