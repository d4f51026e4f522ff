"""Runaway sources end in an error that names the limit, and large ones below it compile."""

import harness

KERNEL = "kernel void f(out float b<>) { b = %s; }\n"


def doubling(first, levels=40):
    lines = [f"#define M0 {first}"]
    lines += [f"#define M{i} M{i - 1} M{i - 1}" for i in range(1, levels + 1)]
    return "\n".join(lines) + f"\nM{levels}\n"


RUNAWAYS = {
    "doubling macros": (doubling("x"), "16 MiB"),
    "doubling to nothing": (doubling(""), "16 MiB"),
    "doubling arguments": ("#define D(x) x x\n" + "D(" * 40 + "1" + ")" * 40, "16 MiB"),
    "doubling by pasting": (
        "#define P(x) x##x\n#define D(x) P(x)\n" + "D(" * 40 + "a" + ")" * 40,
        "16 MiB",
    ),
    "doubling strings": (
        "#define S(x) #x\n#define D(x) S(x)\n" + "D(" * 40 + "a" + ")" * 40,
        "16 MiB",
    ),
    "include cycle": ('#include "m.sk"\n', "limit of 256"),
    "nested calls": ("#define I(x) x\n" + "I(" * 1000 + "1" + ")" * 1000, "limit of 256"),
    "nested conditionals": ("#if 1\n" * 1000 + "#endif\n" * 1000, "limit of 256"),
    "nested condition": ("#if " + "(" * 1000 + "1" + ")" * 1000 + "\n#endif\n", "limit of 256"),
    "nested expression": (KERNEL % ("(" * 100000 + "1" + ")" * 100000), "256"),
    "large file": (" " * (16 << 20) + KERNEL % "1", "16 MiB"),
}


class Limits(harness.TestCase):
    def check(self, source, status):
        self.write("m.sk", source)
        return self.skc("-fsyntax-only", "m.sk", status=status).stderr

    def test_runaways_are_refused(self):
        for name, (source, limit) in RUNAWAYS.items():
            with self.subTest(name):
                self.assertIn(limit, self.check(source, 1))

    def test_doubling_includes_are_refused(self):
        for level in range(40):
            self.write(f"{level}.h", f'#include "{level + 1}.h"\n' * 2)
        self.write("40.h", "")
        self.assertIn("16 MiB", self.check('#include "0.h"\n', 1))

    def test_nesting_at_the_limit_compiles(self):
        calls = "I(" * 256 + "1" + ")" * 256
        self.check("#define I(x) x\n" + "#if 1\n" * 256 + KERNEL % calls + "#endif\n" * 256, 0)

    def test_a_long_chain_of_macros_compiles(self):
        chain = "".join(f"#define M{i + 1} M{i}\n" for i in range(50000))
        self.check("#define M0 1\n" + chain + KERNEL % "M50000", 0)

    def test_macro_uses_that_are_written_out_are_no_runaway(self):
        self.check("#define A\n" + "A " * 3000000 + KERNEL % "1", 0)

    def test_errors_are_capped(self):
        errors = self.check("#unknown\n" * 1000, 1)
        self.assertEqual(errors.count("error:"), 20)
        self.assertIn("too many errors", errors)
