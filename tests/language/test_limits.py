"""Sources at the language's limits compile, and ones past them are refused by name."""

import harness


def kernel(body, helpers=""):
    return f"{helpers}\nkernel void k(int v<>, out int o<>) {{ {body} }}\n"


def call_chain(length, body):
    """Helpers f0 to f<length>, each of which has `body` with F for the one before."""
    lines = ["kernel int f0(int x) { return x * x + 1; }"]
    for i in range(1, length + 1):
        lines.append(f"kernel int f{i}(int x) {{ return {body.replace('F', f'f{i - 1}')}; }}")
    return kernel(f"o = f{length}(v);", "\n".join(lines))


def with_parameters(count):
    constants = "".join(f"int p{i}, " for i in range(count - 1))
    return f"kernel void k({constants}out int o<>) {{ o = p0; }}\n"


class Limits(harness.TestCase):
    def accept(self, source):
        self.write("m.sk", source)
        self.assertEqual(self.skc("-fsyntax-only", "m.sk").stderr, "")

    def refuse(self, source, message):
        self.write("m.sk", source)
        self.assertIn(message, self.skc("-fsyntax-only", "m.sk", status=1).stderr)

    def test_nesting_of_256_is_accepted(self):
        self.accept(kernel("o = " + "(v + " * 256 + "1" + ")" * 256 + ";"))
        self.accept(kernel("if (v) {" * 256 + "o = 1;" + "}" * 256))
        self.accept(call_chain(250, "F(x) + 1"))

    def test_deeper_nesting_is_refused(self):
        deep = 20000
        for body in (
            "o = " + "(" * 257 + "1" + ")" * 257 + ";",
            "{" * deep + "}" * deep,
            "if (v) " * deep + "o = 1;",
            "o = " + "- " * deep + "v;",
            "o = " * deep + "v;",
            "o = " + "v ? 1 : " * deep + "0;",
            "o = v" + ".x" * deep + ";",
            "o = v" + " < v" * deep + ";",
        ):
            with self.subTest(body=body[:20]):
                self.refuse(kernel(body), "limit of 256")
        self.refuse(call_chain(300, "F(x) + 1"), "limit of 256")

    def test_length_is_not_nesting(self):
        self.accept(kernel("o = v" + " + v * o" * 20000 + ";"))
        self.accept(kernel("".join(f"if (v == {i}) o = {i}; else " for i in range(2000)) + ";"))
        self.accept(kernel("".join(f"if (v == {i}) return; o++;" for i in range(2000))))

    def test_exponential_inlining_is_refused(self):
        self.refuse(call_chain(40, "F(F(x))"), "limit on size")

    def test_large_pure_helpers_are_not_multiplied(self):
        sizes = []
        for depth in 12, 24:
            self.write("m.sk", call_chain(depth, "F(F(x))"))
            sizes.append(len(self.skc("--emit=ptx", "m.sk").stdout))
        self.assertLess(sizes[1], 2 * sizes[0])

    def test_an_error_of_size_points_at_the_call(self):
        source = call_chain(20, "F(F(x)) + instance().x").replace("x * x", "sin(x)")
        self.refuse(source, "m.sk:22:43: error: the code is past the limit on size")

    def test_parameters(self):
        self.accept(with_parameters(256))
        self.refuse(with_parameters(257), "limit of 256 parameters")

    def test_local_arrays_add_up_through_calls(self):
        helper = "kernel int f(int i) { int a[8192]; a[i] = 1; return a[i + 1]; }"
        self.accept(kernel("int b[8192]; b[v] = f(v) + f(o); o = b[o];", helper))
        self.refuse(kernel("int b[8193]; b[v] = f(v); o = b[o];", helper), "64 KiB")
