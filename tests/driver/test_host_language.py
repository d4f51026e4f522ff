"""Which language `skc build` takes a Brook file's host code for, and what it says of faults."""

import ctypes

import harness

KERNEL = "kernel void weigh(float c[3], float a<>, out float o<>) { o = a * c[1]; }\n"
MAIN = """
int main() {
    float s<1>;
    %s
#ifdef __cplusplus
    printf("C++ %%d", n);
#else
    printf("C %%d", n);
#endif
}
"""
NEXT = "int next(int n) { return n + 1; }\n"


@harness.needs("g++")
class HostLanguage(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.write("mangled.cpp", NEXT)
        self.write("plain.cpp", 'extern "C" ' + NEXT)

    def build(self, statements, *more, before="int next(int);", status=0):
        self.write("t.br", KERNEL + before + MAIN % statements)
        return self.skc("build", "-O0", "t.br", *more, status=status).stderr

    def assert_prints(self, expected, *arguments, **options):
        self.assertNotIn("error", self.build(*arguments, **options))
        self.assertEqual(self.command("./t", backend="cpu").stdout, expected)

    def test_cpp_sources_or_text_choose_cpp(self):
        self.assert_prints("C++ 2", "int n = next(1);", "mangled.cpp")
        self.assert_prints("C++ 2", "int n = static_cast<int>(2.5);")
        self.assert_prints("C++ 5", "auto x = 2.5; int n = 2 * x;")

    def test_what_builds_only_as_c_is_c(self):
        self.assert_prints("C 1", "int n = 1;")
        self.assert_prints("C 2", "int n = next(1);", "plain.cpp")
        self.assert_prints("C 3", "int *new = malloc(4), n = 3;", "mangled.cpp")
        self.assert_prints("C 4", "int n = 4; f();", "mangled.cpp", before="int f() {}")

    def test_the_option_decides(self):
        self.assert_prints("C++ 1", "int n = 1;", "--host=c++")
        self.assert_prints("C 1", "int n = 1;", "--host=c", "mangled.cpp")
        self.assertIn("static_cast", self.build("static_cast<int>(2);", "--host=c", status=1))
        self.assertIn("takes c or c++", self.build("", "--host=cxx", status=2))

    def test_errors_are_those_of_the_likelier_language(self):
        errors = self.build("int n = misspelt;", before="#include <vector>", status=1)
        self.assertRegex(errors, "t.br:5:.*misspelt")
        self.assertNotIn("No such file", errors)
        errors = self.build("int *p = malloc(4), n = next(1);", "mangled.cpp", status=1)
        self.assertIn("compiled as C; --host=c++ shows why", errors)

    def test_a_library_keeps_c_names_unless_it_needs_cpp(self):
        self.write("t.br", "int next(int); int after(int n) { return next(next(n)); }")
        for helper, name in (("plain", "after"), ("mangled", "_Z5afteri")):
            self.skc("build", "--shared", "t.br", f"{helper}.cpp", "-o", f"{helper}.so")
            self.assertEqual(ctypes.CDLL(self.folder / f"{helper}.so")[name](1), 3)

    def test_generated_files_build_by_hand(self):
        self.write("t.br", KERNEL + MAIN % "float c[3] = {}; weigh(c, s, s); int n(7);")
        self.skc("-O0", "--host=c++", "t.br")
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{harness.BUILD}/include"]
        self.command("cc", *flags, "-c", "t.br.c")
        library = harness.BUILD / "lib/libsk.a"
        self.command("g++", *flags, "-std=c++11", "t.br.cpp", "t.br.o", library, "-o", "t")
        self.assertEqual(self.command("./t", backend="cpu").stdout, "C++ 7")

    def test_memory_that_is_not_a_stream_is_refused(self):
        calls = "int n = 0; float c[3], *p = c; weigh(p, s, s); weigh(c, c, s);"
        for language in ("c", "c++"):
            errors = self.build(calls, f"--host={language}", status=1)
            self.assertIn("a pointer does not give the size", errors)
            self.assertIn("must be a stream", errors)
