"""The compile and build commands: options, files, and the generated header."""

import os
import resource
import signal
import subprocess
import sys
import time

import harness

TWICE = "// Doubles it.\nkernel void twice(float x<>, out float y<>) { y = 2 * x; }\n"
MAIN = """
#include <stdio.h>
int main(int argc, char **argv) {
    float x<1>, y<1>, value = 21;
    streamRead(x, &value);
    twice(x, y);
    streamWrite(y, &value);
    printf("%g %s\\n", value, argv[argc - 1]);
    return 7;
}
"""
LINK = [f"-I{harness.BUILD}/include", harness.BUILD / "lib/libsk.a", "-lm", "-lpthread", "-ldl"]


class Compile(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.write("m.sk", TWICE)

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def test_writes_four_files_the_same_each_time(self):
        self.skc("m.sk")
        first = self.files()
        self.assertEqual(sorted(first), ["m.cl", "m.ptx", "m.sk", "m.sk.c", "m.sk.h"])
        self.assertIn(b"// Doubles it.", first["m.sk.h"])
        self.assertIn(b"sk_status m_twice(const sk_stream *x, sk_stream *y);", first["m.sk.h"])
        self.skc("m.sk")
        self.assertEqual(self.files(), first)
        for what, name in dict(ptx="m.ptx", opencl="m.cl", c="m.sk.c", header="m.sk.h").items():
            self.assertEqual(self.skc("m.sk", f"--emit={what}").stdout.encode(), first[name])

    def test_out_dir_prefix_and_dependencies(self):
        self.write("my inc/a$b.h", "#define GAIN 2\n")
        self.write("m.sk", '#include "a$b.h"\n' + TWICE)
        self.skc("m.sk", "--out-dir", "a/b", "--prefix=my", "-Imy inc", "-MD")
        self.assertIn("sk_status mytwice(", (self.folder / "a/b/m.sk.h").read_text())
        rule = (self.folder / "a/b/m.sk.d").read_text()
        self.assertIn("a/b/m.sk.c a/b/m.ptx a/b/m.cl: m.sk \\\n  my\\ inc/a$$b.h\n", rule)

    def test_a_file_of_the_users_stops_everything(self):
        self.write("m.cl", "// mine\n")
        before = self.files()
        self.assertIn("'m.cl', which skc did not generate", self.skc("m.sk", status=1).stderr)
        self.assertEqual(self.files(), before)
        self.skc("m.sk", "--emit=opencl", "-o", "m.cl")
        self.assertNotEqual(self.files(), before)
        self.assertIn("source", self.skc("m.sk", "--emit=c", "-o", "./m.sk", status=1).stderr)

    def test_failures_change_nothing(self):
        self.skc("m.sk")
        self.write("m.sk", TWICE.replace("2 *", "3 *"))
        self.write("bad.sk", "kernel void f(out float y<>) { y = z; }\n")
        before = self.files()
        self.assertIn("bad.sk:1:36: error", self.skc("m.sk", "bad.sk", status=1).stderr)
        full_disk = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        self.assertIn("cannot write", self.skc("m.sk", status=1, preexec_fn=full_disk).stderr)
        self.assertIn("No space", self.skc("m.sk", "--emit=c", "-o/dev/full", status=1).stderr)
        self.skc("m.sk", "-fsyntax-only")
        self.assertEqual(self.files(), before)

    def test_an_interrupt_leaves_nothing(self):
        os.mkfifo(self.folder / "m.cl")  # skc waits here, with three files staged
        process = subprocess.Popen([harness.SKC, "m.sk"], cwd=self.folder)
        self.addCleanup(process.kill)
        while len(list(self.folder.glob(".skc-*"))) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertEqual(sorted(os.listdir(self.folder)), ["m.cl", "m.sk"])

    def test_wrong_command_lines(self):
        for words, message in [
            ([], "no .sk or .br file"),
            (["m.sk", "--explian"], "did you mean '--explain'"),
            (["biuld", "m.sk"], "did you mean 'build'"),
            (["m.sk", "--emit=asm"], "ptx, opencl"),
            (["m.sk", "--arch=sm_50"], "too old"),
            (["m.sk", "--print-after=nothing"], "the passes are lower"),
            (["m.sk", "--prefix=a-b"], "identifier"),
            (["m.sk", "--schedule=a"], "key=number"),
            (["m.sk", "-o", "x"], "--emit"),
            (["m.sk", "--time"], "skc run"),
            (["m.sk", "-I"], "needs a value"),
        ]:
            self.assertIn(message, self.skc(*words, status=2).stderr)
        self.assertIn("none.sk", self.skc("none.sk", status=1).stderr)
        self.assertIn("--fast-math", self.skc("--help").stdout)

    def test_awkward_names_stay_text(self):
        names = ["3d", "-x", "a b'\"$(touch no)", "линза", "@y"]
        for name in names:
            self.write(f"{name}/{name}.sk", TWICE)
        self.write("main.c", "int main(void) { return 0; }\n")
        paths = [f"./{name}/{name}.sk" for name in names]
        self.skc("build", "-O0", *paths, "main.c", "-o", "-a b")
        self.command("./-a b")
        self.assertIn("_3d_twice(", self.skc("3d/3d.sk", "--emit=header").stdout)
        self.assertIn("_x_twice(", self.skc("-x/-x.sk", "--emit=header").stdout)
        self.assertFalse((self.folder / "no").exists())

    def test_a_quote_in_a_path_does_not_reach_the_assembler(self):
        self.write('a"\n/b"c.sk', TWICE + MAIN)
        (self.folder / 't"').mkdir()
        env = {"TMPDIR": self.folder / 't"'}
        self.skc("run", "-g", 'a"\n/b"c.sk', "--", "x", status=7, backend="cpu", env=env)

    def test_run_passes_arguments_and_status_and_cleans_up(self):
        self.write("p.sk", TWICE + "static int p_twice;\n" + MAIN)
        (self.folder / "tmp").mkdir()
        env = {"TMPDIR": self.folder / "tmp"}
        result = self.skc("run", "p.sk", "--", "--a b", status=7, backend="cpu", env=env)
        self.assertEqual(result.stdout, "42 --a b\n")
        self.assertEqual(os.listdir(self.folder / "tmp"), [])

    def test_defines_reach_host_code_and_spare_generated_code(self):
        self.write("p.sk", TWICE + "int main(void) { return size + rank; }\n")
        self.skc("run", "p.sk", "-O0", "-Dsize=3", "-D", "rank", status=4)

    def test_build_failures(self):
        self.write("p", "notes")
        self.write("p.sk", TWICE + "int main(void) { return missing; }\n")
        self.assertIn("unless -o", self.skc("build", "p.sk", status=1).stderr)
        self.assertIn("p.sk:3:", self.skc("build", "p.sk", "-o", "p", status=1).stderr)
        result = self.skc("build", "m.sk", "-o", "p", status=1, env={"CC": "no-such-cc"})
        self.assertIn("cannot run the C compiler 'no-such-cc'", result.stderr)
        self.assertEqual((self.folder / "p").read_text(), "notes")

    def test_shared_library(self):
        self.skc("build", "--shared", "m.sk")
        load = "import ctypes; m = ctypes.CDLL('./libm.so'); m.m_twice, m.sk_stream_create"
        self.command(sys.executable, "-c", load)

    @harness.needs("g++")
    def test_structs_coexist_in_c_and_cpp(self):
        self.write("pair.h", "typedef struct Pair { float a; struct { int n[2]; } in; } Pair;\n")
        kernel = "kernel void {}(Pair new, float class<>, out Pair y<>) {{ y = new; }}\n"
        for name in "ab":
            self.write(f"{name}.sk", '#include "pair.h"\n' + kernel.format("fill"))
        self.skc("a.sk", "b.sk", "-O0")
        main = """
            #include "pair.h"
            #include "a.sk.h"
            #include "b.sk.h"
            #include "a.sk.h"
            int main(void) {
                a_Pair given = {1, {{2, 3}}};
                Pair taken;
                int64_t one = 1;
                sk_stream *x, *y;
                sk_stream_create(&x, NULL, SK_FLOAT, 1, &one);
                sk_stream_create(&y, NULL, a_Pair_TYPE, 1, &one);
                a_fill(given, x, y);
                given.in.n[1] = 9;
                b_fill(given, x, y);
                sk_stream_write(y, &taken);
                return taken.in.n[1];
            }"""
        strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
        self.command("cc", "-std=c11", *strict[:3], "-c", "a.sk.c", "b.sk.c", LINK[0])
        for compiler, name, flag in [("cc", "m.c", "-std=c11"), ("g++", "m.cpp", "-DSK_HAVE_Pair")]:
            self.write(name, main)
            self.command(compiler, flag, *strict, name, "a.sk.o", "b.sk.o", *LINK)
            self.command("./a.out", status=9, backend="cpu")

    def test_another_abi_is_named(self):
        self.write("p.sk", TWICE + MAIN)
        code = self.skc("p.sk", "--emit=c", "-O0").stdout
        self.write("p.c", code.replace("sk_entry_0 = {\n    1,", "sk_entry_0 = {\n    99,"))
        self.command("cc", "p.c", *LINK)
        self.assertIn("version", self.command("./a.out", status=1, backend="cpu").stderr)

    def test_devices(self):
        listing = self.skc("devices", backend="cpu").stdout
        self.assertRegex(listing, r"(?s)cuda .*opencl .*\* cpu ")
        self.assertIn("metal", self.skc("devices", backend="metal", status=1).stderr)
