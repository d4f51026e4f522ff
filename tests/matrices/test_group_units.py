"""Products on the units that four warps share, which only sm_90 and the simulated GPU have."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

HERE = Path(__file__).parent
EAGER = "--schedule=eager=1,split=0,warp_units=0"
# Each is m, k, n and a Layout of cases.h. The first can be read where it lies, and has several tiles.
CASES = ["144,208,272,0", "67,131,129,2"]
PACKS_WHEN_ALIGNED = {"halves": False, "bfloats": False, "mixed_bytes": True, "floats": True}


class GroupUnits(harness.TestCase):
    def launches(self, program, *arguments):
        env = harness.simulated_unless_present() | {"SK_BACKEND": "cuda", "SK_PROFILE": 1}
        ran = harness.run(*harness.gpu_sanitizer(), program, *arguments, env=env)
        names = re.findall(r"^sk_k\d*_(\w+)", ran.stderr, re.M)
        if "cuda" in harness.backends() and not any("group_matrix" in name for name in names):
            self.skipTest("needs a GPU of sm_90")
        return names, ran.stdout

    def build(self, source):
        self.skc("build", HERE / source, EAGER, "-DALL", "-o", "program", env=harness.QUICK_CC)
        return self.folder / "program"

    def test_products_check_their_own_results(self):
        program = self.build("products.sk")
        names = *PACKS_WHEN_ALIGNED, "filtered", "unrolled"
        runs = [(name, case) for name in names for case in CASES]
        with ThreadPoolExecutor() as pool:
            found = dict(
                zip(runs, pool.map(lambda r: self.launches(program, ",".join(r))[0], runs))
            )
        for name, packs in PACKS_WHEN_ALIGNED.items():
            aligned, odd = (found[name, case] for case in CASES)
            self.assertIn(f"{name}_group_matrix", aligned)
            self.assertEqual(f"{name}_packed_columns" in aligned, packs)
            self.assertIn(f"{name}_odd_group_matrix", odd)
        self.assertIn("filtered_odd_group_matrix", found["filtered", CASES[0]])
        self.assertIn("unrolled_odd_group_matrix", found["unrolled", CASES[1]])

    def test_layers_have_the_bits_of_the_cpu(self):
        program = self.build("layers.sk")
        names, hashes = self.launches(program)
        self.assertEqual(hashes, self.command(program, backend="cpu").stdout)
        self.assertEqual([name for name in names if not re.search("group|packed", name)], [])
        self.assertLessEqual({"planar_group_matrix", "interleaved_group_matrix"}, set(names))

    @harness.needs("ptxas")
    def test_the_ptx_for_sm_90_shows_them(self):
        for architecture, shows in (("sm_90", True), ("sm_89", False)):
            options = "--emit=ptx", f"--arch={architecture}", EAGER
            self.skc(HERE / "products.sk", *options, "-o", f"{architecture}.ptx")
            self.assertEqual("wgmma" in (self.folder / f"{architecture}.ptx").read_text(), shows)
        entries = "sk_k_mixed_bytes_group_matrix,sk_k_floats_group_matrix"
        self.command("ptxas", "-O0", "-arch=sm_90a", "-e", entries, "sm_90.ptx", "-o", "cubin")
