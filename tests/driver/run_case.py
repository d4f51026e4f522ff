"""Calls entries through `skc run`, on the CPU and with the quickest build."""

import os
import subprocess

import harness
import numpy as np

QUICK = {"CC": str(harness.ROOT / "scripts/quick-cc")}


class RunCase(harness.TestCase):
    def call(self, source, *words, env=None, **options):
        env = env or {}
        self.write("k.sk", source)
        return self.skc("run", "-O0", "k.sk", *words, backend="cpu", env=QUICK | env, **options)

    def start(self, source, *words, **options):
        """The same, as a process to talk to."""
        self.write("k.sk", source)
        env = os.environ | QUICK | {"SK_BACKEND": "cpu", "TERM": "xterm"}
        command = [harness.SKC, "run", "-O0", "k.sk", *words]
        process = subprocess.Popen(command, cwd=self.folder, env=env, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def files(self):
        paths = [path for path in self.folder.rglob("*") if not path.is_dir()]
        return sorted(str(path.relative_to(self.folder)) for path in paths)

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
