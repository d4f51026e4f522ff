"""`skc run FILE ENTRY name=value`: constants, iterators, shapes and printed results."""

import numpy as np
from run_case import RunCase

SOURCE = """
typedef struct { int n; double d; uchar2 b; } Mixed;
kernel void scale(float x<>, float2 k, out float2 y<>) { y = k * x; }
kernel void accumulate(float x<>, out float y<>) { y += x; }
kernel void ramp(iter float2 p<>, out float2 y<>) { y = p; }
kernel void flip(float a[][], iter float2 p<>, out float t<extent(a).x, extent(a).y>) { t = a[p.yx]; }
kernel void fill(Mixed m, out Mixed y<>) { y = m; }
kernel void keep(float x<>, float limit, vout [1] float y<>) { y = x; if (x < limit) push(y); }
kernel void count(float x<>, out uint bins[]) { bins[(int)x % 2] += 1; }
reduce void add(float x<>, reduce float sum<>) { sum += x; }
"""


class Run(RunCase):
    def setUp(self):
        super().setUp()
        self.save("x.npy", np.arange(6, dtype="f4").reshape(2, 3))

    def printed(self, *words):
        return self.call(SOURCE, *words).stdout

    def test_constants(self):
        self.printed("scale", "x=x.npy", "k=-0.5,2", "y=y.npy")
        self.assert_same(self.load("y"), self.load("x")[..., None] * np.float32([-0.5, 2]))
        text = self.printed("fill", "m=-3,0.1,0xff,1e1", "y=-", "--shape", "2")
        self.assertEqual(text, "-3,0.1,255,10 -3,0.1,255,10\n")

    def test_iterators(self):
        self.assertEqual(self.printed("ramp", "y=-", "--shape=2,2"), "0,0 1,0\n0,1 1,1\n")
        self.assertEqual(self.printed("ramp", "p=-1:1,3", "y=-", "--shape=y=1,2"), "-1,-1 0,-1\n")

    def test_stated_extents_win(self):
        self.assertEqual(self.printed("flip", "a=x.npy", "t=-", "--shape=9"), "0 3\n1 4\n2 5\n")

    def test_starting_values_are_used_once_when_timed(self):
        result = self.call(SOURCE, "accumulate", "x=x.npy", "y=x.npy:-", "--time")
        self.assertEqual(result.stdout, "0 2 4\n6 8 10\n")
        self.assertRegex(result.stderr, r"^time: \d+\.\d+ ms\ndevice: cpu")

    def test_reductions(self):
        self.save("third.npy", np.float32([1 / 3]))
        self.assertEqual(self.printed("add", "x=third.npy"), "sum = 0.33333334\n")
        self.assertEqual(self.printed("add", "x=x.npy", "sum=-", "--shape=2,1"), "3\n12\n")

    def test_vout_and_scatter(self):
        self.assertEqual(self.printed("keep", "x=x.npy", "limit=2.5", "y=-"), "0 1 2\n")
        self.assertEqual(self.printed("count", "x=x.npy", "bins=-", "--shape=bins=2"), "3 3\n")

    def test_slips_are_answered_with_the_signature(self):
        for words, message in [
            ("scale x=x.npy y=-", "missing argument 'k'"),
            ("scale x=x.npy kk=1 y=-", "no parameter 'kk'"),
            ("scale x=x.npy k=1,2,3 y=-", "float2 takes 2 numbers, not 3"),
            ("scale x=x.npy k=1,two y=-", "'two' is not a number"),
            ("scale x=x.npy k=1 k=2 y=-", "given twice"),
            ("scale x=x.npy k=1 y=y.gif", ".npy, .png, .jpg"),
            ("scale x=x.npy k=1 y=- --shape=2x3", "--shape takes"),
            ("scael", "did you mean 'scale'"),
            ("x=x.npy", "several entries"),
        ]:
            stderr = self.call(SOURCE, *words.split(), status=2).stderr
            self.assertIn(message, stderr)
            self.assertIn("scale(float x<>, float2 k, out float2 y<>)", stderr)
        for words, message in [
            ("fill m=1.5,0,0,0 y=- --shape=1", "not a whole number"),
            ("fill m=1,0,256,0 y=- --shape=1", "'256' is out of range"),
            ("ramp y=-", "add --shape"),
            ("ramp p=1 y=- --shape=1", "lo:hi"),
        ]:
            self.assertIn(message, self.call(SOURCE, *words.split(), status=2).stderr)

    def test_a_refused_call_changes_no_file(self):
        self.write("y.npy", "old")
        result = self.call(SOURCE, "scale", "x=x.npy", "k=1", "y=y.npy", "--shape=5,5", status=1)
        self.assertIn("scale", result.stderr)
        self.assertEqual((self.folder / "y.npy").read_text(), "old")
