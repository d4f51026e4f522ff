"""Products on matrix units: their results, and which GPU gets which launch."""

import functools
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

SOURCE = Path(__file__).with_name("products.sk")
WORK = tempfile.TemporaryDirectory(prefix="sk-matrices-")
NAMES = [*re.findall(r"^PRODUCT\((\w+),", SOURCE.read_text(), re.M), "filtered", "padded"]
EAGER = "--schedule=eager=1,split=0"
# The sizes and layouts that reach each variant: m, k, n and a Layout of cases.h.
CASES = {
    "huge_matrix": ["144,288,144,1"],
    "matrix": ["80,144,112,0"],
    "small_matrix": ["48,144,48,1", "32,384,32,0"],
    "odd_matrix": ["67,131,129,2"],
    "odd_small_matrix": ["33,133,35,2"],
}
# The simulated GPU is too slow for these.
LONG_CASES = ["272,1056,272,1", "35,1029,65,0,+"]


@functools.cache
def program(*options):
    path = Path(tempfile.mkdtemp(dir=WORK.name), "products")
    options += ("--schedule=group_units=0",)
    harness.run(harness.SKC, "build", SOURCE, *options, "-o", path, env=harness.QUICK_CC)
    return path


def side_by_side(function, items):
    """Much of a run's time on a GPU is the driver's compiler's, on one core."""
    with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(function, items))


class MatrixUnits(harness.TestCase):
    def variants(self, built, name, cases, status=0, **env):
        """Runs the cases, which check their own results."""
        words = [f"{name},{case}" for case in cases]
        env = harness.simulated_unless_present() | {"SK_BACKEND": "cuda", "SK_PROFILE": 1} | env
        wrapper = [] if "FAKE_IDLE" in env else harness.gpu_sanitizer()
        profile = harness.run(*wrapper, built, *words, env=env, status=status).stderr
        return re.findall(rf"^sk_k\d*_{name}_(\w+)", profile, re.M)

    def check_all(self, built, names, copied=()):
        is_simulated = "cuda" not in harness.backends()

        def wanted(name):
            own = [v for v in CASES if v != "huge_matrix" or name in copied]
            return [v for v in own if name != "filtered" or v.startswith("odd_")]

        def run(name):
            cases = [case for variant in wanted(name) for case in CASES[variant]]
            return self.variants(built, name, cases if is_simulated else cases + LONG_CASES)

        for name, ran in zip(names, side_by_side(run, names)):
            # A smaller GPU lacks some of these, and then its own choices have been checked.
            if is_simulated:
                self.assertCountEqual(ran, wanted(name), name)
            elif re.search("halves|bytes", name):
                self.assertEqual([v for v in ran if "matrix" not in v], [], name)

    def test_results(self):
        copied = "halves", "bfloats", "signed_bytes", "padded"
        self.check_all(program(EAGER, "-DALL"), NAMES, copied)

    def test_results_of_a_loop_that_is_unrolled_by_hand(self):
        ran = self.variants(program(EAGER, "-DALL"), "unrolled", ["80,144,112,0", "33,133,35,2"])
        self.assertEqual([v for v in ran if "matrix" not in v], [])

    def test_results_of_the_oldest_units(self):
        self.check_all(program(EAGER, "--schedule=matrix_arch=75"), ["halves", "mixed_bytes"])

    def test_errors_of_floats_that_lean_one_way(self):
        self.variants(program(EAGER, "-DALL"), "floats", ["32,128,32,0,+", "32,1024,32,0,+"])

    def test_the_shapes_decide(self):
        harness.build_fake_driver("cuda", self.folder / "libcuda.so.1")
        idle = {"LD_LIBRARY_PATH": self.folder, "FAKE_IDLE": 1}
        for name, sizes, wanted in [
            ("halves", "1280,512,2560", "huge_matrix"),
            ("halves", "1280,64,1280", "matrix"),
            ("halves", "256,256,256", "small_matrix"),
            ("halves", "1024,16,1024", "slim"),
            ("halves", "32,256,8192", "flat"),
            ("floats", "1280,128,1280", "matrix"),
            ("floats", "1280,128,1408", "small_matrix"),
            ("floats", "128,512,128", "small"),
        ]:
            with self.subTest(name, sizes=sizes):
                ran = self.variants(program(), name, [f"{sizes},0"], 1, **idle)
                self.assertEqual(ran, [wanted])

    @harness.needs("ptxas")
    def test_each_gpu_gets_the_newest_launch_that_it_can_load(self):
        harness.build_fake_driver("cuda", self.folder / "libcuda.so.1")
        idle = {"LD_LIBRARY_PATH": self.folder, "FAKE_IDLE": 1, "FAKE_PTX_FOLDER": self.folder}
        for name, architecture, instruction in [
            ("halves", 75, "m16n8k8.row.col.f32.f16.f16.f32"),
            ("halves", 80, "m16n8k16.row.col.f32.f16.f16.f32"),
            ("bfloats", 75, None),
            ("bfloats", 90, "m16n8k16.row.col.f32.bf16.bf16.f32"),
            ("mixed_bytes", 75, "m8n8k16.row.col.s32.s8.u8.s32"),
            ("mixed_bytes", 86, "m16n8k32.row.col.s32.s8.u8.s32"),
            ("floats", 80, "m16n8k8.row.col.f32.tf32.tf32.f32"),
            ("doubles", 89, None),
            ("doubles", 90, "m16n8k8.row.col.f64.f64.f64.f64"),
        ]:
            with self.subTest(name, architecture=architecture):
                built = program(EAGER, "-DALL")  # nothing runs, so its check fails
                ran = self.variants(built, name, CASES["matrix"], 1, FAKE_SM=architecture, **idle)
                ptx = self.folder / "last.ptx"
                self.assertIn(f"_{name}_{ran[0]}(", ptx.read_text())
                found = set(re.findall(r"mma\.sync\.aligned\.(\S+)", ptx.read_text()))
                self.assertEqual(found, {instruction} - {None})
                self.command("ptxas", "-O0", f"-arch=sm_{architecture}", ptx, "-o", "cubin")
