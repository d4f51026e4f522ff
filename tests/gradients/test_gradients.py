"""Gradients against finite differences, and their bits from one build and back end to another."""

import os
import re
from pathlib import Path
from unittest import mock

import differences
import harness
import numpy as np
import programs

CASES = Path(__file__).parent / "cases"
PLAIN = {"-O0": ["cpu"]}
EVERYWHERE = PLAIN | {"--schedule=eager=1": harness.backends()}

# Optimising every case adds minutes of compiling, so SK_TEST_OPTIMISED=1 asks for that.
BUILDS = EVERYWHERE if os.environ.get("SK_TEST_OPTIMISED") == "1" else PLAIN

# A stencil, its border, the sum for its weights, and a constant's.
FILTER = """
// GRADIENT src w k: src=19x37 w=3
kernel void filter(double src[][] : mirror, double w[], double k, out double dst<shapeof(src)>) {
    int2 p = instance().xy;
    dst = k * src[p.y - 1][p.x];
    for (int i = 0; i < 3; i++) dst += w[i] * src[p.y][p.x + i - 1];
}
"""

# The weights' totals: in strips with some rows left over, in several planes, and too low for strips.
WINDOW = """
// GRADIENT w: src=43x37 w=2x3 dst=43x37 | src=16x5 w=2x3 dst=2x16x5 | src=3x9 w=2x3 dst=3x9
kernel void window(double src[][] : clamp, double w[][], out double dst<>) {
    int2 p = instance().xy;
    dst = 0;
    for (int j = 0; j < 2; j++)
        for (int i = 0; i < 3; i++) dst += w[j][i] * src[p.y + j - 1][p.x + i - 1];
}
"""

# Blocks of turns that overlap, that fit exactly, and a window too small for one.
ANY_WINDOW = """
// GRADIENT w: src=35x9 w=4x7 | src=16x5 w=3x3 | src=17x5 w=2x5
kernel void plane(double src[][] : zero, double w[][], out double dst<shapeof(src)>) {
    int2 p = instance().xy;
    for (int j = 0; j < extent(w).y; j++)
        for (int i = 0; i < extent(w).x; i++) dst += w[j][i] * src[p.y + j - 1][p.x + i - 2];
}
// GRADIENT src w: src=18x9 w=19 | src=18x9 w=4
kernel void line(double2 src[][], double2 w[], out double2 dst<shapeof(src)>) {
    for (int i = 0; i < extent(w).x; i++) dst += w[i] * src[instance().y - i][instance().x];
}
"""

# Sums long enough to be cut, with turns left over; in the first, two axes of `w` become one.
LAYERS = """
// GRADIENT w: src=3x2x37x19 w=3x2x2x3 dst=3x3x37x19 | src=1x2x4x5 w=2x2x3x4 dst=1x2x4x5
kernel void layer(double src[][][][] : zero, double w[][][][], out double dst<>) {
    int4 p = instance();
    for (int c = 0; c < extent(src).z; c++)
        for (int j = 0; j < extent(w).y; j++)
            for (int i = 0; i < 3; i++) dst += w[p.z][c][j][i] * src[p.w][c][p.y + j][p.x + i - 1];
}
// GRADIENT w: x=2053x3 w=3x2 y=2053x2
kernel void linear(double x[][], double w[][], out double y<extent(x).y, extent(w).x>) {
    for (int k = 0; k < extent(x).x; k++) y += x[instance().y][k] * w[k][instance().x];
}
"""


