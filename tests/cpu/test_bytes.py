"""Random kernels on bytes give the bits of -O0. SK_TEST_SEEDS=FIRST:END tries more of them."""

import os
import unittest

import harness
from byte_programs import make_program

BATCH = 12


class RandomKernels(harness.TestCase):
    def digests(self, *options):
        headers = f"-I{harness.ROOT / 'tests/execution/cpu'}"
        self.skc("build", headers, *options, "bytes.sk", "-o", "bytes", env=harness.QUICK_CC)
        return self.command("./bytes", backend="cpu").stdout.splitlines()

    def test_each_gives_the_bits_of_the_plain_translation(self):
        first, end = map(int, os.environ.get("SK_TEST_SEEDS", f"0:{BATCH}").split(":"))
        for start in range(first, end, BATCH):
            with self.subTest(start=start):
                self.write("bytes.sk", make_program(range(start, start + BATCH)))
                expected = self.digests("-O0")
                self.assertEqual(len(expected), BATCH)
                self.assertEqual(self.digests("--schedule=cpu_cached_bytes=20000"), expected)


if __name__ == "__main__":
    unittest.main()
