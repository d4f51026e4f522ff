"""Calls entries through `skc run`, on the CPU and with the quickest build."""

import harness
import numpy as np


class RunCase(harness.TestCase):
    def call(self, source, *words, **options):
        self.write("k.sk", source)
        return self.skc("run", "-g", "-O0", "k.sk", *words, backend="cpu", **options)

    def copy(self, element, *files, target="npy", prelude="", **options):
        """Passes each file through a stream of `element`, to 0.npy, 1.npy and so on."""
        numbers = range(len(files))
        parameters = ", ".join(f"out {element} s{i}[][][][]" for i in numbers)
        words = [f"s{i}={files[i]}:{i}.{target}" for i in numbers]
        return self.call(f"{prelude}\npipeline void keep({parameters}) {{}}", *words, **options)

    def save(self, name, array):
        np.save(self.folder / name, array)
        return name

    def load(self, name):
        return np.load(self.folder / f"{name}.npy")

    def assert_same(self, found, expected):
        self.assertEqual((found.dtype, found.shape), (expected.dtype, expected.shape))
        np.testing.assert_array_equal(found, expected)
