"""Correcting the distorted chart gives back the straight one, with the same pixels everywhere."""

import harness
import numpy as np
from PIL import Image


class Demo(harness.TestCase):
    def pixels(self, name):
        return np.asarray(Image.open(self.folder / name)).astype(int)

    def test_correction_restores_the_chart(self):
        chart, lens = harness.EXAMPLES / "chart.sk", harness.EXAMPLES / "lens.sk"
        for name, k in (("straight.png", "k=0,0"), ("bent.png", "k=-0.2,0.05")):
            self.skc("run", chart, k, f"dst={name}", "--shape", "360,480", backend="cpu")
        for backend in harness.backends():
            arguments = ["undistort", "src=bent.png", "k=-0.2,0.05", f"dst={backend}.png"]
            self.skc("run", lens, *arguments, backend=backend)
            np.testing.assert_array_equal(self.pixels(f"{backend}.png"), self.pixels("cpu.png"))
        straight = self.pixels("straight.png")
        self.assertGreater(abs(self.pixels("bent.png") - straight).mean(), 20)
        self.assertLess(abs(self.pixels("cpu.png") - straight).mean(), 4)
