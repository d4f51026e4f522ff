"""Including the library adds no code, and takes no name from the user."""

import json

import harness
import numpy as np

INCLUDES = "".join(f"#include <{name}.sk>\n" for name in ("blas", "image", "fft", "random", "blas"))

OWN_NAMES = """
#include <stdio.h>
kernel void saxpy(out float x<>) { x = 5; }
kernel float sum_float(float x) { return 2 * x; }
kernel void twice(float x<>, out float y<>) { y = sum_float(x); }
static int fft(int x) { return x + 1; }
int main(void) {
    float x<3>, y<3>;
    float sobel;
    int (*remap)(int) = fft;
    saxpy(x);
    twice(x, y);
    sdot(x, y, sobel);
    printf("%g %d\\n", sobel, remap(fft(0)));
}
"""


class Inclusion(harness.TestCase):
    def test_unused_routines_leave_no_code(self):
        sizes = []
        for includes in ("\n" * INCLUDES.count("\n"), INCLUDES):
            self.write("a.sk", includes + "kernel void one(out float x<>) { x = 1; }\n")
            sizes.append(
                [len(self.skc("a.sk", f"--emit={kind}").stdout) for kind in ("ptx", "c", "header")]
            )
        for without, with_includes in zip(*sizes, strict=True):
            self.assertLess(with_includes, without + 500)

    def test_the_users_names_hide_the_librarys(self):
        self.write("a.sk", INCLUDES + OWN_NAMES)
        self.assertEqual(self.skc("run", "a.sk", backend="cpu").stdout, "150 2\n")

    def test_the_users_macros_do_not_reach_the_library(self):
        macros = "#define alpha 2\n#define sum 3\n#define REAL int\n#define radius +\n"
        self.write(
            "a.sk", macros + INCLUDES + "kernel void f(out float x<>) { x = exp(alpha * 1.0); }\n"
        )
        self.assertIn(
            "7.38905", self.skc("run", "a.sk", "x=-", "--shape", "1", backend="cpu").stdout
        )

    def test_every_routine_has_help(self):
        self.write("a.sk", INCLUDES)
        routines = json.loads(self.skc("a.sk", "--emit=routines").stdout)
        self.assertIn("gaussian_blur_rgba", [routine["name"] for routine in routines])
        for routine in routines:
            self.assertRegex(routine["comment"] or "", r"(?s)^\w.{20,}\.$", routine["name"])

    def test_an_alias_shows_its_types(self):
        shown = self.skc("run", "--library", "blas", "daxpy", "--help").stdout
        self.assertIn("daxpy(double alpha, double x<>, out double y<shapeof(x)>)", shown)

    def test_results_keep_the_other_axes(self):
        for library, routine, names, shape, result in (
            ("blas", "argmax", ("x", "index"), (5,), (1,)),
            ("fft", "rfft", ("src", "dst"), (3, 10), (3, 6, 2)),
        ):
            np.save(self.folder / "in.npy", np.ones(shape, "f"))
            files = [f"{names[0]}=in.npy", f"{names[1]}=out.npy"]
            self.skc(
                "run",
                "-O0",
                "--library",
                library,
                routine,
                *files,
                backend="cpu",
                env=harness.QUICK_CC,
            )
            self.assertEqual(np.load(self.folder / "out.npy").shape, result)

    def test_the_manuals_pipeline_runs(self):
        manual = (harness.ROOT / "docs/library.md").read_text()
        self.write("soften.sk", manual.split("```c\n")[1].split("```")[0])
        speck = np.full((9, 9, 4), 200, np.uint8)
        speck[4, 4] = 0
        np.save(self.folder / "in.npy", speck)
        self.skc(
            "run",
            "-O0",
            "soften.sk",
            "soften",
            "src=in.npy",
            "sigma=2",
            "dst=out.npy",
            backend="cpu",
        )
        np.testing.assert_array_equal(np.load(self.folder / "out.npy"), 200)
