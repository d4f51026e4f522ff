"""The example programs check their own results; here they run small, on every back end."""

import harness
import numpy as np
from PIL import Image


class Programs(harness.TestCase):
    def run_everywhere(self, name, size):
        """Returns the picture that each back end drew, if the example draws one."""
        self.skc(
            "build", "-Werror", harness.EXAMPLES / f"{name}.sk", "-o", name, env=harness.QUICK_CC
        )
        pictures = []
        for backend in harness.backends():
            self.assertIn("checked", self.command(f"./{name}", size, backend=backend).stdout)
            pictures += [np.asarray(Image.open(path)) for path in self.folder.glob("*.pgm")]
        return pictures

    def draws_the_same_everywhere(self, name):
        pictures = self.run_everywhere(name, 67)
        self.assertEqual(pictures[0].shape, (67, 67))
        self.assertGreater(pictures[0].std(), 10)
        for picture in pictures[1:]:
            np.testing.assert_array_equal(picture, pictures[0])

    def test_smooth(self):
        self.draws_the_same_everywhere("smooth")

    def test_emboss(self):
        self.draws_the_same_everywhere("emboss")

    def test_unsharp(self):
        self.draws_the_same_everywhere("unsharp")

    def test_harris(self):
        self.draws_the_same_everywhere("harris")

    def test_diffusion(self):
        self.draws_the_same_everywhere("diffusion")

    def test_mandelbrot(self):
        self.draws_the_same_everywhere("mandelbrot")

    def test_products(self):
        self.run_everywhere("products", 45)

    def test_nbody(self):
        self.run_everywhere("nbody", 700)

    def test_sensors(self):
        self.run_everywhere("sensors", 1000)

    def test_pi(self):
        self.run_everywhere("pi", 500000)

    def test_conjugate_gradients(self):
        self.run_everywhere("conjugate_gradients", 40)

    def test_multigrid(self):
        self.run_everywhere("multigrid", 31)

    def test_local_laplacian(self):
        self.draws_the_same_everywhere("local_laplacian")

    def test_fit_lens(self):
        source = harness.EXAMPLES / "fit_lens.sk"
        self.skc("build", "-Werror", source, "-o", "fit", env=harness.QUICK_CC)
        self.assertIn("checked", self.command("./fit", 67, backend="cpu").stdout)
        self.assertEqual(Image.open(self.folder / "fit_lens.pgm").size, (134, 67))

    def test_sparse(self):
        self.run_everywhere("sparse", 1234)
