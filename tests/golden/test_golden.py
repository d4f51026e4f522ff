"""skc's whole output for examples/lens.sk is what this folder shows. `make golden` refreshes it."""

import difflib
from pathlib import Path

import harness

SHOWN_LINES = 120


class Golden(harness.TestCase):
    def test_lens(self):
        self.skc("examples/lens.sk", "--out-dir", self.folder, cwd=harness.ROOT)
        self.skc("examples/lens.sk", "--emit=ir", "-o", self.folder / "lens.ir", cwd=harness.ROOT)
        for name in ("lens.ir", "lens.sk.h", "lens.ptx", "lens.cl"):
            golden = Path(__file__).with_name(name).read_text().splitlines(keepends=True)
            output = (self.folder / name).read_text().splitlines(keepends=True)
            diff = list(difflib.unified_diff(golden, output, f"golden/{name}", name))
            if diff:
                shown = "".join(diff[:SHOWN_LINES])
                self.fail(f"{shown}({len(diff)} lines in all) If this is meant, run `make golden`.")
