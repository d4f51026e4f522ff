"""The generated C gives the same bits under other compilers, flags and processors, and in gdb."""

import platform
import unittest

import harness

PROGRAMS = harness.ROOT / "tests/execution/cpu"
RUNTIME = harness.ROOT / "runtime"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{PROGRAMS}", f"-I{RUNTIME}/include"]

DEBUGGED = """\
typedef struct { int id; float2 place; } Tag;
kernel void shade(float v<>, float3 light, out float tone<>) {
    float linux = v * light.y;
    Tag tag = {instance().x, light.xz};
    for (int i = 0; i < 3; i++)
        linux += i;
    tone = linux + tag.place.y;
}
int main(void) {
    float data[2] = {1.5f, 4}, v<2>, tone<2>;
    streamRead(v, data);
    shade(v, float3(1, 2, 3), tone);
    return 0;
}
"""

DEEP = """\
#include <stdio.h>
kernel void deep(int v<>, out int r<>) { r = 0; BODY }
int main(void) {
    int data[3] = {0, 105, 111}, v<3>, r<3>;
    streamRead(v, data);
    deep(v, r);
    streamWrite(r, data);
    printf("%d %d %d\\n", data[0], data[1], data[2]);
    return 0;
}
"""

ATOMIC = """\
#include <stdio.h>
kernel void add(float v<>, out float sums[]) { sums[0] += v; }
int main(void) {
    float data[3] = {1, 2.5f, 4}, v<3>, sums<1>;
    streamRead(v, data);
    add(v, sums);
    streamWrite(sums, data);
    printf("%g\\n", data[0]);
    return 0;
}
"""


class CompilerTest(harness.TestCase):
    def reference(self, name):
        """Leaves the optimised C in the folder, and returns what the plain translation prints."""
        self.skc(PROGRAMS / f"{name}.sk")
        self.skc("build", "-O0", PROGRAMS / f"{name}.sk", "-o", "plain")
        return self.command("./plain", backend="cpu").stdout

    def compile(self, name, *command):
        library = harness.BUILD / "lib/libsk.a"
        self.command(*command, *STRICT, f"{name}.sk.c", library, "-lm", "-lpthread", "-ldl")

    def test_gcc_cannot_fuse_and_every_instruction_set_agrees(self):
        expected = self.reference("operations")
        self.compile("operations", "gcc", "-O3", "-march=native")
        for cap in ["none", "avx2", "avx512"] if platform.machine() == "x86_64" else ["none"]:
            result = self.command("./a.out", backend="cpu", env={"SK_SIMD": cap})
            self.assertEqual(result.stdout, expected, cap)

    @harness.needs("clang")
    def test_clang(self):
        for name, flags in [
            ("operations", ["-O2", "-march=native"]),
            ("lanes", ["-O0"]),
            ("bytes", ["-O0"]),
        ]:
            expected = self.reference(name)
            self.compile(name, "clang", "-std=c11", *flags)
            self.assertEqual(self.command("./a.out", backend="cpu").stdout, expected)

    @harness.needs("clang")
    def test_clang_needs_no_library_for_atomics(self):
        self.write("add.sk", ATOMIC)
        self.skc("build", "add.sk", "-o", "add", env={"CC": "clang"})
        self.assertEqual(self.command("./add", backend="cpu").stdout, "7.5\n")

    @harness.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    def test_neon(self):
        compiler = ["aarch64-linux-gnu-gcc", "-O1", f"-I{RUNTIME}/include"]
        sources = [*RUNTIME.rglob("*.c"), *(harness.BUILD / "generated").rglob("sort*.c")]
        self.command(*compiler, "-O0", "-D_GNU_SOURCE", f"-I{harness.ROOT}", "-c", *sources)
        runtime = sorted(self.folder.glob("*.o"))
        for name in ["operations", "lanes", "bytes"]:
            expected = self.reference(name)
            self.command(*compiler, *STRICT, f"{name}.sk.c", *runtime, "-lm")
            emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
            self.assertEqual(self.command(*emulator, "./a.out", backend="cpu").stdout, expected)

    def test_nesting_too_deep_for_braces(self):
        opening = "".join(f"if (v > {depth}) {{ r++;\n" for depth in range(110))
        body = opening + "for (int i = 0; i < v; i++) while (r % 7 != i % 7) r++;" + "}" * 110
        self.write("deep.sk", DEEP.replace("BODY", body))
        self.skc("build", "deep.sk", "-o", "deep")
        for backend in harness.backends():
            self.assertEqual(self.command("./deep", backend=backend).stdout, "0 105 222\n")

    @harness.needs("gdb")
    def test_gdb_stops_on_a_kernel_line_and_prints_its_variables(self):
        self.write("shade.sk", DEBUGGED)
        self.skc("build", "-g", "-O0", "shade.sk", "-o", "shade")
        script = ["break shade.sk:7", "run", "continue", "p v", "p linux", "p light", "p tag"]
        options = [word for command in script for word in ("-ex", command)]
        output = self.command("gdb", "-batch", "-nx", *options, "./shade", backend="cpu").stdout
        for text in [
            "tone = linux + tag.place.y;",
            "$1 = 4\n",
            "$2 = 11\n",
            "$3 = {x = 1, y = 2, z = 3}\n",
            "$4 = {id = 1, place = {x = 1, y = 3}}\n",
        ]:
            self.assertIn(text, output)


if __name__ == "__main__":
    unittest.main()
