"""The introductory examples print and draw what they say they do, on every back end."""

import harness
import numpy as np
from PIL import Image


class FirstPrograms(harness.TestCase):
    def outputs(self, name):
        self.skc("build", harness.EXAMPLES / name, "-o", "program")
        return [self.command("./program", backend=each).stdout for each in harness.backends()]

    def test_hello(self):
        for output in self.outputs("hello.sk"):
            self.assertEqual(output, "".join(f"Hello from element {i} of 4\n" for i in range(4)))

    def test_sum(self):
        rows = np.arange(1, 3001).reshape(3, 1000).sum(axis=1)
        wanted = [f"row {i}: {total}" for i, total in enumerate(rows)]
        for output in self.outputs("sum.sk"):
            self.assertEqual(output.splitlines(), [*wanted, f"1 + 2 + ... + 3000 = {rows.sum()}"])

    def test_lens_program_straightens_the_chessboard(self):
        y, x = np.mgrid[:24, :48]
        board = (x // 6 + y // 6) % 2 == 1
        for output in self.outputs("lens_program.sk"):
            picture = np.array([list(line) for line in output.splitlines()]) == "#"
            self.assertGreater((picture[:, :48] != board).mean(), 0.1)
            self.assertLess((picture[:, 49:] != board).mean(), 0.03)

    def test_rotate_channels(self):
        pixels = np.random.default_rng(1).integers(0, 256, (5, 7, 4), np.uint8)
        Image.fromarray(pixels).save(self.folder / "in.png")
        source = harness.EXAMPLES / "rotate_channels.sk"
        for backend in harness.backends():
            self.skc("run", source, "src=in.png", "dst=out.png", backend=backend)
            rotated = np.asarray(Image.open(self.folder / "out.png"))
            np.testing.assert_array_equal(rotated, pixels[..., [2, 0, 1, 3]])
