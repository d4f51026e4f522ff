"""However a program is spelt, the fast variant is the one that runs, and it has the bits of -O0."""

import functools
import re
import tempfile
from pathlib import Path

import harness
from harness.execution import QUICK_POCL

HERE = Path(__file__).parent
WORK = tempfile.TemporaryDirectory(prefix="sk-plans-")
ALIGNED, AWKWARD = (128, 64), (131, 43)
NESTS = {
    "planar_layer": "odd_large",
    "tested_layer": "large",
    "batch_last": "large",
    "chunks": "large",
    "nearest_two": "search",
    "along_rows": "long_rows",
    "into_a_column": "general long_rows",
    "down_columns": "columns",
    "scattered": "transposing",
    "outer_axes": "transposing",
    "to_planes": "slim_transposing",
    "from_planes": "slim_transposing",
}
# PoCL takes seconds for each, so it gets one of each mechanism.
FOR_OPENCL = {
    "products": ["upper_triangle", "partial_sums", "three_totals"],
    "filters": ["clipped", "flat_domain", "many_taps"],
    "nests": ["tested_layer", "nearest_two", "along_rows", "down_columns", "to_planes"],
}


@functools.cache
def program(name, option="--schedule=eager=1"):
    path = Path(WORK.name, name + option[-2:])
    quick = {"CC": harness.ROOT / "scripts/quick-cc"}
    harness.run(harness.SKC, "build", HERE / f"{name}.sk", option, "-o", path, env=quick)
    return path


@functools.cache
def idle_cuda():
    """A driver that takes every launch and runs none."""
    harness.build_fake_driver("cuda", Path(WORK.name, "libcuda.so.1"))
    return {"LD_LIBRARY_PATH": WORK.name, "FAKE_IDLE": 1}


def kernels_of(name):
    return re.findall(r"RUN\((\w+),", (HERE / f"{name}.sk").read_text())


class Plans(harness.TestCase):
    def variants(self, name, sizes, backend, **env):
        """The variant that each kernel ran as."""
        env |= {"SK_PROFILE": 1}
        profile = self.command(program(name), *sizes, backend=backend, env=env).stderr
        launch = r"^sk_k\d*_{}_(?:loop\d+_)?(\w+)"
        found = {k: re.findall(launch.format(k), profile, re.M) for k in kernels_of(name)}
        return {kernel: " ".join(sorted(variants)) for kernel, variants in found.items()}

    def assert_all_run_as(self, name, pattern, variants):
        if name == "products":  # its norms are found once, by a reduction
            variants["normalised_first"] = re.sub(
                "^(odd_)?rows | (odd_)?rows$", "", variants["normalised_first"]
            )
        slow = {kernel: own for kernel, own in variants.items() if not re.fullmatch(pattern, own)}
        self.assertEqual(slow, {}, name)

    def test_products_are_tiled_on_a_gpu(self):
        for sizes, pattern in ((ALIGNED, "(odd_)?large"), (AWKWARD, "medium|tall|flat|small")):
            variants = self.variants("products", sizes, "cuda", **idle_cuda())
            self.assert_all_run_as("products", pattern, variants)

    def test_products_are_tiled_on_the_cpu(self):
        for sizes in (ALIGNED, AWKWARD):
            self.assert_all_run_as("products", "product", self.variants("products", sizes, "cpu"))

    def test_filters_get_patches(self):
        for sizes, pattern in ((ALIGNED, "wide"), (AWKWARD, "narrow|windows")):
            variants = self.variants("filters", sizes, "cuda", **idle_cuda())
            self.assert_all_run_as("filters", pattern, variants)

    def test_nests_get_their_tiles(self):
        self.assertEqual(self.variants("nests", ALIGNED, "cuda", **idle_cuda()), NESTS)

    def assert_same_bits(self, backend, all_sizes, chosen=None):
        for name in FOR_OPENCL:
            for sizes in all_sizes:
                words = [*sizes, *(chosen[name] if chosen else [])]
                with self.subTest(name, sizes=sizes):
                    plain = self.command(program(name, "-O0"), *words, backend="cpu").stdout
                    fast = self.command(
                        program(name), *words, backend=backend, env=QUICK_POCL
                    ).stdout
                    self.assertEqual(fast.splitlines(), plain.splitlines())

    def test_bits_on_the_cpu(self):
        self.assert_same_bits("cpu", [AWKWARD, (64, 32), (9, 8)])

    @harness.needs_backend("opencl")
    def test_bits_on_opencl(self):
        self.assert_same_bits("opencl", [(68, 44)], FOR_OPENCL)

    @harness.needs_backend("cuda")
    def test_bits_on_cuda(self):
        self.assert_same_bits("cuda", [ALIGNED, AWKWARD, (68, 44), (260, 132), (255, 131), (9, 8)])
