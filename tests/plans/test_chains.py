"""Random chains of stencils give the bits of -O0. SK_TEST_SEEDS=FIRST:END tries more of them."""

import os
import re

import harness
from chain_programs import make_program

BATCH = 6


class RandomChains(harness.TestCase):
    def build(self, *options):
        headers = f"-I{harness.ROOT / 'tests/execution'}"
        self.skc("build", headers, *options, "chains.sk", env=harness.QUICK_CC)

    def test_bands_and_marches_change_no_bit(self):
        first, end = map(int, os.environ.get("SK_TEST_SEEDS", f"0:{BATCH}").split(":"))
        variants = set()
        for start in range(first, end, BATCH):
            with self.subTest(start=start):
                self.write("chains.sk", make_program(range(start, start + BATCH)))
                self.build("-O0")
                expected = self.command("./chains", backend="cpu").stdout.splitlines()
                self.assertEqual(len(expected), 4 * BATCH)
                bands = 2 + start // BATCH % 7
                self.build(f"--schedule=eager=1,bands={bands},marched_width=128,marched_height=8")
                env = {"SK_PROFILE": 1, "SK_EXACT_MEMORY": 1, **harness.simulated_unless_present()}
                for backend in ["cpu", "cuda"]:
                    ran = self.command("./chains", backend=backend, env=env)
                    self.assertEqual(ran.stdout.splitlines(), expected, backend)
                    variants.update(re.findall(r"^sk_k\w+_([a-z]+) +([a-z]+)", ran.stderr, re.M))
        self.assertLessEqual({("banded", "cpu"), ("marched", "cpu"), ("marched", "cuda")}, variants)
