"""`skc run` on templates and on the standard library."""

import numpy as np
from PIL import Image
from run_case import QUICK, RunCase

RANDOM = np.random.default_rng(5)
SOURCE = """
// Mixes two streams.
// The second line.
template <typename T> kernel void blend(T a<>, T b<>, float t, out T c<>) { c = lerp(a, b, t); }
template <typename T> pipeline void size(T a<>, reduce int bytes) { bytes = sizeof(T); }
template <typename T, int N = 2> kernel void fill(T value, out T c<>) { c = N * value; }
template <typename T> kernel void blue(T a<>, out float c<>) { c = a.z; }
"""


class Templates(RunCase):
    def setUp(self):
        super().setUp()
        self.rgb = RANDOM.integers(0, 256, (6, 7, 3), dtype="u1")
        Image.fromarray(self.rgb).save(self.write("in/1.png", ""))
        self.write("in/2.pgm", b"P5 7 6 65535\n" + bytes(84))
        self.save("in/3.npy", np.ones((6, 7, 3)))

    def test_each_file_picks_its_instance(self):
        printed = self.call(SOURCE, "size", "a=in/*").stdout
        self.assertEqual(printed, "in/1.png: bytes = 3\nin/2.pgm: bytes = 2\nin/3.npy: bytes = 8\n")

    def test_files_that_differ_get_a_type_that_holds_both(self):
        self.call(SOURCE, "blend", "a=in/1.png", "b=in/2.pgm", "t=0", "c=c.npy")
        self.assert_same(self.load("c"), self.rgb.astype("u2") * 257)

    def test_recursion_too_deep_writes_nothing(self):
        source = """template <typename T> pipeline void count(T x<>, int n, out T y<>) {
            if (n) count(x + 1, n - 1, y); else y = x; }"""
        failed = self.call(source, "x=in/3.npy", "n=65", "y=y.npy", status=1)
        self.assertRegex(failed.stderr, "k.sk:2: .* limit of 64 on the depth of recursion")
        self.assertNotIn("y.npy", self.files())
        self.call(source, "x=in/3.npy", "n=64", "y=y.npy")
        self.assert_same(self.load("y"), np.full((6, 7, 3), 65.0))

    def test_an_instance_can_be_named(self):
        self.call(SOURCE, "blend<float3>", "a=in/1.png", "b=in/3.npy", "t=0", "c=c.npy")
        self.assert_same(self.load("c"), (self.rgb / 255).astype("f4"))
        for entry, value, text in [("fill", "1.5", "3"), ("fill<int2, 3>", "1,2", "3,6")]:
            printed = self.call(SOURCE, entry, f"value={value}", "c=-", "--shape=1").stdout
            self.assertEqual(printed, f"{text}\n")

    def test_slips(self):
        for words, status, message in [
            ("blend a=in/* b=in/1.png t=x c={}.npy", 2, "'x' is not a number"),
            ("blend a=in/1.png t=0 c=-", 2, "template <typename T> kernel void blend(T a<>"),
            ("blend<flaot> a=in/1.png b=in/1.png t=0 c=-", 1, "'flaot'"),
            ("blue a=in/[12]* c=out/{}.npy", 1, "'in/2.pgm': it needs blue(a=shortfixed)"),
        ]:
            self.assertIn(message, self.call(SOURCE, *words.split(), status=status).stderr)
        self.assertEqual(self.files(), ["in/1.png", "in/2.pgm", "in/3.npy", "k.sk", "out/1.npy"])

    def test_help_shows_the_comments(self):
        text = self.call(SOURCE, "--help").stdout
        self.assertIn("out T c<>)\n    Mixes two streams.\n    The second line.\n", text)
        self.assertIn("template <typename T, int N = 2> kernel void fill(", text)
        self.assertNotIn("fill", self.call(SOURCE, "blend", "--help").stdout)
        self.assertIn("--fast-math", self.skc("run", "--help").stdout)
        text = self.skc("run", "--library", "image", "--help").stdout
        self.assertRegex(text, r"void gaussian_blur\(.*\n    \w")
        self.assertNotIn("void sk_", text)

    def test_the_library_needs_no_wrapper(self):
        def blur(source, target):
            words = ["--library", "image", "gaussian_blur", f"src={source}", "sigma=1"]
            self.skc("run", "-O0", *words, f"dst={target}.npy", backend="cpu", env=QUICK)
            return self.load(target)

        colour = blur("in/1.png", "colour")
        self.assert_same(blur(self.save("rgb.npy", self.rgb), "array"), colour)
        green = blur(self.save("green.npy", self.rgb[..., 1].astype("f4")), "plane")
        self.assertLess(green.std(), self.rgb.std() / 2)
        self.assertLess(abs(colour[..., 1] - green).max(), 1)
        for words, message in [("image gausian_blur", "'gaussian_blur'"), ("images x", "such as")]:
            self.assertIn(message, self.skc("run", "--library", *words.split(), status=2).stderr)
