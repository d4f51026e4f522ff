"""Products on matrix units: their results, and which GPU gets which launch."""

import functools
import os
import re
import tempfile
from pathlib import Path

import harness
from harness.execution import QUICK_POCL

SOURCE = Path(__file__).with_name("products.sk")
WORK = tempfile.TemporaryDirectory(prefix="sk-matrices-")
NAMES = re.findall(r"^PRODUCT\((\w+),", SOURCE.read_text(), re.M)
# The sizes and layouts that reach each variant: m, k, n and a Layout of cases.h.
CASES = {
    "matrix": ["144,144,80,0", "272,1040,144,1"],
    "small_matrix": ["48,144,48,1", "32,128,80,0"],
    "odd_matrix": ["67,131,129,2"],
    "odd_small_matrix": ["33,133,35,2", "35,129,65,0"],
}
# PoCL takes seconds for each, so it gets one of each mechanism.
FOR_OPENCL = [
    ("halves", "small_matrix"),
    ("bfloats", "small_matrix"),
    ("doubles", "odd_small_matrix"),
    ("mixed_bytes", "small_matrix"),
    ("floats", "small_matrix"),
    ("filtered", "odd_small_matrix"),
]


@functools.cache
def program(*options):
    path = Path(tempfile.mkdtemp(dir=WORK.name), "products")
    schedule = "--schedule=matrix=1,eager=1,split=0"
    harness.run(harness.SKC, "build", SOURCE, schedule, *options, "-o", path, env=harness.QUICK_CC)
    return path


class MatrixUnits(harness.TestCase):
    def variants(self, built, name, cases, backend, status=0, **env):
        """Runs the cases, which check their own results."""
        words = [f"{name},{case}" for case in cases]
        env |= {"SK_PROFILE": 1}
        profile = self.command(built, *words, backend=backend, env=env, status=status).stderr
        return re.findall(rf"^sk_k\d*_{name}_(\w+)", profile, re.M)

    def check_all(self, built, backend, names, **env):
        for name in names:
            for variant, cases in CASES.items():
                with self.subTest(name, variant=variant):
                    ran = self.variants(built, name, cases, backend, **env)
                    is_wide = not variant.startswith("odd_")
                    odd = "odd_" if name == "filtered" and is_wide else ""
                    self.assertEqual(ran, [odd + variant])

    @harness.needs_backend("opencl")
    def test_results_on_opencl(self):
        if os.environ.get("SK_TEST_OPTIMISED"):
            self.check_all(program("-DALL"), "opencl", [*NAMES, "filtered"], **QUICK_POCL)
            return
        for name, variant in FOR_OPENCL:
            with self.subTest(name):
                ran = self.variants(program(), name, CASES[variant], "opencl", **QUICK_POCL)
                self.assertEqual(ran, [variant])

    @harness.needs_backend("cuda")
    def test_results_on_cuda(self):
        """Some GPUs have no unit for a type, and then the ordinary tiles are checked."""
        cases = [case for own in CASES.values() for case in own]
        for name in [*NAMES, "filtered"]:
            with self.subTest(name):
                ran = self.variants(program("-DALL"), name, cases, "cuda")
                if re.search("halves|bytes", name) or any("matrix" in variant for variant in ran):
                    self.assertEqual([v for v in ran if "matrix" not in v], [])
                    self.assertGreater(len(ran), 1)

    @harness.needs_backend("cuda")
    def test_results_of_the_oldest_units_on_cuda(self):
        names = [name for name in NAMES if re.search("halves|bytes", name)]
        self.check_all(program("-DALL", "--schedule=matrix_arch=75"), "cuda", names)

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
                cases = CASES["matrix"][:1]  # nothing runs, so its check fails
                ran = self.variants(program(), name, cases, "cuda", 1, FAKE_SM=architecture, **idle)
                ptx = self.folder / "last.ptx"
                self.assertIn(f"_{name}_{ran[0]}(", ptx.read_text())
                found = set(re.findall(r"mma\.sync\.aligned\.(\S+)", ptx.read_text()))
                self.assertEqual(found, {instruction} - {None})
                self.command("ptxas", "-O0", f"-arch=sm_{architecture}", ptx, "-o", "cubin")
