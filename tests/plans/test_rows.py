"""Reductions along rows and what consumes them are one launch, which suits the rows' length."""

import re
from pathlib import Path

import harness

SOURCE = Path(__file__).with_name("rows.sk")


class Rows(harness.TestCase):
    def test_each_spelling_is_one_launch(self):
        self.skc("build", SOURCE, env=harness.QUICK_CC)
        harness.build_fake_driver("cuda", self.folder / "libcuda.so.1")
        env = {"LD_LIBRARY_PATH": self.folder, "FAKE_IDLE": 1, "SK_PROFILE": 1}
        for backend, rows, length, variant in [
            ("cpu", 9, 1001, "buffered"),
            ("cuda", 9, 4096, "held"),
            ("cuda", 9, 4099, "odd_held"),
            ("cuda", 9, 9216, "held"),
            ("cuda", 9, 64, "short_held"),
            ("cuda", 9, 10, "odd_short_held"),
            ("cuda", 300, 9220, "streamed"),
            ("cuda", 300, 9219, "odd_streamed"),
            ("cuda", 1, 9220, None),
        ]:
            with self.subTest(backend, length=length):
                profile = self.command("./rows", rows, length, backend=backend, env=env).stderr
                launches = re.findall(r"^sk_k\w+", profile, re.M)
                found = [
                    re.search(r"(odd_)?((short_)?held|streamed)$|buffered$|$", n)[0]
                    for n in launches
                ]
                if variant:
                    self.assertEqual(found, [variant] * 4, profile)
                else:
                    self.assertEqual(set(found), {""}, profile)

    def test_a_plain_sum_keeps_its_order_but_is_done_once(self):
        source = self.folder / "shares.sk"
        source.write_text(
            "kernel void shares(float x[][], out float y<>) {\n"
            "    float total = 0;\n"
            "    for (int k = 0; k < extent(x).x; k++) total += x[instance().y][k];\n"
            "    y = x[instance().y][instance().x] / total;\n"
            "}\n"
        )
        said = self.skc(source, "--explain", "--emit=ir", "-o", "shares.ir").stdout
        self.assertIn("does not vary along x, so it runs once for all those elements\n", said)
        self.assertIn("2 launches", said)
