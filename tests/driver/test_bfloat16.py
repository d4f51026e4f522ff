"""bfloat16 in data files, which lack it, and in host code, which may have its own."""

import harness
import numpy as np
from PIL import Image
from run_case import QUICK, RunCase


class Bfloat16(RunCase):
    def test_arrays_round_once_and_come_back_as_floats(self):
        doubles = np.array([257, 259, 257 + 1e-9, 1e39, np.nan, -(2.0**-133)])
        names = [self.save(f"{t}.npy", v) for t, v in [("d", doubles), ("h", np.float16([0.1]))]]
        self.copy("bfloat16", *names)
        self.assert_same(self.load(0), np.float32([256, 260, 258, np.inf, np.nan, -(2.0**-133)]))
        self.assert_same(self.load(1), np.float32([0.10009765625]))

    def test_records(self):
        items = np.array([(7, [[1, 2], [3, 257]], 9)] * 2, "u1, (2, 2)f4, i8")
        prelude = "typedef struct { uchar f0; bfloat16_2 f1[2]; long f2; } Item;"
        self.copy("Item", self.save("in.npy", items), prelude=prelude)
        items["f1"][:, 1, 1] = 256
        for field in items.dtype.names:
            self.assert_same(self.load(0)[field], items[field])

    def test_every_level_of_a_picture_survives(self):
        pixels = np.arange(768).reshape(16, 16, 3).astype("u1")
        Image.fromarray(pixels).save(self.folder / "in.png")
        self.copy("bfloat16_3", "in.png", target="png")
        self.assert_same(np.asarray(Image.open(self.folder / "0.png")), pixels)

    def test_constants_and_text(self):
        source = "template <typename T> kernel void fill(T v, out T o<>) { o = v; }"
        printed = self.call(source, "fill<bfloat16_2>", "v=259,-0.5", "o=-", "--shape=1").stdout
        self.assertEqual(printed, "260,-0.5\n")

    def test_the_name_stays_free(self):
        self.write("system/theirs.h", "typedef struct { char bytes[5]; } bfloat16;\n")
        self.write(
            "own.sk",
            "#include <theirs.h>\n"
            "typedef struct { int x, y; } bfloat16_2;\n"
            "kernel void f(bfloat16_2 v<>, out int o<>) { o = v.x << 1; }\n"
            "int main(void) { return sizeof(bfloat16) + sizeof(bfloat16_2); }\n",
        )
        self.skc("build", "-O0", "own.sk", env=QUICK | {"CPATH": "system"})
        self.command("./own", status=13)

    def test_host_code_in_cpp(self):
        self.write(
            "k.br",
            "kernel void f(bfloat16 by, bfloat16 g[], out bfloat16 o<>) { o = by * g[0]; }\n"
            "int main() { bfloat16 s<1>, table[] = {0x4040}; f(2.5, table, s);\n"
            "  streamWrite(s, table); return 2 * sk_bfloat16_to_float(table[0]); }\n",
        )
        self.skc("build", "-O0", "--host=c++", "k.br", env=harness.QUICK_CC)
        self.command("./k", backend="cpu", status=15)