class Gradients(harness.TestCase):
    def check(self, source, builds=BUILDS, exact=True):
        self.assertEqual(differences.find_faults(source, self.folder, builds, exact), [])

    def kernels_run_on_a_gpu(self, source):
        simulated = {name: str(value) for name, value in harness.simulated_unless_present().items()}
        with mock.patch.dict(os.environ, simulated):
            self.check(source, PLAIN | {"--schedule=eager=1": ["cuda"]})
            return self.command("./test", "outputs", backend="cuda", env={"SK_PROFILE": 1}).stderr

    def test_written_cases(self):
        for path in sorted(CASES.glob("*.sk")):
            with self.subTest(path.name):
                self.check(path.read_text(), exact=path.stem != "lookups")

    def test_generated_programs(self):
        self.check(programs.make_source(range(3), is_affine=True))
        self.check(programs.make_source(range(3, 5), is_affine=False), exact=False)

    def test_the_bits_are_the_same_everywhere(self):
        self.check(FILTER, EVERYWHERE)

    def test_the_weights_of_a_window_are_totalled_in_strips(self):
        self.check(WINDOW, EVERYWHERE)
        self.assertIn("d_window_strips_gather", self.skc("test.sk", "--emit=ptx").stdout)

    def test_a_chain_of_reversed_stencils_marches(self):
        source = """
static kernel void edges(double g[][] : clamp, double h[][] : mirror, out double y<>) {
    int2 p = instance().xy;
    y = sin(g[p - 1] - h[p + 1] + g[p.y + 1][p.x - 1] - h[p.y - 1][p.x + 1]);
}
// GRADIENT x: x=20x260 | x=2x3
pipeline void twice(double x<>, out double y<>) {
    double t<shapeof(x)>;
    edges(x, x, t);
    edges(t, t, y);
}"""
        self.assertRegex(self.kernels_run_on_a_gpu(source), r"_marched")

    def test_a_window_of_any_size_is_totalled_in_blocks(self):
        ran = self.kernels_run_on_a_gpu(ANY_WINDOW)
        for name in ("plane", "line"):
            self.assertIn(f"d_{name}_strips_", ran)

    def test_long_sums_for_few_weights_are_cut_into_parts(self):
        ran = self.kernels_run_on_a_gpu(LAYERS)
        for name in ("layer", "linear"):
            self.assertIn(f"d_{name}_part_", ran)

    def test_only_the_gradient_of_a_fast_loop_gets_matrix_units(self):
        for loop in ("for", "fast for"):
            source = f"""
kernel void f(float a[][], float b[][], out float c<>) {{
    {loop} (int k = 0; k < extent(a).x; k++) c += a[instance().y][k] * b[k][instance().x];
}}
using g = gradient(f, a);"""
            ptx = self.skc(self.write("f.sk", source), "--emit=ptx", "--arch=sm_80").stdout
            self.assertEqual(bool(re.search(r"sk_k\d*_d_f_matrix", ptx)), loop == "fast for")

    def test_a_loop_that_elements_leave_at_different_turns_needs_no_atomics(self):
        source = """// GRADIENT g: a=3x9 g=14 y=3x9
kernel void leave(double a<>, double g[], out double y<>) {
    y = a;
    for (int i = 0; i < 5 && y < 0.8; i++) y = y * g[instance().x + i] + 0.3;
}"""
        self.check(source, PLAIN)
        ir = self.skc("test.sk", "--emit=ir", "-O0").stdout
        atomics = [line for line in ir.splitlines() if "atomic_add" in line]
        # Those that remain are guarded, for loops that would store too much.
        self.assertEqual([line for line in atomics if " if " not in line], [])

    def test_helpers_that_stay_functions(self):
        source = (CASES / "loops.sk").read_text()
        source = source[source.index("kernel double2 twist") : source.index("// Every element")]
        self.check(source, {"-O0 --schedule=inline=0": ["cpu"]})

    def test_large_arrays_fit_every_device(self):
        source = """// GRADIENT x: x=2 n=5
kernel void table(double x<>, int n, out double y<>) {
    double v[2000];
    for (int i = 0; i < n; i++) v[i + 1] = (v[i] + 1) * x;
    y = v[n];
}"""
        self.check(source, {"-O0": harness.backends()})

    def test_atomics_take_over_where_a_loop_would_store_too_much(self):
        source = """// GRADIENT c: c=7 x=10 y=10
kernel void horner(double c[], double x<>, out double y<>) {
    y = 0;
    for (int i = 0; i < extent(c).x; i++) y = y * x + c[i];
}"""
        self.check(source, {"-O0 --schedule=spilled_turns=69": ["cpu"]}, exact=False)

    def test_a_wrong_gradient_is_noticed(self):
        source = """// GRADIENT x: x=4
kernel void hidden(double x<>, out double y<>) { y = as_double(as_long(x) + 1); }"""
        self.assertEqual(len(differences.find_faults(source, self.folder, PLAIN)), 1)

    def test_skc_run(self):
        source = """kernel void square(float g[][], float k, out float y<2>) { y = k * g[0][1] * g[0][1]; }
using slope = gradient(square, g, k);"""
        np.save(self.folder / "g.npy", np.float32([[1, 2, 3]]))
        np.save(self.folder / "seed.npy", np.float32([1, 2]))
        arguments = ["slope", "g=g.npy", "k=5", "d_y=seed.npy", "d_g=out.npy"]
        result = self.skc("run", "-O0", self.write("square.sk", source), *arguments, backend="cpu")
        self.assertRegex(result.stdout, r"\b12\b")
        self.assertEqual(np.load(self.folder / "out.npy").tolist(), [[0, 60, 0]])

        arguments[3] = "d_y=g.npy"
        result = self.skc("run", "-O0", "square.sk", *arguments, backend="cpu", status=1)
        self.assertIn(
            "'d_y' has shape <1, 3>, but must have that of 'out float y<2>'", result.stderr
        )
