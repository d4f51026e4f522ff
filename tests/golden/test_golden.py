"""skc's whole output for examples/lens.sk is what this folder shows. `make golden` refreshes it."""

from pathlib import Path

import harness


class Golden(harness.TestCase):
    def test_lens(self):
        self.skc("examples/lens.sk", "--out-dir", self.folder, cwd=harness.ROOT)
        self.skc("examples/lens.sk", "--emit=ir", "-o", self.folder / "lens.ir", cwd=harness.ROOT)
        for name in ("lens.ir", "lens.sk.h", "lens.ptx", "lens.cl"):
            golden = Path(__file__).with_name(name).read_text()
            same = (self.folder / name).read_text() == golden
            self.assertTrue(same, f"{name} changed: run `make golden` and read the difference")
