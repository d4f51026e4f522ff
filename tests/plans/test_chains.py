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

    def test_a_wide_window_is_scanned_in_bands_of_one_size(self):
        self.write(
            "box.sk",
            """#include <stdlib.h>
static kernel void box(int g[][] : clamp, int r, out int sum<>) {
    sum = 0;
    for (int j = -r; j <= r; j++)
        for (int i = -r; i <= r; i++) sum += g[instance().y + j][instance().x + i];
}
pipeline void blur(int a<>, int r, out int b<>) {
    int t<shapeof(a)>;
    t = a + 1;
    box(t.domain(int2(1, 0), extent(t).xy), r, b);
}
int main(int count, char **words) {
    int h = atoi(words[1]), a<h, 1025>, b<h, 1024>, corner;
    blur(a, 8, b);
    streamWrite(b.domain(int2(0, h - 1), int2(1, h)), &corner);
    return corner != 17 * 17;
}""",
        )
        self.skc("build", "box.sk", env=harness.QUICK_CC)
        for rows, bands in [(512, 1), (2048, 4), (4096, 8)]:
            ran = self.command("./box", rows, backend="cpu", env={"SK_PROFILE": 1, "SK_THREADS": 1})
            scans = re.findall(r"_prefixes_scan\w* +\S+ +(\d+)", ran.stderr)
            self.assertEqual(scans, [str(bands)])
