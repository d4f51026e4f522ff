"""A `fast for` has the tiles of the plain loop, and a long one with few elements is split."""

import re
from pathlib import Path

import harness

SOURCE = Path(__file__).with_name("sums.sk")


class FastLoops(harness.TestCase):
    def ptx(self, *options):
        return self.skc(SOURCE, "--emit=ptx", *options).stdout

    def test_unsplit_it_is_the_plain_loop(self):
        plain = self.ptx("-DORDER=", "--schedule=matrix=0")
        self.assertIn("gram_large", plain)
        self.assertEqual(self.ptx("-DORDER=fast", "--schedule=split=0,matrix=0"), plain)

    def test_fast_math_makes_a_plain_loop_one(self):
        self.assertEqual(self.ptx("-DORDER=", "--fast-math"), self.ptx("-DORDER=fast"))

    def test_the_shapes_decide(self):
        self.skc("build", SOURCE, "-DORDER=fast", env=harness.QUICK_CC)
        harness.build_fake_driver("cuda", self.folder / "libcuda.so.1")
        env = {"LD_LIBRARY_PATH": self.folder, "FAKE_IDLE": 1, "SK_PROFILE": 1}
        for backend, kernel, sizes, wanted, is_split in [
            ("cuda", "gram", (128, 16384), "part_small_matrix", True),
            ("cuda", "gram", (131, 16381), "part_odd_small_matrix", True),
            ("cuda", "gram", (128, 512), "small", False),
            ("cuda", "gram", (2048, 2048), "matrix", False),
            ("cpu", "gram", (32, 9001), "part_product", True),
            ("cpu", "gram", (32, 512), "product", False),
            ("cpu", "dot_product", (1, 100000), "sum_", True),
        ]:
            with self.subTest(backend, kernel=kernel, sizes=sizes):
                profile = self.command("./sums", *sizes, kernel, backend=backend, env=env).stderr
                self.assertRegex(profile, rf"sk_k\d*_{kernel}_{wanted}")
                self.assertEqual(bool(re.search(f"{kernel}_sum_", profile)), is_split)

        def hashes(threads):
            return self.command("./sums", 32, 9001, backend="cpu", env={"SK_THREADS": threads})

        self.assertEqual(hashes(1).stdout, hashes(5).stdout)
